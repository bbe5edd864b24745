"""A study of a table whose holes are missing at random.

Models learn from the complete rows, weighted back, where overlap and support are judged too. The
estimate then comes from their scores on the signed versions of all rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.holes import AS_VALUE, AT_RANDOM, assumption_for, mark_of, unknown_columns, with_holes
from ..data.sample import Sample
from ..data.table import Table
from ..data.units import Units
from ..errors import NotEstimableError
from ..estimands.estimand import Estimand
from ..estimation.dispatch import single_blas_thread
from ..estimation.fitting import fit
from ..estimation.jobs import RegressionJob
from ..estimation.nuisances import Nuisances
from ..estimation.program import Program
from ..estimation.propensities import with_final_propensities
from ..estimation.quantities import Quantity
from ..estimation.scoring import Scores, score
from ..graph.admg import NONE, Node, listing
from ..identification.query import AFTER_DROPOUT, DROPOUT, Query
from ..inference.influence import Allowance
from ..interventions.regimes import rule_inputs
from ..missing.completion import Completion, Teachers, completed
from ..missing.stages import Stage, holes_of, stages_of, worth_filling
from ..missing.versions import SignedUnits, Versions
from ..options import Options
from .result import Result
from .study import Study, propensity_of

_MOST_LISTED_STAGES = 4  # in a table of levels alone, where each can be filled exactly


def open_study(query: Query, table: Table, options: Options) -> Study:
    if isinstance(options.missing, Mapping):
        for name in (v for v in options.missing if v not in {*table.columns, *table.unreadable}):
            raise ValueError(f"missing names {name!r}, which is not an observed node of the graph.")
    between = query.affected & query.graph.ancestors(query.outcomes)
    # What the first treatment changes and a later one depends on is a covariate of that one.
    mediators = between - query.graph.ancestors(query.treatments)
    fixed = {*query.treatments, *query.outcomes, *mediators, *options.extra_columns}
    assumed = {name: assumption_for(name, options.missing) for name in table.columns}
    assumed |= dict.fromkeys(query.dag.graph.get(DROPOUT, ()), AT_RANDOM)
    for name in (v for v in query.dag.graph.get(AFTER_DROPOUT, ()) if assumed.get(v) == AS_VALUE):
        raise NotEstimableError(
            f"missing='as_value' would take the units that dropped out before {name!r} for units "
            "that came and were not measured. Use 'at_random', or in the long table fill the "
            "holes with one value and add a varying column that marks them."
        )
    table = with_holes(table, assumed, fixed)
    return (IncompleteStudy if unknown_columns(table) else Study)(query, table, options)


class IncompleteStudy(Study):
    """It can plan. ``for_values`` fits the models of the holes, and gives a study that can run."""

    teachers = Teachers()
    _wanted = NONE

    @cached_property
    def _holed(self) -> list[Node]:
        unknown = unknown_columns(self.table)
        needed = [v for v in unknown if v in self._wanted or v in self._nodes]
        return worth_filling(self.table, needed, [v for v in unknown if v not in needed])

    @cached_property
    def _whole(self) -> list[Node]:
        table, unknown = self.table, unknown_columns(self.table)
        return [v for v in table.columns if v not in unknown and table.is_usable(v)]

    @cached_property
    def stages(self) -> list[Stage]:
        table, holed = self.table, self._holed
        has_levels = all(table[v].levels for v in (*self._whole, *holed))
        merge = not has_levels or len(holed) > _MOST_LISTED_STAGES
        return stages_of(table, self.query, holed, self._whole, merge) if holed else []

    @cached_property
    def samples(self) -> Sequence[Sample]:
        marks = [mark_of(self.table[v]) for v in self._holed]
        nodes = dict.fromkeys([*self._nodes, *self._whole, *self._holed, *(m.name for m in marks)])
        return self._given_samples or self._dealt(self.table.with_columns(marks), list(nodes))

    def including(self, nodes: Iterable[Node]) -> Study:
        more = frozenset(unknown_columns(self.table)).intersection(nodes).difference(self._holed)
        if not more:
            return self
        if more not in self._retyped:
            wider = IncompleteStudy(self.query, self.table, self.options, self.learners.by_role)
            wider._wanted, self._retyped[more] = self._wanted | more, wider
        return self._retyped[more]

    def compile(self, estimand: Estimand) -> Program:
        return _with_stages(super().compile(estimand), self.stages)

    def for_values(self, *values: Any) -> Study:
        wanted = [*self._wanted, *rule_inputs(values, self.query.treatments)]
        study = super().for_values(*values).including(wanted)
        assert isinstance(study, IncompleteStudy)
        return study._completed

    @cached_property
    def _completed(self) -> Study:
        left = [v for v in unknown_columns(self.table) if v not in self._holed]
        unfit = [replace(self.table[v], n_invalid=holes_of(self.table, [v]).sum()) for v in left]
        if not self.stages:
            table = self.table.with_columns(unfit)
            return Study(self.query, table, self.options, self.learners.by_role)
        with single_blas_thread():
            splits = [completed(sample, self.stages, self.teachers) for sample in self.samples]
        return CompletedStudy(self, splits, unfit)


def _with_stages(program: Program, stages: Sequence[Stage]) -> Program:
    lines = [line for stage in stages for line in stage.describe()]
    return replace(program, outer_models=[*program.outer_models, *lines])


class CompletedStudy(Study):
    """Its table has the user's rows, then the imputed versions, which count for nothing there."""

    def __init__(
        self, opened: IncompleteStudy, splits: Sequence[Completion], unfit: Sequence[Any]
    ) -> None:
        self.query, self.planner, self.options = opened.query, opened.planner, opened.options
        self.learners, self._nodes = opened.learners, opened._nodes
        self._opened, self._splits, self.outer_losses = opened, splits, splits[0].losses
        bases = opened.samples
        self.table, sources = _with_versions(opened.table.with_columns(unfit), bases, splits)
        self._all = [replace(base, table=self.table) for base in bases]
        self._given_samples = [
            base.only(split.weights > 0, split.weights)
            for base, split in zip(self._all, splits, strict=True)
        ]
        self._versions = [
            _sample_of(base, split.versions, source)
            for base, split, source in zip(self._all, splits, sources, strict=True)
        ]

    @property
    def given(self) -> Table:
        return self._opened.table

    @property
    def notes(self) -> list[str]:
        opened, table = self._opened, self.given
        count = table.units.counts @ holes_of(table, opened._holed)
        words = (
            f"{count:,.0f} rows have holes in {listing(opened._holed)}. They are taken to be "
            f"missing at random: whether a value is missing depends only on what was recorded."
        )
        if not (opened.stages[0].known or opened.stages[0].later):
            words += (
                f" No column is whole, so nothing can explain the holes in "
                f"{listing(opened.stages[0].nodes)}: they must be missing completely at random."
            )
        return [words, *super().notes]

    def for_values(self, *values: Any) -> Study:
        return self

    def _samples_with(self, extra: Any) -> Sequence[Sample]:
        self.table.require_usable(extra)
        return self.samples

    def compile(self, estimand: Estimand) -> Program:
        return _with_stages(super().compile(estimand), self._opened.stages)

    @single_blas_thread()
    def run(self, estimand: Estimand) -> Result:
        program, options, holed = self.compile(estimand), self.options, set(self._opened._holed)
        whole = [  # they need no complete rows
            job
            for job in program.jobs
            if not isinstance(job, RegressionJob)
            and holed.isdisjoint([getattr(job.spec, "node", None), *job.spec.inputs])
        ]
        for sample, models in zip(self._all, self._models, strict=True):
            fit(whole, Nuisances(sample, self.learners, models, None), options.n_jobs)
        recorded = super().run(estimand)
        program = replace(program, samples=self._versions, checks=False)
        splits = [
            with_final_propensities(program, replace(own, sample=sample, memory={}))
            for own, sample in zip(recorded.nuisances, self._versions, strict=True)
        ]
        weightings = [
            estimand.population.weighting(own.sample, partial(propensity_of, own)) for own in splits
        ]
        return _Completed(
            program, splits, weightings, options, recorded, self._splits, self._opened.samples
        )


