"""The models of one fold, each fitted when first needed, and their predictions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..graph.admg import Node
from ..learners.auto import AutoLearner
from ..learners.base import Array, Gathered, Learner, Predictor, Task, in_chunks
from ..learners.density_ratio import DensityRatioModel, Surprise, fit_density_ratio, fit_shift_ratio
from ..planning.chain import Classifier, DensityRatio, Model, Move, Regression
from .sample import Sample
from .scales import Bounds, OutcomeScale
from .values import MARGINAL, Assigned, Cell, Dose, Drawn, Offset, Setting, Value

Models = dict[Hashable, Any]


@dataclass(frozen=True, eq=False)
class Shared:
    """All that the folds of one split have in common. A cluster's workers get it once."""

    sample: Sample
    learners: Mapping[str, Learner]
    scales: Mapping[Node, OutcomeScale]
    bounds: Bounds

    def __sizeof__(self) -> int:
        """Dask sends an argument once, and not with each task, only if it knows it to be large."""
        return 8 * len(self.sample.source) * (3 + len(self.sample.folds))


@dataclass(frozen=True)
class _Rescaled:
    predict: Predictor
    scale: OutcomeScale

    def __call__(self, columns: Sequence[Array]) -> Array:
        return self.scale.apply(self.predict(columns))


@dataclass(eq=False)
class Fold:
    shared: Shared
    number: int
    models: Models
    threads: int | None = None  # that one model may use

    def __post_init__(self) -> None:
        self.sample = self.shared.sample
        self.train, self.test = self.sample.folds[self.number]

    def classifier(self, spec: Classifier) -> Callable[..., Array]:
        learner = self.shared.learners[spec.role]
        role = "auto" if isinstance(learner, AutoLearner) else spec.role
        key = role, spec.node, spec.inputs, spec.held
        if key not in self.models:
            task = self._task(spec, self.sample.data(spec.node, self.train).astype(np.intp))
            self.models[key] = learner.classify(task, len(self.sample.table[spec.node].levels))
        return self.models[key]

    def regression(
        self,
        spec: Regression,
        later: Hashable,
        outcome: Node | None,
        target_of: Callable[[Array], Array | float],
        bounded: bool = True,
    ) -> Predictor:
        """The regression of ``target_of(rows)``, which depends on the values ``later``."""
        if (spec, later) in self.models:
            return self.models[spec, later]
        learner = self.shared.learners["regression"]
        scale = None if outcome is None else self.shared.scales[outcome]
        source = self.sample.source[self.train]
        model: Predictor
        if scale is None or scale.is_binary or spec.later:
            target = in_chunks(lambda rows: target_of(self.train[rows]), source)
            probability = bounded and (scale is None or scale.is_binary)
            model = learner.regress(self._task(spec, target), probability)
        else:
            # Users' models see the outcome as it is: their settings may depend on its scale.
            target = self.sample.table[outcome].values_at(source)
            model = _Rescaled(learner.regress(self._task(spec, target), False), scale)
        self.models[spec, later] = model
        return model

    def density_ratio(self, spec: DensityRatio, value: Offset | Drawn) -> DensityRatioModel:
        if (spec, value) not in self.models:
            task = self._task(spec, self.sample.data(spec.node, self.train))
            if spec not in self.models:
                self.models[spec] = Surprise.of(task)
            given = self.shared.learners["propensity"], task, self.models[spec]
            if isinstance(value, Offset):
                self.models[spec, value] = fit_shift_ratio(*given, value.delta)
            else:
                drawn = self.sample.marginal(spec.node).drawn(value.a, value.b)
                self.models[spec, value] = fit_density_ratio(*given, drawn[self.train])
        return self.models[spec, value]

    def _task(self, spec: Model, target: Array) -> Task:
        sample, train = self.sample, self.train
        columns = [sample.table[node] for node in spec.inputs]
        return Task(
            [column.feature(held=column.name in spec.held) for column in columns],
            Gathered([column.data for column in columns], sample.source[train]),
            target,
            sample.sightings[train],
            sample.weights[train] * (sample.counts[train] / sample.sightings[train]),
            None if sample.clusters is None else sample.clusters[train],
            sample.seed + self.number,
            self.threads,
        )


