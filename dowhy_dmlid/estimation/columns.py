"""The user's columns as arrays, encoded once and so alike in every fold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from pandas.api import types as dtypes

from ..errors import NotEstimableError
from ..graph.admg import Node, listing
from ..learners.base import Array, Feature
from ..planning.variables import Kind, VariableType

FEW_LEVELS = 10
_MOST_COUNTABLE_LEVELS = 1000
_ROWS_PER_COUNTABLE_LEVEL = 5
_CHOOSE = "choose control_value and treatment_value among them"
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True, eq=False)
class Column:
    """``data`` holds codes into ``levels``, or numbers if the column is continuous."""

    name: Node
    kind: Kind
    data: Array
    levels: tuple[Any, ...] = ()
    numbers: Array | None = None  # the levels as floats, if they are quantities
    n_invalid: int = 0
    declared: bool = False  # the user called it discrete, so learners see labels

    @property
    def type(self) -> VariableType:
        return VariableType(self.kind, len(self.levels))

    @property
    def is_numeric(self) -> bool:
        return not self.levels or self.numbers is not None

    @property
    def is_label(self) -> bool:
        return self.declared or not self.is_numeric

    def values_at(self, rows: Array | slice) -> Array:
        """The numbers that a mean averages. Of two labels, the second counts as 1."""
        data = self.data[rows]
        return data.astype(float, copy=False) if self.numbers is None else self.numbers[data]

    def feature(self, held: bool) -> Feature:
        return Feature(len(self.levels), None if self.declared else self.numbers, held)

    def code_of(self, value: object, advice: str = _CHOOSE) -> int:
        for code, level in enumerate(self.levels):
            if level == value or _spelled_alike(level, value):
                return code
        shown = listing(map(repr, self.levels[:20])) + (", ..." if len(self.levels) > 20 else "")
        raise ValueError(
            f"The treatment {self.name!r} never takes the value {value!r}. Its levels are {shown}: "
            f"{advice}."
        )


def _spelled_alike(level: object, value: object) -> bool:
    """The 1 of a column of text, or the 0.1 of a float32 column."""
    return str(level) == str(value) or (
        isinstance(value, float) and level == float(np.float32(value))
    )


def encode(series: pd.Series, n_units: Callable[[Array], float], declared: str | None) -> Column:
    """Type and encode a column. ``n_units`` counts the independent sightings of its codes."""
    name = series.name
    if dtypes.is_complex_dtype(series):
        raise ValueError(f"The column {name!r} holds complex numbers.")
    if dtypes.is_object_dtype(series) and dtypes.infer_dtype(series) in _NUMERIC_OBJECTS:
        series = pd.to_numeric(series)
    if declared == "continuous" or (declared is None and _holds_many_floats(series)):
        numbers = as_numbers(series)
        if numbers is None:
            raise ValueError(f"The column {name!r} is declared continuous, but is not numeric.")
        return Column(name, Kind.CONTINUOUS, numbers, n_invalid=int((~np.isfinite(numbers)).sum()))

    codes, uniques = pd.factorize(series, sort=True)
    numbers = as_numbers(pd.Series(uniques))
    invalid = codes < 0
    if len(uniques) <= FEW_LEVELS and not dtypes.is_numeric_dtype(series):
        numbers = None  # a few numbers kept as text or categories are labels
    elif numbers is not None and isinstance(series.dtype, pd.CategoricalDtype):
        declared = "discrete"
    elif numbers is not None and (np.diff(numbers) <= 0).any():
        parsed = np.append(numbers, np.nan)[codes]  # text sorts '10' before '9'
        return encode(pd.Series(parsed, name=name), n_units, declared)
    if numbers is not None and not np.isfinite(numbers).all():
        invalid |= ~np.isfinite(numbers)[codes]
    n_invalid = int(np.count_nonzero(invalid))

    if len(uniques) <= FEW_LEVELS or declared or numbers is None:
        kind = Kind.DISCRETE
    elif len(uniques) <= min(_MOST_COUNTABLE_LEVELS, n_units(codes) / _ROWS_PER_COUNTABLE_LEVEL):
        kind = Kind.COUNTABLE
    else:
        return Column(name, Kind.CONTINUOUS, numbers[codes], n_invalid=n_invalid)
    codes = codes.astype(np.int8 if len(uniques) < 128 else np.int32)
    return Column(name, kind, codes, tuple(uniques.tolist()), numbers, n_invalid, bool(declared))


def _holds_many_floats(series: pd.Series) -> bool:
    head = series.iloc[: 4 * _MOST_COUNTABLE_LEVELS]
    if not dtypes.is_float_dtype(head) or (numbers := as_numbers(head)) is None:
        return False
    numbers.sort()
    return int(np.count_nonzero(numbers[1:] > numbers[:-1])) >= _MOST_COUNTABLE_LEVELS


def as_numbers(series: pd.Series) -> Array | None:
    """Floats, with times as seconds; None if the values are not quantities."""
    if series.dtype == np.float64:
        return series.to_numpy(copy=True)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).infer_objects()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if dtypes.is_object_dtype(series) and dtypes.infer_dtype(series) in ("date", "datetime"):
        series = pd.to_datetime(series, utc=True)
    if dtypes.is_datetime64_any_dtype(series):
        series = series - pd.Timestamp(0, tz=series.dt.tz)
    if dtypes.is_timedelta64_dtype(series):
        series = series.dt.total_seconds()
    try:
        return pd.to_numeric(series).to_numpy(dtype=float, na_value=np.nan, copy=True)
    except (TypeError, ValueError):
        return None


class Columns(Protocol):
    def __getitem__(self, name: Node, /) -> Column: ...


@dataclass(eq=False)
class Table:
    """Columns of a frame, encoded when first asked for: unused ones may hold anything."""

    frame: pd.DataFrame
    n_rows: float
    declared: Mapping[Node, str]
    clusters: Array | None = None
    _encoded: dict[Node, Column] = field(default_factory=dict)

    def __getitem__(self, name: Node) -> Column:
        if name not in self._encoded:
            if name not in self.frame.columns:
                raise ValueError(f"The graph's observed node {name!r} is not a column of the data.")
            series = self.frame[name]
            if isinstance(series, pd.DataFrame):
                raise ValueError(f"The data has {series.shape[1]} columns named {name!r}.")
            self._encoded[name] = encode(series, self._n_units, self.declared.get(name))
        return self._encoded[name]

    def with_continuous(self, names: Iterable[Node]) -> Table:
        retyped = dict.fromkeys(names, "continuous")
        encoded = {name: c for name, c in self._encoded.items() if name not in retyped}
        return replace(self, declared={**self.declared, **retyped}, _encoded=encoded)

    def _n_units(self, codes: Array) -> float:
        """A value that repeats only within a cluster was seen once."""
        if self.clusters is None:
            return self.n_rows
        return len(pd.unique(self.clusters * (codes.max() + 2) + codes))

    def require_usable(self, names: Iterable[Node]) -> None:
        columns = [self[name] for name in names]
        invalid = [f"{c.name!r} ({c.n_invalid} rows)" for c in columns if c.n_invalid]
        if invalid:
            raise ValueError(
                f"Missing or infinite values in columns that the estimate needs: "
                f"{listing(invalid)}. Impute them or drop those rows."
            )
        for column in columns:
            if column.is_label and len(column.levels) > max(FEW_LEVELS, self.n_rows * 0.6):
                raise NotEstimableError(
                    f"The column {column.name!r} has {len(column.levels)} different labels in "
                    f"{self.n_rows:.0f} rows, such as {column.levels[0]!r}, so nothing can be "
                    "learned about any of them. Convert it to numbers or dates, or merge levels."
                )
