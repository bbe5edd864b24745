"""What a variable can be set to. A plain int is the code of a level."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..graph.admg import Node, listing
from ..identification.formula import Index, node_of
from ..learners.base import Array
from .columns import Column, Columns


@dataclass(frozen=True)
class Assigned:
    """The level that a rule on ``inputs`` gives to each row of the table."""

    codes: Array = field(compare=False)
    inputs: tuple[Node, ...]
    digest: bytes  # of the codes, so that equal rules share their models


@dataclass(frozen=True)
class Offset:
    """The row's own value plus ``delta``."""

    delta: float


@dataclass(frozen=True)
class Dose:
    value: float


@dataclass(frozen=True)
class Drawn:
    """A value drawn regardless of the row, at a Beta(a, b) quantile of the column."""

    a: float
    b: float


MARGINAL = Drawn(1, 1)
CENTRAL = Drawn(3, 3)  # every history reaches the middle of a column, but few reach its tails

Value = int | Assigned | Offset | Dose | Drawn
Cell = Mapping[Index, Value]  # a value for each index of a term
Setting = Mapping[Node, Value]  # inputs that are held, instead of read from the rows


def takes(column: Column, value: Value, rows: Array | slice) -> Array:
    """Whether the table's ``rows`` were seen at a level, or at the one that a rule gives them."""
    return column.data[rows] == (value.codes[rows] if isinstance(value, Assigned) else value)


def describe_cell(table: Columns, cell: Cell) -> str:
    return listing(_describe(table, node_of(index), value) for index, value in cell.items())


def _describe(table: Columns, node: Node, value: Value) -> str:
    if isinstance(value, Assigned):
        return f"{node} by a rule on {listing(value.inputs)}"
    if isinstance(value, Offset):
        return f"{node} shifted by {value.delta:g}" if value.delta else f"{node} as observed"
    if isinstance(value, Dose):
        return f"{node}={value.value:g}"
    if isinstance(value, Drawn):
        place = "central" if value.a == value.b else "low" if value.a < value.b else "high"
        return f"{place} values of {node}"
    return f"{node}={table[node].levels[value]!r}"


def label_of(table: Columns, node: Node, value: Value) -> object:
    """The value as an entry of an index: a level, a number, or words."""
    if isinstance(value, int):
        return table[node].levels[value]
    if isinstance(value, Dose):
        return value.value
    return _describe(table, node, value).removeprefix(f"{node} ")
