"""Rows with no counterpart.

Sort the rows by their propensity for what a step sets. Those below the first row that really took
it form a *gap*, of which the data says nothing. A thin tail leaves a small gap too, by luck. A gap
is *abrupt* if many rows just beyond it took the value, and no smooth tail accounts for that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..data.units import Units
from .traces import StepTrace

_MOST_STRAYS = 3  # rows at a gap's edge that their own fold's model places inside it
# Each pair runs from "luck" to "no accident". "Beyond" is as many rows as the gap has, next to it.
_TAKERS_BEYOND = 5, 12
_EXPECTED_INSIDE = 5, 8  # the model expected takers in the gap, and there are none
_FALL = 4.5, 7.5  # or the propensity falls by this factor from beyond the gap to inside it


@dataclass(frozen=True)
class Gap:
    shares: Array  # the weight that each row brings to the step, where nothing can take it on
    abruptness: float = 0.0  # from 0 to 1
    clustering: float = 1.0  # rows that are worth one independent row


def gap_of(trace: StepTrace, sample: Sample) -> Gap | None:
    if trace.step.moves:
        shares = trace.arrived * (1 - trace.unclipped)
        return Gap(shares) if shares.any() else None
    return gap_among(trace.arrived, trace.weight > 0, trace.propensity, sample.units)


def gap_among(arrived: Array, took: Array, propensity: Array, units: Units) -> Gap | None:
    """Of the rows that ``arrived``, with those weights, at a step that some of them ``took``."""
    if not took.any():
        return Gap(arrived, 1.0)
    arriving = arrived > 0
    if not (arriving & (propensity < propensity[took].max())).any():
        return None

    clustering = 1.0
    if units.clusters is not None:
        surprises = (arriving | took) * (took - propensity)
        sums = np.bincount(units.clusters, units.counts * surprises)
        clustering = max(1.0, float(sums @ sums / max(units.counts @ surprises**2, 1e-300)))
    edge, abruptness = _edge(propensity, took, units.counts * (arriving | took) / clustering)
    is_impossible = arriving & (propensity == 0)  # as in the levels of a code that have one arm
    shares = arrived * (is_impossible if is_impossible.any() else propensity < edge)
    return Gap(shares, abruptness, clustering) if shares.any() else None


def _edge(propensity: Array, took: Array, counts: Array) -> tuple[float, float]:
    """The propensity below which the gap lies, and the gap's abruptness."""
    edges = _lowest(propensity, counts * took, np.arange(_MOST_STRAYS + 1) + 1e-9)
    lengths = np.array([counts @ (propensity < edge) for edge in edges])
    best = float(edges[0]), 0.0
    if lengths[-1] < _TAKERS_BEYOND[0]:
        return best
    ends = _lowest(propensity, counts, 2 * lengths)
    near = propensity <= ends[-1]
    propensity, took, counts = propensity[near], took[near], counts[near]
    for strays, (edge, end, length) in enumerate(zip(edges, ends, lengths, strict=True)):
        beyond = counts * ((propensity >= edge) & (propensity <= end))
        beyond *= min(1, length / max(beyond.sum(), 1))  # ties can make it longer than the gap
        expected = counts * (propensity < edge) @ propensity
        abruptness = np.interp(beyond @ took - 4 * strays, _TAKERS_BEYOND, (0, 1)) * max(
            np.interp(expected - 2 * strays, _EXPECTED_INSIDE, (0, 1)),
            np.interp(beyond @ propensity / max(expected, 1e-9), _FALL, (0, 1)),
        )
        if abruptness > best[1]:
            best = float(edge if abruptness > 0.5 else edges[0]), float(abruptness)
    return best


def _lowest(values: Array, counts: Array, ranks: Array) -> Array:
    """The values at which the counts, taken from the lowest value up, pass each of the ranks."""
    values, counts = values[counts > 0], counts[counts > 0]
    n = min(int(ranks.max() / counts.min()) + 1, len(values) - 1)
    low = np.argpartition(values, n)[: n + 1]
    low = low[np.argsort(values[low])]
    return values[low[np.minimum(np.searchsorted(np.cumsum(counts[low]), ranks), n)]]
