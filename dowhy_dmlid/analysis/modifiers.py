"""Effect modifiers as subgroups and as matrices, for the data and for new rows alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.columns import Column
from ..data.holes import HOLE
from ..data.quantities import numbers_of
from ..data.sample import Sample
from ..errors import NotEstimableError
from ..graph.admg import Node, listing
from ..planning.variables import Kind

_TAIL = 0.01
_FENCE = 2.0  # times the central range, beyond which a value is wild
_SLACK = 0.1  # of the range, by which a new value may pass the data


class Span(pd.Interval):
    """An interval that prints as people write one."""

    def __repr__(self) -> str:
        size = max(abs(self.left), abs(self.right)) / (self.length or np.inf)
        digits = 4 + int(np.log10(max(size / 100, 1)))  # enough to tell the ends apart
        ends = (float(f"{end:.{digits}g}") for end in (self.left, self.right))
        return " to ".join(f"{end:.12g}" for end in ends)

    __str__ = __repr__


def subgroups(
    samples: Sequence[Sample], nodes: Sequence[Node], n_quantiles: int
) -> tuple[list[Array], pd.Index]:
    """Each sample's rows' subgroups, and their labels: levels, or quantile bins of many values."""
    table = samples[0].table
    source = np.concatenate([sample.source for sample in samples])
    codes, labels = zip(
        *(_bins(table[v], n_quantiles, table.units.counts) for v in nodes), strict=True
    )
    cells, membership = np.unique(np.column_stack(codes)[source], axis=0, return_inverse=True)
    index = pd.MultiIndex.from_arrays([label[cells[:, k]] for k, label in enumerate(labels)])
    by_sample = np.split(membership.ravel(), np.cumsum(list(map(len, samples)))[:-1])
    return by_sample, index if len(nodes) > 1 else index.get_level_values(0)


def _bins(column: Column, n_quantiles: int, counts: Array) -> tuple[Array, pd.Index]:
    if column.kind is Kind.DISCRETE:
        return column.data, pd.Index(column.levels, name=column.name)
    values, places = column.values_at(), np.linspace(0, 1, n_quantiles + 1)
    how: dict[str, Any] = {}
    recorded = slice(None) if column.holes is None else ~column.holes
    if counts.min() != 1 or counts.max() != 1:
        how = {"weights": counts[recorded], "method": "inverted_cdf"}
    edges = np.unique(np.quantile(values[recorded], places, **how))
    ends = enumerate(pairwise(edges.tolist() * (1 + (len(edges) == 1))))
    labels: list[Any] = [Span(*pair, closed="right" if k else "both") for k, pair in ends]
    codes = np.searchsorted(edges[1:-1], values)
    if column.holes is not None:
        codes, labels = np.where(column.holes, len(labels), codes), [*labels, HOLE]
    index = pd.Index(labels, dtype=object)
    return codes, pd.CategoricalIndex(
        pd.Categorical.from_codes(range(len(index)), index, True), name=column.name
    )


@dataclass(frozen=True)
class Modifier:
    """A number stays one; a label becomes an indicator of each level but the first.

    The one indicator of two numbers, such as 1 and 2, could not be told from the numbers. So for
    those ``pair`` holds the numbers, which stand for it wherever features are shown or taken.
    """

    column: Column
    ends: tuple[float, float]  # of a number's values, the wild ones aside
    pair: Array | None

    @classmethod
    def of(cls, column: Column) -> Modifier:
        if column.is_label:
            pair = (
                numbers_of(pd.Index(column.levels, dtype=object))
                if len(column.levels) == 2
                else None
            )
            return cls(column, (-np.inf, np.inf), pair)
        values = column.values_at()
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
        if column.kind is not Kind.DISCRETE and low < high:
            values = values[np.abs(values - np.clip(values, low, high)) <= _FENCE * (high - low)]
        return cls(column, (values.min(), values.max()), None)

    @property
    def term_names(self) -> list[str]:
        name, levels = self.column.name, self.column.levels
        return (
            [
                f"{name}={level}".removesuffix(".0" * isinstance(level, float))
                for level in levels[1:]
            ]
            if self.column.is_label
            else [str(name)]
        )

    @property
    def feature_names(self) -> list[str]:
        return self.term_names if self.pair is None else [str(self.column.name)]

    def terms(self, values: Array) -> Array:
        """From codes of a label, or from numbers."""
        if self.column.is_label:
            return 1.0 * (values[:, None] == np.arange(1, len(self.column.levels)))
        return values[:, None]

    def terms_of_values(self, series: pd.Series) -> Array:
        column, (low, high) = self.column, self.ends
        if self.pair is not None and series.dtype.kind in "biuf":
            series = series.astype(float).map(
                lambda v: dict(zip(self.pair, column.levels, strict=True)).get(v, v)
            )
        values = column.encoded_like(series, as_number=not column.is_label)
        outside = np.abs(values - np.clip(values, low, high)) > _SLACK * (high - low)
        # The data's own wild rows are given the nearest effect that is known.
        if (
            unseen := outside & ~np.isin(values, column.values_at() if outside.any() else [])
        ).any():
            raise NotEstimableError(
                f"{column.name}={series[unseen].iloc[0]} lies outside the data, which has it from "
                f"{low:.4g} to {high:.4g}. The effect there is unknown."
            )
        return self.terms(np.where(outside, np.clip(values, low, high), values))

    def terms_of_features(self, frame: pd.DataFrame) -> Array:
        if self.pair is not None or not self.column.is_label:
            return self.terms_of_values(frame.iloc[:, 0])
        if not frame.isin([0, 1]).all(axis=None) or frame.sum(axis=1).max() > 1:
            raise ValueError(
                f"The features {listing(self.term_names)} must be indicators of a level."
            )
        return frame.to_numpy(dtype=float)


@dataclass(frozen=True)
class Modifiers:
    """The terms of a final stage. What new input holds is told by its names, width and types."""

    parts: Sequence[Modifier]

    @property
    def term_names(self) -> list[str]:
        return [name for part in self.parts for name in part.term_names]

    @property
    def feature_names(self) -> list[str]:
        return [name for part in self.parts for name in part.feature_names]

    def of_rows(self, rows: Array) -> tuple[Array, Array]:
        """The terms of the table's rows, and which of those rows have no wild value."""
        blocks, tame = [], np.ones(len(rows), dtype=bool)
        for part in self.parts:
            values = part.column.data[rows] if part.column.is_label else part.column.values_at(rows)
            tame &= (values >= part.ends[0]) & (values <= part.ends[1])
            blocks.append(part.terms(values))
        return np.hstack(blocks), tame

    def features(self, given: Any) -> pd.DataFrame:
        frame = pd.DataFrame(self.of_new(given), columns=self.feature_names)
        for part in (part for part in self.parts if part.pair is not None):
            (name,) = part.feature_names
            frame[name] = np.take(np.asarray(part.pair), frame[name].astype(int))
        return frame

    def of_new(self, given: Any) -> Array:
        nodes, names = [part.column.name for part in self.parts], self.feature_names
        if not isinstance(given, pd.DataFrame):
            given = pd.DataFrame(given).infer_objects()
            is_numeric = all(dtype.kind in "biuf" for dtype in given.dtypes)
            if given.shape[1] != len(nodes) and not (is_numeric and given.shape[1] == len(names)):
                raise ValueError(
                    f"Expected one column for each of {listing(nodes)}, not {given.shape[1]}."
                )
            given.columns = names if is_numeric and given.shape[1] == len(names) else nodes
        if set(nodes) <= set(given.columns):
            return np.hstack([part.terms_of_values(given[part.column.name]) for part in self.parts])
        if not set(names) <= set(given.columns):
            raise ValueError(f"The frame must have the columns {listing(nodes)}.")
        return np.hstack([part.terms_of_features(given[part.feature_names]) for part in self.parts])
