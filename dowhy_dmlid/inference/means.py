"""Means of outcomes, with intervals that stay honest when an arm has few events or none.

Residuals cannot tell the variance of an arm with two events. But the variance at any supposed mean
is known, so the limits are those of a binomial score interval on the arm's effective size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from .estimates import Estimates

_MANY_EVENTS = 50  # from which the normal interval serves
_EVENTS_TO_TRUST_RESIDUALS = 10  # at which they have half of the say on the variance


@dataclass(frozen=True)
class Output:
    """One estimated quantity: an outcome's mean, or the probability of some outcomes' values.

    An outcome that mostly sits at one ``floor`` counts as events of size E[y²] / E[y] above it.
    """

    label: str
    bounds: tuple[float, float] = (-np.inf, np.inf)
    values: tuple[Any, ...] = ()
    floor: float = 0.0
    event_size: float = np.nan


@dataclass(frozen=True)
class Means:
    """The estimates of ``outputs`` under each regime in turn."""

    estimates: Estimates
    outputs: Sequence[Output]

    def _each(self, name: str) -> Array:
        values = np.array([getattr(output, name) for output in self.outputs])
        return np.concatenate([values] * (len(self.estimates.value) // len(values))).T

    @cached_property
    def bounds(self) -> Array:
        return self._each("bounds")

    @cached_property
    def _rates(self) -> Array:
        return np.clip(
            (self.estimates.value - self._each("floor")) / self._each("event_size"), 0, 1
        )

    @cached_property
    def _rows(self) -> Array:
        """Kish's effective size."""
        return 1 / np.maximum(self.estimates.unit_covariance.diagonal(), 1e-300)

    @cached_property
    def events(self) -> Array:
        """Or non-events, if those are fewer. It is infinite for an outcome of another kind."""
        is_rate = np.isfinite(self.bounds[1]) | (self._rates < 0.5)
        return np.where(is_rate, self._rows * np.minimum(self._rates, 1 - self._rates), np.inf)

    @cached_property
    def has_few_events(self) -> Array:
        return (self.events < _MANY_EVENTS) & ~np.isnan(self.estimates.sampling_error)

    @cached_property
    def trust(self) -> Array:
        """The say that residuals have on each variance."""
        share = 1 - _EVENTS_TO_TRUST_RESIDUALS / (self.events + _EVENTS_TO_TRUST_RESIDUALS)
        return np.where(self.has_few_events, share, 1.0)

    def reach(self, quantile: float) -> Array:
        """How far sampling error may take the truth below and above each estimate."""
        error, few = self.estimates.sampling_error, self.has_few_events
        normal = np.outer([1, 1], quantile * error)
        if not few.any():
            return normal
        size, rates, rows = self._each("event_size"), self._rates, self._rows
        smoothed = (rows * rates + 0.5) / (rows + 1)
        design_effect = (error / size) ** 2 * rows / (smoothed * (1 - smoothed))
        rows = rows / np.maximum(design_effect, 1 + self.trust * (design_effect - 1))
        reaches = [side - _lower_limit(side, rows, quantile) for side in (rates, 1 - rates)]
        return np.where(few, size * np.array(reaches), normal)

    @property
    def std_error(self) -> Array:
        """With few events, a quarter of the width that sampling error gives a 95% interval."""
        estimates, usual = self.estimates, special.ndtri(0.975)
        sampling = self.reach(usual).mean(axis=0) / usual
        added = np.where(self.has_few_events, sampling - estimates.sampling_error, 0)
        return estimates.std_error + added

    def limits(self, quantile: float) -> Array:
        below, above = self.reach(quantile)
        return np.clip(self.estimates.value + self.estimates.bias + [-below, above], *self.bounds)

    def frame(self, name: str, index: pd.Index, level: float) -> pd.DataFrame:
        value, (low, high) = self.estimates.value, self.limits(self.estimates.quantile(level))
        columns = {name: value, "std_error": self.std_error, "ci_lower": low, "ci_upper": high}
        return pd.DataFrame(columns, index=index)


def _lower_limit(rate: Array, rows: Array, quantile: float) -> Array:
    """Wilson's limit, or where that is too bold, as it is for one or two events, a beta limit."""
    spread = quantile * np.sqrt(rate * (1 - rate) / rows + (quantile / rows) ** 2 / 4)
    wilson = (rate + quantile**2 / (2 * rows) - spread) / (1 + quantile**2 / rows)
    events = rate * rows
    beta = special.betaincinv(events + 0.6, rows - events + 0.4, special.ndtr(-quantile))
    return np.clip(np.minimum(wilson, beta), 0, rate)
