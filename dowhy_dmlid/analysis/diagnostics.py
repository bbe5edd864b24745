"""Whether an estimate can be trusted, from its scores and its out-of-fold predictions."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import NotEstimableError
from ..estimation.dispatch import single_blas_thread
from ..estimation.rows import Rows
from ..graph.admg import listing
from .balance import balance_table
from .effect import Effect
from .losses import Loss, loss_of
from .verma import VermaTest, has_free_variables, verma_test

_MOST_ROWS_FOR_LOSSES = 10_000
_SMALL_DENOMINATOR = 0.025
_FEWEST_ROWS_IN_A_SOUND_DENOMINATOR = 25
_NO_SKILL = 0.02
_DOMINATING_SHARE = 0.4
_VERMA_LEVEL = 0.005  # the test runs unasked, so it should rarely cry wolf
_INFLUENTIAL_ROWS = 5


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """Whether an estimate can be trusted.

    Attributes
    ----------
    flags : dict
        Words for each fault: "overlap", "denominator", "learner", "influence", "verma".
    overlap : DataFrame
        For each term and each value that it needs: rows, clipped rows and effective sample size.
    balance : DataFrame
        Each baseline covariate's standardised difference, ``before`` and ``after`` weighting.
    nuisances : DataFrame
        Each model's out-of-fold squared error, against that of a constant for each arm.
    smallest_denominator : float or None
        Of a ratio formula.
    influential_rows : DataFrame
        The five rows or groups that move the effect most.
    correction : DataFrame
        The estimate from the regressions alone, and what the weights add.
    verma : VermaTest or None
        If the formula has a free variable.
    """

    flags: Mapping[str, str]
    overlap: pd.DataFrame
    balance: pd.DataFrame
    nuisances: pd.DataFrame
    smallest_denominator: float | None
    influential_rows: pd.DataFrame
    correction: pd.DataFrame
    verma: VermaTest | None


@single_blas_thread()
def diagnose(effect: Effect) -> Diagnostics:
    found, sample = effect.result, effect.result.program.samples[0]
    units, flags = sample.units, {} if found.warning is None else {"overlap": found.warning}

    denominators = {r.denominator: r.need for r in found.overlap if r.denominator is not None}
    smallest = min(denominators, default=None)
    least = max(_SMALL_DENOMINATOR, _FEWEST_ROWS_IN_A_SOUND_DENOMINATOR / units.n_rows)
    if smallest is not None and smallest < least:
        flags["denominator"] = (
            f"Near-zero denominator: {denominators[smallest]} is {smallest:.2g}, so about "
            f"{smallest * units.n_rows:,.0f} rows carry the ratio."
        )

    some = Rows.out_of_fold(found.recorded.nuisances[0], _MOST_ROWS_FOR_LOSSES)
    judged = ((job.describe(sample), loss_of(job, some)) for job in found.program.jobs)
    losses = {name: loss for name, loss in judged if loss is not None}
    losses |= {name: Loss(*pair, 0.0) for name, pair in effect.study.outer_losses.items()}
    if blind := [
        k for k, v in losses.items() if v.missed and v.skill < min(_NO_SKILL, v.missed / 4)
    ]:
        flags["learner"] = (
            f"No better than a constant, although an input clearly matters: {listing(blind)}. "
            "Confounding may be left in the estimate."
        )

    rows = _influential_rows(effect)
    n_units = units.n_independent(units.counts > 0)
    if rows.variance_share.iloc[0] > max(_DOMINATING_SHARE, 25 / n_units):
        unit = "row" if units.clusters is None else "group of the row"
        flags["influence"] = (
            f"The {unit} {rows.index[:1].tolist()[0]!r} gives {rows.variance_share.iloc[0]:.0%} of "
            f"the variance, and moves the effect by {rows.influence.iloc[0]:.3g}."
        )

    verma = _verma(effect)
    if verma is not None and verma.p_value < _VERMA_LEVEL:
        flags["verma"] = (
            f"The data contradict the graph: the answer differs between values of "
            f"{listing(verma.free)} (Verma test, p = {verma.p_value:.2g})."
        )

    overlap = pd.DataFrame(
        [(r.term, r.need, r.n_rows, r.n_bounded, r.effective_size) for r in found.overlap],
        columns=["term", "needs", "rows", "clipped_rows", "effective_size"],
    )
    nuisances = pd.DataFrame(
        [(name, loss.model, loss.constant, loss.skill) for name, loss in losses.items()],
        columns=["model", "loss", "constant_loss", "skill"],
    )
    debiased = effect.contrast.difference
    start = effect.contrast.matrix @ np.mean([scores.plug_in for scores in found.scores], axis=0)
    start = start * (np.nan if found.program.score == "ipw" else 1)
    correction = pd.DataFrame(
        {
            "regression": start,
            "correction": debiased.value - start,
            "std_error": debiased.std_error,
        },
        index=effect.output_index,
    )
    return Diagnostics(
        flags,
        overlap.drop_duplicates(["term", "needs"]).set_index(["term", "needs"]),
        balance_table(effect),
        nuisances.set_index("model"),
        smallest,
        rows,
        correction,
        verma,
    )


def _influential_rows(effect: Effect) -> pd.DataFrame:
    """How far each row, or each group, moves the effect that it dominates most."""
    arms = effect.result.influences[0]
    influence: Array = arms.function @ effect.contrast.matrix.T
    influence *= (arms.units.mass / arms.units.counts)[:, None]
    sample, influence = effect.result.by_unit(0, influence)
    units, source, counts = sample.units, sample.source, sample.units.counts
    if units.clusters is not None:
        first = np.unique(units.clusters, return_index=True)[1]
        sums = pd.DataFrame(influence * counts[:, None]).groupby(units.clusters).sum()
        influence, source, counts = sums.to_numpy(), source[first], np.ones(len(first))
    shares = influence**2 / np.maximum(counts @ influence**2, 1e-300)
    output = shares.max(axis=0).argmax()
    order = np.argsort(-shares[:, output], kind="stable")
    top = order[~pd.Index(source[order]).duplicated()][:_INFLUENTIAL_ROWS]
    return pd.DataFrame(
        {"influence": influence[top, output], "variance_share": shares[top, output]},
        index=effect.study.given.index[source[top]],
    )


def _verma(effect: Effect) -> VermaTest | None:
    result = effect.result
    if len(effect.arm_labels) == 2 and result.program.score == "dml" and has_free_variables(result):
        with suppress(NotEstimableError):
            return verma_test(result)
    return None
