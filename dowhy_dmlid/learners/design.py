"""A design matrix that keeps its weighted Gram matrix as rows come and go."""

from __future__ import annotations

import numpy as np

from .base import Array

_DRIFT = 0.12  # of the weights, beyond which the Gram matrix is computed anew


class Design:
    """One row for each monomial, one column for each observation. Row 0 is constant."""

    def __init__(self, n: int) -> None:
        self.rows = np.ones((1, n))
        self.weights = np.zeros(n)
        self._gram = np.zeros((1, 1))
        self._stale = np.ones(1, dtype=bool)

    def extend(self, rows: list[Array]) -> None:
        n_before = len(self.rows)
        self.rows = np.vstack([self.rows, *rows])
        gram = np.zeros((len(self.rows),) * 2)
        gram[:n_before, :n_before] = self._gram
        self._gram, self._stale = gram, np.append(self._stale, np.ones(len(rows), dtype=bool))

    def keep(self, kept: Array) -> None:
        self.rows, self._stale = self.rows[kept], self._stale[kept]
        self._gram = self._gram[kept][:, kept]

    def replace(self, positions: list[int], rows: list[Array]) -> None:
        self.rows[positions], self._stale[positions] = rows, True

    def gram(self, weights: Array) -> Array:
        """Under ``self.weights``, which become ``weights`` unless they are near them already.

        Newton's method reaches the same optimum with a slightly old curvature.
        """
        drifted = np.abs(weights - self.weights).sum() > _DRIFT * weights.sum()
        if drifted or self._stale.mean() > 0.5:
            self.weights = weights
            scaled = self.rows * np.sqrt(weights)
            self._gram = scaled @ scaled.T
        elif self._stale.any():
            block = (self.rows[self._stale] * self.weights) @ self.rows.T
            self._gram[self._stale], self._gram[:, self._stale] = block, block.T
        self._stale[:] = False
        return self._gram
