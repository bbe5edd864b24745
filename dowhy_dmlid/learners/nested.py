"""Getting seeds, thread limits, weights and groups to every part of a nested estimator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from sklearn import config_context
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..arrays import Array


def parts_of(thing: Any) -> Iterator[Any]:
    """Every estimator and splitter within, the candidates of a search included."""
    inner: Any = ()
    if isinstance(thing, Mapping):
        inner = thing.values()
    elif isinstance(thing, list | tuple):
        inner = thing
    elif not isinstance(thing, type) and (hasattr(thing, "fit") or hasattr(thing, "get_n_splits")):
        yield thing
        inner = _parameters(thing).values()
    for value in inner:
        yield from parts_of(value)


def _parameters(part: Any) -> dict[str, Any]:
    return dict(part.get_params(deep=False)) if hasattr(part, "get_params") else {}


def is_booster(part: Any) -> bool:
    return any(kind.__module__.startswith(("lightgbm", "xgboost")) for kind in type(part).__mro__)


def seed_and_limit(model: Any, seed: int, threads: int | None) -> None:
    for part in list(parts_of(model)):
        parameters = _parameters(part)
        if parameters.get("random_state", 0) is None:
            part.set_params(random_state=seed)
        elif getattr(part, "random_state", 0) is None:  # a splitter
            part.random_state = seed
        # None means one thread in scikit-learn, but all of them in LightGBM and XGBoost.
        n_jobs = parameters.get("n_jobs", 1)
        if threads and (is_booster(part) if n_jobs is None else n_jobs < 0):
            part.set_params(n_jobs=threads)


def fit_routed(
    model: Any,
    inputs: pd.DataFrame,
    target: Array,
    weights: Array | None,
    groups: Array | None,
    option: str,
) -> None:
    """Weights go to each fit and score that takes them, and groups to whatever asks for them."""
    parts = [] if weights is None and groups is None else list(parts_of(model))
    given = {}
    with config_context(enable_metadata_routing=True):
        if groups is not None and any(map(_asks_for_groups, parts)):
            given["groups"] = groups
        if weights is not None:
            given["sample_weight"] = weights
            for part in parts:
                _request_weights(part, option)
        if given and len(parts) > 1 and all(map(_can_route, parts)):
            model.fit(inputs, target, **given)
            return
    with config_context(**({"enable_metadata_routing": False} if given else {})):
        if weights is not None:
            given[_weight_parameter(model)] = given.pop("sample_weight")
        model.fit(inputs, target, **given)


def _asks_for_groups(part: Any) -> bool:
    method = "split" if hasattr(part, "get_n_splits") else "fit"
    return _can_route(part) and bool(get_routing_for_object(part).consumes(method, ["groups"]))


def _can_route(part: Any) -> bool:
    try:
        get_routing_for_object(part)
    except NotImplementedError:  # as AdaBoost says of itself
        return False
    # A regressor that is made only when fitting cannot be told to ask for weights.
    return _parameters(part).get("regressor", part) is not None


def _request_weights(part: Any, option: str) -> None:
    is_leaf = hasattr(part, "predict") and not any(
        hasattr(p, "fit") for p in parts_of([*vars(part).values()])
    )
    if is_leaf and not has_fit_parameter(part, "sample_weight"):
        raise ValueError(
            f"{option} must be fitted with weights here, but {type(part).__name__}.fit takes no "
            "sample_weight."
        )
    for method in ("fit", "score"):
        setter = getattr(part, f"set_{method}_request", None)
        if setter is not None and _is_unrequested(part, method):
            setter(sample_weight=True)
    scoring = _parameters(part).get("scoring")
    if isinstance(part, LogisticRegressionCV) and scoring in (None, "warn"):
        scoring = "accuracy"  # its default, which scikit-learn cannot route to unless it is named
    if scoring is not None and (hasattr(part, "cv") or hasattr(part, "alphas")):
        part.set_params(scoring=_weighted(scoring))


def _is_unrequested(part: Any, method: str) -> bool:
    requests = getattr(part._get_metadata_request(), method).requests
    return "sample_weight" in requests and requests["sample_weight"] in (None, "$WARN$")


def _weighted(scoring: Any) -> Any:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: _weighted(scorer) for name, scorer in scoring.items()}
    scorer = get_scorer(scoring)
    can_weigh = hasattr(scorer, "set_score_request")
    return scorer.set_score_request(sample_weight=True) if can_weigh else scorer


def _weight_parameter(model: Any) -> str:
    """Its name where scikit-learn does not route."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    is_search = {"estimator", "refit"} <= _parameters(model).keys()
    return _weight_parameter(model.estimator) if is_search else "sample_weight"
