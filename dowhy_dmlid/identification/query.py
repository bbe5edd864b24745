"""A causal question on a graph with hidden nodes, and what the graph says about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx

from ..errors import NotIdentifiableError
from ..graph.admg import ADMG, NONE, Node, Nodes, listing
from ..graph.classes import CLASS
from ..graph.matching import by_name, match_columns, near_match
from .algorithm import Hedge, Obstacle, identify
from .equivalence import Equivalence
from .formula import Expression, Pool, Term, parts
from .selection import Selection
from .terms import effective_treatments

NAMED_INSTRUMENTS = "named_instruments"  # an attribute of a graph that DoWhy drew from lists
# And those of a graph that was built from a long table:
BY_PERIOD = "by_period"  # for each treatment, the node that each of the table's names means then
WIDE_NAMES = "wide_names"  # the nodes that each of the table's columns became
AFTER_DROPOUT = "after_dropout"  # the nodes that some units left before
DROPOUT = "dropout"  # the nodes whose only holes are those of units that left
_SMALL_SEARCH = 2000  # hidden nodes × nodes, up to which an error suggests what to measure


@dataclass(frozen=True, eq=False)
class Query:
    """The effect of ``treatments`` on ``outcomes``. Hidden nodes of ``dag`` carry ``latent``."""

    dag: nx.DiGraph
    observed: tuple[Node, ...]
    treatments: tuple[Node, ...]
    outcomes: tuple[Node, ...]
    selected: Nodes = NONE  # the nodes on which the rows were filtered

    @classmethod
    def checked(
        cls,
        dag: nx.DiGraph,
        columns: Sequence[Node],
        treatments: Sequence[Node],
        outcomes: Sequence[Node],
    ) -> Query:
        """Match the graph to the columns, and refuse a question that it does not cover."""
        for role, names in (("treatment", treatments), ("outcome", outcomes)):
            if not names:
                raise ValueError(f"No {role} was given.")
            for name in names:
                _require_among(role, name, columns, "a column of the data")
        asked = [*treatments, *outcomes]
        if len(set(asked)) < len(asked):
            twice = max(asked, key=asked.count)
            raise ValueError(f"{twice!r} is named twice among the treatments and outcomes.")
        dag = match_columns(dag, columns)
        observed = tuple(
            column
            for column in sorted(set(columns), key=by_name)
            if column in dag and not dag.nodes[column].get("latent")
        )
        for name in asked:
            role = "treatment" if name in treatments else "outcome"
            _require_among(role, name, list(dag), "a node of the graph")
            if name not in observed:
                raise ValueError(f"The {role} {name!r} is marked as hidden in the graph.")
            if dag.nodes[name].get("selected"):
                raise ValueError(f"The {role} {name!r} is marked as selected, so it cannot vary.")
        selected = [v for v in sorted(dag, key=by_name) if dag.nodes[v].get("selected")]
        observed = tuple(dict.fromkeys([*observed, *selected]))
        return cls(dag, observed, tuple(treatments), tuple(outcomes), frozenset(selected))

    @cached_property
    def _full_graph(self) -> ADMG:
        return ADMG.from_dag(self.dag, self.observed)

    @cached_property
    def hidden(self) -> Nodes:
        return self._full_graph.nodes.difference(self.observed)

    @cached_property
    def absorbing(self) -> tuple[Node, ...]:
        return tuple(node for node in self.observed if self.dag.nodes[node].get("absorbing"))

    @cached_property
    def graph(self) -> ADMG:
        """The latent projection onto the observed nodes."""
        if (
            self.selection is not None
            and self.selection.is_late
            and self.selection.covariates is not None
        ):
            return self.selection.adjusted
        return self._projection

    @cached_property
    def _projection(self) -> ADMG:
        return self._full_graph.project_out(self.hidden)

    @cached_property
    def selection(self) -> Selection | None:
        asked = frozenset(self.treatments), frozenset(self.outcomes)
        return Selection(self._projection, self.selected, *asked) if self.selected else None

    @cached_property
    def equivalence(self) -> Equivalence | None:
        """If the graph is only one member of a class."""
        return Equivalence(self.dag.graph[CLASS]) if CLASS in self.dag.graph else None

    @property
    def given(self) -> Nodes:
        """The nodes that every formula must hold given."""
        return NONE if self.selection is None else self.selection.given

    @property
    def asked(self) -> Query:
        """The user's own, if this one stands in for it."""
        return self

    @property
    def mediators(self) -> Nodes:
        """Those by which the effect is split, if it is."""
        return NONE

    @property
    def title(self) -> str:
        return "Effect"

    @property
    def is_plain(self) -> bool:
        """Whether it asks for a total effect in one graph, of rows that were not filtered."""
        return not self.selected and self.equivalence is None

    @property
    def notes(self) -> list[str]:
        """What the answer assumes, beyond the graph."""
        return [part.note for part in (self.selection, self.equivalence) if part is not None]

    def _formula(self, outcomes: Nodes) -> Expression | Hedge:
        if self.selection is not None:
            return self.selection.formula(outcomes)
        asked = frozenset(self.treatments), outcomes
        if self.equivalence is None:
            return identify(self.graph, *asked)
        if obstacle := self.equivalence.obstacle(*asked):
            return obstacle
        found = identify(self.graph, *asked)
        return self.equivalence.explained(found, *asked) if isinstance(found, Hedge) else found

    @cached_property
    def marginals(self) -> dict[Node, Expression | Hedge]:
        """Each outcome by itself, which can be identified where the joint law is not."""
        return {y: self._formula(frozenset([y])) for y in self.outcomes}

    @property
    def answers(self) -> dict[Node, Expression | Hedge]:
        """For each outcome, the formula on which the question turns."""
        return self.marginals

    @cached_property
    def joint(self) -> Expression | Hedge:
        if len(self.outcomes) == 1:
            return self.marginals[self.outcomes[0]]
        return self._formula(frozenset(self.outcomes))

    @cached_property
    def affected(self) -> Nodes:
        """The treatments, the outcomes, and all that a treatment can change."""
        return self.graph.descendants(self.treatments).union(self.outcomes)

    @cached_property
    def effective(self) -> tuple[Node, ...]:
        """The treatments whose assigned values matter."""
        found = effective_treatments(
            self.graph, frozenset(self.treatments), frozenset(self.outcomes)
        )
        return tuple(treatment for treatment in self.treatments if treatment in found)

    def require_baseline(self, nodes: Nodes) -> None:
        if lost := (nodes & self._projection.nodes) - self.graph.nodes:
            raise NotIdentifiableError(
                f"Among rows selected on {listing(self.selected)}, the effect given "
                f"{listing(lost)} is not known to be recoverable."
            )
        if unknown := nodes - self.graph.nodes:
            raise ValueError(
                f"{listing(sorted(map(repr, unknown)))} must be an observed node of the graph: "
                "without its place there, an effect given it cannot be identified."
            )
        if self.equivalence is not None:
            self.equivalence.require_baseline(frozenset(self.treatments), nodes)
        if affected := nodes & self.affected:
            raise NotIdentifiableError(
                f"{listing(self.graph.sorted(affected))} is post-treatment (a treatment, an "
                "outcome, or affected by a treatment), so it cannot define a subgroup. Use "
                "baseline covariates, or target_units='att' or 'atc'."
            )

    @cached_property
    def free_variables(self) -> list[Node]:
        formulas = [result for result in self.marginals.values() if not isinstance(result, Hedge)]
        pools = [part for formula in formulas for part in parts(formula) if isinstance(part, Pool)]
        return [v for v in self.observed if any(v in pool.over for pool in pools)]

    @property
    def identified(self) -> bool:
        return not any(isinstance(result, Hedge) for result in self.answers.values())

    @property
    def unreached(self) -> list[Node]:
        """The outcomes to which no directed path leads from a treatment."""
        return [y for y in self.outcomes if y not in self.graph.descendants(self.treatments)]

    @property
    def is_adjustment(self) -> bool:
        """Whether the effect is one back-door adjustment, for all the treatments at once."""
        formula, *others = self.marginals.values()
        if others or not isinstance(formula, Term):
            return False
        held = [set(stage.sets) for stage in formula.stages if stage.sets]
        return held == [set(self.treatments)]

    def require_identified(self) -> None:
        for outcome, result in self.answers.items():
            if isinstance(result, Hedge):
                raise NotIdentifiableError(self.explain(result, [outcome]))

    def explain(self, hedge: Hedge, outcomes: Sequence[Node]) -> str:
        """Why the effect on ``outcomes`` is not identifiable, in the user's names."""
        if isinstance(hedge, Obstacle):
            return hedge.reason
        reached = self._full_graph.first_visible(self.hidden)
        confounded = {u: reached[u] & hedge.outer for u in self._full_graph.sorted(self.hidden)}
        causes = "; ".join(
            f"{cause} (a cause of {listing(self.graph.sorted(nodes))})"
            for cause, nodes in confounded.items()
            if len(nodes) > 1
        )
        outer, inner = (listing(self.graph.sorted(nodes)) for nodes in (hedge.outer, hedge.inner))
        lines = [
            f"The effect of {listing(self.treatments)} on {listing(outcomes)} is not identifiable "
            "from this graph.",
            f"Hedge: {{{outer}}} over {{{inner}}}. Hidden common causes tie the larger set "
            "together, and all of it leads into the smaller, so no data can tell cause from "
            "confounding there.",
            f"Hidden nodes behind it: {causes}.",
        ]
        if len(self.hidden) * len(self.dag) <= _SMALL_SEARCH and self.identifying_measurements:
            ways = (" and ".join(map(str, nodes)) for nodes in self.identifying_measurements)
            lines.append(f"Measuring {', or '.join(ways)} would make it identifiable.")
        if instruments := self.instruments:
            verb = "is an instrument" if len(instruments) == 1 else "are instruments"
            choice = f", method_params={{'instrument': {instruments[0]!r}}}" * (
                len(instruments) > 1
            )
            lines.append(
                f"{listing(instruments)} {verb}. Under monotonicity, that gives the effect among "
                "compliers: estimate_effect(method_name='dmlid', "
                f"target_units='compliers'{choice})."
            )
        return "\n".join(lines)

    @cached_property
    def identifying_measurements(self) -> list[tuple[Node, ...]]:
        """Each hidden node whose measurement alone would do, or else one minimal set that would."""

        def suffices(nodes: Sequence[Node]) -> bool:
            return replace(self, observed=(*self.observed, *nodes)).identified

        if self.identified or self.equivalence or not suffices(list(self.hidden)):
            return []
        graph = self._full_graph
        hidden = graph.sorted(self.hidden & graph.ancestors(self.outcomes))
        alone: list[tuple[Node, ...]] = [(node,) for node in hidden if suffices([node])]
        for node in () if alone else hidden:
            fewer = tuple(other for other in hidden if other != node)
            hidden = fewer if suffices(fewer) else hidden
        return alone or [hidden]

    @cached_property
    def excluded_causes(self) -> Nodes:
        """The treatments' causes that reach the outcomes only through them."""
        # The missing edge that makes an instrument shows in no class.
        if self.equivalence is not None:
            return NONE
        graph = self.graph
        around = graph.ancestors(self.outcomes, within=graph.nodes.difference(self.treatments))
        return graph.ancestors(self.treatments) - around - self.affected - self.selected

    @cached_property
    def instruments(self) -> tuple[Node, ...]:
        """Those of them with identifiable effects, short of any that act only through another."""
        graph, (x, *others), found = self.graph, (*self.treatments, *self.outcomes), list[Node]()
        for z in reversed(graph.sorted(self.excluded_causes)) if len(others) == 1 else ():
            if z in graph.ancestors([x], within=graph.nodes.difference(found)):
                effects = (identify(graph, frozenset([z]), frozenset([v])) for v in (x, *others))
                found += [] if any(isinstance(effect, Hedge) for effect in effects) else [z]
        return graph.sorted(found)

    def effect_modifiers(self) -> list[Node]:
        """DoWhy's default modifiers, without its search over paths and without hidden nodes."""
        graph = self.graph
        related = graph.ancestors(self.treatments) | graph.descendants(self.treatments)
        if self.equivalence is not None:
            related |= self.equivalence.family.possible_descendants(frozenset(self.treatments))
        found = graph.ancestors(self.outcomes).difference(related, self.outcomes)
        return [v for v in self.observed if v in found or "effectmodifier" in self.dag.nodes[v]]

    def with_common_cause(self, name: Node) -> Query:
        """The same question with one more observed cause of every treatment and outcome."""
        dag = self.dag.copy()
        dag.add_edges_from((name, node) for node in (*self.treatments, *self.outcomes))
        return replace(self, dag=dag, observed=(*self.observed, name))


def _require_among(role: str, name: Node, names: Sequence[Node], place: str) -> None:
    if name not in names:
        close = near_match(name, names)
        hint = "" if close is None else f" Did you mean {close!r}?"
        raise ValueError(f"The {role} {name!r} is not {place}.{hint}")
