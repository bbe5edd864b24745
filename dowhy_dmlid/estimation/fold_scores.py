"""The work on one fold: every term of a formula, on a few rows at a time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from ..graph.admg import Node
from ..learners.base import CHUNK, Array
from ..planning.circuit import Contraction, Leaf, Operation, Reciprocal
from ..planning.plan import Plan
from .chain_rule import Evaluation, Tensors, contract, evaluate
from .fold import Fold, Models, Shared
from .sample import Sample
from .term_scores import Rows
from .values import CENTRAL, Cell, Dose, Drawn
from .weights import weights_of

_MOST_VALUES_AT_ONCE = 4_000_000  # rows × cells


@dataclass(frozen=True, eq=False)
class Request:
    """A plan under one regime. The rows in ``focus`` get its scores; others only train models.

    Faults matter by their share of the ``population``, which holds the focus.
    ``shares`` and ``draws`` replace the way in which some free variables are pooled.
    """

    plan: Plan
    regime: Cell
    focus: Array
    population: Array
    score: str = "dml"
    shares: Mapping[Operation, Array] = field(default_factory=dict)
    draws: Mapping[Node, Drawn] = field(default_factory=dict)

    @property
    def key(self) -> Hashable:
        """Requests with one key need the same models."""
        regime = (Dose if isinstance(v, Dose) else v for v in self.regime.values())
        return self.plan, *regime, self.score, *self.draws.items()

    @property
    def dose(self) -> Dose | None:
        moves = (m for leaf in self.plan.leaves for step in leaf.chain.steps for m in step.moves)
        values = (self.regime.get(move.index) for move in moves)
        return next((value for value in values if isinstance(value, Dose)), None)

    def without_rows(self) -> Request:
        return replace(self, focus=np.zeros(0), population=np.zeros(0))

    def cells(self, leaf: Leaf) -> list[Cell]:
        fixed = {**self.regime, **{node: self.draws.get(node, CENTRAL) for node in leaf.drawn}}
        levels = product(*(range(self.plan.size(index)) for index in leaf.axes))
        return [{**fixed, **dict(zip(leaf.axes, codes, strict=True))} for codes in levels]

    def inputs(self, sample: Sample, terms: Tensors) -> Tensors:
        """The circuit's inputs, from each leaf's values as rows × cells."""
        n = len(next(iter(terms.values())))
        inputs = {
            leaf: values.reshape(n, *map(self.plan.size, leaf.axes))
            for leaf, values in terms.items()
        }
        for pool in self.plan.pools:
            shares = self.shares[pool] if pool in self.shares else sample.shares(pool.axes)
            inputs[pool] = np.broadcast_to(shares, (n, *shares.shape))
        return inputs


@dataclass
class Tally:
    """Sums over rows, for each cell of an operation."""

    means: Tensors = field(default_factory=dict)  # of leaves' phi, and of denominators
    overlap: Tensors = field(default_factory=dict)
    importance: Tensors = field(default_factory=dict)  # how much the result depends on the cell

    def add(self, other: Tally) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            for operation, values in theirs.items():
                mine[operation] = mine.get(operation, 0) + values

    def add_circuit(
        self, evaluation: Evaluation, gradients: Sequence[Tensors], mass: Array
    ) -> None:
        def total(values: Array) -> Array:
            return mass @ values.reshape(len(mass), -1)

        def size(operation: Operation) -> Array:
            return np.max([np.abs(gradient[operation]) for gradient in gradients], axis=0)

        for operation in evaluation.circuit:
            if isinstance(operation, Leaf):
                self.importance[operation] = total(size(operation))
            elif isinstance(operation, Contraction) and isinstance(
                operation.sources[-1], Reciprocal
            ):
                reciprocal = operation.sources[-1]
                of_ratio = contract([size(operation)], [operation.axes], reciprocal.axes)
                self.importance[reciprocal] = total(of_ratio)
                self.means[reciprocal] = total(evaluation.values[reciprocal.source])


@dataclass
class Terms:
    """Each leaf's conditional values, phi and allowances as rows × cells, and sums on overlap."""

    conditional: Tensors = field(default_factory=dict)
    phi: Tensors = field(default_factory=dict)
    doubts: Tensors = field(default_factory=dict)  # only where there are any
    overlap: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class Piece:
    """What the first pass learned about some test rows."""

    fold: Fold
    positions: Array
    tally: Tally
    finished: tuple[Array, ...] = ()  # scores and allowances, if there is a context
    terms: Terms | None = None  # kept for the second pass, if small


