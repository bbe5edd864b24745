"""Row scores, in the user's units, for a question put to a study."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import NotEstimableError, NotIdentifiableError
from ..estimation.crossfit import CrossFit, RowScores
from ..estimation.fold_scores import Request
from ..estimation.sample import Sample
from ..estimation.support import Overlap
from ..estimation.values import Assigned, Dose, Drawn, Offset, describe_cell
from ..graph.admg import NONE, Node, Nodes
from ..identification.formula import Natural
from ..inference.estimates import Estimates, Scores, Units
from ..learners.base import Array
from ..planning.circuit import Operation
from ..planning.plan import Goal, Plan
from .regimes import Regime
from .study import Study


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
    like: Array | None = None  # narrows the rows whose overlap matters, but not those scored
    joint_law: bool = False
    score: str | None = None  # in place of the option
    shares: Mapping[Operation, Array] = field(default_factory=dict)
    draws: Mapping[Node, Drawn] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """For each split, scores with a column for every regime and, within it, every output."""

    outputs: Sequence[Output]
    scores: Sequence[Scores]
    fits: Sequence[CrossFit]
    requests: Sequence[Sequence[Request]]  # for each split
    arms: Sequence[int]  # the regime that each request of a split serves
    overlap: Sequence[Overlap]
    aggregation: str
    orthogonal: bool

    @property
    def samples(self) -> list[Sample]:
        return [fit.sample for fit in self.fits]

    @property
    def plans(self) -> list[Plan]:
        return list(dict.fromkeys(request.plan for request in self.requests[0]))

    def estimates(self, splits: Sequence[tuple[Array, Array]]) -> Estimates:
        """Join each split's values and covariance. Only orthogonal scores have a covariance."""
        estimates = Estimates.of(splits, self.scores[0].units, self.aggregation)
        covariances = estimates.covariances * (1.0 if self.orthogonal else np.nan)
        values = clipped(estimates.values, self.outputs)
        return replace(estimates, values=values, covariances=covariances)


def clipped(values: Array, outputs: Sequence[Output]) -> Array:
    """Keep probabilities in their range. Along the last axis, outputs repeat in order."""
    low, high = np.resize([output.bounds for output in outputs], (values.shape[-1], 2)).T
    return np.clip(values, low, high)


@dataclass(frozen=True, eq=False)
class _Part:
    """How some ``rows`` of the table are scored. Without a plan, by their own outcomes."""

    plan: Plan | None
    regime: Regime
    rows: Array | None


