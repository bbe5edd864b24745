"""A query and a table: plans and folds are made once, and models fitted when first needed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import NotEstimableError, NotIdentifiableError
from ..estimation.columns import Column
from ..estimation.crossfit import CrossFit
from ..estimation.observations import Observations
from ..estimation.sample import make_samples
from ..estimation.values import Assigned, takes
from ..graph.admg import NONE, Node, Nodes, listing
from ..identification.query import Query
from ..identification.terms import effective_treatments
from ..learners.base import Array
from ..options import Options
from ..planning.plan import Goal, Plan
from ..planning.routes import choose_plan
from ..planning.variables import Kind
from .regimes import Regime, regime_of, shifted_by

_MOST_LEVELS_OF_A_COUNT = 50
_FEWEST_ROWS_PER_LEVEL_OF_A_COUNT = 100


class Study:
    def __init__(self, query: Query, observations: Observations, options: Options) -> None:
        query.require_identified()
        self.query, self.options = query, options
        self._use(observations)
        if query.is_adjustment and len(query.treatments) == 1:
            self._use(observations.with_continuous(filter(self._is_scale, query.treatments)))
        scales = [
            node
            for node in query.free_variables
            if self._is_scale(node) and node not in query.treatments
        ]
        if scales:
            enumerating = self.observations
            self._use(enumerating.with_continuous(scales))
            with suppress(NotEstimableError):
                self.first_plans()
                return
            self._use(enumerating)
        # What can be done with a continuous treatment depends on the contrast.
        if all(self.table[x].levels for x in self.effective):
            self.first_plans()

    def _use(self, observations: Observations) -> None:
        self.observations, self.table = observations, observations.table
        self._plans: dict[Goal, Plan] = {}
        self._fits: dict[Nodes, list[CrossFit]] = {}
        self._shifting: dict[Nodes, Study] = {}

    def _is_scale(self, node: Node) -> bool:
        """Whether a count has too many levels, or too thin ones, to be set to each in turn."""
        column = self.table[node]
        most = min(_MOST_LEVELS_OF_A_COUNT, self.table.n_rows / _FEWEST_ROWS_PER_LEVEL_OF_A_COUNT)
        return column.kind is Kind.COUNTABLE and len(column.levels) > most

    def for_values(self, *values: Any) -> Study:
        """The study in which the treatments that ``values`` shift are numbers, not levels."""
        columns = [self.table[x] for x in shifted_by(values, self.query.treatments)]
        leveled = frozenset(column.name for column in columns if column.levels)
        if not leveled:
            return self
        for column in (column for column in columns if not _can_shift(column)):
            raise NotEstimableError(
                f"A Shift needs a quantity, but {column.name!r} is binary or holds labels. Give "
                "two of its levels as control_value and treatment_value."
            )
        if leveled not in self._shifting:
            observations = self.observations.with_continuous(leveled)
            self._shifting[leveled] = Study(self.query, observations, self.options)
        return self._shifting[leveled]

    @cached_property
    def effective(self) -> tuple[Node, ...]:
        """The treatments whose assigned values matter."""
        query = self.query
        found = effective_treatments(
            query.graph, frozenset(query.treatments), frozenset(query.outcomes)
        )
        return tuple(treatment for treatment in query.treatments if treatment in found)

    @property
    def n_folds(self) -> int:
        cv = self.options.cv
        if isinstance(cv, list):
            return len(cv)
        return int(cv) if isinstance(cv, int | np.integer) else getattr(cv, "n_splits", 5)

    def regime(self, value: Any) -> Regime:
        return regime_of(value, self.query, self.observations, self.effective)

    def follows(self, regime: Regime) -> Array:
        """Which of the table's rows were seen to take the regime's discrete values."""
        follows = np.ones(self.observations.size, dtype=bool)
        for x, value in regime.items():
            if isinstance(value, int | Assigned):
                follows &= takes(self.table[x], value, slice(None))
        return follows

    def goals(self, joint_law: bool = False) -> list[Goal]:
        query = self.query
        if not joint_law:
            return [
                Goal(query.treatments, (y,), law=self._is_categorical(y)) for y in query.outcomes
            ]
        continuous = [y for y in query.outcomes if self.table[y].kind is Kind.CONTINUOUS]
        if continuous:
            raise NotEstimableError(
                f"A distribution needs discrete outcomes, unlike {listing(continuous)}."
            )
        return [Goal(query.treatments, query.outcomes, law=True)]

    def _is_categorical(self, outcome: Node) -> bool:
        return len(self.table[outcome].levels) > 2 and not self.table[outcome].is_numeric

    def first_plans(self) -> list[Plan]:
        """For constant values of the treatments, or for a shift where only that can work."""
        try:
            return [self.plan(goal) for goal in self.goals()]
        except NotEstimableError:
            for shifted in (frozenset([x]) for x in self.effective if not self.table[x].levels):
                with suppress(NotIdentifiableError):
                    return [self.plan(replace(goal, shifted=shifted)) for goal in self.goals()]
            raise

    def plan(self, goal: Goal) -> Plan:
        if goal not in self._plans:
            table, options = self.table, self.options
            plan = choose_plan(
                self.query,
                goal,
                lambda node: table[node].type,
                table.n_rows,
                options.route,
                plugin=options.score == "plugin",
            )
            table.require_usable(plan.types)
            self._plans[goal] = plan
        return self._plans[goal]

    def fits(self, plans: Sequence[Plan], extra: Nodes = NONE) -> list[CrossFit]:
        """The splits that these plans share."""
        query, options = self.query, self.options
        used = extra.union(query.outcomes, self.effective, *(plan.types for plan in plans))
        if used not in self._fits:
            asked = [node for node in (*query.treatments, *query.outcomes) if node in used]
            nodes = [*(v for v in query.observed if v in used.difference(asked)), *asked]
            self.table.require_usable(nodes)
            strata = [self.table[x] for x in self.effective if self.table[x].levels]
            strata += [self.table[y] for y in query.outcomes if len(self.table[y].levels) == 2]
            rng = np.random.default_rng(options.random_state)
            seeds = rng.integers(2**30, size=options.mc_iters).tolist()
            columns = [self.table[node] for node in nodes]
            samples = make_samples(
                self.observations, columns, strata, options.cv, seeds, options.all_auto
            )
            self._fits[used] = [
                CrossFit(sample, nodes, query.outcomes, options, seed)
                for sample, seed in zip(samples, seeds, strict=True)
            ]
        return self._fits[used]

    def require_baseline(self, nodes: Nodes) -> None:
        query = self.query
        unknown = [node for node in nodes if node not in query.graph.nodes]
        if unknown:
            raise ValueError(
                f"{listing(sorted(map(repr, unknown)))} must be an observed node of the graph: "
                "without its place there, an effect given it cannot be identified."
            )
        affected = nodes & query.affected
        if affected:
            raise NotIdentifiableError(
                f"{listing(query.graph.sorted(affected))} is post-treatment (a treatment, an "
                "outcome, or affected by a treatment), so it cannot define a subgroup. Use "
                "baseline covariates, or target_units='att' or 'atc'."
            )


def _can_shift(column: Column) -> bool:
    return column.is_numeric and len(column.levels) not in (1, 2)
