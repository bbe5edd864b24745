"""The summary of an estimate, and that of its diagnostics."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.diagnostics import Diagnostics
from ..analysis.effect import Effect
from ..graph.admg import listing
from ..planning.plan import ROUTES
from .balance_plot import least_balanced, plot_balance
from .documents import Alert, Block, Report, Verbatim, number

_LONGEST_FORMULA = 1000  # characters


def summary_of(effect: Effect, effects: pd.DataFrame, level: float) -> list[Block]:
    """``effects`` holds the errors and intervals that the user asked for."""
    study, options = effect.study, effect.study.options
    routes = listing(f"'{r}' ({ROUTES[r]})" for r in dict.fromkeys(p.route for p in effect.plans))
    method = "double machine learning" if options.score == "dml" else f"the {options.score} score"
    repeated = f", repeated {options.mc_iters} times" * (options.mc_iters > 1)
    blocks: list[Block] = [
        Verbatim("\n".join(_brief(plan.formula_text) for plan in effect.plans)),
        f"Estimated by {method} on {study.table.units.n_rows:,.0f} rows in {options.n_folds} folds"
        f"{repeated}. Route: {routes}.",
        _table(effect, effects, level),
    ]
    blocks += effect.notes
    query = study.query
    if query.unreached:
        blocks.append(
            f"The graph alone makes the effect on {listing(query.unreached)} zero: no directed "
            f"path leads there from {listing(query.treatments)}. The data has no say in that."
        )
    if "std_error" not in effects:
        blocks.append("This score has only the bootstrap: ask for confidence_intervals=True.")
    if effect.is_smoothed:
        blocks.append(
            "The treatment is continuous. Unless many rows share a dose, its mean is smoothed over "
            "nearby ones, and the error shrinks more slowly than root-n. The interval allows for "
            "the smoothing bias."
        )
    bias = effect.contrast.difference.bias
    if "ci_lower" in effects and bias.any():
        share = max(np.ptp(bias, axis=0) / (effects["ci_upper"] - effects["ci_lower"]))
        if share > 0.05:
            blocks.append(
                "An allowance for extrapolating into rows with no counterpart makes up "
                f"{min(share, 1):.0%} of the interval's width."
            )
    suspicion = np.mean(
        [i.linear(effect.contrast.matrix).suspicion for i in effect.result.influences], 0
    )
    share = max(suspicion.diagonal() / (effect.contrast.difference.sampling_error**2 + 1e-300))
    if "ci_lower" in effects and share > 0.2:
        blocks.append(
            "The models may have missed some confounding by the observed covariates. An allowance "
            f"for that makes up {1 - np.sqrt(max(1 - share, 0)):.0%} of the standard error."
        )
    return blocks


def _brief(formula: str) -> str:
    if len(formula) <= _LONGEST_FORMULA:
        return formula
    return f"{textwrap.shorten(formula.splitlines()[0], 200)}\n(estimate.plan shows it in full)"


def _table(effect: Effect, effects: pd.DataFrame, level: float) -> pd.DataFrame:
    labels = effect.output_index
    arms = effect.arm_table(level).rename(columns={"mean": "effect"})
    names = [f"{label} with {regime}" for label, regime in effect.arm_labels]
    rows = pd.concat([arms, effects]).set_axis([*names, *(f"Effect on {y}" for y in labels)])
    table = pd.DataFrame({"estimate": rows["effect"].map(number)})
    if "std_error" in effects:
        ends = (rows[side].map(number) for side in ("ci_lower", "ci_upper"))
        table["std. error"] = rows["std_error"].map(number)
        table[f"{100 * level:g}% interval"] = next(ends) + " to " + next(ends)
        table["p-value"] = ["<0.001" if p < 0.001 else f"{p:.3f}" for p in rows["p_value"]]
        table.loc[rows["std_error"].isna().to_numpy(), table.columns[1:]] = ""
        table.iloc[: len(arms), -1] = ""
    return table


class DiagnosticsReport(Report, Diagnostics):
    __doc__ = Diagnostics.__doc__

    def plot(self) -> Any:
        """Each covariate's balance, before and after weighting. Returns a matplotlib Figure."""
        return plot_balance(self.balance)

    def _document(self) -> tuple[str, Sequence[Block]]:
        blocks: list[Block] = [*map(Alert, self.flags.values())] or ["Nothing is flagged."]
        for heading, table in (
            ("Overlap", self.overlap),
            ("Standardised differences, the largest first", least_balanced(self.balance, 10)),
            ("Out-of-fold squared error, against a constant for each arm", self.nuisances),
            ("Most influential rows", self.influential_rows),
            ("Debiasing: the regressions alone, and what the weights add", self.correction),
        ):
            blocks += [heading, table] if len(table) else []
        if self.smallest_denominator is not None:
            blocks.append(f"Smallest denominator: {number(self.smallest_denominator)}")
        if self.verma is not None:
            blocks.append(f"Verma test on {listing(self.verma.free)}: p = {self.verma.p_value:.3g}")
        return "Diagnostics", blocks
