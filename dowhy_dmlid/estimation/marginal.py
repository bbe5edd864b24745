"""The observed law of one continuous column."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..learners.base import Array

_SLACK = 0.02  # standard deviations by which a value may pass the ends of the data


class Marginal:
    def __init__(self, values: Array, mass: Array, seed: int) -> None:
        self.values, codes = np.unique(values, return_inverse=True)
        self.shares = np.bincount(codes, mass)
        self.cumulative = np.cumsum(self.shares)
        self.spread = float(np.sqrt(mass @ (values - mass @ values) ** 2))
        self._n, self._seed = len(values), seed
        self._draws: dict[tuple[float, float], Array] = {}

    def quantile(self, levels: Array) -> Array:
        return self.values[np.searchsorted(self.cumulative[:-1], levels)]

    def holds(self, values: Array) -> Array:
        slack = _SLACK * self.spread
        return (values >= self.values[0] - slack) & (values <= self.values[-1] + slack)

    def drawn(self, a: float, b: float) -> Array:
        """One value for each row, at Beta(a, b) quantiles."""
        if (a, b) not in self._draws:
            self._draws[a, b] = self.quantile(np.random.default_rng(self._seed).beta(a, b, self._n))
        return self._draws[a, b]

    def tilt(self, values: Array, a: float, b: float) -> Array:
        """How much more often ``drawn`` gives these values than the data does."""
        k = np.searchsorted(self.values[:-1], values)
        ends = np.clip([self.cumulative[k] - self.shares[k], self.cumulative[k]], 0, 1)
        return np.diff(special.betainc(a, b, ends), axis=0)[0] / self.shares[k]
