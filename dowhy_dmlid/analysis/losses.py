"""How well each model predicts out of fold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..estimation.jobs import Job
from ..estimation.rows import Rows

_BINS = 10
_CLEAR_SIGNAL = 10.0  # standard deviations of a chi-square


@dataclass(frozen=True)
class Loss:
    """Mean squared errors of a model and of a constant for each arm.

    ``missed`` is the share of the model's own that one input alone clearly explains.
    """

    model: float
    constant: float
    missed: float

    @property
    def skill(self) -> float:
        return 1 - self.model / self.constant if self.constant > 1e-12 else 0.0


def loss_of(job: Job, rows: Rows) -> Loss | None:
    """For a classifier this is the Brier score."""
    sample, losses = rows.nuisances.sample, []
    units = sample.units.take(rows.positions)
    held = [rows.column(node) for node in job.spec.held if sample.table[node].levels]
    arms = np.zeros(len(units.mass), np.intp)
    for codes in map(np.asarray, held):
        arms = np.unique(arms * (codes.max() + 1) + codes, return_inverse=True)[1]
    for target, predicted in job.errors(rows):
        errors = target - predicted
        constant = units.mass @ (target - _means(target, arms, units.mass)) ** 2
        missed = 0.0
        if not rows.nuisances.learners.by_role[job.spec.role].is_auto:
            inputs = (np.asarray(rows.column(v)) for v in job.inputs if v not in job.spec.held)
            n = units.n_independent(units.counts > 0)
            missed = max((_explained(errors, x, units.mass, n) for x in inputs), default=0.0)
        losses.append((units.mass @ errors**2, constant, missed))
    return Loss(*np.mean(losses, axis=0)) if losses else None


def _means(values: Array, groups: Array, mass: Array) -> Array:
    return (np.bincount(groups, mass * values) / np.maximum(np.bincount(groups, mass), 1e-300))[
        groups
    ]


def _explained(errors: Array, column: Array, mass: Array, n: float) -> float:
    """By the column's deciles, or 0 if that may be chance."""
    edges = np.unique(np.quantile(column, np.linspace(0, 1, _BINS + 1), method="lower"))
    errors = errors - mass @ errors
    between = mass @ _means(errors, np.searchsorted(edges, column), mass) ** 2
    share = float(between / max(mass @ errors**2, 1e-300))
    return share * (n * share > len(edges) + _CLEAR_SIGNAL * np.sqrt(2 * len(edges)))
