"""Tables with a row for each regime: the means of all levels, a dose-response curve, a law."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..errors import NotEstimableError, OverlapWarning
from ..estimands.outcomes import Law
from ..graph.admg import Node
from ..inference.contrasts import Contrast
from ..inference.means import Means
from ..inference.simultaneous import LargestStatistic
from ..interventions.dose import supported
from ..interventions.level import Level
from ..interventions.protocol import Regime, describe
from .effect import Effect
from .result import Result

_CURVE_RANGE = 0.025, 0.975  # quantiles of the treatment
_CURVE_POINTS = 25


def every_level(effect: Effect) -> Result:
    """Each level of a single treatment that the data can support; else the two asked for."""
    study, (treatment, *others) = effect.study, effect.study.query.treatments
    regimes = [{treatment: Level(k)} for k in range(len(study.table[treatment].levels))]
    if others or regimes == effect.regimes or not effect.compares_levels:
        return effect.result
    with suppress(NotEstimableError):
        return effect.ask(regimes=regimes)
    usable = []
    for regime in regimes:
        try:
            study.run(replace(effect.estimand, regimes=[regime]))
            usable.append(regime)
        except NotEstimableError as error:
            message = f"{describe(study.table, regime)} is left out. {error}"
            warnings.warn(message, OverlapWarning, stacklevel=5)
    return effect.ask(regimes=usable)


def along_doses(effect: Effect, values: Any) -> Result:
    table, (treatment, *others) = effect.study.table, effect.study.query.treatments
    if others or effect.query.mediators or not table[treatment].is_numeric:
        raise NotEstimableError(
            "A curve needs the total effect of one numeric treatment. See estimate.means."
        )
    if values is None and table[treatment].levels:
        return every_level(effect)
    if values is None:
        marginal = table.marginal(treatment)
        low, high = marginal.quantile(np.array(_CURVE_RANGE))
        values = np.linspace(low, high, _CURVE_POINTS)
        values = np.unique(values[supported(marginal, values, table.units.n_rows)])
    values = np.ravel(values).tolist()
    if not values or not all(isinstance(value, Real) for value in values):
        raise ValueError(f"A curve needs numbers as its values, not {values!r}.")
    return effect.ask(regimes=[effect.study.regime(value) for value in values])


def means_table(result: Result, level: float) -> pd.DataFrame:
    outputs = result.means.outputs
    inner = [(output.label,) for output in outputs] if len(outputs) > 1 else [()]
    return result.means.frame("mean", index_of(result, inner, ["outcome"] * len(inner[0])), level)


def contrasts_table(
    effect: Effect, levels: Result, simultaneous: bool, level: float
) -> pd.DataFrame:
    regimes, means = list(levels.program.estimand.regimes), levels.means
    control, each = regimes.index(effect.regimes[0]), np.eye(len(means.outputs))
    units, others = np.eye(len(regimes)), [k for k in range(len(regimes)) if k != control]
    gaps = means.estimates.linear(np.kron(units[others] - units[control], each))
    largest = LargestStatistic.of(gaps) if simultaneous and len(gaps.value) > 1 else None
    freedom = gaps.degrees_of_freedom
    if largest is not None:
        level = 2 * special.stdtr(freedom, max(largest.quantile(level), gaps.quantile(level))) - 1
    index = index_of(levels, [(output.label,) for output in means.outputs], ["outcome"])
    tables = []
    for k in others:
        pair = replace(means, estimates=means.estimates.linear(np.kron(units[[control, k]], each)))
        tables.append(Contrast(pair).table(index[k * len(each) :][: len(each)], level))
    table = pd.concat(tables)
    if largest is not None:
        raw = table["p_value"].to_numpy()
        adjusted = largest.p_value(-special.stdtrit(freedom, np.maximum(raw / 2, 1e-300)))
        # Far out, the draws run short, and Bonferroni's bound is close.
        table["p_value"] = np.clip(np.where(adjusted < 1e-3, 1, adjusted), raw, raw * len(raw))
    return table


def law_table(effect: Effect, levels: Result, level: float) -> pd.DataFrame:
    """``levels`` is the result for ``every_level``, from which a binary outcome's law follows."""
    query, regimes = effect.study.query, levels.program.estimand.regimes
    if effect.study.lifetimes is not None:
        raise NotEstimableError("The law of a censored time is in estimate.survival().")
    law = Law.of(query.outcomes, query.graph.order, effect.study.table)
    if len(query.outcomes) == 1 and len(law.outputs) == 2:
        low, high = effect.outputs[0].bounds
        pair = np.kron(np.eye(len(regimes)), [[-1], [1]]) / (high - low)
        estimates = levels.means.estimates.linear(
            pair, np.tile([high, -low], len(regimes)) / (high - low)
        )
    else:
        estimates = effect.ask(regimes=regimes, outcomes=[law]).means.estimates
        totals = estimates.values.reshape(-1, len(regimes), len(law.outputs)).sum(axis=2)
        estimates = replace(estimates, values=estimates.values / totals.repeat(len(law.outputs), 1))
    index = index_of(levels, [output.values for output in law.outputs], query.outcomes)
    return Means(estimates, law.outputs).frame("probability", index, level)


def index_of(result: Result, inner: Sequence[tuple[Any, ...]], names: Sequence[Node]) -> pd.Index:
    table = result.program.samples[0].table
    regimes: Sequence[Regime] = result.program.estimand.regimes
    outer = [tuple(value.label(table[x]) for x, value in regime.items()) for regime in regimes]
    tuples = [a + b for a in outer for b in inner]
    index = pd.MultiIndex.from_tuples(tuples, names=[*regimes[0], *names])
    return index if index.nlevels > 1 else index.get_level_values(0)
