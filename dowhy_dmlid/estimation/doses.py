"""The correction for a single dose, where a kernel takes the place of an indicator.

The pseudo-outcome of Kennedy, Ma, McHugh and Small (2017) is the regression's average at a row's
dose plus the row's weighted residual. Here the weights enter the smoother, which normalises them
at every dose. The bandwidth suits a local line, and the fit is a local parabola, which
removes the leading bias, and its noise is in the interval (Calonico, Cattaneo and Farrell 2018).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.admg import Node
from ..learners.base import Array
from .fold import Fold
from .fold_scores import Request
from .marginal import Marginal
from .sample import Sample
from .term_scores import Rows
from .values import MARGINAL, Dose

_ROWS_FOR_THE_AVERAGE = 200  # of each fold; only the shape of the average matters
_BINS = 200
_BANDWIDTHS = np.geomspace(0.03, 1, 20)  # in standard deviations, of a Gaussian kernel
_UNDERSMOOTHING = 0.8  # the estimate of the best bandwidth is noisy, and too wide does the harm
_FEWEST_NEAR_ROWS = 60
_FEWEST_NEAR_VALUES = 4


@dataclass(frozen=True)
class DosePart:
    """What one fold knows: its rows' weights and residuals, and its regression's average."""

    positions: Array
    weights: Array
    residuals: Array
    average: Array  # on the grid


def _grid(marginal: Marginal) -> Array:
    even = np.linspace(marginal.values[0], marginal.values[-1], 16)
    return np.unique(np.r_[marginal.quantile(np.linspace(0, 1, 33)), even])


def dose_parts(fold: Fold, request: Request) -> list[DosePart]:
    (leaf,), (node,) = request.plan.leaves, request.plan.goal.treatments
    chain, last = leaf.chain, len(leaf.chain.steps) - 1
    rows = Rows(fold, fold.test)
    few = Rows(fold, fold.test[:: 1 + len(fold.test) // _ROWS_FOR_THE_AVERAGE])
    mass = fold.sample.mass[few.positions]
    parts = []
    for cell in request.cells(leaf):
        *_, correction = rows.corrections(chain, {**cell, node: MARGINAL})
        average = [
            (mass * few.value(chain, last, {**cell, node: Dose(dose)}, {})).sum() / mass.sum()
            for dose in _grid(fold.sample.marginal(node))
        ]
        weights = correction.weight.values
        parts.append(DosePart(fold.test, weights, correction.residual, np.array(average)))
    return parts


class DoseSmoother:
    def __init__(self, sample: Sample, node: Node, parts: Sequence[DosePart]) -> None:
        self._sample, self._marginal = sample, sample.marginal(node)
        self._doses = sample.data(node)
        self._ratios, self.residuals = np.empty((2, len(self._doses)))
        for part in parts:
            self._ratios[part.positions] = np.maximum(part.weights, 1e-9)
            self.residuals[part.positions] = part.residuals
        self._curve = _grid(self._marginal), np.mean([part.average for part in parts], axis=0)
        self._averages = np.interp(self._doses, *self._curve)
        self.bandwidth = self._best_bandwidth()

    def weights(self, dose: float) -> Array:
        """Each row's weight in the local parabola at ``dose``. They average 1."""
        marginal = self._marginal
        distances = np.abs(marginal.values - dose)
        order = np.argsort(distances)
        near = np.searchsorted(
            np.cumsum(marginal.shares[order]) * self._sample.n_rows, _FEWEST_NEAR_ROWS
        )
        reach = distances[order[min(max(int(near), _FEWEST_NEAR_VALUES - 1), len(order) - 1)]]
        scaled = (self._doses - dose) / max(self.bandwidth, reach / 2)
        kernel = np.exp(-(scaled**2) / 2) * self._ratios
        powers = np.vander(scaled, 3, increasing=True)
        moments = powers.T @ (powers * (kernel * self._sample.mass)[:, None])
        return kernel * (powers @ np.linalg.pinv(moments)[0])

    def correction(self, dose: float, weights: Array) -> Array:
        """What to add to each row's prediction at ``dose``, for the smoothed pseudo-outcome."""
        smoothing = (self._sample.mass * weights) @ self._averages - np.interp(dose, *self._curve)
        return weights * self.residuals + smoothing

    def _best_bandwidth(self) -> float:
        """By Mallows' estimate of a local line's risk, on binned rows."""
        low, high = self._marginal.quantile(np.array([0.01, 0.99]))
        if low == high:
            return self._marginal.spread
        inside = (self._doses >= low) & (self._doses <= high)
        place = (np.clip(self._doses, low, high) - low) / (high - low)
        bins = np.minimum((place * _BINS).astype(np.intp), _BINS - 1)
        weights = self._sample.mass * self._ratios * inside
        filled = np.bincount(bins, weights) > 0
        mass, centres, means, noise = (
            np.bincount(bins, values)[filled].astype(float)
            for values in (
                weights,
                weights * self._doses,
                weights * (self._averages + self.residuals),
                (weights * self.residuals) ** 2 / self._sample.counts,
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
            risks.append(mass @ ((means - smoother @ means) ** 2 + 2 * smoother.diagonal() * noise))
        return float(_UNDERSMOOTHING * _BANDWIDTHS[np.argmin(risks)] * spread)
