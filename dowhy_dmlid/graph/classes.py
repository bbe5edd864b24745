"""An equivalence class: the causal graphs that data cannot tell apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from . import cpdag, pag
from .admg import Node, Nodes, listing
from .ends import (
    CIRCLE,
    HEAD,
    TAIL,
    Edge,
    Ends,
    InvalidClassError,
    copied,
    ends_of,
    orient,
    pairs,
    reached,
)
from .matching import near_match

CLASS = "equivalence_class"  # the attribute of a member's DAG that holds it
MOST_NODES = 1000
_MOST_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class GraphClass:
    """A "pag", "mag" or "cpdag", as ``read_graph`` returns it. Give it to ``CausalModel``."""

    kind: str
    ends: Ends

    @classmethod
    def checked(cls, kind: str, nodes: Iterable[Node], edges: Sequence[Edge]) -> GraphClass:
        """In a "cpdag", an edge with two tails is undirected."""
        allowed = {"pag": (">>", "->", ">o", "oo"), "mag": (">>", "->"), "cpdag": ("->", "--")}[
            kind
        ]
        for a, *marks, b in edges:
            if "".join(sorted(map(str, marks))) not in allowed:
                raise InvalidClassError(
                    f"A {kind.upper()} cannot have the edge {_written(a, *marks, b)}. Circles "
                    "belong in a 'pag', and '--' in a 'pdag' with no '<->'. Edges that stand for "
                    "selection are not supported."
                )
        edges = [(a, CIRCLE, CIRCLE, b) if x == y == TAIL else (a, x, y, b) for a, x, y, b in edges]
        found = cls(kind, ends_of(nodes, edges))
        if len(found.ends) > MOST_NODES:
            raise ValueError(
                f"The class has {len(found.ends):,} nodes, and the limit is {MOST_NODES:,}."
            )
        found._require_member()
        if kind == "pag":
            implied = cls(kind, pag.pag_of_mag(found.member))
            faults = [
                (a, b) for a, b in pairs(found.ends) if found.edge(a, b) != implied.edge(a, b)
            ]
            if faults:
                shown = (
                    f"{found.edge(*e)} would be {implied.edge(*e)}" for e in faults[:_MOST_SHOWN]
                )
                raise InvalidClassError(
                    f"This is no valid PAG: by its other edges, {listing(shown)}. Give what you "
                    "know of the order as tiers. If a search gave this, its tests contradict each "
                    "other: dowhy_dmlid.explore() sets such graphs aside."
                )
        return replace(found, ends=cpdag.closed(found.ends)) if kind == "cpdag" else found

    @cached_property
    def member(self) -> Ends:
        return cpdag.member_of(self.ends)[0] if self.kind == "cpdag" else pag.member_of(self.ends)

    def _require_member(self) -> None:
        start = f"This is no valid {self.kind.upper()}"
        if self.kind == "cpdag":
            stuck = set(cpdag.member_of(self.ends)[1])
            if edges := [self.edge(a, b) for a, b in pairs(self.ends) if {a, b} <= stuck]:
                raise InvalidClassError(
                    f"{start}: every way to direct {listing(edges[: 2 * _MOST_SHOWN])} makes a "
                    "cycle or a new collider."
                )
        elif fault := pag.mag_fault(self.member):
            a, b, why = fault
            edge = f" ({self.edge(a, b)})" if b in self.ends[a] else ""
            raise InvalidClassError(f"{start}: {a} and {b}{edge} {why}.")

    def with_tiers(self, tiers: Any) -> GraphClass:
        """Nothing causes a node of an earlier tier. A hidden cause may still join the two."""
        rank, ends = ranks_of(tiers, list(self.ends)), copied(self.ends)
        for a, b in [(u, v) for u in rank for v in ends[u] if rank[u] < rank.get(v, -1)]:
            if ends[a][b] == TAIL:
                raise InvalidClassError(
                    f"The tiers put {a} first, but the graph has {self.edge(b, a)}."
                )
            ends[a][b] = HEAD
            if self.kind == "cpdag":
                orient(ends, a, b)
        is_dag = self.kind == "cpdag"
        found = replace(
            self, ends=cpdag.closed(ends) if is_dag else pag.closed(ends, lambda *_: False)
        )
        found._require_member()
        own, new = (GraphClass("pag", pag.pag_of_mag(graph.member)) for graph in (self, found))
        if faults := [found.edge(*e) for e in pairs(ends) if own.edge(*e) != new.edge(*e)]:
            raise InvalidClassError(
                f"The tiers contradict the graph: they would give {listing(faults[:_MOST_SHOWN])}, "
                "and so a collider that it rules out."
            )
        return found

    def named_by(self, columns: Sequence[Node]) -> GraphClass:
        """causal-learn's default names, X1 to Xn, stand for the columns in their order."""
        names = {str(column): column for column in columns} | {column: column for column in columns}
        numbered: dict[Node, Node] = {f"X{k}": column for k, column in enumerate(columns, start=1)}
        agree = all(names.get(name, column) == column for name, column in numbered.items())
        names = numbered if agree and numbered.keys() == self.ends.keys() else names
        for node in (node for node in self.ends if node not in names):
            close = near_match(node, columns)
            raise ValueError(
                f"The class has a node {node!r}, which is not a column. A class is over observed "
                "variables alone. "
                + ("With causal-learn, pass node_names." if close is None else f"Is it {close!r}?")
            )
        ends = self.ends
        edges = ((names[a], ends[b][a], ends[a][b], names[b]) for a, b in pairs(ends))
        return replace(self, ends=ends_of((names[node] for node in ends), edges))

    def possible_descendants(self, nodes: Nodes) -> Nodes:
        if self.kind == "cpdag":
            return cpdag.possible_descendants(self.ends, nodes)
        return reached(self.ends, nodes, backward=False)

    def is_settled(self, a: Node, b: Node) -> bool:
        """Whether a surely causes b with no hidden common cause, or surely does not cause it."""
        if self.ends[b][a] == HEAD:
            return True
        return self.ends[b][a] == TAIL if self.kind == "cpdag" else pag.is_visible(self.ends, a, b)

    def open_edge(self, treatments: Nodes, outcomes: Nodes) -> tuple[Node, Node] | None:
        """An edge at a treatment on which the effect turns, and the members differ."""
        if self.kind == "cpdag":
            return cpdag.open_edge(self.ends, treatments, outcomes)
        relevant = reached(self.ends, outcomes, backward=True, avoiding=treatments)
        edges = (
            (x, v) for x in self.ends if x in treatments for v in self.ends[x] if v in relevant
        )
        return next((edge for edge in edges if not self.is_settled(*edge)), None)

    def edge(self, a: Node, b: Node) -> str:
        if self.kind == "cpdag" and self.ends[a][b] == CIRCLE:
            return f"{a} --- {b}"
        return _written(a, self.ends[b][a], self.ends[a][b], b)

    def __repr__(self) -> str:
        alone = [str(node) for node, own in self.ends.items() if not own]
        return (
            f"{self.kind} {{ {'; '.join([*(self.edge(*e) for e in pairs(self.ends)), *alone])} }}"
        )


def _written(*edge: Any) -> str:
    a, at_a, at_b, b = edge
    return f"{a} {at_a.replace(HEAD, '<')}-{at_b} {b}"


def ranks_of(tiers: Any, nodes: Sequence[Node]) -> dict[Node, int]:
    """From a list of tiers, each a name or a list of names. Nodes may be left out."""
    if isinstance(tiers, str | Mapping | set) or not isinstance(tiers, Iterable):
        raise ValueError(f"tiers must be a list of lists of names, earliest first, not {tiers!r}.")
    spelled, ranks = {str(node): node for node in nodes}, dict[Node, int]()
    for rank, tier in enumerate(tiers):
        for name in [tier] if isinstance(tier, str) or not isinstance(tier, Iterable) else tier:
            if str(name) not in spelled:
                raise ValueError(f"tiers names {name!r}, which is not a node.")
            if ranks.setdefault(spelled[str(name)], rank) != rank:
                raise ValueError(f"{name!r} is in two tiers.")
    return ranks