@dataclass(eq=False)
class Predictions:
    """What a fold's models say of some rows. Each prediction is made once."""

    fold: Fold
    positions: Array
    _memory: dict[Hashable, Array] = field(default_factory=dict)

    def column(self, node: Node, value: Value | None = None) -> Array | int:
        """A column as observed, or as set to ``value``."""
        sample = self.fold.sample
        if value is None:
            if ("column", node) not in self._memory:
                self._memory["column", node] = sample.data(node, self.positions)
            return self._memory["column", node]
        if isinstance(value, Assigned):
            return value.codes[sample.source[self.positions]]
        if isinstance(value, Offset):
            return np.asarray(self.column(node)) + value.delta
        if isinstance(value, Dose):
            return np.full(len(self.positions), value.value)
        if isinstance(value, Drawn):
            return sample.marginal(node).drawn(value.a, value.b)[self.positions]
        return value

    def follow(self, setting: Setting) -> Array:
        follows = np.ones(len(self.positions), dtype=bool)
        for node, value in setting.items():
            follows &= self.column(node) == self.column(node, value)
        return follows

    def moved(self, move: Move, cell: Cell, setting: Setting) -> Value:
        """Where a step puts a continuous variable. The rows show it as the last step left it."""
        value = cell[move.index]
        if not isinstance(value, Offset):
            return value
        here, before = setting.get(move.ratio.node), cell.get(move.previous)
        start, left = (v.delta if isinstance(v, Offset) else 0.0 for v in (here, before))
        return Offset(start + value.delta - left)

    def outcome(self, node: Node) -> Array:
        sample = self.fold.sample
        values = sample.table[node].values_at(sample.source[self.positions])
        return self.fold.shared.scales[node].apply(values)

    def probability(self, spec: Classifier, setting: Setting) -> Array:
        model, level = self.fold.classifier(spec), self.column(spec.node, setting[spec.node])
        if len(self.fold.sample.table[spec.node].levels) == 2:
            second = self.predict(model, spec, setting, 1)
            return np.where(level, second, 1 - second)
        if not isinstance(level, np.ndarray):
            return self.predict(model, spec, setting, level)
        return sum(
            (self.predict(model, spec, setting, int(k)) * (level == k) for k in np.unique(level)),
            np.zeros(len(level)),
        )

    def density_ratio(self, spec: DensityRatio, value: Value, setting: Setting) -> Array:
        """The density of the variable when set to ``value``, over its own, given its history."""
        model = self.fold.density_ratio(spec, value if isinstance(value, Offset) else MARGINAL)
        key = id(model), tuple(setting.items())
        at = np.asarray(self.column(spec.node, setting.get(spec.node)))
        if key not in self._memory:
            self._memory[key] = model(at, self._inputs(spec, setting))
        if isinstance(value, Drawn):
            return self._memory[key] * self.fold.sample.marginal(spec.node).tilt(
                at, value.a, value.b
            )
        return self._memory[key]

    def predict(
        self, model: Callable[..., Array], spec: Model, setting: Setting, *level: int
    ) -> Array:
        key = id(model), level, tuple(setting.get(node) for node in spec.held)
        if key not in self._memory:
            self._memory[key] = model(self._inputs(spec, setting), *level)
        return self._memory[key]

    def _inputs(self, spec: Model, setting: Setting) -> list[Array]:
        columns = (self.column(node, setting.get(node)) for node in spec.inputs)
        n = len(self.positions)
        return [c if isinstance(c, np.ndarray) else np.full(n, c) for c in columns]
