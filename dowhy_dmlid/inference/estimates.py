"""Several estimates with their joint covariance, and what follows from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ..learners.base import Array


@dataclass(frozen=True)
class Units:
    """How scored rows count: as ``counts`` rows each, with ``weights``, within ``clusters``."""

    counts: Array
    weights: Array
    clusters: Array | None

    @property
    def mass(self) -> Array:
        return self.counts * self.weights

    def covariance(self, influence: Array) -> Array:
        """Of the sum over rows of mass × influence."""
        weighted = influence * self.weights[:, None]
        if self.clusters is None:
            return weighted.T @ (weighted * self.counts[:, None])
        sums = np.array([np.bincount(self.clusters, self.counts * column) for column in weighted.T])
        return sums @ sums.T * (1 + 1 / self.degrees_of_freedom)

    @property
    def degrees_of_freedom(self) -> float:
        if self.clusters is None:
            return np.inf
        return max(int(np.count_nonzero(np.bincount(self.clusters))) - 1, 1)


@dataclass(frozen=True)
class Scores:
    """Row scores from one split. Each column estimates sum(values) / sum(presence).

    Where rows lack overlap, ``doubts`` holds how far their extrapolation may be off. Such errors
    do not average out, so their mean joins the standard error.
    """

    values: Array
    presence: Array  # 1 for rows in the target population
    units: Units
    doubts: Array | None = None

    def means(self, members: Array | float = 1.0) -> tuple[Array, Array]:
        """Estimates and their covariance, within the rows that ``members`` marks."""
        present, values = self.presence * members, self.values * np.reshape(members, (-1, 1))
        size = self.units.mass @ present
        estimates = np.array([self.units.mass @ np.ascontiguousarray(v) for v in values.T]) / size
        covariance = self.units.covariance((values - np.outer(present, estimates)) / size)
        if self.doubts is not None:
            covariance += np.diag((self.units.mass * members) @ self.doubts / size) ** 2
        return estimates, covariance


def aggregate(values: Array, variances: Array, aggregation: str) -> tuple[Array, Array]:
    """Values and standard errors over splits, whose spread joins the variance."""
    average = np.median if aggregation == "median" else np.mean
    value = average(values, axis=0)
    return value, np.sqrt(average(np.maximum(variances, 0) + (values - value) ** 2, axis=0))


@dataclass(frozen=True)
class Estimates:
    """One vector of estimates for each split of the rows. Splits are aggregated last."""

    values: Array  # splits × estimates
    covariances: Array
    degrees_of_freedom: float
    aggregation: str

    @classmethod
    def of(cls, splits: Sequence[tuple[Array, Array]], units: Units, aggregation: str) -> Estimates:
        values, covariances = map(np.array, zip(*splits, strict=True))
        return cls(values, covariances, units.degrees_of_freedom, aggregation)

    def linear(self, matrix: Array, offset: Array | float = 0.0) -> Estimates:
        return self.mapped(lambda values: (matrix @ values + offset, matrix))

    def mapped(self, function: Callable[[Array], tuple[Array, Array]]) -> Estimates:
        """The delta method; ``function`` returns new values and their Jacobian."""
        values, jacobians = map(np.array, zip(*map(function, self.values), strict=True))
        covariances = jacobians @ self.covariances @ jacobians.transpose(0, 2, 1)
        return replace(self, values=values, covariances=covariances)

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
    def std_error(self) -> Array:
        return self._aggregated[1]

    def interval(self, level: float) -> tuple[Array, Array]:
        if not 0 < level < 1:
            raise ValueError(f"confidence_level must lie between 0 and 1, not {level!r}.")
        half = special.stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.std_error
        return self.value - half, self.value + half

    @property
    def p_value(self) -> Array:
        """Two-sided, against zero."""
        size, error = np.abs(self.value), self.std_error
        statistic = np.divide(size, error, out=np.where(size > 0, np.inf, 0.0), where=error != 0)
        return 2 * special.stdtr(self.degrees_of_freedom, -statistic)

    def frame(self, name: str, index: pd.Index, level: float) -> pd.DataFrame:
        low, high = self.interval(level)
        columns = {name: self.value, "std_error": self.std_error, "ci_lower": low, "ci_upper": high}
        return pd.DataFrame(columns, index=index)
