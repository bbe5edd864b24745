"""The picture of covariate balance."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .figures import BLUE, GREY, ORANGE, new_figure, wrapped

_MOST_COVARIATES = 40
_USUAL_LIMIT = 0.1


def least_balanced(balance: pd.DataFrame, most: int) -> pd.DataFrame:
    return balance.iloc[np.argsort(-balance.abs().max(axis=1).to_numpy(), kind="stable")[:most]]


def plot_balance(balance: pd.DataFrame) -> Any:
    if balance.empty:
        raise ValueError(
            "The estimate reads no baseline covariates, so there is no balance to show."
        )
    shown = least_balanced(balance, _MOST_COVARIATES)
    places = np.arange(len(shown))
    with new_figure(6, 1.4 + 0.25 * len(shown)) as figure:
        axes = figure.add_subplot()
        axes.axvspan(-_USUAL_LIMIT, _USUAL_LIMIT, color=GREY, alpha=0.12, lw=0)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, shown["before"], shown["after"], color=GREY, linewidth=0.6)
        axes.plot(shown["before"], places, "o", color=ORANGE, mfc="white", label="Before weighting")
        axes.plot(shown["after"], places, "o", color=BLUE, label="After")
        axes.set_yticks(places, [wrapped(name, 40) for name in shown.index])
        part = f" (the worst {len(shown)} of {len(balance):,})" * (len(shown) < len(balance))
        axes.set(
            title=f"Covariate balance{part}",
            xlabel=f"Standardised difference (shaded: within {_USUAL_LIMIT})",
            ylim=(len(shown) - 0.5, -0.5),
        )
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
