"""Giving whole strata of rows the weight that their targets have, before and after the kernel."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from .kernels import Demand

_RANKS = 25 * 3 ** np.arange(15)  # among the takers, from the least likely up
_MOST_GROWTH = 1.25  # a few takers must not stand in for a gap


def calibrated(totals: Array, targets: Array, propensity: Array) -> Array:
    """Scaled within strata of the propensity.

    A model of log odds overshoots where the truth levels off, and a kernel cannot undo a spike.
    """
    ranked = np.sort(propensity[totals > 0])
    strata = np.searchsorted(ranked[_RANKS[len(ranked) > 2 * _RANKS]], propensity, "right")
    ratios = np.bincount(strata, targets) / np.maximum(np.bincount(strata, totals), 1e-30)
    return totals * ratios.clip(0, _MOST_GROWTH).astype(totals.dtype)[strata]


def exact(totals: Array, cells: Array, demand: Demand, mass: Array) -> Array:
    """Each cell gets just the weight that the targets put on it, as for a constant of its own."""
    size = max(cells.max(), demand.cells.max()) + 1
    for own, asked in zip(totals, demand.weights, strict=True):
        lack = np.bincount(demand.cells, asked, size) - np.bincount(cells, own, size)
        own += mass * (lack / np.maximum(np.bincount(cells, mass, size), 1e-9))[cells]
    return totals
