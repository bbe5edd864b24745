"""Any scikit-learn estimator as a learner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .base import Array, Feature, Gathered, Predictor, Task, cell_codes

_FEWEST_ROWS_IN_AN_ARM = 30
_MOST_ARMS = 16

Vectors = Callable[[Sequence[Array]], Array]  # predicts one row of numbers for each row


@dataclass(frozen=True, eq=False)
class UserLearner:
    """Clones of ``estimator``, which was given as the option named ``option``.

    Each arm (each combination of held inputs) gets its own clone if all arms are large enough, so
    that regularisation cannot shrink the difference between them.
    """

    estimator: Any
    option: str

    def __post_init__(self) -> None:
        estimator = self.estimator
        if isinstance(estimator, type) or not (
            hasattr(estimator, "fit") and hasattr(estimator, "predict")
        ):
            raise ValueError(
                f"{self.option} must be 'auto' or an instance of a scikit-learn estimator, "
                f"not {estimator!r}."
            )
        if self.classifies and not hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"{self.option} is a classifier without predict_proba: {type(estimator).__name__}."
            )

    @cached_property
    def classifies(self) -> bool:
        tagged = hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator)
        return tagged or hasattr(self.estimator, "predict_proba")

    def regress(self, task: Task, probability: bool) -> Predictor:
        if self.classifies and not probability:
            raise ValueError(
                f"{self.option} is a classifier ({type(self.estimator).__name__}), but its target "
                "is not binary. Give a regressor, or 'auto'."
            )
        fit = self._fit_fractions if self.classifies else self._fit_means
        predict = _by_arm(task.expanded(), fit)
        bounds = (0, 1) if probability else (-np.inf, np.inf)
        return lambda columns: np.clip(_column(predict, columns, -1), *bounds)

    def classify(self, task: Task, n_classes: int) -> Callable[[Sequence[Array], int], Array]:
        predict = _by_arm(task.expanded(), lambda arm: self._fit_classes(arm, n_classes))
        return partial(_column, predict)

    def _fit_means(self, task: Task) -> Vectors:
        if not task.features or np.ptp(task.target) == 0:
            mean = np.average(task.target, weights=task.mass)
            return lambda columns: np.array([[mean]])
        model, features = self.fitted_clone(task), task.features
        return lambda columns: self._predicted(model.predict, features, columns)

    def _fit_fractions(self, task: Task) -> Vectors:
        """A classifier learns a probability p from two rows: a 1 weighted p, a 0 weighted 1 - p."""
        n = len(task.target)
        shares = np.column_stack([1 - task.target, task.target]).ravel()
        kept = np.flatnonzero(shares > 0)
        doubled = task.take(np.repeat(np.arange(n), 2)[kept])
        doubled = replace(doubled, target=kept % 2, counts=doubled.counts * shares[kept])
        return self._fit_classes(doubled, 2)

    def _fit_classes(self, task: Task, n_classes: int) -> Vectors:
        if not task.features or np.ptp(task.target) == 0:
            shares = np.bincount(task.target, task.mass, n_classes) / task.mass.sum()
            return lambda columns: shares[None]
        if not self.classifies:
            return self._fit_indicators(task, n_classes)
        model, features = self.fitted_clone(task), task.features
        # A rare class can be missing from a fold.
        placement = np.eye(n_classes)[np.unique(task.target)]
        return lambda columns: self._predicted(model.predict_proba, features, columns) @ placement

    def _fit_indicators(self, task: Task, n_classes: int) -> Vectors:
        levels = range(n_classes == 2, n_classes)
        means = [self._fit_means(replace(task, target=1.0 * (task.target == k))) for k in levels]

        def predict(columns: Sequence[Array]) -> Array:
            shares = np.hstack(np.broadcast_arrays(*(mean(columns) for mean in means)))
            shares = np.clip(shares, 1e-12, 1)
            if n_classes == 2:
                return np.hstack([1 - shares, shares])
            return shares / shares.sum(axis=1, keepdims=True)

        return predict

    def fitted_clone(self, task: Task) -> Any:
        model = clone(self.estimator, safe=False)
        if hasattr(model, "get_params"):
            for name, value in model.get_params().items():
                setting = name.split("__")[-1]
                if setting == "random_state" and value is None:
                    model.set_params(**{name: task.seed})
                elif setting == "n_jobs" and task.threads and _takes_every_core(model, value):
                    model.set_params(**{name: task.threads})
        weights = task.counts * task.weights
        extra = {} if np.all(weights == 1) else {self._weight_parameter(model): weights}
        model.fit(_matrix(task.features, task.columns), task.target, **extra)
        return model

    def _weight_parameter(self, model: Any) -> str:
        if isinstance(model, Pipeline):
            name, last = model.steps[-1]
            return f"{name}__{self._weight_parameter(last)}"
        if has_fit_parameter(model, "sample_weight"):
            return "sample_weight"
        if hasattr(model, "estimator") and not hasattr(model, "n_estimators"):  # a search
            return self._weight_parameter(model.estimator)
        raise ValueError(
            f"{self.option} must be fitted with weights here, but {type(model).__name__}.fit "
            "takes no sample_weight."
        )

    def _predicted(
        self, method: Callable[..., Any], features: Sequence[Feature], columns: Sequence[Array]
    ) -> Array:
        predictions = np.asarray(method(_matrix(features, columns)), dtype=float)
        if not np.isfinite(predictions).all():
            raise ValueError(f"{self.option} predicted values that are not finite.")
        return predictions.reshape(len(predictions), -1)


def _column(predict: Vectors, columns: Sequence[Array], k: int) -> Array:
    """Estimators refuse to predict for no rows."""
    return np.zeros(0) if len(columns) and not len(columns[0]) else predict(columns)[:, k]


def _takes_every_core(model: Any, n_jobs: int | None) -> bool:
    """None means one thread in scikit-learn, but all of them in LightGBM and XGBoost."""
    parts = (model, *model.get_params().values())
    boosts = any(type(part).__module__.startswith(("lightgbm", "xgboost")) for part in parts)
    return boosts if n_jobs is None else n_jobs < 0


def _matrix(features: Sequence[Feature], columns: Sequence[Array]) -> Array:
    """Numbers as they are, and labels as indicators of every level but the first."""
    rows = [
        np.arange(min(1, feature.n_levels - 1), feature.n_levels)[:, None] == column
        if feature.is_label
        else feature.as_numbers(column)[None]
        for feature, column in zip(features, columns, strict=True)
    ]
    return np.concatenate(rows, dtype=float).T


def _by_arm(task: Task, fit: Callable[[Task], Vectors]) -> Vectors:
    held = [k for k, feature in enumerate(task.features) if feature.is_arm]
    others = [k for k, feature in enumerate(task.features) if not feature.is_arm]
    held_features = [task.features[k] for k in held]
    n_arms = prod(feature.n_levels for feature in held_features)
    if not held or n_arms > _MOST_ARMS:
        return fit(task)
    arms = cell_codes(held_features, [task.columns[k] for k in held])
    if np.bincount(arms, task.counts, n_arms).min() < _FEWEST_ROWS_IN_AN_ARM:
        return fit(task)
    inputs = Gathered(task.columns, slice(None)).only(others)
    within = replace(task, features=[task.features[k] for k in others], columns=inputs)
    models = [fit(within.take(np.flatnonzero(arms == arm))) for arm in range(n_arms)]

    def predict(columns: Sequence[Array]) -> Array:
        arms = cell_codes(held_features, [columns[k] for k in held])
        predictions = None
        for arm in np.unique(arms):
            rows = arms == arm
            values = models[arm]([columns[k][rows] for k in others])
            if predictions is None:
                predictions = np.empty((len(arms), values.shape[1]))
            predictions[rows] = values
        return np.asarray(predictions)

    return predict
