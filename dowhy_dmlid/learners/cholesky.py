"""Penalised normal equations, by LAPACK directly: they are small, and solved very often."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from ..arrays import Array


def inverse_root(gram: Array, penalties: Array | float) -> Array:
    """The lower triangle R for which ``R.T @ R`` is the penalised matrix's inverse."""
    factor = dpotrf(_penalised(gram, penalties), lower=True, overwrite_a=True)[0]
    return dtrtri(factor, lower=True, overwrite_c=True)[0]


def solution(gram: Array, penalties: Array | float, sides: Array) -> Array | None:
    """None if rounding has left the matrix indefinite."""
    _, solved, failed = dposv(_penalised(gram, penalties), sides, lower=True, overwrite_a=True)
    return None if failed else solved


def _penalised(gram: Array, penalties: Array | float) -> Array:
    matrix = gram.astype(np.float64, order="C")
    matrix.reshape(-1)[:: len(matrix) + 1] += penalties
    return matrix.T  # LAPACK's order, so that it works in place
