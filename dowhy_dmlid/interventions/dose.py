"""One value of a continuous treatment, the same for every unit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.columns import Column
from ..data.marginal import Marginal
from ..data.sample import Sample
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import Node
from .dose_smoother import DoseSmoother
from .protocol import Intervention, Residuals

_FEWEST_ROWS_NEAR_A_DOSE = 5
_NEAR = 0.25  # standard deviations


@dataclass(frozen=True)
class Dose(Intervention):
    value: float
    is_smoothed = True

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array:
        return np.full(len(sample.source[rows]), self.value)

    def label(self, column: Column) -> float:
        return self.value

    def describe(self, column: Column) -> str:
        return f"{column.name}={self.value:g}"

    def check(self, table: Table, node: Node) -> None:
        dose, marginal, n_rows = self.value, table.marginal(node), table.units.n_rows
        if supported(marginal, dose, n_rows):
            return
        inside = marginal.values[supported(marginal, marginal.values, n_rows)]
        if not len(inside):
            raise NotEstimableError(f"{n_rows:.0f} rows are too few for a continuous treatment.")
        gap = ", but for a gap around that value" * bool(inside[0] < dose < inside[-1])
        raise NotEstimableError(
            f"{node}={dose:g} is outside the data's support, which is {inside[0]:.4g} to "
            f"{inside[-1]:.4g}{gap}: elsewhere there are too few rows. Choose control_value and "
            "treatment_value within it, or use treatment_value=Shift(delta)."
        )

    def displacement(self, mean: float) -> float:
        return self.value - mean

    def smoothed(self, residuals: Residuals) -> tuple[Array, float]:
        if Dose not in residuals.memory:
            given = residuals.sample, residuals.node, residuals.weights.copy(), residuals.values
            residuals.memory[Dose] = DoseSmoother(*given, lambda x: residuals.average(Dose(x)))
        weights = residuals.memory[Dose].weights(self.value)
        return weights, residuals.memory[Dose].offset(self.value, weights)


def supported(marginal: Marginal, doses: Any, n_rows: float) -> Any:
    """Whether each dose lies within the data, and has some rows near it."""
    reach = max(_NEAR, 30 / n_rows) * marginal.spread
    scaled = marginal.scaled(doses)
    ends = np.searchsorted(marginal.scaled(marginal.values), [scaled - reach, scaled + reach])
    near = np.diff(np.r_[0, marginal.cumulative][ends], axis=0)[0] * n_rows
    return marginal.holds(doses) & (near >= _FEWEST_ROWS_NEAR_A_DOSE - 0.5)
