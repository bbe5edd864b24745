"""One contrast in one population, and every reading of it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import NotEstimableError, OverlapWarning
from ..estimation.dispatch import progress
from ..estimation.support import overlap_message
from ..estimation.values import Dose, Offset, describe_cell, label_of
from ..graph.admg import Node
from ..inference import contrasts
from ..inference.estimates import Estimates
from ..inference.projection import project
from ..learners.base import Array
from .answers import Answer, Output, Question, answer, clipped
from .modifiers import flexible_basis
from .population import population_of
from .regimes import Regime, control_for, is_levels, marginal_of, supported
from .study import Study

_CURVE_RANGE = 0.025, 0.975  # quantiles of the treatment
_CURVE_POINTS = 25


class Effect:
    def __init__(
        self, study: Study, control_value: Any, treatment_value: Any, target_units: Any
    ) -> None:
        self.control_value = control_value = control_for(
            control_value, treatment_value, study.query.treatments
        )
        self.study = study = study.for_values(control_value, treatment_value)
        self.regimes = [study.regime(control_value), study.regime(treatment_value)]
        self.population = population_of(study, target_units, *self.regimes)
        self._bootstraps: dict[tuple[int, float], Array] = {}
        found = answer(study, self.question(self.regimes))
        self.outputs, self.overlap = found.outputs, found.overlap
        # Of the plans for one outcome, that of the treated arm says the most.
        latest = {plan.goal.outcomes: plan for plan in found.plans}
        self.plans = list(latest.values()) or study.first_plans()
        self.arms = self.estimates(found)
        self.difference = contrasts.difference(self.arms)
        self.doubt = 0.0  # the share of the variance that allows for extrapolation
        if found.scores[0].doubts is not None:
            sure = replace(found, scores=[replace(s, doubts=None) for s in found.scores])
            errors = contrasts.difference(self.estimates(sure)).std_error
            self.doubt = float(np.max(1 - (errors / self.difference.std_error) ** 2))

    def question(self, regimes: Sequence[Regime], modifiers: Sequence[Node] = ()) -> Question:
        population = self.population
        keep = population.covariates.union(modifiers)
        return Question(regimes, keep, population.rows, population.observed, population.like)

    def ask(self, regimes: Sequence[Regime], modifiers: Sequence[Node] = ()) -> Answer:
        """A further answer, with a warning of poor overlap unless this effect gave one."""
        found = answer(self.study, self.question(regimes, modifiers))
        if self.warning is None:
            warn_of_overlap(found, stacklevel=5)
        return found

    def estimates(self, answer: Answer, members: Array | None = None) -> Estimates:
        """Means over the population, or over those of its rows that ``members`` marks."""
        splits = []
        for scores, sample in zip(answer.scores, answer.samples, strict=True):
            if self.population.profile is not None:
                profile = self.population.profile
                columns = [self.study.table[name] for name in profile.columns]
                basis, targets = flexible_basis(columns, sample.source, profile)
                splits.append(project(scores, basis, targets.mean(axis=0, keepdims=True)))
            else:
                splits.append(scores.means(1.0 if members is None else members[sample.source]))
        return answer.estimates(splits)

    @property
    def warning(self) -> str | None:
        return overlap_message(self.overlap)

    @property
    def output_index(self) -> pd.Index:
        return pd.Index([output.label for output in self.outputs], name="outcome")

    def describe_regime(self, k: int) -> str:
        return describe_cell(self.study.table, self.regimes[k])

    @property
    def sets_a_dose(self) -> bool:
        values = (regime[x] for regime in self.regimes for x in self.study.effective)
        return any(isinstance(value, Dose) for value in values)

    def interval(self, level: float) -> tuple[Array, Array]:
        widths = np.array([high - low for low, high in (output.bounds for output in self.outputs)])
        low, high = np.clip(self.difference.interval(level), -widths, widths)
        return low, high

    def table(self, level: float) -> pd.DataFrame:
        low, high = self.interval(level)
        frame = self.difference.frame("effect", self.output_index, level)
        return frame.assign(ci_lower=low, ci_upper=high, p_value=self.difference.p_value)

    def arm_table(self, level: float) -> pd.DataFrame:
        index = pd.RangeIndex(2 * len(self.outputs))
        return _bounded_frame(self.arms, self.outputs, "mean", index, level).dropna(axis=1)

    def means(self, level: float) -> pd.DataFrame:
        return self._means(*self._every_regime, level)

    def curve(self, values: Any, level: float) -> pd.DataFrame:
        study = self.study
        treatment, *others = study.query.treatments
        if others or not study.table[treatment].is_numeric:
            raise NotEstimableError("A curve needs one numeric treatment. See estimate.means.")
        if values is None and study.table[treatment].levels:
            return self.means(level)
        if values is None:
            marginal = marginal_of(study.table[treatment], study.observations)
            low, high = marginal.quantile(np.array(_CURVE_RANGE))
            values = np.linspace(low, high, _CURVE_POINTS)
            values = np.unique(values[supported(marginal, values, study.table.n_rows)])
        values = np.ravel(values).tolist()
        if not values or not all(isinstance(value, Real) for value in values):
            raise ValueError(f"A curve needs numbers as its values, not {values!r}.")
        regimes = [study.regime(value) for value in values]
        return self._means(regimes, self.estimates(self.ask(regimes)), level)

    def _means(self, regimes: Sequence[Regime], estimates: Estimates, level: float) -> pd.DataFrame:
        several = [(output.label,) for output in self.outputs] if len(self.outputs) > 1 else [()]
        index = self._index(regimes, several, ["outcome"] * len(several[0]))
        return _bounded_frame(estimates, self.outputs, "mean", index, level)

    def distribution(self, level: float) -> pd.DataFrame:
        regimes, estimates = self._every_regime
        outcomes = self.study.query.outcomes
        levels = self.study.table[outcomes[0]].levels
        if len(outcomes) == 1 and len(levels) == 2:
            pair = np.kron(np.eye(len(regimes)), [[-1], [1]])
            estimates = self._as_probabilities(estimates).linear(
                pair, np.tile([1, 0], len(regimes))
            )
            outputs: Sequence[Output] = [Output("", (0, 1), (value,)) for value in levels]
        else:
            found = answer(self.study, replace(self.question(regimes), joint_law=True))
            estimates, outputs = self.estimates(found), found.outputs
            totals = estimates.values.reshape(-1, len(regimes), len(outputs)).sum(axis=2)
            estimates = replace(estimates, values=estimates.values / totals.repeat(len(outputs), 1))
        index = self._index(regimes, [output.values for output in outputs], outcomes)
        return _bounded_frame(estimates, outputs, "probability", index, level)

    def ratio(self, level: float) -> pd.DataFrame:
        return contrasts.ratio(self.arms, self.output_index, level)

    def odds_ratio(self, level: float) -> pd.DataFrame:
        return contrasts.odds_ratio(self._as_probabilities(self.arms), self.output_index, level)

    def _as_probabilities(self, estimates: Estimates) -> Estimates:
        for output in self.outputs:
            if not np.isfinite(output.bounds).all():
                raise NotEstimableError(
                    f"Odds need a binary or categorical outcome, unlike {output.label}."
                )
        low, high = np.resize([o.bounds for o in self.outputs], (estimates.values.shape[1], 2)).T
        return estimates.linear(np.diag(1 / (high - low)), -low / (high - low))

    @cached_property
    def _every_regime(self) -> tuple[list[Regime], Estimates]:
        """Each level of a single treatment that the data can support; else the two asked for."""
        treatment, *others = self.study.query.treatments
        regimes: list[Regime] = [
            {treatment: k} for k in range(len(self.study.table[treatment].levels))
        ]
        if others or regimes == self.regimes or not all(map(is_levels, self.regimes)):
            return self.regimes, self.arms
        with suppress(NotEstimableError):
            return regimes, self.estimates(self.ask(regimes))
        usable = []
        for regime in regimes:
            try:
                answer(self.study, self.question([regime]))
                usable.append(regime)
            except NotEstimableError as error:
                cell = describe_cell(self.study.table, regime)
                warnings.warn(f"{cell} is left out. {error}", OverlapWarning, stacklevel=5)
        return usable, self.estimates(self.ask(usable))

    def _index(
        self, regimes: Sequence[Regime], inner: Sequence[tuple[Any, ...]], names: Sequence[Node]
    ) -> pd.Index:
        table, treatments = self.study.table, self.study.query.treatments
        outer = [tuple(label_of(table, x, regime[x]) for x in treatments) for regime in regimes]
        index = pd.MultiIndex.from_tuples(
            [a + b for a in outer for b in inner], names=[*treatments, *names]
        )
        return index if index.nlevels > 1 else index.get_level_values(0)

    def naive_difference(self) -> Array:
        """The difference in the outcome's observed means, with no adjustment."""
        study = self.study
        if any(goal.law for goal in study.goals()):
            raise NotEstimableError("Effect strength needs a numeric or binary outcome.")
        outcomes = [study.table[y].values_at(slice(None)) for y in study.query.outcomes]
        control, treated = (
            np.array([self._naive_mean(values, regime) for values in outcomes])
            for regime in self.regimes
        )
        return treated - control

    def _naive_mean(self, outcome: Array, regime: Regime) -> float:
        """Among the rows that follow the regime, or along a line in a continuous treatment."""
        study, mean = self.study, self.study.observations.mean
        value = mean(outcome, study.follows(regime))
        for x, setting in regime.items():
            if isinstance(setting, Dose | Offset) and setting != Offset(0):
                doses = study.table[x].data
                centred = doses - mean(doses)
                step = setting.delta if isinstance(setting, Offset) else setting.value - mean(doses)
                value += step * mean(centred * outcome) / mean(centred**2)
        return value

    def bootstrap(self, n_draws: int, fraction: float) -> Array:
        """Differences refitted on resampled rows, less the estimate, on the full sample's scale."""
        if (n_draws, fraction) not in self._bootstraps:
            study = self.study
            rng = np.random.default_rng(study.options.random_state)
            draws = []
            with progress(n_draws, "Bootstrap") as bar:
                for seed in rng.integers(2**30, size=n_draws).tolist():
                    options = replace(study.options, cv=study.n_folds, random_state=seed)
                    rows = study.observations.resampled(rng, fraction)
                    found = answer(Study(study.query, rows, options), self.question(self.regimes))
                    draws.append(contrasts.difference(self.estimates(found)).value)
                    bar.update()
            self._bootstraps[n_draws, fraction] = (draws - self.difference.value) * np.sqrt(
                fraction
            )
        return self._bootstraps[n_draws, fraction]


def warn_of_overlap(answer: Answer, stacklevel: int = 4) -> None:
    message = overlap_message(answer.overlap)
    if message is not None:
        warnings.warn(message, OverlapWarning, stacklevel=stacklevel)


def _bounded_frame(
    estimates: Estimates, outputs: Sequence[Output], name: str, index: pd.Index, level: float
) -> pd.DataFrame:
    frame = estimates.frame(name, index, level)
    for side in ("ci_lower", "ci_upper"):
        frame[side] = clipped(frame[side].to_numpy(), outputs)
    return frame
