"""One model to fit in each fold: its target, its inputs and its training rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..estimands.outcomes import Standardisation
from ..graph.admg import listing
from ..interventions.draw import Draw
from ..interventions.level import Level
from ..interventions.protocol import Intervention, Regime, describe, follows
from ..learners.base import Gathered, Learner, Predictor, Task, in_chunks
from ..learners.density_ratio import NoSurprise, Surprise
from ..learners.table import class_table, mean_table
from ..planning.chain import Classifier, DensityRatio, Model, Regression
from .nuisances import Key, Nuisances
from .quantities import TermCell
from .rows import Rows
from .weights import weights_of


@dataclass(frozen=True, eq=False)
class Job(ABC):
    """Each of ``training_rows`` gets its own fit, on the fold's training rows that follow it."""

    key: Key
    spec: Model
    training_rows: Sequence[Regime] = field(default=({},), kw_only=True)

    @property
    def inputs(self) -> list[Any]:
        """Those that vary within one fit."""
        return [node for node in self.spec.inputs if node not in self.training_rows[0]]

    @property
    def reads_weights(self) -> bool:
        """A fold's regressions and its weights do not wait for each other."""
        return self.spec.role == "propensity"

    def n_fits(self, sample: Sample) -> int:
        """In each fold. With no inputs the model is a mean, and no learner is called."""
        return len(self.training_rows) * bool(self.inputs)

    def learnable(self, sample: Sample, rows: Array) -> Array:
        """Without those whose follow-up had ended."""
        ended = sample.ended([getattr(self.spec, "node", None), *self.spec.held], rows)
        return rows if ended is False else rows[~ended]

    def fitted(self, nuisances: Nuisances, fold: int, threads: int | None) -> Any:
        sample, learner = nuisances.sample, nuisances.learners.by_role[self.spec.role]
        train, models = self.learnable(sample, sample.folds[fold][0]), []
        for regime in self.training_rows:
            rows = train[follows(sample, regime, train)] if regime else train
            task = self._task(nuisances, fold, rows, threads)
            models.append(self.fit(learner, task, nuisances, fold))
        if len(models) == 1:
            return models[0]
        arms = {
            self.spec.inputs.index(v): len(sample.table[v].levels) for v in self.training_rows[0]
        }
        return _ByArm(arms, models)

    def _task(self, nuisances: Nuisances, fold: int, rows: Array, threads: int | None) -> Task:
        sample = nuisances.sample
        source, units = sample.source[rows], sample.units.take(rows)
        columns = [sample.table[node] for node in self.inputs]
        # What the rows of a cluster share is no longer noise, if the model reads its code.
        reads_code = any(column.is_code for column in columns)
        is_explained = reads_code and nuisances.learners.by_role[self.spec.role].is_auto
        return Task(
            [column.feature(held=column.name in self.spec.held) for column in columns],
            Gathered([column.data for column in columns], source),
            in_chunks(lambda some: self.target(Rows(nuisances, [(fold, rows[some])])), source),
            sample.observations[rows],
            units.weights * (units.counts / sample.observations[rows]),
            None if is_explained else units.clusters,
            sample.seed + fold,
            threads,
            sample.has_users_folds,
        )

    @abstractmethod
    def target(self, rows: Rows) -> Array | float: ...

    @abstractmethod
    def fit(self, learner: Learner, task: Task, nuisances: Nuisances, fold: int) -> Any: ...

    @abstractmethod
    def describe(self, sample: Sample) -> str: ...

    def predictions(self, rows: Rows) -> dict[str, Array]:
        """At the rows as they are, in the user's units. The keys tell several columns apart."""
        return {}

    def errors(self, rows: Rows) -> list[tuple[Array, Array]]:
        """Targets and their predictions, by which the model is judged."""
        return []

    def _formula(self, target: object) -> str:
        return f"{target} | {listing(self.spec.inputs)}" if self.spec.inputs else str(target)


