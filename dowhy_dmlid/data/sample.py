"""Rows as the models see them: merged where they are alike, and in a canonical order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from ..arrays import Array
from ..graph.admg import Node
from ..planning.variables import Kind
from .columns import Column
from .marginal import Marginal
from .table import Table
from .units import Units, is_all_ones

_COPIED = 1.02  # rows for each different row, from which copies are kept together
_FEWEST_UNIQUE_ROWS = 100


@dataclass(frozen=True, eq=False)
class Sample:
    """Row i stands for ``units.counts[i]`` rows that agree on ``nodes`` with row ``source[i]``."""

    table: Table
    nodes: tuple[Node, ...]
    source: Array
    units: Units
    folds: tuple[tuple[Array, Array], ...] = ()  # train, test
    seed: int = 0
    has_copies: bool = False  # counts are copies of unique rows, so models see each row once
    has_users_folds: bool = False  # given as (train, test) pairs
    _marginals: dict[Node, Marginal] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.source)

    def data(self, node: Node, rows: Array | slice = slice(None)) -> Array:
        return self.table[node].data.take(self.source[rows])

    def any_is_one(self, nodes: Iterable[Node], rows: Array | slice = slice(None)) -> Array:
        return np.any([self.table[v].values_at(self.source[rows]) == 1 for v in nodes], axis=0)

    def ended(self, nodes: Iterable[Node], rows: Array | slice = slice(None)) -> Any:
        """The rows that an absorbing event took before one of these treatments, or just False."""
        earlier = {event for node in nodes for event in self.table.endings.get(node, ())}
        return bool(earlier) and self.any_is_one(earlier, rows)

    @cached_property
    def observations(self) -> Array:
        """How many observations a model may take each row for."""
        return np.ones(len(self)) if self.has_copies else self.units.counts

    def shares(self, nodes: Sequence[Node]) -> Array:
        """The joint frequencies of discrete columns."""
        shape = [len(self.table[node].levels) for node in nodes]
        cells = np.ravel_multi_index([self.data(node) for node in nodes], shape)
        return np.bincount(cells, self.units.mass, int(np.prod(shape))).reshape(shape)

    def marginal(self, node: Node) -> Marginal:
        if node not in self._marginals:
            seed = self.seed + crc32(repr(node).encode())
            self._marginals[node] = Marginal(
                self.data(node), self.units.unsigned.mass + 1e-30, seed
            )
        return self._marginals[node]

    def take(self, rows: Array, counts: Array | None = None) -> Sample:
        units = self.units.take(rows)
        units = replace(units, counts=np.array(units.counts if counts is None else counts, float))
        return replace(self, source=self.source[rows], units=units)

    @cached_property
    def fold_of_rows(self) -> Array:
        """The fold that tests each row."""
        found = np.empty(len(self), dtype=np.intp)
        for k, (_, test) in enumerate(self.folds):
            found[test] = k
        return found

    def only(self, kept: Array, factors: Array) -> Sample:
        """The marked rows, in the same folds, with their weights times ``factors``."""
        sample, position = self.take(np.flatnonzero(kept)), np.cumsum(kept) - 1
        weights = sample.units.weights * factors[kept]
        weights /= np.average(weights, weights=sample.units.counts)
        folds = tuple((position[a[kept[a]]], position[b[kept[b]]]) for a, b in self.folds)
        return replace(sample, units=replace(sample.units, weights=weights), folds=folds)

    def patterns(self, nodes: Iterable[Node]) -> Array:
        """Ids of the nodes' combinations of values. The rarest level comes first, by any name."""
        keys = _keys(self._by_frequency(self.table[node]) for node in nodes)
        return _ranks(np.broadcast_to(keys, len(self)))

    def _by_frequency(self, column: Column) -> Array:
        data = column.data[self.source]
        if not column.levels:
            return _ranks(data)
        order = np.argsort(np.bincount(data, self.units.counts), kind="stable")
        return np.argsort(order)[data]


def whole_table(table: Table, nodes: Sequence[Node] = ()) -> Sample:
    return Sample(table, tuple(nodes), np.arange(len(table)), table.units)


def canonical(table: Table, nodes: Sequence[Node], merge: bool) -> Sample:
    """Sort rows by their values, so that the order in which they came does not matter."""
    has_codes = all(table[node].codes is not None for node in nodes)
    if merge and (table.units.clusters is not None or has_codes):
        sample = _merged(table, nodes)
    else:
        sample = whole_table(table, nodes)
    if not sample.units.counts.all():
        sample = sample.take(np.flatnonzero(sample.units.counts))
    codes = (sample._by_frequency(table[node]) for node in nodes)
    keys = _keys(chain(codes, map(_ranks, _tie_breakers(sample.units))))
    order = np.argsort(keys, kind="stable")
    sample = sample.take(order)
    if sample.units.clusters is None:
        is_coarse = any(table[node].buckets is not None for node in nodes)
        return _with_copies_joined(sample, keys[order]) if merge and not is_coarse else sample
    clusters = pd.factorize(sample.units.clusters)[0]
    return replace(sample, units=replace(sample.units, clusters=clusters))


def kinds_of_rows(table: Table, nodes: Sequence[Node]) -> Array:
    """One id for the table's rows that agree on the nodes, the weight and the cluster."""
    codes = (_ranks(c.data) if c.codes is None else c.codes for c in (table[v] for v in nodes))
    return _keys(chain(codes, map(_ranks, _tie_breakers(table.units)))).astype(np.intp, copy=False)


def _tie_breakers(units: Units) -> list[Array]:
    weights = [] if is_all_ones(units.weights) else [units.weights]
    return weights if units.clusters is None else [*weights, units.clusters]


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _keys(codes: Iterable[Array]) -> Array:
    """One integer per row, ordered as the columns' codes are, the first column deciding first."""
    keys, size = np.zeros((), dtype=np.int64), 1
    for column in codes:
        n_levels = int(column.max()) + 1
        size *= n_levels
        narrowest = np.min_scalar_type(-size - 1)
        keys = keys.astype(narrowest, copy=False) * n_levels + column.astype(narrowest, copy=False)
        if size >= len(keys):
            keys = _ranks(keys)
            size = int(keys.max()) + 1
            if size == len(keys):
                break
    return keys


def _with_copies_joined(sample: Sample, keys: Array) -> Sample:
    """Where a number all but identifies a row, a model would recognise its copy in another fold."""
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    if sample.units.n_rows < _COPIED * len(starts) or len(starts) < _FEWEST_UNIQUE_ROWS:
        return sample
    joined = sample.take(starts, np.add.reduceat(sample.units.counts, starts))
    numbers = (joined.data(v) for v in sample.nodes if sample.table[v].kind is not Kind.DISCRETE)
    identifies = any(len(pd.unique(values)) > 0.9 * len(starts) for values in numbers)
    return replace(joined, has_copies=True) if identifies else sample


def _merged(table: Table, nodes: Sequence[Node]) -> Sample:
    kinds, counts = kinds_of_rows(table, nodes), table.units.counts
    totals = np.bincount(kinds, None if is_all_ones(counts) else counts).astype(float)
    example = np.zeros(len(totals), dtype=np.intp)
    example[kinds] = np.arange(len(kinds))
    source, totals = example[totals > 0], totals[totals > 0]
    units = replace(table.units.take(source), counts=totals)
    if any(table[node].codes is None for node in nodes):
        # Exact copies within a cluster are one observation, however often it was written down.
        units = replace(units, counts=np.ones(len(totals)), weights=units.weights * totals)
    return Sample(table, tuple(nodes), source, units)
