"""The default learner as scikit-learn estimators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array
from .auto import AutoLearner
from .base import Feature, Task


class _Auto(BaseEstimator):
    def __init__(self, random_state: Any = 0) -> None:
        self.random_state = random_state

    def _task(self, X: Array, y: Array, sample_weight: Any) -> Task:
        """Whole weights count rows. Equal rows are merged, and all are sorted by value."""
        given = np.ones(len(y)) if sample_weight is None else sample_weight
        weights = check_array(given, ensure_2d=False, dtype=float, ensure_non_negative=True)
        if weights.shape != y.shape or not weights.any():
            raise ValueError("sample_weight needs one weight for each row, and not all zero.")
        rows, copies = np.unique(np.column_stack([X, y])[weights > 0], axis=0, return_inverse=True)
        totals, ones = np.bincount(copies.ravel(), weights[weights > 0]), np.ones(len(rows))
        *columns, target = np.ascontiguousarray(rows.T)
        seed = int(check_random_state(self.random_state).randint(2**30))
        task = Task([Feature()] * len(columns), columns, target, totals, ones, None, seed)
        return replace(task, counts=ones, weights=totals) if np.any(totals % 1) else task

    def _columns(self, X: Any) -> list[Array]:
        check_is_fitted(self)
        return list(validate_data(self, X, reset=False, dtype=float, order="F").T)


class AutoRegressor(RegressorMixin, _Auto):
    """A linear model that grows splines, steps, products and ridges as the data asks.

    It takes numbers alone. It is shrunk less than would predict best, which suits debiasing.

    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> AutoRegressor().fit(X, X[:, 0] * X[:, 1]).predict([[1.0, 1.0, 0.0]]).round(1)
    array([1.])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> AutoRegressor:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        self.model_ = AutoLearner().regress(self._task(X, y, sample_weight), probability=False)
        return self

    def predict(self, X: Any) -> Array:
        columns = self._columns(X)
        return self.model_(columns) * np.ones(len(columns[0]))


class AutoClassifier(ClassifierMixin, _Auto):
    """``AutoRegressor``'s model on the log odds, for each class against the rest."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> AutoClassifier:
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        task = self._task(X, codes, sample_weight)
        self.model_ = AutoLearner().classify(task, max(len(self.classes_), 2))
        return self

    def predict_proba(self, X: Any) -> Array:
        columns = self._columns(X)
        shares = (self.model_(columns, k) for k in range(len(self.classes_)))
        return np.column_stack([share * np.ones(len(columns[0])) for share in shares])

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
