"""Worker processes for the default learner, whose search for a basis mostly holds the GIL.

Nothing waits for a worker to start: it is used once it is ready. Only arrays go to it, and a fit
gives the same model wherever it runs.
"""

from __future__ import annotations

import os
import runpy
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from multiprocessing import parent_process
from pathlib import Path
from queue import Empty, SimpleQueue

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from .base import Predictor, Task

_SECONDS_BEFORE_WORKERS = 0.5  # of fitting in all, so that a quick script starts none
_IDLE_SECONDS = 300  # after which a worker leaves
_VALUES_WORTH_A_THREAD = 50_000  # in fewer, two fits in one process only slow each other
_MOST_VALUES = 4_000_000  # in more, threads do as well and copy nothing

_allowed: ContextVar[int] = ContextVar("workers", default=0)


@contextmanager
def allowing_workers(count: int) -> Iterator[None]:
    """For the fits of this thread. A process that is itself a worker has no cores to spare."""
    token = _allowed.set(0 if parent_process() else count)
    try:
        yield
    finally:
        _allowed.reset(token)


def on_a_free_core(fit: Callable[[Task], Predictor], task: Task) -> Predictor:
    """``fit(task)``, here or in a worker. It must not need the names of inputs and levels."""
    size = len(task.target) * (len(task.features) + 10)
    if not _allowed.get() or size > _MOST_VALUES:
        return fit(task)
    task = replace(
        task,
        features=[replace(feature, name="", levels=()) for feature in task.features],
        columns=list(task.columns),
    )
    return _cores_of(os.getpid()).run(fit, task, must_wait=size < _VALUES_WORTH_A_THREAD)


class _Cores:
    """A fit takes one of the free workers, or None, which stands for this process."""

    def __init__(self) -> None:
        self.free: SimpleQueue[Executor | None] = SimpleQueue()
        self.free.put(None)
        self._n_started, self._seconds, self._lock = 0, 0.0, threading.Lock()

    def run(self, fit: Callable[[Task], Predictor], task: Task, must_wait: bool) -> Predictor:
        try:
            worker, is_dead = self.free.get(block=must_wait), False
        except Empty:
            return self._run_here(fit, task)
        try:
            if worker is None:
                return self._run_here(fit, task)
            return worker.submit(fit, task).result()
        except BrokenProcessPool:
            is_dead = True
            with self._lock:
                self._n_started -= 1
            return self._run_here(fit, task)
        finally:
            if not is_dead:
                self.free.put(worker)

    def _run_here(self, fit: Callable[[Task], Predictor], task: Task) -> Predictor:
        start = time.perf_counter()
        model = fit(task)
        with self._lock:
            self._seconds += time.perf_counter() - start
            while self._seconds >= _SECONDS_BEFORE_WORKERS and self._n_started < _allowed.get():
                self._n_started += 1
                with suppress(OSError, NotImplementedError):  # some sandboxes allow no processes
                    self._start_worker()
        return model

    def _start_worker(self) -> None:
        script = str(Path(__file__).with_name("worker_start.py"))
        worker = ProcessPoolExecutor(
            1, timeout=_IDLE_SECONDS, initializer=runpy.run_path, initargs=(script, None, "worker")
        )

        def offer(started: Future[int]) -> None:
            if started.exception() is None:
                self.free.put(worker)

        worker.submit(os.getpid).add_done_callback(offer)


@cache
def _cores_of(process: int) -> _Cores:
    """A forked process cannot use its parent's."""
    return _Cores()
