"""Running DoWhy's own refuters on a dmlid estimate, with inputs that they can cope with."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from dowhy import causal_refuters

from ..data.units import is_all_ones
from ..graph.admg import listing
from .estimate import DMLIDEstimate
from .identifier import DMLIDEstimand
from .plain_adjustment import require_plain_adjustment
from .refitting import DUMMY_OUTCOME, PLACEBO, RANDOM_CAUSE, ROW, CodedRefit, instruments_of
from .verma_refutation import VermaRefutation

MOST_ROWS_WRITTEN_OUT = 10_000_000
_CONFOUNDER = "add_unobserved_common_cause"
_ADDED_COLUMN = {
    "placebo_treatment_refuter": PLACEBO,
    "dummy_outcome_refuter": DUMMY_OUTCOME,
    "random_common_cause": RANDOM_CAUSE,
    "data_subset_refuter": None,
    "bootstrap_refuter": None,
    _CONFOUNDER: None,
}


def refute(
    estimate: DMLIDEstimate, method_name: str | None, show_progress_bar: bool, **options: Any
) -> Any:
    effect = estimate.estimator.effect
    if len(effect.outputs) > 1:
        raise ValueError(
            f"Refuters compare single numbers, but this estimate has {len(effect.outputs)}: "
            f"{listing(effect.output_index)}. Estimate one numeric or binary outcome at a time."
        )
    if instruments_of(effect.study) and method_name in (_CONFOUNDER, "verma_constraint"):
        raise ValueError(
            f"{method_name} does not apply among compliers, whose effect already allows for any "
            "confounder of the treatment and the outcome. To test the instrument's own effects, "
            "make it the treatment."
        )
    if method_name == "verma_constraint":
        return VermaRefutation(estimate, **options)
    if method_name is None:
        raise ValueError(f"Name a refuter: {listing([*_ADDED_COLUMN, 'verma_constraint'])}.")
    level = options.get("significance_level")
    refuter_class = causal_refuters.get_class_object(method_name)
    simulation = options.get("simulation_method", "direct-simulation")
    if effect.study.options.events or effect.study.query.absorbing:
        _require_whole_lifetimes(method_name, options)
    if method_name == "assess_overlap":
        require_plain_adjustment(effect, "assess_overlap")
    if method_name == _CONFOUNDER and simulation != "direct-simulation":
        require_plain_adjustment(effect, f"The {simulation} analysis")
        if simulation != "non-parametric-partial-R2":
            raise ValueError(
                f"The {simulation} analysis assumes a linear model, which dmlid does not fit."
            )

    if method_name in _ADDED_COLUMN and simulation == "direct-simulation":
        data, estimand, estimate = _handed(estimate, method_name, options)
    else:
        data, estimand = estimate._data, estimate.target_estimand
    with _seeded(options), np.errstate(invalid="ignore"):
        refuter = refuter_class(data, identified_estimand=estimand, estimate=estimate, **options)
        found = refuter.refute_estimate(show_progress_bar)
    for refutation in found if isinstance(found, list) else [found]:
        test = getattr(refutation, "refutation_result", None)
        if test and np.isnan(test["p_value"]):  # every simulation gave just what it should: 0 / 0
            test.update(p_value=1.0, is_statistically_significant=False)
        if test and level is not None:
            test["is_statistically_significant"] = test["p_value"] <= level
    return found


def _require_whole_lifetimes(method_name: str, options: dict[str, Any]) -> None:
    simulates = {"transformation_list", "true_causal_effect"}.intersection(options)
    if method_name == _CONFOUNDER or simulates:
        raise ValueError(
            f"{listing(simulates) or method_name} would change times apart from their events, "
            "which leaves no lifetimes. The default dummy_outcome_refuter moves the two together, "
            "and estimate.sensitivity() bounds the effect of a hidden confounder."
        )


class _Branching(np.random.RandomState):
    """Each copy that is sent to a worker gets a stream of its own, not the same draws again."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Branching, (self.randint(2**31),)


@contextmanager
def _seeded(options: dict[str, Any]) -> Iterator[None]:
    """Given an int, DoWhy draws the same rows every time, and some noise from the global state."""
    seed = options.get("random_state")
    if seed is None:
        yield
        return
    first, second = np.random.default_rng(seed).integers(2**31, size=2)
    options["random_state"] = _Branching(first)
    saved = np.random.get_state()  # noqa: NPY002
    np.random.seed(second)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(saved)  # noqa: NPY002


def _handed(
    estimate: DMLIDEstimate, method_name: str, options: dict[str, Any]
) -> tuple[pd.DataFrame, DMLIDEstimand, DMLIDEstimate]:
    """Coded data, an estimand in its names, and an estimate whose refits decode it again."""
    estimator = copy.copy(estimate.estimator)
    query = estimator.query
    if _ADDED_COLUMN[method_name] in query.observed:
        raise ValueError(
            f"{method_name} writes a column {_ADDED_COLUMN[method_name]!r}, which is also a node "
            "of the graph. Rename that node."
        )
    estimand = copy.deepcopy(estimate.target_estimand)
    estimand.set_identifier_method(estimand.default_backdoor_id)
    flips_outcome = options.get("confounders_effect_on_outcome") == "binary_flip"
    keeps_outcome = method_name not in (_CONFOUNDER, "dummy_outcome_refuter")
    keeps_outcome |= bool(query.absorbing)
    refit, estimator._fit_params = _coded(estimate, flips_outcome or keeps_outcome)
    estimand.treatment_variable = [str(node) for node in query.treatments]
    estimand.outcome_variable = [str(node) for node in query.outcomes]
    estimand.set_backdoor_variables([str(node) for node in estimand.get_backdoor_variables()])
    estimator._effect_modifier_names = [str(node) for node in estimator._effect_modifier_names]

    if method_name == "placebo_treatment_refuter":
        placebo_type = getattr(options.get("placebo_type"), "value", options.get("placebo_type"))
        several = (
            len(query.treatments + refit.instruments) > 1 or query.treatments[0] not in refit.levels
        )
        if placebo_type == "permute" or (several and placebo_type in (None, "Random Data")):
            options["placebo_type"], estimand.treatment_variable = "permute", [ROW]
            refit = replace(refit, placebo_holds_rows=True)
    elif method_name == "dummy_outcome_refuter":
        _prepare_dummy_outcome(refit, options)
    elif method_name == _CONFOUNDER:
        _prepare_confounder(refit, estimand, options)
        refit = replace(refit, undo=True)

    estimator._refit = refit
    handed = copy.copy(estimate)
    for name in ("_effect", "_every_level"):  # workers need no data and no models
        handed.__dict__.pop(name, None)
    handed.add_estimator(estimator.get_new_estimator_object(estimand))
    return refit.coded.copy(), estimand, handed


