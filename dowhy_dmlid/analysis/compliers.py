"""The local average effect."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.columns import Column
from ..errors import NotEstimableError
from ..inference.quotients import WaldContrast
from ..interventions.regimes import by_treatment, instrument_values, is_a_move
from .effect import Effect
from .study import Study


class ComplierEffect(Effect):
    """Its study, regimes and result are those of the instrument."""

    contrast: WaldContrast

    def __init__(self, study: Study, control_value: Any, treatment_value: Any, units: Any) -> None:
        (z,), (y, x) = study.query.treatments, study.query.outcomes
        if study.options.score != "dml":
            raise ValueError("An interval that allows for a weak instrument needs score='dml'.")
        for column in (study.table[x], study.table[y]):
            if len(column.levels) > 2 and not column.is_numeric:
                raise NotEstimableError(
                    f"The effect among compliers needs {column.name!r} to be binary or a quantity."
                )
        control, treated = (by_treatment(v, [x])[x] for v in (control_value, treatment_value))
        self._values = (0, 1) if is_a_move(treated) else (control, treated)
        scale = _distance(study.table[x], *self._values)
        super().__init__(study, *instrument_values(study.table, z, treated), "ate")
        self.arguments, self.control_value = (control_value, treatment_value, units), control_value
        self.contrast, self.outputs = WaldContrast(self.result.means, scale), self.outputs[:1]
        self.population = replace(self.population, label=f"units whose {x} follows {z} (compliers)")

    def require_arms(self) -> Effect:
        raise NotEstimableError(
            "Among compliers only the average effect is estimated, overall and with "
            "conditional_effects() in subgroups. For the instrument's own effects, make it the "
            "treatment."
        )

    @property
    def question(self) -> str:
        change, (y, x) = " against ".join(map(self.describe_regime, (1, 0))), self.query.outcomes
        if len(self.study.table[x].levels) != 2:
            change = f"raising {x} by {self.contrast.scale:g}"
        return f"Effect on {y} of {change}, over {self.population.label}"

    def describe_regime(self, k: int) -> str:
        return f"{self.query.outcomes[1]}={self._values[k]!r}"

    def naive_difference(self) -> Array:
        return self.require_arms().naive_difference()

    @property
    def notes(self) -> list[str]:
        (z,), (_, x) = self.query.treatments, self.query.outcomes
        first = self.contrast.parts.table(pd.RangeIndex(2), 0.95).iloc[1]
        figures = np.array([first["effect"], first["ci_lower"], first["ci_upper"]])
        if len(self.study.table[x].levels) == 2:
            figures *= np.sign(figures[0]) / np.ptp(self.estimand.outputs[1].bounds)
            words = "Share of compliers: {:.1%} (95% interval {:.1%} to {:.1%}).".format(
                figures[0], *np.clip(np.sort(figures[1:]), 0, 1)
            )
        else:
            words = (
                f"{z} moves {x} by {figures[0]:.4g} (95% interval {figures[1]:.4g} to "
                f"{figures[2]:.4g}). The effect averages over the steps of {x} that compliers take."
            )
        if np.isinf(self.contrast.std_error).any():
            words += (
                f" {z} is too weak an instrument to bound the effect: it may not move {x} at all."
            )
        return [words, *super().notes]


def _distance(column: Column, control_value: Any, treatment_value: Any) -> float:
    """Between the two values, on the scale of the treatment's mean."""
    if len(column.levels) == 2:
        codes = np.array([column.code_of(control_value), column.code_of(treatment_value)])
        return float(np.diff(codes if column.numbers is None else column.numbers[codes])[0])
    if not (isinstance(control_value, Real) and isinstance(treatment_value, Real)):
        raise ValueError(f"Among compliers, the values of {column.name!r} must be two numbers.")
    return float(treatment_value) - float(control_value)
