"""Survival curves and the restricted mean."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import NotEstimableError
from ..inference.contrasts import Contrast
from ..survival.follow_up import Exit
from ..survival.lifetimes import Lifetimes
from ..survival.outcomes import Risk, TimeLost, by_then
from .curves import checked_points, curve_means, curve_table, spread_anchors
from .effect import Effect

_POINTS, _ANCHORS = 20, 3


def _lifetimes(effect: Effect) -> Lifetimes:
    if effect.study.lifetimes is None:
        raise NotEstimableError(
            "This needs a follow-up time as the outcome, with the options event and horizon."
        )
    return effect.study.lifetimes


def survival_table(effect: Effect, times: Any, level: float) -> pd.DataFrame:
    effect.require_orthogonal("A curve or a quantile")
    lifetimes = _lifetimes(effect)
    horizon, sample = lifetimes.follow_up.horizon, effect.study.samples[0]
    seen, exits = lifetimes.follow_up.rows(sample)
    asked = _usual_times(seen, horizon) if times is None else checked_points(times, "times")
    if asked[0] < 0 or asked[-1] > horizon:
        raise ValueError(f"times must lie from 0 to the horizon, {horizon:g}.")
    points = np.unique(np.r_[asked, horizon])
    events = np.bincount(np.searchsorted(points, seen), sample.units.mass * (exits == Exit.EVENT))
    heights = 0.999 * np.cumsum(np.r_[events, 0 * points][: len(points)])
    anchors = spread_anchors(heights, _ANCHORS)
    result = effect.ask(outcomes=[Risk.of(lifetimes, time) for time in points[anchors].tolist()])
    values = partial(lifetimes.stand_ins, payoff=partial(by_then, points))
    means = curve_means(result, heights[anchors], heights, values)
    risks = curve_table(result, means, pd.Index(points, name="time"), level)
    table = pd.DataFrame({"survival": 1 - risks["probability"], "std_error": risks["std_error"]})
    for kind in ("ci", "band"):
        table[f"{kind}_lower"] = 1 - risks[f"{kind}_upper"]
        table[f"{kind}_upper"] = 1 - risks[f"{kind}_lower"]
    return table.assign(risk=risks["probability"])[np.tile(np.isin(points, asked), 2)]


def _usual_times(seen: Array, horizon: float) -> Array:
    """All that occur if they are few, and else an even grid."""
    distinct = np.unique(np.r_[seen[np.isfinite(seen)], horizon])
    return distinct if len(distinct) <= _POINTS else np.linspace(0, horizon, _POINTS + 1)[1:]


def restricted_mean_table(effect: Effect, level: float) -> pd.DataFrame:
    outcome = TimeLost.of(_lifetimes(effect))
    lost = effect.ask(outcomes=[outcome]).means
    table = Contrast(lost).table(pd.Index([outcome.outputs[0].label], name="outcome"), level)
    control, treated = outcome.time - lost.estimates.value
    ends = {"ci_lower": -table["ci_upper"], "ci_upper": -table["ci_lower"]}
    return table.assign(effect=treated - control, **ends, control=control, treated=treated)
