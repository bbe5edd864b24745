"""The DoWhy estimator."""

from __future__ import annotations

import copy
import warnings
import weakref
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from dowhy.causal_estimator import CausalEstimator
from dowhy.causal_identifier.identified_estimand import IdentifiedEstimand

from ..analysis.studies import Studies
from ..analysis.study import Study
from ..arrays import Array
from ..data.table import as_frame
from ..data.units import row_values
from ..errors import OverlapWarning
from ..estimands.estimand import Estimand
from ..estimands.target_units import graph_columns
from ..estimation.program import Program
from ..graph.admg import Node
from ..identification.instruments import for_compliers
from ..identification.query import WIDE_NAMES
from ..inference import bootstrap
from ..interventions.regimes import UNSTATED, for_each_period
from ..options import Options, reject_unknown
from .estimate import DMLIDEstimate, unwrapped
from .identifier import METHOD, DMLIDEstimand, DMLIDIdentifier, as_list
from .keywords import taking_method_params
from .plain_adjustment import require_plain_adjustment
from .preparation import studies_of
from .refitting import Refit

_ANALYTIC = (None, False, True, "default")


class DMLIDEstimator(CausalEstimator):
    """Cross-fitted double machine learning for any identified effect.

    Parameters
    ----------
    identified_estimand : DMLIDEstimand
        From ``DMLIDIdentifier`` or ``model.identify_effect(method_name="dmlid")``. With
        ``graph``, it may be DoWhy's own.
    graph : graph text, file or DiGraph, optional
        The graph from which DoWhy's own estimand came.
    significance_level : float, optional
        Another way to give ``confidence_level``: one minus it.
    test_significance, confidence_intervals : bool or "bootstrap"
        Both are always available from the influence function; "bootstrap" refits instead.
    model_regression : "auto" or scikit-learn estimator
        The learner for outcomes and mediators. A classifier needs a binary target.
    model_propensity : "auto", scikit-learn estimator, float or column name
        The learner for treatments and density ratios, or the treated level's known probability.
    cv : "auto", int, splitter or (train, test) pairs
        The folds. An int gives stratified ones: by default 5, or fewer for the default learners on
        many rows.
    mc_iters : int
        Repeated splits, whose spread adds to the variance.
    mc_agg : "mean" or "median"
        How the splits are joined.
    min_propensity : float, optional
        The floor under each probability in a denominator. By default it shrinks as the rows grow.
    random_state : int, generator or None
        Fixes the folds and every unseeded learner.
    n_jobs : int, optional
        By default all cores, where that pays.
    score : "dml", "regression", "ipw" or "plugin"
        The last three are the paper's other estimators, whose intervals need the bootstrap.
    route : "auto", "msbd", "formula", "split" or "context"
        How the formula is evaluated.
    variable_types : dict, optional
        Columns to treat as "discrete", "continuous" or a "code" of sites, people or the like.
    encode_labels : bool
        Whether your learners get labels as indicators, or else as ``category`` columns.
    missing : "at_random", "as_value" or a dict of those by column, optional
        What holes mean. Without it they are an error.
    event : column name, optional
        Makes the outcome a follow-up time. The column is 0 or False where a row is censored.
    horizon : float
        With ``event``, the time by which risks are compared.
    cause : optional
        The value of ``event`` whose risk is wanted, if there are several.
    mediators : list of names, optional
        Those that split a direct or an indirect effect. By default, all the observed ones.
    instrument : name, optional
        For ``target_units="compliers"``, if the graph has several.
    init_params : dict, optional
        Any of these keywords, as EconML's wrapper takes them.
    fit_params : dict, optional
        The defaults of ``fit``.

    Notes
    -----
    The other keywords are DoWhy's own.

    Examples
    --------
    >>> from dowhy_dmlid import DMLIDIdentifier, datasets
    >>> example = datasets.napkin()
    >>> estimand = DMLIDIdentifier().identify_effect(example.graph, "X", "Y")
    >>> estimate = DMLIDEstimator(estimand, cv=3).fit(example.data).estimate_effect()
    >>> abs(estimate.value - example.true_effect) < 3 * estimate.get_standard_error()
    True
    """

    _target_estimand: Any

    @taking_method_params
    def __init__(
        self,
        identified_estimand: IdentifiedEstimand,
        test_significance: bool | str | None = False,
        evaluate_effect_strength: bool = False,
        confidence_intervals: bool | str | None = False,
        *,
        model_regression: Any = "auto",
        model_propensity: Any = "auto",
        cv: Any = "auto",
        mc_iters: int | None = 1,
        mc_agg: Literal["mean", "median"] = "mean",
        min_propensity: float | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        score: Literal["dml", "regression", "ipw", "plugin"] = "dml",
        route: Literal["auto", "msbd", "formula", "split", "context"] = "auto",
        variable_types: Mapping[Any, str] | None = None,
        encode_labels: bool = True,
        missing: str | Mapping[Any, str] | None = None,
        event: Any = None,
        horizon: float | None = None,
        cause: Any = None,
        mediators: Any = None,
        instrument: Any = None,
        confidence_level: float = CausalEstimator.DEFAULT_CONFIDENCE_LEVEL,
        significance_level: float | None = None,
        graph: Any = None,
        num_simulations: int = CausalEstimator.DEFAULT_NUMBER_OF_SIMULATIONS_CI,
        num_null_simulations: int = CausalEstimator.DEFAULT_NUMBER_OF_SIMULATIONS_STAT_TEST,
        sample_size_fraction: float = CausalEstimator.DEFAULT_SAMPLE_SIZE_FRACTION,
        need_conditional_estimates: bool | str = "auto",
        num_quantiles_to_discretize_cont_cols: int = 5,
        init_params: Mapping[str, Any] | None = None,
        fit_params: Mapping[str, Any] | None = None,
    ) -> None:
        self._graph, self._mediators = graph, mediators
        if graph is not None:
            identified_estimand = self._identified(identified_estimand, None)
        elif not isinstance(identified_estimand, DMLIDEstimand):
            raise ValueError(
                "This estimand does not hold the graph. Give that too, as DMLIDEstimator(estimand, "
                "graph=graph), or call model.estimate_effect(method_name='dmlid')."
            )
        elif mediators is not None:
            identifier = DMLIDIdentifier(identified_estimand.estimand_type, mediators)
            identified_estimand = identifier.estimand_of(identified_estimand.query)
        if significance_level is not None:
            if confidence_level not in (self.DEFAULT_CONFIDENCE_LEVEL, 1 - significance_level):
                raise ValueError("confidence_level and significance_level disagree: give one.")
            confidence_level = 1 - significance_level
        super().__init__(
            identified_estimand,
            test_significance,
            evaluate_effect_strength,
            confidence_intervals,
            num_null_simulations=num_null_simulations,
            num_simulations=num_simulations,
            sample_size_fraction=sample_size_fraction,
            confidence_level=confidence_level,
            need_conditional_estimates=need_conditional_estimates,
            num_quantiles_to_discretize_cont_cols=num_quantiles_to_discretize_cont_cols,
        )
        self.query = identified_estimand.query
        if not (self.query.identified or self.query.instruments):  # compliers may yet be asked for
            (
                self.query if instrument is None else for_compliers(self.query, instrument)
            ).require_identified()
        self.options = Options(
            model_regression=model_regression,
            model_propensity=model_propensity,
            cv=cv,
            mc_iters=1 if mc_iters is None else mc_iters,
            mc_agg=mc_agg,
            min_propensity=min_propensity,
            random_state=random_state,
            n_jobs=n_jobs,
            score=score,
            route=route,
            variable_types={} if variable_types is None else variable_types,
            encode_labels=encode_labels,
            missing=missing,
            event=event,
            horizon=horizon,
            cause=cause,
            instrument=instrument,
        )
        self._first_fit_params = dict(fit_params or {})
        self._fit_params: dict[str, Any] = {}  # of the latest fit; DoWhy's refuters replay them
        self._effect_modifier_names: list[Node] = []
        self._refit: Refit | None = None
        self._fitted_data: Any = None  # a weak reference: the user's frame is not ours to keep

    def _identified(self, theirs: IdentifiedEstimand, columns: Any) -> DMLIDEstimand:
        identifier = DMLIDIdentifier(theirs.estimand_type, self._mediators)
        asked = theirs.treatment_variable, theirs.outcome_variable
        ours = identifier.identify_effect(self._graph, *asked, columns)
        # DoWhy's functional API gives up unless it finds an entry under its identifier's name.
        ours.estimands = dict.fromkeys([*theirs.estimands, METHOD], ours.estimands[METHOD])
        return ours

    def __copy__(self) -> DMLIDEstimator:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitted_data": None}

    def fit(
        self,
        data: pd.DataFrame,
        effect_modifier_names: Any = None,
        *,
        sample_weight: Any = None,
        freq_weight: Any = None,
        groups: Any = None,
    ) -> DMLIDEstimator:
        """Read and check the graph's columns. Models are fitted once the contrast is known.

        ``sample_weight`` holds survey weights, ``freq_weight`` the number of identical rows that
        each stands for, and ``groups`` clusters. Each is a column name or an array.
        """
        asked = {"sample_weight": sample_weight, "freq_weight": freq_weight, "groups": groups}
        defaults = self._first_fit_params if self._refit is None else self._fit_params
        given = {k: v for k, v in [*defaults.items(), *asked.items()] if v is not None}
        frame = as_frame(data)
        if self._graph is not None and self._refit is None:  # only now is it known what is hidden
            self._target_estimand = self._identified(self._target_estimand, frame.columns)
            self.query = self._target_estimand.query
        query = self.query
        options = self.options.spread_over(query.dag.graph.get(WIDE_NAMES, {}))
        if self._refit is not None:
            frame, query, options, given = self._refit.inputs(
                frame, self._target_estimand, options, given
            )
        studies = studies_of(frame, query, options, given, is_refit=self._refit is not None)
        # As Series, arrays follow their rows into the subsets that refuters draw.
        self._fit_params = {
            k: v if np.ndim(v) == 0 else row_values(frame, k, v) for k, v in given.items()
        }
        self._studies, self._fitted_data = studies, weakref.ref(data)
        self.__dict__.pop("effect", None)
        self.set_effect_modifiers(None if self._refit else effect_modifier_names or None)
        return self

    def set_effect_modifiers(self, names: Any) -> None:
        """With None, conditional estimates use the modifiers that the graph suggests."""
        self._studies.query.require_baseline(frozenset(as_list(names)))
        self._effect_modifier_names = as_list(names)
        self.suggests_modifiers = names is None

    def _studies_of(self, data: pd.DataFrame | None) -> Studies:
        if data is not None and data is not (self._fitted_data and self._fitted_data()):
            self.fit(data, self._effect_modifier_names, **self._fit_params)
        if not hasattr(self, "_studies"):
            raise ValueError("Call fit(data) first.")
        return self._studies

    @property
    def study(self) -> Study:
        """That of the latest effect, or else of the query itself."""
        studies = self._studies_of(None)
        return self.effect.opened if hasattr(self, "effect") else studies.own

    @property
    def plan(self) -> Program:
        """What an average effect will fit: route, formula, models and the number of fits."""
        return self._studies_of(None).own.typical_program()

    def estimate_effect(
        self,
        data: pd.DataFrame | None = None,
        treatment_value: Any = 1,
        control_value: Any = UNSTATED,
        target_units: Any = "ate",
        confidence_intervals: bool | str | None = None,
    ) -> DMLIDEstimate:
        """Estimate one contrast. Data other than the fitted frame is fitted anew."""
        if isinstance(target_units, pd.DataFrame):
            target_units = graph_columns(target_units, self.query)
        self.effect = self._studies_of(data).effect(control_value, treatment_value, target_units)
        self.update_input(treatment_value, self.effect.control_value, target_units)
        if confidence_intervals is not None:
            self._confidence_intervals = confidence_intervals
        if self._refit is None and self.effect.result.warning is not None:
            warnings.warn(self.effect.result.warning, OverlapWarning, stacklevel=2)
        return DMLIDEstimate(copy.copy(self))  # so that a later contrast leaves it as it is

    def _do(self, x: Any, data_df: pd.DataFrame | None = None) -> float | Array:
        x = for_each_period(x, self.query)
        study = self._studies_of(data_df).total.for_values(x)
        result = study.run(Estimand([study.regime(x)], study.outcomes))
        if result.warning is not None:
            warnings.warn(result.warning, OverlapWarning, stacklevel=4)
        return unwrapped(result.means.estimates.value)

    def get_new_estimator_object(
        self,
        identified_estimand: IdentifiedEstimand,
        test_significance: bool = False,
        evaluate_effect_strength: bool = False,
        confidence_intervals: bool | None = None,
        significance_level: float | None = None,
    ) -> DMLIDEstimator:
        """An unfitted twin for a refuter, which shares settings but no data or models."""
        twin = copy.copy(self)
        twin._refit = self._refit or Refit.of(self.study)
        twin._target_estimand, twin._fitted_data = identified_estimand, None
        twin._significance_test, twin._effect_strength_eval = (
            test_significance,
            evaluate_effect_strength,
        )
        twin._confidence_intervals = bool(confidence_intervals)
        if significance_level is not None:
            twin.confidence_level = 1 - significance_level
        for fitted in ("_studies", "effect"):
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
        contrast = self.effect.contrast
        return unwrapped(contrast.std_error if draws is None else draws.std(axis=0, ddof=1))

    def estimate_confidence_intervals(
        self,
        data: Any = None,
        estimate_value: Any = None,
        confidence_level: float | None = None,
        method: Any = None,
        **options: Any,
    ) -> tuple[float | Array, float | Array]:
        level = self.confidence_level if confidence_level is None else confidence_level
        contrast = self.effect.contrast
        low, high = contrast.interval(level)  # checks the level before any draws are made
        draws = self._draws(method, self._confidence_intervals, self.num_simulations, options)
        if draws is not None:
            low, high = bootstrap.interval(contrast, draws, level)
        return unwrapped(low), unwrapped(high)

    def test_significance(
        self, data: Any = None, estimate_value: Any = None, method: Any = None, **options: Any
    ) -> dict[str, float | Array]:
        contrast = self.effect.contrast
        draws = self._draws(method, self._significance_test, self.num_null_simulations, options)
        p_value = contrast.p_value if draws is None else bootstrap.p_value(contrast, draws)
        return {"p_value": unwrapped(p_value)}

    def evaluate_effect_strength(
        self, data: Any, estimate: DMLIDEstimate
    ) -> dict[str, float | Array]:
        """The effect as a share of the unadjusted difference between the two arms."""
        return {"fraction-effect": unwrapped(estimate.value / self.effect.naive_difference())}

    @property
    def _observed_common_causes(self) -> pd.DataFrame:
        """What DoWhy's non-parametric partial-R2 bounds read. They only hold for adjustment."""
        require_plain_adjustment(self.effect, "The partial-R2 sensitivity analysis")
        covariates = self.study.given.frame(self._target_estimand.get_backdoor_variables())
        return pd.get_dummies(covariates, drop_first=True).astype(float)
