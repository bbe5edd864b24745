"""Choosing, from column types and sizes, the way in which an effect is estimated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..errors import NotEstimableError, NotIdentifiableError
from ..graph.admg import ADMG, NONE, Node, Nodes, listing
from ..identification.algorithm import Hedge, identify
from ..identification.formula import (
    Expression,
    Mediated,
    Natural,
    Sum,
    Term,
    node_of,
    parts,
    spelled_out,
)
from ..identification.paths import identify_paths, mediated_children
from ..identification.policies import natural_term, rule_term, shift_term, with_rules
from ..identification.query import Query
from ..identification.terms import effective_treatments, hoisted, msbd_term, split_term
from .chain import Layout
from .circuit import circuit_of
from .plan import Goal, Plan
from .variables import Kind, TypeOf, model_inputs

MAX_CELLS = 4096  # in any one term or intermediate table
MAX_MODELS = 256  # per fold, not counting frequency tables
_FEW_MODELS = 32
_ROWS_PER_CELL = 25


def choose_plan(
    query: Query,
    goal: Goal,
    type_of: TypeOf,
    n_rows: float,
    route: str = "auto",
    plugin: bool = False,
) -> Plan:
    """The first route that suits the data, or else the least strained one within the limits.

    A ``plugin`` plan sums over the values of all but each term's leading covariates.
    """
    routes = _Routes(query, _without_idle_moves(query.graph, goal), type_of, plugin)
    tried = []
    for plan in routes.candidates(route):
        if _is_feasible(plan) and _is_comfortable(plan, n_rows):
            return plan
        tried.append(plan)
    feasible = [plan for plan in tried if _is_feasible(plan)]
    if feasible:
        return min(feasible, key=lambda p: (len(p.drawn), _worst_kind(p), p.largest_tensor))
    if tried:
        refusal = _refusal(min(tried, key=lambda plan: len(_continuous(plan))))
        hint = " The score 'plugin' asks for more than 'dml' or 'regression' does."
        raise NotEstimableError(refusal + hint * plugin)
    if route == "auto":
        raise NotEstimableError(
            f"The effect given {listing(query.graph.sorted(goal.keep))} is identifiable, but not "
            "within strata of these covariates and their causes, which estimating it needs."
        )
    raise NotEstimableError(f"The route {route!r} does not apply to this effect on this graph.")


def _without_idle_moves(graph: ADMG, goal: Goal) -> Goal:
    """A move matters only if it reaches the outcomes, by edges or by what rules read."""
    if not goal.shifted:
        return goal
    idle = goal.shifted - with_rules(graph, dict(goal.reads)).ancestors(goal.outcomes)
    return replace(
        goal,
        treatments=tuple(x for x in goal.treatments if x not in idle),
        shifted=goal.shifted - idle,
        reads=tuple(pair for pair in goal.reads if pair[0] not in idle),
        folded=goal.folded - idle,
    )


def _worst_kind(plan: Plan) -> Kind:
    return max((plan.types[node].kind for node in plan.enumerated), default=Kind.DISCRETE)


def _continuous(plan: Plan) -> list[Node]:
    return [node for node in plan.enumerated if plan.types[node].kind is Kind.CONTINUOUS]


def _learned_models(plan: Plan) -> int:
    return sum(
        count
        for model, count in plan.models_per_fold().items()
        if any(v not in plan.types or plan.types[v].kind is not Kind.DISCRETE for v in model.inputs)
    )


def _is_feasible(plan: Plan) -> bool:
    return (
        not _continuous(plan)
        and plan.largest_tensor <= MAX_CELLS
        and _learned_models(plan) <= MAX_MODELS
    )


def _is_comfortable(plan: Plan, n_rows: float) -> bool:
    return plan.route == "msbd" or (
        _worst_kind(plan) is Kind.DISCRETE
        and not plan.drawn
        and plan.largest_tensor <= max(4, n_rows / _ROWS_PER_CELL)
        and _learned_models(plan) <= _FEW_MODELS
    )


def _refusal(plan: Plan) -> str:
    start = (
        f"The effect of {listing(plan.goal.treatments)} on {listing(plan.goal.outcomes)} is "
        "identifiable, but every formula for it runs through"
    )
    if _continuous(plan):
        return (
            f"{start} the values of {listing(_continuous(plan))}, which would have to be discrete. "
            "Nothing is binned silently: coarsen them yourself if the graph then still holds, or "
            "declare them with the option variable_types."
        )
    sizes = listing(f"{node} ({plan.size(node)} levels)" for node in plan.enumerated)
    return (
        f"{start} too many values of {sizes}: {plan.largest_tensor:,} cells and "
        f"{_learned_models(plan):,} models per fold, where the limits are {MAX_CELLS:,} and "
        f"{MAX_MODELS}. Merge levels of these variables."
    )


@dataclass
class _Routes:
    query: Query
    goal: Goal
    type_of: TypeOf
    plugin: bool

    def __post_init__(self) -> None:
        self.treatments = frozenset(self.goal.treatments)
        self.outcomes = frozenset(self.goal.outcomes)
        asked = self.query.graph, self.treatments, self.outcomes, self.goal.mediators
        mediated = mediated_children(*asked) if self.goal.mediators else None
        if isinstance(mediated, Hedge):
            raise NotIdentifiableError(mediated.reason)
        self.mediated = mediated

    def candidates(self, route: str) -> Iterator[Plan]:
        if self.goal.among_observed:
            yield self._among_observed()
            return
        graph, keep = self.query.graph, self.goal.keep
        effective = effective_treatments(graph, self.treatments, self.outcomes)
        doses = graph.sorted(filter(self._is_continuous, effective))
        if self.goal.shifted or self.goal.reads or doses:
            plan = self._moving() if self.goal.shifted else self._plan("msbd", self._setting(doses))
            yield from [plan] if route in ("auto", plan.route) else []
            return
        if route in ("auto", "msbd") and not self.mediated:
            term = msbd_term(graph, self.treatments, self.outcomes, keep)
            if term is not None:
                yield self._plan("msbd", term)
                return
        formula = self._identified_formula()
        if route in ("auto", "formula") and not keep:
            yield self._plan("formula", formula)
        if route in ("auto", "split"):
            term = split_term(graph, self.treatments, self.outcomes, keep, mediated=self.mediated)
            if term is not None:
                natural = tuple(
                    Natural(x) for x in self.goal.treatments if Natural(x) in term.heads
                )
                yield self._plan("split", Sum(natural, term) if natural else term)
        if route in ("auto", "context"):
            graph = graph.subgraph(graph.ancestors(self.outcomes | keep))
            smallest = graph.ancestors(keep)
            for context in dict.fromkeys([self._grown(graph, smallest), smallest]):
                yield from self._projections(graph, context)

    def _is_continuous(self, node: Node) -> bool:
        return self.type_of(node).kind is Kind.CONTINUOUS

    def _moving(self) -> Plan:
        graph, goal, asked = self.query.graph, self.goal, (self.outcomes, self.goal.keep)
        ruled = with_rules(graph, reads := dict(goal.reads))
        fixed = (self.treatments & ruled.ancestors(self.outcomes)) - goal.shifted
        if doses := graph.sorted(filter(self._is_continuous, fixed)):
            self._setting(doses)
        treatments, term = goal.shifted | fixed, None
        if not (self.mediated or fixed or reads):
            term = shift_term(graph, treatments, *asked)
        if not (self.mediated or term):
            term = msbd_term(ruled, treatments, *asked, reads, goal.shifted)
        if term is not None:
            return self._plan("msbd", term)
        term = natural_term(graph, treatments, *asked, self.mediated)
        if not goal.folded:
            return self._plan("split", term)
        (x,) = goal.folded
        if self._is_continuous(x):
            raise NotEstimableError(
                f"On this graph a rule's weights must trace each moved {x} back to its natural "
                "value. What can work: a rule that is a straight line in it and reads nothing "
                f"else, or a few levels, declared with variable_types={{{x!r}: 'discrete'}}."
            )
        return self._plan("split", Sum((Natural(x),), term), moves=False)

    def _setting(self, doses: Sequence[Node]) -> Term:
        graph, goal = self.query.graph, self.goal
        if self.mediated:
            raise NotEstimableError(
                "Direct and indirect effects need levels, rules on baseline covariates, or a "
                "Shift against the natural course. For a continuous treatment, give "
                "treatment_value=Shift(delta)."
            )
        if not doses:
            return rule_term(graph, self.treatments, self.outcomes, goal.keep, dict(goal.reads))
        term = msbd_term(graph, self.treatments, self.outcomes, goal.keep)
        if term is None or len(self.treatments) > 1 or any(s.pinned for s in term.stages[:-1]):
            can_shift = split_term(graph, frozenset(doses[:1]), self.outcomes, observed=True)
            shift = "treatment_value=Shift(delta), which moves each unit's own value; or "
            raise NotEstimableError(
                f"The treatment {listing(doses)} is continuous, and the effect of setting it to a "
                "number can be estimated only if it is the one treatment and a back-door "
                "adjustment identifies the effect. What can work here: "
                f"{shift if can_shift else ''}a few levels, which you can declare with "
                f"variable_types={{{doses[0]!r}: 'discrete'}}."
            )
        return term

    def _identified_formula(self) -> Expression:
        query, goal = self.query, self.goal
        if goal.keep or goal.mediators:
            result = self._identify(query.graph, self.outcomes | goal.keep)
        else:
            result = query.joint if len(goal.outcomes) > 1 else query.marginals[goal.outcomes[0]]
        if not isinstance(result, Hedge):
            return result
        given = query.graph.sorted(goal.keep)
        reason = query.explain(result, [*goal.outcomes, *given])
        if given:
            reason = f"The effect given {listing(given)} needs the joint effect on them. {reason}"
        raise NotIdentifiableError(reason)

    def _among_observed(self) -> Plan:
        graph, keep = self.query.graph, self.goal.keep
        term = split_term(graph, self.treatments, self.outcomes, keep, True, self.mediated)
        if term is None:
            raise NotIdentifiableError(
                f"The effect on {listing(self.goal.outcomes)} among units with an observed value "
                f"of {listing(self.goal.treatments)} is not identifiable from this graph: it needs "
                "a variable, or a confounded group of them, under two treatment values at once."
            )
        return self._plan("split", term)

    def _identify(self, graph: ADMG, outcomes: Nodes) -> Expression | Hedge:
        asked = graph, self.treatments & graph.nodes, outcomes
        return identify_paths(*asked, self.goal.mediators) if self.mediated else identify(*asked)

    def _identify_in(self, graph: ADMG) -> Expression | None:
        result = self._identify(graph, self.outcomes)
        return None if isinstance(result, Hedge) else result

    def _grown(self, graph: ADMG, context: Nodes) -> Nodes:
        """Add baseline variables, parents first, while the effect stays identifiable."""
        baseline = graph.nodes - graph.descendants((self.treatments & graph.nodes) | self.outcomes)
        if self._identify_in(graph.given(baseline | context)):
            return baseline | context
        for node in graph.sorted(baseline - context):
            if graph.parents[node] <= context and (
                not graph.siblings[node] or self._identify_in(graph.given(context | {node}))
            ):
                context |= {node}
        return context

    def _projections(self, graph: ADMG, context: Nodes) -> Iterator[Plan]:
        """The formula within a context, then with its hardest variables projected out in turn."""
        if context & self.outcomes:
            return
        arranged = self._arrange(context)
        graph = graph.given(context)
        formula = self._identify_in(graph)
        projected: list[Node] = []
        tried = set(self.treatments | self.outcomes | self.goal.mediators)
        while formula is not None:
            plan = self._plan("context", formula, arranged, projected)
            yield plan
            formula = None
            hardest = sorted(
                [*plan.enumerated, *plan.drawn], key=lambda v: (-plan.types[v].kind, -plan.size(v))
            )
            for node in (node for node in hardest if node not in tried):
                tried.add(node)
                smaller = graph.project_out({node})
                formula = self._identify_in(smaller)
                if formula is not None:
                    graph = smaller
                    projected.append(node)
                    break

    def _arrange(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return self.query.graph.sorted(nodes)

    def _connected(self, target: Node, inputs: set[Node]) -> set[Node]:
        return inputs & self.query.graph.m_connected([target], inputs)

    def _inputs(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return model_inputs(self._arrange(nodes), self.type_of)

    def _plan(
        self,
        route: str,
        formula: Expression,
        context: tuple[Node, ...] = (),
        projected: Sequence[Node] = (),
        moves: bool = True,
    ) -> Plan:
        """Without ``moves``, the formula runs through a moved treatment's natural levels."""
        goal = self.goal
        shifted = goal.shifted if moves else NONE
        natural = map(Natural, self.treatments if goal.among_observed else shifted)
        layout = Layout(
            goal.mean_of,
            context,
            self._arrange,
            self._is_continuous,
            self._connected,
            self._inputs,
            shifted,
            dict(goal.reads),
        )
        compiled = formula
        if self.plugin:
            compiled = spelled_out(formula, partial(hoisted, self.query.graph, context))
        circuit = circuit_of(
            compiled, self.treatments.union(natural, map(Mediated, self.treatments)), layout
        )
        used = {*goal.keep, *context}
        for part in parts(formula):
            if isinstance(part, Term):
                used.update(map(node_of, part.indexes), part.summed)
        types = {node: self.type_of(node) for node in self._arrange(used)}
        return Plan(goal, route, formula, context, tuple(projected), circuit, types)
