"""Rows that were filtered on some nodes.

A filter that no treatment affects makes the effect a conditional one. After any other, only an
adjustment can work: one whose covariates, with the treatments, separate the outcomes from the
filter (Bareinboim, Tian and Pearl 2014).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ..errors import NotIdentifiableError
from ..graph.admg import ADMG, NONE, Node, Nodes, listing
from .algorithm import Hedge, Obstacle, identify
from .formula import Expression
from .terms import msbd_term


@dataclass(frozen=True, eq=False)
class Selection:
    """``graph`` is that of all units, and has the ``nodes`` that they were selected on."""

    graph: ADMG
    nodes: Nodes
    treatments: Nodes
    outcomes: Nodes
    reads: Nodes = NONE  # what a rule or a shift starts from, whose law then matters too

    @property
    def names(self) -> str:
        return listing(self.graph.sorted(self.nodes))

    @cached_property
    def is_late(self) -> bool:
        return bool(self.nodes & self.graph.descendants(self.treatments))

    @cached_property
    def given(self) -> Nodes:
        """What every formula must hold given. One with no causes only makes its law a point."""
        caused = (v for v in self.nodes if self.graph.parents[v] or self.graph.siblings[v])
        return NONE if self.is_late else frozenset(caused)

    @cached_property
    def covariates(self) -> Nodes | None:
        """Those that recover the effect from a late selection, if any do."""
        graph, asked = self.graph, self.treatments | self.outcomes
        found = graph.ancestors(asked | self.nodes) - graph.descendants(asked)
        back_doors = graph.cut(out_of=self.treatments).m_connected(self.treatments, found)
        tied = graph.m_connected(self.outcomes, found | self.treatments)
        return None if back_doors & self.outcomes or tied & (self.nodes - found) else found

    @cached_property
    def _predictors(self) -> Nodes:
        covariates = self.covariates or NONE
        return covariates & self.graph.m_connected(self.outcomes, covariates | self.treatments)

    @cached_property
    def adjusted(self) -> ADMG:
        """A graph that says just what holds among the selected rows: a back-door adjustment."""
        covariates = self.covariates or NONE
        order = (
            *self.graph.sorted(covariates),
            *self.graph.sorted(self.treatments),
            *self.graph.sorted(self.outcomes),
        )
        parents = dict.fromkeys(covariates, NONE) | dict.fromkeys(self.treatments, covariates)
        parents |= dict.fromkeys(self.outcomes, self._predictors | self.treatments)
        blocks = covariates, self.treatments, self.outcomes
        return ADMG(order, parents, {v: block - {v} for block in blocks for v in block})

    def context(self, outcome: Node) -> tuple[Node, ...]:
        """The nodes within whose strata ``formula`` holds."""
        if msbd_term(self.graph, self.treatments, frozenset([outcome]), self.given):
            return ()
        return self.graph.sorted(self.graph.ancestors(self.given))

    def formula(self, outcomes: Nodes) -> Expression | Hedge:
        graph, treatments = self.graph, self.treatments
        found: Expression | Hedge | None
        if self.is_late:
            found = (
                None if self.covariates is None else identify(self.adjusted, treatments, outcomes)
            )
            why = (
                f"A treatment affects {self.names}, and no baseline covariates both block the back "
                f"doors and separate {self.names} from the outcome"
            )
        else:
            context = graph.ancestors(self.given)
            found = msbd_term(graph, treatments, outcomes, self.given)
            if found is None and not context & outcomes:
                found = identify(graph.given(context), treatments, outcomes)
            if isinstance(found, Hedge):
                unselected = identify(graph, treatments, outcomes)
                if isinstance(unselected, Hedge):
                    return unselected
            why = f"Keeping only some values of {self.names} ties hidden causes together"
        if found is not None and not isinstance(found, Hedge):
            return found
        return Obstacle(
            NONE,
            self.nodes,
            f"The effect of {listing(graph.sorted(treatments))} on "
            f"{listing(graph.sorted(outcomes))} cannot be recovered from rows that were selected "
            f"on {self.names} (a node marked [selected], or whose column is constant). {why}. Use "
            "rows that were not filtered, or measure what the selection depends on.",
        )

    def _carries(self, covariates: Nodes) -> bool:
        """Whether, given the covariates, the effect is the same in units that were left out."""
        nodes = self.nodes - covariates
        if nodes & self.graph.m_connected(self.reads - covariates, covariates):
            return False
        if self.is_late:
            return not nodes & self.graph.m_connected(self._predictors - covariates, covariates)
        intervened = self.graph.cut(into=self.treatments)
        return not nodes & intervened.m_connected(self.outcomes, covariates | self.treatments)

    @property
    def population(self) -> str:
        if self._carries(NONE):
            return "all units"
        if self.is_late:
            nodes = self.graph.sorted(self._predictors | self.reads)
            return f"units like the selected rows in {listing(nodes)}"
        return f"units selected on {self.names}"

    @property
    def note(self) -> str:
        return (
            f"The rows were selected on {self.names}. An average effect of fixed values holds for "
            f"{self.population}" + ", selected or not." * self._carries(NONE)
        ).rstrip(".") + "."

    def require_transport(self, covariates: Nodes) -> None:
        if not self._carries(covariates):
            raise NotIdentifiableError(
                f"The rows were selected on {self.names}, and given the target_units frame's "
                f"columns ({listing(self.graph.sorted(covariates))}) the outcome still depends on "
                "that. Add to the frame the covariates that the selection depends on. If its units "
                f"pass the same filter, add {self.names} with the data's own value."
            )
