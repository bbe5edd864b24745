"""A table with what its rows stand for: counts, weights and clusters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..graph.admg import Node
from ..learners.base import Array
from .columns import Column, Table

ROW_OPTIONS = ("sample_weight", "freq_weight", "groups")


@dataclass(frozen=True, eq=False)
class Observations:
    """Each of ``counts``, ``weights`` and ``clusters`` is None or has one entry per table row."""

    table: Table
    counts: Array | None
    weights: Array | None
    clusters: Array | None
    kept: Array | None  # the user's rows that are in the table, if some had no weight

    @classmethod
    def of(
        cls, frame: pd.DataFrame, declared: Mapping[Node, str], given: Mapping[str, Any]
    ) -> Observations:
        """``given`` holds the ROW_OPTIONS, each as a column name or as values."""
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"The data must be a pandas DataFrame, not {type(frame).__name__}.")
        for name in declared:
            if name not in frame.columns:
                raise ValueError(f"variable_types names {name!r}, which is not a column.")
        weights, counts = (_weights(frame, name, given.get(name)) for name in ROW_OPTIONS[:2])
        if counts is not None and np.any(counts != np.round(counts)):
            raise ValueError("freq_weight must hold whole numbers; use sample_weight for others.")
        clusters = None
        if given.get("groups") is not None:
            clusters = pd.factorize(row_values(frame, "groups", given["groups"]), sort=True)[0]
            if (clusters < 0).any():
                raise ValueError(f"groups is missing in {(clusters < 0).sum()} rows.")

        kept = None
        for values in (weights, counts):
            if values is not None and not values.all():
                kept = values > 0 if kept is None else kept & (values > 0)
        if kept is not None:
            frame = frame[kept]
            weights, counts, clusters = (
                v if v is None else v[kept] for v in (weights, counts, clusters)
            )
        if len(frame) == 0:
            raise ValueError("The data has no rows, or none with a positive weight.")
        if weights is not None:
            weights = weights / np.average(weights, weights=counts)
        n_rows = len(frame) if counts is None else counts.sum()
        table = Table(frame.copy(deep=False), n_rows, declared, clusters)
        return cls(table, counts, weights, clusters, kept)

    @cached_property
    def size(self) -> int:
        return len(self.table.frame)

    def with_continuous(self, names: Iterable[Node]) -> Observations:
        return replace(self, table=self.table.with_continuous(names))

    def n_units(self, rows: Array) -> float:
        """How many independent observations the selected rows hold."""
        if self.counts is not None:
            rows = rows & (self.counts > 0)
        if self.clusters is not None:
            return len(np.unique(self.clusters[rows]))
        return float(np.count_nonzero(rows) if self.counts is None else self.counts[rows].sum())

    def n_units_by(self, column: Column, rows: Array) -> Array:
        """The same at each level of a column."""
        codes, size = column.data[rows], len(column.levels)
        if self.clusters is not None:
            return np.bincount(np.unique(self.clusters[rows] * size + codes) % size, minlength=size)
        return np.bincount(codes, None if self.counts is None else self.counts[rows], size)

    def mean(self, values: Array, rows: Array | slice = slice(None)) -> float:
        mass = None
        for factor in (self.counts, self.weights):
            if factor is not None:
                mass = factor[rows] if mass is None else mass * factor[rows]
        return float(np.average(values[rows], weights=mass))

    def resampled(self, rng: np.random.Generator, fraction: float = 1.0) -> Observations:
        """A bootstrap draw. Copies of a row or cluster stay together, so they share a fold."""
        if self.clusters is None and self.counts is not None:
            total = self.counts.sum()
            drawn = rng.multinomial(round(fraction * total), self.counts / total)
            return replace(self, counts=drawn.astype(float))
        clusters = np.arange(self.size) if self.clusters is None else self.clusters
        ids, clusters = np.unique(clusters, return_inverse=True)
        draws = rng.integers(len(ids), size=round(fraction * len(ids)))
        copies = np.bincount(draws, minlength=len(ids))[clusters].astype(float)
        counts = copies if self.counts is None else copies * self.counts
        return replace(self, counts=counts, clusters=clusters)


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


def _weights(frame: pd.DataFrame, option: str, given: Any) -> Array | None:
    if given is None:
        return None
    numbers = pd.to_numeric(row_values(frame, option, given), errors="coerce")
    values = numbers.to_numpy(dtype=float, na_value=np.nan, copy=True)
    invalid = np.count_nonzero(~(np.isfinite(values) & (values >= 0)))
    if invalid:
        raise ValueError(f"{option} must be finite and not negative, but {invalid} rows are not.")
    return values