def _coded(estimate: DMLIDEstimate, code_outcome: bool) -> tuple[CodedRefit, dict[str, Any]]:
    """One row per unit, with discrete columns as integer codes, to which DoWhy adds no noise."""
    estimator = estimate.estimator
    study, query = estimator.study, estimator.study.query.asked
    frame, units = study.table.frame(), study.table.units
    if units.n_rows > max(MOST_ROWS_WRITTEN_OUT, len(frame)):
        raise ValueError(
            f"Refuters need one row per unit, and freq_weight adds up to "
            f"{units.n_rows:,.0f}. The limit is {MOST_ROWS_WRITTEN_OUT:,}."
        )
    rows = np.repeat(np.arange(len(frame)), units.counts.astype(int))
    weights = None if is_all_ones(units.weights) else units.weights
    per_row = {"sample_weight": weights, "groups": units.clusters}
    fit_params = {name: pd.Series(v[rows]) for name, v in per_row.items() if v is not None}

    coded, levels, continuous = {ROW: np.arange(len(rows))}, {}, []
    named = [*estimate.target_estimand.get_backdoor_variables(), *estimator._effect_modifier_names]
    for node in dict.fromkeys([*query.treatments, *query.outcomes, *named]):
        column = study.table[node]
        if column.levels and (code_outcome or node not in query.outcomes):
            coded[str(node)] = column.data[rows].astype(int)
            if node not in named and not column.n_invalid:
                levels[node] = pd.Index(column.levels)
        else:
            coded[str(node)] = column.values_at(rows)
            if node in query.outcomes or pd.api.types.is_float_dtype(frame[node]):
                continuous.append(node)
    refit = CodedRefit(
        query,
        study.options.n_folds,
        pd.RangeIndex(len(rows)) if study.table.kept is None else pd.Index([]),
        study.table.codes,
        frame.iloc[rows],
        pd.DataFrame(coded),
        levels,
        tuple(continuous),
        instruments=instruments_of(study),
    )
    return refit, fit_params


def _prepare_dummy_outcome(refit: CodedRefit, options: dict[str, Any]) -> None:
    treatment = refit.query.treatments[0]
    levels = refit.levels.get(treatment, pd.Index([]))
    if len(levels) == 2:  # DoWhy can only fit a dummy outcome within the arms of a bool
        refit.coded[str(treatment)] = refit.coded[str(treatment)].astype(bool)
    if "true_causal_effect" in options and len(levels):
        effect = options["true_causal_effect"]
        options["true_causal_effect"] = lambda codes: effect(
            pd.Series(levels[codes.to_numpy(dtype=int)], index=codes.index)
        )
    if "transformation_list" in options:
        # Adding no noise makes a fresh array: DoWhy writes into ones that pandas 3 protects.
        fresh = ("noise", {"std_dev": 0})
        steps = (step for given in options["transformation_list"] for step in (given, fresh))
        options["transformation_list"] = [fresh, *steps]


def _prepare_confounder(
    refit: CodedRefit, estimand: DMLIDEstimand, options: dict[str, Any]
) -> None:
    query = refit.query
    is_dose = set(query.treatments) <= set(refit.continuous)
    options.setdefault("confounders_effect_on_treatment", "linear" if is_dose else "binary_flip")
    options.setdefault("confounders_effect_on_outcome", "linear")
    if options["confounders_effect_on_treatment"] != "binary_flip" and not is_dose:
        raise ValueError(
            "A linear confounder would make the treatment continuous. Use "
            "confounders_effect_on_treatment='binary_flip'."
        )
    causes = refit.coded[estimand.get_backdoor_variables()]
    for role, nodes in (("treatment", query.treatments), ("outcome", query.outcomes)):
        if options[f"confounders_effect_on_{role}"] == "binary_flip":
            for node in (node for node in nodes if len(refit.levels.get(node, ())) != 2):
                raise ValueError(f"binary_flip needs two levels, which {node!r} does not have.")
        elif options.get(f"effect_strength_on_{role}") is None and causes.shape[1]:
            # DoWhy's default, the range of the observed causes' slopes, fails on pandas 3.
            column = refit.coded[str(nodes[0])]
            slopes = causes.corrwith(column).dropna() * column.std(ddof=0)
            slopes *= options.get(f"effect_fraction_on_{role}", 1)
            grid = np.linspace(slopes.min(), slopes.max(), 10, endpoint=False)
            options[f"effect_strength_on_{role}"] = grid if np.ptp(grid) else grid[0]
