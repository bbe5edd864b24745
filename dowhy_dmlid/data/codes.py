"""Codes: columns that name a site, a person or a family.

A level's effect can be learned out of fold only if the level has rows in every fold. So large
levels are dealt across the folds, even when they are groups. Thin ones are *absorbed*: models see
the level's size and its means of the other columns instead (Mundlak's device, as Arkhangelsky and
Imbens use it for weighting), and whole levels are held out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import NotEstimableError
from ..graph.admg import Node
from ..planning.variables import Kind
from .columns import Column, holds_times
from .table import Table

_LARGE_LEVEL = 20  # rows, from which a level is learned by itself
_THIN_LEVEL = 4  # rows, up to which it cannot be, in whatever folds
_FEWEST_LEVELS = 25  # of a code that is not nested in groups
_LEAST_SHARED = 0.05  # of the rows, with another in their level
_NESTED = 0.2  # the share of rows whose level no other group has
_MOST_IN_ONE_ARM = 0.15  # the share of rows that a learner may extrapolate to
_MOST_COMPARED = 5  # columns, to tell copies
_MOST_INDICATORS = 12  # of another label, whose shares describe a level


@dataclass(frozen=True, eq=False)
class _Levels:
    """The values of one column, as groups of rows."""

    table: Table
    column: Column

    @cached_property
    def ids(self) -> Array:
        return np.unique(self.column.data, return_inverse=True)[1]

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.ids, self.table.units.counts)

    @cached_property
    def usual_size(self) -> float:
        """That of the median row's level."""
        return float(np.quantile(self.sizes, 0.5, weights=self.sizes, method="inverted_cdf"))

    def recorded_means(self, column: Column, values: Array) -> Array:
        """Over the rows that have the column. A level with none gets the overall mean."""
        if column.holes is None or column.name in self.table.marks:
            return self.means(values)
        shares, usual = self.means(~column.holes), np.sort(values[~column.holes]).mean()
        return usual + self.means((values - usual) * ~column.holes) / np.maximum(shares, 1e-300)

    def means(self, values: Array) -> Array:
        order = np.argsort(values, kind="stable")  # sums must not depend on the order of the rows
        totals = np.bincount(self.ids[order], (self.table.units.counts * values)[order])
        return totals / np.maximum(self.sizes, 1e-300)

    def share_constant(self, values: Array) -> float:
        """Of the rows, those in whose level ``values`` never vary."""
        example = np.empty(len(self.sizes), values.dtype)
        example[self.ids] = values
        varies = np.bincount(self.ids, values != example[self.ids]) > 0
        return float(self.sizes @ ~varies / self.sizes.sum())

    def roughness(self, values: Array) -> float:
        """As a z value, how much more neighbouring levels differ than the rows within one."""
        values = np.clip(values, *np.quantile(values, [0.01, 0.99]))
        sizes, means = np.maximum(self.sizes, 1), self.means(values)
        # Levels count alike, as they do in the gaps: a heap at zero may be quieter than the rest.
        freedoms = np.minimum(sizes - 1, _THIN_LEVEL)
        variances = self.means((values - means[self.ids]) ** 2) * sizes / np.maximum(sizes - 1, 1)
        freedom = freedoms.sum()
        within = freedoms @ variances / max(freedom, 1)
        gaps = np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
        if not within or not gaps.any():  # copies of rows, or a constant
            return 0.0
        return float(np.log(gaps.mean() / within) / np.sqrt(3 / len(gaps) + 2 / max(freedom, 1)))

    def look_like_ids(self, asked: list[Column], others: Sequence[Column]) -> bool:
        """Numbers are ids if their order says nothing. Evenly filled ones need less proof."""
        levels, units = self, self.table.units
        scales = (c for c in others if c.kind is not Kind.DISCRETE)
        varying = [*islice((c for c in scales if self.share_constant(c.data) < 1), _MOST_COMPARED)]
        # Copies of a row, or of its covariates, are no sign of a family.
        if compared := varying if len(varying) > 1 else asked[-1:] * (not asked[-1].levels):
            keys = [self.ids, *(column.data for column in compared)]
            order = np.lexsort([column.data for column in asked])  # which copy stays must not vary
            copies = pd.DataFrame({k: key[order] for k, key in enumerate(keys)}).duplicated()
            distinct = replace(units, counts=1.0 * ~copies.to_numpy()[np.argsort(order)])
            levels = _Levels(replace(self.table, units=distinct), self.column)
        is_even = levels.sizes.var() < levels.sizes.mean() / 4 and levels.usual_size > 1
        return max(levels.roughness(column.values_at()) for column in asked) > (2 if is_even else 4)

    def bias_when_unseen(self, treatment: Column, outcome: Column) -> float:
        """In standard errors, what rows whose level a fold lacks would add to a linear effect."""
        counts, x, y = self.table.units.counts, treatment.values_at(), outcome.values_at()
        dx, dy = x - self.means(x)[self.ids], y - self.means(y)[self.ids]
        slope = counts @ (dx * dy) / max(counts @ dx**2, 1e-300)
        x, y = (v - np.average(v, weights=counts) for v in (x, y - slope * x))
        unseen = counts * 0.25 ** (self.sizes - 1)[self.ids]
        noise = np.sqrt(counts @ (dy - slope * dx) ** 2 / counts.sum() * (counts @ x**2))
        return float(abs(unseen @ (x * y)) / max(noise, 1e-300))


