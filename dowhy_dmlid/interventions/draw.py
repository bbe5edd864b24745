"""A continuous free variable, drawn regardless of the row. Users never ask for this one."""

from __future__ import annotations

from dataclasses import dataclass

from ..arrays import Array
from ..data.columns import Column
from ..data.marginal import Marginal
from ..data.sample import Sample
from ..graph.admg import Node
from .protocol import Intervention


@dataclass(frozen=True)
class Draw(Intervention):
    """At a Beta(a, b) quantile of the column."""

    a: float
    b: float

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array:
        return sample.marginal(node).drawn(self.a, self.b)[rows]

    def label(self, column: Column) -> str:
        return "central" if self.a == self.b else "low" if self.a < self.b else "high"

    def describe(self, column: Column) -> str:
        return f"{self.label(column)} values of {column.name}"

    def tilt(self, marginal: Marginal, at: Array) -> Array:
        return marginal.tilt(at, self.a, self.b)


CENTRAL = Draw(3, 3)  # every history reaches the middle of a column, but few reach its tails
ENDS = Draw(2, 5), Draw(5, 2)
