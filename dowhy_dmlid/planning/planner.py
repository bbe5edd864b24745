"""The plans for one query and one set of column types, each made once."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..errors import NotEstimableError, NotIdentifiableError
from ..identification.query import Query
from .plan import Goal, Plan
from .routes import choose_plan
from .variables import Kind, TypeOf


@dataclass(frozen=True, eq=False)
class Planner:
    """``goals`` are those of the average effect: one for each outcome."""

    query: Query
    goals: tuple[Goal, ...]
    type_of: TypeOf
    n_rows: float
    route: str
    plugin: bool
    _plans: dict[Goal, Plan] = field(default_factory=dict, init=False)

    def plan(self, goal: Goal) -> Plan:
        goal = replace(goal, keep=goal.keep | self.query.given)
        if goal not in self._plans:
            if self.query.equivalence is not None:
                asked = frozenset(goal.treatments), frozenset(goal.outcomes), goal.keep
                is_natural = goal.among_observed or bool(goal.shifted)
                self.query.equivalence.require_agreement(*asked, dict(goal.reads), is_natural)
            given = self.type_of, self.n_rows, self.route, self.plugin
            self._plans[goal] = choose_plan(self.query, goal, *given)
        return self._plans[goal]

    def first_plans(self) -> list[Plan]:
        """For constant values of the treatments, or for a shift where only that can work."""
        try:
            return [self.plan(goal) for goal in self.goals]
        except NotEstimableError:
            for x in (x for x in self.query.effective if self.type_of(x).kind is Kind.CONTINUOUS):
                with suppress(NotIdentifiableError):
                    return [
                        self.plan(replace(goal, treatments=(x,), shifted=frozenset([x])))
                        for goal in self.goals
                    ]
            raise
