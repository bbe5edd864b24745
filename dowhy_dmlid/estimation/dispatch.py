"""Running independent fits side by side: on threads, or on whatever backend joblib was given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

T = TypeVar("T")
_SECONDS_BEFORE_A_BAR = 2.0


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
    return -1 if not backend.uses_threads or (worthwhile and not backend.nesting_level) else 1


def fit_all(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_jobs: int) -> list[T]:
    """``function(*task, threads)`` for each task, with the threads that one task may use."""
    cores = cpu_count()
    workers = min(len(tasks), n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1))
    threads = None if n_jobs == 1 else max(cores // workers, 1)
    backend, _ = get_active_backend(prefer="threads")
    mode = "generator" if backend.supports_return_generator else "list"
    results: list[T] = []
    with single_blas_thread(), progress(len(tasks), "Fitting") as bar:
        parallel = Parallel(n_jobs, prefer="threads", batch_size=1, return_as=mode)
        for result in parallel(delayed(_limited)(function, threads, *task) for task in tasks):
            results.append(result)
            bar.update()
    return results


def map_here(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_jobs: int) -> list[T]:
    """``function(*task)`` for each task, in this process."""
    with single_blas_thread():
        if n_jobs == 1:
            return [function(*task) for task in tasks]
        return Parallel(n_jobs, backend="threading")(delayed(function)(*task) for task in tasks)


def _limited(function: Callable[..., T], threads: int | None, *task: Any) -> T:
    # OpenMP keeps its limit for each thread.
    with _thread_pools().select(user_api="openmp").limit(limits=threads):
        return function(*task, threads)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Our matrices are small, and sums must not depend on how many threads added them."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
