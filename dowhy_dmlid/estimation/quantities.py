"""The first half of compiling: a plan for each outcome under each regime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, product

import numpy as np

from ..arrays import Array
from ..data.table import Table
from ..errors import NotEstimableError, NotIdentifiableError
from ..estimands.estimand import Estimand
from ..estimands.outcomes import Outcome
from ..graph.admg import Node
from ..identification.formula import Natural
from ..interventions.draw import CENTRAL
from ..interventions.level import Level, every_cell
from ..interventions.protocol import Cell, Intervention, Regime
from ..planning.chain import Chain, Step
from ..planning.circuit import Leaf, Operation
from ..planning.plan import Goal, Plan
from ..planning.planner import Planner
from .chain_rule import linearised


@dataclass(frozen=True, eq=False)
class TermCell:
    """One number in a formula: a term, with a value for each of its indexes."""

    chain: Chain
    cell: Cell
    outcome: Outcome

    def complement(self, step: Step, table: Table) -> TermCell | None:
        """The cell whose regression at ``step`` is one minus this one's, and serves for both."""
        *earlier, last = self.chain.steps
        if self.chain.outcome is not None or table.endings or len(last.pinned) != 1:
            return None
        ((index, spec),) = last.pinned
        is_first_of_two = len(table[spec.node].levels) == 2 and self.cell[index] == Level(0)
        is_only_pinned = sum(index in (*s.sets, *dict(s.pinned)) for s in self.chain.steps) == 1
        if is_first_of_two and is_only_pinned and earlier and step is earlier[-1]:
            return replace(self, cell={**self.cell, index: Level(1)})
        return None


@dataclass(frozen=True, eq=False)
class Quantity:
    """One outcome under one regime. Without a plan, each row scores its own outcome.

    ``shares`` and ``draws`` replace the way in which free variables are pooled. The first of
    the ``anchors`` is added to its scores, and the second taken off.
    """

    outcome: Outcome
    plan: Plan | None
    fixed: Cell  # the regime, and any natural values
    shares: Mapping[Operation, Array] = field(default_factory=dict)
    draws: Mapping[Node, Intervention] = field(default_factory=dict)

    anchors: tuple[Quantity, ...] = ()

    @cached_property
    def is_read(self) -> Array:
        """For each cell of each leaf. A pool does not read those to which it gives no share."""
        plan = self.plan
        assert plan is not None
        n_cells = sum(map(plan.cells, plan.leaves))
        if not self.shares:
            return np.ones(n_cells, bool)
        shares = {pool: np.ones(list(map(plan.size, pool.axes))) for pool in plan.pools}
        anywhere = np.random.default_rng(0).uniform(1, 2, (1, n_cells))  # so no slopes cancel
        formula = linearised(plan, anywhere, shares | dict(self.shares), np.zeros_like, np.ones(1))
        return formula.slopes[0].any(axis=1)

    def cells(self) -> Iterator[tuple[Leaf, TermCell]]:
        """Those that are read."""
        return iter(()) if self.plan is None else compress(self._every_cell(), self.is_read)

    def _every_cell(self) -> Iterator[tuple[Leaf, TermCell]]:
        assert self.plan is not None
        for leaf in self.plan.leaves:
            fixed = {**self.fixed, **{node: self.draws.get(node, CENTRAL) for node in leaf.drawn}}
            for cell in every_cell({index: self.plan.size(index) for index in leaf.axes}):
                own = {i: value.given(cell.get(Natural(i))) for i, value in fixed.items()}
                yield leaf, TermCell(leaf.chain, own | cell, self.outcome)

    def terms(self) -> list[TermCell]:
        return [term for part in (self, *self.anchors) for _, term in part.cells()]


def quantities_of(estimand: Estimand, planner: Planner) -> list[Quantity]:
    keep, observed = (
        estimand.population.covariates | estimand.modifiers,
        estimand.population.observed,
    )
    planner.query.require_baseline(keep)

    def quantity(regime: Regime, outcome: Outcome) -> Quantity:
        goal = replace(outcome.goal(planner.query.treatments), keep=keep)
        if len(outcome.outputs) > 1 and not goal.law:
            raise ValueError("A regression has one target: give an Outcome for each column.")
        fixed = {i: v for x, value in regime.items() for i, v in value.indexed(x).items()}
        fixed |= {Natural(x): value for x, value in observed.items()}
        return Quantity(outcome, _plan(goal, regime, observed, planner), fixed)

    def anchored(regime: Regime, outcome: Outcome) -> Quantity:
        others = zip(*(value.anchors for value in regime.values()), strict=False)
        anchors = (quantity(dict(zip(regime, v, strict=True)), outcome) for v in others)
        return replace(quantity(regime, outcome), anchors=tuple(anchors))

    return [anchored(*pair) for pair in product(estimand.regimes, estimand.outcomes)]


def _plan(goal: Goal, regime: Regime, observed: Regime, planner: Planner) -> Plan | None:
    query = planner.query
    if regime == observed or not any(v.acts_on(goal, x, query) for x, v in regime.items()):
        return None
    for x, value in regime.items():
        goal = value.condition(goal, x, query)
    try:
        return planner.plan(replace(goal, among_observed=bool(observed)))
    except (NotIdentifiableError, NotEstimableError):
        if [planner.type_of(x).n_levels for x in observed] == [2] and not goal.mediators:
            return planner.plan(goal)  # then E[Y(0) 1{X=1}] = E[Y(0)] - E[Y 1{X=0}]
        raise
