"""The pieces of a term's score in every row, out of fold.

With V_k the value of step k and W_k its weight, a row scores

    V_0 + sum over k of W_k * (1{pinned_k} * V_{k+1} - V_k),

where the last V is the outcome. V_{k+1} is read at what step k + 1 sets, and V_k at the row's own
values. The pieces are kept apart, so that weights can be adjusted before they are summed.

For balancing, a last step that pins values on the way to the outcome is cut in two: one for the
pins' residual, and one that sets the pins too, for the outcome's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from math import prod

import numpy as np

from ..arrays import CHUNK, Array
from ..inference.suspicion import Signs
from ..interventions.protocol import Regime
from ..planning.chain import Step
from .dispatch import each_here
from .jobs import weighted_outcome_spec
from .nuisances import Nuisances
from .quantities import TermCell
from .rows import Rows
from .weights import Weight, weights_of

_MOST_VALUES_AT_ONCE = 2_000_000  # rows × terms
_MOST_ROWS_IN_DOUBLES = 200_000  # beyond which memory matters, and the eighth digit does not
_FEWEST_TERMS_AT_ONCE = 4  # those of one contrast share most of their predictions


class Balancing(IntEnum):
    NONE = 0
    FULL = auto()
    IN_A_RATIO = auto()  # where the pins' residuals nearly cancel, and need no firm weights


@dataclass(frozen=True)
class StepTrace:
    step: Step
    weight: Array
    residual: Array
    # For the checks of overlap: see ``Weight``. ``value`` is V_k at what the step sets.
    arrived: Array
    propensity: Array
    unclipped: Array
    value: Array
    balanced: Array | None = None  # gently
    firmer: Array | None = None  # what firm balance adds to that
    signs: Signs | None = None

    @property
    def final(self) -> Array:
        return self.weight if self.balanced is None else self.balanced

    @property
    def sets_pins(self) -> bool:
        """Whether it is the second half of a step that was cut in two."""
        return bool(self.step.held) and not self.step.entering


@dataclass(frozen=True)
class Trace:
    """``counts_outcome`` marks the rows whose outcome the last weight falls on."""

    term: TermCell
    plug_in: Array
    steps: Sequence[StepTrace]
    counts_outcome: Array
    balancing: Balancing

    @classmethod
    def empty(cls, term: TermCell, n: int, has_weights: bool, balancing: Balancing) -> Trace:
        fitted = list(term.chain.steps[term.chain.first_fitted :] if has_weights else ())
        if balancing and (last := fitted[-1]).pinned and term.chain.outcome is not None:
            held = (*last.held, *(index for index, _ in last.pinned))
            fitted.append(replace(last, held=held, leaving=(), entering=(), pinned=()))
        dtype = np.float32 if n > _MOST_ROWS_IN_DOUBLES else np.float64
        steps = [
            StepTrace(s, *np.zeros((2, n), dtype), *np.zeros((4, n), np.float32)) for s in fitted
        ]
        return cls(term, np.zeros(n), steps, np.zeros(n, bool), balancing)

    def is_in_all_arms(self, k: int) -> bool:
        """From step ``k`` on every value is a regression, so every row has a residual."""
        are_regressions = (s.step.regression and not s.step.pinned for s in self.steps[k:])
        return bool(self.balancing) and all(are_regressions)


def traces_of(
    terms: Sequence[TermCell],
    nuisances: Nuisances,
    score: str,
    n_jobs: int | None,
    balancing: Callable[[TermCell], Balancing],
) -> Iterator[list[Trace]]:
    """A few terms at a time, so that a formula with many cells needs no more memory."""
    n = len(nuisances.sample)
    size = max(_FEWEST_TERMS_AT_ONCE, _MOST_VALUES_AT_ONCE // n)
    for start in range(0, len(terms), size):
        batch = [
            Trace.empty(term, n, score in ("dml", "ipw"), balancing(term))
            for term in terms[start:][:size]
        ]

        def fill(rows: Rows, batch: list[Trace] = batch) -> None:
            for trace in batch:
                _fill(trace, rows, score)
            rows.forget()

        if n <= CHUNK // 2:
            fill(next(Rows.chunks(nuisances)))
        else:
            each_here(fill, Rows.chunks(nuisances), n_jobs)
        yield batch


def _fill(trace: Trace, rows: Rows, score: str) -> None:
    term, chain, at = trace.term, trace.term.chain, rows.positions
    first, last = chain.first_fitted, len(chain.steps)
    pins = {spec.node: term.cell[index] for index, spec in chain.steps[0].pinned if first}
    if score != "ipw" or first == last:
        trace.plug_in[at] = rows.follow(pins) * rows.value(term, first, pins)
    elif chain.context:
        spec = weighted_outcome_spec(term)
        trace.plug_in[at] = rows.predict(
            rows.nuisances.learners.regression_key(spec, term), spec, {}
        )

    before: Regime = pins
    weights = list(weights_of(rows, term))[first:] if trace.steps else []
    for k, weight, step in zip(range(first, last), weights, trace.steps, strict=False):
        step.weight[at], step.arrived[at] = weight.values, weight.arrived
        if step.step.sets:  # pages that are never written take no memory
            step.propensity[at], step.unclipped[at] = weight.propensity, weight.unclipped
        if score == "dml":
            if step.step.sets:
                step.value[at] = rows.value(term, k, before)
            if trace.is_in_all_arms(k - first):
                own = rows.regression(term, step.step, {})
                step.residual[at] = rows.value(term, k + 1, {}) - own
            elif k + 1 == last and trace.steps[-1].sets_pins:
                _fill_halves(trace, rows, weight)
            else:
                following = weight.pinned * rows.value(term, k + 1, weight.setting)
                step.residual[at] = following - rows.value(term, k, before, moving=False)
        elif k + 1 == last and not chain.context:
            step.residual[at] = weight.pinned * rows.value(term, last, {})
        before = weight.setting
    if chain.outcome is not None or not set(term.outcome.nodes).isdisjoint(before):
        others = {node: value for node, value in before.items() if node not in term.outcome.nodes}
        trace.counts_outcome[at] = rows.follow(others)


def _fill_halves(trace: Trace, rows: Rows, weight: Weight) -> None:
    term, at, (pins, outcome) = trace.term, rows.positions, trace.steps[-2:]
    chance = prod(rows.probability(spec, weight.setting) for _, spec in pins.step.pinned)
    outcome.value[at] = value = rows.regression(term, pins.step, weight.setting)
    pins.residual[at] = value * (weight.pinned - chance)
    seen = rows.value(term, len(term.chain.steps), {})
    outcome.residual[at] = seen - rows.regression(term, pins.step, {})
    outcome.arrived[at], outcome.propensity[at] = weight.arrived * chance, chance
    outcome.weight[at] = weight.values * weight.pinned
