"""The hazard of one kind of exit.

A learner gives each row's chance of leaving within each of a few periods. Within a period, that is
spread over time as the Nelson-Aalen curve is. So a fit costs the same for years and for seconds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ..arrays import Array
from ..learners.base import Classifier, Feature, Learner, Task
from .follow_up import Exit, product_limit

_MOST_PERIODS, _MOST_PERIODS_IN_A_TABLE = 8, 64
_EXITS_PER_CELL = 10


@dataclass(frozen=True)
class Hazard:
    knots: Array
    clock: Array  # before the first knot and after each: periods gone, with a fraction of the next
    model: Classifier | None = None

    @property
    def n_periods(self) -> int:
        return round(self.clock[-1])

    def rates(self, columns: Sequence[Array], n: int) -> Array:
        """Rows × periods, of the cumulative hazard over each."""
        found = np.zeros((n, self.n_periods))
        for period in range(self.n_periods):
            assert self.model is not None
            found[:, period] = self.model([*columns, np.full(n, period)], 1)
        return -np.log1p(-np.clip(found, 0, 1 - 1e-12))

    def exposures(self, times: Array, including: Array | bool = True) -> Array:
        """Times × periods: the share of each that has passed by then, or just before."""
        before, after = (np.searchsorted(self.knots, times, side) for side in ("left", "right"))
        clock = self.clock[np.where(including, after, before)]
        return np.clip(clock[:, None] - np.arange(self.n_periods), 0, 1)


def fit_hazard(learner: Learner, task: Task, exits: Array, kind: Exit) -> Hazard:
    """``task`` has the times as its target."""
    times, mass = task.target, task.counts * task.weights
    knots, steps = product_limit(times, exits, mass, kind)
    if not len(knots):
        return Hazard(knots, np.zeros(1))
    leaves = (exits == kind) & np.isfinite(times)
    counts = np.bincount(np.searchsorted(knots, times[leaves]), task.counts[leaves], len(knots))
    periods, sizes = _periods(counts, task.features), -np.log1p(-np.minimum(steps, 0.7))
    clock = np.cumsum(sizes / np.bincount(periods, sizes)[periods])
    hazard = Hazard(knots, np.r_[0, np.round(clock, 10)])
    exposures, n = hazard.exposures(times, exits >= kind), hazard.n_periods
    targets = np.zeros(exposures.shape, bool)
    targets[leaves, periods[np.searchsorted(knots, times[leaves])]] = True
    exposures[targets] = 1
    if not learner.is_auto and task.counts.max() == 1:  # it may take no weights
        exposures = 1.0 * (exposures > np.random.default_rng(task.seed).random(exposures.shape))
    rows, period = np.nonzero(exposures)
    stacked = task.take(rows)
    stacked = replace(
        stacked,
        features=[*task.features, Feature(n, 1.0 * np.arange(n), False, "period", (*range(n),))],
        columns=[*stacked.columns, period],
        target=targets[rows, period].astype(np.intp),
        weights=stacked.weights * exposures[rows, period],
        is_users_order=False,
    )
    return replace(hazard, model=learner.classify(stacked, 2))


def _periods(counts: Array, features: Sequence[Feature]) -> Array:
    """The period of each knot. They hold about equally many exits."""
    total, cells = counts.sum(), prod(feature.n_levels or np.inf for feature in features)
    n = max(
        np.clip(round(total ** (1 / 3) / 3), 1, _MOST_PERIODS),
        int(min(total / (_EXITS_PER_CELL * cells), _MOST_PERIODS_IN_A_TABLE)),
    )
    if len(counts) <= n:
        return np.arange(len(counts))
    return np.unique((counts.cumsum() - counts / 2) * n // total, return_inverse=True)[1]
