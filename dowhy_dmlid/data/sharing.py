"""Very long columns are read from the user's own memory, since a copy would double the table.

pandas copies before it writes, as long as another Series holds the values. A write behind its back,
such as that of ``StandardScaler(copy=False)``, shows in a probe of the values.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..graph.admg import Node

_FEWEST_ROWS = 500_000
_PROBED_ROWS = 1000


class _Loan:
    """The base of a shared array. A pickle of the array holds the values alone."""

    def __init__(self, series: pd.Series) -> None:
        self._series = series.reset_index(drop=True)
        values = self._series.to_numpy()
        self.__array_interface__ = values.__array_interface__
        self._probe = values[:: 1 + len(values) // _PROBED_ROWS]
        self._seen = self._probe.copy()

    def is_intact(self) -> bool:
        return np.array_equal(self._probe, self._seen)


def shared(series: pd.Series) -> Array | None:
    """None if the column should be copied. Holes may be filled in place, where no probe looks."""
    if series.dtype != np.float64 or len(series) < _FEWEST_ROWS or series.hasnans:
        return None
    return np.ascontiguousarray(_Loan(series))


def require_intact(name: Node, values: Any) -> None:
    loan = values.base if isinstance(values, np.ndarray) else None
    if isinstance(loan, _Loan) and not loan.is_intact():
        raise ValueError(
            f"The column {name!r} was overwritten in place after it was read, as by a scaler with "
            f"copy=False. From {_FEWEST_ROWS:,} rows an estimate keeps no copy of it: estimate "
            "again, and make such changes on data.copy()."
        )
