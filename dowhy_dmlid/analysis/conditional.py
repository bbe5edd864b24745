"""Effects given baseline covariates: within subgroups, or as a fitted function."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.sample import Sample
from ..errors import NotEstimableError, OverlapWarning
from ..estimands.target_table import TargetTable
from ..graph.admg import Node, listing
from ..inference.cate import Split, fit_final_stage
from ..inference.conditional_effect import ConditionalEffect
from ..inference.influence import Allowance
from ..interventions.level import Level
from ..interventions.protocol import follows
from ..planning.variables import Kind
from .effect import Effect
from .modifiers import Modifier, Modifiers, subgroups
from .result import Result

_FEWEST_UNITS_IN_AN_ARM = 5
_FEWEST_EVENTS = 10
_MOST_SUBGROUPS = 1000
_MOST_TERMS, _MOST_TERM_VALUES = 500, 200_000_000  # of a final stage; the latter is rows × terms


def _given(effect: Effect, modifiers: Sequence[Node]) -> Result:
    if not modifiers:
        raise ValueError("Name at least one effect modifier: the graph suggests none.")
    if isinstance(effect.population, TargetTable):
        raise ValueError("Conditional effects cannot be combined with a target_units frame.")
    return effect.given(modifiers)


def _fewest_in_an_arm(
    effect: Effect, sample: Sample, groups: Array, size: int, among: Array
) -> Array:
    """Independent rows, for each of ``size`` groups."""
    units, counts = sample.units, list[Array]()
    for regime in effect.regimes:
        rows = among & follows(sample, {x: regime[x] for x in effect.study.query.effective})
        if units.clusters is None:
            counts.append(np.bincount(groups[rows], units.unsigned.counts[rows], size))
        else:
            pairs = np.unique(units.clusters[rows] * size + groups[rows])
            counts.append(np.bincount(pairs % size, minlength=size))
    return np.min(counts, axis=0)


def subgroup_effects(
    effect: Effect, modifiers: Sequence[Node], n_quantiles: int, level: float
) -> pd.DataFrame:
    """The effect within each combination of the modifiers' levels or quantile bins."""
    effect = effect.including(modifiers)
    result = _given(effect, modifiers)
    sample = result.program.samples[0]
    memberships, index = subgroups(result.program.samples, modifiers, n_quantiles)
    if len(index) > _MOST_SUBGROUPS:
        raise NotEstimableError(
            f"{listing(modifiers)} make {len(index):,} subgroups, and the limit is "
            f"{_MOST_SUBGROUPS:,}. Name fewer modifiers, or merge their levels."
        )
    among = result.weightings[0].rows > 0
    present = np.unique(memberships[0][among])
    # Without rows in both arms, the result would be extrapolation.
    sizes = _fewest_in_an_arm(effect, sample, memberships[0], len(index), among)
    thin = present[sizes[present] < _FEWEST_UNITS_IN_AN_ARM]
    if len(thin):
        units = "observations" if sample.units.clusters is None else "groups"
        message = (
            f"{len(thin)} subgroup(s) of {listing(modifiers)}, such as {index[thin[0]]}, have "
            f"fewer than {_FEWEST_UNITS_IN_AN_ARM} {units} in an arm"
        )
        if len(thin) == len(present):
            raise NotEstimableError(f"All {message}. Name fewer modifiers, or use estimate.cate().")
        warnings.warn(f"{message}, and are left out.", OverlapWarning, stacklevel=4)
    frames = []
    for k in np.setdiff1d(present, thin):
        splits = zip(result.influences, memberships, strict=True)
        means = result.means_of(arms.times(groups == k) for arms, groups in splits)
        contrast = replace(effect.contrast, arms=means)
        frames.append(contrast.table(index[[k] * len(effect.outputs)], level))
    table = pd.concat(frames)
    if len(effect.outputs) > 1:
        table = table.assign(outcome=np.tile(effect.output_index, len(frames)))
        return table.set_index("outcome", append=True)
    return table


def _without_an_arm(effect: Effect, sample: Sample, modifiers: Sequence[Node]) -> Array:
    """The rows at a modifier's level in which an arm is all but empty."""
    found = np.zeros(len(sample), dtype=bool)
    for column in (sample.table[v] for v in modifiers if sample.table[v].kind is Kind.DISCRETE):
        codes = sample.data(column.name).astype(np.intp)
        sizes = _fewest_in_an_arm(effect, sample, codes, len(column.levels), codes >= 0)
        if (thin := sizes < _FEWEST_UNITS_IN_AN_ARM).any():
            cell = Level(int(thin.argmax())).describe(column)
            message = f"{cell} has under {_FEWEST_UNITS_IN_AN_ARM} observations in an arm"
            warnings.warn(f"{message}: its effect is extrapolated.", OverlapWarning, stacklevel=4)
        found |= thin[codes]
    return found


def conditional_effect(
    effect: Effect, modifiers: Sequence[Node], model_final: Any
) -> ConditionalEffect:
    """A model of the effect as a function of the modifiers."""
    effect = effect.including(modifiers)
    study = effect.study
    if effect.population.observed:
        raise ValueError(
            "cate() models the effect for all units with given covariates, so estimate with "
            "target_units='ate'. Among the treated or the controls, use conditional_effects()."
        )
    effect.require_orthogonal("cate()")
    effect.require_one_output("cate()")
    if (effect.result.means.events < _FEWEST_EVENTS).any():
        raise NotEstimableError(
            f"An arm has the worth of under {_FEWEST_EVENTS} events, too few to fit the effect as "
            "a function. conditional_effects() has intervals that allow for that."
        )
    study.query.require_baseline(frozenset(modifiers))
    study.table.require_usable(modifiers)
    features = Modifiers([Modifier.of(study.table[name]) for name in modifiers])
    most = min(_MOST_TERMS, _MOST_TERM_VALUES // len(study.table))
    if len(features.term_names) > most:
        raise NotEstimableError(
            f"{listing(modifiers)} make {len(features.term_names):,} terms, and on these rows the "
            f"limit is {most:,}. Merge levels, or name columns that describe them."
        )
    result, splits = _given(effect, modifiers), []
    span = np.ptp(study.outcomes[0].scale.extremes) * study.outcomes[0].scale.unit
    for scores, sample in zip(result.scores, result.program.samples, strict=True):
        terms, tame = features.of_rows(sample.source)
        difference = scores.influence.linear(effect.contrast.matrix)
        if (unknown := _without_an_arm(effect, sample, modifiers)).any():
            anything = np.multiply.outer([-span, span], unknown * difference.presence)[..., None]
            known = 0 if difference.row_bias is None else difference.row_bias * ~unknown[:, None]
            difference = replace(difference, allowance=Allowance.in_full(anything + known))
        splits.append(Split(difference.times(tame), np.diff(scores.row_plug_in)[:, 0], terms))
    final = fit_final_stage(splits, features, model_final, study.options)
    (x, *others), names = (
        study.query.treatments,
        (effect.describe_regime(1), effect.outputs[0].label),
    )
    arms = [
        effect.describe_regime(k) if others else regime[x].label(study.table[x])
        for k, regime in enumerate(effect.regimes)
    ]
    return ConditionalEffect(final, features, arms, names)
