"""Cross-fitted row scores for a whole formula.

A row's score is A(M) + sum over terms of dA/dM . (phi - M). Without a context, M is the mean of
each term's phi; with one, it is the term's predicted value given the row's context.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeVar

import numpy as np

from ..graph.admg import Node
from ..learners.base import Array
from ..options import Options
from .chain_rule import evaluate
from .dispatch import fit_all, map_here, n_workers
from .doses import DoseSmoother, dose_parts
from .fold import Fold, Models, Shared
from .fold_scores import Piece, Request, Tally, first_pass, fit_models, leaf_scores
from .sample import Sample
from .scales import Bounds, OutcomeScale
from .support import FEWEST_ROWS_IN_A_DENOMINATOR, Overlap, check_support
from .term_scores import Rows

T = TypeVar("T")
_FEW_ROWS = 500
_FEWEST_ROWS_TO_SCORE_IN_THREADS = 20_000


@dataclass(frozen=True)
class RowScores:
    """A column for each cell of the result, on the scale of ``OutcomeScale``."""

    values: Array
    doubts: Array  # allowances for extrapolation
    overlap: tuple[Overlap, ...]


class CrossFit:
    """One split of the rows, with every model fitted on it so far. It reads only ``nodes``."""

    def __init__(
        self,
        sample: Sample,
        nodes: Collection[Node],
        outcomes: Collection[Node],
        options: Options,
        seed: int,
    ) -> None:
        self.nodes = tuple(nodes)
        table = {node: sample.table[node] for node in nodes}
        self.sample = sample = replace(sample, table=table, seed=seed)
        scales = {y: OutcomeScale.of(table[y], sample) for y in outcomes}
        bounds = Bounds(sample, options.min_propensity)
        self.shared = Shared(sample, options.learners(), scales, bounds)
        self._n_jobs = options.n_jobs
        self._forget()

    def _forget(self) -> None:
        self.folds = [Fold(self.shared, k, {}) for k in range(len(self.sample.folds))]
        self._fitted: set[Hashable] = set()
        self._smoothers: dict[Hashable, list[DoseSmoother]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Models are not copied or pickled: the seed fits the same ones again."""
        return vars(self) | dict.fromkeys(["folds", "_fitted", "_smoothers"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def scores(self, requests: Sequence[Request]) -> list[RowScores]:
        self.fit(requests)
        by_fold = self.map_folds(first_pass, requests) if requests else []
        return [
            self._finish(request, [piece for pieces in by_fold for piece in pieces[k]])
            for k, request in enumerate(requests)
        ]

    def fit(self, requests: Sequence[Request]) -> None:
        """Fit what is missing. A fold's regressions and its weights do not wait for each other."""
        new = [r.without_rows() for r in requests if r.key not in self._fitted]
        n_rows = len(self.sample.source)
        n_jobs = n_workers(self._n_jobs, worthwhile=n_rows >= _FEW_ROWS)
        if not new or (n_jobs == 1 and n_rows < _FEW_ROWS):
            return  # a small table's models are fitted as the scores ask for them
        tasks = [
            (fold.number, fold.models, new, role)
            for fold in self.folds
            for role in ("regression", "propensity")
        ]
        fitted: list[Models] = fit_all(fit_models, self.shared, tasks, n_jobs)
        for (number, *_), models in zip(tasks, fitted, strict=True):
            self.folds[number].models.update(models)
        self._fitted.update(request.key for request in new)

    def map_folds(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        large = len(self.sample.source) >= _FEWEST_ROWS_TO_SCORE_IN_THREADS
        n_jobs = n_workers(self._n_jobs, worthwhile=True) if large else 1
        return map_here(function, [(fold, *arguments) for fold in self.folds], n_jobs)

    def _finish(self, request: Request, pieces: Sequence[Piece]) -> RowScores:
        plan, sample = request.plan, self.sample
        tally = Tally()
        for piece in pieces:
            tally.add(piece.tally)
        values, doubts = np.zeros((2, len(sample.source), prod(map(plan.size, plan.axes))))
        if plan.context:
            for piece in pieces:
                values[piece.positions], doubts[piece.positions] = piece.finished
        else:
            self._second_pass(request, pieces, tally, values, doubts)
        overlap = tuple(check_support(sample, request, tally))
        if request.dose is not None and request.score == "dml":
            for k, smoother in enumerate(self.smoothers(request)):
                weights = smoother.weights(request.dose.value)
                values[:, k] += smoother.correction(request.dose.value, weights)
            size = (sample.counts @ weights) ** 2 / (sample.counts @ weights**2)
            overlap = tuple(replace(record, effective_size=size) for record in overlap)
        return RowScores(values, doubts, overlap)

    def smoothers(self, request: Request) -> list[DoseSmoother]:
        """For each cell of a dose's one term."""
        if request.plan not in self._smoothers:
            (node,) = request.plan.goal.treatments
            self._smoothers[request.plan] = [
                DoseSmoother(self.sample, node, parts)
                for parts in zip(*self.map_folds(dose_parts, request), strict=True)
            ]
        return self._smoothers[request.plan]

    def _second_pass(
        self, request: Request, pieces: Sequence[Piece], tally: Tally, values: Array, doubts: Array
    ) -> None:
        """With the terms' means known, apply the chain rule to each row."""
        plan, sample = request.plan, self.sample
        means = {leaf: tally.means[leaf][None] for leaf in tally.means}
        least = FEWEST_ROWS_IN_A_DENOMINATOR / sample.n_rows
        evaluation = evaluate(plan.circuit, request.inputs(sample, means), lambda _: least)
        gradients = [evaluation.gradients(cell) for cell in range(values.shape[1])]
        tally.add_circuit(evaluation, gradients, np.array([sample.mass @ request.focus]))
        slopes = {leaf: np.stack([g[leaf].ravel() for g in gradients], axis=1) for leaf in means}
        for piece in pieces:
            terms = piece.terms or leaf_scores(Rows(piece.fold, piece.positions), request)
            corrections = ((terms.phi[leaf] - means[leaf]) @ slopes[leaf] for leaf in means)
            values[piece.positions] = evaluation.result + sum(corrections)
            for leaf, doubt in terms.doubts.items():
                doubts[piece.positions] += doubt @ np.abs(slopes[leaf])
