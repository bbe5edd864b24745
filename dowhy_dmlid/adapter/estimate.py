"""The result that users hold."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from dowhy.causal_estimator import CausalEstimate

from ..analysis import arms, by_row
from ..analysis.conditional import conditional_effect, subgroup_effects
from ..analysis.effect import Effect
from ..analysis.mediation import mediation_table
from ..analysis.quantiles import quantile_table, threshold_table
from ..analysis.result import Result
from ..analysis.sensitivity import benchmarked, bias_moments, confounded, e_values
from ..analysis.survival import restricted_mean_table, survival_table
from ..arrays import Array
from ..estimation.program import Program
from ..graph.admg import Node, listing
from ..inference.conditional_effect import ConditionalEffect
from ..reports.documents import Alert, Block, Report
from ..reports.effect_plot import plot_effect
from ..reports.record import record_of
from ..reports.sensitivity import Sensitivity
from ..reports.summary import DiagnosticsReport, summary_of
from .identifier import as_list
from .pickling import Versioned


def unwrapped(values: Array) -> float | Array:
    """A float for one outcome, an array for several."""
    return float(values[0]) if len(values) == 1 else np.array(values)


def _known(table: pd.DataFrame) -> pd.DataFrame:
    """Without the errors and intervals that a score other than "dml" does not have."""
    return table.dropna(axis="columns", how="all")


class DMLIDEstimate(Versioned, Report, CausalEstimate):
    """A ``CausalEstimate`` whose errors, intervals and other readings all come from one fit.

    ``value`` is a float. With several outcomes, or one with more than two categories, it is an
    array in the order of the rows of ``effects``.

    Examples
    --------
    >>> from dowhy import CausalModel
    >>> from dowhy_dmlid import datasets
    >>> example = datasets.backdoor(n=500)
    >>> model = CausalModel(example.data, "X", "Y", graph=example.graph)
    >>> estimate = model.estimate_effect(method_name="dmlid")
    >>> list(estimate.effects.columns)
    ['effect', 'std_error', 'ci_lower', 'ci_upper', 'p_value']
    >>> list(estimate.weights.columns), estimate.influence.shape
    (['X=0', 'X=1'], (500, 1))
    """

    _conditional_estimates: pd.Series | None

    def __init__(self, estimator: Any) -> None:
        effect: Effect = estimator.effect
        self._effect = effect
        super().__init__(
            None,
            list(estimator.query.treatments),
            list(estimator.query.outcomes),
            unwrapped(effect.contrast.difference.value),
            estimator._target_estimand,
            "\n".join(plan.formula_text for plan in effect.plans),
            estimator._control_value,
            estimator._treatment_value,
        )
        self.add_estimator(estimator)

    @property
    def _data(self) -> pd.DataFrame:
        """What DoWhy takes for the user's frame: the graph's columns, as they were when fitted."""
        return self._effect.study.given.frame()

    @_data.setter
    def _data(self, ignored: None) -> None:
        pass

    def add_params(self, **params: Any) -> None:
        super().add_params(**params | {"target_units": self.estimator._target_units})

    def get_standard_error(self, method: Any = None, **options: Any) -> float | Array:
        """From the influence function, or with ``method="bootstrap"`` from refits."""
        return self.estimator.estimate_std_error(None, method, **options)

    def get_confidence_intervals(
        self, confidence_level: float | None = None, method: Any = None, **options: Any
    ) -> tuple[float | Array, float | Array]:
        """The lower and the upper end. They allow for few events, and for rows with no overlap."""
        given = None, None, confidence_level, method
        return self.estimator.estimate_confidence_intervals(*given, **options)

    def test_stat_significance(
        self, method: Any = None, **options: Any
    ) -> dict[str, float | Array]:
        """The two-sided ``p_value`` of no effect, which agrees with the interval."""
        return self.estimator.test_significance(None, None, method, **options)

    def _level(self, confidence_level: float | None = None) -> float:
        return self.estimator.confidence_level if confidence_level is None else confidence_level

    @property
    def plan(self) -> Program:
        """The route and the models behind this estimate."""
        return self._effect.result.program

    @property
    def influence(self) -> pd.DataFrame:
        """Each row's influence on each effect, centred, on the data's index.

        For independent rows, a column's standard deviation over √n is the sampling error.
        """
        return by_row.influence_table(self._effect)

    @property
    def weights(self) -> pd.DataFrame:
        """The weight that each arm puts on each row's outcome. A column averages about 1."""
        return by_row.weights_table(self._effect, self._effect.result)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each model's out-of-fold prediction for each row, as the row was observed."""
        return by_row.predictions_table(self._effect)

    def to_dict(self) -> dict[str, Any]:
        """The question, formula, settings and results as plain JSON types, with no rows of data."""
        return record_of(self._effect, self._rows(), self._level(), self.diagnostics.flags)

    @cached_property
    def _every_level(self) -> Result:
        return arms.every_level(self._effect.require_arms())

    @property
    def effects(self) -> pd.DataFrame:
        """The effect on each outcome, with its standard error, interval and p-value."""
        return _known(self._effect.contrast.table(self._effect.output_index, self._level()))

    @property
    def means(self) -> pd.DataFrame:
        """E[Y | do(x)] at every level of a single treatment, or else under the two regimes."""
        return _known(arms.means_table(self._every_level, self._level()))

    def contrasts(
        self, simultaneous: bool = False, confidence_level: float | None = None
    ) -> pd.DataFrame:
        """Every level of the treatment against the control, for every outcome.

        With ``simultaneous``, all the intervals hold at once, and the p-values are adjusted.
        """
        level = self._level(confidence_level)
        return _known(arms.contrasts_table(self._effect, self._every_level, simultaneous, level))

    def curve(self, values: Any = None, confidence_level: float | None = None) -> pd.DataFrame:
        """The dose-response curve E[Y | do(x)], with pointwise intervals, laid out as ``means``.

        By default ``values`` are 25 doses across the central 95% of the treatment.
        """
        result = arms.along_doses(self._effect.require_arms(), values)
        return _known(arms.means_table(result, self._level(confidence_level)))

    def ratio(self, confidence_level: float | None = None) -> pd.Series | pd.DataFrame:
        """The treated mean over the control mean: ``value``, ``std_error``, interval, p-value."""
        table = self._effect.require_arms().contrast.ratio(
            self._effect.output_index, self._level(confidence_level)
        )
        return _known(table).squeeze(axis=0)

    def odds_ratio(self, confidence_level: float | None = None) -> pd.Series | pd.DataFrame:
        """The marginal odds ratio of a binary outcome, or of each category, as in ``ratio``."""
        table = self._effect.require_arms().contrast.odds_ratio(
            self._effect.output_index, self._level(confidence_level)
        )
        return _known(table).squeeze(axis=0)

    def distribution(
        self, thresholds: Any = None, confidence_level: float | None = None
    ) -> pd.DataFrame:
        """P(y | do(x)) for discrete outcomes, indexed by treatment and outcome values.

        With ``thresholds``, it is P(Y ≤ t | do(x)) in the two arms, with a simultaneous band too.
        """
        level = self._level(confidence_level)
        if thresholds is not None:
            return threshold_table(self._effect.require_arms(), thresholds, level)
        return _known(arms.law_table(self._effect, self._every_level, level))

    def quantiles(
        self, probabilities: Any = (0.25, 0.5, 0.75), confidence_level: float | None = None
    ) -> pd.DataFrame:
        """The effect on each quantile of the outcome, and the ``control`` and ``treated`` ones."""
        return quantile_table(
            self._effect.require_arms(), probabilities, self._level(confidence_level)
        )

    def survival(self, times: Any = None, confidence_level: float | None = None) -> pd.DataFrame:
        """The chance of being free of the event, by arm and time, and its complement ``risk``.

        ``ci_lower`` and ``ci_upper`` hold at one time. The band holds at all, in both arms at once.
        By default ``times`` are at most 20 up to the horizon.
        """
        return survival_table(self._effect.require_arms(), times, self._level(confidence_level))

    def restricted_mean(self, confidence_level: float | None = None) -> pd.DataFrame:
        """The effect on the time free of the event up to the horizon, and each arm's mean."""
        return _known(
            restricted_mean_table(self._effect.require_arms(), self._level(confidence_level))
        )

    def mediation(self, through: Any = None, confidence_level: float | None = None) -> pd.DataFrame:
        """The total effect, its natural direct and indirect parts, and the share mediated.

        ``through`` names the mediators: by default, all the observed ones. "direct" is
        E[Y(1, M(0))] − E[Y(0)]. The share has no interval where the total may be zero.
        """
        level = self._level(confidence_level)
        return mediation_table(self._effect.require_arms(), as_list(through), level)

    def _modifiers(self, given: Any) -> list[Node]:
        estimator = self.estimator
        if given is None and estimator.suggests_modifiers:
            return estimator.query.effect_modifiers()
        return as_list(given) or estimator._effect_modifier_names

    def conditional_effects(
        self,
        effect_modifiers: Any = None,
        num_quantiles: int | None = None,
        confidence_level: float | None = None,
    ) -> pd.DataFrame:
        """Subgroup effects with intervals. A modifier with many values is cut at its quantiles."""
        table = subgroup_effects(
            self._effect,
            self._modifiers(effect_modifiers),
            num_quantiles or self.estimator.num_quantiles_to_discretize_cont_cols,
            self._level(confidence_level),
        )
        return _known(table)

    def estimate_conditional_effects(
        self, effect_modifiers: Any = None, num_quantiles: int | None = None
    ) -> pd.Series:
        """DoWhy's Series of subgroup effects; ``conditional_effects`` adds the intervals."""
        effects = self.conditional_effects(effect_modifiers, num_quantiles)["effect"]
        levels = map(effects.index.get_level_values, range(effects.index.nlevels))
        is_binned = (isinstance(level, pd.CategoricalIndex) for level in levels)
        names = zip(effects.index.names, is_binned, strict=True)
        return effects.rename_axis([f"__categorical__{v}" if cut else v for v, cut in names])

    @cached_property
    def cate_estimates(self) -> Array:
        """Each row's effect given the effect modifiers, as a column, like EconML's wrapper."""
        effect, modifiers = self._effect, self._modifiers(None)
        rows = effect.study.given.frame(modifiers)
        if effect.population.selected is not None:
            rows = rows[effect.population.selected[: len(rows)]]
        if not modifiers:
            return np.tile(self.value, (len(rows), 1))
        found, is_whole = np.full((len(rows), 1), np.nan), rows.notna().all(axis=1).to_numpy()
        found[is_whole, 0] = self.cate(modifiers, "auto").effect(rows[is_whole])
        return found

    @property
    def conditional_estimates(self) -> pd.Series | None:
        """Subgroup effects for the effect modifiers, computed when first read."""
        wanted = self.estimator.need_conditional_estimates and self._modifiers(None)
        if self._conditional_estimates is None and wanted:
            self._conditional_estimates = self.estimate_conditional_effects()
        return self._conditional_estimates

    @conditional_estimates.setter
    def conditional_estimates(self, value: pd.Series | None) -> None:
        self._conditional_estimates = value

    def cate(self, effect_modifiers: Any = None, model_final: Any = "linear") -> ConditionalEffect:
        """Model the effect as a function of baseline covariates.

        ``model_final`` is "linear" (the best linear predictor, with intervals), "auto" or
        "forest" (the outcome model's own contrast, corrected by the default learner or by
        EconML's forest), or any scikit-learn regressor of the scores.
        """
        return conditional_effect(
            self._effect.require_arms(), self._modifiers(effect_modifiers), model_final
        )

    def _rows(self) -> pd.DataFrame:
        """``effects``, with the bootstrap's figures where the user asked for it."""
        if self._effect.study.options.score != "dml" and not self.estimator._confidence_intervals:
            return self.effects
        low, high = self.get_confidence_intervals()
        p_value = self.test_stat_significance()["p_value"]
        error = self.get_standard_error()
        return self.effects.assign(std_error=error, ci_lower=low, ci_upper=high, p_value=p_value)

    def interpret(self, method_name: Any = None, **kwargs: Any) -> None:
        """Print the result as a sentence, or run one of DoWhy's interpreters."""
        if set(as_list(method_name)) - {"textual_effect_interpreter"}:
            super().interpret(method_name, **kwargs)
            return
        effect = self._effect
        for label, row in self._rows().iterrows():
            quantity = label if label.startswith("P(") else f"the mean of {label}"
            interval = ""
            if "ci_lower" in row:
                ends = f"{row.ci_lower:.4g} to {row.ci_upper:.4g}"
                interval = f" ({100 * self._level():g}% interval {ends})"
            print(
                f"Having {effect.describe_regime(1)} instead of {effect.describe_regime(0)} "
                f"changes {quantity} by {row.effect:.4g}{interval}, over {effect.population.label}."
            )

    @cached_property
    def diagnostics(self) -> DiagnosticsReport:
        """Overlap, model fit, denominators, influential rows, and ``flags`` for what is wrong."""
        return DiagnosticsReport(self._effect)

    def sensitivity(
        self,
        cf_y: float = 0.03,
        cf_d: float = 0.03,
        rho: float = 1.0,
        confidence_level: float | None = None,
        null_hypothesis: float = 0.0,
        benchmark: Any = None,
    ) -> Sensitivity:
        """Bounds on the effect under an omitted confounder, and the robustness value.

        The confounder explains the share ``cf_y`` of the outcome's residual variance and ``cf_d``
        of the weights' variation. ``rho`` is the correlation of the two errors; 1 is the worst.
        With ``benchmark``, it is as strong as those covariates are. It is a cause of the outcome
        and the treatment, or in a front-door or a mediation study of the outcome and a mediator.
        """
        effect, level = self._effect.require_arms(), self._level(confidence_level)
        nodes, moments = listing(confounded(effect)), bias_moments(effect)
        story = f"The confounder is a hidden cause of {nodes} and {effect.query.outcomes[0]}"
        if covariates := as_list(benchmark):
            cf_y, cf_d = benchmarked(effect, covariates)
            story += f", as strong as {listing(covariates)}"
        asked = cf_y, cf_d, rho, level, null_hypothesis
        return Sensitivity(moments, *asked, f"{story}.", e_values(effect, level))

    def plot(self, effect_modifiers: Any = None, quantiles: Any = None) -> Any:
        """Arms, effect, weights, and any curves or subgroups. Returns a matplotlib Figure.

        ``quantiles`` adds the effect at those, or with True at the deciles.
        """
        named = effect_modifiers is not None or self.estimator._effect_modifier_names
        subgroups = self.conditional_effects(effect_modifiers) if named else None
        quantiles = np.arange(1, 10) / 10 if quantiles is True else quantiles
        return plot_effect(self._effect, self._rows(), subgroups, quantiles, self._level())

    def _document(self) -> tuple[str, Sequence[Block]]:
        effect = self._effect
        blocks = summary_of(effect, self._rows(), self._level())
        if self._conditional_estimates is not None:
            blocks += ["Conditional estimates", self._conditional_estimates.to_frame()]
        if self.effect_strength is not None:
            share = np.round(self.effect_strength["fraction-effect"], 4)
            blocks.append(f"Change in outcome attributable to treatment: {share}")
        if effect.study.options.score == "dml":
            blocks += map(Alert, self.diagnostics.flags.values())
        elif effect.result.warning is not None:
            blocks.append(Alert(effect.result.warning))
        return effect.question, blocks
