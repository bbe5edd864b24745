"""What the planner knows about a column."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

from ..graph.admg import Node


class Kind(IntEnum):
    """How fit a column is for a formula to run through its values one by one."""

    DISCRETE = 0
    COUNTABLE = 1  # many repeated values, as in an age: enumerated only as a last resort
    CONTINUOUS = 2


@dataclass(frozen=True)
class VariableType:
    kind: Kind
    n_levels: int  # 0 if continuous
    stand_ins: tuple[Node, ...] | None = None  # the columns that models read in its place


TypeOf = Callable[[Node], VariableType]


def model_inputs(nodes: Iterable[Node], type_of: TypeOf) -> tuple[Node, ...]:
    found = ((node, type_of(node).stand_ins) for node in nodes)
    return tuple(name for node, own in found for name in ((node,) if own is None else own))
