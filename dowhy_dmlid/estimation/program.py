"""The second half of compiling: every model that the quantities need, in the order of fitting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from ..data.sample import Sample
from ..estimands.estimand import Estimand
from ..graph.admg import listing
from ..identification.formula import node_of
from ..interventions.draw import ENDS
from ..interventions.level import every_cell
from ..interventions.protocol import Intervention, describe
from ..planning.chain import Classifier
from ..planning.plan import Plan
from .jobs import (
    ClassifierJob,
    Job,
    RatioJob,
    RegressionJob,
    SurpriseJob,
    WeightedOutcomeJob,
    weighted_outcome_spec,
)
from .nuisances import Key, Learners
from .quantities import Quantity, TermCell
from .rows import moved

_FEWEST_ROWS_IN_AN_ARM = 30
_MOST_ARMS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """All that an estimate will fit. Print it to see the route, the models and their number."""

    estimand: Estimand
    quantities: Sequence[Quantity]
    samples: Sequence[Sample]  # one for each split
    learners: Learners
    score: str
    balances: bool = True
    checks: bool = True  # of overlap and support, which only rows that were observed can pass
    outer_models: Sequence[str] = ()  # fitted apart from the jobs, once in each fold

    @cached_property
    def jobs(self) -> list[Job]:
        """Each comes after those whose predictions it reads."""
        jobs: dict[Key, Job] = {}
        for job in self._wanted():
            if job.key not in jobs:
                jobs[job.key] = self._by_arm(job)
        return sorted(jobs.values(), key=lambda job: not job.reads_weights)

    @property
    def plans(self) -> list[Plan]:
        """For each outcome the one that says the most: across worlds, or else the last regime's."""
        plans = [(q.outcome, q.plan) for q in self.quantities if q.plan is not None]
        return list(dict(sorted(plans, key=lambda pair: bool(pair[1].goal.mediators))).values())

    @property
    def route(self) -> str:
        return listing(dict.fromkeys(plan.route for plan in self.plans))

    @property
    def fits_per_fold(self) -> int:
        return sum(job.n_fits(self.samples[0]) for job in self.jobs) + len(self.outer_models)

    @property
    def n_fits(self) -> int:
        """Calls of a learner, less any whose target turns out to be constant."""
        per_split = self.fits_per_fold * len(self.samples[0].folds)
        return (per_split + self.estimand.population.n_own_fits) * len(self.samples)

    def __repr__(self) -> str:
        sample, lines = self.samples[0], [*(plan.describe() for plan in self.plans), "Models:"]
        for job in self.jobs:
            count, arms = job.n_fits(sample), job.training_rows
            first = describe(sample.table, arms[0])
            rows = f", one for each arm, such as the rows with {first}" * (
                count > 0 and bool(first)
            )
            times = ": a mean, which needs no fit" if not count else f" × {count}" * (count > 1)
            lines.append(f"  {job.describe(sample)}{times}{rows}")
        lines += [f"  {model}" for model in self.outer_models]
        own = self.estimand.population.n_own_fits
        lines.append(
            f"Fits for one contrast: {self.n_fits} ({self.fits_per_fold} per fold × "
            f"{len(sample.folds)} folds{f' + {own} for the population' * bool(own)}"
            f" × {len(self.samples)} repetition(s))"
        )
        return "\n".join(lines)

    def _wanted(self) -> Iterator[Job]:
        quantities = list(self.quantities)
        if self.score == "dml":  # the Verma test, which the summary reports, reads both ends
            drawn = ((q, v) for q in self.quantities if q.plan for v in q.plan.drawn)
            quantities += [replace(q, draws={v: end}) for q, v in drawn for end in ENDS]
        terms = [term for quantity in quantities for term in quantity.terms()]
        for term in terms if self.score != "ipw" else ():
            yield from self._regressions(term)
        for term in terms if self.score in ("dml", "ipw") else ():
            yield from self._weights(term)
        regimes = self.estimand.regimes
        for spec in self.estimand.population.propensities:
            yield from self._classifiers(spec, [regime[spec.node] for regime in regimes])

    def _regressions(self, term: TermCell) -> Iterator[Job]:
        for k in reversed(range(term.chain.first_fitted, len(term.chain.steps))):
            step = term.chain.steps[k]
            for index, classifier in step.pinned:
                yield from self._classifiers(classifier, [term.cell[index]])
            if step.regression is not None:
                fitted = term.complement(step, self.samples[0].table) or term
                key = self.learners.regression_key(step.regression, fitted)
                yield RegressionJob(key, step.regression, fitted, k)

    def _weights(self, term: TermCell) -> Iterator[Job]:
        indexes = [i for step in term.chain.steps for i in (*step.held, *dict(step.pinned))]
        for step in term.chain.steps:
            for spec in step.entering:
                values = [term.cell[i] for i in indexes if node_of(i) == spec.node]
                yield from self._classifiers(spec, values)
            for move in step.moves:
                value = moved(move, term.cell, {})
                yield SurpriseJob(move.ratio, move.ratio)
                yield RatioJob(self.learners.ratio_key(move.ratio, value), move.ratio, value)
        if self.score == "ipw" and term.chain.context:
            weighted = weighted_outcome_spec(term)
            yield WeightedOutcomeJob(
                self.learners.regression_key(weighted, term), weighted, term, 0
            )

    def _classifiers(self, spec: Classifier, values: Iterable[Intervention]) -> Iterator[Job]:
        sample, codes = self.samples[0], {0}
        n_levels = len(sample.table[spec.node].levels)
        if n_levels == 1 or self.learners.knows(spec):
            return
        if self.learners.by_role[spec.role].fits_classes_apart(n_levels):
            taken = (np.unique(value.values(sample, spec.node, slice(None))) for value in values)
            codes = {int(code) for found in taken for code in found}
        for code in sorted(codes):
            key, level = self.learners.classifier_key(spec, n_levels, code)
            yield ClassifierJob(key, spec, level)

    def _by_arm(self, job: Job) -> Job:
        """A fit for each combination of the held levels, if all are large enough in every fold."""
        table = self.samples[0].table
        sizes = {v: len(table[v].levels) for v in job.spec.held if table[v].levels}
        n_arms = prod(sizes.values())
        if not (self.learners.by_role[job.spec.role].fits_arms_apart and 1 < n_arms <= _MOST_ARMS):
            return job
        for sample in self.samples:
            arms = np.ravel_multi_index([sample.data(v) for v in sizes], list(sizes.values()))
            for train in (job.learnable(sample, train) for train, _ in sample.folds):
                counts = np.bincount(arms[train], sample.observations[train], n_arms)
                if counts.min() < _FEWEST_ROWS_IN_AN_ARM:
                    return job
        return replace(job, training_rows=every_cell(sizes))
