"""The final stage of a DR-learner: a regression of row scores on effect modifiers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from ..learners.auto import AutoLearner
from ..learners.base import Constant, Feature, Learner, Predictor, Task
from ..learners.user import UserLearner
from ..options import Options
from .estimates import Estimates, aggregate
from .influence import Influence
from .projection import Projection

_CHECKS = 3  # folds, on which a correction must prove itself


@dataclass(frozen=True)
class Split:
    """The effect's scores, the part that the regressions alone give, and the same rows' terms."""

    influence: Influence
    plug_in: Array
    terms: Array


class Features(Protocol):
    @property
    def term_names(self) -> list[str]: ...

    @property
    def feature_names(self) -> list[str]: ...

    def features(self, given: Any) -> pd.DataFrame: ...

    def of_new(self, given: Any) -> Array: ...


@dataclass(frozen=True)
class Linear:
    """The best linear predictor of the effect. Its errors include any allowance."""

    splits: Sequence[Projection]
    coefficients: Estimates

    def predict(self, features: Array, intercept: float = 1.0) -> tuple[Array, Array]:
        basis, fit = _with_intercept(features, intercept), self.coefficients
        variances = np.einsum("sik,ik->si", basis @ fit.covariances, basis)
        values, errors = aggregate(fit.values @ basis.T, variances, fit.aggregation)
        bias = np.mean([split.bias(basis) for split in self.splits], axis=0)
        return values, errors + np.abs(bias).max(axis=0) / special.ndtri(0.975)


@dataclass(frozen=True)
class Learned:
    """One fitted function for each split. Its bias is unknown, so it has no errors."""

    models: Sequence[Predictor]
    aggregation: str

    def predict(self, features: Array) -> tuple[Array, None]:
        values = np.array(
            [model(list(features.T)) * np.ones(len(features)) for model in self.models]
        )
        return aggregate(values, np.zeros_like(values), self.aggregation)[0], None


@dataclass(frozen=True)
class _Sum:
    parts: Sequence[tuple[float, Predictor]]

    def __call__(self, columns: Sequence[Array]) -> Array:
        return np.asarray(sum(share * model(columns) for share, model in self.parts))


def fit_final_stage(
    splits: Sequence[Split], features: Features, model_final: Any, options: Options
) -> Linear | Learned:
    final: Linear | Learned
    if isinstance(model_final, str) and model_final not in ("linear", "auto", "forest"):
        raise ValueError(
            f"model_final must be 'linear', 'auto', 'forest' or a regressor, not {model_final!r}."
        )
    if _is_linear(model_final):
        fits = [Projection.of(split.influence, _with_intercept(split.terms)) for split in splits]
        final = Linear(fits, Estimates.joined((fit.coefficients for fit in fits), options.mc_agg))
    else:
        models = [
            _learned(s, features.term_names, model_final, options.random_state) for s in splits
        ]
        final = Learned(models, options.mc_agg)
    return final


def _learned(split: Split, names: Sequence[str], model_final: Any, seed: int) -> Predictor:
    units, presence = split.influence.units, split.influence.presence
    scores = units.pooled(split.influence.scores[:, 0] / np.where(presence > 0, presence, 1))
    units = units.unsigned
    presence = presence * (units.counts > 0)
    inputs, weights = [Feature(name=name) for name in names], units.weights * presence
    task = Task(inputs, list(split.terms.T), scores, units.counts, weights, units.clusters, seed)
    task, start = (
        task.with_target(target).take(np.flatnonzero(presence > 0)).expanded(most=1_000_000)
        for target in (scores, split.plug_in.astype(float))
    )
    if not isinstance(model_final, str):
        return UserLearner(model_final, "model_final").fitted(task)
    forest = UserLearner(_forest(len(scores)), "model_final") if model_final == "forest" else None
    return _corrected(AutoLearner().regress(start, False), task, forest or AutoLearner())


def _corrected(start: Predictor, task: Task, learner: Learner) -> Predictor:
    """The regressions' own contrast has little noise, and the scores have no bias.

    So the learner fits what the contrast leaves of the scores, and counts as far as it predicts
    rows that it has not seen.
    """
    left = task.target - start(task.columns)
    level = float(np.average(left, weights=task.mass))
    task, predicted, models = task.with_target(left - level), np.zeros(len(left)), []
    units = np.arange(len(left)) if task.clusters is None else task.clusters
    folds = np.random.default_rng(task.seed).permutation(np.unique(units).size) % _CHECKS
    folds = folds[np.unique(units, return_inverse=True)[1]]
    for fold in np.unique(folds):
        unseen, train = (task.take(np.flatnonzero(side)) for side in (folds == fold, folds != fold))
        models.append(learner.regress(train, False))
        predicted[folds == fold] = models[-1](unseen.columns)
    gains = np.bincount(units, task.mass * predicted * task.target)
    doubt = 2 * (gains @ gains) / max(float(gains.sum()), 1e-300)
    share = np.clip((gains.sum() - doubt) / max(float(task.mass @ predicted**2), 1e-300), 0, 1)
    corrections = [(float(share) / len(models), model) for model in models if share]
    return _Sum([(1.0, start), (1.0, Constant(level)), *corrections])


def _is_linear(model_final: Any) -> bool:
    """EconML's linear model gives the same fit, but its errors know no clusters or splits."""
    if isinstance(model_final, str):
        return model_final == "linear"
    from econml.sklearn_extensions.linear_model import StatsModelsLinearRegression

    return isinstance(model_final, StatsModelsLinearRegression) and model_final.fit_intercept


def _forest(n_rows: int) -> Any:
    from econml.grf import RegressionForest

    # Scores are far noisier than outcomes, so leaves must be large.
    return RegressionForest(n_estimators=100, min_samples_leaf=max(5, int(n_rows**0.5 / 2)))


def _with_intercept(features: Array, intercept: float = 1.0) -> Array:
    return np.column_stack([np.full(len(features), intercept), features])
