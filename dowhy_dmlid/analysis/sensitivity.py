"""The moments that omitted-variable bounds need, for an effect identified by adjustment."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..errors import NotEstimableError
from ..estimation.program import Program
from ..estimation.rows import Rows, out_of_fold
from ..estimation.weights import weights_of
from ..inference.estimates import Estimates
from ..inference.influence import Influence
from .effect import Effect


def bias_moments(effect: Effect) -> Estimates:
    """The effect, the outcome's residual variance, and the second moment of the weights."""
    _require_adjustment(effect)
    result, splits = effect.result, []
    # The bound is in the propensities' own weights, which balancing would make look tamer.
    plain = result.plain.influences
    for nuisances, arms, own in zip(result.nuisances, result.influences, plain, strict=True):
        residuals, odds = out_of_fold(nuisances, partial(_residuals_and_odds, result.program))
        moment = (np.diff(own.weights)[:, 0] / arms.size) ** 2
        # Debiased, where the weight that a row would have in each arm is known.
        debiased = 2 * arms.presence * odds / arms.size**2 - moment
        if (
            all(effect.study.table[x].levels for x in effect.regimes[0])
            and arms.units.mass @ debiased > 0
        ):
            moment = debiased
        difference = arms.linear(effect.contrast.matrix)
        scores = np.column_stack([difference.value + difference.function, residuals**2, moment])
        moments = Influence(scores, np.ones(len(scores)), arms.units, np.ones_like(scores))
        moments = replace(moments, suspected=np.sqrt(difference.suspicion) * [1, 0, 0])
        bias = difference.estimates().bias * [1, 0, 0]
        splits.append(replace(moments.estimates(), bias=bias))
    return Estimates.joined(splits, result.options.mc_agg)


def _residuals_and_odds(program: Program, rows: Rows) -> Array:
    """The odds are summed over the arms, in the rows where the arms differ."""
    odds, control, treated = np.zeros(len(rows.positions)), *program.estimand.regimes
    for quantity in program.quantities:
        odds += quantity.plan is None
        for _, term in quantity.cells():
            *_, last = weights_of(rows, term)
            odds += last.odds
            spec, n_steps = term.chain.steps[-1].regression, len(term.chain.steps)
            assert spec is not None
            predicted = rows.predict(program.learners.regression_key(spec, term), spec, {})
            residuals = (rows.value(term, n_steps, {}) - predicted) * term.outcome.scale.unit
    differ = sum(rows.column(x, control[x]) != rows.column(x, treated[x]) for x in control)
    return np.array([residuals, odds * (differ > 0)])


def _require_adjustment(effect: Effect) -> None:
    if effect.study.options.score != "dml":
        raise ValueError("Sensitivity bounds surround the debiased effect: use score='dml'.")
    if len(effect.outputs) > 1:
        raise NotEstimableError("Sensitivity bounds need one numeric or binary outcome.")
    plan = effect.plans[0]
    steps = plan.leaves[0].chain.steps
    is_one_step = len(plan.leaves) == 1 and sum(bool(step.sets) for step in steps) == 1
    if not (effect.study.query.is_adjustment and is_one_step and not plan.context):
        raise NotEstimableError(
            "Omitted-variable bounds hold for one back-door adjustment, and this effect is "
            f"{plan.formula_text.splitlines()[0]}. For any graph, "
            "estimand.added_confounders() tells which hidden confounders would matter."
        )
    if effect.population.is_learned or effect.regimes[0] == effect.regimes[1]:
        raise NotEstimableError(
            "Sensitivity bounds need two different treatment values, and a population of the "
            "data's own rows in place of 'overlap' or a target_units frame."
        )
