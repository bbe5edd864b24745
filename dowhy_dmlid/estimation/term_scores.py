"""A term's trace, summed into its score and what the checks of overlap need."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..inference.suspicion import StepSigns
from .gaps import Gap, gap_of
from .overlap import Overlap
from .traces import Trace


@dataclass
class TermScore:
    plug_in: Array
    score: Array
    weight: Array  # on the row's outcome
    counted: Array  # the rows whose outcome is one under the term's regime
    signs: StepSigns
    firmer: Array | None  # what firm balance adds to the score and to the weight
    overlap: list[Overlap] = field(default_factory=list)
    bounds: Array | None = None  # as those of an Allowance, but for this one term
    clustering: float = 1.0

    @classmethod
    def of(cls, trace: Trace, sample: Sample, focus: Array, checks: bool) -> TermScore:
        term = trace.term
        score = sum((step.final * step.residual for step in trace.steps), trace.plug_in)
        weight = plain = trace.counts_outcome * (trace.steps[-1].weight if trace.steps else 1.0)
        firmer = None
        if trace.balancing:
            last = trace.steps[-1]
            is_on_outcome = trace.counts_outcome | trace.is_in_all_arms(len(trace.steps) - 1)
            weight = last.final * is_on_outcome
            if shifts := [s.firmer * s.residual for s in trace.steps if s.firmer is not None]:
                more = is_on_outcome * (0 if last.firmer is None else last.firmer)
                firmer = np.array([sum(shifts), more], np.float32)
        signs: StepSigns = {s.step.sets: s.signs for s in trace.steps if s.signs is not None}
        found = cls(trace.plug_in, score, weight, plain != 0, signs, firmer)
        extremes = np.array((0, 1) if term.chain.outcome is None else term.outcome.scale.extremes)
        for step in (s for s in trace.steps if s.step.sets and checks and not s.sets_pins):
            record, gap = Overlap.of(step, term.cell, sample, focus), gap_of(step, sample)
            if gap is not None:
                record = replace(record, gap=(gap.shares > 0.5 * step.arrived) & focus)
                found.allow(gap, step.value, extremes)
                found.clustering = max(found.clustering, gap.clustering)
            found.overlap += [record] * bool(record.n_rows)
        if found.bounds is not None and weight.any():  # luck goes by the rows, not by their balance
            found.clustering *= float(
                sample.units.mass @ plain**2 / (sample.units.mass @ weight**2)
            )
        return found

    def allow(self, gap: Gap, predicted: Array, extremes: Array) -> None:
        """In the gap, the truth may be anything between the ``extremes``."""
        room = extremes[:, None].astype(np.float32) - predicted
        low, high = np.minimum(room[0], 0), np.maximum(room[1], 0)
        bounds = gap.shares * np.array([low, high, gap.abruptness * (high - low)])
        self.bounds = bounds if self.bounds is None else self.bounds + bounds
