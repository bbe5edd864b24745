"""Between fitting and scoring: maps from a term's weights on all rows to better weights.

A step's weight only multiplies residuals, so it may be changed freely, as long as true weights stay
as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..interventions.protocol import Intervention, Residuals
from .balancing import balanced
from .nuisances import Nuisances
from .rows import Rows
from .traces import Trace

_ROWS_FOR_AN_AVERAGE = 1000  # only the shape of its curve matters


def adjusted(traces: Sequence[Trace], nuisances: Nuisances, n_jobs: int | None) -> list[Trace]:
    traces = [_smoothed(_tamed(trace, nuisances), nuisances) for trace in traces]
    return balanced(traces, nuisances, n_jobs)


def _tamed(trace: Trace, nuisances: Nuisances) -> Trace:
    """In a sequence, the rows that take a step stand in for just the weight of those that do not.

    So where a step is nearly certain, one wild propensity can add no more than the few who left.
    """
    steps, mass = list(trace.steps), nuisances.sample.units.mass
    is_sequence = sum(len(s.step.entering) for s in steps) > 1
    if not is_sequence or any(s.step.moves or s.step.leaving for s in steps):
        return trace
    before = tamed = np.ones(len(mass))
    for k, step in enumerate(trace.steps):
        arrived, took = tamed * (step.arrived > 0), step.weight > 0
        if step.sets_pins:
            steps[k] = replace(step, weight=tamed * took)
            continue
        extra = arrived * took * (step.weight / np.where(took, before, 1) - 1)
        left, carried = mass @ (arrived * ~took), mass @ extra
        before, tamed = (
            step.weight,
            arrived * took + extra * (left / carried if carried > left else 1),
        )
        steps[k] = replace(step, weight=tamed, arrived=arrived.astype(np.float32))
    return replace(trace, steps=steps)


def _smoothed(trace: Trace, nuisances: Nuisances) -> Trace:
    """The say of a continuous intervention on the last step: a dose turns weights into a kernel."""
    if not trace.steps or len(trace.steps[-1].step.moves) != 1:
        return trace
    term, (*earlier, last) = trace.term, trace.steps
    (move,) = last.step.moves
    few = Rows.out_of_fold(nuisances, _ROWS_FOR_AN_AVERAGE)

    def average(value: Intervention) -> float:
        under = replace(term, cell={**term.cell, move.index: value})
        values = few.value(under, len(term.chain.steps) - 1, {}) * np.ones(len(few.positions))
        return float(np.average(values, weights=nuisances.sample.units.mass[few.positions]))

    others = tuple(value for index, value in term.cell.items() if index != move.index)
    memory = nuisances.memory.setdefault((term.chain, term.outcome, others), {})
    given = nuisances.sample, move.ratio.node, last.weight, last.residual, average, memory
    weight, offset = term.cell[move.index].smoothed(Residuals(*given))
    steps = [*earlier, replace(last, weight=weight)]
    return replace(trace, plug_in=trace.plug_in + offset, steps=steps)
