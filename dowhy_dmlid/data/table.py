"""The columns that an estimate may need, as they were when it was fitted."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import fsum
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import NotEstimableError
from ..graph.admg import Node, listing
from ..planning.variables import Kind, VariableType
from .columns import FEW_LEVELS, Column, encode
from .marginal import Marginal
from .sharing import require_intact
from .units import Units, is_all_ones


@dataclass(frozen=True, eq=False)
class Table:
    """A column that cannot be read is an error only once it is needed."""

    columns: Mapping[Node, Column]
    unreadable: Mapping[Node, str]
    units: Units
    given_index: pd.Index
    kept: Array | None  # the user's rows that are in the table, if some had no weight
    has_all_codes: bool = False  # so that a simulation on it looks for no others
    stand_ins: Mapping[Node, Mapping[Any, Column]] = field(default_factory=dict)  # for thin codes
    marks: Mapping[Node, Column] = field(default_factory=dict)  # of holes that count as values
    # For treatments and outcomes, the absorbing nodes before them.
    endings: Mapping[Node, tuple[Node, ...]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        names: Iterable[Node],
        outcomes: Collection[Node],
        declared: Mapping[Node, str],
        row_options: Mapping[str, Any],
    ) -> Table:
        for name in (name for name in declared if name not in frame.columns):
            raise ValueError(f"variable_types names {name!r}, which is not a column.")
        units, kept = Units.of(frame, row_options), None
        for values in (units.counts, units.weights):
            if not is_all_ones(values) and not values.all():
                kept = (units.counts > 0) & (units.weights > 0)
        units = units if kept is None else units.take(np.flatnonzero(kept))
        if not units.n_rows:
            raise ValueError("The data has no rows, or none with a positive weight.")
        if not is_all_ones(units.weights):
            total = fsum(units.counts * units.weights)  # the same in any order of the rows
            units = replace(units, weights=units.weights / (total / units.n_rows))

        def n_units(codes: Array) -> float:
            """A value that repeats only within a cluster was seen once."""
            if units.clusters is None:
                return units.n_rows
            return len(pd.unique(units.clusters * (int(codes.max()) + 2) + codes))

        columns, unreadable, groups = {}, {}, row_options.get("groups")
        for name in names:
            try:
                series = _series(frame, name) if kept is None else _series(frame, name)[kept]
                columns[name] = encode(series, n_units, declared.get(name), name in outcomes)
                if np.isscalar(groups) and name == groups:
                    columns[name] = replace(columns[name], is_code=True)
            except ValueError as error:
                unreadable[name] = str(error)
        return cls(columns, unreadable, units, frame.index.copy(deep=True), kept)

    def __getitem__(self, name: Node) -> Column:
        if name in self.unreadable:
            raise ValueError(self.unreadable[name])
        if name in self.columns:
            require_intact(name, self.columns[name].original)
            return self.columns[name]
        derived = (
            c for columns in (self.marks, *self.stand_ins.values()) for c in columns.values()
        )
        return next(column for column in derived if column.name == name)

    def __len__(self) -> int:
        return len(self.units.counts)

    @property
    def index(self) -> pd.Index:
        return self.given_index if self.kept is None else self.given_index[self.kept]

    def frame(self, names: Iterable[Node] | None = None) -> pd.DataFrame:
        """A new frame of the columns, in the user's dtypes."""
        decoded = {
            name: self[name].decoded() for name in (self.columns if names is None else names)
        }
        return pd.DataFrame(decoded, pd.RangeIndex(len(self)), copy=False).set_axis(self.index)

    def type_of(self, name: Node) -> VariableType:
        if self[name].is_code:  # a formula never runs through its values
            stand_ins = tuple(self.stand_ins[name]) if name in self.stand_ins else None
            return VariableType(Kind.CONTINUOUS, 0, stand_ins)
        if name in self.marks:
            return replace(self[name].type, stand_ins=(name, self.marks[name].name))
        return self[name].type

    @property
    def codes(self) -> tuple[Node, ...]:
        return tuple(name for name, column in self.columns.items() if column.is_code)

    def codes_among(self, inputs: Collection[Node]) -> list[Node]:
        """Those that a model with these inputs reads, or reads the stand-ins of."""
        return [
            code
            for code in self.codes
            if any(v in inputs for v in self.stand_ins.get(code, [code]))
        ]

    def marginal(self, name: Node) -> Marginal:
        self.require_usable([name])
        counts = self.units.counts
        return Marginal(self[name].data[counts > 0], counts[counts > 0] / counts.sum(), 0)

    def with_continuous(self, names: Iterable[Node]) -> Table:
        return self.with_columns(self[name].as_continuous() for name in names)

    def with_columns(self, columns: Iterable[Column]) -> Table:
        return replace(self, columns={**self.columns, **{c.name: c for c in columns}})

    def require_valid(self, names: Iterable[Node]) -> None:
        invalid = [self[name] for name in names if self[name].n_invalid]
        for column in (c for c in invalid if np.isinf(c.values_at()).any()):
            count = np.count_nonzero(np.isinf(column.values_at()) & (column.data != -1))
            raise ValueError(
                f"Infinite values in {column.name!r} ({count} rows), which the estimate needs. "
                "Replace them with what they stand for, or with NaN if that is unknown."
            )
        if invalid:
            counts = listing(f"{c.name!r} ({c.n_invalid} rows)" for c in invalid)
            raise ValueError(
                f"Missing values in columns that the estimate needs: {counts}. Say what you "
                "assume, with the option missing in method_params. 'at_random': whether a value "
                "is missing depends only on what was recorded. 'as_value', for covariates: "
                "whoever chose the treatment saw only the record, so a hole is one more value. A "
                "dict by column mixes the two."
            )

    def _never_repeats(self, column: Column) -> bool:
        most = max(FEW_LEVELS, self.units.n_rows * 0.6)
        return column.is_label and column.name not in self.stand_ins and len(column.levels) > most

    def is_usable(self, name: Node) -> bool:
        return not (self[name].n_invalid or self._never_repeats(self[name]))

    def require_usable(self, names: Collection[Node]) -> None:
        self.require_valid(names)
        for column in filter(self._never_repeats, (self[name] for name in names)):
            raise NotEstimableError(
                f"The column {column.name!r} has {len(column.levels)} different labels in "
                f"{self.units.n_rows:.0f} rows, such as {column.levels[0]!r}, so nothing can be "
                "learned about any of them. Convert it to numbers or dates, or merge levels."
            )


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame as it is, and a polars frame or an Arrow table converted."""
    data = data.to_pandas() if hasattr(type(data), "to_pandas") else data
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"The data must be a pandas DataFrame, or have to_pandas(), unlike a "
            f"{type(data).__name__}."
        )
    return data


def _series(frame: pd.DataFrame, name: Node) -> pd.Series:
    if name not in frame.columns:
        raise ValueError(f"{name!r} is needed, but is not a column of the data.")
    series = frame[name]
    if isinstance(series, pd.DataFrame):
        raise ValueError(f"The data has {series.shape[1]} columns named {name!r}.")
    return series
