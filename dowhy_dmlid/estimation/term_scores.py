"""The orthogonal score of one term, on one fold.

With V_k the value of step k (its pinned probabilities times its regression) and W_k its weight,

    phi = V_0 + sum over k of W_k * (1{pinned_k} * V_{k+1} - V_k),

where the last V is the outcome. Each regression's target is the next step's value as predicted by
this same fold's models on this fold's training rows, so nothing leaks from the test rows.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..graph.admg import Node
from ..identification.formula import Index, node_of
from ..learners.base import Array, Learner, Task
from ..planning.chain import Chain, Classifier, Regression, Step
from .columns import Column
from .sample import Sample

Cell = Mapping[Index, int]  # a level code for each index of a term
Setting = Mapping[Node, int]  # inputs that are held at a level instead of read from the rows


@dataclass(frozen=True)
class OutcomeScale:
    """Scores are of (Y - centre) / unit, so that the zero and the unit of Y do not matter.

    A binary outcome becomes 0 or 1 and is learned as a probability.
    """

    centre: float
    unit: float
    is_binary: bool

    @classmethod
    def of(cls, column: Column, sample: Sample) -> OutcomeScale:
        if len(column.levels) == 2:
            low, high = (0.0, 1.0) if column.numbers is None else column.numbers
            return cls(low, high - low, is_binary=True)
        values = column.values_at(sample.source)
        centre = float(sample.mass @ values)
        spread = float(np.sqrt(sample.mass @ (values - centre) ** 2))
        return cls(centre, spread or 1.0, is_binary=False)

    def apply(self, values: Array) -> Array:
        return (values - self.centre) / self.unit


@dataclass(eq=False)
class Bounds:
    """The least that a probability in a denominator may be."""

    sample: Sample
    min_propensity: float | None
    _shares: dict[Node, Array] = field(default_factory=dict)

    def floor(self, usual: float) -> float:
        """For a probability that averages ``usual``. By default it shrinks as the rows grow."""
        if self.min_propensity is not None:
            return max(self.min_propensity, 1e-12)
        n = max(self.sample.n_rows, 100)
        return max(5 / (np.sqrt(n) * np.log(n)) * min(1.0, 2 * usual), 0.1 / n)

    def floor_of(self, node: Node, level: int) -> float:
        if node not in self._shares:
            self._shares[node] = self.sample.shares([node])
        return self.floor(self._shares[node][level])


@dataclass(eq=False)
class Fold:
    """The models of one fold, each fitted when first needed and then kept in ``models``."""

    sample: Sample
    train: Array
    test: Array
    learners: Mapping[str, Learner]
    scales: Mapping[Node, OutcomeScale]
    bounds: Bounds
    seed: int
    models: dict[Hashable, Any]

    def classifier(self, spec: Classifier) -> Callable[..., Array]:
        learner = self.learners[spec.role]
        key: Any = learner, spec.node, spec.inputs, spec.held
        if key not in self.models:
            task = self._task(spec, self.sample.data(spec.node, self.train).astype(np.intp))
            self.models[key] = learner.classify(task, len(self.sample.table[spec.node].levels))
        return self.models[key]

    def regression(
        self, chain: Chain, k: int, spec: Regression, cell: Cell
    ) -> Callable[..., Array]:
        key = spec, tuple(cell[index] for index in spec.later)
        if key in self.models:
            return self.models[key]
        learner = self.learners["regression"]
        scale = None if chain.outcome is None else self.scales[chain.outcome]
        if scale is None or scale.is_binary or spec.later:
            target = Rows(self, self.train, remember=False).value(chain, k + 1, cell, {})
            task = self._task(spec, np.broadcast_to(target, self.train.shape))
            self.models[key] = learner.regress(task, scale is None or scale.is_binary)
        else:
            # Users' models see the outcome as it is: their settings may depend on its scale.
            target = self.sample.table[chain.outcome].values_at(self.sample.source[self.train])
            predict = learner.regress(self._task(spec, target), False)
            self.models[key] = lambda columns: scale.apply(predict(columns))
        return self.models[key]

    def _task(self, spec: Classifier | Regression, target: Array) -> Task:
        sample, train = self.sample, self.train
        return Task(
            [sample.table[node].feature(held=node in spec.held) for node in spec.inputs],
            [sample.data(node, train) for node in spec.inputs],
            target,
            sample.counts[train],
            sample.weights[train],
            None if sample.clusters is None else sample.clusters[train],
            self.seed,
        )


@dataclass(frozen=True)
class TermScore:
    """``overlap`` has a row per step: rows arriving, rows bounded, sum of W, sum of W squared."""

    conditional: Array
    phi: Array
    overlap: Array


@dataclass(eq=False)
class Rows:
    """Some rows, as seen by the models of a fold."""

    fold: Fold
    positions: Array
    focus: Array | float = 1.0  # marks the rows whose overlap matters
    remember: bool = True
    _memory: dict[Hashable, Array] = field(default_factory=dict)

    @cached_property
    def counts(self) -> Array:
        return self.fold.sample.counts[self.positions] * self.focus

    def score(self, chain: Chain, cell: Cell) -> TermScore:
        setting: dict[Node, int] = {}
        odds: Array | float = 1.0
        follows = np.ones(len(self.positions), dtype=bool)
        overlap = np.zeros((len(chain.steps), 4))
        start = value = 0.0 if chain.first_fitted else self.value(chain, 0, cell, {})
        phi = np.zeros(len(self.positions)) + start
        for k, step in enumerate(chain.steps):
            if step.sets:
                arriving = self.counts * follows
                before, setting = setting, setting | {node_of(i): cell[i] for i in step.sets}
                factor, bounded = self._odds(step, before, setting)
                odds = odds * factor
                follows = np.all([self._column(v) == level for v, level in setting.items()], axis=0)
                weighted = self.counts * odds * follows
                overlap[k] = (
                    arriving.sum(),
                    (arriving * bounded).sum(),
                    weighted.sum(),
                    (weighted * odds).sum(),
                )
            weight = odds * follows
            for index, classifier in step.pinned:
                setting[classifier.node] = cell[index]
                follows = follows & (self._column(classifier.node) == cell[index])
            following = self.value(chain, k + 1, cell, setting)
            phi += odds * follows * following - weight * value
            value = following
        return TermScore(np.broadcast_to(start, phi.shape), phi, overlap)

    def value(self, chain: Chain, k: int, cell: Cell, setting: Setting) -> Array | float:
        """V_k, with the inputs in ``setting`` held and the others as observed."""
        if k == len(chain.steps):
            return 1.0 if chain.outcome is None else self._outcome(chain.outcome)
        step = chain.steps[k]
        setting = {**setting, **{node_of(index): cell[index] for index in step.sets}}
        value: Array | float = 1.0
        for index, classifier in step.pinned:
            setting[classifier.node] = cell[index]
            value = value * self._probability(classifier, setting)
        if step.regression is None:
            return value * self.value(chain, k + 1, cell, setting)
        model = self.fold.regression(chain, k, step.regression, cell)
        return value * self._predict(model, step.regression, setting)

    def _odds(
        self, step: Step, before: Setting, after: Setting
    ) -> tuple[Array | float, Array | bool]:
        """The step's factor in the weight, and the rows in which it had to be bounded."""
        switches = any(before[spec.node] != after[spec.node] for spec in step.leaving)
        odds: Array | float = 1.0
        bounded: Array | bool = False
        for spec in step.leaving if switches else ():
            odds = odds * self._probability(spec, before)
        for spec in step.entering[0 if switches else len(step.leaving) :]:
            probability = self._probability(spec, after)
            floor = self.fold.bounds.floor_of(spec.node, after[spec.node])
            odds = odds / np.maximum(probability, floor)
            bounded = bounded | (probability < floor)
        return odds, bounded

    def _probability(self, spec: Classifier, setting: Setting) -> Array:
        return self._predict(self.fold.classifier(spec), spec, setting, setting[spec.node])

    def _predict(
        self,
        model: Callable[..., Array],
        spec: Classifier | Regression,
        setting: Setting,
        *level: int,
    ) -> Array:
        key = id(model), level, tuple(setting.get(node) for node in spec.held)
        if key in self._memory:
            return self._memory[key]
        columns = [
            np.full(len(self.positions), setting[node]) if node in setting else self._column(node)
            for node in spec.inputs
        ]
        prediction = model(columns, *level)
        if self.remember:
            self._memory[key] = prediction
        return prediction

    def _column(self, node: Node) -> Array:
        key = "column", node
        if key not in self._memory:
            self._memory[key] = self.fold.sample.data(node, self.positions)
        return self._memory[key]

    def _outcome(self, node: Node) -> Array:
        sample = self.fold.sample
        return self.fold.scales[node].apply(
            sample.table[node].values_at(sample.source[self.positions])
        )
