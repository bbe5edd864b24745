"""The final stage of a DR-learner: a regression of row scores on effect modifiers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from ..learners.base import Feature, Task
from ..learners.user import Fitted, UserLearner
from ..options import Options
from .estimates import Estimates, aggregate
from .influence import Influence
from .projection import Projection

Split = tuple[Influence, Array]  # the effect's scores, and the terms of the same rows


class Features(Protocol):
    @property
    def term_names(self) -> list[str]: ...

    @property
    def feature_names(self) -> list[str]: ...

    def features(self, given: Any) -> pd.DataFrame: ...

    def of_new(self, given: Any) -> Array: ...


@dataclass(frozen=True)
class _Linear:
    """The best linear predictor of the effect. Its errors include any allowance."""

    splits: Sequence[Projection]
    coefficients: Estimates

    def predict(self, features: Array) -> tuple[Array, Array]:
        basis, fit = _with_intercept(features), self.coefficients
        variances = np.einsum("sik,ik->si", basis @ fit.covariances, basis)
        values, errors = aggregate(fit.values @ basis.T, variances, fit.aggregation)
        bias = np.mean([split.bias(basis) for split in self.splits], axis=0)
        return values, errors + np.abs(bias).max(axis=0) / special.ndtri(0.975)


@dataclass(frozen=True)
class _Learned:
    """One fitted regressor for each split. Only EconML's forests know their own variance."""

    models: Sequence[Fitted]
    aggregation: str
    has_variance: bool

    def predict(self, features: Array) -> tuple[Array, Array | None]:
        if self.has_variance:
            pairs = [fit.model.predict_and_var(features) for fit in self.models]
            values, variances = (
                np.reshape(side, (len(pairs), -1)) for side in zip(*pairs, strict=True)
            )
            return aggregate(values, variances, self.aggregation)
        values = np.array([model(list(features.T)) for model in self.models])
        return aggregate(values, np.zeros_like(values), self.aggregation)[0], None


class ConditionalEffect:
    """The effect as a function of modifiers, with the interface of EconML's CATE estimators.

    ``X`` is a DataFrame with the modifiers' columns, or an array with them in order. Labels may
    also come encoded, as ``features(X)`` returns them, which is what EconML's trees need. A level
    that the data lacks, or a number outside its range, is an error.
    """

    _d_y = _d_t = ()  # EconML's policy interpreter reads the shape of the outcome from here

    def __init__(
        self, final: _Linear | _Learned, features: Features, degrees_of_freedom: float
    ) -> None:
        self._final, self._features, self._degrees_of_freedom = final, features, degrees_of_freedom

    def cate_feature_names(self, feature_names: Any = None) -> list[str]:
        return self._features.feature_names

    def features(self, X: Any) -> pd.DataFrame:
        """The modifiers as numbers: labels become indicators, but two numbers stay as they are."""
        return self._features.features(X)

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
        index = pd.Index(["intercept", *self._features.term_names])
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
    splits: Sequence[Split], features: Features, model_final: Any, options: Options
) -> ConditionalEffect:
    first, aggregation = splits[0][0], options.mc_agg
    final: _Linear | _Learned
    if isinstance(model_final, str) and model_final not in ("linear", "forest"):
        raise ValueError(
            f"model_final must be 'linear', 'forest' or a regressor, not {model_final!r}."
        )
    if _is_linear(model_final):
        fits = [Projection.of(scores, _with_intercept(terms)) for scores, terms in splits]
        final = _Linear(fits, Estimates.joined((fit.coefficients for fit in fits), aggregation))
    else:
        tasks = [_task(*split, features.term_names, options.random_state) for split in splits]
        estimator = _forest(len(tasks[0].target)) if isinstance(model_final, str) else model_final
        learner = UserLearner(estimator, "model_final")
        independent = first.units.clusters is None and all(task.counts.max() == 1 for task in tasks)
        has_variance = independent and hasattr(estimator, "predict_and_var")
        final = _Learned([learner.fitted(task) for task in tasks], aggregation, has_variance)
    return ConditionalEffect(final, features, first.degrees_of_freedom)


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


def _task(influence: Influence, terms: Array, names: Sequence[str], seed: int) -> Task:
    units, presence = influence.units, influence.presence
    target = influence.scores[:, 0] / np.where(presence > 0, presence, 1)
    inputs, weights = [Feature(name=name) for name in names], units.weights * presence
    task = Task(inputs, list(terms.T), target, units.counts, weights, units.clusters, seed)
    return task.take(np.flatnonzero(presence > 0)).expanded(most=1_000_000)


def _with_intercept(features: Array) -> Array:
    return np.column_stack([np.ones(len(features)), features])
