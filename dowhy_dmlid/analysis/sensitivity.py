"""The moments that omitted-variable bounds need, for an effect identified by adjustment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import NotEstimableError
from ..estimation.crossfit import CrossFit
from ..estimation.fold_scores import Request
from ..estimation.inspection import adjustment_of
from ..inference.estimates import Estimates, Scores
from ..learners.base import Array
from .answers import answer
from .effect import Effect
from .regimes import is_levels


def bias_moments(effect: Effect) -> Estimates:
    """The effect, the outcome's residual variance, and the second moment of the weights."""
    _require_adjustment(effect)
    found = answer(effect.study, effect.question(effect.regimes))
    splits = []
    for scores, fit, requests in zip(found.scores, found.fits, found.requests, strict=True):
        share = fit.sample.mass @ scores.presence
        if all(map(is_levels, effect.regimes)):
            residuals, moment = _between_levels(effect, fit, scores.presence / share)
        else:
            residuals, moment = _between_policies(fit, requests, found.arms, scores.presence)
        value = np.diff(scores.means()[0])[0]
        influence = (np.diff(scores.values)[:, 0] - scores.presence * value) / share
        values = np.column_stack([value + influence, residuals**2, moment])
        doubts = None
        if scores.doubts is not None:
            doubts = np.outer(np.hypot(*scores.doubts.T) / share, [1, 0, 0])
        splits.append(Scores(values, np.ones(len(values)), scores.units, doubts).means())
    return Estimates.of(splits, found.scores[0].units, found.aggregation)


def _require_adjustment(effect: Effect) -> None:
    query = effect.study.query
    if effect.study.options.score != "dml":
        raise ValueError("Sensitivity bounds surround the debiased effect: use score='dml'.")
    if len(effect.outputs) > 1:
        raise NotEstimableError("Sensitivity bounds need one numeric or binary outcome.")
    shifts_by_split = effect.plans[0].route != "msbd" and effect.population.observed is None
    if not query.is_adjustment or shifts_by_split:
        raise NotEstimableError(
            "Omitted-variable bounds hold for one back-door adjustment, and this effect is "
            f"{effect.plans[0].formula_text.splitlines()[0]}. For any graph, "
            "estimand.added_confounders() tells which hidden confounders would matter."
        )
    if effect.population.profile is not None or effect.regimes[0] == effect.regimes[1]:
        raise NotEstimableError(
            "Sensitivity bounds need two different treatment values, and a population of the "
            "data's own rows in place of a target_units frame."
        )


def _between_levels(effect: Effect, fit: CrossFit, focus: Array) -> tuple[Array, Array]:
    """``focus`` is each row's weight in the population. The moment's score is debiased."""
    study, population = effect.study, effect.population
    plan = study.plan(replace(study.goals()[0], keep=population.covariates))
    if plan.route != "msbd" or not set(plan.types) <= set(fit.nodes):
        raise NotEstimableError(
            "Omitted-variable bounds hold for one back-door adjustment, and the effect in this "
            "population is identified otherwise."
        )
    everyone = np.ones(len(focus), dtype=bool)
    arms = [adjustment_of(fit, Request(plan, r, everyone, everyone)) for r in effect.regimes]
    expected = focus  # given the covariates
    if population.observed is not None:
        expected = focus.max() / arms[effect.regimes.index(population.observed)].odds
    squares = (expected * (arms[1].weights - arms[0].weights)) ** 2
    moment = 2 * focus * expected * (arms[0].odds + arms[1].odds) - squares
    return arms[0].residuals, moment if fit.sample.mass @ moment > 0 else squares


def _between_policies(
    fit: CrossFit, requests: Sequence[Request], arms: Sequence[int], presence: Array
) -> tuple[Array, Array]:
    # The natural course, which has no request, weights every row by 1.
    weights = [presence * (arm not in arms) for arm in (0, 1)]
    for request, arm in zip(requests, arms, strict=True):
        adjustment = adjustment_of(fit, request)
        weights[arm] = weights[arm] + adjustment.weights * request.focus
    return adjustment.residuals, ((weights[1] - weights[0]) / (fit.sample.mass @ presence)) ** 2
