"""Running independent tasks side by side: on threads, or on whatever backend joblib was given."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from ..learners.workers import allowing_workers

_SECONDS_BEFORE_A_BAR = 2.0
_SECONDS_WORTH_A_THREAD = 0.05  # quicker tasks mostly hold the GIL, and threads only slow them
_ROWS_WORTH_A_THREAD = 15_000
_ROWS_WORTH_A_WORKER = 300  # for the default learner


def progress(total: int, description: str) -> Any:
    """A bar that shows only on long work, and only in a terminal or a notebook."""
    in_notebook = any(base.__name__ == "tqdm_notebook" for base in tqdm.__mro__)
    disable = False if in_notebook else None
    return tqdm(
        total=total, desc=description, delay=_SECONDS_BEFORE_A_BAR, leave=False, disable=disable
    )


def _is_local(backend: Any) -> bool:
    return getattr(backend, "uses_threads", False)


def _n_workers(n_jobs: int | None) -> int:
    """The option if given, else what ``joblib.parallel_config`` says, else all the cores."""
    backend, _ = get_active_backend(prefer="threads")
    is_nested = _is_local(backend) and backend.nesting_level  # as in a refuter's own workers
    return n_jobs or get_active_backend()[1] or (1 if is_nested else -1)


def fits_are_long(n_rows: int, is_auto: bool = False) -> bool:
    return n_rows >= (_ROWS_WORTH_A_WORKER if is_auto else _ROWS_WORTH_A_THREAD)


def run_all[T](
    function: Callable[..., T], data: Any, tasks: Sequence[Any], n_jobs: int | None, are_long: bool
) -> list[T]:
    """``function(data, *task, threads)`` for each task, with the threads that one may use.

    Unless they are known to be long, or ``n_jobs`` is given, they run in turn while they are quick.
    """
    results: list[T] = []
    try:
        with single_blas_thread(), progress(len(tasks), "Fitting") as bar:
            for result in _results(function, data, list(tasks), n_jobs, are_long):
                results.append(result)
                bar.update()
    except Exception as error:
        if not type(error).__module__.startswith(("distributed.", "ray.")):
            raise
        raise RuntimeError(
            f"A worker died or was cut off before the fits were done ({type(error).__name__}), so "
            "there is no estimate. Check the cluster and its memory, and run this again."
        ) from error
    return results


def _results[T](
    function: Callable[..., T], data: Any, tasks: list[Any], n_jobs: int | None, are_long: bool
) -> Iterator[T]:
    backend, _ = get_active_backend(prefer="threads")
    workers, is_local = _n_workers(n_jobs), _is_local(backend)
    may_be_quick = is_local and n_jobs is None and not are_long
    cores = cpu_count()
    at_once = max(min(len(tasks), workers if workers > 0 else cores, cores), 1)
    threads = cores // at_once
    while tasks and (workers == 1 or may_be_quick):
        start = time.perf_counter()
        # A learner's threads can change its last digits, so they must not depend on the clock.
        yield function(data, *tasks.pop(0), None if workers == 1 else threads)
        may_be_quick = time.perf_counter() - start < _SECONDS_WORTH_A_THREAD
    if not tasks:
        return
    fetch = None
    if type(backend).__module__.startswith("ray."):  # it would send the data with each task
        import ray

        data, fetch = ray.put(data), ray.get
    mode = "generator" if backend.supports_return_generator else "list"
    run = Parallel(workers, prefer="threads", batch_size=1, return_as=mode)
    wants_threads_alone = _is_local(get_active_backend()[0])
    limits = threads, 0 if wants_threads_alone else at_once - 1, is_local
    yield from run(delayed(_limited)(function, data, fetch, task, *limits) for task in tasks)


def _limited[T](
    function: Callable[..., T],
    data: Any,
    fetch: Any,
    task: Any,
    threads: int,
    processes: int,
    is_local: bool,
) -> T:
    # OpenMP's limit holds for a thread, and BLAS's for a process.
    openmp = _thread_pools().select(user_api="openmp").limit(limits=threads)
    with openmp, allowing_workers(processes) if is_local else single_blas_thread():
        return function(fetch(data) if fetch else data, *task, threads)


def each_here[T](function: Callable[[T], None], items: Iterable[T], n_jobs: int | None) -> None:
    """``function(item)`` for each item, on threads of this process."""
    workers = min(effective_n_jobs(_n_workers(n_jobs)), cpu_count())
    if workers == 1:
        for item in items:
            function(item)
        return
    with ThreadPoolExecutor(workers) as pool:
        settings = get_config()
        list(pool.map(lambda item: config_context(**settings)(function)(item), items))


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Our matrices are small, and sums must not depend on how many threads added them.

    Idle threads would also spin for a while, on cores that the fits need.
    """
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
