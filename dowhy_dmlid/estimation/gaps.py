"""Rows with no counterpart, and how far the truth for them may lie from the regression.

Sort the rows by their propensity for what a step sets. Those below the first rows that really took
it form a *gap*: the data says nothing of them, so they may have any outcome in its range.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from .traces import StepTrace

_MOST_STRAYS = 3  # rows at a gap's edge that their own fold's model places inside it
_ABRUPT = 15  # rows that took the value, in a stretch as long as the gap and next to it


@dataclass(frozen=True)
class Gap:
    shares: Array  # the weight that each row brings to the step, where nothing can take it on
    is_abrupt: bool
    clustering: float  # rows that are worth one independent row


def gap_of(trace: StepTrace, sample: Sample) -> Gap | None:
    if trace.step.moves:
        shares = trace.arrived * (1 - trace.unclipped)
        return Gap(shares, False, 1.0) if shares.any() else None
    took, propensity, units = trace.weight > 0, trace.propensity, sample.units
    if not took.any():
        return Gap(trace.arrived, True, 1.0)
    arriving = trace.arrived > 0
    if not trace.step.held or not (arriving & (propensity < propensity[took].max())).any():
        return None

    clustering = 1.0
    if units.clusters is not None:
        surprises = (arriving | took) * (took - propensity)
        sums = np.bincount(units.clusters, units.counts * surprises)
        clustering = max(1.0, float(sums @ sums / max(units.counts @ surprises**2, 1e-300)))
    edges = _lowest(
        propensity, units.counts * took / clustering, np.arange(_MOST_STRAYS + 1) + 1e-9
    )
    counts = units.counts * (arriving | took) / clustering
    lengths = np.array([counts @ (propensity < edge) for edge in edges])
    edge, is_abrupt = edges[1], False
    if lengths[-1] >= _ABRUPT:
        for strays, beyond in enumerate(_lowest(propensity, counts, 2 * lengths)):
            nearby = counts @ (took & (propensity <= beyond)) - strays
            stretch = counts @ (propensity <= beyond) - lengths[strays]  # longer, if there are ties
            if nearby * min(1, lengths[strays] / max(stretch, 1)) >= _ABRUPT * (1 + strays / 3):
                edge, is_abrupt = edges[strays], True
    shares = trace.arrived * (propensity < edge)
    return Gap(shares, is_abrupt, clustering) if shares.any() else None


def _lowest(values: Array, counts: Array, ranks: Array) -> Array:
    """The values at which the counts, taken from the lowest value up, pass each of the ranks."""
    values, counts = values[counts > 0], counts[counts > 0]
    n = min(int(ranks.max() / counts.min()) + 1, len(values) - 1)
    low = np.argpartition(values, n)[: n + 1]
    low = low[np.argsort(values[low])]
    return values[low[np.minimum(np.searchsorted(np.cumsum(counts[low]), ranks), n)]]
