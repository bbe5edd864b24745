"""Running independent fits side by side: on threads, or on whatever backend joblib was given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

T = TypeVar("T")
_SECONDS_BEFORE_A_BAR = 2.0
_SECONDS_BEFORE_THREADS = 0.05
_TIMED_FITS = 2  # a fold's regressions, and its weights


def progress(total: int, description: str) -> Any:
    """A bar that shows only on long work, and only in a terminal or a notebook."""
    in_notebook = any(base.__name__ == "tqdm_notebook" for base in tqdm.__mro__)
    disable = False if in_notebook else None
    return tqdm(
        total=total, desc=description, delay=_SECONDS_BEFORE_A_BAR, leave=False, disable=disable
    )


def n_workers(n_jobs: int | None, worthwhile: bool) -> int:
    """The option if given, else what ``joblib.parallel_config`` says, else all the cores."""
    n_jobs = n_jobs or get_active_backend()[1]
    if n_jobs is not None:
        return n_jobs
    backend, _ = get_active_backend(prefer="threads")
    # Within a refuter's own workers, the cores are taken already.
    is_local = getattr(backend, "uses_threads", False)
    return 1 if is_local and (backend.nesting_level or not worthwhile) else -1


def fit_all(
    function: Callable[..., T], data: Any, tasks: Sequence[tuple[Any, ...]], n_jobs: int
) -> list[T]:
    """``function(data, *task, threads)`` for each task, with the threads that one may use."""
    cores = cpu_count()
    workers = min(len(tasks), n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1))
    threads = None if n_jobs == 1 else max(cores // workers, 1)
    backend, _ = get_active_backend(prefer="threads")
    if n_jobs != 1 and _package(backend) == "ray":
        import ray

        data = ray.put(data)  # its backend would send the data again with each task
    calls = [partial(_run, function, data, task, threads) for task in tasks]
    in_threads = workers > 1 and getattr(backend, "uses_threads", False)
    results: list[T] = []
    try:
        with single_blas_thread(), progress(len(tasks), "Fitting") as bar:
            for result in (_unless_quick if in_threads else _side_by_side)(calls, n_jobs):
                results.append(result)
                bar.update()
    except Exception as error:
        if _package(error) not in ("distributed", "ray"):
            raise
        raise RuntimeError(
            f"A worker died or was cut off before the fits were done ({type(error).__name__}), so "
            "there is no estimate. Check the cluster and its memory, and run this again."
        ) from error
    return results


def _side_by_side(calls: Sequence[partial[T]], n_jobs: int) -> Iterable[T]:
    backend, _ = get_active_backend(prefer="threads")
    mode = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(n_jobs, prefer="threads", batch_size=1, return_as=mode)
    return parallel(delayed(call.func)(*call.args) for call in calls)  # Dask must see the data


def _unless_quick(calls: Sequence[partial[T]], n_jobs: int) -> Iterator[T]:
    """Quick fits mostly hold the GIL, and threads only slow them. The first few show which."""
    helper = ThreadPoolExecutor(1)
    try:
        for k, call in enumerate(calls[:_TIMED_FITS]):
            running = helper.submit(call)
            if not wait([running], _SECONDS_BEFORE_THREADS).done:
                yield from _side_by_side([partial(running.result), *calls[k + 1 :]], n_jobs)
                return
            yield running.result()
    finally:
        helper.shutdown(wait=False)
    yield from (call() for call in calls[_TIMED_FITS:])


def _package(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def _run(function: Callable[..., T], data: Any, task: Sequence[Any], threads: int | None) -> T:
    if _package(data) == "ray":
        import ray

        data = ray.get(data)
    # OpenMP keeps its limit for each thread, and a worker process has its own BLAS.
    openmp = _thread_pools().select(user_api="openmp").limit(limits=threads)
    with openmp, single_blas_thread():
        return function(data, *task, threads)


def map_here(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_jobs: int) -> list[T]:
    """``function(*task)`` for each task, in this process."""
    with single_blas_thread():
        if n_jobs == 1:
            return [function(*task) for task in tasks]
        return Parallel(n_jobs, backend="threading")(delayed(function)(*task) for task in tasks)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Our matrices are small, and sums must not depend on how many threads added them."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
