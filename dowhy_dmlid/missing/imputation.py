"""Laws for what a hole hides. A draw is a *donor*: a row of the table that has the value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from ..arrays import Array
from ..data.columns import Column
from ..learners.auto import AutoLearner
from ..learners.base import Classifier, Predictor, Task
from ..planning.variables import Kind

_MOST_BINS, _ROWS_PER_BIN = 10, 60  # of predictions, within which residuals are alike
_MOST_MATCHED, _NEIGHBOURS = 4, 16  # inputs and rows, by which a pattern of holes is lent
_MOST_PREDICTORS = 100


@dataclass(frozen=True)
class Levels:
    """A classifier of a discrete column, with a donor for each level."""

    model: Classifier
    donors: Array

    def chances(self, inputs: Sequence[Array], n: int) -> Array:
        """Rows × levels."""
        found = [
            self.model(inputs, k) * np.ones(n) * (row >= 0) for k, row in enumerate(self.donors)
        ]
        return (found / np.maximum(np.sum(found, axis=0), 1e-300)).T

    def drawn(self, inputs: Sequence[Array], rows: Array, places: Array) -> Array:
        """For each of ``rows``, the donor at that quantile of its law."""
        below = self.chances(inputs, rows.max() + 1).cumsum(axis=1)[rows, :-1]
        return self.donors[(places[:, None] > below).sum(axis=1)]


@dataclass(frozen=True)
class Numbers:
    """A regression, and the residuals of rows with a similar prediction."""

    model: Predictor
    edges: Array
    residuals: Sequence[Array]
    values: Array  # sorted
    donors: Array

    def drawn(self, inputs: Sequence[Array], rows: Array, places: Array) -> Array:
        values = (self.model(inputs) * np.ones(rows.max() + 1))[rows]
        bins = np.searchsorted(self.edges, values)
        for k, residuals in enumerate(self.residuals):
            values[bins == k] += residuals[(places[bins == k] * len(residuals)).astype(np.intp)]
        return self.donors[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, values)]


def law_of(column: Column, task: Task, rows: Array, learner: AutoLearner) -> Levels | Numbers:
    """``rows`` are those of the table that the task trains on."""
    if column.kind is Kind.DISCRETE or column.is_label:
        codes, donors = column.data[rows].astype(np.intp), np.full(len(column.levels), -1)
        donors[codes] = rows
        return Levels(learner.classify(task.with_target(codes), max(len(donors), 2)), donors)
    values = column.values_at(rows)
    model = learner.regress(task.with_target(values), probability=False)
    predicted = model(task.columns) * np.ones(len(rows))
    n_bins = int(np.clip(len(rows) // _ROWS_PER_BIN, 1, _MOST_BINS))
    edges = np.unique(np.quantile(predicted, np.arange(1, n_bins) / n_bins, method="lower"))
    edges = edges[edges < predicted.max()]
    bins, grid, residuals = np.searchsorted(edges, predicted), (np.arange(200) + 0.5) / 200, []
    for inside in (bins == k for k in range(len(edges) + 1)):
        errors, mass = (values - predicted)[inside], task.mass[inside]
        some = np.quantile(errors, grid, weights=mass, method="inverted_cdf")
        residuals.append(some - some.mean() + np.average(errors, weights=mass))
    order = np.argsort(values, kind="stable")
    return Numbers(model, edges, residuals, values[order], rows[order])


@dataclass(frozen=True)
class _Scores:
    """A column's normal scores, with a mean of 0 and a variance of 1."""

    knots: Array
    scores: Array

    @classmethod
    def of(cls, values: Array) -> _Scores:
        knots, counts = np.unique(values, return_counts=True)
        scores = ndtri((counts.cumsum() - counts / 2) / len(values))
        scores -= np.average(scores, weights=counts)
        return cls(knots, scores / (np.sqrt(np.average(scores**2, weights=counts)) or 1))

    def __call__(self, values: Array) -> Array:
        return np.interp(values, self.knots, self.scores)


