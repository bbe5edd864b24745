"""Several estimates with their joint covariance, and what follows from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array

_USUAL_QUANTILE = special.ndtri(0.975)


def aggregate(values: Array, variances: Array, aggregation: str) -> tuple[Array, Array]:
    """Values and standard errors over splits, whose spread joins the variance."""
    average = np.median if aggregation == "median" else np.mean
    value = average(values, axis=0)
    return value, np.sqrt(average(np.maximum(variances, 0) + (values - value) ** 2, axis=0))


def linear_bounds(bounds: Array, matrix: Array) -> Array:
    """The least and the greatest of ``matrix @ x``, for x between two ``bounds``."""
    return bounds @ np.maximum(matrix, 0).T + bounds[::-1] @ np.minimum(matrix, 0).T


@dataclass(frozen=True)
class Estimates:
    """One vector of estimates for each split of the rows. Splits are aggregated last."""

    values: Array  # splits × estimates
    covariances: Array
    degrees_of_freedom: float
    bias: Array  # the allowance below and above each estimate
    unit_covariance: Array  # if outcomes had a variance of 1: one over the effective size
    aggregation: str = "mean"

    @classmethod
    def joined(cls, splits: Iterable[Estimates], aggregation: str) -> Estimates:
        splits = list(splits)
        return cls(
            np.concatenate([split.values for split in splits]),
            np.concatenate([split.covariances for split in splits]),
            splits[0].degrees_of_freedom,
            np.mean([split.bias for split in splits], axis=0),
            np.mean([split.unit_covariance for split in splits], axis=0),
            aggregation,
        )

    def linear(self, matrix: Array, offset: Array | float = 0.0) -> Estimates:
        return self.mapped(lambda values: (matrix @ values + offset, matrix))

    def mapped(self, function: Callable[[Array], tuple[Array, Array]]) -> Estimates:
        """The delta method; ``function`` returns new values and their Jacobian."""
        values, jacobians = map(np.array, zip(*map(function, self.values), strict=True))
        slopes = jacobians.mean(axis=0)
        return replace(
            self,
            values=values,
            covariances=jacobians @ self.covariances @ jacobians.transpose(0, 2, 1),
            bias=linear_bounds(self.bias, slopes),
            unit_covariance=slopes @ self.unit_covariance @ slopes.T,
        )

    @cached_property
    def _aggregated(self) -> tuple[Array, Array]:
        return aggregate(self.values, np.diagonal(self.covariances, 0, 1, 2), self.aggregation)

    @property
    def value(self) -> Array:
        return self._aggregated[0]

    @property
    def covariance(self) -> Array:
        """Averaged over splits, since a median of matrices need not be a covariance."""
        gaps = self.values - self.value
        return self.covariances.mean(axis=0) + gaps.T @ gaps / len(gaps)

    @property
    def sampling_error(self) -> Array:
        return self._aggregated[1]

    @property
    def std_error(self) -> Array:
        """With any allowance, so that 1.96 of them on each side still hold the 95% interval."""
        return self.sampling_error + np.abs(self.bias).max(axis=0) / _USUAL_QUANTILE

    def quantile(self, level: float) -> float:
        if not 0 < level < 1:
            raise ValueError(f"confidence_level must lie between 0 and 1, not {level!r}.")
        return float(special.stdtrit(self.degrees_of_freedom, (1 + level) / 2))

    def interval(self, level: float) -> Array:
        return (
            self.value + self.bias + np.outer([-1, 1], self.quantile(level) * self.sampling_error)
        )

    @property
    def distance_from_zero(self) -> Array:
        """Of the nearest value that the allowance admits."""
        return np.abs(np.clip(0, *(self.value + self.bias)))

    @property
    def p_value(self) -> Array:
        """Two-sided, against zero."""
        size, error = self.distance_from_zero, self.sampling_error
        statistic = np.divide(size, error, out=np.where(size > 0, np.inf, 0.0), where=error != 0)
        return 2 * special.stdtr(self.degrees_of_freedom, -statistic)

    def frame(self, name: str, index: pd.Index, level: float) -> pd.DataFrame:
        low, high = self.interval(level)
        columns = {name: self.value, "std_error": self.std_error, "ci_lower": low, "ci_upper": high}
        return pd.DataFrame(columns, index=index)
