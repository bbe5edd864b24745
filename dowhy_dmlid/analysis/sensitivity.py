"""The moments that omitted-variable bounds need.

An effect that is one term averages the outcome's regression over some law of its inputs. The bounds
hold for a hidden cause of the outcome and of inputs that leaves this law identified.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..errors import NotEstimableError
from ..estimation.program import Program
from ..estimation.rows import Rows, out_of_fold
from ..estimation.weights import weights_of
from ..graph.admg import Node, listing
from ..identification.formula import Index, Term, node_of, parts
from ..identification.paths import mediated_children
from ..identification.terms import split_term
from ..inference.estimates import Estimates
from ..inference.influence import Influence
from .by_row import averaged
from .effect import Effect
from .incomplete import open_study

_MOST_STRENGTH = 0.99


def bias_moments(effect: Effect) -> Estimates:
    """The effect, the outcome's residual variance, and the second moment of the weights."""
    result, splits = effect.result, []
    # The bound is in the propensities' own weights, which balancing would make look tamer.
    plain = result.plain.influences
    has_odds = effect.query.is_adjustment and all(
        effect.study.table[x].levels and value.natural is None
        for regime in effect.regimes
        for x, value in regime.items()
    )
    for nuisances, arms, own in zip(result.nuisances, result.influences, plain, strict=True):
        residuals = out_of_fold(nuisances, partial(_residuals, result.program))
        moment = (np.diff(own.weights)[:, 0] / arms.size) ** 2
        if has_odds:  # debiased, since the weight that a row would have in each arm is known
            odds = out_of_fold(nuisances, partial(_odds, result.program))
            debiased = 2 * arms.presence * odds / arms.size**2 - moment
            moment = debiased if arms.units.mass @ debiased > 0 else moment
        difference = arms.linear(effect.contrast.matrix)
        scores = np.column_stack([difference.value + difference.function, residuals**2, moment])
        moments = Influence(scores, np.ones(len(scores)), arms.units, np.ones_like(scores))
        moments = replace(moments, suspected=np.sqrt(difference.suspicion) * [1, 0, 0])
        bias = difference.estimates().bias * [1, 0, 0]
        splits.append(replace(moments.estimates(), bias=bias))
    return Estimates.joined(splits, result.options.mc_agg)


def _residuals(program: Program, rows: Rows) -> Array:
    """Of the outcome's regression that reads the most."""
    terms = (term for quantity in program.quantities for term in quantity.terms())
    last = {
        term: term.chain.steps[-1].regression for term in terms if term.chain.outcome is not None
    }
    term = max(last, key=lambda term: len(getattr(last[term], "inputs", ())))
    predicted = rows.regression(term, term.chain.steps[-1], {})
    return (rows.value(term, len(term.chain.steps), {}) - predicted) * term.outcome.scale.unit


def _odds(program: Program, rows: Rows) -> Array:
    """Summed over the arms, in the rows where the arms differ."""
    odds, control, treated = np.zeros(len(rows.positions)), *program.estimand.regimes
    for quantity in program.quantities:
        odds += quantity.plan is None
        for term in quantity.terms():
            odds += list(weights_of(rows, term))[-1].odds
    differ = sum(rows.column(x, control[x]) != rows.column(x, treated[x]) for x in control)
    return odds * (differ > 0)


def confounded(effect: Effect) -> list[Node]:
    """The nodes that the omitted confounder may share with the outcome."""
    effect.require_orthogonal("sensitivity()")
    effect.require_one_output("sensitivity()")
    if effect.population.is_learned or effect.regimes[0] == effect.regimes[1]:
        raise NotEstimableError(
            "Sensitivity bounds need two different treatment values, and a population of the "
            "data's own rows in place of 'overlap' or a target_units frame."
        )
    plan, query = effect.plans[0], effect.query
    if plan.route == "msbd" and query.effective:
        return list(query.effective)
    term: Term | None = next(part for part in parts(plan.formula) if isinstance(part, Term))
    if plan.route != "split":
        asked = query.graph, frozenset(query.treatments), frozenset(query.outcomes)
        mediated = mediated_children(*asked, plan.goal.mediators)
        assert isinstance(mediated, dict)
        term = split_term(*asked, plan.goal.keep, mediated=mediated)
    found = [] if term is None else _under_another_reading(term)
    if not found and not (query.is_adjustment and plan.route == "split"):
        raise NotEstimableError(
            "Omitted-variable bounds hold for adjustments and for the mediators of a front-door or "
            f"a mediation study, and this effect is {plan.formula_text.splitlines()[0]}. For any "
            "graph, estimand.added_confounders() tells which hidden confounders would matter."
        )
    return found or list(query.effective)


def _under_another_reading(term: Term) -> list[Node]:
    """The last nodes that are drawn with a treatment other than as the outcome reads it."""
    readings: list[dict[Node, Index]] = [{}]
    for stage in term.stages:
        indexes = (*stage.sets, *stage.pinned)
        readings.append(readings[-1] | {node_of(index): index for index in indexes})
    for stage in reversed(term.stages[:-1]):
        if stage.summed and any(readings[-1][node_of(i)] != i for i in stage.sets):
            return list(stage.summed)
    # Where the outcome does not read the treatment, its parents carry the whole effect.
    return [] if len(term.stages) < 2 or term.stages[-1].sets else list(term.stages[-2].summed)


def benchmarked(effect: Effect, nodes: Sequence[Node]) -> tuple[float, float]:
    """The strength of a confounder that adds as much as these covariates add to the others."""
    study = effect.opened
    read = {node for plan in effect.plans for node in plan.types} - study.query.affected
    for node in (node for node in nodes if node not in read):
        raise ValueError(
            f"benchmark names {node!r}, which is none of the baseline covariates that the estimate "
            f"reads: {listing(study.query.graph.sorted(read)) or 'it reads none'}."
        )
    dag = study.query.dag.copy()
    dag.remove_nodes_from(nodes)
    query = replace(
        study.query, dag=dag, observed=tuple(v for v in study.query.observed if v in dag)
    )
    study.lend(shorter := open_study(query, study.table, study.options))
    long, short = _by_row(effect), _by_row(effect.under(shorter))
    # Squared changes, since a difference of two noisy variances would often fall below zero.
    mass = effect.study.given.units.mass
    cf_y, cf_d = np.minimum(mass @ (long - short) ** 2 / (mass @ long**2), _MOST_STRENGTH).tolist()
    return cf_y, cf_d


def _by_row(effect: Effect) -> Array:
    """The residual and the weight of each row of the table."""
    result = effect.result
    residuals = (out_of_fold(own, partial(_residuals, result.program)) for own in result.nuisances)
    weights = (np.diff(own.weights)[:, 0] / own.size for own in result.plain.influences)
    splits = [np.column_stack(pair) for pair in zip(residuals, weights, strict=True)]
    return averaged(effect, splits, ["residual", "weight"]).dropna().to_numpy()


def e_values(effect: Effect, level: float) -> tuple[float, float] | None:
    """VanderWeele and Ding's, for a risk ratio and for its limit nearer 1."""
    if effect.outputs[0].bounds != (0, 1) or not effect.result.means.estimates.value.all():
        return None
    row = effect.contrast.ratio(effect.output_index, level).iloc[0]
    ratios = np.array([row["value"], np.clip(1, row["ci_lower"], row["ci_upper"])])
    ratios = np.maximum(ratios, 1 / ratios)
    point, limit = (ratios + np.sqrt(ratios * (ratios - 1))).tolist()
    return point, limit
