"""Intervals that all hold at once, from the law of the largest of several t statistics."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .estimates import Estimates

_DRAWS = 20_000


@dataclass(frozen=True)
class LargestStatistic:
    draws: Array  # sorted

    @classmethod
    def of(cls, estimates: Estimates) -> LargestStatistic:
        covariance, rng = np.nan_to_num(estimates.covariance), np.random.default_rng(0)
        scale = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        correlation = covariance / scale / scale[:, None]
        np.fill_diagonal(correlation, 1)  # an arm with no events yet has an interval too
        sizes, axes = np.linalg.eigh(correlation)
        root = axes * np.sqrt(np.maximum(sizes, 0)) @ axes.T
        draws = np.abs(rng.standard_normal((_DRAWS, len(scale))) @ root).max(axis=1)
        if np.isfinite(freedom := estimates.degrees_of_freedom):
            draws /= np.sqrt(rng.chisquare(freedom, _DRAWS) / freedom)
        return cls(np.sort(draws))

    def quantile(self, level: float) -> float:
        return float(np.quantile(self.draws, level))

    def p_value(self, statistics: Array) -> Array:
        return 1 - np.searchsorted(self.draws, statistics) / _DRAWS
