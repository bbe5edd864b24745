"""Comparing two arms. The means hold the control arm's outputs, then the treated arm's.

With many events and no allowance the delta method serves. Otherwise each contrast takes its range
over one region for the pair of means, whose edge passes through each arm's own limits (Zou and
Donner's recovery of variances). So a difference, a ratio and their p-value always agree.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import brentq

from ..arrays import Array
from ..errors import NotEstimableError
from .estimates import Estimates
from .means import Means

_ANGLES = np.linspace(0, 2 * np.pi, 721)[:, None]
_LARGEST_QUANTILE = 30.0

Link = Callable[[Array], tuple[Array, Array]]  # a scale for means, and its slope


@dataclass(frozen=True)
class Contrast:
    arms: Means

    @property
    def matrix(self) -> Array:
        return np.kron([-1, 1], np.eye(len(self.arms.outputs)))

    @cached_property
    def difference(self) -> Estimates:
        return self.arms.estimates.linear(self.matrix)

    @cached_property
    def has_few_events(self) -> Array:
        return np.logical_or(*self.arms.has_few_events.reshape(2, -1))

    def _range(self, quantile: float, scale: Callable[[Array], Array] = np.asarray) -> Array:
        """The least and the greatest of scale(treated) − scale(control) over the region."""
        arms, estimates = self.arms, self.arms.estimates
        trust = arms.trust.reshape(2, -1).min(axis=0)
        rho = trust * _correlation(estimates.covariance)
        rho += (1 - trust) * _correlation(estimates.unit_covariance)
        first = np.cos(_ANGLES) * np.ones_like(rho)
        steps = np.hstack([first, rho * first + np.sqrt(1 - rho**2) * np.sin(_ANGLES)])
        below, above = arms.reach(quantile)
        edge = estimates.value + steps * np.where(steps < 0, below, above)
        with np.errstate(divide="ignore", invalid="ignore"):
            (low0, low1), (high0, high1) = (
                np.split(scale(np.clip(edge + bias, *arms.bounds)), 2, axis=1)
                for bias in estimates.bias
            )
            return np.array([np.fmin.reduce(low1 - high0), np.fmax.reduce(high1 - low0)])

    def interval(self, level: float) -> Array:
        ends, few = self.difference.interval(level), self.has_few_events
        if few.any():
            ends = np.where(few, self._range(self.difference.quantile(level)), ends)
        widths = np.diff([output.bounds for output in self.arms.outputs]).ravel()
        return np.clip(ends, -widths, widths)

    @property
    def std_error(self) -> Array:
        """With few events, a quarter of the 95% interval's width."""
        if not self.has_few_events.any():
            return self.difference.std_error
        by_width = np.diff(self.interval(0.95), axis=0)[0] / (2 * special.ndtri(0.975))
        return np.where(self.has_few_events, by_width, self.difference.std_error)

    @cached_property
    def p_value(self) -> Array:
        found = self.difference.p_value
        for k in np.flatnonzero(self.has_few_events).tolist():

            def margin(quantile: float, k: int = k) -> float:
                low, high = self._range(quantile)[:, k]
                return float(max(low, -high))

            quantile = 0.0 if margin(1e-9) <= 0 else _LARGEST_QUANTILE
            if quantile and margin(quantile) < 0:
                quantile = brentq(margin, 1e-9, quantile, xtol=1e-9)
            found[k] = 2 * special.stdtr(self.difference.degrees_of_freedom, -quantile)
        return found

    def table(self, index: pd.Index, level: float) -> pd.DataFrame:
        low, high = self.interval(level)
        columns = {"effect": self.difference.value, "std_error": self.std_error}
        return pd.DataFrame(
            columns | {"ci_lower": low, "ci_upper": high, "p_value": self.p_value}, index
        )

    def ratio(self, index: pd.Index, level: float) -> pd.DataFrame:
        """Treated mean over control mean. A control arm with no events makes it infinite."""
        control, treated = np.split(self.arms.estimates.value, 2)
        has_one_zero = self.has_few_events & (control + treated > 0) & (control * treated == 0)
        if np.any((control * treated <= 0) & ~has_one_zero):
            raise NotEstimableError(
                "A ratio needs two means of one sign, but they are "
                f"{np.round(self.arms.estimates.value, 4)}. The difference still holds."
            )
        signs = np.tile(np.sign(control + treated), 2)
        return self._multiplicative(
            lambda v: (np.log(np.maximum(signs * v, 0)), 1 / v), index, level
        )

    def odds_ratio(self, index: pd.Index, level: float) -> pd.DataFrame:
        for output in (o for o in self.arms.outputs if not np.isfinite(o.bounds).all()):
            raise NotEstimableError(
                f"Odds need a binary or categorical outcome, unlike {output.label}."
            )
        (low, high), value = self.arms.bounds, self.arms.estimates.value
        if any((value == end).reshape(2, -1).all(axis=0).any() for end in (low, high)):
            raise NotEstimableError(
                f"Neither arm has both outcomes ({np.round(value, 4)}), so there is no odds "
                "ratio. The difference still holds."
            )

        def log_odds(v: Array) -> tuple[Array, Array]:
            return np.log((v - low) / (high - v)), (high - low) / ((v - low) * (high - v))

        return self._multiplicative(log_odds, index, level)

    def _multiplicative(self, link: Link, index: pd.Index, level: float) -> pd.DataFrame:
        def logarithm(values: Array) -> tuple[Array, Array]:
            linked, slopes = link(values)
            jacobian = np.where(self.matrix, self.matrix * slopes, 0)
            return np.diff(linked.reshape(2, -1), axis=0)[0], jacobian

        estimates = self.arms.estimates
        with np.errstate(divide="ignore", invalid="ignore"):
            logged = estimates.mapped(logarithm)
            frame = logged.frame("value", index, level).assign(p_value=logged.p_value)
            irregular = self.has_few_events | self.difference.bias.any(axis=0)
            if irregular.any():
                quantile = estimates.quantile(level)
                low, high = self._range(quantile, lambda v: link(v)[0])
                parts = logarithm(estimates.value)[0], (high - low) / (2 * quantile), low, high
                frame.loc[irregular] = np.column_stack([*parts, self.p_value])[irregular]
            errors = frame["std_error"].copy()
            frame.iloc[:, :4] = np.exp(frame.iloc[:, :4])
            return frame.assign(std_error=errors.where(np.isinf(errors), errors * frame["value"]))


def _correlation(covariance: Array) -> Array:
    """Between the arms, for each output."""
    n = len(covariance) // 2
    scale = np.sqrt(np.abs(covariance.diagonal()).reshape(2, n).prod(axis=0))
    rho = np.divide(covariance.diagonal(n), scale, out=np.zeros(n), where=scale > 0)
    return np.clip(np.round(rho, 12), -1, 1)
