"""Any scikit-learn estimator as a learner."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from ..arrays import Array
from .auto import OneVersusRest
from .base import Classifier, Constant, Feature, Predictor, Task
from .nested import fit_routed, is_booster, parts_of, seed_and_limit


@dataclass(frozen=True, eq=False)
class UserLearner:
    """Clones of ``estimator``, which was given as the option named ``option``."""

    estimator: Any
    option: str
    encode_labels: bool = True
    is_auto = False
    fits_arms_apart = True

    def __post_init__(self) -> None:
        estimator, kind = self.estimator, type(self.estimator)
        # Meta-estimators may show a method only once they are fitted.
        if isinstance(estimator, type) or not all(
            hasattr(kind, name) or hasattr(estimator, name) for name in ("fit", "predict")
        ):
            raise ValueError(
                f"{self.option} must be 'auto' or an instance of a scikit-learn estimator, "
                f"not {estimator!r}."
            )
        if self.classifies and getattr(estimator, "final_estimator", True) is not None:
            self._require_probabilities(estimator)

    def _require_probabilities(self, model: Any) -> None:
        if not hasattr(model, "predict_proba"):
            raise ValueError(
                f"{self.option} is a classifier without predict_proba: {type(model).__name__}."
            )

    @cached_property
    def classifies(self) -> bool:
        tagged = hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator)
        return tagged or hasattr(self.estimator, "predict_proba")

    @cached_property
    def _parts(self) -> list[Any]:
        return list(parts_of(self.estimator))

    def fits_classes_apart(self, n_classes: int) -> bool:
        return n_classes > 2 and not self.classifies

    def regress(self, task: Task, probability: bool) -> Predictor:
        if self.classifies and not probability:
            raise ValueError(
                f"{self.option} is a classifier ({type(self.estimator).__name__}), but its target "
                "is not binary. Give a regressor, or 'auto'."
            )
        if np.ptp(task.target) == 0:
            return Constant(task.target[0])
        task = task.expanded()
        if not self.classifies:
            return replace(self.fitted(task), is_probability=probability)
        # A classifier learns a probability p from two rows: a 1 weighted p, a 0 weighted 1 - p.
        shares = np.column_stack([1 - task.target, task.target]).ravel()
        kept = np.flatnonzero(shares > 0)
        doubled = task.take(kept // 2)
        return self.fitted(replace(doubled, target=kept % 2, counts=doubled.counts * shares[kept]))

    def classify(self, task: Task, n_classes: int) -> Classifier:
        classes, labels = np.unique(task.target, return_inverse=True)  # a fold may lack a class
        if len(classes) == 1:
            return OneVersusRest([Constant(1.0 * (k == classes[0])) for k in range(n_classes)])
        if not self.classifies:
            return OneVersusRest([self.regress(replace(task, target=1.0 * labels), True)])
        return replace(self.fitted(replace(task, target=labels).expanded()), classes=tuple(classes))

    def fitted(self, task: Task) -> Fitted:
        """Rows come sorted, which would spoil an inner split, unless the user listed them."""
        if not task.is_users_order or any(hasattr(part, "cv") for part in self._parts):
            task = task.take(np.random.default_rng(task.seed).permutation(len(task.target)))
        model = clone(self.estimator, safe=False)
        seed_and_limit(model, task.seed, task.threads)
        encoder = Encoder.of(task.features, self.encode_labels, any(map(is_booster, self._parts)))
        weights = task.counts * task.weights
        given = None if np.all(weights == 1) else weights
        fit_routed(model, encoder(task.columns), task.target, given, task.clusters, self.option)
        if self.classifies:
            self._require_probabilities(model)
        return Fitted(model, encoder, self.option, (0, 1) if self.classifies else ())


@dataclass(frozen=True)
class Encoder:
    """Numbers as they are. Labels as indicators of every level but the first, or as categories."""

    features: Sequence[Feature]
    names: pd.Index
    as_indicators: bool

    @classmethod
    def of(cls, features: Sequence[Feature], as_indicators: bool, plain_names: bool) -> Encoder:
        names: dict[str, None] = {}
        taken = {feature.name for feature in features}
        for feature in features:
            own = [feature.name]
            if as_indicators and _is_spread(feature):
                levels = feature.levels[min(1, feature.n_levels - 1) :]
                own = [f"{feature.name}_{level}" for level in levels]
            for name in own:
                # LightGBM and XGBoost refuse these signs.
                name = re.sub(r'[\s\[\]{}":,<]', "_", name) if plain_names else name
                while name in names or (name in taken and name != feature.name):
                    name += "_"
                names[name] = None
        return cls(features, pd.Index(list(names), dtype=object), as_indicators)

    def __call__(self, columns: Sequence[Array]) -> pd.DataFrame:
        pairs = zip(self.features, columns, strict=True)
        if not self.as_indicators:
            arrays = (
                pd.Categorical.from_codes(c, f.levels) if _is_spread(f) else 1.0 * f.as_numbers(c)
                for f, c in pairs
            )
            return pd.DataFrame(dict(zip(self.names, arrays, strict=True)))
        rows = [
            np.arange(min(1, feature.n_levels - 1), feature.n_levels)[:, None] == column
            if _is_spread(feature)
            else feature.as_numbers(column)[None]
            for feature, column in pairs
        ]
        return pd.DataFrame(np.concatenate(rows, dtype=float).T, columns=self.names, copy=False)


def _is_spread(feature: Feature) -> bool:
    """A column of 0 and 1 is its own indicator."""
    return feature.is_label and not (feature.numbers is not None and feature.levels == (0, 1))


@dataclass(frozen=True)
class Fitted:
    """A fitted clone. It gives a mean, or if it has ``classes`` the probability of one."""

    model: Any
    encoder: Encoder
    option: str
    classes: tuple[int, ...] = ()
    is_probability: bool = False

    def __call__(self, columns: Sequence[Array], level: int = 1) -> Array:
        if self.classes and level not in self.classes:
            return np.zeros(())
        method = self.model.predict_proba if self.classes else self.model.predict
        predictions = np.asarray(method(self.encoder(columns)), dtype=float)
        if not np.isfinite(predictions).all():
            raise ValueError(f"{self.option} predicted values that are not finite.")
        values = predictions[:, self.classes.index(level)] if self.classes else predictions.ravel()
        return np.clip(values, 0, 1) if self.is_probability else values
