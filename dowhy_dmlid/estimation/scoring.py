"""From nuisances to each row's influence.

A row's score is A(M) + sum over terms of dA/dM . (term's score - M), where A is the formula. M is
the mean of the term's scores or, if the plan has a context, the term's plug-in given the row's.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from ..arrays import Array
from ..estimands.population import Weighting
from ..identification.printing import symbol_of
from ..inference.influence import Allowance, Influence
from ..inference.suspicion import Signs, StepSigns, judged
from ..interventions.protocol import follows
from .adjustments import adjusted
from .balancing import is_balanced
from .chain_rule import Linearised, linearised
from .dispatch import single_blas_thread
from .nuisances import Nuisances
from .overlap import Overlap
from .program import Program
from .quantities import Quantity, TermCell
from .support import FEWEST_ROWS_IN_A_DENOMINATOR, denominator_overlap, require_cells
from .term_scores import TermScore
from .traces import Balancing, traces_of

_MOST_VALUES_KEPT = 8_000_000  # rows × terms, beyond which terms are scored twice instead
_FEW_TERMS = 16


@dataclass(frozen=True)
class Scores:
    """What one split found."""

    influence: Influence
    plug_in: Array  # the estimates from the regressions alone
    row_plug_in: Array  # whose weighted mean they are
    overlap: Sequence[Overlap]


def score(
    program: Program, nuisances: Nuisances, weighting: Weighting, n_jobs: int | None = None
) -> Scores:
    sample, mass = nuisances.sample, nuisances.sample.units.mass
    focus = weighting.rows > 0.05 * (mass @ weighting.rows**2) / (mass @ weighting.rows)
    presence = 1.0 * follows(sample, program.estimand.population.observed)
    terms = [term for quantity in program.quantities for term in quantity.terms()]
    in_ratios = {leaf.chain for plan in program.plans if plan.has_ratio for leaf in plan.leaves}

    def balancing(term: TermCell) -> Balancing:
        if not (program.score == "dml" and program.balances and is_balanced(term, nuisances)):
            return Balancing.NONE
        return Balancing.IN_A_RATIO if term.chain in in_ratios else Balancing.FULL

    def term_scores() -> Iterator[TermScore]:
        for batch in traces_of(terms, nuisances, program.score, n_jobs, balancing):
            batch[:] = adjusted(batch, nuisances, n_jobs)
            while batch:
                yield TermScore.of(batch.pop(0), sample, focus, program.checks)

    with single_blas_thread():
        most = max(len(quantity.terms()) for quantity in program.quantities)
        is_small = most <= max(_FEW_TERMS, _MOST_VALUES_KEPT // len(sample))
        first, second = term_scores(), None if is_small else term_scores()
        parts = [_Sums.of(q, nuisances, focus, presence, first, second) for q in program.quantities]

    def joined(name: str) -> Array:
        return np.concatenate([getattr(part, name) for part in parts], axis=-1)

    allowance = None
    if any(part.bounds is not None for part in parts):
        bounds = [
            np.zeros((3, *p.scores.shape), np.float32) if p.bounds is None else p.bounds
            for p in parts
        ]
        allowance = Allowance(np.concatenate(bounds, axis=2), *map(joined, ("span", "clustering")))
    everyone = Influence(joined("scores"), presence, sample.units, joined("weights"), allowance)
    plug_in, rows = joined("plug_in"), mass * weighting.rows
    overlap = [record for part in parts for record in part.overlap]
    if any(part.signs for part in parts):
        influence = _firmed(everyone, parts, weighting, plug_in, len(program.estimand.regimes))
    else:
        influence = weighting.influence(everyone, plug_in)
    return Scores(
        influence, rows @ plug_in / (rows @ presence), plug_in.astype(np.float32), overlap
    )


def _firmed(
    everyone: Influence, parts: Sequence[_Sums], weighting: Weighting, plug_in: Array, regimes: int
) -> Influence:
    """With weights as firm as the signs ask. An outcome's columns move as one, to share noise."""
    gentle, mass = weighting.influence(everyone, plug_in), everyone.units.mass
    sizes, share = [len(part.span) for part in parts], mass @ weighting.rows / gentle.size
    places = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    steps: StepSigns = {}
    for part, place in zip(parts, places, strict=True):
        for step, signs in part.signs.items():
            placed = Signs(*(values @ place for values in astuple(signs)))
            _add(steps, step, placed.through(share, 1.0))
    shift, more = np.concatenate([part.firmer for part in parts], axis=-1)
    firmness, biases = judged(steps.values(), shift * weighting.rows[:, None], gentle, regimes)
    if not firmness.any():
        return replace(gentle, suspected=biases)
    outcomes = np.repeat(np.arange(len(parts)) % (len(parts) // regimes), sizes)
    firmness = (np.bincount(outcomes, firmness) / np.bincount(outcomes))[outcomes]
    weights, allowance = everyone.weights + firmness * more, everyone.allowance
    if allowance is not None:  # luck goes by the rows, not by their balance
        growth = (mass @ weights**2 + 1e-300) / (mass @ everyone.weights**2 + 1e-300)
        allowance = replace(allowance, clustering=allowance.clustering / growth)
    scores = everyone.scores + firmness * shift
    firm = replace(everyone, scores=scores, weights=weights, allowance=allowance)
    return replace(weighting.influence(firm, plug_in), suspected=biases)


def _add(steps: StepSigns, step: Hashable, signs: Signs) -> None:
    steps[step] = steps[step] + signs if step in steps else signs


class _Sums:
    """One quantity's rows × outputs, as its terms are added up."""

    def __init__(self, quantity: Quantity, n: int) -> None:
        k, scale = len(quantity.outcome.outputs), quantity.outcome.scale
        self.scores, self.plug_in, self.weights = np.zeros((3, n, k))
        self.firmer = np.zeros((2, n, k), np.float32)  # what that adds to the scores and weights
        self.counted = np.zeros((n, k), bool)
        self.bounds: Array | None = None
        self.signs: StepSigns = {}
        self.clustering = np.ones(k)
        self.unit, self.span = scale.unit, np.full(k, scale.unit * np.ptp(scale.extremes) or 1.0)
        self.overlap: list[Overlap] = []

    @classmethod
    def of(
        cls,
        quantity: Quantity,
        nuisances: Nuisances,
        focus: Array,
        presence: Array,
        first: Iterator[TermScore],
        second: Iterator[TermScore] | None,
    ) -> _Sums:
        """The two passes each give the quantity's terms next. Without a second, they are kept."""
        sample, outcome, plan = nuisances.sample, quantity.outcome, quantity.plan
        sums, own, mass = cls(quantity, len(sample)), presence, sample.units.mass
        if plan is not None:
            sums._add_formula(quantity, nuisances, focus, focus * presence, first, second)
            own = (presence - 1) * (not plan.goal.among_observed)
        seen = outcome.scale.apply(outcome.values(sample, slice(None)))
        sums.weights += own[:, None]
        sums.scores += own[:, None] * seen
        sums.plug_in += own[:, None] * seen
        for k, counted in enumerate((sums.counted | (own != 0)[:, None]).T & (sums.weights.T != 0)):
            # In an arm with no events, any that the regression finds are the other arm's.
            if counted.any() and np.ptp(values := seen[counted, k]) == 0:
                sums.scores[:, k], sums.firmer[:, :, k] = values[0] * presence, 0
        in_units = partial(outcome.in_users_units, presence=presence, mass=mass)
        if sums.signs:
            sums.firmer[0] = in_units(sums.scores + sums.firmer[0]) - in_units(sums.scores)
        sums.scores, sums.plug_in = in_units(sums.scores), in_units(sums.plug_in)
        for sign, anchor in zip((1, -1), quantity.anchors, strict=False):
            sums._add_anchor(sign, cls.of(anchor, nuisances, focus, presence, first, second))
        return sums

    def _add_anchor(self, sign: int, other: _Sums) -> None:
        self.scores += sign * other.scores
        self.plug_in += sign * other.plug_in
        self.weights += sign * other.weights
        self.firmer += sign * other.firmer
        for step, signs in other.signs.items():
            _add(self.signs, step, signs.through(sign, 1))

    def _add_formula(
        self,
        quantity: Quantity,
        nuisances: Nuisances,
        focus: Array,
        population: Array,
        first: Iterable[TermScore],
        second: Iterable[TermScore] | None,
    ) -> None:
        assert quantity.plan is not None
        sample, cells, is_by_row = nuisances.sample, list(quantity.cells()), quantity.plan.context
        mass, n_rows = sample.units.mass, float(sample.units.unsigned.counts @ population)
        terms: Iterable[TermScore] = islice(first, len(cells))
        if second is None:
            terms = second = list(terms)
        read = np.flatnonzero(quantity.is_read)
        centres = np.ones((len(sample) if is_by_row else 1, len(quantity.is_read)), order="F")
        for k, term in zip(read, terms, strict=True):
            centres[:, k] = term.plug_in if is_by_row else mass @ term.score
        floor: Callable[[Array], Array] = nuisances.floor
        if not is_by_row:
            floor = lambda _: np.array(FEWEST_ROWS_IN_A_DENOMINATOR / sample.units.n_rows)  # noqa: E731
        shares = {pool: sample.shares(pool.axes) for pool in quantity.plan.pools}
        formula = linearised(quantity.plan, centres, shares | dict(quantity.shares), floor, mass)
        self.scores += formula.result
        self.plug_in += formula.result

        # How much the result depends on each cell, for the rows that are asked about.
        averaging = (mass * focus if is_by_row else np.array([mass @ focus])) / (mass @ population)
        importances = averaging @ np.abs(formula.slopes).max(axis=2)
        for k, (leaf, _), term in zip(read, cells, second, strict=False):
            self._add_term(term, centres[:, k], formula.slopes[:, k], mass)
            if importances[k] * np.sqrt(n_rows) > 1:
                self.overlap += [replace(r, term=symbol_of(leaf.term)) for r in term.overlap]
        require_cells(sample, focus, n_rows, [term for _, term in cells], importances[read])
        self._add_denominators(quantity, formula, nuisances, focus, averaging)

    def _add_term(self, term: TermScore, centre: Array, slopes: Array, mass: Array) -> None:
        self.scores += slopes * (term.score - centre)[:, None]
        self.plug_in += slopes * (term.plug_in - centre)[:, None]
        self.weights += slopes * term.weight[:, None]
        self.counted |= (slopes != 0) & term.counted[:, None]
        if term.firmer is not None:
            self.firmer += slopes * term.firmer[..., None]
            means = [self.unit * np.average(s, 0, mass[: len(s)]) for s in (slopes, np.abs(slopes))]
            for step, signs in term.signs.items():
                _add(self.signs, step, signs.through(*means))
        if term.bounds is not None:
            *ends, abrupt = term.bounds[..., None] * (self.unit * slopes).astype(np.float32)
            self._allow(np.array([np.minimum(*ends), np.maximum(*ends), np.abs(abrupt)]))
            self.clustering = np.maximum(self.clustering, term.clustering)

    def _allow(self, bounds: Array) -> None:
        self.bounds = bounds if self.bounds is None else self.bounds + bounds

    def _add_denominators(
        self,
        quantity: Quantity,
        formula: Linearised,
        nuisances: Nuisances,
        focus: Array,
        averaging: Array,
    ) -> None:
        """Where a denominator is at its floor, the row's ratio is unknown."""
        records = list(denominator_overlap(nuisances.sample, quantity, formula, focus, averaging))
        self.overlap += records
        gaps = [record.gap for record in records if record.gap is not None and record.gap.any()]
        if gaps:
            extremes = quantity.outcome.scale.extremes
            low, high = (end - np.clip(formula.result, *extremes) for end in extremes)
            self._allow(self.unit * np.array([low, high, 0 * low]) * np.any(gaps, axis=0)[:, None])
