"""Whether an estimate can be trusted, from its scores and its out-of-fold predictions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import NotEstimableError
from ..estimation.dispatch import single_blas_thread
from ..estimation.jobs import Job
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

    def __init__(self, effect: Effect) -> None:
        self._effect, self._result = effect, effect.result  # each table is made when it is read

    @cached_property
    def flags(self) -> Mapping[str, str]:
        return dict(self._faults())

    def _faults(self) -> Iterator[tuple[str, str]]:
        found, units = self._result, self._result.program.samples[0].units
        if found.warning is not None:
            yield "overlap", found.warning

        smallest = self.smallest_denominator
        least = max(_SMALL_DENOMINATOR, _FEWEST_ROWS_IN_A_SOUND_DENOMINATOR / units.n_rows)
        if smallest is not None and smallest < least:
            words = (
                f"Near-zero denominator: {self._denominators[smallest]} is {smallest:.2g}, so "
                f"about {smallest * units.n_rows:,.0f} rows carry the ratio."
            )
            yield "denominator", words

        learners = found.recorded.nuisances[0].learners.by_role
        losses = self._losses(j for j in found.program.jobs if not learners[j.spec.role].is_auto)
        if blind := [
            k for k, v in losses.items() if v.missed and v.skill < min(_NO_SKILL, v.missed / 4)
        ]:
            words = (
                f"No better than a constant, although an input clearly matters: {listing(blind)}. "
                "Confounding may be left in the estimate."
            )
            yield "learner", words

        rows, n_units = self.influential_rows, units.n_independent(units.counts > 0)
        if rows.variance_share.iloc[0] > max(_DOMINATING_SHARE, 25 / n_units):
            unit = "row" if units.clusters is None else "group of the row"
            words = (
                f"The {unit} {rows.index[:1].tolist()[0]!r} gives "
                f"{rows.variance_share.iloc[0]:.0%} of the variance, and moves the effect by "
                f"{rows.influence.iloc[0]:.3g}."
            )
            yield "influence", words

        if self.verma is not None and self.verma.p_value < _VERMA_LEVEL:
            words = (
                f"The data contradict the graph: the answer differs between values of "
                f"{listing(self.verma.free)} (Verma test, p = {self.verma.p_value:.2g})."
            )
            yield "verma", words

    @cached_property
    def overlap(self) -> pd.DataFrame:
        records = self._result.overlap
        table = pd.DataFrame(
            [(r.term, r.need, r.n_rows, r.n_bounded, r.effective_size) for r in records],
            columns=["term", "needs", "rows", "clipped_rows", "effective_size"],
        )
        return table.drop_duplicates(["term", "needs"]).set_index(["term", "needs"])

    @cached_property
    def balance(self) -> pd.DataFrame:
        with single_blas_thread():
            return balance_table(self._effect)

    @single_blas_thread()
    def _losses(self, jobs: Iterable[Job]) -> dict[str, Loss]:
        some = Rows.out_of_fold(self._result.recorded.nuisances[0], _MOST_ROWS_FOR_LOSSES)
        sample = self._result.program.samples[0]
        judged = ((job.describe(sample), loss_of(job, some)) for job in jobs)
        return {name: loss for name, loss in judged if loss is not None}

    @cached_property
    def nuisances(self) -> pd.DataFrame:
        losses = self._losses(self._result.program.jobs)
        losses |= {k: Loss(*pair, 0.0) for k, pair in self._effect.study.outer_losses.items()}
        table = pd.DataFrame(
            [(name, loss.model, loss.constant, loss.skill) for name, loss in losses.items()],
            columns=["model", "loss", "constant_loss", "skill"],
        )
        return table.set_index("model")

    @property
    def _denominators(self) -> dict[float, str]:
        return {r.denominator: r.need for r in self._result.overlap if r.denominator is not None}

    @property
    def smallest_denominator(self) -> float | None:
        return min(self._denominators, default=None)

    @cached_property
    def influential_rows(self) -> pd.DataFrame:
        with single_blas_thread():
            return _influential_rows(self._effect)

    @cached_property
    def correction(self) -> pd.DataFrame:
        found, contrast = self._result, self._effect.contrast
        start = contrast.matrix @ np.mean([scores.plug_in for scores in found.scores], axis=0)
        start = start * (np.nan if found.program.score == "ipw" else 1)
        columns = {
            "regression": start,
            "correction": contrast.difference.value - start,
            "std_error": contrast.difference.std_error,
        }
        return pd.DataFrame(columns, index=self._effect.output_index)

    @cached_property
    def verma(self) -> VermaTest | None:
        found, has_two_arms = self._result, len(self._effect.arm_labels) == 2
        if has_two_arms and found.program.score == "dml" and has_free_variables(found):
            with suppress(NotEstimableError), single_blas_thread():
                return verma_test(found)
        return None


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
