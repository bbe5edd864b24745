"""The user's columns as arrays, typed and encoded once, and so alike in every fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import NotEstimableError
from ..graph.admg import Node, listing
from ..learners.base import Feature
from ..planning.variables import Kind, VariableType
from .quantities import check_labels, numbers_of
from .sharing import shared

FEW_LEVELS = 10
_MOST_COUNTABLE_LEVELS = 1000
_ROWS_PER_COUNTABLE_LEVEL = 5
_CHOOSE = "choose control_value and treatment_value among them"


@dataclass(frozen=True, eq=False)
class Column:
    """``data`` holds codes into ``levels``, or numbers if the column is continuous.

    ``original`` holds the levels, or else the rows, in the user's dtype.
    """

    name: Node
    kind: Kind
    data: Array
    original: Any
    levels: tuple[Any, ...] = ()
    numbers: Array | None = None  # the levels as floats, if they are quantities
    n_invalid: int = 0
    declared: bool = False  # the user called it discrete, so learners see labels
    is_code: bool = False  # its values name sites, people or the like
    buckets: Array | None = None  # codes of a continuous column that was coarsened
    holes: Array | None = None  # the rows in which ``data`` only holds a place

    @property
    def type(self) -> VariableType:
        return VariableType(self.kind, len(self.levels))

    @property
    def codes(self) -> Array | None:
        """By which equal rows can be merged."""
        return self.data if self.levels else self.buckets

    @property
    def is_numeric(self) -> bool:
        return not self.levels or self.numbers is not None

    @property
    def is_label(self) -> bool:
        return self.declared or not self.is_numeric

    def values_at(self, rows: Array | slice = slice(None)) -> Array:
        """The numbers that a mean averages. Of two labels, the second counts as 1."""
        data = self.data[rows]
        return data.astype(float, copy=False) if self.numbers is None else self.numbers[data]

    def decoded(self) -> Any:
        """A copy of the rows as the user gave them."""
        if not self.levels:
            return self.original.copy()
        codes = self.data if self.holes is None else np.where(self.holes, -1, self.data)
        return self.original.take(codes, allow_fill=True)

    def as_continuous(self) -> Column:
        if not self.levels:
            return self
        numbers = self.values_at()
        if self.n_invalid:
            numbers = np.where(self.data < 0, np.nan, numbers)
        column = Column(self.name, Kind.CONTINUOUS, numbers, self.decoded())
        return replace(column, n_invalid=self.n_invalid, holes=self.holes)

    def take(self, rows: Array) -> Column:
        original = self.original if self.levels else self.original.take(rows)
        holes = None if self.holes is None else self.holes[rows]
        return replace(self, data=self.data[rows], original=original, holes=holes)

    def as_labels(self) -> Column:
        if self.levels:
            return replace(self, kind=Kind.DISCRETE, declared=True)
        column = encode(pd.Series(self.original, name=self.name), len, "discrete", is_outcome=False)
        return replace(column, data=np.maximum(column.data, 0), n_invalid=0, holes=self.holes)

    def encoded_like(self, series: pd.Series, as_number: bool = False) -> Array:
        """New values as ``data`` holds them. What is missing or was never seen is an error."""
        if self.levels and not as_number:
            code_of = {str(level): code for code, level in enumerate(self.levels)}
            code_of |= {level: code for code, level in enumerate(self.levels)}
            found = [code_of.get(v, code_of.get(str(v), np.nan)) for v in series.tolist()]
            values: Array | None = np.array(found, dtype=float)
        else:
            values = numbers_of(series)
        if values is not None and self.holes is not None and not (as_number and self.levels):
            values = np.where(series.isna(), self.data[self.holes.argmax()], values)
        if values is None or not np.isfinite(values).all():
            bad = series.tolist()[0 if values is None else np.isfinite(values).argmin()]
            raise NotEstimableError(f"{self.name}={bad!r} is missing, or unlike the data.")
        return values.astype(np.intp) if self.levels and not as_number else values

    def feature(self, held: bool) -> Feature:
        numbers = None if self.declared else self.numbers
        return Feature(len(self.levels), numbers, held, str(self.name), self.levels)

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


def encode(
    series: pd.Series, n_units: Callable[[Array], float], declared: str | None, is_outcome: bool
) -> Column:
    """Type and encode a column. ``n_units`` counts the independent observations of its codes."""
    name = series.name
    if declared == "code":
        return replace(encode(series, n_units, "discrete", is_outcome), is_code=True)
    if series.dtype.kind == "c":
        raise ValueError(f"The column {name!r} holds complex numbers.")
    if declared in (None, "continuous") and series.dtype.kind in "fmM" and _has_many(series):
        numbers = shared(series)
        return _continuous(series, np.asarray(numbers_of(series)) if numbers is None else numbers)
    try:
        codes, uniques = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise ValueError(f"The column {name!r} holds lists or dicts, not single values.") from None
    if not len(uniques):
        return _continuous(series, np.full(len(series), np.nan))

    values = uniques if uniques.dtype.kind in "biufmM" else pd.Index(uniques.tolist(), dtype=object)
    numbers, is_few = numbers_of(values), len(uniques) <= FEW_LEVELS
    is_category = isinstance(series.dtype, pd.CategoricalDtype)
    if numbers is None and declared in (None, "continuous"):
        check_labels(name, values, could_be_arms=is_few and not is_outcome and not declared)
    if numbers is None and declared == "continuous":
        raise ValueError(f"The column {name!r} is declared continuous, but is not numeric.")
    if numbers is not None and _are_long_ids(values, numbers):
        numbers = None

    # Levels are sorted, and spellings of one number are one level.
    keys = _label_ranks(uniques) if numbers is None or (is_category and is_few) else numbers
    _, first, ranks = np.unique(keys, return_index=True, return_inverse=True)
    codes = np.append(ranks, -1).astype(np.int8 if len(first) < 128 else np.int32)[codes]
    numbers = None if numbers is None else numbers[first]
    invalid = codes < 0
    if numbers is not None and not np.isfinite(numbers).all():
        invalid |= ~np.isfinite(numbers)[codes]

    kind = Kind.DISCRETE
    is_time = numbers is not None and not _are_plain_numbers(values)
    if is_few and (is_category or is_time) and declared != "continuous":
        numbers = None
    elif numbers is not None and is_category and not (is_time or declared):
        declared = "discrete"
    elif numbers is not None and (declared == "continuous" or not (is_few or declared)):
        most = min(_MOST_COUNTABLE_LEVELS, n_units(codes) / _ROWS_PER_COUNTABLE_LEVEL)
        if declared or len(first) > most:
            return _continuous(series, np.append(numbers, np.nan)[codes])
        kind = Kind.COUNTABLE
    uniques = uniques[first]
    column = Column(name, kind, codes, uniques.array, tuple(uniques.tolist()), numbers)
    return replace(column, n_invalid=int(np.count_nonzero(invalid)), declared=bool(declared))


def holds_times(column: Column) -> bool:
    return column.is_numeric and not _are_plain_numbers(pd.Index(column.original[:1]))


def _are_plain_numbers(values: pd.Index) -> bool:
    try:
        return values.dtype.kind not in "mM" and float(values[0]) is not None
    except (TypeError, ValueError):
        return False


def _are_long_ids(values: pd.Index, numbers: Array) -> bool:
    """Whole numbers that floats cannot tell apart."""
    is_long = np.abs(numbers).max() > 2**53 and all(str(v).isdigit() for v in values[:100])
    return bool(is_long and len(np.unique(numbers)) < 0.9 * len(numbers))


def _continuous(series: pd.Series, numbers: Array) -> Column:
    original = numbers if series.dtype == np.float64 else series.array.copy()
    n_invalid = int(np.count_nonzero(~np.isfinite(numbers)))
    return Column(series.name, Kind.CONTINUOUS, numbers, original, n_invalid=n_invalid)


def _has_many(series: pd.Series) -> bool:
    """Told from the first rows, which saves hashing a long column of floats."""
    head = np.sort(np.asarray(numbers_of(series.iloc[: 4 * _MOST_COUNTABLE_LEVELS])))
    return int(np.count_nonzero(head[1:] > head[:-1])) >= _MOST_COUNTABLE_LEVELS


def _label_ranks(labels: pd.Index) -> Array:
    """The order of a categorical, if someone chose it. Otherwise the alphabet's, in any case."""
    if isinstance(labels, pd.CategoricalIndex):
        categories = labels.categories
        is_default = categories.inferred_type == "string" and categories.is_monotonic_increasing
        if labels.ordered or not is_default:
            return labels.codes
    elif isinstance(labels, pd.IntervalIndex):
        return np.argsort(labels.argsort())
    keys = [(str(label).strip().casefold(), repr(label)) for label in labels]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