def fit_models(
    shared: Shared,
    number: int,
    known: Models,
    requests: Sequence[Request],
    role: str,
    threads: int | None,
) -> Models:
    """Fit a fold's regressions or its weights, by asking them about no rows."""
    fold = Fold(shared, number, dict(known), threads)
    rows = Rows(fold, fold.train[:0])
    for request in requests:
        for leaf in request.plan.leaves:
            for cell in request.cells(leaf):
                if role == "regression" and request.score != "ipw":
                    rows.score(leaf.chain, cell, "regression")
                elif role == "propensity" and request.score in ("dml", "ipw"):
                    list(weights_of(rows, leaf.chain, cell))
    return {key: model for key, model in fold.models.items() if key not in known}


def chunks_of(fold: Fold, requests: Sequence[Request]) -> list[Array]:
    """The fold's test rows, a few at a time. Each chunk is a fair sample, as its averages need."""
    cells = sum(request.plan.cells(leaf) for request in requests for leaf in request.plan.leaves)
    width = max(cells, *(request.plan.largest_tensor for request in requests))
    size = max(1, min(_MOST_VALUES_AT_ONCE // width, CHUNK))
    count = -(-len(fold.test) // size)
    return [fold.test[start::count] for start in range(count)]


def first_pass(fold: Fold, requests: Sequence[Request]) -> list[list[Piece]]:
    """Score a fold's test rows. Returns the pieces of each request."""
    pieces: list[list[Piece]] = [[] for _ in requests]
    for positions in chunks_of(fold, requests):
        rows, mass = Rows(fold, positions), fold.sample.mass[positions]
        for request, found in zip(requests, pieces, strict=True):
            terms = leaf_scores(rows, request)
            tally = Tally({leaf: mass @ phi for leaf, phi in terms.phi.items()}, terms.overlap)
            if request.plan.context:
                finished = _context_scores(rows, request, terms, tally)
                found.append(Piece(fold, positions, tally, finished))
            else:
                width = sum(phi.shape[1] for phi in terms.phi.values())
                is_small = width * len(fold.test) <= _MOST_VALUES_AT_ONCE
                found.append(Piece(fold, positions, tally, terms=terms if is_small else None))
    return pieces


def leaf_scores(rows: Rows, request: Request) -> Terms:
    terms, n = Terms(), len(rows.positions)
    counts = rows.fold.sample.counts[rows.positions] * request.focus[rows.positions]
    for leaf in request.plan.leaves:
        cells = request.cells(leaf)
        conditional, phi, doubts = np.empty((3, len(cells), n))
        overlap = np.zeros((len(cells), len(leaf.chain.steps), 6))
        for k, cell in enumerate(cells):
            score = rows.score(leaf.chain, cell, request.score)
            conditional[k], phi[k], doubts[k] = score.conditional, score.phi, score.doubt
            for step, weight in enumerate(score.weights, len(overlap[k]) - len(score.weights)):
                if weight.step.sets:
                    arriving, weighted = counts * weight.arriving, counts * weight.values
                    bounded = (arriving * weight.bounded).sum()
                    sums = arriving.sum(), bounded, weighted.sum(), weighted @ weight.values
                    lost = (weight.arrived - weight.values) * (request.dose is None)
                    overlap[k, step] = *sums, counts @ lost, counts @ lost**2
        terms.phi[leaf], terms.overlap[leaf] = phi.T.copy(), overlap
        if leaf.chain.context:
            terms.conditional[leaf] = conditional.T.copy()
        if doubts.any():
            terms.doubts[leaf] = doubts.T.copy()
    return terms


def _context_scores(
    rows: Rows, request: Request, terms: Terms, tally: Tally
) -> tuple[Array, Array]:
    sample, n = rows.fold.sample, len(rows.positions)
    mass, focus = sample.mass[rows.positions], request.focus[rows.positions]

    def floor(denominator: Array) -> Array:
        return rows.fold.shared.bounds.floor(np.average(denominator, axis=0, weights=mass))

    evaluation = evaluate(request.plan.circuit, request.inputs(sample, terms.conditional), floor)
    scores = evaluation.result.copy()
    doubts = np.zeros_like(scores)
    gradients = [evaluation.gradients(cell) for cell in range(scores.shape[1])]
    for (cell, gradient), leaf in product(enumerate(gradients), terms.phi):
        slopes = gradient[leaf].reshape(n, -1)
        scores[:, cell] += (slopes * (terms.phi[leaf] - terms.conditional[leaf])).sum(axis=1)
        if leaf in terms.doubts:
            doubts[:, cell] += (np.abs(slopes) * terms.doubts[leaf]).sum(axis=1)

    tally.add_circuit(evaluation, gradients, mass * focus)
    counts = sample.counts[rows.positions] * focus
    for operation, bounded in evaluation.bounded.items():
        # A weight of 1/D falls on a share D of the rows.
        weights = evaluation.values[operation].reshape(n, -1)
        sums = np.ones_like(weights), bounded.reshape(n, -1), np.ones_like(weights), weights
        tally.overlap[operation] = np.pad([counts @ values for values in sums], ((0, 2), (0, 0)))
    return scores, doubts
