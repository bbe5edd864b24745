"""Effects on quantiles, from two arms' cumulative curves.

A quantile's limits invert those of the curve at it (Woodruff 1952). That needs no density, so it
holds where the outcome has an atom.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from .means import Means

_STATISTICS = np.linspace(0, 8, 801)  # at which the interval is tried, to find the p-value


def inverse(grid: Array, curve: Array, heights: Array) -> Array:
    return grid[np.searchsorted(np.sort(curve)[:-1], heights - 1e-12)]


def quantile_contrasts(
    grid: Array, curves: Array, asked: Array, means: Means, level: float
) -> pd.DataFrame:
    """``means`` holds each arm's curve at the control's quantiles, then at the treated's."""
    found, n = np.array([inverse(grid, curve, asked) for curve in curves]), len(asked)
    own = np.array([np.arange(n), 3 * n + np.arange(n)])  # each arm at its own quantiles
    estimates = means.estimates
    statistics = np.r_[estimates.quantile(level), special.ndtri(0.975), _STATISTICS]
    reach = np.multiply.outer(statistics, means.reach(statistics[1]).mean(axis=0) / statistics[1])
    below, above = (
        np.array(
            [
                inverse(grid, curves[k], asked + sign * reach[:, own[k]] - bias[own[k]]) - found[k]
                for k in (0, 1)
            ]
        )
        * sign
        for sign, bias in zip((-1, 1), estimates.bias[::-1], strict=True)
    )
    scale = np.sqrt(estimates.covariance.diagonal()[own].prod(axis=0))
    rho = np.clip(estimates.covariance[own[0], own[1]] / np.maximum(scale, 1e-300), -1, 1)
    rho = np.where(estimates.bias[:, own].any(axis=(0, 1)), -1, rho)  # allowances add up

    def joined(first: Array, second: Array) -> Array:
        """Zou and Donner's recovery of variances."""
        return np.sqrt(np.abs(first**2 + second**2 - 2 * rho * first * second))

    value = found[1] - found[0]
    low, high = value - joined(below[1], above[0]), value + joined(above[1], below[0])
    holds_zero = (low[2:] <= 0) & (high[2:] >= 0)
    statistic = np.where(holds_zero.any(axis=0), _STATISTICS[holds_zero.argmax(axis=0)], 8)
    columns = {
        "effect": value,
        "std_error": (high[1] - low[1]) / (2 * statistics[1]),
        "ci_lower": low[0],
        "ci_upper": high[0],
        "p_value": 2 * special.stdtr(estimates.degrees_of_freedom, -statistic),
        "control": found[0],
        "treated": found[1],
    }
    return pd.DataFrame(columns, pd.Index(asked, name="quantile"))
