"""The curves that the basis learner may use, and which of them the residuals ask for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product

import numpy as np

from .base import Array, Feature
from .curves import Curve, Monomial, evaluate
from .steps import Found, Sorted
from .waves import interacting, n_waves, product_gains, surface, waves

MANY_LEVELS = 24  # beyond this a label is a random effect, not a set of indicators
FEW_NUMBERS = 10  # up to this, a quantity gets indicators as well as a line
_MOST_FACTORS = 150  # screening of products is quadratic in this
_NEW_PER_ROUND = 12
_MOST_REGIONS = 12
_MOST_SURFACE_COLUMNS = 40


@dataclass(frozen=True)
class Family:
    """Monomials that enter together, with coefficients shrunk by one learned variance."""

    name: Hashable
    monomials: Sequence[Monomial]
    scale: float = 1.0  # of the variance that it starts from


@dataclass(frozen=True)
class Candidate:
    """A monomial that enters alone and unshrunk, if it gains more chi-square than its price."""

    monomial: Monomial
    price: float


def _largest(found: Iterable[Found], count: int) -> list[Found]:
    return sorted(found, key=lambda found: -found.gain)[:count]


def _is_region(monomial: Monomial) -> bool:
    return all(curve.is_switch for curve in monomial)


class Dictionary:
    def __init__(self, features: Sequence[Feature], columns: Sequence[Array], mass: Array) -> None:
        self.columns = list(columns)
        self.mass = mass
        self.held: list[Curve] = []
        self.lines: list[Curve] = []
        self.indicators: dict[int, list[Curve]] = {}
        self.steps: list[Curve] = []
        self.indexes: set[int] = set()
        self.orders: dict[int, Array] = {}
        self.can_step: dict[int, Array] = {}
        self._sorted: list[Sorted] = []
        self._raw_lines: dict[int, Curve] = {}
        self._switches: dict[Curve, Curve] = {}
        self._splines: dict[int, list[Curve]] = {}
        self._offered: set[Hashable] = set()
        self._values: dict[Curve, Array] = {}
        self._prepared_values: dict[Curve, Array] = {}
        self._add_quantities(
            k
            for k, feature in enumerate(features)
            if not feature.is_label and feature.n_levels != 2
        )
        for column, feature in enumerate(features):
            if feature.held and column in self._raw_lines:  # a dose: its slope is never shrunk
                self.held.append(self._raw_lines[column])
            if 2 <= feature.n_levels <= (MANY_LEVELS if feature.is_label else FEW_NUMBERS):
                self._add_levels(column, feature)

    def _add_levels(self, column: int, feature: Feature) -> None:
        n_levels = feature.n_levels
        knots = feature.as_numbers(np.arange(n_levels)).astype(float)
        curves = []
        for values in np.eye(n_levels)[n_levels == 2 :]:
            switch = Curve(column, knots, values, is_switch=True)
            share = self.mass @ switch(self.columns) / self.mass.sum()
            if 1e-12 < share < 1 - 1e-12:
                curves.append(switch.with_values(2 * (values - share)))
                self._switches[curves[-1]] = switch
        if feature.held:
            self.held += curves
        elif n_levels == 2:
            self.lines += curves
        elif curves:
            self.indicators[column] = curves

    def _add_quantities(self, columns: Iterable[int]) -> bool:
        varying = [k for k in columns if self.columns[k].min() < self.columns[k].max()]
        if varying:
            self._sorted.append(found := Sorted(self.columns, varying))
            self.lines += found.lines
            self._raw_lines.update(zip(varying, found.raw_lines, strict=True))
            self.orders.update(zip(varying, found.orders, strict=True))
            self.can_step.update(zip(varying, found.can_step, strict=True))
        return bool(varying)

    def add_index(self, values: Array) -> None:
        """Offer a fitted function of the columns as a column, for links other than the model's own."""
        self.columns.append(values)
        if self._add_quantities([len(self.columns) - 1]):
            self.indexes.add(len(self.columns) - 1)

    def values(self, monomial: Monomial) -> Array:
        if all(curve in self._prepared_values for curve in monomial):
            return reduce(np.multiply, (self._prepared_values[curve] for curve in monomial))
        values = evaluate(monomial, self.columns)
        if len(monomial) == 1 and not monomial[0].is_switch:
            self._values[monomial[0]] = values.astype(np.float32)
        return values

    def _cached(self, curve: Curve) -> Array:
        if curve not in self._values:
            self._values[curve] = curve(self.columns).astype(np.float32)
        return self._values[curve]

    def first_families(self) -> Iterator[Family]:
        yield Family("lines", [(line,) for line in self.lines])
        pairs = [(a, b) for a, b in combinations(self.held, 2) if a.column != b.column]
        yield Family("held pairs", pairs[:_MOST_FACTORS])
        for column, curves in self.indicators.items():
            yield Family(("levels", column), [(curve,) for curve in curves])

    def line_candidates(self, slopes: dict[Curve, float]) -> Iterator[Candidate]:
        """Unshrunk, unclipped copies of the strongest lines, for a truth with few large slopes."""
        price = 2 + 2 * np.log(len(self.lines) + 1)
        for line in sorted(slopes, key=lambda line: -abs(slopes[line]))[: 2 * _NEW_PER_ROUND]:
            yield Candidate((self._raw_lines.get(line.column, line),), price)

    def propose(
        self, chosen: Sequence[Monomial], score: Array, noise: Array
    ) -> tuple[list[Family], list[Candidate]]:
        """What might explain the residual ``score``, whose rows have the variances ``noise``."""
        families: list[Family] = []
        candidates: list[Candidate] = []
        price = 8 + 2 * np.log(len(self.orders) + 1)
        searches = [columns.search(score, noise) for columns in self._sorted]
        bends = _largest([found for steps, _ in searches for found in steps], _NEW_PER_ROUND)
        steps = [f for f in bends if f.gain > 7.5 + 1.7 * np.log(len(self.orders))]
        jumps = [f for _, found in searches for f in found if f.column in self._splines]
        jumps = [found for found in jumps if found.gain > 9]
        families += self._finer_splines((f.column for f in jumps if f.gain > 12), score, noise)
        families += self._new_splines(found.column for found in steps)
        for found in (*steps, *jumps):
            candidates.append(Candidate((self._step(found),), price))
        families += self._modified_families(score, noise)
        candidates += self._corners(chosen, score, noise)
        candidates += self._products(chosen, score, noise)
        return families, candidates

    def _step(self, found: Found) -> Curve:
        knots = self.knots_after(found.column, found.position)
        self.steps.append(Curve(found.column, knots, np.array([0.0, 1.0]), is_switch=True))
        return self.steps[-1]

    def knots_after(self, column: int, position: int) -> Array:
        return self.columns[column][self.orders[column][position : position + 2]]

    def _corners(
        self, chosen: Sequence[Monomial], score: Array, noise: Array
    ) -> Iterator[Candidate]:
        """Steps that act only on one side of a switch, or within a corner found before."""
        switches = [self._switches[c] for c in self.held[:2] if c in self._switches]
        switches += [curve for monomial in chosen for curve in monomial if curve.is_switch]
        single = {id(curve.knots): curve for curve in switches}.values()
        regions: list[Monomial] = [m for m in chosen if len(m) == 2 and _is_region(m)]
        regions = [*regions, *((side,) for c in single for side in c.sides())][:_MOST_REGIONS]
        if not (regions and self._sorted) or self._sorted[0].numbers[0] in self.indexes:
            return
        inside = np.array([self.values(region) for region in regions])
        columns = self._sorted[0]
        price = 13 + 2 * np.log(len(columns.numbers) * len(regions))
        for found in _largest(columns.search_within(inside, score, noise), 3):
            if found.gain > 0.6 * price:
                step = self._step(found)
                yield from (Candidate((*regions[found.region], s), price) for s in step.sides())
                yield Candidate((step,), price / 2)

    def _waves(self, column: int, frequencies: range) -> list[Curve]:
        return waves(column, self.columns[column], self.orders[column], frequencies)

    def _spline(self, column: int) -> list[Curve]:
        curves = self._waves(column, range(1, n_waves(len(self.mass))))
        line = self._raw_lines[column]
        standard = np.interp(curves[0].knots, line.knots, line.values)
        square = standard**2 / max(9.0, np.abs(standard).max() ** 1.5)
        return self._prepared([curves[0].with_values(square), *curves])

    def _prepared(self, curves: list[Curve]) -> list[Curve]:
        """Evaluate curves that share their knots, with one search among the knots."""
        for first in curves[:1]:
            order, knots = self.orders[first.column], first.knots
            position = np.empty(len(order))
            ranked = self.columns[first.column][order]
            position[order] = np.interp(ranked, knots, np.arange(len(knots)))
            left = np.minimum(position.astype(np.intp), len(knots) - 2)
            position -= left
        for curve in curves:
            self._prepared_values[curve] = values = np.diff(curve.values).take(left)
            values *= position
            values += curve.values.take(left)
        return curves

    def _is_needed(self, block: Array, score: Array, noise: Array) -> bool:
        """Whether the rows of ``block`` together explain clearly more than chance would."""
        gains = (block @ score) ** 2 / (block**2 @ noise + 1e-300)
        return bool(gains.sum() > len(block) + 3 * np.sqrt(2 * len(block)))

    def _finer_splines(
        self, columns: Iterable[int], score: Array, noise: Array
    ) -> Iterator[Family]:
        first = n_waves(len(self.mass))
        for column in columns:
            if ("finer", column) not in self._offered:
                self._offered.add(("finer", column))
                curves = self._prepared(self._waves(column, range(first - 2, 2 * first + 4)))
                block = np.array([self._prepared_values[curve] for curve in curves]).reshape(
                    -1, len(score)
                )
                if self._is_needed(block, score, noise):
                    yield Family(("finer", column), [(c,) for c in curves], scale=first**3)

    def propose_surfaces(self, score: Array, noise: Array) -> tuple[list[Family], list[Candidate]]:
        """Interactions of any smooth shape, and the corner that may be the simpler account."""
        columns = sorted(self.orders.keys() - self.indexes, key=lambda k: k not in self._splines)
        orders = {column: self.orders[column] for column in columns[:_MOST_SURFACE_COLUMNS]}
        families, candidates = [], []
        frequencies = range(1, 3 + n_waves(len(score)) // 3)
        price = 13 + 4 * np.log(len(orders) + 1)
        for first, second, *ranks in interacting(orders, score, noise):
            if (name := frozenset([first, second])) not in self._offered:
                self._offered.add(name)
                both = (self._prepared(self._waves(k, frequencies)) for k in (first, second))
                families.append(Family(name, surface(*both), scale=4))
                families += self._new_splines([first, second])
            possible = [np.flatnonzero(self.can_step[column]) for column in (first, second)]
            if all(map(len, possible)):
                a, b = (
                    self._step(Found(0, column, places[np.abs(places - rank).argmin()]))
                    for column, places, rank in zip((first, second), possible, ranks, strict=True)
                )
                candidates += [Candidate((a, b), price), *(Candidate((c,), 2) for c in (a, b))]
        return families, candidates

    def _new_splines(self, columns: Iterable[int]) -> Iterator[Family]:
        for column in columns:
            if column not in self._splines and column not in self.indicators:
                self._splines[column] = self._spline(column)
                yield Family(("spline", column), [(curve,) for curve in self._splines[column]])

    def _modified_families(self, score: Array, noise: Array) -> Iterator[Family]:
        """Whole families that differ between the levels of a held input."""
        modified: dict[Hashable, list[Curve]] = {
            "lines": [line for line in self.lines if line.column not in self.indexes],
            **{("spline", column): curves[:5] for column, curves in self._splines.items()},
            **{("levels", column): curves for column, curves in self.indicators.items()},
        }
        for held, (name, curves) in product(self.held[:8], modified.items()):
            if (held, name) in self._offered or not curves:
                continue
            block = np.array([self._cached(curve) for curve in curves])
            block -= block.mean(axis=1, keepdims=True)
            if self._is_needed(block * self._cached(held), score, noise):
                self._offered.add((held, name))
                yield Family((held, name), [(held, curve) for curve in curves])

    def _products(
        self, chosen: Sequence[Monomial], score: Array, noise: Array
    ) -> Iterator[Candidate]:
        levels = [curve for curves in self.indicators.values() for curve in curves]
        simple = [*self.held, *self.lines, *levels]
        if len(simple) > _MOST_FACTORS:
            active = {curve.column for monomial in chosen for curve in monomial} | set(
                self._splines
            )
            active.update(curve.column for curve in self.held)
            simple = sorted(simple, key=lambda curve: curve.column not in active)[:_MOST_FACTORS]
        compound = [m for m in chosen if len(m) == 2 or (len(m) == 1 and m[0].is_switch)]
        factors = [(curve,) for curve in simple] + compound
        if not factors:
            return
        block = np.array(
            [self._cached(curve) for curve in simple] + [self.values(m) for m in compound],
            dtype=np.float32,
        )
        block -= block.mean(axis=1, keepdims=True)
        gains = np.triu(product_gains(block, score, noise))
        large = np.flatnonzero(gains > 2)
        for flat in large[np.argsort(-gains.ravel()[large])[:_NEW_PER_ROUND]]:
            i, j = divmod(int(flat), len(factors))
            # Fewer ways of being found by chance make a product cheaper.
            rivals = len(factors) if i < len(self.held) or i == j else len(factors) ** 2 / 2
            price = 4 + 2 * np.log(rivals)
            if gains[i, j] > 0.6 * price and len(factors[i] + factors[j]) <= 3:
                for left, right in product(self._forms(factors[i]), self._forms(factors[j])):
                    yield Candidate(left + right, price)
                for k in (i, j):
                    if k < len(simple) and simple[k].column not in self.indexes:
                        yield Candidate(factors[k], price / 2)

    def _forms(self, monomial: Monomial) -> list[Monomial]:
        if len(monomial) > 1:
            return [monomial]
        return [(side,) for side in self._switches.get(monomial[0], monomial[0]).sides()]
