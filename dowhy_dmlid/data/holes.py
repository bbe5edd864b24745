"""Columns with holes, made fit to plan with under the assumption that the user states."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ..errors import NotEstimableError
from ..graph.admg import Node
from ..planning.variables import Kind
from .columns import Column
from .table import Table

AT_RANDOM, AS_VALUE = "at_random", "as_value"
HOLE = "(missing)"
Assumptions = str | Mapping[Node, str | None] | None


def assumption_for(name: Node, missing: Assumptions) -> str | None:
    return missing.get(name) if isinstance(missing, Mapping) else missing


def with_holes(table: Table, missing: Assumptions, not_covariates: Collection[Node]) -> Table:
    """Holes that are values become those. The others get a placeholder, and keep their mark."""
    columns, marks = [], {}
    for name, column in table.columns.items():
        assumption = assumption_for(name, missing)
        if not (assumption and column.n_invalid and column.holes is None):
            continue
        holes = column.data < 0 if column.levels else np.isnan(column.data)
        if holes.sum() < column.n_invalid:  # infinities stay an error
            continue
        if holes.all():
            table = replace(table, unreadable={**table.unreadable, name: f"{name!r} is empty."})
        elif assumption == AT_RANDOM:
            recorded = np.sort(column.data[~holes])
            columns.append(_filled(column, holes, recorded[len(recorded) // 2]))
        elif name in not_covariates:
            raise NotEstimableError(
                f"missing='as_value' is for covariates, but {name!r} ({holes.sum()} rows missing) "
                f"is a treatment, a mediator or an outcome. Give a dict, with {name!r}: "
                "'at_random'."
            )
        elif column.kind is Kind.DISCRETE:
            columns.append(_with_a_level(column, holes))
        else:
            column = column.as_continuous()
            recorded = np.sort(column.data[~holes])
            # Off the mean by a hair, so that no recorded value ties with a hole.
            columns.append(_filled(column, holes, recorded.mean() + np.pi * 1e-7 * recorded.std()))
            marks[name] = mark_of(columns[-1])
    table = table.with_columns(columns)
    readable = {name: c for name, c in table.columns.items() if name not in table.unreadable}
    return replace(table, columns=readable, marks={**table.marks, **marks})


def _filled(column: Column, holes: np.ndarray, value: float) -> Column:
    data = np.where(holes, value, column.data).astype(column.data.dtype)
    return replace(column, data=data, n_invalid=0, holes=holes)


def _with_a_level(column: Column, holes: np.ndarray) -> Column:
    levels = (*column.levels, HOLE)
    column = replace(column, data=column.data.astype(np.int32), levels=levels, numbers=None)
    return _filled(column, holes, len(levels) - 1)


def mark_of(column: Column) -> Column:
    """An indicator of the column's holes."""
    assert column.holes is not None
    levels = np.array([0.0, 1.0])
    codes = column.holes.astype(np.int8)
    return Column(f"{column.name} is missing", Kind.DISCRETE, codes, levels, (0, 1), levels)


def unknown_columns(table: Table) -> list[Node]:
    """Those whose holes hide a value."""
    return [
        name
        for name, column in table.columns.items()
        if column.holes is not None and name not in table.marks and HOLE not in column.levels[-1:]
    ]
