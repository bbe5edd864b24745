"""A fitted final stage, behind the interface of EconML's CATE estimators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from .cate import Features, Learned, Linear


class ConditionalEffect:
    """The effect as a function of modifiers, with the interface of EconML's CATE estimators.

    ``X`` is a DataFrame with the modifiers' columns, or an array with them in order. Labels may
    also come encoded, as ``features(X)`` returns them, which is what EconML's trees need. A level
    that the data lacks, or a number outside its range, is an error. ``T0`` and ``T1`` may each be
    the control or the treatment value, for all rows or row by row.
    """

    _d_y = _d_t = ()  # EconML's policy interpreter reads the shape of the outcome from here

    def __init__(
        self, final: Linear | Learned, features: Features, arms: Sequence[Any], names: Sequence[str]
    ) -> None:
        """``names`` are those of the treated arm and of the outcome."""
        self._final, self._features, self._arms, self._names = final, features, list(arms), names

    def cate_feature_names(self, feature_names: Any = None) -> list[str]:
        return self._features.feature_names

    def cate_treatment_names(self, treatment_names: Any = None) -> list[str]:
        return [self._names[0]]

    def cate_output_names(self, output_names: Any = None) -> list[str]:
        return [self._names[1]]

    def features(self, X: Any) -> pd.DataFrame:
        """The modifiers as numbers: labels become indicators, but two numbers stay as they are."""
        return self._features.features(X)

    def _signs(self, T0: Any, T1: Any) -> Array:
        """1 from the control to the treatment, −1 back, and 0 if they are the same."""
        is_coded = all(isinstance(arm, str) for arm in self._arms)  # then 0 and 1 are no values
        arms = {0: 0, 1: 1} if is_coded else {}
        arms |= {arm: k for k, arm in enumerate(self._arms)}
        found = []
        for default, given in enumerate((T0, T1)):
            values = [self._arms[default]] if given is None else np.ravel(given).tolist()
            for value in set(values).difference(arms):
                raise ValueError(
                    f"T{default}={value!r} is neither of the values that were compared, "
                    f"{self._arms[0]!r} and {self._arms[1]!r}. Estimate that contrast first."
                )
            found.append(np.array([arms[value] for value in values]))
        return found[1] - found[0]

    def effect(self, X: Any, *, T0: Any = None, T1: Any = None) -> Array:
        return self._signs(T0, T1) * self._final.predict(self._features.of_new(X))[0]

    def effect_interval(
        self, X: Any, *, T0: Any = None, T1: Any = None, alpha: float = 0.05
    ) -> tuple[Array, Array]:
        values, errors, _ = self._with_errors(X, T0, T1)
        half = self._linear.coefficients.quantile(1 - alpha) * errors
        return values - half, values + half

    def effect_inference(self, X: Any, *, T0: Any = None, T1: Any = None) -> Any:
        """EconML's ``NormalInferenceResults``."""
        from econml.inference import NormalInferenceResults

        return NormalInferenceResults(None, 1, *self._with_errors(X, T0, T1), "effect")

    def ate(self, X: Any, *, T0: Any = None, T1: Any = None) -> float:
        """The mean of ``effect`` over these rows."""
        return float(self.effect(X, T0=T0, T1=T1).mean())

    def ate_interval(
        self, X: Any, *, T0: Any = None, T1: Any = None, alpha: float = 0.05
    ) -> tuple[float, float]:
        values, _, error = self._with_errors(X, T0, T1)
        half = self._linear.coefficients.quantile(1 - alpha) * error
        return float(values.mean() - half), float(values.mean() + half)

    def ate_inference(self, X: Any, *, T0: Any = None, T1: Any = None) -> Any:
        return self.effect_inference(X, T0=T0, T1=T1).population_summary()

    const_marginal_effect, const_marginal_ate = effect, ate
    const_marginal_effect_interval, const_marginal_ate_interval = effect_interval, ate_interval
    const_marginal_effect_inference, const_marginal_ate_inference = effect_inference, ate_inference

    # With two arms, the marginal effect is the same from either.
    def marginal_effect(self, T: Any, X: Any) -> Array:
        return self.effect(X)

    def marginal_effect_interval(
        self, T: Any, X: Any, *, alpha: float = 0.05
    ) -> tuple[Array, Array]:
        return self.effect_interval(X, alpha=alpha)

    def marginal_effect_inference(self, T: Any, X: Any) -> Any:
        return self.effect_inference(X)

    def marginal_ate(self, T: Any, X: Any) -> float:
        return self.ate(X)

    def marginal_ate_interval(self, T: Any, X: Any, *, alpha: float = 0.05) -> tuple[float, float]:
        return self.ate_interval(X, alpha=alpha)

    def marginal_ate_inference(self, T: Any, X: Any) -> Any:
        return self.ate_inference(X)

    def rewards(self, X: Any) -> Array:
        """A column for control (zero) and one for treatment, for EconML's ``PolicyTree.fit``."""
        effect = self.effect(X)
        return np.column_stack([np.zeros_like(effect), effect])

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficients of a linear final stage."""
        if not isinstance(self._final, Linear):
            raise ValueError("Only model_final='linear' has coefficients.")
        fit = self._final.coefficients
        index = pd.Index(["intercept", *self._features.term_names])
        return fit.frame("coefficient", index, 1 - alpha).assign(p_value=fit.p_value)

    @property
    def _linear(self) -> Linear:
        if not isinstance(self._final, Linear):
            raise ValueError(
                "A flexible final stage has no intervals, since its bias is unknown. They come "
                "with conditional_effects() for subgroups, and with model_final='linear'."
            )
        return self._final

    def _with_errors(self, X: Any, T0: Any, T1: Any) -> tuple[Array, Array, float]:
        """The effects, their errors, and the error of their mean."""
        terms = self._features.of_new(X)
        signs, (values, errors) = (
            self._signs(T0, T1) * np.ones(len(terms)),
            self._linear.predict(terms),
        )
        mean = self._linear.predict((signs @ terms / len(terms))[None], signs.mean())[1][0]
        return signs * values, np.abs(signs) * errors, float(mean)
