"""The one-column curves that the basis learner builds on, and their values on the rows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce

import numpy as np
from scipy.special import ndtr

from ..arrays import Array
from .base import Feature
from .curves import Curve, Monomial, evaluate
from .steps import Sorted
from .waves import n_waves, waves

MANY_LEVELS = 24  # beyond this a label is a random effect, not a set of indicators
_SKEWED = 0.8
FEW_NUMBERS = 10  # up to this, a quantity gets indicators as well as a line


class Dictionary:
    def __init__(self, features: Sequence[Feature], columns: Sequence[Array], mass: Array) -> None:
        self.columns = list(columns)
        self.mass = mass
        self.held: list[Curve] = []
        self.lines: list[Curve] = []  # standardised, and flat in the far tails
        self.raw_lines: dict[int, Curve] = {}
        self.indicators: dict[int, list[Curve]] = {}
        self.switches: dict[Curve, Curve] = {}  # the 0/1 form of each centred indicator
        self.splines: dict[int, list[Curve]] = {}
        self.steps: list[Curve] = []
        self.offered: set[Hashable] = set()  # the families that have been proposed
        self.sorted: Sorted | None = None
        self.orders: dict[int, Array] = {}
        self.can_step: dict[int, Array] = {}
        self._values: dict[Curve, Array] = {}
        quantities = (k for k, f in enumerate(features) if not (f.is_label or f.n_levels == 2))
        if varying := [k for k in quantities if columns[k].min() < columns[k].max()]:
            self.sorted = found = Sorted(self.columns, varying)
            self.lines += found.lines
            self.raw_lines.update(zip(varying, found.raw_lines, strict=True))
            self.orders.update(zip(varying, found.orders, strict=True))
            self.can_step.update(zip(varying, found.can_step, strict=True))
        for column, feature in enumerate(features):
            if feature.held and column in self.raw_lines:  # a dose: its slope is never shrunk
                self.held.append(self.raw_lines[column])
            if 2 <= feature.n_levels <= (MANY_LEVELS if feature.is_label else FEW_NUMBERS):
                self._add_levels(column, feature)

    def _add_levels(self, column: int, feature: Feature) -> None:
        n_levels = feature.n_levels
        knots = feature.as_numbers(np.arange(n_levels)).astype(float)
        curves = []
        levels, are_at = np.eye(n_levels), self.columns[column] == knots[:, None]
        shares = are_at @ self.mass / self.mass.sum()
        for values, is_at, share in list(zip(levels, are_at, shares, strict=True))[n_levels == 2 :]:
            if 1e-12 < share < 1 - 1e-12:
                curves.append(curve := Curve(column, knots, 2 * (values - share)))
                self.switches[curve] = curve.with_values(values, is_switch=True)
                self._values[curve] = 2 * (is_at - share)
        if feature.held:
            self.held += curves
        elif n_levels == 2:
            self.lines += curves
        elif curves:
            self.indicators[column] = curves

    def is_new(self, name: Hashable) -> bool:
        is_new = name not in self.offered
        self.offered.add(name)
        return is_new

    def forms(self, monomial: Monomial) -> list[Monomial]:
        """The ways in which it can enter a product."""
        if len(monomial) > 1:
            return [monomial]
        return [(side,) for side in self.switches.get(monomial[0], monomial[0]).sides()]

    def values(self, monomial: Monomial) -> Array:
        if len(monomial) == 1 and monomial[0] in self._values:
            return self._values[monomial[0]]
        if any(curve.is_switch for curve in monomial):  # its threshold may have moved
            return evaluate(monomial, self.columns)
        for curve in monomial:
            if curve not in self._values:
                self._values[curve] = curve(self.columns)
        return reduce(np.multiply, (self._values[curve] for curve in monomial))

    def centred(self, monomials: Iterable[Monomial]) -> Array:
        """A row for each, in the single precision that screening needs."""
        block = np.array([self.values(monomial) for monomial in monomials], dtype=np.float32)
        block -= block.mean(axis=1, keepdims=True)
        return block

    def unskewed(self, line: Curve) -> list[Curve]:
        """A skewed column's normal scores, which stand in for its logarithm."""
        values = self.values((line,))
        if line.column not in self.orders or abs(np.mean(values * values * values)) < _SKEWED:
            return []
        scores = np.linspace(-2.5, 2.5, 11)
        rows = self.orders[line.column][(ndtr(scores) * len(values)).astype(int)]
        knots = self.columns[line.column][rows]
        return [Curve(line.column, knots, scores)] if np.diff(knots).all() else []

    def new_step(self, column: int, position: int) -> Curve:
        knots = self.knots_after(column, position)
        self.steps.append(Curve(column, knots, np.array([0.0, 1.0]), is_switch=True))
        return self.steps[-1]

    def knots_after(self, column: int, position: int) -> Array:
        return self.columns[column][self.orders[column][position : position + 2]]

    def new_spline(self, column: int) -> list[Curve]:
        curves = self.new_waves(column, range(1, n_waves(len(self.mass))))
        line = self.raw_lines[column]
        standard = np.interp(curves[0].knots, line.knots, line.values)
        square = standard**2 / max(9.0, np.abs(standard).max() ** 1.5)
        self.splines[column] = [curves[0].with_values(square), *curves]
        return self.splines[column]

    def new_waves(self, column: int, frequencies: range) -> list[Curve]:
        order = self.orders[column]
        curves = waves(column, self.columns[column], order, frequencies)
        if curves:
            place = curves[0].place(self.columns[column])
            self._values |= {curve: curve.at(place) for curve in curves}
        return curves
