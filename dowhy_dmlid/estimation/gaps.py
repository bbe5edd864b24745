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
# In a stretch next to the gap and as long, this many rows took the value: from "a thin tail could
# give that" to "the gap is no accident". Each stray counts against it.
_ABRUPT, _PRICE_OF_A_STRAY = (9, 21), 5


@dataclass(frozen=True)
class Gap:
    shares: Array  # the weight that each row brings to the step, where nothing can take it on
    abruptness: float
    clustering: float  # rows that are worth one independent row


def gap_of(trace: StepTrace, sample: Sample) -> Gap | None:
    if trace.step.moves:
        shares = trace.arrived * (1 - trace.unclipped)
        return Gap(shares, 0.0, 1.0) if shares.any() else None
    took, propensity, units = trace.weight > 0, trace.propensity, sample.units
    if not took.any():
        return Gap(trace.arrived, 1.0, 1.0)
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
    edge, abruptness = edges[0], 0.0
    if lengths[-1] >= _ABRUPT[0]:
        for strays, beyond in enumerate(_lowest(propensity, counts, 2 * lengths)):
            nearby = counts @ (took & (propensity <= beyond)) - strays
            stretch = counts @ (propensity <= beyond) - lengths[strays]  # longer, if there are ties
            evidence = (
                nearby * min(1, lengths[strays] / max(stretch, 1)) - _PRICE_OF_A_STRAY * strays
            )
            if (found := float(np.interp(evidence, _ABRUPT, (0, 1)))) > abruptness:
                edge, abruptness = edges[strays], found
    is_impossible = arriving & (propensity == 0)  # as in the levels of a code that have one arm
    shares = trace.arrived * (is_impossible if is_impossible.any() else propensity < edge)
    return Gap(shares, abruptness, clustering) if shares.any() else None


def _lowest(values: Array, counts: Array, ranks: Array) -> Array:
    """The values at which the counts, taken from the lowest value up, pass each of the ranks."""
    values, counts = values[counts > 0], counts[counts > 0]
    n = min(int(ranks.max() / counts.min()) + 1, len(values) - 1)
    low = np.argpartition(values, n)[: n + 1]
    low = low[np.argsort(values[low])]
    return values[low[np.minimum(np.searchsorted(np.cumsum(counts[low]), ranks), n)]]
