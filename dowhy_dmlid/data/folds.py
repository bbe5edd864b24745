"""Dealing rows into folds, once for all the questions that a study is asked."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import NotEstimableError
from ..graph.admg import Node
from .sample import Sample, canonical, kinds_of_rows
from .units import is_all_ones

_DEALT_ONE_BY_ONE = 5000  # a larger stratum's counts are split by a multinomial draw
_MOST_LOTS = 2_000_000  # into which all counts are cut, to be matched with folds


def dealt(sample: Sample, strata: Array, blocks: Array | None, n_folds: int, seed: int) -> Sample:
    """Stratified folds. A count is split as its rows would be; each of ``blocks`` stays whole."""
    rng, units = np.random.default_rng(seed), sample.units

    def deal(stratum: Array) -> Array:
        shuffled = rng.permutation(len(stratum))
        hands = np.empty(len(stratum), dtype=np.intp)
        order = shuffled[np.argsort(stratum[shuffled], kind="stable")]
        hands[order] = np.arange(len(stratum)) % n_folds
        return hands

    n_units = units.n_rows if blocks is None else blocks.max() + 1
    if n_units < n_folds:
        name = "rows" if blocks is None else "groups"
        raise NotEstimableError(f"{n_units:.0f} {name} cannot be split into cv={n_folds} folds.")
    if blocks is not None:
        rarest = np.full(int(n_units), strata.max())
        np.minimum.at(rarest, blocks, strata)
        fold = deal(rarest)[blocks]
    elif sample.has_copies or units.counts.max() == 1:
        fold = deal(strata)
    else:
        counts = units.counts.astype(np.int64)
        small = (np.bincount(strata, counts) <= _DEALT_ONE_BY_ONE)[strata]
        split = rng.multinomial(counts * ~small, np.full(n_folds, 1 / n_folds))
        copies = np.repeat(np.arange(len(counts)), counts * small)
        np.add.at(split, (copies, deal(strata[copies])), 1)
        rows, fold = np.nonzero(split)
        sample = sample.take(rows, split[rows, fold])
    return _with_folds(sample, fold, n_folds, seed)


def _with_folds(sample: Sample, fold: Array, n_folds: int, seed: int) -> Sample:
    folds = tuple((np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds))
    return replace(sample, folds=folds, seed=seed)


def with_users_folds(sample: Sample, labels: Array, cv: Any, seed: int) -> Sample:
    """The whole table's rows, under a splitter or (train, test) pairs."""
    n, clusters, kept = len(sample), sample.units.clusters, sample.table.kept
    if sample.units.counts.max() > 1:
        raise ValueError("With freq_weight, cv must be an int: each count is split across folds.")
    if isinstance(cv, list):
        position = np.arange(n) if kept is None else np.where(kept, np.cumsum(kept) - 1, -1)
        try:
            pairs = [[position[np.asarray(side)] for side in (train, test)] for train, test in cv]
        except (IndexError, TypeError, ValueError) as error:
            message = f"cv must hold (train, test) pairs of row positions: {error}"
            raise ValueError(message) from None
    else:
        if getattr(cv, "random_state", 0) is None:
            cv = copy.copy(cv)
            cv.random_state = seed
        groups = {} if clusters is None else {"groups": clusters}
        pairs = list(cv.split(np.zeros((n, 1)), labels, **groups))
    folds = tuple((train[train >= 0], test[test >= 0]) for train, test in pairs)

    tested = np.bincount(np.concatenate([np.zeros(0, int), *(t for _, t in folds)]), minlength=n)
    if np.any(tested != 1):
        raise ValueError(
            f"cv must put each row in exactly one test fold, but {np.sum(tested == 0)} rows are "
            f"in none and {np.sum(tested > 1)} in several."
        )
    blocks = sample.source if clusters is None else clusters
    for train, test in folds:
        if not len(train) or np.isin(blocks[test], blocks[train]).any():
            unit = "row" if clusters is None else "group"
            raise ValueError(f"cv must train on some rows, and never on a {unit} that it tests on.")
    return replace(sample, folds=folds, seed=seed, has_users_folds=isinstance(cv, list))


def holds_each_row(sample: Sample) -> bool:
    """Whether the sample's rows are the table's own, in some order."""
    counts = sample.table.units.counts
    is_whole = len(sample) == len(sample.table) and is_all_ones(sample.units.counts)
    return is_whole and is_all_ones(counts)


def refined(sample: Sample, extra: Sequence[Node], merge: bool) -> Sample:
    """The same folds, for rows that more columns tell apart. Fitted models stay out of fold."""
    finer = canonical(sample.table, [*sample.nodes, *extra], merge)
    rows, matches, counts = matched(sample, finer.source, finer.units.counts, finer.has_copies)
    fold = sample.fold_of_rows
    return _with_folds(finer.take(rows, counts), fold[matches], len(sample.folds), sample.seed)


def matched(
    sample: Sample, source: Array, counts: Array, whole: bool = False
) -> tuple[Array, Array, Array]:
    """Share rows of the table among the sample's rows that stand for them, at random.

    Returns positions in ``source``, positions in the sample, and the count that each pair holds.
    """
    kinds = kinds_of_rows(sample.table, sample.nodes)
    most = 1 if whole else max(20, _MOST_LOTS // len(source))
    n_lots = np.minimum(np.ceil(counts), most).astype(np.intp)
    lots = np.random.default_rng(sample.seed).permutation(np.repeat(np.arange(len(source)), n_lots))
    sizes = (counts / np.maximum(n_lots, 1))[lots]
    theirs, middles = _stacked(kinds[source[lots]], sizes, 0.5)
    ours, ends = _stacked(kinds[sample.source], sample.units.counts, 1.0)
    matches = ours[np.minimum(np.searchsorted(ends, middles), len(ours) - 1)]
    pairs, positions = np.unique(lots[theirs] * len(sample) + matches, return_inverse=True)
    return pairs // len(sample), pairs % len(sample), np.bincount(positions, sizes[theirs])


def _stacked(kinds: Array, sizes: Array, part: float) -> tuple[Array, Array]:
    """Lay the rows of kind k end to end from k to k + 1: their order, and a point within each."""
    order = np.argsort(kinds, kind="stable")
    kinds, sizes = kinds[order], sizes[order]
    shares = sizes / np.bincount(kinds, sizes)[kinds]
    finished = np.cumsum(np.r_[0, np.diff(kinds) > 0])
    return order, kinds - finished + np.cumsum(shares) - (1 - part) * shares
