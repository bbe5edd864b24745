"""Omitted-variable bounds, as a result that prints and plots."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..inference.bias_bounds import BiasBounds
from ..inference.estimates import Estimates
from .documents import Block, Report, number
from .figures import BLUE, ORANGE, new_figure


class Sensitivity(Report):
    """How far an omitted confounder could move an effect.

    Attributes
    ----------
    bounds : (float, float)
        The least and the greatest effect under a confounder of the given strength.
    confidence_bounds : (float, float)
        The same with sampling error: a one-sided confidence limit for each.
    robustness_value : float
        The strength ``cf_y = cf_d`` at which a bound reaches ``null_hypothesis``.
    robustness_value_ci : float
        The strength at which a confidence limit does.
    cf_y, cf_d : float
        The confounder's strength, as given or as benchmarked.
    e_value, e_value_ci : float or None
        For a risk, the least risk ratio that a confounder must have with both of its effects to
        explain away the ratio, and its confidence limit.
    """

    def __init__(
        self,
        moments: Estimates,
        cf_y: float,
        cf_d: float,
        rho: float,
        level: float,
        null: float,
        story: str,
        e_values: tuple[float, float] | None,
    ) -> None:
        shares: dict[str, object] = {"cf_y": cf_y, "cf_d": cf_d, "confidence_level": level}
        for name, share in shares.items():
            if not (isinstance(share, Real) and 0 <= float(share) < 1):
                raise ValueError(f"{name} must be a share, from 0 up to 1, not {share!r}.")
        if not -1 <= rho <= 1:
            raise ValueError(f"rho is a correlation, so it lies from -1 to 1, unlike {rho!r}.")
        self._model = model = BiasBounds(moments, rho, level)
        self.cf_y, self.cf_d, self.null_hypothesis = cf_y, cf_d, null
        self._story = story
        self.e_value, self.e_value_ci = [None if e_values is None else e_values[k] for k in (0, 1)]
        self.bounds = tuple(model.bounds(cf_y, cf_d).value.tolist())
        self.confidence_bounds = tuple(model.limits(cf_y, cf_d).tolist())
        self.robustness_value = model.robustness_value(null, with_noise=False)
        self.robustness_value_ci = model.robustness_value(null, with_noise=True)

    def _document(self) -> tuple[str, Sequence[Block]]:
        bounds, limits = (
            " to ".join(map(number, b)) for b in (self.bounds, self.confidence_bounds)
        )
        blocks = [
            self._story,
            f"If it explains {self.cf_y:.1%} of the outcome's residual variance and "
            f"{self.cf_d:.1%} of the weights' variation, the effect of "
            f"{number(self._model.moments.value[0])} could be {bounds} ({limits} with one-sided "
            f"{100 * self._model.level:g}% limits).",
            f"Robustness value: it must explain {self.robustness_value:.1%} of both to bring the "
            f"effect to {self.null_hypothesis:g}, and {self.robustness_value_ci:.1%} to bring the "
            "confidence limit there.",
        ]
        if self.e_value is not None:
            blocks.append(
                f"E-value: {self.e_value:.3g} for the risk ratio, and {self.e_value_ci:.3g} for "
                "its confidence limit."
            )
        return "Sensitivity to an omitted confounder", blocks

    def plot(self) -> Any:
        """Contours of the bound that moves toward the null. Returns a matplotlib Figure."""
        model, null, value = self._model, self.null_hypothesis, self.robustness_value
        side = model.side(null)
        most = min(0.97, max(0.1, 1.6 * value, 1.3 * self.cf_y, 1.3 * self.cf_d))
        shares = most * np.linspace(0, 1, 41) ** 2
        ends = np.array([[model.bounds(y, d).value[side] for d in shares] for y in shares])
        with new_figure(5.5, 4.6) as figure:
            axes = figure.add_subplot()
            lines = axes.contour(100 * shares, 100 * shares, ends, 8, colors=BLUE, linewidths=0.8)
            axes.clabel(lines, fmt=number)
            if ends.min() < null < ends.max():
                axes.contour(100 * shares, 100 * shares, ends, [null], colors=ORANGE, linewidths=2)
            for name, point, colour in (
                (f"Robustness value {value:.1%}", (value, value), ORANGE),
                (f"Scenario: {number(self.bounds[side])}", (self.cf_d, self.cf_y), "black"),
            ):
                axes.plot(*100 * np.array(point), "o", color=colour, label=name)
            axes.legend(loc="upper right", framealpha=1)
            axes.set(
                title=f"{('Lower', 'Upper')[side]} bound on the effect (orange: {null:g})",
                xlabel="Share of the weights' variation that the confounder explains (%)",
                ylabel="Share of the outcome's residual variance (%)",
                xlim=(0, 100 * most),
                ylim=(0, 100 * most),
            )
        return figure
