"""A generalised linear model on a basis that grows to fit the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .base import Feature, Task
from .curves import Expansion
from .dictionary import Dictionary
from .glm import Fit
from .proposals import Proposal, Proposer
from .ridges import Ridges, fit_ridges

_ROUNDS = 6
_FIRST_JOINT_ROUND = 2  # interactions are also tried whenever nothing simpler is left
_CROWD = 16  # so many proposals at once hint at an interaction of many columns
_FEWEST_RELEVANT = 6
_RELEVANT_GAIN = 6.0  # a chi-square
_MOST_RIDGE_INPUTS = 16
_RIDGE_PRICE = 1.7  # of a degree of freedom: just over what they gain on pure noise
_RIDGE_PRICE_IF_BINARY = 4.0  # noise in a propensity makes wild weights


@dataclass(frozen=True)
class BasisModel:
    features: Sequence[Feature]
    indexes: Sequence[Expansion | None]  # each gives one more column, if it is used
    expansion: Expansion
    ridges: Ridges | None
    relevant: Sequence[int]  # the inputs that show any effect, the strongest first
    is_simple: bool  # at most one term joins inputs that are not held

    def link(self, columns: Sequence[Array]) -> Array:
        """The prediction, as log odds if the target is a probability."""
        numbers = _numbers(self.features, columns)
        for index in self.indexes:
            numbers.append(numbers[0] if index is None else index(numbers))
        return self.expansion(numbers) + (0 if self.ridges is None else self.ridges(numbers))


def fit_basis(task: Task, probability: bool) -> tuple[BasisModel, Array]:
    """The model, and its link in the task's rows."""
    dictionary = Dictionary(task.features, _numbers(task.features, task.columns), task.mass)
    proposer = Proposer(dictionary)
    fit = Fit(task, probability, dictionary, proposer.first())
    indexes: list[Expansion] = []

    def add_index(index: Expansion, values: Array) -> None:
        indexes.append(index)
        dictionary.add_index(values)

    def ranking() -> list[int]:
        return np.argsort(-fit.input_gains(), kind="stable").tolist()

    def quadratic() -> list[Proposal]:
        found = proposer.quadratic(ranking(), *fit.residuals())
        if found is None:
            return []
        family, directions = found
        for index in directions:
            add_index(index, index(dictionary.columns))
        return [family, *proposer.simple(fit.chosen(), *fit.residuals())]

    def joint() -> list[Proposal]:
        return [*proposer.joint(ranking(), *fit.residuals()), *quadratic()]

    slopes = {line: fit.coefficients[fit.monomials.index((line,))] for line in dictionary.lines}
    fit.select(list(proposer.strong_lines(slopes)))
    for round_ in range(_ROUNDS):
        # The slopes, and later the curves, may act through a link other than the model's own.
        if round_ < 2 and (additive := fit.additive_part(curved=round_ > 0)) is not None:
            add_index(*additive)
        proposals = list(proposer.simple(fit.chosen(), *fit.residuals()))
        if len(proposals) > _CROWD and round_ == 0:
            proposals += quadratic()
        grew = fit.select(proposals)
        if (round_ == _FIRST_JOINT_ROUND or not grew) and not (fit.select(joint()) or grew):
            break
        fit.fit_random_effects(labels_only=True)
    fit.fit_random_effects(labels_only=False)

    n_relevant = max(_FEWEST_RELEVANT, int(np.sum(fit.input_gains() > _RELEVANT_GAIN)))
    relevant, (expansion, link) = ranking()[:n_relevant], fit.result()
    is_simple = bool(fit.interactions().sum() < 2)
    if (ridges := None if is_simple else _add_ridges(fit)) is not None:
        expansion, link = fit.result()
    used = {curve.column for monomial in expansion.monomials for curve in monomial}
    kept = [index if k in used else None for k, index in enumerate(indexes, len(task.features))]
    return BasisModel(task.features, kept, expansion, ridges, relevant, is_simple), link


def _add_ridges(fit: Fit) -> Ridges | None:
    """Where columns interact, ridges may say it better. ``fit`` may change even if they do not."""
    dictionary = fit.dictionary
    if len(dictionary.input_lines) < 2:
        return None
    shares = (
        1 + fit.gains_by_column(fit.interactions()) + np.minimum(fit.gains_by_column() / 20, 10)
    )
    lines = sorted(dictionary.input_lines, key=lambda line: -shares[line.column])
    lines = [curve for line in lines for curve in (line, *dictionary.unskewed(line))]
    lines = lines[:_MOST_RIDGE_INPUTS]
    price = _RIDGE_PRICE_IF_BINARY if fit.is_binary else _RIDGE_PRICE
    shares = shares[[line.column for line in lines]]
    found = fit_ridges(lines, shares, dictionary.columns, fit.background(), price, fit.task.seed)
    if found is None:
        return None
    (ridges, freedom), dispersion = found, fit.dispersion
    before = fit.cost(dispersion)
    fit.add_ridges(ridges(dictionary.columns), freedom)
    return ridges if fit.cost(dispersion) + price * freedom < before else None


def _numbers(features: Sequence[Feature], columns: Sequence[Array]) -> list[Array]:
    pairs = zip(features, columns, strict=True)
    return [np.asarray(feature.as_numbers(column), dtype=float) for feature, column in pairs]
