"""Comparing two arms. The estimates hold the control arm's outputs, then the treated arm's."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..errors import NotEstimableError
from ..learners.base import Array
from .estimates import Estimates


def difference(arms: Estimates) -> Estimates:
    return arms.linear(_contrast(arms))


def ratio(arms: Estimates, index: pd.Index, level: float) -> pd.DataFrame:
    """Treated mean over control mean. The interval is symmetric in the logarithm."""
    control, treated = np.split(arms.values, 2, axis=1)
    if np.any(control * treated <= 0):
        raise NotEstimableError(
            f"A ratio needs two means of one sign, but they are {np.round(arms.value, 4)}."
        )
    return _multiplicative(arms, lambda v: (np.log(np.abs(v)), 1 / v), index, level)


def odds_ratio(arms: Estimates, index: pd.Index, level: float) -> pd.DataFrame:
    if np.any((arms.values <= 0) | (arms.values >= 1)):
        raise NotEstimableError(
            "An odds ratio needs probabilities strictly between 0 and 1, but they are "
            f"{np.round(arms.value, 4)}."
        )
    return _multiplicative(arms, lambda p: (np.log(p / (1 - p)), 1 / (p * (1 - p))), index, level)


def _contrast(arms: Estimates) -> Array:
    identity = np.eye(arms.values.shape[1] // 2)
    return np.hstack([-identity, identity])


def _multiplicative(
    arms: Estimates,
    link: Callable[[Array], tuple[Array, Array]],
    index: pd.Index,
    level: float,
) -> pd.DataFrame:
    contrast = _contrast(arms)

    def logarithm(values: Array) -> tuple[Array, Array]:
        linked, slopes = link(values)
        return contrast @ linked, contrast * slopes

    logged = arms.mapped(logarithm)
    frame = np.exp(logged.frame("value", index, level))
    return frame.assign(std_error=frame["value"] * logged.std_error, p_value=logged.p_value)
