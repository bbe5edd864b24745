"""The correction for a single dose, where a kernel takes the place of an indicator.

The pseudo-outcome of Kennedy, Ma, McHugh and Small (2017) is the regression's average at a row's
dose plus the row's weighted residual. Here the weights enter the smoother, which normalises them
at every dose. The bandwidth suits a local line, and the fit is a local parabola, which
removes the leading bias, and its noise is in the interval (Calonico, Cattaneo and Farrell 2018).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from ..arrays import Array
from ..data.sample import Sample
from ..graph.admg import Node

_BINS = 200
_BANDWIDTHS = np.geomspace(0.03, 1, 20)  # in standard deviations, of a Gaussian kernel
_PENALTY = 3.0  # Mallows has 2, which now and then picks a tiny bandwidth by chance
_UNDERSMOOTHING = 0.75  # the estimate of the best bandwidth is noisy, and too wide does the harm
_FEWEST_NEAR_ROWS = 60
_FEWEST_NEAR_VALUES = 4
_FEWEST_ROWS_AT_A_DOSE = 40


class DoseSmoother:
    """``ratios`` and ``residuals`` are by row. ``average`` is the regression's at a dose."""

    def __init__(
        self,
        sample: Sample,
        node: Node,
        ratios: Array,
        residuals: Array,
        average: Callable[[float], float],
    ) -> None:
        self._sample, self._marginal = sample, sample.marginal(node)
        self._doses = self._marginal.scaled(sample.data(node))
        self._ratios, self.residuals = np.maximum(ratios, 1e-9), residuals
        levels = np.r_[np.linspace(0, 1, 33), ndtr(np.linspace(-3.3, 3.3, 20))]
        seen = self._marginal.values
        grid = np.unique(np.r_[self._marginal.quantile(levels), seen[:2], seen[-2:]])
        self._curve = self._marginal.scaled(grid), np.array([average(dose) for dose in grid])
        # A heap at an end, such as no dose at all, says little about the doses next to it.
        shares, self._smoothed = self._marginal.shares, np.ones(len(self._doses), dtype=bool)
        for end, neighbour in ((0, 1), (-1, -2)) if len(shares) > 2 * _FEWEST_NEAR_VALUES else ():
            if shares[end] > max(
                _FEWEST_ROWS_AT_A_DOSE / sample.units.n_rows, 3 * shares[neighbour]
            ):
                self._smoothed &= sample.data(node) != self._marginal.values[end]
        self._averages = np.interp(self._doses, *self._curve)
        self.bandwidth = self._best_bandwidth()

    def weights(self, dose: float) -> Array:
        """Each row's weight in the local parabola at ``dose``. They average 1.

        A dose that enough rows share exactly needs no smoothing.
        """
        gaps, counts = self._doses - self._marginal.scaled(dose), self._sample.observations
        is_at = np.abs(gaps) < 1e-7 * self._marginal.spread
        if counts @ is_at >= _FEWEST_ROWS_AT_A_DOSE:
            return is_at * self._ratios / (self._sample.units.mass @ (is_at * self._ratios))
        distances, codes = np.unique(np.abs(gaps[self._smoothed]), return_inverse=True)
        near = np.searchsorted(
            np.bincount(codes, counts[self._smoothed]).cumsum(), _FEWEST_NEAR_ROWS
        )
        reach = distances[min(max(int(near), _FEWEST_NEAR_VALUES - 1), len(distances) - 1)]
        scaled = gaps / max(self.bandwidth, reach / 2)
        kernel = np.exp(-(scaled**2) / 2) * self._ratios * self._smoothed
        powers = np.vander(scaled, 3, increasing=True)
        moments = powers.T @ (powers * (kernel * self._sample.units.mass)[:, None])
        return kernel * (powers @ np.linalg.pinv(moments)[0])

    def offset(self, dose: float, weights: Array) -> float:
        """What smoothing does to the regression's own average at ``dose``."""
        average = np.interp(self._marginal.scaled(dose), *self._curve)
        return float((self._sample.units.mass * weights) @ self._averages - average)

    def _best_bandwidth(self) -> float:
        """By Mallows' estimate of a local line's risk, on binned rows."""
        low, high = np.quantile(self._doses[self._smoothed], [0.01, 0.99])
        if low == high:
            return self._marginal.spread
        inside = (self._doses >= low) & (self._doses <= high) & self._smoothed
        place = (np.clip(self._doses, low, high) - low) / (high - low)
        bins = np.minimum((place * _BINS).astype(np.intp), _BINS - 1)
        weights = self._sample.units.mass * self._ratios * inside
        filled = np.bincount(bins, weights) > 0
        mass, centres, means, noise = (
            np.bincount(bins, values)[filled].astype(float)
            for values in (
                weights,
                weights * self._doses,
                weights * (self._averages + self.residuals),
                (weights * self.residuals) ** 2 / self._sample.observations,
            )
        )
        centres, means, noise = centres / mass, means / mass, noise / mass**2
        spread = min(self._marginal.spread, (high - low) / 3)
        risks = []
        for bandwidth in _BANDWIDTHS * spread:
            gaps = (centres - centres[:, None]) / bandwidth
            kernel = np.exp(-(gaps**2) / 2) * mass
            first, second = ((kernel * gaps**k).sum(axis=1, keepdims=True) for k in (1, 2))
            smoother = kernel * (second + 1e-9 * kernel.sum(axis=1, keepdims=True) - first * gaps)
            smoother /= smoother.sum(axis=1, keepdims=True)
            penalty = _PENALTY * smoother.diagonal() * noise
            risks.append(mass @ ((means - smoother @ means) ** 2 + penalty))
        return float(_UNDERSMOOTHING * _BANDWIDTHS[np.argmin(risks)] * spread)
