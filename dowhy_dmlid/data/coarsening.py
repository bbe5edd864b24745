"""A long table of discrete causes collapses to counts, even if its outcome is continuous.

Within each cell of the causes, outcomes that lie close together are replaced by their mean. That
leaves each cell's mean as it is, and its variance within a thousandth.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from ..graph.admg import Node
from .columns import Column
from .quantities import numbers_of
from .sample import kinds_of_rows
from .table import Table
from .units import is_all_ones

_FEWEST_ROWS = 200_000
_ROWS_PER_CELL = 2000
_BITS = 12  # of a float32: its sign, its exponent and three more


def coarsened(table: Table, nodes: Sequence[Node], outcome: Node) -> Table:
    units, causes = table.units, [node for node in nodes if node != outcome]
    n_cells = prod(len(table[node].levels) for node in causes)
    is_plain = units.clusters is None and is_all_ones(units.counts) and is_all_ones(units.weights)
    if table[outcome].levels or not (is_plain and causes and n_cells):
        return table
    if len(table) < max(_FEWEST_ROWS, _ROWS_PER_CELL * n_cells):
        return table
    cells, values = kinds_of_rows(table, causes), table[outcome].data
    gaps = (np.bincount(cells, values) / np.maximum(np.bincount(cells), 1))[cells]
    np.subtract(values, gaps, out=gaps)
    cells <<= _BITS
    cells += gaps.astype(np.float32).view(np.uint32) >> (32 - _BITS)
    counts = np.bincount(cells)
    np.take(np.bincount(cells, values) / np.maximum(counts, 1), cells, out=gaps, mode="clip")
    buckets = (np.cumsum(counts > 0, dtype=np.int32) - 1)[cells]
    column = replace(table[outcome], data=gaps, buckets=buckets)
    return replace(table, columns={**table.columns, outcome: column})


def restored(column: Column) -> Column:
    return replace(column, data=np.asarray(numbers_of(pd.Series(column.original))), buckets=None)
