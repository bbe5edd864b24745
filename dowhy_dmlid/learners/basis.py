"""A generalised linear model on a basis that grows to fit the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import Array, Feature, Task
from .curves import Expansion
from .dictionary import Dictionary
from .glm import Fit
from .proposals import Proposal, Proposer

_ROUNDS = 6
_FIRST_JOINT_ROUND = 2  # interactions are also tried whenever nothing simpler is left
_CROWD = 16  # so many proposals at once hint at an interaction of many columns
_FEWEST_RELEVANT = 6
_RELEVANT_GAIN = 6.0  # a chi-square


@dataclass(frozen=True)
class BasisModel:
    features: Sequence[Feature]
    indexes: Sequence[Expansion | None]  # each gives one more column, if it is used
    expansion: Expansion
    relevant: Sequence[int]  # the inputs that show any effect, the strongest first

    def link(self, columns: Sequence[Array]) -> Array:
        """The prediction, as log odds if the target is a probability."""
        numbers = _numbers(self.features, columns)
        for index in self.indexes:
            numbers.append(numbers[0] if index is None else index(numbers))
        return self.expansion(numbers)


def fit_basis(task: Task, probability: bool) -> BasisModel:
    dictionary = Dictionary(task.features, _numbers(task.features, task.columns), task.mass)
    proposer = Proposer(dictionary)
    fit = Fit(task, probability, dictionary, proposer.first())
    indexes: list[Expansion] = []

    def add_index(index: Expansion | None) -> None:
        if index is not None:
            indexes.append(index)
            dictionary.add_index(index(dictionary.columns))

    def ranking() -> list[int]:
        return np.argsort(-fit.gains_by_column(), kind="stable").tolist()

    def joint() -> list[Proposal]:
        given = ranking(), *fit.residuals()
        proposals = list(proposer.joint(*given))
        if (quadratic := proposer.quadratic(*given)) is not None:
            for index in quadratic[1]:
                add_index(index)
            proposals += [quadratic[0], *proposer.simple(fit.chosen(), *given[1:])]
        return proposals

    slopes = {line: fit.coefficients[fit.monomials.index((line,))] for line in dictionary.lines}
    fit.select(list(proposer.strong_lines(slopes)))
    for round_ in range(_ROUNDS):
        # The slopes, and later the curves, may act through a link other than the model's own.
        add_index(fit.additive_part(curved=round_ > 0) if round_ < 2 else None)
        proposals = list(proposer.simple(fit.chosen(), *fit.residuals()))
        if len(proposals) > _CROWD and round_ == 0:
            proposals += joint()
        grew = fit.select(proposals)
        if (round_ == _FIRST_JOINT_ROUND or not grew) and not (fit.select(joint()) or grew):
            break
        fit.fit_random_effects(labels_only=True)
    fit.fit_random_effects(labels_only=False)

    expansion = fit.expansion()
    used = {curve.column for monomial in expansion.monomials for curve in monomial}
    kept = [index if k in used else None for k, index in enumerate(indexes, len(task.features))]
    n_relevant = max(_FEWEST_RELEVANT, int(np.sum(fit.gains_by_column() > _RELEVANT_GAIN)))
    return BasisModel(task.features, kept, expansion, ranking()[:n_relevant])


def _numbers(features: Sequence[Feature], columns: Sequence[Array]) -> list[Array]:
    pairs = zip(features, columns, strict=True)
    return [np.asarray(feature.as_numbers(column), dtype=float) for feature, column in pairs]
