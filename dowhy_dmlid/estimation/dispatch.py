"""Running independent fits side by side: on threads, or on whatever backend joblib was given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from threading import Thread
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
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
    is_local, settings = getattr(backend, "uses_threads", False), get_config()
    calls = [partial(_run, function, data, task, threads, is_local, settings) for task in tasks]
    run = _unless_quick if is_local and workers > 1 else _side_by_side
    results: list[T] = []
    try:
        with single_blas_thread(), progress(len(tasks), "Fitting") as bar:
            for result in run(calls, n_jobs):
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
    run = Parallel(n_jobs, prefer="threads", batch_size=1, return_as=mode)
    return run(delayed(call.func)(*call.args) for call in calls)  # Dask must see the data


def _unless_quick(calls: Sequence[partial[T]], n_jobs: int) -> Iterator[T]:
    """Quick fits mostly hold the GIL, and threads only slow them. The first few show which."""
    for k, call in enumerate(calls[:_TIMED_FITS]):
        running = _started(call)
        if not wait([running], _SECONDS_BEFORE_THREADS).done:
            yield from _side_by_side([partial(running.result), *calls[k + 1 :]], n_jobs)
            return
        yield running.result()
    yield from (call() for call in calls[_TIMED_FITS:])


def _started(call: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one does not hold up the exit after Ctrl-C."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def _package(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def _run(
    function: Callable[..., T],
    data: Any,
    task: Sequence[Any],
    threads: int | None,
    is_local: bool,
    settings: dict[str, Any],
) -> T:
    if _package(data) == "ray":
        import ray

        data = ray.get(data)
    # OpenMP's limit and scikit-learn's settings hold for a thread, and BLAS's for a process.
    openmp = _thread_pools().select(user_api="openmp").limit(limits=threads)
    blas = nullcontext() if is_local else single_blas_thread()
    with openmp, blas, config_context(**settings):
        return function(data, *task, threads)


def map_here(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_jobs: int) -> list[T]:
    """``function(*task)`` for each task, in this process."""
    with single_blas_thread():
        if n_jobs == 1:
            return [function(*task) for task in tasks]
        configured = delayed(config_context(**get_config())(function))
        return Parallel(n_jobs, backend="threading")(configured(*task) for task in tasks)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Our matrices are small, and sums must not depend on how many threads added them."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
