"""The floor under probabilities in a denominator."""

from __future__ import annotations

import numpy as np

FEWEST_ROWS = 100  # smaller tables get the floor of this many


def probability_floor(n_rows: float) -> float:
    """For a level that half of the rows take. It shrinks as the rows grow."""
    n = max(n_rows, FEWEST_ROWS)
    return 5 / (np.sqrt(n) * np.log(n))
