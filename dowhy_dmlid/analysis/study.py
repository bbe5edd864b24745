"""A query and a table: plans and folds are made once, and models fitted when first needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..errors import NotEstimableError, NotIdentifiableError
from ..estimation.crossfit import CrossFit
from ..estimation.fold_scores import Request
from ..estimation.observations import Observations
from ..estimation.sample import Sample, make_samples
from ..estimation.support import Overlap, describe_cell
from ..graph.admg import NONE, Node, Nodes, listing
from ..identification.formula import Natural
from ..identification.query import Query
from ..identification.terms import effective_treatments
from ..inference.estimates import Estimates, Scores, Units
from ..learners.base import Array
from ..options import Options
from ..planning.circuit import Operation
from ..planning.plan import Goal, Plan
from ..planning.routes import choose_plan
from ..planning.variables import Kind

Regime = Mapping[Node, int]  # a level code for each treatment


@dataclass(frozen=True)
class Output:
    """One estimated quantity: an outcome's mean, or the probability of some outcomes' values."""

    label: str
    bounds: tuple[float, float] = (-np.inf, np.inf)
    values: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Question:
    """What to score, under each of ``regimes``.

    ``keep`` holds the covariates given which the scores must be valid, ``focus`` the rows that are
    asked about, and ``observed`` the treatment values that they must have been seen to take.
    """

    regimes: Sequence[Regime]
    keep: Nodes = NONE
    focus: Array | None = None
    observed: Regime | None = None
    joint_law: bool = False
    shares: Mapping[Operation, Array] | None = None


@dataclass(frozen=True)
class Answer:
    """For each split, scores with a column for every regime and, within it, every output."""

    outputs: Sequence[Output]
    scores: Sequence[Scores]
    samples: Sequence[Sample]
    plans: Sequence[Plan]
    overlap: Sequence[Overlap]
    aggregation: str

    def estimates(self, splits: Sequence[tuple[Array, Array]]) -> Estimates:
        """Join each split's values and covariance."""
        estimates = Estimates.of(splits, self.scores[0].units, self.aggregation)
        return replace(estimates, values=clipped(estimates.values, self.outputs))


def clipped(values: Array, outputs: Sequence[Output]) -> Array:
    """Keep probabilities in their range. Along the last axis, outputs repeat in order."""
    low, high = np.resize([output.bounds for output in outputs], (values.shape[-1], 2)).T
    return np.clip(values, low, high)


