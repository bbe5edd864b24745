"""One value for the direct paths, and another for those through some mediators."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..arrays import Array
from ..data.columns import Column
from ..data.sample import Sample
from ..graph.admg import Node, Nodes, listing
from ..identification.formula import Index, Mediated
from ..identification.query import Query
from ..planning.plan import Goal
from .protocol import Intervention


@dataclass(frozen=True)
class Crossed(Intervention):
    direct: Intervention
    mediated: Intervention
    mediators: Nodes

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array | int:
        return self.direct.values(sample, node, rows)

    def label(self, column: Column) -> str:
        return f"{self.direct.label(column)} {self._held(column)}"

    def describe(self, column: Column) -> str:
        return f"{self.direct.describe(column)} {self._held(column)}"

    def _held(self, column: Column) -> str:
        names = listing(sorted(self.mediators, key=str))
        return f"({names} as under {self.mediated.describe(column)})"

    def condition(self, goal: Goal, node: Node, query: Query) -> Goal:
        if self.mediated.natural is None:
            goal = self.mediated.condition(goal, node, query)
        return replace(self.direct.condition(goal, node, query), mediators=self.mediators)

    def indexed(self, node: Node) -> dict[Index, Intervention]:
        return self.direct.indexed(node) | {Mediated(node): self.mediated}

    @property
    def natural(self) -> Intervention | None:
        return self.direct.natural

    @property
    def anchors(self) -> tuple[Intervention, ...]:
        """An indirect effect is quietest between arms that read the same models."""
        return () if self.natural else (self.direct, replace(self, mediated=self.direct))