@dataclass(frozen=True)
class Copula:
    """A joint normal law for the scores of many columns, of which any may be missing."""

    scales: Sequence[_Scores]  # of the columns with holes, then of the inputs
    kept: Array  # the inputs that it reads
    precision: Array
    donors: Sequence[Array]  # in the order of their values

    @classmethod
    def of(cls, columns: Sequence[Column], task: Task, rows: Array) -> Copula:
        values = [*(column.data[rows] for column in columns), *task.columns]
        scales, n_own = [_Scores.of(v) for v in values], len(columns)
        scores = np.array([scale(v) for scale, v in zip(scales, values, strict=True)])
        ties = np.abs(scores[n_own:] @ scores[:n_own].T).max(axis=1, initial=0)
        kept = np.sort(np.argsort(-ties, kind="stable")[:_MOST_PREDICTORS])
        chosen = np.r_[:n_own, n_own + kept]
        mass, size = task.mass, len(chosen)
        covariance = (scores[chosen] * mass) @ scores[chosen].T + size / 4 * np.eye(size)
        precision = np.linalg.inv(covariance / (mass.sum() + size / 4))
        donors = [rows[np.argsort(v, kind="stable")] for v in values[:n_own]]
        return cls([scales[k] for k in chosen], kept, precision, donors)

    def drawn(
        self, own: Sequence[Array], inputs: Sequence[Array], holes: Array, noise: Array
    ) -> Array:
        """Rows × columns of donors, of which only those at the ``holes`` mean anything."""
        values = [*own, *(inputs[k] for k in self.kept)]
        scores = np.column_stack([s(v) for s, v in zip(self.scales, values, strict=True)])
        scores[:, : len(own)] *= ~holes
        pulls, drawn = -scores @ self.precision[:, : len(own)], np.zeros(holes.shape)
        counts = holes.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // 4_000_000):
                at = np.nonzero(holes[rows])[1].reshape(-1, count)
                block = self.precision[at[:, :, None], at[:, None, :]]
                shocks = np.linalg.cholesky(block) @ noise[rows, :count, None]
                pull = pulls[rows[:, None], at][..., None]
                drawn[rows[:, None], at] = np.linalg.solve(block, pull + shocks)[..., 0]
        places = np.minimum(ndtr(drawn) * len(self.donors[0]), len(self.donors[0]) - 1).astype(int)
        return np.column_stack([donors[places[:, k]] for k, donors in enumerate(self.donors)])


@dataclass(frozen=True)
class Patterns:
    """Which columns incomplete rows lack, to be lent to complete rows that are like them."""

    holes: Array
    axes: Sequence[tuple[int, _Scores, float]]
    tree: KDTree

    @classmethod
    def of(cls, holes: Array, inputs: Sequence[Array]) -> Patterns:
        scales, centred = [_Scores.of(v) for v in inputs], holes - holes.mean(axis=0)
        centred /= np.maximum(centred.std(axis=0), 1e-9)
        n, width = holes.shape
        signals = [np.sum((s(v) @ centred) ** 2) / n for s, v in zip(scales, inputs, strict=True)]
        lengths = np.sqrt(np.maximum(np.array(signals) - width, 0.1))
        axes = [(k, scales[k], lengths[k]) for k in np.argsort(-lengths)[:_MOST_MATCHED]]
        return cls(holes, axes, KDTree(cls._points(axes, inputs, n, np.random.default_rng(0))))

    @staticmethod
    def _points(
        axes: Sequence[tuple[int, _Scores, float]],
        inputs: Sequence[Array],
        n: int,
        rng: np.random.Generator,
    ) -> Array:
        """The last coordinate breaks ties at random."""
        scores = [scale(inputs[k]) * length for k, scale, length in axes]
        return np.column_stack([*scores, 0.01 * rng.random(n)])

    def lent(self, inputs: Sequence[Array], rows: Array, rng: np.random.Generator) -> Array:
        count = min(_NEIGHBOURS, len(self.holes))
        points = self._points(self.axes, inputs, rows.max() + 1, rng)
        near = self.tree.query(points, k=np.arange(1, count + 1), eps=1)[1]
        return self.holes[near[rows, rng.integers(count, size=len(rows))]]