class Study:
    def __init__(self, query: Query, observations: Observations, options: Options) -> None:
        query.require_identified()
        self.query, self.observations, self.options = query, observations, options
        self.table = observations.table
        self._plans: dict[Goal, Plan] = {}
        self._fits: dict[Nodes, list[CrossFit]] = {}
        for treatment in self.effective:
            self._require_discrete(treatment)
        for goal in self.goals():
            self.plan(goal)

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

    def _require_discrete(self, treatment: Node) -> None:
        if self.table[treatment].kind is Kind.CONTINUOUS:
            raise NotEstimableError(
                f"The treatment {treatment!r} is continuous, and only discrete treatments are "
                "supported. If its values are levels, declare it with "
                f"variable_types={{{treatment!r}: 'discrete'}}."
            )

    def regime(self, value: Any) -> Regime:
        """Codes for one value for all treatments, or for a sequence or dict with one for each."""
        treatments = self.query.treatments
        if hasattr(value, "keys") and set(value.keys()) == set(treatments):
            values = [value[treatment] for treatment in treatments]
        elif isinstance(value, Mapping):
            raise ValueError(f"{value!r} must give a value to each of {listing(treatments)}.")
        else:
            values = list(value) if np.ndim(value) else [value] * len(treatments)
        if len(values) != len(treatments):
            raise ValueError(
                f"{value!r} has {len(values)} values, but there must be one for each of the "
                f"treatments {listing(treatments)}."
            )
        pairs = zip(treatments, values, strict=True)
        return {x: self.table[x].code_of(level) for x, level in pairs if self.table[x].levels}

    def follows(self, regime: Regime, rows: Array | slice = slice(None)) -> Array:
        """Which of the table's rows were seen to take these treatment values."""
        return np.all([self.table[x].data[rows] == level for x, level in regime.items()], axis=0)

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

    def plan(self, goal: Goal) -> Plan:
        if goal not in self._plans:
            table = self.table
            plan = choose_plan(
                self.query, goal, lambda v: table[v].type, table.n_rows, self.options.route
            )
            table.require_usable(plan.types)
            self._plans[goal] = plan
        return self._plans[goal]

    def fits(self, plans: Sequence[Plan], extra: Nodes = NONE) -> list[CrossFit]:
        """The splits that these plans share."""
        used = extra.union(*(plan.types for plan in plans))
        if used not in self._fits:
            query, options = self.query, self.options
            asked = [node for node in (*query.treatments, *query.outcomes) if node in used]
            columns = [
                self.table[v]
                for v in (*(v for v in query.observed if v in used.difference(asked)), *asked)
            ]
            strata = [self.table[x] for x in self.effective]
            strata += [self.table[y] for y in query.outcomes if len(self.table[y].levels) == 2]
            seeds = (
                np.random.default_rng(options.random_state)
                .integers(2**30, size=options.mc_iters)
                .tolist()
            )
            samples = make_samples(
                self.observations, columns, strata, options.cv, seeds, options.all_auto
            )
            self._fits[used] = [
                CrossFit(sample, options, seed) for sample, seed in zip(samples, seeds, strict=True)
            ]
        return self._fits[used]

    def answer(self, question: Question) -> Answer:
        self.require_baseline(question.keep)
        plans = [self._plan_for(goal, question) for goal in self.goals(question.joint_law)]
        self._require_rows(question)
        fits = self.fits(plans, frozenset(question.observed or ()))
        overlap: list[Overlap] = []
        scores = [self._scores(fit, plans, question, overlap) for fit in fits]
        outputs = [output for plan in plans for output in self._outputs(plan)]
        return Answer(
            outputs, scores, [fit.sample for fit in fits], plans, overlap, self.options.mc_agg
        )

    def require_baseline(self, nodes: Nodes) -> None:
        query = self.query
        unknown = [node for node in nodes if node not in query.graph.nodes]
        if unknown:
            raise ValueError(
                f"{listing(sorted(map(repr, unknown)))} must be an observed node of the graph: "
                "without its place there, an effect given it cannot be identified."
            )
        affected = nodes & query.graph.descendants(query.treatments).union(query.outcomes)
        if affected:
            raise NotIdentifiableError(
                f"{listing(query.graph.sorted(affected))} is post-treatment (a treatment, an "
                "outcome, or affected by a treatment), so it cannot define a subgroup. Use "
                "baseline covariates, or target_units='att' or 'atc'."
            )

    def _plan_for(self, goal: Goal, question: Question) -> Plan:
        goal = replace(goal, keep=question.keep)
        if question.observed is None:
            return self.plan(goal)
        for treatment in goal.treatments:
            self._require_discrete(treatment)
        is_binary = [len(self.table[x].levels) for x in goal.treatments] == [2]
        try:
            return self.plan(replace(goal, among_observed=True))
        except (NotIdentifiableError, NotEstimableError):
            if is_binary:  # then E[Y(0) 1{X=1}] = E[Y(0)] - E[Y 1{X=0}]
                return self.plan(goal)
            raise

    def _require_rows(self, question: Question) -> None:
        needed = {(x, regime[x]) for regime in question.regimes for x in self.effective}
        for treatment, level in sorted(needed, key=str):
            self._require_enough({treatment: level}, question.focus)
        if question.observed is not None:
            self._require_enough(question.observed, question.focus)

    def _require_enough(self, cell: Regime, focus: Array | None) -> None:
        count = self.observations.n_units(self.follows(cell) & (True if focus is None else focus))
        if count < min(self.n_folds, 10):
            units = "rows" if self.observations.clusters is None else "groups"
            where = "" if focus is None else " of the target population"
            raise NotEstimableError(
                f"{describe_cell(self.table, cell)} occurs in only {count:.0f} {units}{where}, too "
                f"few to stratify {self.n_folds} folds. Merge that level with another."
            )

    def _scores(
        self, fit: CrossFit, plans: Sequence[Plan], question: Question, overlap: list[Overlap]
    ) -> Scores:
        source, observed = fit.sample.source, question.observed
        focus = np.ones(len(source), bool) if question.focus is None else question.focus[source]
        presence = (
            np.ones(len(source), bool) if observed is None else self.follows(observed, source)
        )
        natural: Regime = {Natural(x): level for x, level in (observed or {}).items()}
        requests = {
            (k, plan): Request(plan, {**regime, **natural}, question.shares or {})
            for (k, regime), plan in product(enumerate(question.regimes), plans)
            if regime != observed  # those units' outcomes under that regime were observed
        }
        results = dict(zip(requests, fit.scores(list(requests.values()), focus), strict=True))
        columns = []
        for k, plan in product(range(len(question.regimes)), plans):
            if (k, plan) not in results:
                values = self._seen(fit, plan) * presence[:, None]
            else:
                values = results[k, plan].values
                overlap += results[k, plan].overlap
                if observed is not None and not plan.goal.among_observed:
                    values = values - self._seen(fit, plan) * ~presence[:, None]
            columns.append(_in_users_units(fit, plan, values, presence) * focus[:, None])
        sample = fit.sample
        units = Units(sample.counts, sample.weights, sample.clusters)
        return Scores(np.hstack(columns), 1.0 * (presence & focus), units)

    def _seen(self, fit: CrossFit, plan: Plan) -> Array:
        """Each row's own outcome, laid out as the plan's scores are."""
        sample, axes = fit.sample, plan.circuit[-1].axes
        if plan.goal.law:
            shape = [plan.size(outcome) for outcome in axes]
            cells = np.ravel_multi_index([sample.data(outcome) for outcome in axes], shape)
            return 1.0 * (cells[:, None] == np.arange(np.prod(shape)))
        outcome = plan.goal.mean_of
        return fit.scale(outcome).apply(self.table[outcome].values_at(sample.source))[:, None]

    def _outputs(self, plan: Plan) -> list[Output]:
        if plan.goal.law:
            axes = plan.circuit[-1].axes
            outputs = []
            for codes in np.ndindex(*map(plan.size, axes)):
                cell = dict(zip(axes, codes, strict=True))
                values = tuple(self.table[y].levels[cell[y]] for y in plan.goal.outcomes)
                outputs.append(Output(f"P({describe_cell(self.table, cell)})", (0.0, 1.0), values))
            return outputs
        column = self.table[plan.goal.mean_of]
        if len(column.levels) == 2 and column.numbers is None:
            return [Output(f"P({describe_cell(self.table, {column.name: 1})})", (0.0, 1.0))]
        if not column.is_numeric:
            raise NotEstimableError(f"The outcome {column.name!r} is always {column.levels[0]!r}.")
        if len(column.levels) == 2 and column.numbers is not None:
            return [Output(str(column.name), (column.numbers[0], column.numbers[1]))]
        return [Output(str(column.name))]


def _in_users_units(fit: CrossFit, plan: Plan, values: Array, presence: Array) -> Array:
    if not plan.goal.law:
        scale = fit.scale(plan.goal.mean_of)
        return scale.unit * values + scale.centre * presence[:, None]
    # Cells are fitted one by one, so their total is 1 only up to noise: spread the excess.
    shares = fit.sample.mass @ values
    return values - np.outer(values.sum(axis=1) - presence, shares / shares.sum())
