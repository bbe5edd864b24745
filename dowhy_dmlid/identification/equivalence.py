"""Whether all the graphs of a class agree on a question, so that any member may answer it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import NotIdentifiableError
from ..graph.admg import NONE, Node, Nodes, listing
from ..graph.classes import GraphClass
from ..graph.ends import CIRCLE, HEAD, pairs, reached
from .algorithm import Hedge, Obstacle


@dataclass(frozen=True, eq=False)
class Equivalence:
    family: GraphClass

    @property
    def note(self) -> str:
        return (
            f"Every graph of the class (a {self.family.kind.upper()}) gives this formula. The "
            "interval takes the class as given: if it was learned from data, its errors are not in "
            "the interval."
        )

    def _names(self, nodes: Nodes) -> str:
        return listing(node for node in self.family.ends if node in nodes)

    def obstacle(self, treatments: Nodes, outcomes: Nodes) -> Obstacle | None:
        edge = self.family.open_edge(treatments, outcomes.intersection(self.family.ends))
        if edge is None:
            return None
        return Obstacle(
            NONE, frozenset(edge), f"{self._start(treatments, outcomes)} {self._doubt(*edge)}"
        )

    def _start(self, treatments: Nodes, outcomes: Nodes) -> str:
        return (
            f"The effect of {self._names(treatments)} on {self._names(outcomes)} is not "
            "identifiable from this class of graphs."
        )

    def _doubt(self, a: Node, b: Node) -> str:
        family = self.family
        start = f"The edge in doubt is {family.edge(a, b)}:"
        if family.kind == "cpdag":
            return (
                f"{start} it may point either way. Knowing which of {a} and {b} came first would "
                "settle it: give that as read_graph(graph, tiers=...). "
                "dowhy_dmlid.possible_effects(model) estimates each total effect that is possible."
            )
        order = f"that {b} came first (read_graph(graph, tiers=...)), or " * (
            family.ends[b][a] == CIRCLE
        )
        return (
            f"{start} a hidden common cause of the two is possible. What would settle it: {order}"
            f"an earlier cause of {a} that has no edge to {b}, or a full causal graph."
        )

    def explained(self, hedge: Hedge, treatments: Nodes, outcomes: Nodes) -> Obstacle:
        """A member's hedge, in the words of the class."""
        ends = self.family.ends
        inside = [(a, b) for a, b in pairs(ends) if {a, b} <= hedge.outer]
        hidden = [self.family.edge(a, b) for a, b in inside if ends[a][b] == ends[b][a] == HEAD]
        return Obstacle(
            hedge.inner,
            hedge.outer,
            f"{self._start(treatments, outcomes)} The edges {listing(hidden)} form a hedge. "
            "Measuring the common causes behind one of them would break it.",
        )

    def require_baseline(self, treatments: Nodes, nodes: Nodes) -> None:
        if doubtful := nodes & self.family.possible_descendants(treatments):
            raise NotIdentifiableError(
                f"In some graphs of the class, {self._names(treatments)} affects "
                f"{self._names(doubtful)}, which so can define no subgroup or rule. If it came "
                "first, say so with read_graph(graph, tiers=...)."
            )

    def require_agreement(
        self,
        treatments: Nodes,
        outcomes: Nodes,
        keep: Nodes,
        reads: Mapping[Node, Nodes],
        is_natural: bool,
    ) -> None:
        """``is_natural`` if the question reads the treatments' natural values."""
        self.require_baseline(treatments, keep)
        for x, inputs in reads.items():
            self.require_baseline(frozenset([x]), inputs)
        if obstacle := self.obstacle(
            treatments, outcomes.union(keep, *reads.values()) - treatments
        ):
            raise NotIdentifiableError(obstacle.reason)
        if is_natural and len(treatments) > 1:
            raise NotIdentifiableError(
                "In a class of graphs, shifts and effects among the treated are known to be shared "
                "only for one treatment. Give a full causal graph."
            )

    def paths_obstacle(
        self, treatments: Nodes, outcomes: Nodes, mediators: Nodes
    ) -> Obstacle | None:
        """Each edge on a causal path must be settled, unless it lies wholly before a mediator."""
        family, ends = self.family, self.family.ends
        between = family.possible_descendants(treatments) & reached(
            ends, outcomes, True, treatments
        )
        around = reached(ends, outcomes, True, treatments | mediators)
        for a, b in ((u, v) for u in ends if u in between for v in ends[u] if v in between):
            if {a, b} & around and a not in outcomes and not family.is_settled(a, b):
                reason = f"The graphs of the class differ on it. {self._doubt(a, b)}"
                return Obstacle(NONE, frozenset([a, b]), reason)
        return None
