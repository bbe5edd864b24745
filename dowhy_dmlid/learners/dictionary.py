"""The curves that the basis learner may use, and which of them the residuals ask for."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.special import ndtr

from .base import Array, Feature
from .curves import Curve, Monomial, evaluate

MANY_LEVELS = 24  # beyond this a label is a random effect, not a set of indicators
FEW_NUMBERS = 10  # up to this, a quantity gets indicators as well as a line
_TAIL = 0.005
_SMALLEST_SIDE = 10  # rows on each side of a step
_MOST_FACTORS = 150  # screening of products is quadratic in this
_NEW_PER_ROUND = 12
_MOST_REGIONS = 12
_MOST_CORNER_COLUMNS = 24  # beyond this, only columns that bend are searched for corners


@dataclass(frozen=True)
class Family:
    """Monomials that enter together, with coefficients shrunk by one learned variance."""

    name: Hashable
    monomials: Sequence[Monomial]


@dataclass(frozen=True)
class Candidate:
    """A monomial that enters alone and unshrunk, if it gains more chi-square than its price."""

    monomial: Monomial
    price: float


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
        self.index: int | None = None
        self.orders: dict[int, Array] = {}
        self._raw_lines: list[Curve] = []
        self._switches: dict[Curve, Curve] = {}
        self._ranked_lines: dict[int, tuple[Array, Array]] = {}  # with their running sums
        self._step_scales: dict[int, Array] = {}
        self._splines: dict[int, list[Curve]] = {}
        self._offered: set[Hashable] = set()
        self._values: dict[Curve, Array] = {}
        self._unclaimed: dict[Curve, Array] = {}
        for column, feature in enumerate(features):
            self._add_feature(column, feature)

    def _add_feature(self, column: int, feature: Feature) -> None:
        n_levels = feature.n_levels
        if not feature.is_label and n_levels != 2:
            line = self._add_quantity(column)
            if feature.held and line is not None:  # a dose: its slope is never shrunk
                self.held.append(self._raw_lines[-1])
        if not 2 <= n_levels <= (MANY_LEVELS if feature.is_label else FEW_NUMBERS):
            return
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

    def _add_quantity(self, column: int) -> Curve | None:
        values = self.columns[column]
        order = np.argsort(values)
        ranked = values[order]
        tail = int(_TAIL * len(values))
        if ranked[tail] == ranked[-1 - tail]:
            tail = 0
        knots = ranked[[tail, -1 - tail]]
        if knots[0] == knots[1]:
            return None
        clipped = np.clip(ranked, *knots)
        centre = clipped.mean()
        clipped -= centre
        spread = np.sqrt(clipped @ clipped / len(values))
        line = Curve(column, knots, (knots - centre) / spread)
        self.lines.append(line)
        wide = ranked[[0, -1]] + np.array([-1, 1]) * (ranked[-1] - ranked[0])
        self._raw_lines.append(Curve(column, wide, (wide - centre) / spread))
        # The squared length of each step, once the constant and the line are projected out.
        n = len(values)
        left = np.arange(1.0, n)
        clipped /= spread
        self._ranked_lines[column] = clipped, (sums := np.cumsum(clipped[:-1]))
        length = left * (1 - left / n) - sums**2 / n
        allowed = (ranked[1:] > ranked[:-1]) & (np.minimum(left, n - left) >= _SMALLEST_SIDE)
        self._step_scales[column] = allowed / np.maximum(length, 1.0)
        self.orders[column] = order
        return line

    def add_index(self, values: Array) -> None:
        """Offer a fitted linear combination as a column, for links other than the model's own."""
        self.columns.append(values)
        line = self._add_quantity(len(self.columns) - 1)
        if line is not None:
            self.index = line.column
            self._raw_lines.pop()

    def values(self, monomial: Monomial) -> Array:
        if len(monomial) == 1 and monomial[0] in self._unclaimed:
            return self._unclaimed.pop(monomial[0])
        return evaluate(monomial, self.columns)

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
        raw = {line.column: line for line in self._raw_lines}
        price = 2 + 2 * np.log(len(self.lines) + 1)
        for line in sorted(slopes, key=lambda line: -abs(slopes[line]))[: 2 * _NEW_PER_ROUND]:
            yield Candidate((raw.get(line.column, line),), price)

    def propose(
        self, chosen: Sequence[Monomial], score: Array, noise: Array
    ) -> tuple[list[Family], list[Candidate]]:
        """What might explain the residual ``score``, whose rows have the variances ``noise``."""
        families: list[Family] = []
        candidates: list[Candidate] = []
        price = 8 + 2 * np.log(len(self.orders) + 1)
        for column, step in self._bent_columns(score, noise):
            self.steps.append(step)
            candidates.append(Candidate((step,), price))
            if column not in self._splines and column not in self.indicators:
                self._splines[column] = self._spline(column)
                families.append(Family(("spline", column), [(c,) for c in self._splines[column]]))
        for step in self._jumps(score, noise):
            self.steps.append(step)
            candidates.append(Candidate((step,), price))
        families += self._modified_families(score, noise)
        candidates += self._corners(chosen, score, noise)
        candidates += self._products(chosen, score, noise)
        return families, candidates

    def _bent_columns(self, score: Array, noise: Array) -> list[tuple[int, Curve]]:
        """Columns along which the residuals drift, each with its best step."""
        found = []
        for column, order in self.orders.items():
            ranked, (line, line_sums) = score[order], self._ranked_lines[column]
            # A shrunk slope leaves a trend in the residuals, which is no reason for a curve.
            sums = np.cumsum(ranked[:-1]) - line_sums * (ranked @ line / len(line))
            gains = sums**2 * self._step_scales[column]
            found.append((gains.max() / noise.mean(), column, int(gains.argmax())))
        steps = []
        for gain, column, position in sorted(found, reverse=True)[:_NEW_PER_ROUND]:
            if gain > 7.5 + 1.7 * np.log(len(found)):
                steps.append((column, self._step(column, position)))
        return steps

    def _step(self, column: int, position: int) -> Curve:
        knots = self.knots_after(column, position)
        return Curve(column, knots, np.array([0.0, 1.0]), is_switch=True)

    def _jumps(self, score: Array, noise: Array) -> Iterator[Curve]:
        """Steps that a spline has smoothed over: residuals differ on their two sides."""
        width = max(len(score) // 32, 2)
        for column in self._splines:
            order = self.orders[column]
            sums, variances = (np.cumsum(values[order]) for values in (score, noise))
            gaps = sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width]
            gains = gaps**2 / (variances[2 * width :] - variances[: -2 * width] + 1e-300)
            gains *= self.can_step(column)[width : len(score) - width]
            if len(gains) and gains.max() > 10:
                yield self._step(column, width + int(gains.argmax()))

    def _corners(
        self, chosen: Sequence[Monomial], score: Array, noise: Array
    ) -> Iterator[Candidate]:
        """Steps that act only within a region, found as a tree would find its next split."""
        switches = [self._switches[c] for c in self.held[:2] if c in self._switches]
        switches += [curve for monomial in chosen for curve in monomial if curve.is_switch]
        single = {id(curve.knots): curve for curve in switches}.values()
        regions: list[Monomial] = [m for m in chosen if len(m) == 2 and _is_region(m)]
        regions += [(side,) for curve in single for side in curve.sides()]
        columns = [column for column in self.orders if column != self.index]
        if len(columns) > _MOST_CORNER_COLUMNS or len(score) > 10_000:
            columns = [column for column in columns if column in self._splines]
        regions = regions[:_MOST_REGIONS]
        if not (regions and columns):
            return
        inside = np.array([self.values(region) for region in regions]) * noise
        inside /= inside.sum(axis=1, keepdims=True) + 1e-300
        scores = (inside > 0) * score
        scores -= inside * scores.sum(axis=1, keepdims=True)
        scores /= np.sqrt((inside > 0) @ noise + 1e-300)[:, None]
        # Rows are summed in bins of about 1/64, since thresholds are refined afterwards.
        starts = np.unique(np.linspace(0, len(score), 64, endpoint=False).astype(int))
        found = []
        for column in columns:
            sums, left = (
                np.add.reduceat(values.take(self.orders[column], axis=1), starts, axis=1).cumsum(
                    axis=1
                )[:, :-1]
                for values in (scores, inside)
            )
            ends = self._next_steps(column, starts[1:] - 1)
            gains = sums**2 / np.maximum(left * (1 - left), 0.02) * self.can_step(column)[ends]
            region, k = np.unravel_index(gains.argmax(), gains.shape)
            found.append((gains[region, k], column, int(ends[k]), int(region)))
        price = 13 + 2 * np.log(len(columns) * len(regions))
        for gain, column, position, region in sorted(found, reverse=True)[:3]:
            if gain > 0.6 * price:
                self.steps.append(step := self._step(column, position))
                yield from (Candidate((*regions[region], side), price) for side in step.sides())
                yield Candidate((step,), price / 2)

    def _next_steps(self, column: int, positions: Array) -> Array:
        """For each position, the first one from there on at which the column can step."""
        allowed = np.append(np.flatnonzero(self.can_step(column)), 0)
        return allowed[np.searchsorted(allowed[:-1], positions)]

    def knots_after(self, column: int, position: int) -> Array:
        return self.columns[column][self.orders[column][position : position + 2]]

    def can_step(self, column: int) -> Array:
        return self._step_scales[column] > 0

    def _spline(self, column: int) -> list[Curve]:
        """Waves over knots at normal quantiles, damped so that slow ones come first."""
        n = len(self.mass)
        n_knots = int(np.clip(2.6 * n**0.25, 8, 32))
        reach = min(3.0, 0.95 * np.sqrt(np.log(n)))
        levels = np.r_[0, ndtr(np.linspace(-reach, reach, n_knots)), 1]
        ranks = self.orders[column][(levels * (n - 1)).astype(int)]
        knots = np.unique(self.columns[column][ranks])
        place = np.linspace(0, 1, len(knots))
        waves = [
            np.cos(np.pi * k * place) / k**1.5 for k in range(1, min(len(knots), n_knots * 3 // 4))
        ]
        line = next(line for line in self.lines if line.column == column)
        standard = (knots - line.knots[0]) * np.diff(line.values) / np.diff(
            line.knots
        ) + line.values[0]
        square = standard**2 / max(9.0, np.abs(standard).max() ** 1.5)
        curves = [Curve(column, knots, values) for values in (square, *waves)]
        # One search among the knots serves all the curves.
        position = np.interp(self.columns[column], knots, np.arange(len(knots)))
        left = np.minimum(position.astype(np.intp), len(knots) - 2)
        table = np.array([curve.values for curve in curves])
        block = table[:, left] + np.diff(table)[:, left] * (position - left)
        self._unclaimed.update(zip(curves, block, strict=True))
        return curves

    def _modified_families(self, score: Array, noise: Array) -> Iterator[Family]:
        """Whole families that differ between the levels of a held input."""
        modified: dict[Hashable, list[Curve]] = {
            "lines": [line for line in self.lines if line.column != self.index],
            **{("spline", column): curves[:5] for column, curves in self._splines.items()},
            **{("levels", column): curves for column, curves in self.indicators.items()},
        }
        for held, (name, curves) in product(self.held[:8], modified.items()):
            if (held, name) in self._offered or not curves:
                continue
            block = np.array([self._cached(curve) for curve in curves])
            block -= block.mean(axis=1, keepdims=True)
            by = self._cached(held)
            gains = (block @ (score * by)) ** 2 / (block**2 @ (noise * by**2) + 1e-300)
            if gains.sum() > len(curves) + 3 * np.sqrt(2 * len(curves)):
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
        squares = block**2
        scale = np.sqrt(noise.mean())
        gains = ((block * (score / scale).astype(np.float32)) @ block.T) ** 2
        gains /= (squares * (noise / scale**2).astype(np.float32)) @ squares.T + 1e-6
        gains = np.triu(gains)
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
                    if k < len(simple) and simple[k].column != self.index:
                        yield Candidate(factors[k], price / 2)

    def _forms(self, monomial: Monomial) -> list[Monomial]:
        if len(monomial) > 1:
            return [monomial]
        return [(side,) for side in self._switches.get(monomial[0], monomial[0]).sides()]
