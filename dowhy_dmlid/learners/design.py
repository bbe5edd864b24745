"""A design matrix that keeps its weighted Gram matrix as rows come and go."""

from __future__ import annotations

import numpy as np

from ..arrays import Array

_DRIFT = 0.08  # of the weights, beyond which the Gram matrix is computed anew
_BLOCK = 1024  # observations at a time, so that the scaled copy stays in the cache


class Design:
    """One row for each monomial, one column for each observation. Row 0 is constant."""

    def __init__(self, n: int) -> None:
        self._store = np.empty((128, n))
        self._store[0] = 1
        self.weights = np.zeros(n)
        self._gram = np.zeros((1, 1))
        self._stale = np.ones(1, dtype=bool)

    @property
    def rows(self) -> Array:
        return self._store[: len(self._stale)]

    def extend(self, rows: list[Array]) -> None:
        start, size = len(self._stale), len(self._stale) + len(rows)
        if size > len(self._store):
            old, self._store = self.rows, np.empty((2 * size, len(self.weights)))
            self._store[:start] = old
        np.stack(rows, out=self._store[start:size])
        gram = np.zeros((size, size))
        gram[:start, :start] = self._gram
        self._gram, self._stale = gram, np.append(self._stale, np.ones(len(rows), dtype=bool))

    def keep(self, kept: Array) -> None:
        for new, old in enumerate(np.flatnonzero(kept).tolist()):
            if new != old:
                self._store[new] = self._store[old]
        self._gram, self._stale = self._gram[kept][:, kept], self._stale[kept]

    def replace(self, positions: list[int], rows: list[Array]) -> None:
        self._store[positions], self._stale[positions] = rows, True

    def mixed(self, matrix: Array, kept: Array) -> Array:
        """``matrix`` times the weighted rows that are ``kept``, rounded to single precision."""
        mixed = np.empty((len(matrix), len(self.weights)), dtype=np.float32)
        for part in self._parts():
            mixed[:, part] = matrix @ self.rows[kept, part] * np.sqrt(self.weights[part])
        return mixed

    def _parts(self) -> list[slice]:
        return [slice(start, start + _BLOCK) for start in range(0, len(self.weights), _BLOCK)]

    def gram(self, weights: Array) -> Array:
        """Under ``self.weights``, which become ``weights`` unless they are near them already.

        Newton's method reaches the same optimum with a slightly old curvature.
        """
        # Each change counts relative to its own row: certain rows have tiny weights, and matter.
        drifted = weights is not self.weights and (
            (np.abs(weights - self.weights) / (weights + self.weights)).mean() > _DRIFT
        )
        rows, stale, parts = self.rows, self._stale, self._parts()
        if drifted or 2 * np.count_nonzero(stale) > len(stale):
            self.weights, root = weights, np.sqrt(weights)
            scaled = (rows[:, part] * root[part] for part in parts)
            self._gram = sum((block @ block.T for block in scaled), np.zeros_like(self._gram))
        elif stale.any():
            strip = np.zeros((stale.sum(), len(rows)))
            for part in parts:
                strip += (rows[stale, part] * self.weights[part]) @ rows[:, part].T
            self._gram[stale], self._gram[:, stale] = strip, strip.T
        stale[:] = False
        return self._gram