def _with_versions(
    table: Table, bases: Sequence[Sample], splits: Sequence[Completion]
) -> tuple[Table, list[Array]]:
    """The longer table, and each split's versions as rows of it."""
    own, sources = [np.arange(len(table))], []
    donors = {node: [own[0].copy()] for node in splits[0].versions.donors}
    for base, versions in zip(bases, (split.versions for split in splits), strict=True):
        source, imputed = base.source[versions.origins], np.flatnonzero(~versions.is_real)
        filled = np.flatnonzero(versions.filled)
        for node, parts in donors.items():
            parts[0][source[filled]] = versions.donors[node][filled]  # in place of a placeholder
            parts.append(versions.donors[node][imputed])
        start = sum(map(len, own))
        own.append(source[imputed])
        source[imputed] = start + np.arange(len(imputed))
        sources.append(source)
    rows, columns = np.concatenate(own), {}
    for name, column in table.columns.items():
        if name in donors:
            taken, holes = np.concatenate(donors[name]), np.asarray(column.holes)
            taken[holes[taken]] = holes.argmin()  # rows that were merged with others
            columns[name] = replace(column.take(taken), holes=None)
        else:
            columns[name] = column.take(rows)
    units = table.units.take(rows)
    counts = units.counts * (np.arange(len(rows)) < len(table))
    longer = replace(
        table,
        columns=columns,
        units=Units(counts, units.weights, units.clusters),
        given_index=table.index[rows],
        kept=None,
        marks={name: mark.take(rows) for name, mark in table.marks.items()},
        stand_ins={
            code: {name: replace(c, data=c.data[rows]) for name, c in derived.items()}
            for code, derived in table.stand_ins.items()
        },
    )
    return longer, sources


