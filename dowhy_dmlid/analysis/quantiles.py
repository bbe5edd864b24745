"""The law of a numeric outcome under each arm: at thresholds, and as quantiles."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.marginal import Marginal
from ..data.sample import Sample
from ..errors import NotEstimableError
from ..estimands.outcomes import AtMost
from ..inference.interpolation import blends
from ..inference.inversion import inverse, quantile_contrasts
from ..inference.means import Means
from .curves import checked_points, curve_means, curve_table, spread_anchors
from .effect import Effect
from .result import Result

_ANCHORS = 4
_GRID = 10_000
_FEWEST_BEYOND = 5  # rows' worth, on each side of a quantile


class _Law:
    def __init__(self, effect: Effect) -> None:
        effect.require_orthogonal("A curve or a quantile")
        study, (self.node, *others) = effect.study, effect.study.query.outcomes
        if study.lifetimes is not None:
            raise NotEstimableError("The law of a censored time is in estimate.survival().")
        if others or not study.table[self.node].is_numeric or self.node in study.table.endings:
            raise NotEstimableError("Thresholds and quantiles need one numeric outcome.")
        self.effect = effect.exact
        sample = self.effect.study.samples[0]
        self.pooled = Marginal(self.outcomes(sample), sample.units.mass, 0)

    def outcomes(self, sample: Sample) -> Array:
        return sample.table[self.node].values_at(sample.source)

    def heights(self, points: Array) -> Array:
        places = np.searchsorted(self.pooled.values, points, "right")
        return np.r_[0, self.pooled.cumulative[:-1], 1][places]

    def anchored(self, points: Array, most: int) -> tuple[Result, Array]:
        anchors = points[spread_anchors(self.heights(points), most)]
        return self.effect.ask(
            outcomes=[AtMost.of(self.node, t) for t in anchors.tolist()]
        ), anchors

    def means(self, result: Result, anchors: Array, points: Array) -> Means:
        values = partial(self._at_most, points)
        return curve_means(result, self.heights(anchors), self.heights(points), values)

    def _at_most(self, points: Array, sample: Sample) -> Array:
        return 1.0 * (self.outcomes(sample)[:, None] <= points)

    def weighted(self, result: Result, points: Array) -> Array:
        """Arms × ascending points: the curve by the weights alone."""
        found = []
        for influence, sample in zip(result.influences, result.program.samples, strict=True):
            bins = np.searchsorted(points, self.outcomes(sample))
            arms = influence.weights.reshape(len(sample), 2, -1).mean(axis=2).T * sample.units.mass
            sums = np.array([np.bincount(bins, arm, len(points) + 1).cumsum() for arm in arms])
            found.append(sums[:, :-1] / sums[:, -1:])
        return np.mean(found, axis=0)


def threshold_table(effect: Effect, thresholds: Any, level: float) -> pd.DataFrame:
    law, points = _Law(effect), checked_points(thresholds, "thresholds")
    result, anchors = law.anchored(points, _ANCHORS)
    index = pd.Index(points, name=law.node)
    return curve_table(result, law.means(result, anchors, points), index, level)


def quantile_table(effect: Effect, probabilities: Any, level: float) -> pd.DataFrame:
    law, asked = _Law(effect), checked_points(probabilities, "Quantiles")
    if asked[0] <= 0 or asked[-1] >= 1:
        raise ValueError(f"Quantiles lie between 0 and 1, unlike {probabilities!r}.")
    _require_tails(law.effect, asked)
    grid = law.pooled.values
    grid = grid if len(grid) <= _GRID else np.unique(law.pooled.quantile(np.linspace(0, 1, _GRID)))

    pilots = [inverse(grid, curve, asked) for curve in law.weighted(law.effect.result, grid)]
    result, anchors = law.anchored(np.unique(pilots), _ANCHORS + 2)
    gains = result.means.estimates.value.reshape(2, -1) - law.weighted(result, anchors)
    curves = law.weighted(result, grid) + gains @ blends(*map(law.heights, (anchors, grid)))[1:-1]
    found = np.array([inverse(grid, curve, asked) for curve in curves])
    means = law.means(result, anchors, found.ravel())
    return quantile_contrasts(grid, curves, asked, means, level)


def _require_tails(effect: Effect, asked: Array) -> None:
    size = 1 / effect.result.means.estimates.unit_covariance.diagonal().max()
    least = _FEWEST_BEYOND / size
    if min(asked[0], 1 - asked[-1]) < least:
        least = np.ceil(1000 * least) / 1000
        raise NotEstimableError(
            f"An arm is worth {size:,.0f} rows, too few to place so extreme a quantile. "
            + (f"Ask for those from {least:g} to {1 - least:g}." if least <= 0.5 else "")
        )
