"""The panels of an estimate's picture that show curves."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter

from ..analysis.effect import Effect
from ..analysis.survival import survival_table
from .figures import BLUE, GREY, ORANGE, wrapped

_WINDOW = 7  # points, over which the half-widths of a dose-response band are evened out


def dose_panel(effect: Effect, curve: pd.DataFrame, axes: Any) -> None:
    doses, mean = curve.index.to_numpy(dtype=float), curve["mean"].to_numpy()
    if "ci_lower" in curve:
        reach = np.abs(curve[["ci_lower", "ci_upper"]].to_numpy().T - mean)
        below, above = savgol_filter(reach, _WINDOW, 2) if len(doses) > _WINDOW else reach
        axes.fill_between(doses, mean - below, mean + above, color=BLUE, alpha=0.2, lw=0)
    axes.plot(doses, mean, color=BLUE)
    (treatment,) = effect.study.query.treatments
    seen = np.quantile(effect.study.table[treatment].data, np.linspace(0.025, 0.975, 96))
    axes.plot(seen, np.full(96, 0.02), "|", color=GREY, transform=axes.get_xaxis_transform())
    axes.set(
        title="Dose-response curve",
        xlabel=wrapped(f"{treatment} (ticks: percentiles of the data)", 60),
        ylabel=wrapped(effect.outputs[0].label, 30),
    )


def survival_panel(effect: Effect, level: float, axes: Any) -> None:
    assert effect.study.lifetimes is not None
    table, follow_up = survival_table(effect, None, level), effect.study.lifetimes.follow_up
    n, lines = len(table) // 2, []
    times = np.r_[0, table.index.get_level_values("time")[:n]]
    has_steps = np.isin(times[1:-1], effect.study.table[follow_up.time].values_at()).all()
    step, style = ("post", "steps-post") if has_steps else (None, "default")
    for arm, colour in ((table[:n], ORANGE), (table[n:], BLUE)):
        mean, low, high = (np.r_[1, arm[v]] for v in ("survival", "band_lower", "band_upper"))
        axes.fill_between(times, low, high, step=step, color=colour, alpha=0.18, lw=0)
        lines += axes.plot(times, mean, drawstyle=style, color=colour)
    axes.legend(lines, [wrapped(effect.describe_regime(k), 30) for k in (0, 1)], frameon=False)
    axes.set(
        title=f"Survival, with a simultaneous {100 * level:g}% band",
        xlabel=wrapped(follow_up.time, 60),
        ylabel=wrapped(f"Share free of {follow_up.label}", 30),
        xlim=(0, times[-1]),
    )


def quantile_panel(effect: Effect, table: pd.DataFrame, axes: Any) -> None:
    places = table.index.to_numpy()
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    axes.axhline(effect.contrast.difference.value[0], color=ORANGE, lw=1, label="On the mean")
    axes.vlines(places, table["ci_lower"], table["ci_upper"], color=BLUE, linewidth=2)
    axes.plot(places, table["effect"], "o-", color=BLUE, linewidth=0.8)
    axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.98))
    label = wrapped(f"Effect on {effect.outputs[0].label}", 30)
    axes.set(title="Effect across quantiles", xlabel="Quantile", ylabel=label, xlim=(0, 1))
