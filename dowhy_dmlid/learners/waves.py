"""Smooth curves and surfaces, as cosine waves that are damped so that slow ones come first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from scipy.special import chdtri, ndtr

from ..arrays import Array
from .curves import Curve, Monomial

_SCREENING_WAVES = 3
_FALSE_SURFACES = 0.03  # the chance of proposing one where there is none
_SURFACES_PER_ROUND = 3
_GRID = 16
_BLOCK = 2048  # rows at a time, to stay in the cache


def n_waves(n: int) -> int:
    """For a curve through ``n`` rows."""
    return int(np.clip(2 * n**0.25, 6, 24))


def waves(column: int, values: Array, order: Array, frequencies: range) -> list[Curve]:
    """Along a scale halfway between the ranks and the values, so that tails keep some room."""
    n, n_knots = len(order), int(1.4 * frequencies.stop) + 2
    reach = min(3.0, 0.95 * np.sqrt(np.log(n)))
    even = np.linspace(0, 1, n_knots)
    levels = np.r_[0, (2 * ndtr(reach * (2 * even[1:-1] - 1)) + even[1:-1]) / 3, 1]
    levels = np.r_[levels, ndtr(-reach), ndtr(reach)]
    knots = np.unique(values[order[(levels * (n - 1)).astype(int)]])
    low, high = values[order[[n // 200, -1 - n // 200]]]
    place = np.linspace(0, 1, len(knots))
    if low < high:
        along = np.clip((knots - low) / (high - low), -0.1, 1.1)
        place = 0.6 * place + 0.4 * (along - along[0]) / (along[-1] - along[0])
    usable = [k for k in frequencies if k < len(knots)]
    return [Curve(column, knots, np.cos(np.pi * k * place) / k**1.5) for k in usable]


def surface(first: Sequence[Curve], second: Sequence[Curve]) -> list[Monomial]:
    """Products of two columns' waves, but for those that are fast in both."""
    most = max(len(first), len(second))
    pairs = product(enumerate(first), enumerate(second))
    return [(a, b) for (i, a), (j, b) in pairs if i**2 + j**2 < most**2]


def interacting(
    orders: Mapping[int, Array], score: Array, noise: Array
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Pairs of columns over which the residuals form a surface, with its sharpest corner."""
    columns, n = list(orders), len(score)
    if len(columns) < 2:
        return
    ranks = np.empty((len(columns), n), dtype=np.intp)
    for row, order in zip(ranks, orders.values(), strict=True):
        row[order] = np.arange(n)
    angles = np.pi * (np.arange(n, dtype=np.float32) + 0.5) / n
    block = np.vstack([np.cos(k * angles).take(ranks) for k in range(1, _SCREENING_WAVES + 1)])
    gains = product_gains(block, block, score, noise, thinning=1 + n // _BLOCK // 2)
    gains = np.triu(gains.reshape(2 * (_SCREENING_WAVES, len(columns))).sum(axis=(0, 2)), 1)
    least = chdtri(_SCREENING_WAVES**2, 2 * _FALSE_SURFACES / len(columns) / (len(columns) - 1))
    for flat in np.argsort(-gains, axis=None)[:_SURFACES_PER_ROUND]:
        i, j = divmod(int(flat), len(columns))
        if gains[i, j] > least:
            yield (columns[i], columns[j]), _sharpest_corner(ranks[i], ranks[j], score)


def product_gains(
    left: Array, right: Array, score: Array, noise: Array, thinning: int = 1
) -> Array:
    """The chi-square of each product of a row of ``left`` and one of ``right``, both float32.

    Where no product is sparse, variances may be taken from one row in ``thinning``.
    """
    scale = np.sqrt(noise.mean()) + 1e-300
    score, noise = (score / scale).astype(np.float32), (noise / scale**2).astype(np.float32)
    sums, variances = np.zeros((2, len(left), len(right)))
    for start in range(0, len(score), _BLOCK):
        part = slice(start, start + _BLOCK)
        sums += (left[:, part] * score[part]) @ right[:, part].T
        part = slice(start, start + _BLOCK, thinning)
        squares = left[:, part] ** 2
        variances += (squares * noise[part]) @ (squares if right is left else right[:, part] ** 2).T
    return sums**2 / (thinning * variances + 1e-6)


def _sharpest_corner(first: Array, second: Array, score: Array) -> tuple[int, int]:
    n = len(score)
    codes = first * _GRID // n * _GRID + second * _GRID // n
    cells: Array = np.bincount(codes, score, _GRID**2).reshape(_GRID, _GRID)
    cells = cells - cells.mean(axis=0) - cells.mean(axis=1, keepdims=True) + cells.mean()
    shares = np.arange(1, _GRID) / _GRID
    gains = cells.cumsum(axis=0).cumsum(axis=1)[:-1, :-1] ** 2
    gains /= np.outer(shares * (1 - shares), shares * (1 - shares))
    i, j = np.unravel_index(gains.argmax(), gains.shape)
    return int(shares[i] * n), int(shares[j] * n)
