"""One effect over another, with the interval of Fieller, and of Anderson and Rubin.

It holds each θ for which numerator − θ · denominator may be zero. So it stays honest however weak
the denominator is, and has no ends where that may be zero itself.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from ..arrays import Array
from .contrasts import Contrast
from .estimates import Estimates


def quotient(pair: Estimates) -> Estimates:
    """By the delta method."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return pair.mapped(lambda v: (v[:1] / v[1], np.array([[1, -v[0] / v[1]]]) / v[1]))


def quotient_interval(pair: Estimates, level: float) -> Array:
    quantile, value = pair.quantile(level), float(quotient(pair).value[0])
    if not pair.distance_from_zero[1] > quantile * pair.sampling_error[1]:
        return np.array([-np.inf, np.inf])

    def margin(theta: float) -> float:
        gap = pair.linear(np.array([[1, -theta]]))
        return float(gap.distance_from_zero[0] - quantile * gap.sampling_error[0])

    ends = []
    for step in np.array([-1, 1]) * float(quotient(pair).std_error[0]):
        while step and margin(value + step) <= 0:
            step *= 2
        is_open = step and margin(value) < 0
        ends.append(
            brentq(margin, value, value + step, xtol=1e-12 * abs(step)) if is_open else value
        )
    return np.array(ends)


@dataclass(frozen=True)
class WaldContrast(Contrast):
    """The contrast in the first of two outputs over that in the second, times ``scale``."""

    scale: float = 1.0

    @cached_property
    def parts(self) -> Contrast:
        return Contrast(self.arms)

    @cached_property
    def _pair(self) -> Estimates:
        """With the variance that few events call for."""
        pair = self.parts.difference
        added = np.maximum(self.parts.std_error**2 - pair.std_error**2, 0)
        # Beside a clear first stage, an arm in which nobody is treated is just one-sided.
        added[1] *= abs(pair.value[1]) < 5 * self.parts.std_error[1]
        pair = replace(pair, covariances=pair.covariances + np.diag(added))
        return pair.linear(np.diag([self.scale, 1]))

    @property
    def matrix(self) -> Array:
        top, bottom = self.parts.difference.value
        return self.scale * np.array([[1, -top / bottom]]) / bottom @ self.parts.matrix

    @cached_property
    def difference(self) -> Estimates:
        return quotient(self._pair)

    @cached_property
    def has_few_events(self) -> Array:
        """So that no resampling replaces its interval."""
        return np.ones(1, bool)

    def interval(self, level: float) -> Array:
        if np.isnan(self._pair.sampling_error).any():
            return np.full((2, 1), np.nan)
        return quotient_interval(self._pair, level)[:, None]

    @property
    def std_error(self) -> Array:
        return np.where(np.isinf(self.interval(0.95)[0]), np.inf, self.difference.std_error)

    @cached_property
    def p_value(self) -> Array:
        """It agrees with the interval, which excludes nothing unless the denominator is clear."""
        return self._pair.p_value.max(keepdims=True)
