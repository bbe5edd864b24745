"""What the residuals ask the basis learner to try next.

``score`` is the loss's slope in each row, and ``noise`` that slope's variance. Gains and prices are
chi-squares; a price grows with the number of rivals that chance could have thrown up.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np

from ..arrays import Array
from .curves import Curve, Expansion, Monomial
from .dictionary import Dictionary
from .steps import Found
from .waves import interacting, n_waves, product_gains, surface

_MOST_FACTORS = 150  # screening of products is quadratic in this
_MOST_FIRST_LEVELS = 60
_NEW_PER_ROUND = 12
_MOST_FACES = 5
_MOST_REGIONS = 12
_MOST_SURFACE_COLUMNS = 40
_MOST_QUADRATIC_COLUMNS = 24
_MOST_CUBIC_COLUMNS = 12
_MOST_CUBIC_ROWS = 4000


@dataclass(frozen=True)
class Family:
    """Monomials that enter together, with coefficients shrunk by one learned variance."""

    monomials: Sequence[Monomial]
    scale: float = 1.0  # of the variance that it starts from


@dataclass(frozen=True)
class Candidate:
    """A monomial that enters alone and unshrunk, if it gains more than its price."""

    monomial: Monomial
    price: float


Proposal = Family | Candidate


def _largest(found: Iterable[Found], count: int) -> list[Found]:
    return sorted(found, key=lambda found: -found.gain)[:count]


def _beyond_chance(gains: Array, margin: float = 3.0) -> bool:
    return bool(gains.sum() > gains.size + margin * np.sqrt(2 * gains.size))


def _alone(curves: Iterable[Curve]) -> list[Monomial]:
    return [(curve,) for curve in curves]


class Proposer:
    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary = dictionary
        self._offered: set[Hashable] = set()

    def _is_new(self, name: Hashable) -> bool:
        is_new = name not in self._offered
        self._offered.add(name)
        return is_new

    def first(self) -> Iterator[Proposal]:
        curves = self.dictionary
        yield from (Candidate((curve,), 0.0) for curve in curves.held)
        yield Family(_alone(curves.lines))
        pairs = [(a, b) for a, b in combinations(curves.held, 2) if a.column != b.column]
        yield Family(pairs[:_MOST_FACTORS])
        # A count has its line, so in a wide table its levels wait until the residuals ask.
        is_wide = sum(map(len, curves.indicators.values())) > _MOST_FIRST_LEVELS
        for column, indicators in curves.indicators.items():
            if not (is_wide and column in curves.orders) and self._is_new(column):
                yield Family(_alone(indicators))

    def strong_lines(self, slopes: Mapping[Curve, float]) -> Iterator[Proposal]:
        """Unshrunk, unclipped copies of the strongest lines, for a truth with few large slopes."""
        price = 2 + 2 * np.log(len(slopes) + 1)
        for line in sorted(slopes, key=lambda line: -abs(slopes[line]))[: 2 * _NEW_PER_ROUND]:
            yield Candidate((self.dictionary.raw_lines.get(line.column, line),), price)

    def simple(self, chosen: Sequence[Monomial], score: Array, noise: Array) -> Iterator[Proposal]:
        """Curves, steps, and products with what the model has already."""
        yield from self._levels(score, noise)
        yield from self._bends(score, noise)
        yield from self._modified_families(score, noise)
        yield from self._corners(chosen, score, noise)
        yield from self._products(chosen, score, noise)

    def joint(self, ranking: Sequence[int], score: Array, noise: Array) -> Iterator[Proposal]:
        """Interactions of columns that may do nothing alone. The first in ``ranking`` are tried."""
        yield from self._surfaces(ranking, score, noise)
        lines = self._lines(ranking, _MOST_CUBIC_COLUMNS)
        if len(lines) >= 3 and self._is_new("cubic"):
            few = slice(None, None, 1 + len(score) // _MOST_CUBIC_ROWS)
            block = np.ascontiguousarray(self.dictionary.centred(_alone(lines))[:, few])
            i, j = np.triu_indices(len(lines), 1)
            gains = product_gains(block[i] * block[j], block, score[few], noise[few])
            gains *= j[:, None] < np.arange(len(lines))
            price = 8 + 2 * np.log(len(lines) ** 3 / 6)
            for pair, k in np.argwhere((gains > 0.6 * price) & (gains > gains.max() / 2))[:4]:
                yield Candidate((lines[i[pair]], lines[j[pair]], lines[k]), price)

    def quadratic(
        self, ranking: Sequence[int], score: Array, noise: Array
    ) -> tuple[Family, list[Expansion]] | None:
        """All products of lines, if many are at work, and the two directions that bend most.

        The directions are Li's (1992) principal Hessian directions.
        """
        lines = self._lines(ranking, _MOST_QUADRATIC_COLUMNS)[: int(np.sqrt(len(score) / 2))]
        if len(lines) < 3:
            return None
        block = self.dictionary.centred(_alone(lines))
        gains = np.sort(product_gains(block, block, score, noise)[np.triu_indices(len(lines), 1)])
        # A product or two can enter alone.
        if not (_beyond_chance(np.minimum(gains[:-2], 12), 4.0) and self._is_new("quadratic")):
            return None
        spreads, axes = np.linalg.eigh((block @ block.T).astype(float))
        whitening = axes / np.sqrt(np.maximum(spreads, 1e-3 * spreads[-1]))
        bends, directions = np.linalg.eigh(whitening.T @ (block * score) @ block.T @ whitening)
        strongest = (whitening @ directions).T[np.argsort(-np.abs(bends))[:2]]
        indexes = [Expansion.weighted(0.0, zip(d, _alone(lines), strict=True)) for d in strongest]
        squares = [(line, line) for line in lines if line not in self.dictionary.switches]
        return Family([*combinations(lines, 2), *squares], scale=0.1), indexes

    def _lines(self, ranking: Sequence[int], count: int) -> list[Curve]:
        lines = {line.column: line for line in self.dictionary.input_lines}
        return [lines[column] for column in ranking if column in lines][:count]

    def _step(self, found: Found) -> Curve:
        return self.dictionary.new_step(found.column, found.position)

    def _splines(self, columns: Iterable[int]) -> Iterator[Family]:
        curves = self.dictionary
        for column in columns:
            if column not in curves.splines and column not in curves.indicators:
                yield Family(_alone(curves.new_spline(column)))

    def _levels(self, score: Array, noise: Array) -> Iterator[Family]:
        for column, indicators in self.dictionary.indicators.items():
            if column not in self._offered:
                gains = _gains(self.dictionary.centred(_alone(indicators)), score, noise)
                if _beyond_chance(gains, 1.5) and self._is_new(column):
                    yield Family(_alone(indicators))

    def _bends(self, score: Array, noise: Array) -> Iterator[Proposal]:
        curves = self.dictionary
        searches = [columns.search(score, noise) for columns in curves.sorted]
        bends = _largest([found for steps, _ in searches for found in steps], _NEW_PER_ROUND)
        steps = [f for f in bends if f.gain > 7.5 + 1.7 * np.log(len(curves.orders))]
        jumps = [f for _, found in searches for f in found if f.column in curves.splines]
        slowest = n_waves(len(score))
        for column in (f.column for f in jumps if f.gain > 12 and self._is_new(("fine", f.column))):
            fine = _alone(curves.new_waves(column, range(slowest - 2, 2 * slowest + 4)))
            if fine and _beyond_chance(_gains(curves.centred(fine), score, noise)):
                yield Family(fine, scale=slowest**3)
        yield from self._splines(found.column for found in steps)
        for found in (*steps, *(found for found in jumps if found.gain > 9)):
            yield Candidate((self._step(found),), 8 + 2 * np.log(len(curves.orders) + 1))

    def _modified_families(self, score: Array, noise: Array) -> Iterator[Family]:
        """Whole families that differ with a held input."""
        curves = self.dictionary
        modified: dict[Hashable, list[Curve]] = {
            "lines": curves.input_lines,
            **{("spline", column): spline[:5] for column, spline in curves.splines.items()},
            **{("levels", column): levels for column, levels in curves.indicators.items()},
        }
        for name, members in modified.items():
            untried = [held for held in curves.held[:8] if (held, name) not in self._offered]
            if not (members and untried):
                continue
            block = curves.centred(_alone(members))
            for held in untried:
                by = curves.values((held,))
                if _beyond_chance(_gains(block, score * by, noise * by**2)):
                    self._offered.add((held, name))
                    yield Family([(held, curve) for curve in members])

    def _corners(
        self, chosen: Sequence[Monomial], score: Array, noise: Array
    ) -> Iterator[Candidate]:
        """Steps that act only on one side of a switch, or within a corner found before."""
        curves = self.dictionary
        switches = [curves.switches[c] for c in curves.held[:2] if c in curves.switches]
        switches += [curve for monomial in chosen for curve in monomial if curve.is_switch]
        single = {id(curve.knots): curve for curve in switches}.values()
        corners: list[Monomial] = [
            m for m in chosen if len(m) == 2 and all(curve.is_switch for curve in m)
        ]
        # Corners that share a column may be the faces of one box.
        for corner, other in permutations(corners[:_MOST_FACES], 2):
            new = [c for c in other if c.column not in (corner[0].column, corner[1].column)]
            if len(new) == 1 and self._is_new((corner, new[0])):
                sides = product(*(curve.sides() for curve in (*corner, *new)))
                yield from (Candidate(box, 10) for box in sides)
        regions = [*corners, *((side,) for c in single for side in c.sides())][:_MOST_REGIONS]
        if not (regions and curves.sorted) or curves.sorted[0].numbers[0] in curves.indexes:
            return
        inside, columns = np.array([curves.values(region) for region in regions]), curves.sorted[0]
        price = 13 + 2 * np.log(len(columns.numbers) * len(regions))
        for found in _largest(columns.search_within(inside, score, noise), 3):
            if found.gain > 0.6 * price:
                step = self._step(found)
                yield from (Candidate((*regions[found.region], s), price) for s in step.sides())
                yield Candidate((step,), price / 2)

    def _products(
        self, chosen: Sequence[Monomial], score: Array, noise: Array
    ) -> Iterator[Candidate]:
        curves = self.dictionary
        levels = [curve for indicators in curves.indicators.values() for curve in indicators]
        simple = [*curves.held, *curves.lines, *levels]
        if len(simple) > _MOST_FACTORS:
            active = {c.column for m in (*chosen, curves.held) for c in m}.union(curves.splines)
            simple = sorted(simple, key=lambda curve: curve.column not in active)[:_MOST_FACTORS]
        compound = [m for m in chosen if len(m) == 2 or (len(m) == 1 and m[0].is_switch)]
        factors = _alone(simple) + compound
        if not factors:
            return
        block = curves.centred(factors)
        gains = np.triu(product_gains(block, block, score, noise))
        large = np.flatnonzero(gains > 2)
        for flat in large[np.argsort(-gains.ravel()[large])[:_NEW_PER_ROUND]]:
            i, j = divmod(int(flat), len(factors))
            rivals = len(factors) if i < len(curves.held) or i == j else len(factors) ** 2 / 2
            price = 4 + 2 * np.log(rivals)
            if gains[i, j] > 0.6 * price and len(factors[i] + factors[j]) <= 3:
                for left, right in product(self._forms(factors[i]), self._forms(factors[j])):
                    yield Candidate(left + right, price)
                for k in (i, j):
                    if k < len(simple) and simple[k].column not in curves.indexes:
                        yield Candidate(factors[k], price / 2)

    def _forms(self, monomial: Monomial) -> list[Monomial]:
        if len(monomial) > 1:
            return [monomial]
        return _alone(self.dictionary.switches.get(monomial[0], monomial[0]).sides())

    def _surfaces(self, ranking: Sequence[int], score: Array, noise: Array) -> Iterator[Proposal]:
        """Interactions of any smooth shape, and the corner that may be the simpler account."""
        curves = self.dictionary
        columns = [column for column in ranking if column in curves.orders]
        orders = {column: curves.orders[column] for column in columns[:_MOST_SURFACE_COLUMNS]}
        frequencies = range(1, 3 + n_waves(len(score)) // 3)
        for pair, ranks in interacting(orders, score, noise):
            if self._is_new(frozenset(pair)):
                first, second = (curves.new_waves(column, frequencies) for column in pair)
                yield Family(surface(first, second), scale=4)
                yield from self._splines(pair)
            possible = [np.flatnonzero(curves.can_step[column]) for column in pair]
            if all(map(len, possible)):
                corner = tuple(
                    curves.new_step(column, places[np.abs(places - rank).argmin()])
                    for column, places, rank in zip(pair, possible, ranks, strict=True)
                )
                yield Candidate(corner, 13 + 4 * np.log(len(orders) + 1))
                yield from (Candidate((step,), 2) for step in corner)


def _gains(block: Array, score: Array, noise: Array) -> Array:
    """The chi-square of each row of a centred float32 block."""
    return product_gains(np.ones_like(block[:1]), block, score, noise)
