"""The picture of an estimate: one panel for each thing that it has to show."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.arms import along_doses, means_table
from ..analysis.effect import Effect
from ..analysis.quantiles import quantile_table
from .curve_panels import dose_panel, quantile_panel, survival_panel
from .documents import number
from .figures import BLUE, GREY, ORANGE, new_figure, wrapped

_MOST_WEIGHTS = 6
_MOST_SUBGROUPS = 30


def plot_effect(
    effect: Effect,
    effects: pd.DataFrame,
    subgroups: pd.DataFrame | None,
    quantiles: Any,
    level: float,
) -> Any:
    labels = effect.output_index
    is_alone = len(effect.arm_labels) == 2
    arms = [regime if is_alone else f"{label} with {regime}" for label, regime in effect.arm_labels]
    shown = [label in labels for label, _ in effect.arm_labels]  # not an instrument's first stage
    arms, means = list(compress(arms, shown)), effect.arm_table(level).dropna(axis=1)[shown]
    percent = f", with {100 * level:g}% intervals" * ("ci_lower" in effects)
    panels: list[Callable[[Any], None]] = [
        partial(_intervals, f"Arms{percent}", means, arms, None),
        partial(_intervals, f"Effect{percent}", effects, list(labels), 0.0),
    ]
    if effect.is_smoothed and len(labels) == 1:
        panels.append(
            partial(
                dose_panel, effect, means_table(along_doses(effect, None), level).dropna(axis=1)
            )
        )
    if effect.study.lifetimes is not None and is_alone and effect.study.options.score == "dml":
        panels.append(partial(survival_panel, effect, level))
    if quantiles is not None and quantiles is not False:
        panels.append(
            partial(quantile_panel, effect, quantile_table(effect.require_arms(), quantiles, level))
        )
    if subgroups is not None:
        shown = subgroups[:_MOST_SUBGROUPS]
        title = "Effect by subgroup" + f" (the first {len(shown)})" * (len(shown) < len(subgroups))
        average = effects["effect"].iloc[0] if len(labels) == 1 else 0.0
        panels.append(partial(_intervals, title, shown, _names(shown.index), average))
    records = {r.need: r for r in effect.result.overlap if r.weights is not None and r.weights.size}
    if records:
        panels.append(partial(_weights, records))

    n_rows = (len(panels) + 1) // 2
    tall = max(3.0, 0.22 * (0 if subgroups is None else min(len(subgroups), _MOST_SUBGROUPS)))
    heights = [1 + 0.35 * len(arms), *[tall] * (n_rows - 1)]
    with new_figure(10, sum(heights) + 0.4) as figure:
        grid = figure.add_gridspec(n_rows, 2, height_ratios=heights)
        for k, panel in enumerate(panels):
            is_alone = k == len(panels) - 1 and k % 2 == 0
            panel(figure.add_subplot(grid[k // 2, slice(None) if is_alone else k % 2]))
        figure.suptitle(wrapped(effect.question, 110), fontsize=11)
    return figure


def _names(index: pd.Index) -> list[str]:
    names = index.names
    rows = index if index.nlevels > 1 else [(value,) for value in index]
    return [
        ", ".join(
            f"{n}: {v:g}" if isinstance(v, float) else f"{n}: {v}"
            for n, v in zip(names, row, strict=True)
        )
        for row in rows
    ]


def _intervals(
    title: str, table: pd.DataFrame, names: Sequence[str], reference: float | None, axes: Any
) -> None:
    places, values = np.arange(len(table)), table.iloc[:, 0]
    if reference is not None:
        axes.axvline(reference, color=GREY, linewidth=0.8, linestyle=":")
    if "ci_lower" in table:
        for row, ends in enumerate(table[["ci_lower", "ci_upper"]].to_numpy()):
            if np.isinf(ends).any():
                axes.axhline(row, color=BLUE, linewidth=2)
            else:
                axes.hlines(row, *ends, color=BLUE, linewidth=2)
    axes.plot(values, places, "o", color=BLUE)
    for value, place in zip(values, places, strict=True) if len(table) <= 8 else ():
        axes.annotate(
            number(value), (value, place), (0, 6), textcoords="offset points", ha="center"
        )
    axes.set_yticks(places, [wrapped(name, 28) for name in names])
    axes.set(title=title, ylim=(len(table) - 0.5, -0.7))
    axes.margins(x=0.08)
    axes.locator_params(axis="x", nbins=5)


def _weights(records: dict[str, Any], axes: Any) -> None:
    """For each thing that is set, where the total weight lies. A long right tail is a bad sign."""
    weights = {need: record.weights for need, record in records.items()}
    needs = sorted(weights, key=lambda need: -weights[need][0].max())[:_MOST_WEIGHTS]
    logs = {need: np.log10(weights[need][0]) for need in needs}
    low, high = (end([end(values) for values in logs.values()]) for end in (np.min, np.max))
    edges = np.linspace(low - 0.1, high + 0.1, 41)
    names = []
    for place, need in enumerate(needs):
        mass = np.histogram(logs[need], edges, weights=weights[need].prod(axis=0))[0]
        record = records[need]
        colour = ORANGE if record.is_poor else BLUE
        axes.stairs(
            place - 0.8 * mass / mass.max(), 10**edges, baseline=place, fill=True, color=colour
        )
        name = textwrap.shorten(need.partition(" given ")[0], 30, placeholder=" ...")
        clipped = f", {record.n_bounded:,.0f} clipped" * bool(record.n_bounded)
        names.append(f"{name}\neffective size {record.effective_size:,.0f}{clipped}")
    axes.set_yticks(np.arange(len(needs)) - 0.35, names)
    axes.set(xscale="log", title="Weights and overlap", ylim=(len(needs) - 0.9, -1))
    ticks = np.outer(10.0 ** np.arange(-2, 9), [1, 2, 5] if high - low < 2.5 else [1]).ravel()
    ticks = ticks[(ticks >= 10 ** edges[0]) & (ticks <= 10 ** edges[-1])]
    ticks = ticks if len(ticks) > 1 else np.round(10 ** edges[[2, -3]], 2)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel("Weight of a row (height: share of the total)")