def answer(study: Study, question: Question) -> Answer:
    study.require_baseline(question.keep)
    score = question.score or study.options.score
    goals = study.goals(question.joint_law)
    columns = [
        (goal, list(_parts(study, question, goal, regime)))
        for regime in question.regimes
        for goal in goals
    ]
    parts = [part for _, found in columns for part in found if part.plan is not None]
    population = question.focus if question.like is None else question.like
    for part in parts:
        _require_rows(study, population, part, score)
    if question.observed is not None:
        _require_enough(study, question.observed, question.focus)
    plans = [part.plan for part in parts if part.plan is not None]
    fits = study.fits(plans, question.keep.union(question.observed or ()))

    natural: Regime = {Natural(x): level for x, level in (question.observed or {}).items()}
    scores, overlap, asked = [], [], []
    for fit in fits:
        requests = [
            Request(
                plan,
                {**part.regime, **{Natural(x): Offset(0) for x in plan.goal.shifted}, **natural},
                _selected(part.rows, fit.sample) & _selected(question.like, fit.sample),
                _selected(population, fit.sample),
                score,
                question.shares,
                question.draws,
            )
            for part, plan in zip(parts, plans, strict=True)
        ]
        results = dict(zip(parts, fit.scores(requests), strict=True))
        scores.append(_scores(study, question, fit, columns, results))
        overlap += [record for result in results.values() for record in result.overlap]
        asked.append(requests)
    outputs = [output for goal in goals for output in _outputs(study, goal)]
    arms = [k // len(goals) for k, (_, found) in enumerate(columns) for p in found if p in parts]
    return Answer(outputs, scores, fits, asked, arms, overlap, study.options.mc_agg, score == "dml")


def _selected(rows: Array | None, sample: Sample) -> Array:
    return np.ones(len(sample.source), dtype=bool) if rows is None else rows[sample.source]


def _parts(study: Study, question: Question, goal: Goal, regime: Regime) -> Iterator[_Part]:
    goal, focus = replace(goal, keep=question.keep), question.focus
    rules = {x: value for x, value in regime.items() if isinstance(value, Assigned)}
    inputs = NONE.union(*(rule.inputs for rule in rules.values())).difference(regime)
    if regime == question.observed:
        yield _Part(None, regime, focus)
    elif question.observed is not None:
        yield _Part(_plan_among_observed(study, goal), regime, focus)
    elif any(isinstance(value, Offset) for value in regime.values()):
        shifted = frozenset(x for x, value in regime.items() if value != Offset(0))
        moves = shifted & study.query.graph.ancestors(goal.outcomes)
        yield _Part(study.plan(replace(goal, shifted=moves)) if moves else None, regime, focus)
    elif inputs & study.query.affected:
        reads = tuple((x, frozenset(rule.inputs)) for x, rule in rules.items())
        yield _Part(study.plan(replace(goal, reads=reads)), regime, focus)
    elif rules:
        # A baseline rule is a constant within each subgroup that it treats alike.
        plan = study.plan(replace(goal, keep=goal.keep | inputs))
        codes = np.column_stack([rule.codes for rule in rules.values()])
        for levels in np.unique(codes if focus is None else codes[focus], axis=0).tolist():
            rows = (codes == levels).all(axis=1) & (True if focus is None else focus)
            yield _Part(plan, {**regime, **dict(zip(rules, levels, strict=True))}, rows)
    else:
        yield _Part(study.plan(goal), regime, focus)


def _plan_among_observed(study: Study, goal: Goal) -> Plan:
    try:
        return study.plan(replace(goal, among_observed=True))
    except (NotIdentifiableError, NotEstimableError):
        if [len(study.table[x].levels) for x in goal.treatments] == [2]:
            return study.plan(goal)  # then E[Y(0) 1{X=1}] = E[Y(0)] - E[Y 1{X=0}]
        raise


def _require_rows(study: Study, population: Array | None, part: _Part, score: str) -> None:
    for x in study.effective:
        value = part.regime[x]
        if isinstance(value, Dose) and score == "ipw":
            raise NotEstimableError(
                f"No row has exactly one dose of {x!r}, so there is nothing for the score 'ipw' to "
                "weight. What can work: the scores 'dml' and 'regression', or a Shift."
            )
        if isinstance(value, int | Assigned):
            _require_enough(study, {x: value}, population)


def _require_enough(study: Study, cell: Regime, focus: Array | None) -> None:
    follows = study.follows(cell)
    count = study.observations.n_units(follows if focus is None else follows & focus)
    if count < min(study.n_folds, 10):
        units = "rows" if study.observations.clusters is None else "groups"
        where = "" if focus is None else " of the target population"
        raise NotEstimableError(
            f"{describe_cell(study.table, cell)} occurs in only {count:.0f} {units}{where}, too "
            f"few to stratify {study.n_folds} folds. Merge that level with another."
        )


def _scores(
    study: Study,
    question: Question,
    fit: CrossFit,
    columns: Sequence[tuple[Goal, Sequence[_Part]]],
    results: Mapping[_Part, RowScores],
) -> Scores:
    sample, observed = fit.sample, question.observed
    presence = _selected(None if observed is None else study.follows(observed), sample)
    values, doubts = [], []
    for goal, parts in columns:
        total = doubt = np.zeros((len(presence), 1))
        for part in parts:
            rows = _selected(part.rows, sample)[:, None]
            if part.plan is None:
                found = _seen(study, fit, goal) * presence[:, None]
            else:
                found, doubt = results[part].values, doubt + results[part].doubts * rows
                if observed is not None and not part.plan.goal.among_observed:
                    found = found - _seen(study, fit, goal) * ~presence[:, None]
            total = total + _in_users_units(fit, goal, found, presence) * rows
        unit = 1.0 if goal.law else abs(fit.shared.scales[goal.mean_of].unit)
        values.append(total)
        doubts.append(np.broadcast_to(doubt * unit, total.shape))
    return Scores(
        np.hstack(values),
        1.0 * (presence & _selected(question.focus, sample)),
        Units(sample.counts, sample.weights, sample.clusters),
        np.hstack(doubts) if any(doubt.any() for doubt in doubts) else None,
    )


def _law_axes(study: Study, goal: Goal) -> dict[Node, int]:
    """The outcomes and their sizes, in the order of a plan's cells."""
    return {y: len(study.table[y].levels) for y in study.query.observed if y in goal.outcomes}


def _seen(study: Study, fit: CrossFit, goal: Goal) -> Array:
    """Each row's own outcome, laid out as a plan's scores are."""
    sample = fit.sample
    if goal.law:
        axes = _law_axes(study, goal)
        cells = np.ravel_multi_index([sample.data(y) for y in axes], list(axes.values()))
        return 1.0 * (cells[:, None] == np.arange(np.prod(list(axes.values()))))
    outcome = study.table[goal.mean_of].values_at(sample.source)
    return fit.shared.scales[goal.mean_of].apply(outcome)[:, None]


def _outputs(study: Study, goal: Goal) -> list[Output]:
    table = study.table
    if goal.law:
        axes, outputs = _law_axes(study, goal), []
        for codes in np.ndindex(*axes.values()):
            cell = dict(zip(axes, codes, strict=True))
            values = tuple(table[y].levels[cell[y]] for y in goal.outcomes)
            outputs.append(Output(f"P({describe_cell(table, cell)})", (0.0, 1.0), values))
        return outputs
    column = table[goal.mean_of]
    if len(column.levels) == 2 and column.numbers is None:
        return [Output(f"P({describe_cell(table, {column.name: 1})})", (0.0, 1.0))]
    if not column.is_numeric:
        raise NotEstimableError(f"The outcome {column.name!r} is always {column.levels[0]!r}.")
    if len(column.levels) == 2 and column.numbers is not None:
        return [Output(str(column.name), (column.numbers[0], column.numbers[1]))]
    return [Output(str(column.name))]


def _in_users_units(fit: CrossFit, goal: Goal, values: Array, presence: Array) -> Array:
    if not goal.law:
        scale = fit.shared.scales[goal.mean_of]
        return scale.unit * values + scale.centre * presence[:, None]
    # Cells are fitted one by one, so their total is 1 only up to noise: spread the excess.
    shares = fit.sample.mass @ values
    return values - np.outer(values.sum(axis=1) - presence, shares / shares.sum())
