"""The one way through: compile, fit, score."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.coarsening import coarsened, restored
from ..data.folds import dealt, holds_each_row, refined, with_users_folds
from ..data.holes import unknown_columns
from ..data.sample import Sample, canonical, whole_table
from ..data.table import Table
from ..estimands.estimand import Estimand
from ..estimands.outcomes import Outcome, outcome_of
from ..estimation.dispatch import single_blas_thread
from ..estimation.fitting import fit
from ..estimation.nuisances import Learners, Models, Nuisances
from ..estimation.program import Program
from ..estimation.propensities import with_final_propensities
from ..estimation.quantities import quantities_of
from ..estimation.rows import out_of_fold
from ..estimation.stacking import with_stacked_outcomes
from ..estimation.support import require_enough_rows_for_inputs, require_rows
from ..graph.admg import Node, Nodes, listing
from ..identification.query import Query
from ..interventions.protocol import Regime
from ..interventions.regimes import counts_to_move, regime_of, typical_regimes
from ..learners.base import Learner
from ..missing.stages import holes_of
from ..options import Options
from ..planning.chain import Classifier
from ..planning.variables import model_inputs
from ..survival.follow_up import Exit, FollowUp
from ..survival.lifetimes import Lifetimes
from ..survival.outcomes import Risk, hazard_inputs
from .result import Result
from .schema import nodes_read, planner_for, rows_to_learn_from, typed


class Study:
    """A query on a table. Folds are dealt once, and no model is fitted twice.

    ``learners`` by role and ``samples`` replace those that the options give, as for an oracle.
    """

    @single_blas_thread()
    def __init__(
        self,
        query: Query,
        table: Table,
        options: Options,
        learners: Mapping[str, Learner] | None = None,
        samples: Sequence[Sample] | None = None,
    ) -> None:
        query.require_identified()
        self.query, self.table = query, typed(query, table, options)
        self.outer_losses: dict[str, tuple[float, float]] = {}
        self.planner = planner_for(query, self.table, options)
        self.options = options.for_rows(
            rows_to_learn_from(self.table, self.planner, options.events)
        )
        self.learners = Learners(learners or options.learners(), *self._known_propensity())
        # Rows are merged, sorted and dealt by the columns that the average effect reads.
        read = [*nodes_read(self.planner), *options.extra_columns]
        for event in options.events:
            read += hazard_inputs(query, self.table, event)[Exit.CENSORED]
        self._nodes = list(dict.fromkeys(read))
        self._given_samples = samples
        self._refined: dict[Nodes, Sequence[Sample]] = {}
        self._retyped: dict[Nodes, Study] = {}
        self.table.require_usable(self._nodes)
        is_whole = all(column.holes is None for column in self.table.columns.values())
        is_a_mean = len(query.outcomes) == 1 and not options.events
        if options.all_auto and options.deals_folds and is_a_mean and is_whole:
            self.table = coarsened(self.table, self._nodes, query.outcomes[0])

    @cached_property
    def exact(self) -> Study:
        """One whose outcome is not coarsened."""
        column = self.table[self.query.outcomes[0]]
        if column.buckets is None:
            return self
        twin = Study(self.query, self.table, self.options, self.learners.by_role)
        twin.table = self.table.with_columns([restored(column)])
        return twin

    def lend(self, other: Study) -> None:
        """Share folds and models with a study of another graph, where both read rows alike."""
        alike = all(other.table[v].kind is column.kind for v, column in self.table.columns.items())
        is_plain = not (self.table.codes or other.table.codes or unknown_columns(self.table))
        if (
            alike
            and is_plain
            and not self.options.events
            and self.exact is self
            and other.exact is other
        ):
            other.table, other.options, other._refined = self.table, self.options, self._refined
            other._given_samples, other._models = self.samples, self._models

    @property
    def given(self) -> Table:
        """The user's rows, with any holes."""
        return self.table

    @property
    def notes(self) -> list[str]:
        table, unknown = self.given, unknown_columns(self.given)
        names = [v for v in self._nodes if table[v].holes is not None and v not in unknown]
        notes = [] if self.lifetimes is None else [self.lifetimes.note]
        if names:
            notes.append(
                f"{table.units.counts @ holes_of(table, names):,.0f} rows have holes in "
                f"{listing(names)}, which count as values. That assumes that whoever chose the "
                "treatment saw only the record."
            )
        return notes

    def including(self, nodes: Iterable[Node]) -> Study:
        """One that can read these columns."""
        return self

    def _known_propensity(self) -> tuple[Any, dict[Node, Nodes]]:
        known, query = self.options.known_propensity, self.query
        treatments = () if known is None else query.effective
        are_binary = all(len(self.table[x].levels) == 2 for x in treatments)
        if not are_binary or (len(treatments) > 1 and isinstance(known, str)):
            raise ValueError(
                "A known model_propensity needs binary treatments, and as a column just one. "
                "Leave it at 'auto': a treatment with no causes in the graph gets its shares."
            )
        return known, {x: query.graph.descendants([x]) for x in treatments}

    @cached_property
    def samples(self) -> Sequence[Sample]:
        """One for each split."""
        if self._given_samples is not None:
            return self._given_samples
        return self._dealt(self.table, self._nodes)

    def _dealt(self, table: Table, nodes: Sequence[Node]) -> list[Sample]:
        options = self.options
        strata = [x for x in self.query.effective if table[x].levels]
        strata += [y for y in self.query.outcomes if len(table[y].levels) == 2]
        strata += [event for event in options.events if table[event].levels]
        seeds = np.random.default_rng(options.random_state).integers(2**30, size=options.mc_iters)
        if not options.deals_folds:
            labels = table[strata[0]].data if strata else np.zeros(len(table), int)
            sample = whole_table(table, nodes)
            return [with_users_folds(sample, labels, options.cv, seed) for seed in seeds.tolist()]
        sample = canonical(table, nodes, options.all_auto)
        # Each level of a code that models read must have rows in every fold, groups or not.
        spread = table.codes_among(nodes)
        blocks = None if spread else sample.units.clusters
        given = sample.patterns([*spread, *strata]), blocks, options.n_folds
        return [dealt(sample, *given, seed) for seed in seeds.tolist()]

    @cached_property
    def _models(self) -> list[list[Models]]:
        return [[{} for _ in sample.folds] for sample in self.samples]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        sample, (first, *others), lifetimes = self.samples[0], self.query.outcomes, self.lifetimes
        found = [outcome_of(y, sample) for y in others]
        if lifetimes is None:
            return [outcome_of(first, sample), *found]
        return [Risk.of(lifetimes, lifetimes.follow_up.horizon), *found]

    @cached_property
    def lifetimes(self) -> Lifetimes | None:
        options, table, event = self.options, self.table, self.options.event
        if event is None or options.horizon is None:
            return None
        follow_up = FollowUp.of(
            table, self.query.outcomes[0], event, options.horizon, options.cause
        )
        nodes = hazard_inputs(self.query, table, event).items()
        inputs = {kind: model_inputs(own, table.type_of) for kind, own in nodes}
        return Lifetimes(follow_up, inputs, self.samples, self.learners.by_role, options.n_jobs)

    def for_values(self, *values: Any) -> Study:
        """The study in which any counts that ``values`` shift are numbers, not levels."""
        moved = counts_to_move(values, self.query.treatments, self.table)
        if moved and moved not in self._retyped:
            table = self.table.with_continuous(moved)
            self._retyped[moved] = type(self)(
                self.query, table, self.options, self.learners.by_role
            )
        return self._retyped.get(moved, self)

    def regime(self, value: Any) -> Regime:
        return regime_of(value, self.query, self.table)

    def typical_program(self) -> Program:
        """For an average effect whose contrast is not yet known."""
        shifted = self.planner.first_plans()[0].goal.shifted
        return self.compile(
            Estimand(typical_regimes(self.query, self.table, shifted), self.outcomes)
        )

    def compile(self, estimand: Estimand) -> Program:
        quantities = quantities_of(estimand, self.planner)
        population = estimand.population
        nodes = estimand.modifiers.union(population.covariates, population.observed)
        nodes = nodes.union(*(p.plan.types for q in quantities for p in (q, *q.anchors) if p.plan))
        samples = self._samples_with(nodes.difference(self.samples[0].nodes))
        own = list(dict.fromkeys(m for outcome in estimand.outcomes for m in outcome.own_models))
        given = estimand, quantities, samples, self.learners, self.options.score
        return Program(*given, outer_models=own)

    def _samples_with(self, extra: Nodes) -> Sequence[Sample]:
        """Rows that were merged or tied are told apart by more columns, within the same folds."""
        names, first = [v for v in self.table.columns if v in extra], self.samples[0]
        self.table.require_usable(extra)
        are_apart = holds_each_row(first) and not all(self.table[v].levels for v in first.nodes)
        if not extra or are_apart or not self.options.deals_folds:
            return self.samples
        if extra not in self._refined:
            self._refined[extra] = [refined(s, names, self.options.all_auto) for s in self.samples]
        return self._refined[extra]

    @single_blas_thread()
    def run(self, estimand: Estimand) -> Result:
        program, options = self.compile(estimand), self.options
        require_rows(program, self.query.effective)
        require_enough_rows_for_inputs(program)
        splits, weightings = [], []
        for sample, models in zip(program.samples, self._models, strict=True):
            nuisances = Nuisances(sample, program.learners, models, options.min_propensity)
            fit(program.jobs, nuisances, options.n_jobs)
            for calibrate in (with_final_propensities, with_stacked_outcomes):
                nuisances = calibrate(program, nuisances)
            weightings.append(
                estimand.population.weighting(sample, partial(propensity_of, nuisances))
            )
            splits.append(nuisances)
        result = Result(program, splits, weightings, options)
        _ = result.scores  # any refusal comes now
        return result

    def resampled(self, rng: np.random.Generator, fraction: float) -> Study:
        table = replace(self.table, units=self.table.units.resampled(rng, fraction))
        seed = int(rng.integers(2**30))
        options = replace(self.options, cv=self.options.n_folds, random_state=seed)
        return type(self)(self.query, table, options, self.learners.by_role)


def propensity_of(nuisances: Nuisances, spec: Classifier, regime: Regime) -> Array:
    return out_of_fold(nuisances, lambda rows: rows.probability(spec, regime))