def _sample_of(base: Sample, versions: Versions, source: Array) -> Sample:
    fold, none = base.fold_of_rows[versions.origins], np.zeros(0, np.intp)
    folds = tuple((none, np.flatnonzero(fold == k)) for k in range(len(base.folds)))
    return replace(base, source=source, units=SignedUnits.over(base.units, versions), folds=folds)


@dataclass(frozen=True, eq=False)
class _Completed(Result):
    complete: Result
    splits: Sequence[Completion]
    bases: Sequence[Sample]

    @property
    def recorded(self) -> Result:
        return self.complete

    def rescored(self, quantities: Sequence[Quantity]) -> Result:
        program = replace(self.program, quantities=quantities)
        return replace(self, program=program, complete=self.complete.rescored(quantities))

    def by_unit(self, split: int, values: Array) -> tuple[Sample, Array]:
        units = self.program.samples[split].units
        assert isinstance(units, SignedUnits)
        return self.bases[split], units.totals(values)

    @cached_property
    def scores(self) -> list[Scores]:
        unbalanced = self.complete.plain.scores
        return [self._scores(k, unbalanced[k]) for k in range(len(self.splits))]

    def _scores(self, k: int, unbalanced: Scores) -> Scores:
        program, split, own = self.plain.program, self.splits[k], self.complete.scores[k]
        found = score(program, self.nuisances[k], self.weightings[k], self.options.n_jobs)
        influence, versions = found.influence, split.versions
        real = np.flatnonzero(versions.is_real)
        real = real[np.argsort(versions.origins[real])]

        def spread(values: Array, axis: int = 0) -> Array:
            """From the complete rows to their own versions."""
            moved = np.zeros((len(versions), *np.moveaxis(values, axis, 0).shape[1:]), values.dtype)
            moved[real] = np.moveaxis(values, axis, 0)
            return np.moveaxis(moved, 0, axis)

        # What balancing gains in a row counts for that row alone: weighted up, it would be noise.
        gains = (own.influence.scores - unbalanced.influence.scores) / versions.shares[real, None]
        added = (own.influence.weights - unbalanced.influence.weights) / versions.shares[real, None]
        seen = [
            versions.donors[y] == self.bases[k].source[versions.origins]
            for outcome in program.estimand.outcomes
            for y in outcome.nodes
            if y in versions.donors
        ]
        is_seen = np.all([np.ones(len(versions), bool), *seen], axis=0) | versions.is_real
        allowance = own.influence.allowance
        if allowance is not None:
            allowance = replace(allowance, bounds=spread(allowance.bounds, 1))
        influence = replace(
            influence,
            scores=influence.scores + spread(gains),
            weights=(influence.weights + spread(added)) * is_seen[:, None],
            allowance=self._allowance(k, found, allowance),
            suspected=own.influence.suspected,
        )
        records = [r if r.gap is None else replace(r, gap=spread(r.gap)) for r in own.overlap]
        focus = self.weightings[k].rows > 0
        records += [
            r if r.gap is None else replace(r, gap=r.gap[versions.origins] & focus)
            for r in split.overlap
        ]
        return replace(found, influence=influence, overlap=records)

    def _allowance(self, k: int, found: Scores, inner: Allowance | None) -> Allowance | None:
        """Where no row has a stage, the outcome under any regime may be anything in its range."""
        split, quantities = self.splits[k], self.program.quantities
        if not split.gaps:
            return inner
        scales = [q.outcome.scale for q in quantities for _ in q.outcome.outputs]
        low, high = np.array([s.centre + s.unit * np.array(s.extremes) for s in scales]).T
        predicted = np.clip(found.row_plug_in, low, high)
        bounds = np.zeros((3, *predicted.shape)) if inner is None else inner.bounds.astype(float)
        for gap in split.gaps:
            shares = gap.shares[split.versions.origins] * np.abs(found.influence.presence)
            room = low - predicted, high - predicted, gap.abruptness * (high - low) + 0 * predicted
            bounds += np.array(room) * shares[:, None]
        clustering = np.full(len(low), max(gap.clustering for gap in split.gaps))
        if inner is not None:
            clustering = np.maximum(clustering, inner.clustering)
        return Allowance(bounds, high - low, clustering)
