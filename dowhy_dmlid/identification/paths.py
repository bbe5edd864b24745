"""Direct and indirect effects (Shpitser 2013).

In Y(x, M(x*)), a child of the treatment reads x* if all its paths to the outcome meet the
mediators, and x if none does. A child with both kinds of path is a *recanting witness*, and a
district with both kinds of child is a *recanting district*. Either rules a formula out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations, islice

from ..errors import NotIdentifiableError
from ..graph.admg import ADMG, NONE, Node, Nodes, listing
from .algorithm import Hedge, Obstacle, by_districts
from .formula import Expression
from .query import Query
from .terms import split_term

_MOST_SETS_TRIED, _MOST_SETS_SHOWN = 300, 3


def mediated_children(
    graph: ADMG, treatments: Nodes, outcomes: Nodes, mediators: Nodes
) -> dict[Node, Nodes] | Obstacle:
    others = graph.nodes - treatments
    relevant = graph.ancestors(outcomes, within=others)
    meeting = graph.ancestors(mediators & relevant, within=others)
    avoiding = graph.ancestors(outcomes, within=others - mediators)
    found = {}
    for x in graph.sorted(treatments & graph.nodes):
        children = graph.children[x] & relevant
        for witness in graph.sorted(children & meeting & avoiding):
            reason = (
                f"{witness} is a recanting witness: {x} affects it, and it reaches the outcome "
                "both through the mediators and around them."
            )
            return Obstacle(NONE, frozenset([witness]), reason)
        for district in graph.districts(relevant):
            if children & district & meeting and children & district & avoiding:
                reason = (
                    f"{{{listing(graph.sorted(district))}}} is a recanting district: hidden common "
                    f"causes tie a mediated child of {x} to a direct one."
                )
                return Obstacle(NONE, district, reason)
        found[x] = children & meeting
    return found


def identify_paths(
    graph: ADMG, treatments: Nodes, outcomes: Nodes, mediators: Nodes
) -> Expression | Hedge:
    graph = graph.subgraph(graph.ancestors(outcomes))
    mediated = mediated_children(graph, treatments, outcomes, mediators)
    if isinstance(mediated, Obstacle):
        return mediated
    return by_districts(graph, treatments & graph.nodes, outcomes, mediated)


@dataclass(frozen=True, eq=False)
class PathQuery(Query):
    """The part of the effect that goes through the mediators, or with ``is_direct`` around them."""

    named: Nodes = NONE  # by default, all that lie between
    is_direct: bool = True

    @classmethod
    def of(cls, query: Query, named: Sequence[Node], is_direct: bool) -> PathQuery:
        own = {field.name: getattr(query, field.name) for field in fields(Query)}
        found = cls(**own, named=frozenset(named), is_direct=is_direct)
        between = found.between
        if found.named - between or not between:
            start = "".join(f"{v!r} is no mediator. " for v in named if v not in between)
            raise NotIdentifiableError(
                f"{start}The observed nodes between {listing(query.treatments)} and "
                f"{listing(query.outcomes)} are: {listing(query.graph.sorted(between)) or 'none'}."
            )
        return found

    @cached_property
    def between(self) -> Nodes:
        return (self.affected & self.graph.ancestors(self.outcomes)).difference(
            self.treatments, self.outcomes
        )

    @property
    def mediators(self) -> Nodes:
        return self.named or self.between

    @property
    def is_plain(self) -> bool:
        return False

    @property
    def is_adjustment(self) -> bool:
        return False

    @property
    def title(self) -> str:
        way = "Direct effect (not through" if self.is_direct else "Indirect effect (through"
        return f"{way} {listing(self.graph.sorted(self.mediators))})"

    @property
    def notes(self) -> list[str]:
        x, m = listing(self.treatments), listing(self.graph.sorted(self.mediators))
        return [
            f"Cross-world: the direct effect changes {x} while {m} stays as it would be under the "
            f"control, and the indirect effect is the rest. That takes what {m} would be under one "
            "value to be unrelated to how the outcome would respond under the other, beyond what "
            "the graph shows. No experiment can check it.",
            *super().notes,
        ]

    @cached_property
    def answers(self) -> dict[Node, Expression | Hedge]:
        return {
            y: total if isinstance(total, Hedge) else self._across_worlds(frozenset([y]))
            for y, total in self.marginals.items()
        }

    def _across_worlds(self, outcomes: Nodes) -> Expression | Hedge:
        """As one term where it is one, since that reads best."""
        asked = self.graph, frozenset(self.treatments), outcomes
        if obstacle := self.equivalence and self.equivalence.paths_obstacle(
            *asked[1:], self.mediators
        ):
            return obstacle
        mediated = mediated_children(*asked, self.mediators)
        term = None if isinstance(mediated, Hedge) else split_term(*asked, mediated=mediated)
        if term is None or term.heads != outcomes:
            return identify_paths(*asked, self.mediators)
        return term

    def explain(self, hedge: Hedge, outcomes: Sequence[Node]) -> str:
        if not isinstance(hedge, Obstacle) or hedge in self.marginals.values():
            return super().explain(hedge, outcomes)
        sets = [f"[{listing(nodes)}]" for nodes in islice(self._workable(), _MOST_SETS_SHOWN)]
        advice = f"These sets of mediators would work: {listing(sets)}."
        return (
            f"The effect through {listing(self.graph.sorted(self.mediators))} cannot be told from "
            f"the rest. {hedge.reason} "
            f"{advice if sets else 'No set of mediators was found to work.'} The total effect is "
            "identifiable."
        )

    def _workable(self) -> Iterator[tuple[Node, ...]]:
        """The nearest first."""
        between = self.graph.sorted(self.between)
        changes = (c for k in range(len(between)) for c in combinations(between, k + 1))
        tried = [self.mediators.symmetric_difference(c) for c in islice(changes, _MOST_SETS_TRIED)]
        for nodes in dict.fromkeys([*tried, self.between]):
            if nodes and replace(self, named=nodes).identified:
                yield self.graph.sorted(nodes)
