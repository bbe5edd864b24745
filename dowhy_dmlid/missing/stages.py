"""The order in which holes are filled, and what each stage's models may read."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

import networkx as nx
import numpy as np

from ..arrays import Array
from ..data.table import Table
from ..graph.admg import Node, listing
from ..identification.query import Query

_NESTED = 0.9  # the share of one column's holes at which another has them too
_FEWEST_SCATTERED = 3  # columns, from which they share a stage
_MOST_FREE_STAGES = 4  # each doubles the versions, so beyond this a row ends at its first hole
_LEAST_KEPT = 0.7  # of the complete rows, by a column that only helps to explain the holes


@dataclass(frozen=True, eq=False)
class Stage:
    """Its models read the ``known`` columns, and the ``later`` ones as they were recorded.

    A row that lacks it is taken to lack the stages that it ``ends`` too, as after dropout.
    """

    nodes: tuple[Node, ...]
    holes: Array  # the table's rows that lack any of them
    known: tuple[Node, ...]
    later: tuple[Node, ...]
    ends: tuple[Node, ...]

    @property
    def need(self) -> str:
        return f"{_brief(self.nodes)} recorded"

    @property
    def given(self) -> str:
        return _brief((*self.known, *self.later))

    def describe(self) -> list[str]:
        given = f" | {self.given}" * bool(self.given)
        learner = "'auto' learner" if len(self.nodes) == 1 else "Gaussian copula"
        return [
            f"'auto' learner: P({self.need}{given})",
            f"{learner}: the law of {_brief(self.nodes)}{given}",
        ]


def _brief(nodes: Sequence[Node]) -> str:
    return listing(nodes) if len(nodes) <= 12 else f"{listing(nodes[:3])} and {len(nodes) - 3} more"


def holes_of(table: Table, nodes: Collection[Node]) -> Array:
    masks = (table[node].holes for node in nodes)
    return np.any([np.zeros(len(table), bool), *(m for m in masks if m is not None)], axis=0)


def worth_filling(table: Table, needed: Sequence[Node], others: Sequence[Node]) -> list[Node]:
    """The needed columns, and the others that cost few complete rows: holes may depend on them."""
    found, counts = list(needed), table.units.counts
    lacking = holes_of(table, needed)
    least = _LEAST_KEPT * (counts @ ~lacking)
    for node in sorted(others, key=lambda v: counts @ holes_of(table, [v])) if needed else ():
        if counts @ ~(wider := lacking | holes_of(table, [node])) >= least:
            found, lacking = [*found, node], wider
    return found


def stages_of(
    table: Table, query: Query, holed: Sequence[Node], whole: Sequence[Node], merge: bool
) -> list[Stage]:
    """With ``merge``, many covariates of one period whose holes are scattered share a stage."""
    position = {node: k for k, node in enumerate(dict.fromkeys([*query.graph.order, *holed]))}
    asked = [*query.treatments, *query.outcomes]
    after = [query.graph.descendants([node]) for node in asked]

    def period(node: Node) -> tuple[int, int]:
        return sum(node in nodes for nodes in after), position[node] * (node in asked) - (
            node not in asked
        )

    groups: list[tuple[Node, ...]] = []
    for _, members in groupby(sorted(holed, key=lambda v: (period(v), position[v])), period):
        nodes = tuple(members)
        groups += [nodes] if merge and len(nodes) >= _FEWEST_SCATTERED else [(v,) for v in nodes]
    groups.sort(key=lambda nodes: position[nodes[0]])
    holes = np.array([holes_of(table, nodes) for nodes in groups])
    empty = np.array([np.all([holes_of(table, [v]) for v in nodes], axis=0) for nodes in groups])
    shared = (holes * table.units.counts) @ empty.T
    ends = shared >= _NESTED * (holes @ table.units.counts)[:, None]
    # What is recorded whenever another stage is comes first, whatever the graph's order.
    precedes = nx.DiGraph(ends & ~ends.T & np.less.outer(holes.sum(axis=1), holes.sum(axis=1)))
    order = list(nx.lexicographical_topological_sort(precedes))
    n_free = 1 + sum(not ends[k, order[at + 1 :]].all() for at, k in enumerate(order))
    stages, known = [], tuple(whole)
    for at, k in enumerate(order):
        ending = [j for j in order[at + 1 :] if ends[k, j] or n_free > _MOST_FREE_STAGES]
        later = tuple(v for j in order[at + 1 :] if j not in ending for v in groups[j])
        stages.append(
            Stage(groups[k], holes[k], known, later, tuple(v for j in ending for v in groups[j]))
        )
        known += groups[k]
    return stages
