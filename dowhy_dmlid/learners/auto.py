"""The default learner: a table where that suffices, else a selected basis and boosted trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..arrays import Array
from .base import Classifier, Constant, Gathered, Predictor, Task, in_chunks
from .basis import BasisModel, fit_basis
from .boosting import Trees, fit_trees
from .table import class_table, mean_table, suits_table

_MOST_BASIS_VALUES = 2_000_000  # rows × columns; the trees see all the rows
_FEWEST_BASIS_ROWS = 10_000
_FEWEST_TREE_ROWS = 4000
_FEW_CLASSES = 8
_FEW_INPUTS = 300


@dataclass(frozen=True)
class AutoLearner:
    is_auto = True
    fits_arms_apart = False

    def fits_classes_apart(self, n_classes: int) -> bool:
        return n_classes > _FEW_CLASSES

    def regress(self, task: Task, probability: bool) -> Predictor:
        return mean_table(task) if suits_table(task) else _fit(task.expanded(), probability)

    def classify(self, task: Task, n_classes: int) -> Classifier:
        if suits_table(task):
            return class_table(task, n_classes)
        task, levels = task.expanded(), range(n_classes == 2, n_classes)
        targets = ((task.target == level).astype(float) for level in levels)
        return OneVersusRest([_fit(replace(task, target=t), probability=True) for t in targets])


@dataclass(frozen=True)
class _Model:
    basis: BasisModel
    trees: Trees | None
    bounds: tuple[float, float] | None  # None for a probability

    def __call__(self, columns: Sequence[Array]) -> Array:
        link = self.basis.link(columns)
        if self.trees is not None:
            link = link + self.trees([columns[k] for k in self.basis.relevant], link)
        return expit(link) if self.bounds is None else np.clip(link, *self.bounds)


def _fit(task: Task, probability: bool) -> Predictor:
    low, high = task.target.min(), task.target.max()
    if high - low <= 1e-12 * abs(high):
        return Constant(low)
    n = len(task.target)
    if len(task.features) > max(n, _FEW_INPUTS):
        return _screened(task, probability, max(n, _FEW_INPUTS))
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


@dataclass(frozen=True)
class _OnSome:
    model: Predictor
    kept: Sequence[int]

    def __call__(self, columns: Sequence[Array]) -> Array:
        return self.model([columns[k] for k in self.kept])


def _screened(task: Task, probability: bool, count: int) -> Predictor:
    """Of more inputs than rows, those that correlate most with the target, and the held ones."""
    values = np.array(list(task.columns), dtype=float)
    values -= values.mean(axis=1, keepdims=True)
    strengths = np.abs(values @ (task.mass * task.target)) / (values.std(axis=1) + 1e-300)
    strengths[[feature.held for feature in task.features]] = np.inf
    kept = sorted(np.argsort(-strengths, kind="stable")[:count].tolist())
    features, columns = [task.features[k] for k in kept], [task.columns[k] for k in kept]
    return _OnSome(_fit(replace(task, features=features, columns=columns), probability), kept)


def _subsample(task: Task, size: int) -> Task:
    """About ``size`` rows. Rare values of the target are kept more often, and weighted down."""
    distance = np.abs(task.target - task.target.mean())
    chance = np.minimum(1.0, size / 2 * (1 / len(distance) + distance / distance.sum()))
    rows = np.flatnonzero(np.random.default_rng(task.seed).random(len(chance)) < chance)
    task = replace(task, weights=task.weights / chance).take(rows)
    return replace(task, columns=list(task.columns))


@dataclass(frozen=True)
class OneVersusRest:
    """One probability model for each class, or of two classes for the second alone."""

    models: Sequence[Predictor]

    def __call__(self, columns: Sequence[Array], level: int) -> Array:
        shares = [model(columns) for model in self.models]
        if len(shares) == 1:
            return shares[0] if level else 1 - shares[0]
        return shares[level] / np.maximum(sum(shares), 1e-300)
