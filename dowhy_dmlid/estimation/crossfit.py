"""Cross-fitted row scores for a whole formula.

A row's score is A(M) + sum over terms of dA/dM . (phi - M). Without a context, M is the mean of
each term's phi; with one, it is the term's predicted value given the row's context.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ..graph.admg import Node
from ..learners.base import Array
from ..options import Options
from .chain_rule import evaluate
from .fold_scores import Piece, Request, Tally, first_pass, leaf_scores
from .sample import Sample
from .support import FEWEST_ROWS_IN_A_DENOMINATOR, Overlap, check_support
from .term_scores import Bounds, Fold, OutcomeScale, Rows

_FEWEST_ROWS_FOR_THREADS = 500


@dataclass(frozen=True)
class RowScores:
    """A column for each cell of the result, on the scale of ``OutcomeScale``."""

    values: Array
    overlap: tuple[Overlap, ...]


class CrossFit:
    """One split of the rows, with every model fitted on it so far."""

    def __init__(self, sample: Sample, options: Options, seed: int) -> None:
        self.sample = sample
        self._options, self._seed = options, seed
        self._learners = options.learners()
        self._bounds = Bounds(sample, options.min_propensity)
        self._scales: dict[Node, OutcomeScale] = {}
        self._models: list[dict[Hashable, Any]] = [{} for _ in sample.folds]

    def __getstate__(self) -> dict[str, Any]:
        """Models are not copied or pickled: the seed fits the same ones again."""
        return vars(self) | {"_models": [{} for _ in self._models]}

    def scale(self, outcome: Node) -> OutcomeScale:
        if outcome not in self._scales:
            self._scales[outcome] = OutcomeScale.of(self.sample.table[outcome], self.sample)
        return self._scales[outcome]

    def scores(self, requests: Sequence[Request], focus: Array) -> list[RowScores]:
        """``focus`` marks the rows that the question is about; the others only train models."""
        outcomes = {request.plan.goal.mean_of for request in requests} - {None}
        scales = {outcome: self.scale(outcome) for outcome in outcomes}
        folds = [
            Fold(self.sample, *rows, self._learners, scales, self._bounds, self._seed + k, models)
            for k, (rows, models) in enumerate(zip(self.sample.folds, self._models, strict=True))
        ]
        pieces: list[list[tuple[Fold, Piece]]] = [[] for _ in requests]
        for fold, (models, by_request) in zip(
            folds, self._run(folds, requests, focus), strict=True
        ):
            fold.models.update(models)  # a worker process fitted its own copies
            for collected, found in zip(pieces, by_request, strict=True):
                collected += [(fold, piece) for piece in found]
        return [self._finish(*pair, focus) for pair in zip(requests, pieces, strict=True)]

    def _run(self, folds: Sequence[Fold], requests: Sequence[Request], focus: Array) -> list[Any]:
        n_jobs = self._options.n_jobs
        if n_jobs is None:
            # Users' models may have threads of their own, and small tables are done at once.
            worthwhile = self._options.all_auto and len(focus) >= _FEWEST_ROWS_FOR_THREADS
            n_jobs = -1 if worthwhile else 1
        with _thread_pools().limit(limits=1, user_api="blas"):
            return Parallel(n_jobs, prefer="threads")(
                delayed(first_pass)(fold, focus, requests) for fold in folds
            )

    def _finish(
        self, request: Request, pieces: Sequence[tuple[Fold, Piece]], focus: Array
    ) -> RowScores:
        plan, sample = request.plan, self.sample
        tally = Tally()
        for _, piece in pieces:
            tally.add(piece.tally)
        values = np.empty((len(focus), prod(map(plan.size, plan.circuit[-1].axes))))
        if plan.context:
            for _, piece in pieces:
                values[piece.positions] = piece.scores
        else:
            self._second_pass(request, pieces, tally, float(sample.mass @ focus), values)
        return RowScores(values, tuple(check_support(sample, focus, request, tally)))

    def _second_pass(
        self,
        request: Request,
        pieces: Sequence[tuple[Fold, Piece]],
        tally: Tally,
        share: float,
        values: Array,
    ) -> None:
        """With the terms' means known, apply the chain rule to each row."""
        plan, sample = request.plan, self.sample
        means = {leaf: tally.means[leaf][None] for leaf in tally.means}
        least = FEWEST_ROWS_IN_A_DENOMINATOR / sample.n_rows
        evaluation = evaluate(plan.circuit, request.inputs(sample, means), lambda _: least)
        gradients = [evaluation.gradients(cell) for cell in range(values.shape[1])]
        tally.add_circuit(evaluation, gradients, np.array([share]))
        slopes = {leaf: np.stack([g[leaf].ravel() for g in gradients], axis=1) for leaf in means}
        for fold, piece in pieces:
            phi = piece.phi or leaf_scores(Rows(fold, piece.positions), request)[1]
            corrections = ((phi[leaf] - means[leaf]) @ slopes[leaf] for leaf in means)
            values[piece.positions] = evaluation.result + sum(corrections)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
