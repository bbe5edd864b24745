"""Density ratios by classification: real rows against copies with one column moved.

The odds that a row is a copy are the copies' density over the real rows'. No density is estimated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from .auto import AutoLearner
from .base import Classifier, Constant, Feature, Learner, Predictor, Task

_MOST_ROWS = 100_000
_LEAST_SHIFT = 0.7  # in mean absolute residuals


@dataclass(frozen=True)
class Surprise:
    """How far a value lies from what its history predicts.

    A ratio is mostly a function of this, which a classifier would need many rows to find out.
    """

    centre: Predictor
    spread: Predictor
    usual_spread: float
    name: str

    @classmethod
    def of(cls, task: Task, name: str) -> Surprise:
        centre = AutoLearner().regress(task, probability=False)
        misses = np.abs(task.target - centre(task.columns))
        spread = AutoLearner().regress(replace(task, target=misses), probability=False)
        return cls(centre, spread, float(misses.mean()) or 1.0, name)

    @property
    def features(self) -> list[Feature]:
        endings = "", "_residual", "_scaled_residual", "_log_spread"
        return [Feature(name=self.name + ending) for ending in endings]

    def columns(self, values: Array, history: Sequence[Array]) -> list[Array]:
        spread = np.maximum(self.spread(history), self.usual_spread / 4) * np.ones(len(values))
        standard = (values - self.centre(history)) / spread
        relative = spread / self.usual_spread
        return [values, standard, standard / relative, np.log(relative), *history]


@dataclass(frozen=True)
class NoSurprise(Surprise):
    """For a variable with levels, which the classifier sees as they are."""

    feature: Feature

    @classmethod
    def at(cls, feature: Feature) -> NoSurprise:
        return cls(Constant(0), Constant(1), 1.0, feature.name, feature)

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    def columns(self, values: Array, history: Sequence[Array]) -> list[Array]:
        return [values.astype(np.intp), *history]


@dataclass(frozen=True)
class DensityRatioModel:
    surprise: Surprise
    classifier: Classifier
    power: float = 1.0
    offset: float = 0.0

    def __call__(self, values: Array, history: Sequence[Array]) -> Array:
        copy = self.classifier(self.surprise.columns(values + self.offset, history), 1)
        return (copy / np.maximum(1 - copy, 1e-12)) ** self.power * np.ones(len(values))


def fit_density_ratio(
    learner: Learner, task: Task, surprise: Surprise, moved: Array, among: Array | None = None
) -> DensityRatioModel:
    """The density of (``moved``, features) over that of (``task.target``, features).

    With ``among``, it is the part of that density which comes from those rows.
    """
    rows = np.random.default_rng(task.seed).permutation(len(moved))[:_MOST_ROWS]
    if task.clusters is not None:
        # A value that a whole cluster shares would be learned by heart: it gets one row.
        keys = np.column_stack([task.clusters[rows], task.target[rows]])
        _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        weights = np.zeros(len(moved))
        weights[rows[first]] = np.bincount(groups.ravel(), (task.counts * task.weights)[rows])
        if len(first) < len(rows) / 2:
            task, rows = replace(task, counts=np.ones(len(moved)), weights=weights), rows[first]
    units = rows if task.clusters is None else task.clusters[rows]
    pairs = task.take(np.tile(rows, 2))
    pairs = replace(
        pairs,
        features=[*surprise.features, *task.features],
        columns=surprise.columns(np.r_[task.target[rows], moved[rows]], pairs.columns),
        target=np.repeat([0, 1], len(rows)),
        clusters=np.tile(units, 2),
    )
    if among is not None:
        pairs = pairs.take(np.flatnonzero(np.r_[rows >= 0, among[rows]]))
    return DensityRatioModel(surprise, learner.classify(pairs, 2))


def stretch(delta: float, spread: float, n_rows: int) -> int:
    """The odd multiple of a shift that a classifier can tell from no shift."""
    least = _LEAST_SHIFT * spread * min(1.0, 3000 / n_rows) ** 0.5
    return 2 * round(least / abs(delta) / 2 - 0.5 + 1e-9) + 1


def fit_shift_ratio(
    learner: Learner, task: Task, surprise: Surprise, delta: float, is_short: bool
) -> DensityRatioModel:
    """The same for a shift. Near copies are hard to tell apart, so a longer shift competes.

    For a smooth density the log ratio is about the shift times a slope at the midpoint, so it
    scales back. An odd multiple keeps whole numbers whole. The lower Riesz loss wins.
    """
    direct = fit_density_ratio(learner, task, surprise, task.target + delta)
    if not is_short:
        return direct
    times = max(3, stretch(delta, surprise.usual_spread, len(task.target)))
    longer = fit_density_ratio(learner, task, surprise, task.target + times * delta)
    longer = replace(longer, power=1 / times, offset=(times - 1) * delta / 2)
    rows = task.take(np.arange(0, len(task.target), 1 + len(task.target) // _MOST_ROWS))

    def loss(model: DensityRatioModel) -> float:
        here, there = (model(rows.target + step, rows.columns) for step in (0, delta))
        return float(rows.mass @ (here**2 - 2 * there))

    return min(direct, longer, key=loss)
