"""Where rows lie for a kernel: each input's normal scores, stretched by how much it matters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..arrays import Array
from ..data.sample import Sample
from ..graph.admg import Node

_MOST_INPUTS = 16
_EVEN_SHARE = 0.3  # of the variance, for inputs that matter in ways that no model has found
_LEVELS = ndtr(np.linspace(-2.8, 2.8, 15))
_BINS = (-0.85, -0.25, 0.25, 0.85)


@dataclass(frozen=True)
class Geometry:
    """For each input, knots and its coordinate at those."""

    axes: Mapping[Node, tuple[Array, Array]]

    @classmethod
    def of(cls, sample: Sample, nodes: Sequence[Node], rows: Array, signals: Array) -> Geometry:
        """``signals`` holds what models say of the ``rows``, in units of their noise."""
        signals = signals - signals.mean(axis=1, keepdims=True)
        axes, gains = [], np.zeros(len(nodes))
        for k, node in enumerate(nodes):
            values = sample.data(node, rows)
            axes.append(_scores(values, signals[0] if sample.table[node].is_label else None))
            gains[k] = _explained(signals, np.digitize(np.interp(values, *axes[k]), _BINS))
        # Rounded, so that the last digits of a prediction cannot move a row to another block.
        gains = gains.round(4)
        kept = np.sort(np.argsort(-gains, kind="stable")[:_MOST_INPUTS])
        shares = gains[kept] / (gains[kept] + 0.1) * np.sqrt(1 + gains[kept]) + 1e-9
        shares = (1 - _EVEN_SHARE) * shares / shares.sum() + _EVEN_SHARE / max(len(kept), 1)
        pairs = zip(kept, np.sqrt(shares).round(2), strict=True)
        return cls({nodes[k]: (axes[k][0], axes[k][1] * length) for k, length in pairs})

    def coordinates(self, sample: Sample, rows: Array) -> Array:
        found = np.empty((len(rows), len(self.axes)), np.float32)
        for k, (node, axis) in enumerate(self.axes.items()):
            found[:, k] = np.interp(sample.data(node, rows), *axis)
        return found


def _scores(values: Array, signal: Array | None) -> tuple[Array, Array]:
    """A label has no order, so its levels take that of their mean ``signal``."""
    if signal is None:
        ranked = np.sort(values)
        knots = np.unique(ranked[(_LEVELS * len(values)).astype(int)])
        ranks = sum(np.searchsorted(ranked, knots, side) for side in ("left", "right")) / 2
    else:
        knots, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        order = np.argsort(np.bincount(codes, signal) / counts, kind="stable")
        ranks = (np.cumsum(counts[order]) - counts[order] / 2)[np.argsort(order)]
    scores = ndtri(ranks / len(values))
    return knots.astype(float), scores / max(np.interp(values, knots, scores).std(), 0.2)


def _explained(signals: Array, bins: Array) -> float:
    """The variance between the bins, less what chance gives."""
    sizes = np.bincount(bins)
    between = sum(np.bincount(bins, row) ** 2 for row in signals) @ (1 / np.maximum(sizes, 1))
    chance = (np.count_nonzero(sizes) - 1) * np.vdot(signals, signals) / len(bins)
    return max(float(between - chance) / len(bins), 0.0)
