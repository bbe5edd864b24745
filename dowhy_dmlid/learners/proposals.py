"""What the residuals ask the basis learner to try next.

Gains and prices are chi-squares; a price grows with the number of rivals that chance could have
thrown up.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations, product

import numpy as np

from ..arrays import Array
from .curves import Curve, Monomial
from .dictionary import Dictionary
from .steps import Found
from .tuning import Tuning
from .waves import interacting, n_waves, product_gains, surface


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


@dataclass(frozen=True)
class Search:
    """The model so far. ``score`` is the loss's slope in each row, and ``noise`` its variance."""

    curves: Dictionary
    tuning: Tuning
    chosen: Sequence[Monomial]
    input_gains: Callable[[], Array]
    score: Array
    noise: Array

    @cached_property
    def strongest_lines(self) -> list[Curve]:
        gains = self.input_gains()
        return sorted(self.curves.lines, key=lambda line: -gains[line.column])

    def gains(self, curves: Iterable[Curve], by: Monomial = ()) -> Array:
        """Of each curve, times ``by``."""
        factor = self.curves.values(by) if by else np.ones(len(self.score))
        block = self.curves.centred(_alone(curves))
        return product_gains(factor[None].astype(np.float32), block, self.score, self.noise)


Proposal = Family | Candidate
Proposer = Callable[[Search], Iterable[Proposal]]


def first_proposals(curves: Dictionary, tuning: Tuning) -> Iterator[Proposal]:
    yield from (Candidate((curve,), 0.0) for curve in curves.held)
    yield Family(_alone(curves.lines))
    pairs = [(a, b) for a, b in combinations(curves.held, 2) if a.column != b.column]
    yield Family(pairs[: tuning.most_factors])
    # A count has its line, and in a wide table, steps serve it better than levels do.
    is_wide = 2 * sum(map(len, curves.indicators.values())) > tuning.most_factors
    for column, indicators in curves.indicators.items():
        if not (is_wide and column in curves.orders):
            yield Family(_alone(indicators))


def strong_lines(search: Search) -> Iterator[Proposal]:
    """Unshrunk, unclipped copies of the strongest lines, for a truth with few large slopes."""
    price = 2 + 2 * np.log(len(search.curves.lines) + 1)
    for line in search.strongest_lines[: 2 * search.tuning.new_per_round]:
        yield Candidate((search.curves.raw_lines.get(line.column, line),), price)


def bends(search: Search) -> Iterator[Proposal]:
    """Splines and steps in one column, and faster waves where a spline falls short."""
    curves = search.curves
    if curves.sorted is None:
        return
    steps, jumps = curves.sorted.search(search.score, search.noise)
    steps = _largest(steps, search.tuning.new_per_round, 7.5 + 1.7 * np.log(len(curves.orders)))
    jumps, slowest = [f for f in jumps if f.column in curves.splines], n_waves(len(search.score))
    for column in (f.column for f in jumps if f.gain > 12 and curves.is_new(("fine", f.column))):
        fine = curves.new_waves(column, range(slowest - 2, 2 * slowest + 4))
        if fine and _beyond_chance(search.gains(fine)):
            yield Family(_alone(fine), scale=slowest**3)
    yield from _splines(curves, (found.column for found in steps))
    for found in (*steps, *(found for found in jumps if found.gain > 9)):
        step = curves.new_step(found.column, found.position)
        yield Candidate((step,), 8 + 2 * np.log(len(curves.orders) + 1))


def modifiers(search: Search) -> Iterator[Proposal]:
    """Whole families that differ with a held input."""
    curves = search.curves
    modified: dict[Hashable, list[Curve]] = {
        "lines": curves.lines,
        **{("spline", column): spline[:5] for column, spline in curves.splines.items()},
        **{("levels", column): found for column, found in curves.indicators.items()},
    }
    for held, (name, members) in product(curves.held[:8], modified.items()):
        is_due = members and (held, name) not in curves.offered
        if is_due and _beyond_chance(search.gains(members, (held,)), 4.0):
            curves.offered.add((held, name))
            yield Family([(held, curve) for curve in members])


def corners(search: Search) -> Iterator[Proposal]:
    """Steps that act only on one side of a switch, or within a corner found before."""
    curves = search.curves
    switches = [curves.switches[c] for c in curves.held[:2] if c in curves.switches]
    switches += [curve for monomial in search.chosen for curve in monomial if curve.is_switch]
    single = {id(curve.knots): curve for curve in switches}.values()
    pairs: list[Monomial] = [m for m in search.chosen if len(m) == sum(c.is_switch for c in m) == 2]
    # Corners that share a column may be the faces of one box.
    for corner, other in permutations(pairs[:5], 2):
        new = [c for c in other if c.column not in (corner[0].column, corner[1].column)]
        if len(new) == 1 and curves.is_new((corner, new[0])):
            sides = product(*(curve.sides() for curve in (*corner, *new)))
            yield from (Candidate(box, 10) for box in sides)
    regions = [*pairs, *((side,) for c in single for side in c.sides())]
    if (regions := regions[: search.tuning.new_per_round]) and curves.sorted is not None:
        inside = np.array([curves.values(region) for region in regions])
        price = 13 + 2 * np.log(len(curves.orders) * len(regions))
        within = curves.sorted.search_within(inside, search.score, search.noise)
        for found in _largest(within, 3, 0.6 * price):
            step = curves.new_step(found.column, found.position)
            yield from (Candidate((*regions[found.region], s), price) for s in step.sides())
            yield Candidate((step,), price / 2)