@dataclass(frozen=True)
class _ByArm:
    arms: dict[int, int]  # the position of each input that picks the model, and its levels
    models: Sequence[Callable[..., Array]]

    def __call__(self, columns: Sequence[Array], *level: int) -> Array:
        arms = np.ravel_multi_index([columns[k] for k in self.arms], list(self.arms.values()))
        others = [column for k, column in enumerate(columns) if k not in self.arms]
        if arms.min() == arms.max():
            return self.models[arms[0]](others, *level)
        predictions = np.empty(len(arms))
        for arm in np.unique(arms):
            rows = arms == arm
            predictions[rows] = self.models[arm]([column[rows] for column in others], *level)
        return predictions


@dataclass(frozen=True, eq=False)
class ClassifierJob(Job):
    spec: Classifier
    level: int | None  # if it has a model of its own

    def target(self, rows: Rows) -> Array:
        codes = np.asarray(rows.column(self.spec.node))
        return codes if self.level is None else codes == self.level

    def fit(self, learner: Learner, task: Task, nuisances: Nuisances, fold: int) -> Any:
        n_levels = len(nuisances.sample.table[self.spec.node].levels)
        classify = learner.classify if self.inputs else class_table
        return classify(
            task.with_target(task.target.astype(np.intp)), n_levels if self.level is None else 2
        )

    def describe(self, sample: Sample) -> str:
        cell = {} if self.level is None else {self.spec.node: Level(self.level)}
        target = describe(sample.table, cell) or self.spec.node
        return f"model_{self.spec.role}: P({self._formula(target)})"

    def _levels(self, rows: Rows) -> list[Regime]:
        n_levels = len(rows.nuisances.sample.table[self.spec.node].levels)
        codes = range(n_levels == 2, n_levels) if self.level is None else [self.level]
        return [{self.spec.node: Level(code)} for code in codes]

    def predictions(self, rows: Rows) -> dict[str, Array]:
        levels, table = self._levels(rows), rows.nuisances.sample.table
        names = [f" for {describe(table, level)}" * (len(levels) > 1) for level in levels]
        return {name: rows.probability(self.spec, v) for name, v in zip(names, levels, strict=True)}

    def errors(self, rows: Rows) -> list[tuple[Array, Array]]:
        return [(1.0 * rows.follow(v), rows.probability(self.spec, v)) for v in self._levels(rows)]


@dataclass(frozen=True)
class _Rescaled:
    predict: Predictor
    scale: Standardisation

    def __call__(self, columns: Sequence[Array]) -> Array:
        return self.scale.apply(self.predict(columns))


@dataclass(frozen=True, eq=False)
class RegressionJob(Job):
    """Its target is the next step's value, as this same fold's models predict it."""

    spec: Regression
    term: TermCell
    step: int

    @property
    def _scale(self) -> Standardisation:
        return Standardisation() if self.term.chain.outcome is None else self.term.outcome.scale

    @property
    def is_of_raw_outcome(self) -> bool:
        """Users' models see the outcome as it is: their settings may depend on its scale."""
        return not self.spec.later and not self._scale.is_probability

    def target(self, rows: Rows) -> Array | float:
        if self.spec.later or self.term.chain.outcome is None:
            return rows.value(self.term, self.step + 1, {})
        ((fold, positions),) = rows.parts
        values = self.term.outcome.targets(rows.nuisances.sample, positions, fold)[:, 0]
        return values if self.is_of_raw_outcome else self._scale.apply(values)

    def fit(self, learner: Learner, task: Task, nuisances: Nuisances, fold: int) -> Any:
        scale = self._scale
        task = replace(
            task, is_prediction=not self.term.chain.steps[self.step].sets and bool(self.spec.later)
        )
        model = learner.regress(task, scale.is_probability) if self.inputs else mean_table(task)
        return _Rescaled(model, scale) if self.is_of_raw_outcome else model

    def describe(self, sample: Sample) -> str:
        later = describe(sample.table, {index: self.term.cell[index] for index in self.spec.later})
        stage = "next stage's probability" if self.term.chain.outcome is None else "next stage"
        target = f"{stage} at {later}" if later else self.term.outcome.outputs[0].label
        return f"model_regression: E[{self._formula(target)}]"

    def predictions(self, rows: Rows) -> dict[str, Array]:
        return {"": self.errors(rows)[0][1] + self._scale.centre}

    def errors(self, rows: Rows) -> list[tuple[Array, Array]]:
        predicted = rows.predict(self.key, self.spec, {}) * self._scale.unit
        target = rows.value(self.term, self.step + 1, {}) * np.full(
            len(predicted), self._scale.unit
        )
        return [(target, predicted)]


