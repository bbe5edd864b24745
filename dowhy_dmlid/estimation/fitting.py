"""Running a program's jobs on each fold's training rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .dispatch import fits_are_long, run_all
from .jobs import Job
from .nuisances import Models, Nuisances


@dataclass(frozen=True, eq=False)
class Work:
    """All that the tasks of one split have in common. A cluster's workers get it once."""

    nuisances: Nuisances
    jobs: Sequence[Job]

    def __sizeof__(self) -> int:
        """Dask sends an argument once, and not with each task, only if it knows it to be large."""
        return 8 * len(self.nuisances.sample) * (3 + len(self.nuisances.sample.folds))


def fit(jobs: Sequence[Job], nuisances: Nuisances, n_jobs: int | None) -> None:
    """Add the models that ``nuisances`` lacks. After an error or Ctrl-C it is as it was."""
    work = Work(nuisances, [job for job in jobs if job.key not in nuisances.models[0]])
    sides = sorted({job.reads_weights for job in work.jobs}, reverse=True)
    tasks = [(fold, side) for fold in range(len(nuisances.models)) for side in sides]
    are_long = fits_are_long(len(nuisances.sample), nuisances.learners.are_auto)
    start = 0 if are_long else 1  # a short one to time, and then the long ones
    tasks[start:] = sorted(tasks[start:], key=lambda task: task[1])
    fitted = run_all(_fit_side, work, tasks, n_jobs, are_long)
    for (fold, _), models in zip(tasks, fitted, strict=True):
        nuisances.models[fold].update(models)


def _fit_side(work: Work, fold: int, reads_weights: bool, threads: int | None) -> Models:
    """A fold's regressions or its weights. A job reads only this fold's earlier models."""
    models = [dict(own) for own in work.nuisances.models]
    nuisances, new = replace(work.nuisances, models=models), {}
    for job in (job for job in work.jobs if job.reads_weights == reads_weights):
        new[job.key] = models[fold][job.key] = job.fitted(nuisances, fold, threads)
    return new
