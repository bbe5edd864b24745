"""The row-level result of one split, from which every reading is computed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..data.units import Units
from .estimates import Estimates, linear_bounds

# A gap's share of the population, times the root of the arm's effective size: from where none of
# its allowance counts to where all does. In a smaller gap, extrapolation errs little beside noise.
_GRADUAL_GAP, _ABRUPT_GAP = (1.7, 3.0), (0.35, 0.7)
_MANY_ROWS = 50  # in an arm, from which the normal quantile serves


@dataclass(frozen=True)
class Allowance:
    """How far the truth may lie from the scores of rows that have no counterpart.

    Such errors do not average out. A thin tail also leaves a gap, by luck, so a gap counts by its
    size, and sooner if it is abrupt.
    """

    bounds: Array  # below, above, and the part of that width from abrupt gaps × rows × columns
    span: Array  # of each column's outcome
    clustering: Array  # rows that are worth one independent row

    @classmethod
    def in_full(cls, bounds: Array) -> Allowance:
        ones = np.ones(bounds.shape[-1])
        return cls(np.concatenate([bounds, np.diff(bounds, axis=0)]), 0 * ones, ones)


@dataclass(frozen=True)
class Influence:
    """Each column estimates the mean of ``scores`` over the mean of ``presence``."""

    scores: Array
    presence: Array  # each row's weight in the population
    units: Units
    weights: Array  # the Riesz weight on each row's outcome
    allowance: Allowance | None = None
    outside: Array | float = 0.0  # covariance from another sample, such as a target table
    suspected: Array | None = None  # biases × columns, whose squares add to the covariance

    @classmethod
    def side_by_side(cls, parts: Sequence[Influence]) -> Influence:
        """The columns of several results on the same rows, without their allowances."""
        scores, weights = (
            np.hstack([getattr(p, name) for p in parts]) for name in ("scores", "weights")
        )
        return cls(scores, parts[0].presence, parts[0].units, weights)

    @cached_property
    def size(self) -> float:
        return float(self.units.mass @ self.presence)

    @cached_property
    def value(self) -> Array:
        # Column by column, so that equal columns give equal sums.
        sums = [self.units.mass @ np.ascontiguousarray(column) for column in self.scores.T]
        return np.array(sums) / self.size

    @property
    def function(self) -> Array:
        """The influence function at each row."""
        return (self.scores - np.outer(self.presence, self.value)) / self.size

    def times(self, factor: Array) -> Influence:
        """In the population that weights rows by ``factor``. A mask gives a subgroup."""
        by_row, allowance = factor[:, None], self.allowance
        if allowance is not None:
            allowance = replace(allowance, bounds=allowance.bounds * np.abs(by_row))
        scores, weights = self.scores * by_row, self.weights * by_row
        presence = self.presence * factor
        return Influence(scores, presence, self.units, weights, allowance, 0.0, self.suspected)

    def linear(self, matrix: Array) -> Influence:
        bias = self.row_bias
        allowance = None if bias is None else Allowance.in_full(linear_bounds(bias, matrix))
        outside = matrix @ (self.outside * np.ones((matrix.shape[1],) * 2)) @ matrix.T
        scores, weights = self.scores @ matrix.T, self.weights @ matrix.T
        suspected = None if self.suspected is None else self.suspected @ matrix.T
        return Influence(scores, self.presence, self.units, weights, allowance, outside, suspected)

    @cached_property
    def _weight_products(self) -> Array:
        """The covariance that the columns would have if outcomes had a variance of 1."""
        return self.units.products(self.weights / self.size)

    @cached_property
    def _counted(self) -> Array:
        """The share of each column's allowance that is beyond luck."""
        assert self.allowance is not None
        low, high, abrupt = self.units.mass @ self.allowance.bounds / self.size
        scale = np.sqrt(self._weight_products.diagonal() * self.allowance.clustering)
        scale = np.maximum(self.allowance.span * scale, 1e-200)
        by_abruptness = np.interp(abrupt / scale, _ABRUPT_GAP, (0, 1)) * abrupt
        by_size = np.interp((high - low) / scale, _GRADUAL_GAP, (0, 1))
        return np.maximum(by_size, by_abruptness / np.maximum(high - low, 1e-300))

    @property
    def row_bias(self) -> Array | None:
        return None if self.allowance is None else self.allowance.bounds[:2] * self._counted

    def covariance(self, function: Array) -> Array:
        """Of the means of any influence functions on these rows."""
        if self.units.clusters is None:
            return self.units.products(function)
        sums = np.array([self._by_cluster(column) for column in function.T])
        # A cluster pulls the mean toward itself by its share, which hides some of its noise.
        sums /= np.sqrt(np.maximum(1 - self._cluster_shares(self.presence), 0.01))
        return sums @ sums.T

    def _by_cluster(self, values: Array) -> Array:
        assert self.units.clusters is not None
        return np.bincount(self.units.clusters, self.units.mass * values)

    def _cluster_shares(self, values: Array) -> Array:
        totals = self._by_cluster(np.abs(values))
        return totals / max(totals.sum(), 1e-300)

    @property
    def degrees_of_freedom(self) -> float:
        """By the effective number of clusters or rows, in all and in the thinnest arm."""
        if self.units.clusters is None:
            totals = np.abs(self.units.mass) @ np.abs(self.weights) / self.size
            squares = self._weight_products.diagonal()
            rows = np.min(totals[squares > 0] ** 2 / squares[squares > 0], initial=np.inf)
            return float(max(2 * (rows - 1), 1)) if rows < _MANY_ROWS else np.inf
        shares = map(self._cluster_shares, (self.presence, *self.weights.T))
        everyone, *arms = (1 / (share @ share) if share.any() else np.inf for share in shares)
        return float(max(min(everyone - 1, 2 * (min(arms) - 1)), 1))

    @property
    def suspicion(self) -> Array:
        """The covariance that stands for confounding which the models may have missed."""
        biases = np.zeros((1, len(self.value))) if self.suspected is None else self.suspected
        return biases.T @ biases

    def estimates(self) -> Estimates:
        bias = np.zeros((2, len(self.value)))
        if self.row_bias is not None:
            bias = self.units.mass @ self.row_bias / self.size
        covariance = self.covariance(self.function) + self.outside + self.suspicion
        freedom = self.degrees_of_freedom
        return Estimates(self.value[None], covariance[None], freedom, bias, self._weight_products)