@dataclass(frozen=True, eq=False)
class WeightedOutcomeJob(RegressionJob):
    """For the score "ipw" within a context: the weighted outcome's mean given the context."""

    reads_weights = True

    def target(self, rows: Rows) -> Array:
        *_, last = weights_of(rows, self.term)
        return last.values * last.pinned * rows.value(self.term, len(self.term.chain.steps), {})

    def fit(self, learner: Learner, task: Task, nuisances: Nuisances, fold: int) -> Any:
        return learner.regress(task, probability=False)

    def errors(self, rows: Rows) -> list[tuple[Array, Array]]:
        return [(self.target(rows), rows.predict(self.key, self.spec, {}))]


@dataclass(frozen=True, eq=False)
class SurpriseJob(Job):
    """The centre and the spread of a continuous variable, which its density ratios read."""

    spec: DensityRatio

    def n_fits(self, sample: Sample) -> int:
        return 0 if sample.table[self.spec.node].levels else 2

    def target(self, rows: Rows) -> Array | int:
        return rows.column(self.spec.node)

    def fit(self, learner: Learner, task: Task, nuisances: Nuisances, fold: int) -> Any:
        column = nuisances.sample.table[self.spec.node]
        if column.levels:
            return NoSurprise.at(column.feature(held=True))
        return Surprise.of(task, str(self.spec.node))

    def describe(self, sample: Sample) -> str:
        return f"'auto' learner: centre and spread of {self._formula(self.spec.node)}"


@dataclass(frozen=True, eq=False)
class RatioJob(SurpriseJob):
    value: Intervention

    def n_fits(self, sample: Sample) -> int:
        return self.value.n_ratio_fits(sample, self.spec.node)

    def fit(self, learner: Learner, task: Task, nuisances: Nuisances, fold: int) -> Any:
        sample, surprise = nuisances.sample, nuisances.models[fold][self.spec]
        rows = self.learnable(sample, sample.folds[fold][0])
        return self.value.fit_ratio(learner, task, surprise, sample, self.spec.node, rows)

    @property
    def _trained_on(self) -> Intervention:
        return Draw(1, 1) if self.value.natural is None else self.value

    def describe(self, sample: Sample) -> str:
        moved = describe(sample.table, {self.spec.node: self.value})
        target = self.spec.node if self.value.natural is None else moved
        return f"model_propensity: density ratio of {self._formula(target)}"

    def predictions(self, rows: Rows) -> dict[str, Array]:
        return {"": rows.density_ratio(self.spec, self._trained_on, {})}

    def errors(self, rows: Rows) -> list[tuple[Array, Array]]:
        """Half of the rows stand as they are, and half as moved."""
        value, is_moved = self._trained_on, np.arange(len(rows.positions)) % 2
        ratios = [rows.density_ratio(self.spec, value, at) for at in ({}, {self.spec.node: value})]
        return [(1.0 * is_moved, 1 - 1 / (1 + np.choose(is_moved, ratios)))]


def weighted_outcome_spec(term: TermCell) -> Regression:
    return Regression(f"weighted {term.chain.steps}", term.chain.context, (), tuple(term.cell))
