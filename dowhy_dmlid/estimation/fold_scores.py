"""The work on one fold: every term of a formula, on a few rows at a time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from ..learners.base import Array
from ..planning.circuit import Contraction, Leaf, Operation, Reciprocal
from ..planning.plan import Plan
from .chain_rule import Evaluation, Tensors, contract, evaluate
from .sample import Sample
from .term_scores import Cell, Fold, Rows

_MOST_VALUES_AT_ONCE = 4_000_000  # rows × cells


@dataclass(frozen=True, eq=False)
class Request:
    """A plan under one regime. ``shares`` replaces the pooling weights of some free variables."""

    plan: Plan
    regime: Cell
    shares: Mapping[Operation, Array] = field(default_factory=dict)

    def cells(self, leaf: Leaf) -> list[Cell]:
        levels = product(*(range(self.plan.size(index)) for index in leaf.axes))
        return [{**self.regime, **dict(zip(leaf.axes, codes, strict=True))} for codes in levels]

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


@dataclass(frozen=True)
class Piece:
    """What the first pass learned about some test rows."""

    positions: Array
    tally: Tally
    scores: Array | None = None  # finished already, if there is a context
    phi: Tensors | None = None  # kept for the second pass, if small


def first_pass(
    fold: Fold, focus: Array, requests: Sequence[Request]
) -> tuple[dict[Hashable, Any], list[list[Piece]]]:
    """Fit a fold's models and score its test rows. Returns the models, and pieces by request."""
    cells = sum(request.plan.cells(leaf) for request in requests for leaf in request.plan.leaves)
    width = max(cells, *(request.plan.largest_tensor for request in requests))
    chunks = np.array_split(fold.test, 1 + len(fold.test) * width // _MOST_VALUES_AT_ONCE)
    pieces: list[list[Piece]] = [[] for _ in requests]
    for positions in filter(len, chunks):
        rows = Rows(fold, positions, focus[positions])
        mass = fold.sample.mass[positions]
        for request, found in zip(requests, pieces, strict=True):
            conditional, phi, overlap = leaf_scores(rows, request)
            tally = Tally({leaf: mass @ phi[leaf] for leaf in phi}, overlap)
            if request.plan.context:
                scores = _context_scores(rows, request, conditional, phi, tally)
                found.append(Piece(positions, tally, scores=scores))
            else:
                found.append(Piece(positions, tally, phi=phi if len(chunks) == 1 else None))
    return fold.models, pieces


def leaf_scores(rows: Rows, request: Request) -> tuple[Tensors, Tensors, Tensors]:
    """For each leaf: conditional values and phi, as rows × cells, and the sums on overlap."""
    conditional: Tensors = {}
    phi: Tensors = {}
    overlap: Tensors = {}
    for leaf in request.plan.leaves:
        scores = [rows.score(leaf.chain, cell) for cell in request.cells(leaf)]
        if leaf.chain.conditional:
            conditional[leaf] = np.array([score.conditional for score in scores]).T
        phi[leaf] = np.array([score.phi for score in scores]).T
        overlap[leaf] = np.array([score.overlap for score in scores])
    return conditional, phi, overlap


def _context_scores(
    rows: Rows, request: Request, conditional: Tensors, phi: Tensors, tally: Tally
) -> Array:
    sample, n = rows.fold.sample, len(rows.positions)
    mass = sample.mass[rows.positions]

    def floor(denominator: Array) -> Array:
        return np.vectorize(rows.fold.bounds.floor)(np.average(denominator, axis=0, weights=mass))

    evaluation = evaluate(request.plan.circuit, request.inputs(sample, conditional), floor)
    scores = evaluation.result.copy()
    gradients = [evaluation.gradients(cell) for cell in range(scores.shape[1])]
    for (cell, gradient), leaf in product(enumerate(gradients), phi):
        correction = gradient[leaf].reshape(n, -1) * (phi[leaf] - conditional[leaf])
        scores[:, cell] += correction.sum(axis=1)

    tally.add_circuit(evaluation, gradients, mass * rows.focus)
    for operation, bounded in evaluation.bounded.items():
        # A weight of 1/D falls on a share D of the rows.
        weights = evaluation.values[operation].reshape(n, -1)
        sums = np.ones_like(weights), bounded.reshape(n, -1), np.ones_like(weights), weights
        tally.overlap[operation] = np.array([rows.counts @ values for values in sums])
    return scores
