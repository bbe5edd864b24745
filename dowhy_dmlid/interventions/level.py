"""One level of a discrete variable, the same for every unit."""

from __future__ import annotations

from dataclasses import dataclass

from ..arrays import Array
from ..data.columns import Column
from ..data.sample import Sample
from ..graph.admg import Node
from .protocol import Intervention


@dataclass(frozen=True)
class Level(Intervention):
    code: int
    is_level = True

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> int:
        return self.code

    def label(self, column: Column) -> object:
        return column.levels[self.code]

    def describe(self, column: Column) -> str:
        return f"{column.name}={self.label(column)!r}"
