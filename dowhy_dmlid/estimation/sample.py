"""Rows made ready for cross-fitting: merged, put in a canonical order and dealt into folds."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from ..errors import NotEstimableError
from ..graph.admg import Node
from ..learners.base import Array
from ..planning.variables import Kind
from .columns import Column, Columns
from .marginal import Marginal
from .observations import Observations

_DEALT_ONE_BY_ONE = 5000  # a larger stratum's counts are split by a multinomial draw
_COPIED = 1.02  # rows for each different row, from which copies are kept together
_FEWEST_UNIQUE_ROWS = 100


@dataclass(frozen=True, eq=False)
class Sample:
    """Row i stands for ``counts[i]`` rows like the table's row ``source[i]``."""

    table: Columns
    source: Array
    counts: Array
    weights: Array
    clusters: Array | None
    folds: tuple[tuple[Array, Array], ...] = ()
    seed: int = 0
    has_copies: bool = False  # counts are copies of unique rows, so models see each row once

    def data(self, node: Node, rows: Array | slice = slice(None)) -> Array:
        return self.table[node].data[self.source[rows]]

    @cached_property
    def mass(self) -> Array:
        """Each row's share of the population."""
        mass = self.counts * self.weights
        return mass / mass.sum()

    @cached_property
    def n_rows(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def sightings(self) -> Array:
        """How many observations a model may take each row for."""
        return np.ones(len(self.source)) if self.has_copies else self.counts

    def shares(self, nodes: Sequence[Node]) -> Array:
        """The joint frequencies of discrete columns."""
        shape = [len(self.table[node].levels) for node in nodes]
        cells = np.ravel_multi_index([self.data(node) for node in nodes], shape)
        return np.bincount(cells, self.mass, int(np.prod(shape))).reshape(shape)

    @cached_property
    def _marginals(self) -> dict[Node, Marginal]:
        return {}

    def marginal(self, node: Node) -> Marginal:
        if node not in self._marginals:
            seed = self.seed + crc32(repr(node).encode())
            self._marginals[node] = Marginal(self.data(node), self.mass, seed)
        return self._marginals[node]

    def take(self, rows: Array) -> Sample:
        clusters = None if self.clusters is None else self.clusters[rows]
        source, counts, weights = self.source[rows], self.counts[rows], self.weights[rows]
        return replace(self, source=source, counts=counts, weights=weights, clusters=clusters)


def make_samples(
    observations: Observations,
    columns: Sequence[Column],
    strata: Sequence[Column],
    cv: Any,
    seeds: Iterable[int],
    merge: bool,
) -> Iterator[Sample]:
    """One sample for each seed. Rows are alike if they agree on all of ``columns``."""
    if not isinstance(cv, int | np.integer):
        yield from (_user_folds(observations, strata, cv, seed) for seed in seeds)
        return
    sample = _canonical(observations, columns, merge)
    stratum = _strata(strata, sample)
    for seed in seeds:
        yield _dealt(sample, stratum, int(cv), np.random.default_rng(seed))


def _sample_of(observations: Observations, source: Array) -> Sample:
    counts, weights, clusters = observations.counts, observations.weights, observations.clusters
    return Sample(
        observations.table,
        source,
        np.ones(len(source)) if counts is None else counts[source],
        np.ones(len(source)) if weights is None else weights[source],
        None if clusters is None else clusters[source],
    )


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


def _by_frequency(column: Column, sample: Sample) -> Array:
    """Codes that do not depend on how levels are spelled: the rarest level is 0."""
    data = column.data[sample.source]
    if not column.levels:
        return _ranks(data)
    order = np.argsort(np.bincount(data, sample.counts), kind="stable")
    return np.argsort(order)[data]


def _strata(columns: Sequence[Column], sample: Sample) -> Array:
    codes = [_by_frequency(column, sample) for column in columns]
    return _ranks(_keys(codes)) if codes else np.zeros(len(sample.source), dtype=np.intp)


def _canonical(observations: Observations, columns: Sequence[Column], merge: bool) -> Sample:
    """Sort rows by their values, so that the order in which they came does not matter."""
    if merge and (observations.clusters is not None or all(column.levels for column in columns)):
        sample = _merged(observations, columns)
    else:
        sample = _sample_of(observations, np.arange(observations.size))
    if not sample.counts.all():
        sample = sample.take(np.flatnonzero(sample.counts))
    ties = [values for values in (sample.weights, sample.clusters) if values is not None]
    keys = _keys(chain((_by_frequency(column, sample) for column in columns), map(_ranks, ties)))
    order = np.argsort(keys, kind="stable")
    sample = sample.take(order)
    if sample.clusters is None:
        return _with_copies_joined(sample, keys[order], columns) if merge else sample
    return replace(sample, clusters=pd.factorize(sample.clusters)[0])


def _with_copies_joined(sample: Sample, keys: Array, columns: Sequence[Column]) -> Sample:
    """Where a number all but identifies a row, a model would recognise its copy in another fold."""
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    if sample.n_rows < _COPIED * len(starts) or len(starts) < _FEWEST_UNIQUE_ROWS:
        return sample
    joined = replace(sample.take(starts), counts=np.add.reduceat(sample.counts, starts))
    numbers = (joined.data(c.name) for c in columns if c.kind is not Kind.DISCRETE)
    identifies = any(len(pd.unique(values)) > 0.9 * len(starts) for values in numbers)
    return replace(joined, has_copies=True) if identifies else sample


def _merged(observations: Observations, columns: Sequence[Column]) -> Sample:
    extras = [v for v in (observations.weights, observations.clusters) if v is not None]
    codes = (column.data if column.levels else _ranks(column.data) for column in columns)
    keys = _keys([*codes, *map(_ranks, extras)]).astype(np.intp, copy=False)
    totals = np.bincount(keys, observations.counts).astype(float)
    example = np.zeros(len(totals), dtype=np.intp)
    example[keys] = np.arange(len(keys))
    present = np.flatnonzero(totals)
    sample, totals = _sample_of(observations, example[present]), totals[present]
    if all(column.levels for column in columns):
        return replace(sample, counts=totals)
    # Exact copies within a cluster are one observation, however often it was written down.
    return replace(sample, counts=np.ones(len(totals)), weights=sample.weights * totals)


def _dealt(sample: Sample, stratum: Array, n_folds: int, rng: np.random.Generator) -> Sample:
    """Stratified folds. A count is split as its rows would be; a cluster stays whole."""

    def deal(strata: Array) -> Array:
        shuffled = rng.permutation(len(strata))
        hands = np.empty(len(strata), dtype=np.intp)
        hands[shuffled[np.argsort(strata[shuffled], kind="stable")]] = (
            np.arange(len(strata)) % n_folds
        )
        return hands

    n_units = sample.n_rows if sample.clusters is None else sample.clusters.max() + 1
    if n_units < n_folds:
        units = "rows" if sample.clusters is None else "groups"
        raise NotEstimableError(f"{n_units:.0f} {units} cannot be split into cv={n_folds} folds.")
    if sample.clusters is not None:
        rarest = np.full(int(n_units), stratum.max())
        np.minimum.at(rarest, sample.clusters, stratum)
        fold = deal(rarest)[sample.clusters]
    elif sample.has_copies or sample.counts.max() == 1:
        fold = deal(stratum)
    else:
        counts = sample.counts.astype(np.int64)
        small = (np.bincount(stratum, counts) <= _DEALT_ONE_BY_ONE)[stratum]
        split = rng.multinomial(counts * ~small, np.full(n_folds, 1 / n_folds))
        copies = np.repeat(np.arange(len(counts)), counts * small)
        np.add.at(split, (copies, deal(stratum[copies])), 1)
        rows, fold = np.nonzero(split)
        sample = replace(sample.take(rows), counts=split[rows, fold].astype(float))
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]
    return replace(sample, folds=tuple(folds))


