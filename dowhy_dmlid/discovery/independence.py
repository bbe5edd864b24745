"""A test of conditional independence for mixed columns and curved effects.

A few functions of each column are regressed on splines and products of the given ones. If the two
are independent given those, products of their residuals have a mean of zero.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy import special, stats

from ..arrays import Array
from ..data.columns import Column

_LONG_TAIL = 6.0  # of excess kurtosis, from which ranks serve better
_MOST_INDICATORS, _MOST_TESTED = 12, 3
_KNOTS = 0.05, 0.275, 0.5, 0.725, 0.95
_ROWS_PER_PRODUCT = 40


def functions_of(column: Column) -> tuple[Array, Array]:
    """Those that are tested, and those that are adjusted for. Each is a row."""
    if column.is_label or 0 < len(column.levels) <= 4:
        common = np.argsort(-np.bincount(column.data), kind="stable")[1 : _MOST_INDICATORS + 1]
        indicators = 1.0 * (column.data == common[:, None])
        return indicators[:_MOST_TESTED], indicators
    values = column.values_at()
    if stats.kurtosis(values) > _LONG_TAIL:
        values = special.ndtri((stats.rankdata(values) - 0.5) / len(values))
    values = (values - values.mean()) / values.std()
    tested = np.array([values, np.minimum(values**2, 6)])
    return tested, np.vstack([tested, np.abs(values - np.quantile(values, _KNOTS)[:, None])])


class IndependenceTest:
    """Called as causal-learn calls its own. It remembers what best separates each pair."""

    method = "spline residual covariance"

    def __init__(self, functions: Sequence[tuple[Array, Array]], rows: Array) -> None:
        self._tested, self._given = ([pair[k][:, rows] for pair in functions] for k in (0, 1))
        self._splits = np.cumsum([len(own) for own in self._tested])[:-1]
        self._targets = np.vstack(self._tested)
        self._residuals = lru_cache(max(16, 20_000_000 // self._targets.size))(self._regressed)
        self._p_values: dict[frozenset[int], dict[tuple[int, ...], float]] = {}

    def __call__(self, first: int, second: int, given: Iterable[int] | None = None) -> float:
        known = self._p_values.setdefault(frozenset((first, second)), {})
        if (key := tuple(sorted(map(int, given or ())))) not in known:
            residuals = self._residuals(key)
            products = (residuals[first][:, None] * residuals[second]).reshape(
                -1, residuals[0].shape[1]
            )
            sums, squares = products.sum(axis=1), products @ products.T
            sizes, axes = np.linalg.eigh(squares)
            kept = sizes > 1e-10 * max(sizes.max(initial=0), 1)
            statistic = np.sum((sums @ axes)[kept] ** 2 / sizes[kept])
            known[key] = float(special.chdtrc(kept.sum(), statistic)) if kept.any() else 1.0
        return known[key]

    def separator(self, first: int, second: int) -> tuple[int, ...]:
        known = self._p_values[frozenset((first, second))]
        return max(known, key=known.__getitem__)

    def _regressed(self, given: tuple[int, ...]) -> list[Array]:
        n = self._targets.shape[1]
        blocks = [np.ones((1, n)), *(self._given[k] for k in given)]
        pairs = combinations((self._tested[k] for k in given), 2)
        products = [(a[:, None] * b).reshape(-1, n) for a, b in pairs]
        if sum(map(len, products)) * _ROWS_PER_PRODUCT > n:
            products = [own[:1] for own in products]
        basis = np.vstack([*blocks, *products])
        gram = basis @ basis.T + 1e-9 * n * np.eye(len(basis))
        slopes = np.linalg.solve(gram, basis @ self._targets.T)
        return np.split(self._targets - slopes.T @ basis, self._splits)
