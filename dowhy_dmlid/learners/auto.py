"""The default learner: a table where that suffices, else a selected basis and boosted trees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from .base import Array, Gathered, Predictor, Task, constant, in_chunks
from .basis import BasisModel, fit_basis
from .boosting import Trees, fit_trees
from .table import class_table, mean_table, suits_table

_MOST_BASIS_VALUES = 2_000_000  # rows × columns; the trees see all the rows
_FEWEST_BASIS_ROWS = 10_000
_FEWEST_TREE_ROWS = 4000
_FEW_CLASSES = 8


@dataclass(frozen=True)
class AutoLearner:
    def regress(self, task: Task, probability: bool) -> Predictor:
        return mean_table(task) if suits_table(task) else _fit(task.expanded(), probability)

    def classify(self, task: Task, n_classes: int) -> Callable[[Sequence[Array], int], Array]:
        if suits_table(task):
            return class_table(task, n_classes)
        return _OneVersusRest(task.expanded(), n_classes)


@dataclass(frozen=True)
class _Model:
    basis: BasisModel
    trees: Trees | None
    bounds: tuple[float, float] | None  # None for a probability

    def __call__(self, columns: Sequence[Array]) -> Array:
        if not len(columns[0]):
            return np.zeros(0)
        link = self.basis.link(columns)
        if self.trees is not None:
            link = link + self.trees([columns[k] for k in self.basis.relevant], link)
        return expit(link) if self.bounds is None else np.clip(link, *self.bounds)


def _fit(task: Task, probability: bool) -> Predictor:
    low, high = task.target.min(), task.target.max()
    if high - low <= 1e-12 * abs(high):
        return constant(low)
    n = len(task.target)
    most = max(_FEWEST_BASIS_ROWS, _MOST_BASIS_VALUES // (len(task.features) + 20))
    if n <= most:
        task = replace(task, columns=list(task.columns))
        basis, link = fit_basis(task, probability)
    else:
        basis, _ = fit_basis(_subsample(task, most), probability)
        source = np.asarray(Gathered(task.columns, np.arange(n)).rows)
        link = in_chunks(lambda rows: basis.link(Gathered(task.columns, rows)), source)
    trees = None
    # Trees find more only in many rows, and where the basis has missed some or had much to do.
    if n > most or (n >= _FEWEST_TREE_ROWS and not basis.is_simple):
        features = [task.features[k] for k in basis.relevant]
        columns = Gathered(task.columns, slice(None)).only(basis.relevant)
        trees = fit_trees(replace(task, features=features, columns=columns), link, probability)
    margin = (high - low) / 2
    return _Model(basis, trees, None if probability else (low - margin, high + margin))


def _subsample(task: Task, size: int) -> Task:
    """About ``size`` rows. Rare values of the target are kept more often, and weighted down."""
    distance = np.abs(task.target - task.target.mean())
    chance = np.minimum(1.0, size / 2 * (1 / len(distance) + distance / distance.sum()))
    rows = np.flatnonzero(np.random.default_rng(task.seed).random(len(chance)) < chance)
    task = replace(task, weights=task.weights / chance).take(rows)
    return replace(task, columns=list(task.columns))


@dataclass
class _OneVersusRest:
    """One probability model for each class. Of many classes, only those asked for are fitted."""

    task: Task | None
    n_classes: int
    models: dict[int, Predictor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.n_classes <= _FEW_CLASSES:
            for level in range(self.n_classes == 2, self.n_classes):
                self._model(level)
            self.task = None

    def _model(self, level: int) -> Predictor:
        if level not in self.models and self.task is not None:
            is_level = (self.task.target == level).astype(float)
            self.models[level] = _fit(replace(self.task, target=is_level), probability=True)
        return self.models[level]

    def __call__(self, columns: Sequence[Array], level: int) -> Array:
        if self.n_classes == 2:
            return self.models[1](columns) if level else 1 - self.models[1](columns)
        if self.task is not None:
            return self._model(level)(columns)
        shares = [model(columns) for model in self.models.values()]
        return shares[level] / np.maximum(sum(shares), 1e-300)