def products(search: Search) -> Iterator[Proposal]:
    """Of two lines or levels, or of one with a term that the model has already."""
    curves, most = search.curves, search.tuning.most_factors
    simple = [*curves.held, *curves.lines, *(c for cs in curves.indicators.values() for c in cs)]
    if len(simple) > most:
        gains = search.input_gains()
        simple = sorted(simple, key=lambda c: (c not in curves.held, -gains[c.column]))[:most]
    compound = [m for m in search.chosen if len(m) == 2 or (len(m) == 1 and m[0].is_switch)]
    if not (factors := _alone(simple) + compound):
        return
    block = curves.centred(factors)
    gains = np.triu(product_gains(block, block, search.score, search.noise))
    large = np.flatnonzero(gains > 2)
    for flat in large[np.argsort(-gains.ravel()[large])[: search.tuning.new_per_round]]:
        i, j = divmod(int(flat), len(factors))
        rivals = len(factors) if i < len(curves.held) or i == j else len(factors) ** 2 / 2
        price = 4 + 2 * np.log(rivals)
        if gains[i, j] > 0.6 * price and len(factors[i] + factors[j]) <= 3:
            for left, right in product(curves.forms(factors[i]), curves.forms(factors[j])):
                yield Candidate(left + right, price)
            yield from (Candidate(factors[k], price / 2) for k in (i, j) if k < len(simple))


def surfaces(search: Search) -> Iterator[Proposal]:
    """Interactions of any smooth shape, and the corner that may be the simpler account."""
    curves, most = search.curves, 2 * search.tuning.most_joined_inputs
    columns = [line.column for line in search.strongest_lines if line.column in curves.orders]
    orders = {column: curves.orders[column] for column in columns[:most]}
    frequencies = range(1, 3 + n_waves(len(search.score)) // 3)
    for pair, ranks in interacting(orders, search.score, search.noise):
        if curves.is_new(frozenset(pair)):
            yield Family(surface(*(curves.new_waves(c, frequencies) for c in pair)), scale=4)
            yield from _splines(curves, pair)
        possible = [np.flatnonzero(curves.can_step[column]) for column in pair]
        if all(map(len, possible)):
            corner = tuple(
                curves.new_step(column, places[np.abs(places - rank).argmin()])
                for column, places, rank in zip(pair, possible, ranks, strict=True)
            )
            yield Candidate(corner, 13 + 4 * np.log(len(orders) + 1))
            yield from (Candidate((step,), 2) for step in corner)


def cubics(search: Search) -> Iterator[Proposal]:
    """Products of three lines, no two of which need act together."""
    lines = search.strongest_lines[: search.tuning.new_per_round]
    if len(lines) >= 3 and search.curves.is_new("cubic"):
        few = slice(None, None, 1 + len(search.score) // 4000)
        block = np.ascontiguousarray(search.curves.centred(_alone(lines))[:, few])
        i, j = np.triu_indices(len(lines), 1)
        gains = product_gains(block[i] * block[j], block, search.score[few], search.noise[few])
        gains *= j[:, None] < np.arange(len(lines))
        price = 8 + 2 * np.log(len(lines) ** 3 / 6)
        for pair, k in np.argwhere((gains > 0.6 * price) & (gains > gains.max() / 2))[:4]:
            yield Candidate((lines[i[pair]], lines[j[pair]], lines[k]), price)


SIMPLE: tuple[Proposer, ...] = bends, modifiers, corners, products
JOINT: tuple[Proposer, ...] = surfaces, cubics


def _splines(curves: Dictionary, columns: Iterable[int]) -> Iterator[Family]:
    for column in columns:
        if column not in curves.splines and column not in curves.indicators:
            yield Family(_alone(curves.new_spline(column)))


def _largest(found: Iterable[Found], count: int, least: float) -> list[Found]:
    return sorted((f for f in found if f.gain > least), key=lambda f: -f.gain)[:count]


def _beyond_chance(gains: Array, margin: float = 3.0) -> bool:
    return bool(gains.sum() > gains.size + margin * np.sqrt(2 * gains.size))


def _alone(curves: Iterable[Curve]) -> list[Monomial]:
    return [(curve,) for curve in curves]
