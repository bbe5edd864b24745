"""The observed law of one continuous column."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..arrays import Array

_SLACK = 0.02  # standard deviations by which a value may pass the ends of the data
_SKEWED = 1.5  # the length of one tail over that of the other


class Marginal:
    """Distances are on the scale of ``scaled``, and ``spread`` is the standard deviation there."""

    def __init__(self, values: Array, mass: Array, seed: int) -> None:
        self.values, codes = np.unique(values, return_inverse=True)
        self.shares = np.bincount(codes, mass)
        self.cumulative = np.cumsum(self.shares)
        self._n, self._seed = len(values), seed
        self._draws: dict[tuple[float, float], Array] = {}

        low, middle, high = self.quantile(np.array([0.025, 0.5, 0.975]))
        short, long = sorted([middle - low, high - middle])
        self._sign, self._origin = 0.0, 0.0
        if long > _SKEWED * short:
            self._sign = 1.0 if high - middle > middle - low else -1.0
            short = max(short, long / 100)
            edge = (self._sign * self.values).min()
            balanced = self._sign * middle - short * long / (long - short)
            self._origin = min(balanced, edge - short / 100)
        scaled = self.scaled(self.values)
        self.spread = float(np.sqrt(self.shares @ (scaled - self.shares @ scaled) ** 2))

    def scaled(self, values: Array | float) -> Array:
        """A skewed column goes on the shifted log scale that makes its two tails equally long."""
        if not self._sign:
            return np.asarray(values, dtype=float)
        return self._sign * np.log(np.maximum(self._sign * values - self._origin, 1e-300))

    def quantile(self, levels: Array) -> Array:
        return self.values[np.searchsorted(self.cumulative[:-1], levels)]

    def holds(self, values: Array) -> Array:
        low, high = self.scaled(self.values[[0, -1]]) + np.array([-1, 1]) * _SLACK * self.spread
        scaled = self.scaled(values)
        return (scaled >= low) & (scaled <= high)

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
