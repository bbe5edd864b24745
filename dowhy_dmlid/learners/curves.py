"""Sums of products of one-column curves: the functions that the basis learner fits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd, imul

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
            return self.at(self.place(x))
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
        values = (self.values[1:] - self.values[:-1]).take(left)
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
        fraction /= (self.knots[1:] - self.knots[:-1]).take(left)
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
    """``sums`` holds, for each product of leading factors, the curves whose sum it multiplies."""

    intercept: float
    sums: Mapping[Monomial, Sequence[Curve]]

    @classmethod
    def weighted(cls, intercept: float, terms: Iterable[tuple[float, Monomial]]) -> Expansion:
        """Fold the coefficients in, and add up monomials that differ only in their last values."""
        alike = defaultdict(list)
        for coefficient, monomial in terms:
            alike[monomial[:-1], id(monomial[-1].knots)].append((coefficient, monomial[-1]))
        sums = defaultdict(list)
        for (leading, _), members in alike.items():
            values = np.dot([c for c, _ in members], [curve.values for _, curve in members])
            sums[leading].append(members[0][1].with_values(values))
        return cls(intercept, dict(sums))

    def __call__(self, columns: Sequence[Array]) -> Array:
        total, places = np.full(len(columns[0]), self.intercept), {}

        def values(curve: Curve) -> Array:
            if len(curve.knots) <= 2:
                return curve(columns)
            if id(curve.knots) not in places:  # one search among the knots serves all their curves
                places[id(curve.knots)] = curve.place(columns[curve.column])
            return curve.at(places[id(curve.knots)])

        for leading, curves in self.sums.items():
            total += reduce(imul, map(values, leading), reduce(iadd, map(values, curves)))
        return total
