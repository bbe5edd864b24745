"""The first half of compiling: a plan for each outcome under each regime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

from ..arrays import Array
from ..errors import NotEstimableError, NotIdentifiableError
from ..estimands.estimand import Estimand
from ..estimands.outcomes import Outcome
from ..graph.admg import Node
from ..identification.formula import Natural
from ..interventions.draw import CENTRAL
from ..interventions.level import every_cell
from ..interventions.protocol import Cell, Intervention, Regime
from ..planning.chain import Chain
from ..planning.circuit import Leaf, Operation
from ..planning.plan import Goal, Plan
from ..planning.planner import Planner


@dataclass(frozen=True, eq=False)
class TermCell:
    """One number in a formula: a term, with a value for each of its indexes."""

    chain: Chain
    cell: Cell
    outcome: Outcome


@dataclass(frozen=True, eq=False)
class Quantity:
    """One outcome under one regime. Without a plan, each row scores its own outcome.

    ``shares`` and ``draws`` replace the way in which free variables are pooled.
    """

    outcome: Outcome
    plan: Plan | None
    fixed: Cell  # the regime, and any natural values
    shares: Mapping[Operation, Array] = field(default_factory=dict)
    draws: Mapping[Node, Intervention] = field(default_factory=dict)

    def cells(self) -> Iterator[tuple[Leaf, TermCell]]:
        if self.plan is None:
            return
        for leaf in self.plan.leaves:
            fixed = {**self.fixed, **{node: self.draws.get(node, CENTRAL) for node in leaf.drawn}}
            for cell in every_cell({index: self.plan.size(index) for index in leaf.axes}):
                yield leaf, TermCell(leaf.chain, fixed | cell, self.outcome)


def quantities_of(estimand: Estimand, planner: Planner) -> list[Quantity]:
    keep, observed = (
        estimand.population.covariates | estimand.modifiers,
        estimand.population.observed,
    )
    planner.query.require_baseline(keep)
    quantities = []
    for regime, outcome in product(estimand.regimes, estimand.outcomes):
        goal = replace(outcome.goal(planner.query.treatments), keep=keep)
        if len(outcome.outputs) > 1 and not goal.law:
            raise ValueError("A regression has one target: give an Outcome for each column.")
        plan = _plan(goal, regime, observed, planner)
        natural = {x: v.natural for x, v in regime.items() if v.natural is not None} | dict(
            observed
        )
        fixed = dict([*regime.items(), *((Natural(x), v) for x, v in natural.items())])
        quantities.append(Quantity(outcome, plan, fixed))
    return quantities


def _plan(goal: Goal, regime: Regime, observed: Regime, planner: Planner) -> Plan | None:
    query = planner.query
    if regime == observed or not any(v.acts_on(goal, x, query) for x, v in regime.items()):
        return None
    for x, value in regime.items():
        goal = value.condition(goal, x, query)
    try:
        return planner.plan(replace(goal, among_observed=bool(observed)))
    except (NotIdentifiableError, NotEstimableError):
        if [planner.type_of(x).n_levels for x in observed] == [2]:
            return planner.plan(goal)  # then E[Y(0) 1{X=1}] = E[Y(0)] - E[Y 1{X=0}]
        raise