def with_codes(
    table: Table,
    candidates: Sequence[Node],
    causes: Sequence[Node],
    asked: tuple[Sequence[Node], Sequence[Node]],
    can_deal: bool,
) -> Table:
    """The table with any codes among the ``candidates`` marked, and thin ones absorbed.

    ``causes`` are all that the models read, ``asked`` the treatments and the outcomes, and
    ``can_deal`` says whether the folds are ours to choose.
    """
    treatments, outcomes = ([table[node] for node in nodes] for nodes in asked)
    absorbed, marked = [], {}
    for column in (table[node] for node in candidates if _may_be_code(table[node], table)):
        levels = _Levels(table, column)
        match _handling(levels, treatments, outcomes, [table[v] for v in candidates], can_deal):
            case "spread":
                marked[column.name] = replace(column.as_labels(), is_code=True)
            case "absorb":
                marked[column.name] = replace(column, is_code=True)
                absorbed.append(levels)
    table = replace(table, columns={**table.columns, **marked}, has_all_codes=True)
    others = [table[node] for node in causes if node not in marked]
    for levels in absorbed:
        table = _absorbed(table, levels, others)
    return table


def _handling(
    levels: _Levels,
    treatments: Sequence[Column],
    outcomes: Sequence[Column],
    covariates: Sequence[Column],
    can_deal: bool,
) -> Literal["spread", "absorb", None]:
    """None for a column that the learner can take as it is."""
    column, clusters = levels.column, levels.table.units.clusters
    if (
        levels.sizes @ (levels.sizes > 1) < _LEAST_SHARED * levels.sizes.sum()
        and not column.is_code
    ):
        return None
    is_nested = clusters is not None and levels.share_constant(clusters) > _NESTED
    if not (is_nested or column.is_code or len(levels.sizes) >= _FEWEST_LEVELS):
        return None
    is_named, is_large = column.is_code or column.is_label, levels.usual_size >= _LARGE_LEVEL
    if is_large and not (is_named or is_nested):
        return None
    one_arm = min(levels.share_constant(x.data) for x in treatments)
    if not is_named and (
        one_arm == 1 or not levels.look_like_ids([*treatments, *outcomes], covariates)
    ):
        return None
    if one_arm == 1 and (is_nested or column.is_code):
        raise NotEstimableError(
            f"Each level of {column.name!r} has only one value of the treatment, so no data can "
            f"adjust for it. If whole levels were assigned, give {column.name!r} only as groups, "
            "and put in the graph the columns that guided the assignment."
        )
    if is_nested or column.is_code:
        return "spread" if is_large and (can_deal or not is_nested) else "absorb"
    lacks_arms = not is_large and all(x.levels for x in treatments) and one_arm > _MOST_IN_ONE_ARM
    is_thin = levels.usual_size <= _THIN_LEVEL or lacks_arms
    return "absorb" if is_thin or levels.bias_when_unseen(treatments[0], outcomes[0]) > 1 else None


def _may_be_code(column: Column, table: Table) -> bool:
    if column.is_code or table.has_all_codes:
        return column.is_code
    if column.is_label:
        return True
    if column.kind is Kind.DISCRETE and table.units.clusters is None:
        return False
    has_fractions = any(np.any(column.values_at(rows) % 1) for rows in (slice(100), slice(None)))
    return not (has_fractions or holds_times(column))


def _absorbed(table: Table, levels: _Levels, others: Sequence[Column]) -> Table:
    code, sizes = levels.column.name, np.maximum(levels.sizes, 1)
    summaries = {f"log size of {code}": np.log(sizes)}
    for column in others:
        if not (column.is_label and len(column.levels) > 2):
            summaries[f"mean of {column.name} in {code}"] = levels.recorded_means(
                column, column.values_at()
            )
        elif len(column.levels) <= _MOST_INDICATORS:
            for k, level in enumerate(column.levels[1:], start=1):
                summaries[f"share of {column.name}={level} in {code}"] = levels.recorded_means(
                    column, column.data == k
                )
    derived = {
        name: Column(name, Kind.CONTINUOUS, values[levels.ids], None)
        for name, values in summaries.items()
        if np.ptp(values) > 1e-9 * np.abs(values).max()
    }
    units = table.units
    return replace(
        table,
        stand_ins={**table.stand_ins, code: derived},
        units=units if units.clusters is not None else replace(units, clusters=levels.ids),
    )
