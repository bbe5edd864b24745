"""One contrast in one population."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import NotEstimableError, OverlapWarning
from ..estimands.estimand import Estimand
from ..estimands.target_units import population_of
from ..estimation.dispatch import progress, single_blas_thread
from ..graph.admg import Node, listing
from ..identification.query import NAMED_INSTRUMENTS, Query
from ..inference.contrasts import Contrast
from ..interventions.protocol import Regime, describe, follows
from ..interventions.regimes import control_for, for_each_period
from .result import Result
from .study import Study


class Effect:
    @single_blas_thread()
    def __init__(
        self, study: Study, control_value: Any, treatment_value: Any, target_units: Any
    ) -> None:
        self.opened, self.arguments = study, (control_value, treatment_value, target_units)
        self.control_value = control_for(control_value, treatment_value, study.query, study.table)
        values = [for_each_period(v, study.query) for v in (self.control_value, treatment_value)]
        if not isinstance(target_units, str):
            study = study.including(study.query.graph.nodes - study.query.affected)
        self.study = study = study.including(self.query.mediators).for_values(*values)
        arms = [study.regime(value) for value in values]
        self.regimes = self._compared(arms)
        self.population = population_of(target_units, arms, study.planner, study.table)
        self.estimand = Estimand(self.regimes, study.outcomes, self.population, treated=arms[1])
        self.result = study.run(self.estimand)
        self.contrast = Contrast(self.result.means)
        self.outputs = self.estimand.outputs
        self.plans = self.result.program.plans or study.planner.first_plans()
        self._bootstraps: dict[tuple[int, float], Array] = {}

    @property
    def query(self) -> Query:
        return self.opened.query

    def _compared(self, arms: list[Regime]) -> list[Regime]:
        return arms

    def require_arms(self) -> Effect:
        """Itself, if it is the difference between two arms of one population."""
        return self

    def require_orthogonal(self, reading: str) -> None:
        if self.study.options.score != "dml":
            raise NotEstimableError(f"{reading} needs the orthogonal score: use score='dml'.")

    def require_one_output(self, reading: str) -> None:
        if len(self.outputs) > 1:
            raise NotEstimableError(f"{reading} needs one numeric or binary outcome.")

    def under(self, study: Study) -> Effect:
        """The same question, put to another study."""
        return type(self)(study, *self.arguments)

    def including(self, nodes: Sequence[Node]) -> Effect:
        """The same effect, in a study that can read these columns too."""
        wider = self.opened.including(nodes)
        return self if wider is self.opened else self.under(wider)

    @cached_property
    def exact(self) -> Effect:
        """The same effect, with each row's own outcome where a long table's were coarsened."""
        return self if self.opened.exact is self.opened else self.under(self.opened.exact)

    @property
    def notes(self) -> list[str]:
        """What the summary must say of the assumptions."""
        notes, instruments = (
            [*self.query.notes, *self.study.notes],
            self.query.dag.graph.get(NAMED_INSTRUMENTS),
        )
        if instruments and self.query is self.query.asked:
            notes.append(
                f"The instrument {listing(instruments)} went unused. The estimate adjusts for the "
                "common causes, and takes them to be all that there are. To use it, ask for "
                "target_units='compliers'."
            )
        return notes

    def ask(self, **changes: Any) -> Result:
        """The result of a related estimand. It warns of poor overlap, unless this one did."""
        found = self.study.run(replace(self.estimand, **changes))
        if self.result.warning is None and found.warning is not None:
            warnings.warn(found.warning, OverlapWarning, stacklevel=5)
        return found

    def given(self, modifiers: Sequence[Node]) -> Result:
        """Scores that hold given the modifiers: the average's, if the plan is the same."""
        own = self.result.program
        other = self.study.compile(replace(self.estimand, modifiers=frozenset(modifiers)))
        formulas = [[q.plan and q.plan.formula for q in p.quantities] for p in (own, other)]
        contexts = [[plan.context for plan in p.plans] for p in (own, other)]
        if (
            own.samples is other.samples
            and formulas[0] == formulas[1]
            and contexts[0] == contexts[1]
        ):
            return self.result
        return self.ask(modifiers=frozenset(modifiers))

    @cached_property
    def output_index(self) -> pd.Index:
        return pd.Index([output.label for output in self.outputs], name="outcome")

    @property
    def question(self) -> str:
        outcomes = self.output_index if self.study.options.events else self.query.outcomes
        return (
            f"{self.query.title} on {listing(outcomes)} of {self.describe_regime(1)} "
            f"against {self.describe_regime(0)}, over {self.population.label}"
        )

    @property
    def arm_labels(self) -> list[tuple[str, str]]:
        """The output and the regime of each row of ``arm_table``."""
        return [
            (output.label, describe(self.study.table, regime))
            for regime in self.regimes
            for output in self.estimand.outputs
        ]

    def describe_regime(self, k: int) -> str:
        return describe(self.study.table, self.regimes[k])

    @property
    def is_smoothed(self) -> bool:
        return any(r[x].is_smoothed for r in self.regimes for x in self.study.query.effective)

    @property
    def compares_levels(self) -> bool:
        values = (value for regime in self.regimes for value in regime.values())
        return not self.query.mediators and all(value.is_level for value in values)

    def arm_table(self, level: float) -> pd.DataFrame:
        return self.result.means.frame("mean", pd.RangeIndex(len(self.arm_labels)), level)

    def naive_difference(self) -> Array:
        """The difference in the outcome's observed means, with no adjustment."""
        if len(self.outputs) > len(self.estimand.outcomes):
            raise NotEstimableError("Effect strength needs a numeric or binary outcome.")
        control, treated = map(self._naive_mean, self.regimes)
        return treated - control

    def _naive_mean(self, regime: Regime) -> Array:
        """Among the rows that follow the regime, or along a line in a continuous treatment."""
        sample = self.result.program.samples[0]
        outcomes = np.hstack([y.values(sample, slice(None)) for y in self.estimand.outcomes])
        mass = sample.units.mass
        value = np.average(outcomes, axis=0, weights=mass * follows(sample, regime))
        for x in (x for x in regime if not sample.table[x].levels):
            mean = float(mass @ sample.data(x))
            centred = sample.data(x) - mean
            value += (
                regime[x].displacement(mean) * (mass * centred) @ outcomes / (mass @ centred**2)
            )
        return value

    def bootstrap(self, n_draws: int, fraction: float) -> Array:
        """Differences refitted on resampled rows, less the estimate, on the full sample's scale."""
        if (n_draws, fraction) not in self._bootstraps:
            rng, draws = np.random.default_rng(self.study.options.random_state), []
            with progress(n_draws, "Bootstrap") as bar:
                for _ in range(n_draws):
                    again = self.under(self.opened.resampled(rng, fraction))
                    draws.append(again.contrast.difference.value)
                    bar.update()
            gaps = draws - self.contrast.difference.value
            self._bootstraps[n_draws, fraction] = gaps * np.sqrt(fraction)
        return self._bootstraps[n_draws, fraction]
