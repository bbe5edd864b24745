"""Columns with many repeated values, each of which may have an effect of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .base import Feature, Task
from .curves import Curve, Monomial
from .dictionary import FEW_NUMBERS, MANY_LEVELS, Dictionary

_FEWEST_ROWS_PER_CODE = 1.5
_MOST_SLOPES = 20

Key = tuple[int, Monomial]  # a column, and what its effects multiply


@dataclass(frozen=True)
class Codes:
    """Row i has the value ``knots[positions[i]]``."""

    positions: Array
    knots: Array
    is_label: bool


def codes_of(feature: Feature, column: Array) -> Codes | None:
    """Labels with many levels, and whole numbers that repeat: a shop's id looks like an age."""
    if feature.n_levels > (MANY_LEVELS if feature.is_label else FEW_NUMBERS):
        knots = feature.as_numbers(np.arange(feature.n_levels)).astype(float)
        return Codes(column, knots, feature.is_label)
    if feature.n_levels or feature.held or column[0] % 1 or (column % 1).any():
        return None
    values = np.unique(column)
    if not FEW_NUMBERS < len(values) <= len(column) / _FEWEST_ROWS_PER_CODE:
        return None
    # The knots in between give an unseen code no effect, in place of its neighbours'.
    knots = np.unique(values + np.array([[-0.5], [0], [0.5]]))
    return Codes(np.searchsorted(knots, column), knots, is_label=False)


def look_unordered(means: Array, variances: Array, excess: float) -> bool:
    """Whether neighbouring values differ about as much as any two, which is by ``excess``."""
    gaps = np.diff(means) ** 2 / (variances[1:] + variances[:-1])
    is_rough = np.minimum(gaps, 6).mean() > 1 + 2 * np.sqrt(3 / len(gaps))
    return bool(is_rough and gaps.sum() - len(gaps) > 0.4 * excess)


class RandomEffects:
    """Intercepts for each value of such columns, and slopes too for labels."""

    def __init__(self, task: Task, dictionary: Dictionary, probability: bool) -> None:
        found = enumerate(map(codes_of, task.features, task.columns))
        self._codes = {column: codes for column, codes in found if codes is not None}
        self._dictionary, self._probability = dictionary, probability
        self._effects: dict[Key, Curve] = {}
        self._freedom: dict[Key, float] = {}

    @property
    def freedom(self) -> float:
        return sum(self._freedom.values())

    def monomials(self) -> list[Monomial]:
        return [(*by, effects) for (_, by), effects in self._effects.items()]

    def candidates(self, labels_only: bool) -> Iterator[Key]:
        """Slopes come last, since heteroscedastic early residuals would mimic them."""
        for column, codes in self._codes.items():
            yield column, ()
            if not labels_only and (codes.is_label or (column, ()) in self._effects):
                lines = [*self._dictionary.held, *self._dictionary.lines][:_MOST_SLOPES]
                yield from ((column, (line,)) for line in lines if line.column != column)

    def refit(
        self, key: Key, score: Array, curvature: Array, dispersion: float, labels_only: bool
    ) -> Array | None:
        """One Newton step. Returns the change in each row's link, if there is any effect."""
        (column, by), old = key, self._effects.get(key)
        codes, factor = self._codes[column], self._dictionary.values(by) if by else 1.0
        effects = np.zeros(len(codes.knots)) if old is None else old.values
        weight = np.bincount(codes.positions, curvature * factor**2, len(effects))
        totals = np.bincount(codes.positions, score * factor, len(effects)) + weight * effects
        seen = weight > 0
        excess = (totals[seen] ** 2 / weight[seen]).sum() / dispersion - seen.sum()
        if old is None:
            surprise = excess / np.sqrt(2 * seen.sum())
            if surprise < (5 if by else 1.5):
                return None
            means, variances = totals[seen] / weight[seen], dispersion / weight[seen]
            is_label = by or codes.is_label or look_unordered(means, variances, excess)
            if not is_label and (labels_only or surprise < 4):
                return None
        # A regression is shrunk less than would predict best, to keep its error unbiased.
        penalty = weight.sum() / max(excess, 1.0) * (1 if self._probability else 0.3 if by else 0.1)
        updated = totals / (weight + penalty)
        self._effects[key] = Curve(column, codes.knots, updated)
        self._freedom[key] = (weight / (weight + penalty)).sum()
        return (updated - effects)[codes.positions] * factor