def _user_folds(observations: Observations, strata: Sequence[Column], cv: Any, seed: int) -> Sample:
    if observations.counts is not None and observations.counts.max() > 1:
        raise ValueError("With freq_weight, cv must be an int: each count is split across folds.")
    sample = _sample_of(observations, np.arange(observations.size))
    if isinstance(cv, list):
        kept = np.ones(observations.size, bool) if observations.kept is None else observations.kept
        position = np.where(kept, np.cumsum(kept) - 1, -1)
        try:
            pairs = [
                (position[np.asarray(train)], position[np.asarray(test)]) for train, test in cv
            ]
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"cv must hold (train, test) pairs of row positions: {error}"
            ) from None
        pairs = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
    else:
        if getattr(cv, "random_state", 0) is None:
            cv = copy.copy(cv)
            cv.random_state = seed
        labels = strata[0].data if strata else np.zeros(observations.size, int)
        groups = {} if sample.clusters is None else {"groups": sample.clusters}
        pairs = list(cv.split(np.zeros((len(labels), 1)), labels, **groups))

    tested = np.bincount(
        np.concatenate([np.zeros(0, int), *(t for _, t in pairs)]), minlength=observations.size
    )
    if np.any(tested != 1):
        raise ValueError(
            f"cv must put each row in exactly one test fold, but {np.sum(tested == 0)} rows are "
            f"in none and {np.sum(tested > 1)} in several."
        )
    units = sample.source if sample.clusters is None else sample.clusters
    for train, test in pairs:
        if not len(train) or np.isin(units[test], units[train]).any():
            unit = "row" if sample.clusters is None else "group"
            raise ValueError(f"cv must train on some rows, and never on a {unit} that it tests on.")
    return replace(sample, folds=tuple(pairs))
