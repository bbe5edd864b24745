"""Effects given baseline covariates. They get their own plan: an average's scores may not do."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import NotEstimableError, OverlapWarning
from ..estimation.values import describe_cell
from ..graph.admg import Node, listing
from ..inference.cate import ConditionalEffect, fit_final_stage
from ..inference.estimates import Scores
from ..learners.base import Array
from ..planning.variables import Kind
from .answers import Answer
from .effect import Effect
from .modifiers import Modifiers, subgroups

_FEWEST_UNITS_IN_AN_ARM = 5
_MOST_SUBGROUPS = 1000


def _answer(effect: Effect, modifiers: Sequence[Node]) -> Answer:
    if not modifiers:
        raise ValueError("Name at least one effect modifier: the graph suggests none.")
    if effect.population.profile is not None:
        raise ValueError("Conditional effects cannot be combined with a target_units frame.")
    return effect.ask(effect.regimes, modifiers)


def subgroup_effects(
    effect: Effect, modifiers: Sequence[Node], n_quantiles: int, level: float
) -> pd.DataFrame:
    """The effect within each combination of the modifiers' levels or quantile bins."""
    study, population = effect.study, effect.population
    answer = _answer(effect, modifiers)
    columns = [study.table[name] for name in modifiers]
    membership, index = subgroups(columns, n_quantiles, study.observations.counts)
    if len(index) > _MOST_SUBGROUPS:
        raise NotEstimableError(
            f"{listing(modifiers)} make {len(index):,} subgroups, and the limit is "
            f"{_MOST_SUBGROUPS:,}. Name fewer modifiers, or use estimate.cate()."
        )
    in_population = np.ones(len(membership), bool) if population.rows is None else population.rows
    arms = _arms(effect)
    frames, thin = [], []
    contrast = np.kron([-1, 1], np.eye(len(answer.outputs)))
    for k in np.unique(membership[in_population]):
        rows = in_population & (membership == k)
        # Without rows in both arms, the result would be extrapolation with a tiny error bar.
        if min(study.observations.n_units(rows & arm) for arm in arms) < _FEWEST_UNITS_IN_AN_ARM:
            thin.append(index[k])
            continue
        estimates = effect.estimates(answer, rows).linear(contrast)
        frame = estimates.frame("effect", index[[k] * len(answer.outputs)], level)
        frames.append(frame.assign(p_value=estimates.p_value, outcome=effect.output_index))
    if thin:
        message = (
            f"{len(thin)} subgroup(s) of {listing(modifiers)}, such as {thin[0]}, have fewer than "
            f"{_FEWEST_UNITS_IN_AN_ARM} observations in an arm"
        )
        if not frames:
            raise NotEstimableError(f"All {message}. Name fewer modifiers, or use estimate.cate().")
        warnings.warn(f"{message}, and are left out.", OverlapWarning, stacklevel=4)
    table = pd.concat(frames)
    return (
        table.set_index("outcome", append=True)
        if len(answer.outputs) > 1
        else table.drop(columns="outcome")
    )


def _arms(effect: Effect) -> list[Array]:
    study = effect.study
    return [study.follows({x: regime[x] for x in study.effective}) for regime in effect.regimes]


def _levels_without_an_arm(effect: Effect, modifiers: Sequence[Node]) -> Array:
    """The rows at a modifier's level in which an arm is all but empty."""
    table, observations, arms = effect.study.table, effect.study.observations, _arms(effect)
    unseen = np.zeros(observations.size, dtype=bool)
    for column in (table[name] for name in modifiers if table[name].kind is Kind.DISCRETE):
        sizes = [observations.n_units_by(column, arm) for arm in arms]
        thin = np.min(sizes, axis=0) < _FEWEST_UNITS_IN_AN_ARM
        if thin.any():
            cell = describe_cell(table, {column.name: int(thin.argmax())})
            message = f"{cell} has under {_FEWEST_UNITS_IN_AN_ARM} observations in an arm"
            warnings.warn(f"{message}: its effect is extrapolated.", OverlapWarning, stacklevel=4)
        unseen |= thin[column.data]
    return unseen


def conditional_effect(
    effect: Effect, modifiers: Sequence[Node], model_final: Any
) -> ConditionalEffect:
    """A model of the effect as a function of the modifiers."""
    if effect.population.observed is not None:
        raise ValueError(
            "cate() models the effect for all units with given covariates, so estimate with "
            "target_units='ate'. Among the treated or the controls, use conditional_effects()."
        )
    if effect.study.options.score != "dml":
        raise ValueError("cate() regresses the orthogonal score, so estimate with score='dml'.")
    if len(effect.outputs) > 1:
        raise ValueError("cate() needs one numeric or binary outcome.")
    answer = _answer(effect, modifiers)
    features = Modifiers([effect.study.table[name] for name in modifiers])
    unseen = _levels_without_an_arm(effect, modifiers)
    splits = []
    for scores, sample in zip(answer.scores, answer.samples, strict=True):
        values = np.diff(scores.values)
        # There the effect is not known at all: it may be off by as much as the scores vary.
        doubts = unseen[sample.source] * values.std()
        if scores.doubts is not None:
            doubts = np.maximum(doubts, np.hypot(*scores.doubts.T))
        contrast = Scores(values, scores.presence, scores.units, doubts[:, None])
        splits.append((contrast, features.of_rows(sample.source)))
    options = effect.study.options
    return fit_final_stage(splits, features, model_final, options.mc_agg, options.random_state)
