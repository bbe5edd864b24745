"""What rows stand for: counts of identical rows, survey weights and clusters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array

ROW_OPTIONS = ("sample_weight", "freq_weight", "groups")


@dataclass(frozen=True, eq=False)
class Units:
    """Row i counts as ``counts[i]`` rows, each of weight ``weights[i]``, in ``clusters[i]``."""

    counts: Array
    weights: Array
    clusters: Array | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, given: Mapping[str, Any]) -> Units:
        """``given`` holds the ROW_OPTIONS, each as a column name or as values."""
        weights, counts = (_weights(frame, name, given.get(name)) for name in ROW_OPTIONS[:2])
        if not is_all_ones(counts) and np.any(counts != np.round(counts)):
            raise ValueError("freq_weight must hold whole numbers; use sample_weight for others.")
        if given.get("groups") is None:
            return cls(counts, weights)
        clusters = pd.factorize(row_values(frame, "groups", given["groups"]), sort=True)[0]
        if (clusters < 0).any():
            raise ValueError(f"groups is missing in {(clusters < 0).sum()} rows.")
        return cls(counts, weights, clusters)

    @cached_property
    def n_rows(self) -> float:
        return float(len(self.counts) if is_all_ones(self.counts) else self.counts.sum())

    @cached_property
    def mass(self) -> Array:
        """Each row's share of the population."""
        mass = self.counts * self.weights
        return mass / mass.sum()

    @property
    def unsigned(self) -> Units:
        """What the rows count for where a weight cannot be negative."""
        return self

    def pooled(self, values: Array) -> Array:
        """Each row's values, or the weighted mean of those of all rows that are the same unit."""
        return values

    def products(self, values: Array) -> Array:
        """The covariance of the columns' means, if their values are independent and centred."""
        scaled = values * (self.mass / np.sqrt(self.counts))[:, None]
        return scaled.T @ scaled

    def take(self, rows: Array) -> Units:
        counts, weights = (
            ones(len(rows)) if is_all_ones(values) else values[rows]
            for values in (self.counts, self.weights)
        )
        return Units(counts, weights, None if self.clusters is None else self.clusters[rows])

    def n_independent(self, rows: Array) -> float:
        """How many rows, or clusters, the marked rows hold."""
        if self.clusters is not None:
            return float(np.count_nonzero(np.bincount(self.clusters, rows * self.counts)))
        return float(self.counts @ rows)

    def resampled(self, rng: np.random.Generator, fraction: float) -> Units:
        """A bootstrap draw. Copies of a row or cluster stay together, so they share a fold."""
        if self.clusters is None and not is_all_ones(self.counts):
            drawn = rng.multinomial(round(fraction * self.n_rows), self.counts / self.n_rows)
            return replace(self, counts=drawn.astype(float))
        clusters = np.arange(len(self.counts)) if self.clusters is None else self.clusters
        ids, clusters = np.unique(clusters, return_inverse=True)
        draws = rng.integers(len(ids), size=round(fraction * len(ids)))
        copies = np.bincount(draws, minlength=len(ids))[clusters]
        return replace(self, counts=copies * self.counts, clusters=clusters)


def ones(n: int) -> Array:
    """They take no memory, however long the table."""
    return np.broadcast_to(1.0, n)


def is_all_ones(values: Array) -> bool:
    return bool(values[:1].all() and np.all(values[: None if values.strides[0] else 1] == 1))


def row_values(frame: pd.DataFrame, option: str, given: Any) -> pd.Series:
    """A column by name, a Series by its index, or an array by position."""
    if np.ndim(given) == 0:
        if given not in frame.columns:
            raise ValueError(f"{option} names {given!r}, which is not a column of the data.")
        return frame[given]
    if isinstance(given, pd.Series) and not given.index.equals(frame.index):
        if not (given.index.is_unique and frame.index.isin(given.index).all()):
            raise ValueError(
                f"The index of {option} does not match the data's. Put the values in a column "
                "and give its name, or give an array in the order of the rows."
            )
        return given.reindex(frame.index)
    if np.ndim(given) != 1 or len(given) != len(frame):
        raise ValueError(
            f"{option} must have one value for each of the {len(frame)} rows, "
            f"but has the shape {np.shape(given)}."
        )
    return pd.Series(given.array if isinstance(given, pd.Series) else given, frame.index, copy=True)


def _weights(frame: pd.DataFrame, option: str, given: Any) -> Array:
    if given is None:
        return ones(len(frame))
    numbers = pd.to_numeric(row_values(frame, option, given), errors="coerce")
    values = numbers.to_numpy(dtype=float, na_value=np.nan, copy=True)
    invalid = np.count_nonzero(~(np.isfinite(values) & (values >= 0)))
    if invalid:
        raise ValueError(f"{option} must be finite and not negative, but {invalid} rows are not.")
    return values
