"""Forward and backward selection on normal equations, by the sweep operator."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from .cholesky import solution

_MOST_MOVES = 60


def stepwise(gram: Array, moments: Array, prices: Array, active: Array) -> Array:
    """The columns that lower the sum of squares by more than their price.

    The search starts from ``active``. Columns with no price always stay.
    """
    free = prices > 0
    if not free.any():
        return active
    sides = np.column_stack([gram[:, free], moments])
    if (slopes := solution(gram[~free][:, ~free], 0.0, sides[~free])) is None:
        return active
    table = sides[free] - sides[~free, :-1].T @ slopes
    cost, floor = prices[free], 1e-7 * gram.diagonal()[free]
    inside = np.zeros(len(cost), dtype=bool)

    def sweep(k: int) -> None:
        pivot, column, row = table[k, k], table[:, k].copy(), table[k] / table[k, k]
        table[:] -= column[:, None] * row
        table[k], table[:, k], table[k, k] = row, -column / pivot, 1 / pivot
        inside[k] = not inside[k]

    for k in np.flatnonzero(active[free]):
        if table[k, k] > floor[k]:
            sweep(int(k))
    for _ in range(_MOST_MOVES):
        pivots = table.diagonal()
        usable = inside | (pivots > floor)
        change = usable * table[:, -1] ** 2 / np.where(usable, pivots, 1)
        benefit = np.where(inside, cost - change, change - cost)
        if benefit.max() <= 0:
            break
        sweep(int(benefit.argmax()))
    kept = ~free
    kept[free] = inside
    return kept
