"""A generalised linear model on a basis that grows to fit the data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .base import Feature, Predictor, Task
from .curves import Expansion
from .dictionary import Dictionary
from .glm import Fit
from .proposals import JOINT, SIMPLE, Proposer, Search, first_proposals, strong_lines
from .ridges import Ridges, fit_ridges
from .tuning import Tuning


@dataclass(frozen=True)
class BasisModel:
    features: Sequence[Feature]
    expansion: Expansion
    ridges: Ridges | None
    relevant: Sequence[int]  # the inputs that show any effect, the strongest first
    is_simple: bool  # at most one term joins inputs that are not held

    def link(self, columns: Sequence[Array]) -> Array:
        """The prediction, as log odds if the target is a probability."""
        numbers = _numbers(self.features, columns)
        return self.expansion(numbers) + (0 if self.ridges is None else self.ridges(numbers))


def fit_basis(task: Task, probability: bool, tuning: Tuning) -> BasisModel:
    dictionary = Dictionary(task.features, _numbers(task.features, task.columns), task.mass)
    fit = Fit(task, probability, dictionary, tuning, first_proposals(dictionary, tuning))

    def grow(proposers: Sequence[Proposer]) -> bool:
        search = Search(dictionary, tuning, fit.chosen(), fit.input_gains, *fit.residuals())
        asked = (propose for propose in proposers if propose.__name__ not in tuning.omitted)
        return fit.select([proposal for propose in asked for proposal in propose(search)])

    grow([strong_lines])
    for round_ in range(tuning.rounds):
        grew = grow(SIMPLE)
        if (round_ == tuning.joint_round or not grew) and not (grow(JOINT) or grew):
            break
        fit.fit_random_effects(labels_only=True)
    fit.fit_random_effects(labels_only=False)

    gains, expansion = fit.input_gains(), fit.result()
    relevant = np.argsort(-gains, kind="stable")[: max(6, np.sum(gains > 6))].tolist()
    is_simple = bool(fit.interactions().sum() < 2)
    if (ridges := None if is_simple and fit.is_binary else _add_ridges(fit)) is not None:
        expansion = fit.result()
    return BasisModel(task.features, expansion, ridges, relevant, is_simple)


def _add_ridges(fit: Fit) -> Ridges | None:
    """Ridges may say it better than the terms. ``fit`` may change even if they do not."""
    dictionary, tuning = fit.dictionary, fit.tuning
    if len(dictionary.lines) < 2 or "ridges" in tuning.omitted:
        return None
    shares = 1 + fit.gains(fit.interactions()) + np.minimum(fit.gains() / 20, 10)
    lines = sorted(dictionary.lines, key=lambda line: -shares[line.column])
    lines = lines[: tuning.most_joined_inputs]
    lines = [curve for line in lines for curve in (line, *dictionary.unskewed(line))]
    lines = lines[: tuning.most_joined_inputs]
    # Noise makes a propensity's weights wild, and is easy to find among many idle inputs.
    is_idle = len(lines) == tuning.most_joined_inputs and fit.interactions().sum() < 2
    price = tuning.ridge_prices[bool(fit.is_binary or is_idle)]
    chances: dict[Predictor, float] = {line: shares[line.column] for line in lines}
    given = list(_scores(fit)), dictionary.columns, fit.background(), price, tuning
    found = fit_ridges(chances, *given, np.random.default_rng(fit.task.seed))
    if found is None:
        return None
    (ridges, freedom), dispersion = found, fit.dispersion
    before = fit.cost(dispersion)
    fit.add_ridges(ridges(dictionary.columns), freedom)
    return ridges if fit.cost(dispersion) + price * freedom < before else None


def _scores(fit: Fit) -> Iterator[Expansion]:
    """Standardised sums of the model's one-column terms: of the columns that bend, and of all.

    Rules often cut such a score. Diffuse interactions stay out, or they would come back unpriced.
    """
    curves = fit.dictionary
    held, straight = {c.column for c in curves.held}, {*curves.lines, *curves.raw_lines.values()}
    terms = {
        k: monomial
        for k, monomial in enumerate(fit.monomials)
        if len(read := {curve.column for curve in monomial}) == 1 and not read & held
    }
    bent = {m[0].column for m in terms.values() if len(m) > 1 or m[0] not in straight}
    if len(bent) < 2 or "scores" in fit.tuning.omitted:
        return
    own = [k for k, monomial in terms.items() if monomial[0].column in bent]
    for summed in [own, list(terms)][: 1 + (len(own) < len(terms))]:
        values = fit.coefficients[summed] @ fit.design.rows[summed]
        spread = values.std() + 1e-300
        scaled = ((fit.coefficients[k] / spread, terms[k]) for k in summed)
        yield Expansion.weighted(-values.mean() / spread, scaled)


def _numbers(features: Sequence[Feature], columns: Sequence[Array]) -> list[Array]:
    pairs = zip(features, columns, strict=True)
    return [np.asarray(feature.as_numbers(column), dtype=float) for feature, column in pairs]
