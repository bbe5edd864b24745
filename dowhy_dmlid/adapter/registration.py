"""Teaching ``CausalModel`` the method name "dmlid".

DoWhy has no registry, so six of its methods are wrapped. Each passes any other call on unchanged.
"""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from dowhy import CausalModel, causal_estimator

from ..data.table import as_frame
from ..estimation.program import Program
from ..graph.admg import Node
from ..interventions.regimes import UNSTATED
from . import sampler
from .estimate import DMLIDEstimate
from .estimator import DMLIDEstimator
from .identifier import METHOD, DMLIDEstimand, DMLIDIdentifier, as_list
from .model_graph import keeping_the_graph, model_graph
from .prefixes import NAMES, target_for
from .refuters import refute

_STOCK = "_dmlid_stock"


def register() -> None:
    """Install the wrappers, replacing any from an earlier import."""
    sys.modules[f"dowhy.do_samplers.{METHOD}_sampler"] = sampler
    _replace("__init__", _taking_any_table)
    _replace("init_graph", keeping_the_graph)
    for name, ours in (("identify_effect", _identify), ("estimate_effect", _estimate), ("do", _do)):
        _replace(name, _diverting(ours, "method_name", lambda name: name in NAMES))
    _replace(
        "refute_estimate", _diverting(_refute, "estimate", lambda e: isinstance(e, DMLIDEstimate))
    )


Method = Callable[..., Any]


def _replace(name: str, wrap: Callable[[Method], Method]) -> None:
    current = getattr(CausalModel, name)
    stock = getattr(current, _STOCK, current)
    wrapper = functools.wraps(stock)(wrap(stock))
    setattr(wrapper, _STOCK, stock)
    setattr(CausalModel, name, wrapper)


def _diverting(
    ours: Method, parameter: str, is_ours: Callable[[Any], bool]
) -> Callable[[Method], Method]:
    def wrap(stock: Method) -> Method:
        position = list(inspect.signature(stock).parameters).index(parameter)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            argument = args[position] if len(args) > position else kwargs.get(parameter)
            return (ours if is_ours(argument) else stock)(*args, **kwargs)

        return wrapper

    return wrap


def _taking_any_table(stock: Method) -> Method:
    def wrapper(self: CausalModel, data: Any, *args: Any, **kwargs: Any) -> None:
        stock(self, as_frame(data) if hasattr(type(data), "to_pandas") else data, *args, **kwargs)

    return wrapper


def _estimand(
    model: CausalModel, estimand_type: Any, not_variables: Sequence[Node] = ()
) -> DMLIDEstimand:
    identifier = DMLIDIdentifier(estimand_type or model._estimand_type)
    graph = model_graph(model, not_variables)
    return identifier.identify_effect(graph, model._treatment, model._outcome, model._data.columns)


def _identify(
    self: CausalModel,
    estimand_type: Any = None,
    method_name: str = METHOD,
    proceed_when_unidentifiable: bool | None = None,
    optimize_backdoor: bool = False,
) -> DMLIDEstimand:
    estimand = _estimand(self, estimand_type)
    self.identifier = estimand.identifier
    return estimand


def _fitted(
    model: CausalModel, estimand: Any, method_params: Mapping[str, Any] | None, cached: Any = None
) -> DMLIDEstimator:
    """A copy of ``cached`` if nothing else is asked for, and otherwise a new estimator."""
    method_params = method_params or {}
    if isinstance(cached, DMLIDEstimator):
        query = estimand.query if isinstance(estimand, DMLIDEstimand) else cached.query
        if query is cached.query and (not method_params or _same(method_params, cached._given)):
            return copy.copy(cached)
    if not isinstance(estimand, DMLIDEstimand):  # DoWhy's default estimand holds no graph
        kind = getattr(estimand, "estimand_type", None)
        if estimand is not None:
            estimand.set_identifier_method(METHOD)  # as DoWhy does; its refuters read it
        options = {**method_params, **(method_params.get("init_params") or {})}
        named = [*(options.get("fit_params") or {}).values()]
        named += [options.get("model_propensity"), options.get("event")]
        estimand = _estimand(model, kind, [name for name in named if isinstance(name, str | int)])
    estimator = DMLIDEstimator(estimand, **method_params)
    estimator._given = {
        k: dict(v) if isinstance(v, Mapping) else v for k, v in method_params.items()
    }
    return estimator.fit(model._data)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    return first is second or (np.isscalar(first) and np.isscalar(second) and first == second)


def _estimate(
    self: CausalModel,
    identified_estimand: Any = None,
    method_name: str = METHOD,
    control_value: Any = UNSTATED,
    treatment_value: Any = 1,
    test_significance: Any = None,
    evaluate_effect_strength: bool = False,
    confidence_intervals: Any = False,
    target_units: Any = "ate",
    effect_modifiers: Any = None,
    fit_estimator: bool = True,
    method_params: Mapping[str, Any] | None = None,
    significance_level: float | None = None,
) -> DMLIDEstimate:
    cached = None if fit_estimator else self.get_estimator(method_name)
    method_params = dict(method_params or {})
    if "iv_instrument_name" in method_params:  # DoWhy's name for it
        (method_params["instrument"],) = as_list(method_params.pop("iv_instrument_name"))
    if significance_level is not None:
        method_params["significance_level"] = significance_level
    estimator = _fitted(self, identified_estimand, method_params, cached)
    estimator._significance_test = test_significance
    estimator._effect_strength_eval = evaluate_effect_strength
    estimator._confidence_intervals = confidence_intervals
    if effect_modifiers is None and self._effect_modifiers:
        # With identify_vars, DoWhy fills this with hidden nodes too.
        effect_modifiers = [v for v in self._effect_modifiers if v not in estimator.query.hidden]
    estimator.set_effect_modifiers(effect_modifiers)
    query = estimator.query
    estimate = causal_estimator.estimate_effect(
        self._data,
        list(query.treatments),
        list(query.outcomes),
        METHOD,
        estimator,
        control_value,
        treatment_value,
        target_for(method_name, query, target_units),
        estimator._effect_modifier_names,
        fit_estimator=False,
    )
    self._estimator_cache[method_name] = estimate.estimator
    return estimate


def _do(
    self: CausalModel,
    x: Any,
    identified_estimand: Any = None,
    method_name: str = METHOD,
    fit_estimator: bool = True,
    method_params: Mapping[str, Any] | None = None,
) -> Any:
    cached = None if fit_estimator else getattr(self, "causal_estimator", None)
    self.causal_estimator = _fitted(self, identified_estimand, method_params, cached)
    if target_for(method_name, self.causal_estimator.query, "ate") != "ate":
        raise ValueError("An instrument gives a difference among compliers: use estimate_effect.")
    return self.causal_estimator.do(x, self._data)


def _refute(
    self: CausalModel,
    estimand: Any,
    estimate: DMLIDEstimate,
    method_name: str | None = None,
    show_progress_bar: bool = False,
    **options: Any,
) -> Any:
    return refute(estimate, method_name, show_progress_bar, **options)


def plan(model: CausalModel, method_params: Mapping[str, Any] | None = None) -> Program:
    """What ``model.estimate_effect(method_name="dmlid")`` would fit, without fitting anything.

    Examples
    --------
    >>> from dowhy_dmlid import datasets
    >>> example = datasets.backdoor()
    >>> program = plan(CausalModel(example.data, "X", "Y", graph=example.graph))
    >>> program.route, program.n_fits
    ('msbd', 6)
    """
    return _fitted(model, None, method_params).plan
