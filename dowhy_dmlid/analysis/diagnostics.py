"""Whether an estimate can be trusted, from its scores and its out-of-fold predictions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..errors import NotEstimableError
from ..estimation.crossfit import CrossFit
from ..estimation.inspection import Loss, model_losses
from ..estimation.support import overlap_message
from ..graph.admg import listing
from ..inference import contrasts
from ..learners.auto import AutoLearner
from ..learners.base import Array
from ..planning.chain import Model
from .answers import Answer, answer
from .effect import Effect
from .verma import VermaTest, verma_test

_SMALL_DENOMINATOR = 0.025
_FEWEST_ROWS_IN_A_SOUND_DENOMINATOR = 25
_NO_SKILL = 0.02
_CLEAR_SIGNAL = 4.0  # a t value
_DOMINATING_SHARE = 0.4
_VERMA_LEVEL = 0.005  # the test runs unasked, so it should rarely cry wolf
_INFLUENTIAL_ROWS = 5


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """See docs/diagnostics.md. ``flags`` maps the name of each fault that was found to words."""

    flags: Mapping[str, str]
    overlap: pd.DataFrame
    nuisances: pd.DataFrame
    smallest_denominator: float | None
    influential_rows: pd.DataFrame
    correction: pd.DataFrame
    verma: VermaTest | None


def diagnose(effect: Effect) -> Diagnostics:
    study = effect.study
    question = replace(effect.question(effect.regimes), score="dml")
    found = answer(study, question)
    flags = {}
    if message := overlap_message(found.overlap):
        flags["overlap"] = message

    denominators = {r.denominator: r.need for r in found.overlap if r.denominator is not None}
    smallest = min(denominators, default=None)
    least = max(_SMALL_DENOMINATOR, _FEWEST_ROWS_IN_A_SOUND_DENOMINATOR / study.table.n_rows)
    if smallest is not None and smallest < least:
        flags["denominator"] = (
            f"Near-zero denominator: {denominators[smallest]} is {smallest:.2g}, so about "
            f"{smallest * study.table.n_rows:,.0f} rows carry the ratio."
        )

    losses = model_losses(found.fits[0], found.requests[0])
    names = {m: plan.describe_model(m) for plan in found.plans for m in plan.fits_per_fold()}
    if blind := [names[model] for model in _blind_models(effect, found, losses)]:
        flags["learner"] = (
            f"No better than a constant, where the 'auto' learner finds signal: {listing(blind)}. "
            "Confounding may be left in the estimate."
        )

    rows = _influential_rows(effect, found)
    n_units = study.observations.n_units(np.ones(study.observations.size, dtype=bool))
    if rows.variance_share.iloc[0] > max(_DOMINATING_SHARE, 25 / n_units):
        unit = "row" if study.observations.clusters is None else "group of the row"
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
        [(names[spec], loss.model, loss.constant, loss.skill) for spec, loss in losses.items()],
        columns=["model", "loss", "constant_loss", "skill"],
    )
    plain = answer(study, replace(question, score="regression"))
    debiased, start = (contrasts.difference(effect.estimates(a)) for a in (found, plain))
    correction = pd.DataFrame(
        {
            "regression": start.value,
            "correction": debiased.value - start.value,
            "std_error": debiased.std_error,
        },
        index=effect.output_index,
    )
    return Diagnostics(
        flags,
        overlap.drop_duplicates(["term", "needs"]).set_index(["term", "needs"]),
        nuisances.set_index("model"),
        smallest,
        rows,
        correction,
        verma,
    )


def _blind_models(effect: Effect, found: Answer, losses: Mapping[Model, Loss]) -> Iterator[Model]:
    """Only a second opinion can tell a blind learner from a target with nothing to learn."""
    fit, study = found.fits[0], effect.study
    suspects = [
        spec
        for spec, loss in losses.items()
        if loss.skill < _NO_SKILL and not isinstance(fit.shared.learners[spec.role], AutoLearner)
    ]
    if suspects:
        options = replace(study.options, model_regression="auto", model_propensity="auto")
        second = CrossFit(fit.sample, fit.nodes, study.query.outcomes, options, fit.sample.seed)
        reference = model_losses(second, found.requests[0])
        for spec in suspects:
            is_signal = reference[spec].t_value > _CLEAR_SIGNAL
            if is_signal and losses[spec].skill < reference[spec].skill / 4:
                yield spec


def _influential_rows(effect: Effect, found: Answer) -> pd.DataFrame:
    """How far each row, or each group, moves the effect that it dominates most."""
    scores, sample = found.scores[0], found.samples[0]
    control, treated = np.split(scores.values, 2, axis=1)
    units, size = scores.units, scores.units.mass @ scores.presence
    centred = treated - control - np.outer(scores.presence, units.mass @ (treated - control) / size)
    influence: Array = centred * (units.weights / size)[:, None]
    source, counts = sample.source, units.counts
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
        index=effect.study.table.frame.index[source[top]],
    )


def _verma(effect: Effect) -> VermaTest | None:
    if len(effect.outputs) == 1 and (effect.plans[0].pools or effect.plans[0].drawn):
        with suppress(NotEstimableError):
            return verma_test(effect)
    return None
