"""Fitting each stage's two models out of fold, and turning a sample's rows into versions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..arrays import Array
from ..data.holes import mark_of
from ..data.sample import Sample
from ..data.table import Table
from ..errors import NotEstimableError
from ..estimation.floors import probability_floor
from ..estimation.gaps import Gap, gap_among
from ..estimation.overlap import Overlap
from ..graph.admg import Node, listing
from ..learners.auto import AutoLearner
from ..learners.base import Classifier, Task
from ..planning.variables import model_inputs
from .imputation import Copula, Levels, Numbers, Patterns, law_of
from .stages import Stage
from .versions import NO_DONOR, Versions

_FEWEST_COMPLETE_ROWS = 30
_DRAWS, _DRAWS_IN_A_LONG_TABLE, _DRAWS_FOR_COUNTS = 4, 2, 32
_LONG_TABLE = 20_000
_MOST_LEVELS_LISTED, _MOST_VERSIONS_LISTED = 4, 2_000_000


@dataclass(frozen=True)
class Completion:
    """What one split found. ``weights`` carry the complete rows back to all, and are else zero."""

    versions: Versions
    weights: Array
    overlap: Sequence[Overlap]
    gaps: Sequence[Gap]
    losses: dict[
        str, tuple[float, float]
    ]  # squared errors of each model of holes, and of a constant


@dataclass(frozen=True)
class Teachers:
    """The learners of the two kinds of model. A test may make either one wrong."""

    chance: AutoLearner = AutoLearner()  # noqa: RUF009 - it is frozen
    law: AutoLearner = AutoLearner()  # noqa: RUF009


@dataclass(frozen=True)
class _Chance:
    """Of having a stage. The odds against are scaled to add up to the rows that lack it."""

    models: Sequence[Classifier] = ()
    scale: float = 1.0
    floor: float = 0.0

    def __call__(self, fold: int, inputs: Sequence[Array], n: int) -> Array:
        if not self.models:
            return np.ones(n)
        chance = np.maximum(self.models[fold](inputs, 1) * np.ones(n), self.floor)
        return chance / (chance + self.scale * (1 - chance))


def completed(sample: Sample, stages: Sequence[Stage], teachers: Teachers) -> Completion:
    table, n = sample.table, len(sample)
    lacks = [stage.holes[sample.source] for stage in stages]
    _require_complete_rows(sample, stages, ~np.any(lacks, axis=0))
    donors = {
        node: np.where(np.asarray(table[node].holes)[sample.source], NO_DONOR, sample.source)
        for stage in stages
        for node in stage.nodes
    }
    real = Versions(
        np.arange(n), np.ones(n), np.ones(n), donors, np.ones(n, bool), np.zeros(n, bool)
    )
    versions, weights, rng = real, np.ones(n), np.random.default_rng(sample.seed)
    found = Completion(real, weights, overlap := [], gaps := [], {})
    listed = prod(1 + len(table[node].levels) for node in donors) * n
    lists_all = all(table[v].levels for v in sample.nodes) and sample.units.n_rows > 2 * n
    for stage, lacking in zip(stages, lacks, strict=True):
        step = _Step(sample, stage, real, weights, ~lacking & (weights > 0), rng)
        chance, chances = step.chance(teachers.chance)
        if chance.models:
            record, gap, found.losses[f"P({stage.need})"] = step.judged(chances, chance.floor)
            overlap.append(record)
            gaps += [] if gap is None else [gap]
        most_levels: float = _MOST_LEVELS_LISTED * (stage is stages[-1])
        most_levels = np.inf if lists_all and listed <= _MOST_VERSIONS_LISTED else most_levels
        versions = step.applied(versions, chance, teachers.law, most_levels)
        weights = weights * step.took / chances
    if lists_all:
        weights = weights * _calibration(
            sample, (*stages[-1].known, *stages[-1].nodes), versions, weights
        )
    return replace(found, versions=versions, weights=weights)


def _calibration(
    sample: Sample, nodes: Sequence[Node], versions: Versions, weights: Array
) -> Array:
    """Factors that give each cell of complete rows the mass that all the versions give it.

    The models that learn from those rows are then right if either model of the holes is.
    """
    table, mass = sample.table, sample.units.mass
    source, cells = sample.source[versions.origins], sample.fold_of_rows[versions.origins]
    for column in (table[node] for node in nodes):
        codes = column.data[versions.donors.get(column.name, source)]
        cells = pd.factorize(cells * len(column.levels) + codes)[0]
    real, origins = cells[versions.is_real], versions.origins[versions.is_real]
    wanted = np.bincount(cells, mass[versions.origins] * versions.shares)
    factors = np.ones(len(sample))
    factors[origins] = wanted[real] / np.bincount(real, (mass * weights)[origins])[real]
    return np.clip(factors, 0.1, 10)


def _require_complete_rows(sample: Sample, stages: Sequence[Stage], complete: Array) -> None:
    units = sample.units
    if units.counts @ complete >= _FEWEST_COMPLETE_ROWS and all(
        complete[train].any() for train, _ in sample.folds
    ):
        return
    holes = {v: np.asarray(sample.table[v].holes) for stage in stages for v in stage.nodes}
    counts = {v: units.counts @ own[sample.source] for v, own in holes.items()}
    worst = sorted(counts, key=lambda v: -counts[v])[:5]
    raise NotEstimableError(
        f"Only {units.counts @ complete:,.0f} of {units.n_rows:,.0f} rows are complete, and "
        f"missing='at_random' needs {_FEWEST_COMPLETE_ROWS} to learn what holes hide. Most are in "
        f"{listing(f'{v} ({counts[v]:,.0f})' for v in worst)}. If whoever chose the treatment saw "
        "only the record, give those covariates missing='as_value'."
    )


@dataclass(frozen=True)
class _Step:
    """One stage on one sample. The rows that have ``arrived`` have all earlier stages."""

    sample: Sample
    stage: Stage
    real: Versions
    arrived: Array
    took: Array
    rng: np.random.Generator

    @property
    def table(self) -> Table:
        return self.sample.table

    @property
    def _known(self) -> tuple[Node, ...]:
        return model_inputs(self.stage.known, self.table.type_of)

    def _values(self, versions: Versions, node: Node) -> Array:
        """A hole has the column's placeholder."""
        column, own = self.table[node], self.sample.source[versions.origins]
        if node not in versions.donors:
            return column.data[own]
        donors = versions.donors[node]
        return column.data[
            np.where(donors == NO_DONOR, np.argmax(np.asarray(column.holes)), donors)
        ]

    def _inputs(self, versions: Versions) -> list[Array]:
        marks = [(versions.donors[v] == NO_DONOR).astype(np.int8) for v in self.stage.later]
        return [*(self._values(versions, v) for v in (*self._known, *self.stage.later)), *marks]

    def _task(self, fold: int, among: Array) -> tuple[Task, Array]:
        sample, train = self.sample, self.sample.folds[fold][0]
        rows, later = train[among[train]], [self.table[v] for v in self.stage.later]
        columns = [*(self.table[v] for v in self._known), *later, *map(mark_of, later)]
        units, seen = sample.units.take(rows), sample.observations[rows]
        task = Task(
            [column.feature(held=False) for column in columns],
            self._inputs(self.real.take(rows)),
            self.took[rows].astype(np.intp),
            seen,
            units.weights * units.counts / seen * self.arrived[rows],
            units.clusters,
            sample.seed + fold,
        )
        return task, rows

    def chance(self, learner: AutoLearner) -> tuple[_Chance, Array]:
        """The model, and what it says of each row."""
        sample, arriving = self.sample, self.arrived > 0
        if (self.took == arriving).all():
            return _Chance(), np.ones(len(sample))
        models = [learner.classify(self._task(k, arriving)[0], 2) for k in range(len(sample.folds))]
        mass, n = sample.units.mass * self.arrived, float(sample.units.counts @ arriving)
        usual = mass @ self.took / mass.sum()
        chance = _Chance(models, floor=probability_floor(n) * min(1, 2 * usual))
        found = np.ones(len(sample))
        for k, (_, test) in enumerate(sample.folds):
            if len(test := test[arriving[test]]):
                found[test] = chance(k, self._inputs(self.real.take(test)), len(test))
        # Only ever down: where weights fall short there is a gap, which no other row can fill.
        scale = min(1.0, mass @ ~self.took / max(mass @ (self.took * (1 / found - 1)), 1e-300))
        return replace(chance, scale=scale), found / (found + scale * (1 - found))

    def judged(
        self, chances: Array, floor: float
    ) -> tuple[Overlap, Gap | None, tuple[float, float]]:
        units, arriving = self.sample.units, self.arrived > 0
        counts, weights = units.counts * arriving, self.arrived * self.took / chances
        gap = gap_among(self.arrived, self.took, chances, units)
        record = Overlap(
            self.stage.need + f" given {self.stage.given}" * bool(self.stage.given),
            counts.sum(),
            counts @ (chances <= floor * 1.001),
            (counts @ weights) ** 2 / (counts @ weights**2),
            term="missing values",
            weights=np.array([weights, counts])[:, self.took][:, :: 1 + len(counts) // 20_000],
            gap=None if gap is None else gap.shares > 0,
            history=self.stage.known,
        )
        usual = np.average(self.took, weights=counts)
        loss = np.average((self.took - chances) ** 2, weights=counts)
        return record, gap, (float(loss), float(usual * (1 - usual)))

    def applied(
        self, versions: Versions, chance: _Chance, learner: AutoLearner, most_levels: float
    ) -> Versions:
        """Each version with the stage counts 1/π times, less imputed copies of it."""
        parts, nodes = [], self.stage.nodes
        for fold in np.unique(folds := self.sample.fold_of_rows[versions.origins]).tolist():
            own = versions.take(np.flatnonzero(folds == fold))
            has = np.all([own.donors[node] != NO_DONOR for node in nodes], axis=0)
            kept, lacking = own.take(np.flatnonzero(has)), own.take(np.flatnonzero(~has))
            weights = 1 / chance(fold, self._inputs(kept), len(kept)) if len(kept) else np.ones(0)
            hidden = kept.times(1 - weights, 0).take(np.flatnonzero(weights > 1 + 1e-9))
            parts.append(kept.times(weights, 1))
            if len(wanted := Versions.joined([lacking, hidden])):
                parts.append(self._imputed(wanted, len(lacking), fold, learner, most_levels))
        return Versions.joined(parts)

    def _imputed(
        self, wanted: Versions, n_lacking: int, fold: int, learner: AutoLearner, most_levels: float
    ) -> Versions:
        """The first ``n_lacking`` have holes of their own."""
        (task, rows), inputs = self._task(fold, self.took), self._inputs(wanted)
        columns, source = [self.table[v] for v in self.stage.nodes], self.sample.source[rows]
        law: Copula | Levels | Numbers = (
            Copula.of(columns, task, source)
            if len(columns) > 1
            else law_of(columns[0], task, source, learner)
        )
        is_listed = isinstance(law, Levels) and len(law.donors) <= most_levels
        if isinstance(law, Levels) and is_listed:
            chances = law.chances(inputs, len(wanted))
            copies, levels = np.nonzero(chances)
            shares, donors = chances[copies, levels], law.donors[levels][:, None]
        else:
            counts = np.where(wanted.is_copy, 1, self._n_draws)
            copies = np.repeat(np.arange(len(wanted)), counts)
            shares, places = 1 / counts[copies], self._places(counts, len(columns))
        found = wanted.take(copies).times(shares, shares)
        if isinstance(law, Copula):
            kept = np.column_stack([found.donors[v] for v in self.stage.nodes])
            holes, is_hidden = kept == NO_DONOR, copies >= n_lacking
            if is_hidden.any():
                holes[is_hidden] = self._patterns().lent(inputs, copies[is_hidden], self.rng)
            own = [self._values(found, v) for v in self.stage.nodes]
            drawn = law.drawn(own, [v[copies] for v in inputs], holes, ndtri(places))
            donors = np.where(holes, drawn, kept)
        elif not is_listed:
            donors = law.drawn(inputs, copies, places[:, 0])[:, None]
        changed = dict(zip(self.stage.nodes, donors.T, strict=True))
        changed |= {node: np.full(len(found), NO_DONOR) for node in self.stage.ends}
        return replace(
            found,
            donors={**found.donors, **changed},
            is_real=np.zeros(len(found), bool),
            is_copy=found.is_copy | (not is_listed),
        )

    def _patterns(self) -> Patterns:
        lacking = self.real.take(np.flatnonzero((self.arrived > 0) & ~self.took))
        holes = np.column_stack([lacking.donors[v] == NO_DONOR for v in self.stage.nodes])
        return Patterns.of(holes, self._inputs(lacking))

    @property
    def _n_draws(self) -> int:
        if len(self.sample) > _LONG_TABLE:
            return _DRAWS_IN_A_LONG_TABLE
        return _DRAWS_FOR_COUNTS if self.sample.observations.mean() > 2 else _DRAWS

    def _places(self, counts: Array, width: int) -> Array:
        """Quantiles for ``counts`` draws each: one in every stratum, in pairs that mirror."""
        sizes, starts = np.repeat(counts, counts), np.repeat(counts.cumsum() - counts, counts)
        ranks = np.arange(len(sizes)) - starts
        places = (ranks[:, None] + self.rng.uniform(1e-9, 1 - 1e-9, (len(sizes), width))) / sizes[
            :, None
        ]
        upper = ranks > (sizes - 1) / 2
        places[upper] = 1 - places[(starts + sizes - 1 - ranks)[upper]]
        flipped = np.repeat(self.rng.random((len(counts), width)) < 0.5, counts, axis=0)
        return np.where(flipped, 1 - places, places)
