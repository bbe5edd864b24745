"""Cumulative curves by arm: the risk by each time, and the chance of each threshold or less."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from ..arrays import Array
from ..data.sample import Sample
from ..estimands.outcomes import Outcome
from ..inference.interpolation import blends, interpolated
from ..inference.means import Means
from ..inference.simultaneous import LargestStatistic
from .arms import index_of
from .result import Result

MOST_POINTS = 200


def checked_points(given: Any, name: str) -> Array:
    points = pd.to_numeric(pd.Series(np.ravel(given)), errors="coerce").to_numpy(dtype=float)
    if not 0 < len(points) <= MOST_POINTS or not np.isfinite(points).all():
        raise ValueError(f"{name} must be from 1 to {MOST_POINTS} finite numbers, not {given!r}.")
    return np.unique(points)


def spread_anchors(heights: Array, most: int) -> Array:
    """Positions among ascending heights, evenly spread and with the last. None is at 0 or 1."""
    inside = np.flatnonzero((np.diff(heights, append=2) > 0) & (heights > 0) & (heights < 1))
    if len(inside) <= most:
        return inside if len(inside) else np.array([len(heights) - 1])
    low, high = heights[inside[[0, -1]]]
    wanted = np.linspace(max(low, high / most), high, most)
    return np.unique(inside[np.abs(heights[inside, None] - wanted).argmin(axis=0)])


def curve_means(
    result: Result, anchors: Array, heights: Array, values: Callable[[Sample], Array]
) -> Means:
    """At points with these pooled ``heights`` and rows' ``values``, from a result at anchors."""
    outcomes: Sequence[Outcome] = result.program.estimand.outcomes
    blend, splits = blends(anchors, heights), []
    for influence, sample in zip(result.influences, result.program.samples, strict=True):
        own = np.hstack([outcome.values(sample, slice(None)) for outcome in outcomes])
        splits.append(interpolated(influence, own, values(sample), blend))
    return result.means_of(splits, outcomes[0].outputs * len(heights))


def curve_table(result: Result, means: Means, points: pd.Index, level: float) -> pd.DataFrame:
    """Rising in each arm, and with a band that holds at all points of all arms at once."""
    index = index_of(result, [(point,) for point in points], [points.name])
    table = means.frame("probability", index, level)
    quantile = max(
        LargestStatistic.of(means.estimates).quantile(level), means.estimates.quantile(level)
    )
    table["band_lower"], table["band_upper"] = means.limits(quantile)
    for name in table.columns.drop("std_error"):
        arms = table[name].to_numpy().reshape(-1, len(points))
        # The last point stays as it is, since a horizon's risk is reported by itself too.
        rising = [np.r_[np.minimum(isotonic_regression(v).x[:-1], v[-1]), v[-1]] for v in arms]
        table[name] = np.concatenate(rising)
    for side, pick in (("lower", np.minimum), ("upper", np.maximum)):
        table[f"ci_{side}"] = pick(table[f"ci_{side}"], table["probability"])
        table[f"band_{side}"] = pick(table[f"band_{side}"], table[f"ci_{side}"])
    return table
