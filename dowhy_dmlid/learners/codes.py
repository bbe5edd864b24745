"""Columns with many repeated values, each of which may have an effect of its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .base import Array, Feature
from .dictionary import FEW_NUMBERS, MANY_LEVELS

_FEWEST_ROWS_PER_CODE = 1.5


@dataclass(frozen=True)
class Codes:
    """Row i has the value ``knots[positions[i]]``."""

    positions: Array
    knots: Array
    is_label: bool


def codes_of(feature: Feature, column: Array) -> Codes | None:
    """Labels with many levels, and whole numbers that repeat: a shop's id looks like an age."""
    if feature.n_levels > (MANY_LEVELS if feature.is_label else FEW_NUMBERS):
        knots = feature.as_numbers(np.arange(feature.n_levels)).astype(float)
        return Codes(column, knots, feature.is_label)
    if feature.n_levels or feature.held or column[0] % 1 or (column % 1).any():
        return None
    values = np.unique(column)
    if not FEW_NUMBERS < len(values) <= len(column) / _FEWEST_ROWS_PER_CODE:
        return None
    # The knots in between give an unseen code no effect, in place of its neighbours'.
    knots = np.unique(values + np.array([[-0.5], [0], [0.5]]))
    return Codes(np.searchsorted(knots, column), knots, is_label=False)


def look_unordered(means: Array, variances: Array, excess: float) -> bool:
    """Whether neighbouring values differ about as much as any two, which is by ``excess``."""
    gaps = np.diff(means) ** 2 / (variances[1:] + variances[:-1])
    is_rough = np.minimum(gaps, 6).mean() > 1 + 2 * np.sqrt(3 / len(gaps))
    return bool(is_rough and gaps.sum() - len(gaps) > 0.4 * excess)
