"""Sums of products of one-column curves: the functions that the basis learner fits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..arrays import Array

_FEW_KNOTS, _MANY_VALUES = 100, 1000  # where counting the knots passed beats a search among them


@dataclass(frozen=True, eq=False)
class Curve:
    """A piecewise linear function of one column, flat beyond its outer knots.

    Lines, steps, splines and indicators of a level are all curves. Curves with one array of
    knots move together when a threshold is refined.
    """

    column: int
    knots: Array
    values: Array
    is_switch: bool = False  # takes only the values 0 and 1

    def __call__(self, columns: Sequence[Array]) -> Array:
        x, knots, values = columns[self.column], self.knots, self.values
        if len(knots) > 2:
            return np.interp(x, knots, values)
        # Several times faster than a search among the knots.
        (low, high), (start, end) = knots.tolist(), values.tolist()
        line = x.clip(low, high)
        line -= low
        line *= (end - start) / (high - low)
        line += start
        return line

    def at(self, place: tuple[Array, Array]) -> Array:
        """From what ``place`` found for any curve with these knots."""
        left, fraction = place
        values = np.diff(self.values).take(left)
        values *= fraction
        values += self.values.take(left)
        return values

    def place(self, values: Array) -> tuple[Array, Array]:
        """Each value's knot to the left, and its share of the way to the next."""
        inner = self.knots[1:-1]
        if len(inner) < _FEW_KNOTS and len(values) > _MANY_VALUES:
            passed = (values >= inner[:, None]).view(np.uint8)
            left = passed.sum(axis=0, dtype=np.uint8).astype(np.intp)
        else:
            left = inner.searchsorted(values, "right")
        fraction = values - self.knots.take(left)
        fraction /= np.diff(self.knots).take(left)
        return left, fraction.clip(0, 1, out=fraction)

    def with_values(self, values: Array, is_switch: bool = False) -> Curve:
        return Curve(self.column, self.knots, values, is_switch)

    def sides(self) -> list[Curve]:
        """A switch can enter a product either on or off."""
        return [self, self.with_values(1 - self.values, True)] if self.is_switch else [self]


Monomial = tuple[Curve, ...]


def evaluate(monomial: Monomial, columns: Sequence[Array]) -> Array:
    return reduce(np.multiply, (curve(columns) for curve in monomial))


@dataclass(frozen=True)
class Expansion:
    intercept: float
    monomials: Sequence[Monomial]

    @classmethod
    def weighted(cls, intercept: float, terms: Iterable[tuple[float, Monomial]]) -> Expansion:
        """Fold the coefficients in, and add up monomials that differ only in their last values."""
        merged: dict[tuple[Monomial, int], Monomial] = {}
        for coefficient, (*others, last) in terms:
            key = tuple(others), id(last.knots)
            values = coefficient * last.values + (merged[key][-1].values if key in merged else 0)
            merged[key] = (*others, last.with_values(values))
        return cls(intercept, list(merged.values()))

    def __call__(self, columns: Sequence[Array]) -> Array:
        total, places = np.full(len(columns[0]), self.intercept), {}

        def values(curve: Curve) -> Array:
            if len(curve.knots) <= 2:
                return curve(columns)
            if id(curve.knots) not in places:  # one search among the knots serves all their curves
                places[id(curve.knots)] = curve.place(columns[curve.column])
            return curve.at(places[id(curve.knots)])

        for monomial in self.monomials:
            total += reduce(np.multiply, map(values, monomial))
        return total
