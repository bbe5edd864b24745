"""The final stage of a DR-learner: a regression of row scores on effect modifiers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import special

from ..learners.base import Array, Feature, Task
from ..learners.user import UserLearner
from .estimates import Estimates, Scores, aggregate
from .projection import project

Split = tuple[Scores, Array]  # the effect's scores, and the features of the same rows


class Features(Protocol):
    @property
    def feature_names(self) -> list[str]: ...

    def of_new(self, given: Any) -> Array: ...


@dataclass(frozen=True)
class _Linear:
    """The best linear predictor of the effect."""

    coefficients: Estimates

    def predict(self, features: Array) -> tuple[Array, Array]:
        basis, fit = _with_intercept(features), self.coefficients
        variances = np.einsum("ij,sjk,ik->si", basis, fit.covariances, basis)
        return aggregate(fit.values @ basis.T, variances, fit.aggregation)


@dataclass(frozen=True)
class _Learned:
    """One fitted regressor for each split. Only EconML's forests know their own variance."""

    models: Sequence[Any]
    aggregation: str
    has_variance: bool

    def predict(self, features: Array) -> tuple[Array, Array | None]:
        if self.has_variance:
            pairs = [model.predict_and_var(features) for model in self.models]
            values, variances = (
                np.reshape(side, (len(pairs), -1)) for side in zip(*pairs, strict=True)
            )
            return aggregate(values, variances, self.aggregation)
        values = np.array([np.ravel(model.predict(features)) for model in self.models])
        return aggregate(values, np.zeros_like(values), self.aggregation)[0], None


class ConditionalEffect:
    """The effect as a function of modifiers, with the interface of EconML's CATE estimators.

    ``X`` is a DataFrame with the modifiers' columns, or an array with them in order. Labels may
    also come encoded, as ``features(X)`` returns them, which is what EconML's trees need.
    """

    _d_y = _d_t = ()  # EconML's policy interpreter reads the shape of the outcome from here

    def __init__(
        self, final: _Linear | _Learned, features: Features, degrees_of_freedom: float
    ) -> None:
        self._final, self._features, self._degrees_of_freedom = final, features, degrees_of_freedom

    def cate_feature_names(self, feature_names: Any = None) -> list[str]:
        return self._features.feature_names

    def features(self, X: Any) -> pd.DataFrame:
        """The modifiers as numbers: labels become indicators."""
        return pd.DataFrame(self._features.of_new(X), columns=self.cate_feature_names())

    def effect(self, X: Any) -> Array:
        return self._final.predict(self._features.of_new(X))[0]

    def effect_interval(self, X: Any, *, alpha: float = 0.05) -> tuple[Array, Array]:
        values, errors = self._with_errors(X)
        half = special.stdtrit(self._degrees_of_freedom, 1 - alpha / 2) * errors
        return values - half, values + half

    def effect_inference(self, X: Any) -> Any:
        """EconML's ``NormalInferenceResults``."""
        from econml.inference import NormalInferenceResults

        values, errors = self._with_errors(X)
        mean_error = None
        if isinstance(self._final, _Linear):
            mean_error = self._final.predict(self._features.of_new(X).mean(axis=0, keepdims=True))[
                1
            ][0]
        return NormalInferenceResults(None, 1, values, errors, mean_error, "effect")

    def const_marginal_ate_inference(self, X: Any) -> Any:
        return self.effect_inference(X).population_summary()

    const_marginal_effect = effect
    const_marginal_effect_interval = effect_interval
    const_marginal_effect_inference = effect_inference

    def rewards(self, X: Any) -> Array:
        """A column for control (zero) and one for treatment, for EconML's ``PolicyTree.fit``."""
        effect = self.effect(X)
        return np.column_stack([np.zeros_like(effect), effect])

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficients of a linear final stage."""
        if not isinstance(self._final, _Linear):
            raise ValueError("Only model_final='linear' has coefficients.")
        fit = self._final.coefficients
        index = pd.Index(["intercept", *self.cate_feature_names()])
        return fit.frame("coefficient", index, 1 - alpha).assign(p_value=fit.p_value)

    def _with_errors(self, X: Any) -> tuple[Array, Array]:
        values, errors = self._final.predict(self._features.of_new(X))
        if errors is None:
            raise ValueError(
                "This final stage has no intervals. 'linear' has them, and so does 'forest' if the "
                "rows are independent (no groups) and each is written out (no large freq_weight)."
            )
        return values, errors


def fit_final_stage(
    splits: Sequence[Split], features: Features, model_final: Any, aggregation: str, seed: int
) -> ConditionalEffect:
    units = splits[0][0].units
    final: _Linear | _Learned
    if isinstance(model_final, str) and model_final not in ("linear", "forest"):
        raise ValueError(
            f"model_final must be 'linear', 'forest' or a regressor, not {model_final!r}."
        )
    if _is_linear(model_final):
        fits = [project(s, _with_intercept(x), np.eye(x.shape[1] + 1)) for s, x in splits]
        final = _Linear(Estimates.of(fits, units, aggregation))
    else:
        tasks = [_task(*split, seed) for split in splits]
        estimator = _forest(len(tasks[0].target)) if isinstance(model_final, str) else model_final
        learner = UserLearner(estimator, "model_final")
        independent = units.clusters is None and all(task.counts.max() == 1 for task in tasks)
        has_variance = independent and hasattr(estimator, "predict_and_var")
        final = _Learned([learner.fitted_clone(task) for task in tasks], aggregation, has_variance)
    return ConditionalEffect(final, features, units.degrees_of_freedom)


def _is_linear(model_final: Any) -> bool:
    """EconML's linear model gives the same fit, but its errors know no clusters or splits."""
    if isinstance(model_final, str):
        return model_final == "linear"
    from econml.sklearn_extensions.linear_model import StatsModelsLinearRegression

    return isinstance(model_final, StatsModelsLinearRegression) and model_final.fit_intercept


def _forest(n_rows: int) -> Any:
    from econml.grf import RegressionForest

    # Scores are far noisier than outcomes, so leaves must be large.
    return RegressionForest(n_estimators=400, min_samples_leaf=max(5, int(n_rows**0.5 / 2)))


def _task(scores: Scores, features: Array, seed: int) -> Task:
    units = scores.units
    inputs = [Feature()] * features.shape[1]
    task = Task(
        inputs, list(features.T), scores.values[:, 0], units.counts, units.weights, None, seed
    )
    return task.take(np.flatnonzero(scores.presence)).expanded(most=1_000_000)


def _with_intercept(features: Array) -> Array:
    return np.column_stack([np.ones(len(features)), features])
