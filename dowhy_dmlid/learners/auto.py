"""The default learner: a table where that suffices, else a selected basis and boosted trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import expit

from ..arrays import Array
from .base import Classifier, Constant, Gathered, Predictor, Task, in_chunks
from .basis import BasisModel, fit_basis
from .boosting import Trees, fit_trees
from .screening import FEW_INPUTS, screened
from .table import class_table, mean_table, suits_table
from .tuning import Tuning
from .workers import on_a_free_core

_FEW_CLASSES = 8


@dataclass(frozen=True)
class AutoLearner:
    tuning: Tuning = field(default_factory=Tuning)
    is_auto = True
    fits_arms_apart = False

    def fits_classes_apart(self, n_classes: int) -> bool:
        return n_classes > _FEW_CLASSES

    def regress(self, task: Task, probability: bool) -> Predictor:
        if suits_table(task, self.tuning):
            return mean_table(task)
        rows = self.tuning.prediction_rows if task.is_prediction else self.tuning.search_rows
        return _fit(task.expanded(), probability, replace(self.tuning, search_rows=rows))

    def classify(self, task: Task, n_classes: int) -> Classifier:
        if suits_table(task, self.tuning):
            return class_table(task, n_classes)
        task, levels = task.expanded(), range(n_classes == 2, n_classes)
        targets = ((task.target == level).astype(float) for level in levels)
        tuning = replace(self.tuning, search_rows=self.tuning.search_rows // 2)  # a class says less
        return OneVersusRest([_fit(task.with_target(t), True, tuning) for t in targets])


@dataclass(frozen=True)
class _Model:
    kept: Sequence[int]
    basis: BasisModel
    trees: Trees | None
    bounds: tuple[float, float] | None  # None for a probability

    def __call__(self, columns: Sequence[Array]) -> Array:
        columns = [columns[k] for k in self.kept]
        link = self.basis.link(columns)
        if self.trees is not None:
            link = link + self.trees([columns[k] for k in self.basis.relevant], link)
        return expit(link) if self.bounds is None else np.clip(link, *self.bounds)


def _fit(task: Task, probability: bool, tuning: Tuning) -> Predictor:
    low, high = task.target.min(), task.target.max()
    if high - low <= 1e-12 * abs(high):
        return Constant(low)
    return on_a_free_core(partial(_fit_varying, probability=probability, tuning=tuning), task)


def _fit_varying(task: Task, probability: bool, tuning: Tuning) -> Predictor:
    n = len(task.target)
    # The product of two models' errors must fall only as fast as the standard error does.
    most = int(max(tuning.search_rows, np.sqrt(tuning.search_rows * n / 2)))
    searched = _subsample(task, most)
    kept = screened(searched) if len(task.features) > FEW_INPUTS else range(len(task.features))
    task, searched = task.only(kept), searched.only(kept)
    basis = fit_basis(replace(searched, columns=list(searched.columns)), probability, tuning)
    # Trees find more only in many rows, and where the basis has missed some or had much to do.
    is_open = n > most or (n >= tuning.fewest_tree_rows and not basis.is_simple)
    is_open &= "trees" not in tuning.omitted
    if is_open and task.is_prediction and n > 2 * tuning.trial_rows:
        trial = task.take(np.arange(0, n, n // tuning.trial_rows))
        is_open = _trees(trial, basis, probability, least_t_value=0) is not None
    trees = _trees(task, basis, probability, tuning.trees_t_value) if is_open else None
    low, high = task.target.min(), task.target.max()
    margin = (high - low) / 2
    return _Model(kept, basis, trees, None if probability else (low - margin, high + margin))


def _trees(task: Task, basis: BasisModel, probability: bool, least_t_value: float) -> Trees | None:
    source = np.asarray(Gathered(task.columns, np.arange(len(task.target))).rows)
    link = in_chunks(lambda rows: basis.link(Gathered(task.columns, rows)), source)
    return fit_trees(task.only(basis.relevant), link, probability, least_t_value)


def _subsample(task: Task, size: int) -> Task:
    """About ``size`` rows. Rare values of the target are kept more often, and weighted down."""
    if len(task.target) <= size:
        return task
    distance = np.abs(task.target - task.target.mean())
    chance = np.minimum(1.0, size / 2 * (1 / len(distance) + distance / distance.sum()))
    rows = np.flatnonzero(np.random.default_rng(task.seed).random(len(chance)) < chance)
    return replace(task, weights=task.weights / chance).take(rows)


@dataclass(frozen=True)
class OneVersusRest:
    """One probability model for each class, or of two classes for the second alone."""

    models: Sequence[Predictor]

    def __call__(self, columns: Sequence[Array], level: int) -> Array:
        shares = [model(columns) for model in self.models]
        if len(shares) == 1:
            return shares[0] if level else 1 - shares[0]
        return shares[level] / np.maximum(sum(shares), 1e-300)
