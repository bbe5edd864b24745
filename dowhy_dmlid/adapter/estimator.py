"""The DoWhy estimator."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from dowhy.causal_estimator import CausalEstimator
from dowhy.causal_identifier.identified_estimand import IdentifiedEstimand

from ..analysis.answers import Question, answer
from ..analysis.effect import Effect, warn_of_overlap
from ..analysis.study import Study
from ..errors import OverlapWarning
from ..estimation.observations import ROW_OPTIONS, Observations, row_values
from ..graph.admg import Node
from ..learners.base import Array
from ..options import OPTION_NAMES, Options, reject_unknown
from ..planning.plan import PlanReport
from .estimate import DMLIDEstimate, unwrapped
from .identifier import DMLIDEstimand, as_list
from .refitting import Refit

_DOWHY_OPTIONS = (
    "num_simulations",
    "num_null_simulations",
    "sample_size_fraction",
    "confidence_level",
    "need_conditional_estimates",
    "num_quantiles_to_discretize_cont_cols",
)
_ANALYTIC = (None, False, True, "default")


class DMLIDEstimator(CausalEstimator):
    """Cross-fitted double machine learning for any identified effect.

    Parameters
    ----------
    identified_estimand : DMLIDEstimand
        From ``DMLIDIdentifier`` or ``model.identify_effect(method_name="dmlid")``.
    test_significance, confidence_intervals : bool or "bootstrap"
        Both are always available from the influence function; "bootstrap" refits instead.
    **options
        ``model_regression``, ``model_propensity``, ``cv``, ``mc_iters``, ``mc_agg``,
        ``min_propensity``, ``random_state``, ``n_jobs``, ``score``, ``route``,
        ``variable_types``, and DoWhy's own. They may also come in a dict ``init_params``. See
        docs/options.md.
    """

    def __init__(
        self,
        identified_estimand: IdentifiedEstimand,
        test_significance: bool | str | None = False,
        evaluate_effect_strength: bool = False,
        confidence_intervals: bool | str | None = False,
        *,
        init_params: Mapping[str, Any] | None = None,
        fit_params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(identified_estimand, DMLIDEstimand):
            raise ValueError(
                "This estimand does not hold the graph. Get one from DMLIDIdentifier, or call "
                "model.estimate_effect(method_name='dmlid')."
            )
        options.pop("dowhy_dmlid_estimator", None)  # DoWhy adds it when given a dotted name
        for name, value in (init_params or {}).items():
            if options.setdefault(name, value) is not value and options[name] != value:
                raise ValueError(f"{name} is given twice, in method_params and in init_params.")
        for name in set(options).intersection(ROW_OPTIONS):
            raise ValueError(f"{name} belongs in method_params['fit_params'].")
        reject_unknown(options, (*OPTION_NAMES, *_DOWHY_OPTIONS), "method_params")
        reject_unknown(fit_params or {}, ROW_OPTIONS, "fit_params")
        super().__init__(
            identified_estimand,
            test_significance,
            evaluate_effect_strength,
            confidence_intervals,
            **{name: options.pop(name) for name in _DOWHY_OPTIONS if name in options},
        )
        identified_estimand.query.require_identified()
        self.query = identified_estimand.query
        self.options = Options(**options)
        self._first_fit_params = dict(fit_params or {})
        self._fit_params: dict[str, Any] = {}  # of the latest fit; DoWhy's refuters replay them
        self._effect_modifier_names: list[Node] = []
        self._refit: Refit | None = None
        self._fitted_data: pd.DataFrame | None = None

    def fit(
        self, data: pd.DataFrame, effect_modifier_names: Any = None, **fit_params: Any
    ) -> DMLIDEstimator:
        """Check the data and choose the plan. Models are fitted when a contrast needs them.

        ``fit_params`` are ``sample_weight``, ``freq_weight`` and ``groups``: names or arrays.
        """
        reject_unknown(fit_params, ROW_OPTIONS, "fit_params")
        defaults = self._first_fit_params if self._refit is None else self._fit_params
        given = {k: v for k, v in (defaults | fit_params).items() if v is not None}
        frame, query, options = data, self.query, self.options
        if self._refit is not None:
            frame, query, options, given = self._refit.inputs(
                data, self._target_estimand, options, given
            )
        study = Study(query, Observations.of(frame, options.variable_types, given), options)
        counted: Any = given.get("freq_weight")
        if np.ndim(counted) == 0 and counted in query.graph.ancestors(query.outcomes):
            raise ValueError(f"freq_weight names {counted!r}, which is also a node of the graph.")
        # As Series, arrays follow their rows into the subsets that refuters draw.
        self._fit_params = {
            k: v if np.ndim(v) == 0 else row_values(frame, k, v) for k, v in given.items()
        }
        self.study, self._fitted_data = study, data
        self.set_effect_modifiers(None if self._refit else effect_modifier_names or None)
        return self

    def set_effect_modifiers(self, names: Any) -> None:
        """With None, conditional estimates use the modifiers that the graph suggests."""
        self.study.require_baseline(frozenset(as_list(names)))
        self._effect_modifier_names = as_list(names)
        self.suggests_modifiers = names is None

    def _study_of(self, data: pd.DataFrame | None) -> Study:
        if data is not None and data is not self._fitted_data:
            self.fit(data, self._effect_modifier_names, **self._fit_params)
        if self._fitted_data is None:
            raise ValueError("Call fit(data) first.")
        return self.study

    @property
    def plan(self) -> PlanReport:
        """What an average effect will fit: route, formula, models and the number of fits."""
        study = self._study_of(None)
        return PlanReport(study.first_plans(), study.n_folds, study.options.mc_iters)

    def estimate_effect(
        self,
        data: pd.DataFrame | None = None,
        treatment_value: Any = 1,
        control_value: Any = 0,
        target_units: Any = "ate",
        confidence_intervals: bool | str | None = None,
    ) -> DMLIDEstimate:
        """Estimate one contrast. Data other than the fitted frame is fitted anew."""
        self.effect = Effect(self._study_of(data), control_value, treatment_value, target_units)
        self.update_input(treatment_value, self.effect.control_value, target_units)
        if confidence_intervals is not None:
            self._confidence_intervals = confidence_intervals
        if self._refit is None and self.effect.warning is not None:
            warnings.warn(self.effect.warning, OverlapWarning, stacklevel=2)
        # A copy, so that a later contrast leaves this estimate as it is.
        return DMLIDEstimate(copy.copy(self), self._fitted_data)

    def _do(self, x: Any, data_df: pd.DataFrame | None = None) -> float | Array:
        study = self._study_of(data_df).for_values(x)
        found = answer(study, Question([study.regime(x)]))
        warn_of_overlap(found)
        return unwrapped(found.estimates([scores.means() for scores in found.scores]).value)

    def get_new_estimator_object(
        self,
        identified_estimand: IdentifiedEstimand,
        test_significance: bool = False,
        evaluate_effect_strength: bool = False,
        confidence_intervals: bool | None = None,
    ) -> DMLIDEstimator:
        """An unfitted twin for a refuter, which shares settings but no data or models."""
        twin = copy.copy(self)
        twin._refit = self._refit or Refit.of(self._study_of(None))
        twin._target_estimand, twin._fitted_data = identified_estimand, None
        twin._significance_test, twin._effect_strength_eval = (
            test_significance,
            evaluate_effect_strength,
        )
        twin._confidence_intervals = bool(confidence_intervals)
        for fitted in ("study", "effect"):
            twin.__dict__.pop(fitted, None)
        return twin

    def construct_symbolic_estimator(self, estimand: IdentifiedEstimand) -> str:
        return "\n".join(plan.formula_text for plan in self.plan.plans)

    def _draws(
        self, method: Any, asked: Any, n_draws: int, options: Mapping[str, Any]
    ) -> Array | None:
        """Centred bootstrap draws, or None for the influence function, which only "dml" has."""
        method = asked if method is None else method
        if method not in (*_ANALYTIC, "bootstrap"):
            raise ValueError(f"method must be 'default' or 'bootstrap', not {method!r}.")
        known = ("num_simulations", "num_null_simulations", "sample_size_fraction")
        reject_unknown(options, known, "the interval's or test's arguments")
        if method in _ANALYTIC and self.options.score == "dml":
            return None
        return self.effect.bootstrap(
            options.get("num_simulations") or options.get("num_null_simulations") or n_draws,
            options.get("sample_size_fraction") or self.sample_size_fraction,
        )

    def estimate_std_error(
        self, data: Any = None, method: Any = None, **options: Any
    ) -> float | Array:
        draws = self._draws(method, self._confidence_intervals, self.num_simulations, options)
        return unwrapped(
            self.effect.difference.std_error if draws is None else draws.std(axis=0, ddof=1)
        )

    def estimate_confidence_intervals(
        self,
        data: Any = None,
        estimate_value: Any = None,
        confidence_level: float | None = None,
        method: Any = None,
        **options: Any,
    ) -> tuple[float | Array, float | Array]:
        level = self.confidence_level if confidence_level is None else confidence_level
        low, high = self.effect.interval(level)
        draws = self._draws(method, self._confidence_intervals, self.num_simulations, options)
        if draws is not None:
            # Resampled rows teach the models less, which can shift all draws: keep only the spread.
            ends = np.quantile(
                draws - draws.mean(axis=0), [(1 - level) / 2, (1 + level) / 2], axis=0
            )
            low, high = self.effect.difference.value + ends
        return unwrapped(low), unwrapped(high)

    def test_significance(
        self, data: Any = None, estimate_value: Any = None, method: Any = None, **options: Any
    ) -> dict[str, float | Array]:
        difference = self.effect.difference
        draws = self._draws(method, self._significance_test, self.num_null_simulations, options)
        if draws is None:
            return {"p_value": unwrapped(difference.p_value)}
        as_extreme = np.abs(draws - draws.mean(axis=0)) >= np.abs(difference.value)
        return {"p_value": unwrapped((1 + as_extreme.sum(axis=0)) / (1 + len(draws)))}

    def evaluate_effect_strength(
        self, data: Any, estimate: DMLIDEstimate
    ) -> dict[str, float | Array]:
        """The effect as a share of the unadjusted difference between the two arms."""
        return {"fraction-effect": unwrapped(estimate.value / self.effect.naive_difference())}

    @property
    def _observed_common_causes(self) -> pd.DataFrame:
        """What DoWhy's non-parametric partial-R2 bounds read. They only hold for adjustment."""
        require_plain_adjustment(self.effect, "The partial-R2 sensitivity analysis")
        covariates = self.study.table.frame[self._target_estimand.get_backdoor_variables()]
        return pd.get_dummies(covariates, drop_first=True).astype(float)


def require_plain_adjustment(effect: Effect, analysis: str) -> None:
    """Refuse an analysis that knows only unweighted back-door averages of a 0/1 treatment."""
    study = effect.study
    if not study.query.is_adjustment:
        raise ValueError(
            f"{analysis} only has a meaning for a back-door adjustment, and this effect is "
            f"identified otherwise: {effect.plans[0].formula_text.splitlines()[0]}"
        )
    observations = study.observations
    if (
        [study.table[x].levels for x in study.query.treatments] != [(0, 1)]
        or effect.regimes[0] != dict.fromkeys(study.query.treatments, 0)
        or not effect.population.is_everyone
        or observations.counts is not None
        or observations.weights is not None
    ):
        raise ValueError(
            f"{analysis} only covers the unweighted average effect of one treatment, 1 against 0."
        )
