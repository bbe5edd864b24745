"""Intervals and tests for a contrast, from its bootstrap draws.

Resampled rows teach the models less, which can shift all draws, so only their spread is used.
Resampling cannot show what was not seen, so with few events the usual answer bounds theirs.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from .contrasts import Contrast


def interval(contrast: Contrast, draws: Array, level: float) -> tuple[Array, Array]:
    (low, high), difference = contrast.interval(level), contrast.difference
    ends = np.quantile(draws - draws.mean(axis=0), [(1 - level) / 2, (1 + level) / 2], axis=0)
    lower, upper = difference.value + difference.bias + ends
    few = contrast.has_few_events
    return np.where(few, np.fmin(low, lower), lower), np.where(few, np.fmax(high, upper), upper)


def p_value(contrast: Contrast, draws: Array) -> Array:
    as_extreme = np.abs(draws - draws.mean(axis=0)) >= contrast.difference.distance_from_zero
    share = (1 + as_extreme.sum(axis=0)) / (1 + len(draws))
    return np.fmax(share, contrast.p_value * contrast.has_few_events)
