"""Searching numeric columns for thresholds at which the residuals change.

All columns are searched at once, and only at some places: a threshold is refined once it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Array
from .curves import Curve

_TAIL = 0.005  # beyond which a line is flat
_SMALLEST_SIDE = 10  # rows on each side of a step
_PLACES = np.sin(np.linspace(0, np.pi / 2, 82)[1:-1]) ** 2  # quantiles, closer in the tails
_JUMP_WIDTH = 2  # places on each side


class Found(NamedTuple):
    """The best threshold of one column, and the chi-square that it would gain."""

    gain: float
    column: int
    position: int
    region: int = 0


class Sorted:
    """Some columns, each in its own order, with a standardised line for each."""

    def __init__(self, columns: Sequence[Array], numbers: Sequence[int]) -> None:
        self.numbers = list(numbers)
        values = np.array([columns[k] for k in numbers])
        n = values.shape[1]
        self.orders = np.argsort(values, axis=1)
        ranked = np.sort(values, axis=1)
        tail = int(_TAIL * n)
        ends, extremes = ranked[:, [tail, -1 - tail]], ranked[:, [0, -1]]
        ends = np.where(ends[:, :1] == ends[:, 1:], extremes, ends)
        self._line = line = values.clip(ends[:, :1], ends[:, 1:])
        centre = line.mean(axis=1, keepdims=True)
        line -= centre
        spread = np.sqrt(np.einsum("ij,ij->i", line, line) / n)[:, None]
        line /= spread
        wide = extremes + np.array([-1, 1]) * np.diff(extremes)
        self.lines, self.raw_lines = (
            list(map(Curve, numbers, knots, (knots - centre) / spread)) for knots in (ends, wide)
        )

        ends_a_tie = np.ones(ranked.shape, dtype=bool)
        self.can_step = np.greater(ranked[:, 1:], ranked[:, :-1], out=ends_a_tie[:, :-1])
        self.can_step[:, : _SMALLEST_SIDE - 1] = self.can_step[:, max(n - _SMALLEST_SIDE, 0) :] = 0
        # Each place moves on to where a step is possible, so that ties are never split.
        starts = n * np.arange(len(numbers))[:, None]
        possible = np.flatnonzero(ends_a_tie)
        cuts = possible[np.searchsorted(possible, starts + (_PLACES * (n - 1)).astype(int))]
        self._positions = cuts - starts
        self._usable = self._positions < n - 1
        edges = np.hstack([starts, cuts + 1]).ravel()  # in order already
        bins = edges[(np.diff(edges, prepend=-1) > 0) & (edges < ranked.size)]
        self._first, self._last = (np.searchsorted(bins, at) for at in (starts, cuts + 1))
        members = np.ones(ranked.size), self.orders.ravel(), np.append(bins, ranked.size)
        self._members = csr_array(members, shape=(len(bins), n))
        # The squared length of each step, once the constant and the line are projected out.
        ranked = (ranked.clip(ends[:, :1], ends[:, 1:], out=ranked) - centre) / spread
        left, self._line_sums = (
            self._positions + 1.0,
            self._running(np.add.reduceat(ranked.ravel(), bins)),
        )
        length = left * (1 - left / n) - self._line_sums**2 / n
        self._scales = self._usable / np.maximum(length, 1.0)

    def _sums(self, values: Array) -> Array:
        """For each row of ``values`` and each column, the sums up to each place."""
        return self._running((self._members @ values.T).T)

    def _running(self, by_bin: Array) -> Array:
        sums = np.zeros((*by_bin.shape[:-1], 1 + by_bin.shape[-1]))
        by_bin.cumsum(axis=-1, out=sums[..., 1:])
        return sums.take(self._last, axis=-1) - sums.take(self._first, axis=-1)

    def _best(self, gains: Array) -> list[Found]:
        best = np.arange(len(gains)), gains.argmax(axis=1)
        return list(map(Found, gains[best].tolist(), self.numbers, self._positions[best].tolist()))

    def search(self, score: Array, noise: Array) -> tuple[list[Found], list[Found]]:
        """For each column the best step, and the best jump that a spline has smoothed over."""
        sums, variances = self._sums(np.array([score, noise]))
        # A shrunk slope leaves a trend in the residuals, which is no reason for a curve.
        slopes = (self._line @ score)[:, None] / len(score)
        steps = (sums - slopes * self._line_sums) ** 2 * self._scales / noise.mean()

        before, after = slice(None, -2 * _JUMP_WIDTH), slice(2 * _JUMP_WIDTH, None)
        middle = slice(_JUMP_WIDTH, -_JUMP_WIDTH)
        (left, right), (left_noise, right_noise) = (
            (values[:, middle] - values[:, before], values[:, after] - values[:, middle])
            for values in (sums, variances)
        )
        jumps = np.zeros_like(steps)
        scale = left_noise * right_noise * (left_noise + right_noise)
        gaps = (left * right_noise - right * left_noise) ** 2
        np.divide(gaps, scale, out=jumps[:, middle], where=scale > 0)
        return self._best(steps), self._best(jumps * self._usable)

    def search_within(self, regions: Array, score: Array, noise: Array) -> list[Found]:
        """For each column the best step within any of the regions, as a tree would split next."""
        shares = regions * noise
        totals = shares.sum(axis=1, keepdims=True) + 1e-300
        shares /= totals
        scores = (regions * score - shares * (regions @ score)[:, None]) / np.sqrt(totals)
        sums, left = self._sums(scores), self._sums(shares)
        gains = sums**2 / np.maximum(left * (1 - left), 0.02) * self._usable
        best = gains.max(axis=2).argmax(axis=0).tolist()
        found = self._best(gains.max(axis=0))
        return [f._replace(region=region) for f, region in zip(found, best, strict=True)]
