"""Effect modifiers as subgroups and as matrices, for the data and for new rows alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..errors import NotEstimableError
from ..estimation.columns import Column, as_numbers
from ..graph.admg import Node, listing
from ..learners.base import Array
from ..planning.variables import Kind

_BINNED_PREFIX = "__categorical__"  # DoWhy's name for a binned modifier
_MOST_SATURATED_CELLS = 64


def subgroups(
    columns: Sequence[Column], n_quantiles: int, mass: Array | None
) -> tuple[Array, pd.Index]:
    """Each row's subgroup, and their labels: levels, or quantile bins of a column with many."""
    codes, labels = zip(*(_bins(column, n_quantiles, mass) for column in columns), strict=True)
    cells, membership = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    index = pd.MultiIndex.from_arrays([label[cells[:, k]] for k, label in enumerate(labels)])
    return membership.ravel(), index if len(columns) > 1 else index.get_level_values(0)


def _bins(column: Column, n_quantiles: int, mass: Array | None) -> tuple[Array, pd.Index]:
    if column.kind is Kind.DISCRETE:
        return column.data, pd.Index(column.levels, name=column.name)
    values = column.values_at(slice(None))
    method: Any = "linear" if mass is None else "inverted_cdf"
    edges = np.unique(
        np.quantile(values, np.linspace(0, 1, n_quantiles + 1), weights=mass, method=method)
    )
    bins = pd.cut(values, edges, include_lowest=True)
    return bins.codes, pd.CategoricalIndex(bins.categories, name=f"{_BINNED_PREFIX}{column.name}")


@dataclass(frozen=True)
class Modifiers:
    """Numbers stay numbers; a label becomes an indicator of each level but the first."""

    columns: Sequence[Column]

    @property
    def nodes(self) -> list[Node]:
        return [column.name for column in self.columns]

    @property
    def feature_names(self) -> list[str]:
        names = []
        for column in self.columns:
            levels = [f"{column.name}={level}" for level in column.levels[1:]]
            names += levels if column.is_label else [str(column.name)]
        return names

    def of_rows(self, rows: Array) -> Array:
        return self._matrix(
            [c.data[rows] if c.is_label else c.values_at(rows) for c in self.columns]
        )

    def of_new(self, given: Any) -> Array:
        """From a DataFrame with the modifiers' names, or an array of the modifiers or features."""
        if isinstance(given, pd.DataFrame) and set(self.nodes) <= set(given.columns):
            given = given[self.nodes]
        elif isinstance(given, pd.DataFrame) and list(given.columns) != self.feature_names:
            raise ValueError(f"The frame must have the columns {listing(self.nodes)}.")
        frame = pd.DataFrame(given)
        is_encoded = all(map(pd.api.types.is_float_dtype, frame.dtypes)) and any(
            c.is_label for c in self.columns
        )
        if (
            is_encoded
            and frame.shape[1] == len(self.feature_names)
            and not self._holds_levels(frame)
        ):
            return frame.to_numpy()
        if frame.shape[1] != len(self.columns):
            raise ValueError(
                f"Expected one column for each of {listing(self.nodes)}, not {frame.shape[1]}."
            )
        return self._matrix([_encoded(c, frame.iloc[:, k]) for k, c in enumerate(self.columns)])

    def _holds_levels(self, frame: pd.DataFrame) -> bool:
        return frame.shape[1] == len(self.columns) and all(
            frame.iloc[:, k].isin(c.levels).all() for k, c in enumerate(self.columns) if c.is_label
        )

    def _matrix(self, arrays: Sequence[Array]) -> Array:
        return np.column_stack(
            [
                values[:, None] == np.arange(1, len(column.levels)) if column.is_label else values
                for column, values in zip(self.columns, arrays, strict=True)
            ]
        ).astype(float)


def _encoded(column: Column, series: pd.Series, as_level: bool = False) -> Array:
    if as_level or column.is_label:
        code_of = {level: code for code, level in enumerate(column.levels)}
        values = series.astype(object).map(code_of).to_numpy(dtype=float)
    else:
        numbers = as_numbers(series)
        values = np.full(len(series), np.nan) if numbers is None else numbers
    invalid = ~np.isfinite(values)
    if invalid.any():
        raise NotEstimableError(
            f"{column.name}={series[invalid].tolist()[0]!r} is missing, or unlike the data."
        )
    return values


def flexible_basis(
    columns: Sequence[Column], rows: Array, profile: pd.DataFrame
) -> tuple[Array, Array]:
    """One basis on the data's ``rows`` and on the ``profile``: cells, splines and products."""
    from sklearn.preprocessing import SplineTransformer

    discrete = [column for column in columns if column.kind is Kind.DISCRETE]
    codes = [np.r_[c.data[rows], _encoded(c, profile[c.name], as_level=True)] for c in discrete]
    if codes and np.prod([float(len(c.levels)) for c in discrete]) <= _MOST_SATURATED_CELLS:
        codes = [np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()]
    blocks = [1.0 * (code[:, None] == np.unique(code)) for code in codes]
    simple = list(blocks)
    for column in (column for column in columns if column.kind is not Kind.DISCRETE):
        seen, asked = column.values_at(rows), _encoded(column, profile[column.name])
        slack = 0.1 * np.ptp(seen)
        if asked.min() < seen.min() - slack or asked.max() > seen.max() + slack:
            raise NotEstimableError(
                f"target_units has {column.name} from {asked.min():.4g} to {asked.max():.4g}, but "
                f"the data only supports {seen.min():.4g} to {seen.max():.4g}."
            )
        n_knots = int(np.clip(len(seen) ** 0.25 / len(columns) ** 0.5, 2, 12))
        knots = np.unique(np.quantile(seen, np.linspace(0.01, 0.99, n_knots)))
        knots = knots if len(knots) > 1 else np.array([seen.min(), seen.max()])
        both = np.r_[seen, asked][:, None]
        blocks.append(
            SplineTransformer(knots=knots[:, None], extrapolation="linear").fit_transform(both)
        )
        simple.append((both - seen.mean()) / seen.std())
    products = [
        (a[:, :, None] * b[:, None, :]).reshape(len(a), -1) for a, b in combinations(simple, 2)
    ]
    if sum(block.shape[1] for block in products) <= len(rows) / 50:
        blocks += products
    basis = np.hstack(blocks)
    return basis[: len(rows)], basis[len(rows) :]


def rows_like(columns: Sequence[Column], profile: pd.DataFrame) -> Array:
    """The rows within the profile's levels and ranges, by which its overlap is judged."""
    rows = np.ones(len(columns[0].data), dtype=bool)
    for column in columns:
        if column.kind is Kind.DISCRETE:
            rows &= np.isin(column.data, _encoded(column, profile[column.name], as_level=True))
        else:
            seen, asked = column.values_at(slice(None)), _encoded(column, profile[column.name])
            gaps = np.maximum(asked.min() - seen, seen - asked.max())
            rows &= gaps <= max(0, np.quantile(gaps, 0.15 ** (1 / len(columns))))
    return rows
