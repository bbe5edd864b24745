"""Worker processes for the default learner, whose search for a basis mostly holds the GIL.

Nothing waits for a worker to start: it is used once it is ready. Only arrays go to it, and a fit
gives the same model wherever it runs. A process pool would not do: multiprocessing's runs the
user's script again, and loky's outlives a parent that is killed.
"""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from multiprocessing import parent_process
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from .base import Predictor, Task

_SECONDS_BEFORE_WORKERS = 0.5  # of fitting in all, so that a quick script starts none
_IDLE_SECONDS = 300  # after which a worker leaves
_VALUES_WORTH_A_THREAD = 50_000  # in fewer, two fits in one process only slow each other
_MOST_VALUES = 4_000_000  # in more, threads do as well and copy nothing
_WORKER_GONE = OSError, EOFError, pickle.UnpicklingError

_allowed: ContextVar[int] = ContextVar("workers", default=0)


@contextmanager
def allowing_workers(count: int) -> Iterator[None]:
    """For the fits of this thread. A process that is itself a worker has no cores to spare."""
    has_python = sys.executable and not hasattr(sys, "frozen")
    token = _allowed.set(count if has_python and not parent_process() else 0)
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


class _Worker:
    """Making one takes until it is ready."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("worker_script.py")
        self.process = Popen(
            [sys.executable, "-P", script, str(_IDLE_SECONDS)],
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for this process
        )
        weakref.finalize(self, _stop, self.process)
        self._answer()

    def call[T, R](self, function: Callable[[T], R], argument: T) -> R:
        assert self.process.stdin is not None
        self.process.stdin.write(pickle.dumps((function, argument)))
        self.process.stdin.flush()
        return self._answer()

    def _answer(self) -> Any:
        assert self.process.stdout is not None
        return pickle.load(self.process.stdout)


def _stop(process: Any) -> None:
    process.kill()
    process.wait()
    with suppress(OSError):  # a call may be half written
        process.stdin.close()
    process.stdout.close()


class _Cores:
    """A fit takes one of the free workers, or None, which stands for this process."""

    def __init__(self) -> None:
        self.free: SimpleQueue[_Worker | None] = SimpleQueue()
        self.free.put(None)
        self._n_started, self._seconds, self._lock = 0, 0.0, threading.Lock()

    def run(self, fit: Callable[[Task], Predictor], task: Task, must_wait: bool) -> Predictor:
        try:
            worker, is_gone = self.free.get(block=must_wait), False
        except Empty:
            return self._run_here(fit, task)
        try:
            if worker is None:
                return self._run_here(fit, task)
            return worker.call(fit, task)
        except _WORKER_GONE:
            is_gone = True
            with self._lock:
                self._n_started -= 1
            return self._run_here(fit, task)
        finally:
            if not is_gone:
                self.free.put(worker)

    def _run_here(self, fit: Callable[[Task], Predictor], task: Task) -> Predictor:
        start = time.perf_counter()
        model = fit(task)
        with self._lock:
            self._seconds += time.perf_counter() - start
            while self._seconds >= _SECONDS_BEFORE_WORKERS and self._n_started < _allowed.get():
                self._n_started += 1
                threading.Thread(target=self._start_worker, daemon=True).start()
        return model

    def _start_worker(self) -> None:
        with suppress(*_WORKER_GONE):  # some sandboxes allow no processes
            self.free.put(_Worker())


@cache
def _cores_of(process: int) -> _Cores:
    """A forked process cannot use its parent's."""
    return _Cores()
