"""Units like the rows of another table.

A classifier of that table against the data gives each row its odds. They are then calibrated, so
that the weighted rows match the table exactly in splines and products of its columns. A table too
small to teach a classifier thus gets the regression of the scores on that basis.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..arrays import Array
from ..data.columns import Column
from ..data.sample import Sample
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import listing
from ..inference.influence import Influence
from ..inference.projection import inverse_gram
from ..learners.auto import AutoLearner
from ..learners.base import Task
from ..planning.variables import Kind
from .population import Population, Propensity, Weighting

_MOST_SATURATED_CELLS = 64
_MOST_INDICATORS = 300
_FEWEST_ROWS_TO_CLASSIFY = 100
_MOST_ROWS_TO_COMPARE = 3000
_MOST_OUTSIDE = 0.02  # of the target's rows


@dataclass(frozen=True, eq=False)
class _Calibrated(Weighting):
    odds: Array
    basis: Array
    inverse: Array
    targets: Array  # the basis on the target's rows

    def influence(self, everyone: Influence, plug_in: Array) -> Influence:
        found, units = everyone.times(self.rows), everyone.units
        mass = units.mass * self.odds
        slopes = self.inverse @ (self.basis * mass[:, None]).T @ everyone.scores
        leverage = (
            np.einsum("ij,ij->i", self.basis @ self.inverse, self.basis) * mass / units.counts
        )
        residuals = everyone.scores - self.basis @ slopes
        if units.clusters is not None:
            leverage = np.bincount(units.clusters, leverage * units.counts)[units.clusters]
            if leverage[self.rows > 0.1].max() > 0.5:  # the basis would fit whole clusters' noise
                residuals, leverage = everyone.scores - found.value, 0 * leverage
        noise = residuals * (self.rows / np.maximum(1 - leverage, 0.1))[:, None]
        # The target's rows are a sample too.
        gaps = (self.targets - self.targets.mean(axis=0)) @ slopes
        outside = gaps.T @ gaps / max(len(gaps) * (len(gaps) - 1), 1)
        scores = found.value + noise - units.mass @ noise
        return replace(found, scores=scores, presence=np.ones(len(scores)), outside=outside)


@dataclass(frozen=True, eq=False)
class TargetTable(Population):
    columns: Sequence[Column] = ()
    target: Sequence[Array] = ()  # as the columns' ``data``, but a count as its number

    @classmethod
    def of(cls, frame: pd.DataFrame, table: Table) -> TargetTable:
        table.require_usable(frame.columns)
        columns = [table[name] for name in frame.columns]
        columns = [c if c.kind is Kind.DISCRETE else c.as_continuous() for c in columns]
        target = [column.encoded_like(frame[column.name]) for column in columns]
        order = np.lexsort(target)  # the order of its rows must not matter
        target = [values[order] for values in target]
        _require_support(columns, target)
        return cls(
            f"units like the {len(frame):,} given rows in {listing(frame.columns)}",
            frozenset(frame.columns),
            _rows_like(columns, target),
            n_own_fits=int(len(frame) >= _FEWEST_ROWS_TO_CLASSIFY),
            columns=columns,
            target=target,
        )

    @property
    def is_learned(self) -> bool:
        return True

    def weighting(self, sample: Sample, propensity: Propensity) -> Weighting:
        seen, mass = [column.data[sample.source] for column in self.columns], sample.units.mass
        both = [np.r_[pair] for pair in zip(seen, self.target, strict=True)]
        odds = self._odds(sample, both) if self.n_own_fits else np.ones(len(sample))
        basis, targets = np.split(
            _flexible_basis(self.columns, both, odds * sample.units.unsigned.mass), [len(sample)]
        )
        wanted = targets.mean(axis=0)
        inverse = inverse_gram(basis, mass * odds, wanted[None])
        return _Calibrated(odds * (basis @ (inverse @ wanted)), odds, basis, inverse, targets)

    def _odds(self, sample: Sample, both: Sequence[Array]) -> Array:
        n, m = len(sample), len(self.target[0])
        weights: Array = np.ones(m)
        columns, counts = both, np.ones(m)
        if any(len(np.unique(values[:n])) > n / 2 for values in both):
            # Where the data has no ties, copies in the target would be learned as spikes.
            rows, copies = np.unique(np.column_stack(self.target), axis=0, return_counts=True)
            weights = 1.0 * copies
            pairs = zip(both, rows.T, strict=True)
            columns, counts = (
                [np.r_[v[:n], t.astype(v.dtype)] for v, t in pairs],
                np.ones(len(rows)),
            )
        task = Task(
            [column.feature(held=False) for column in self.columns],
            columns,
            np.repeat([0, 1], [n, len(counts)]),
            np.r_[sample.units.unsigned.counts, counts],
            np.r_[sample.units.unsigned.weights, weights],
            None,
            sample.seed,
        )
        task = task.take(np.flatnonzero(task.counts))
        chance = AutoLearner().classify(task, 2)([values[:n] for values in both], 1)
        odds = np.clip(chance, 1e-6, 1 - 1 / m) / np.maximum(1 - chance, 1 / m) * np.ones(n)
        return odds / (sample.units.mass @ odds)


def _require_support(columns: Sequence[Column], target: Sequence[Array]) -> None:
    """Within each column's range, and about as near the data as its rows are to each other."""
    points = []
    for column, asked in zip(columns, target, strict=True):
        seen = column.data
        if column.levels:  # one coordinate, on which any two levels lie far apart
            points.append(10.0 * np.r_[seen, asked])
            continue
        slack = 0.1 * np.ptp(seen)
        beyond = np.abs(asked - np.clip(asked, seen.min(), seen.max())) / (slack or 1)
        # A large table's own extremes may pass the data's a little further.
        if np.mean(beyond > 1) > _MOST_OUTSIDE / 4 or beyond.max() > 5:
            raise NotEstimableError(
                f"target_units has {column.name} from {asked.min():.4g} to {asked.max():.4g}, but "
                f"the data only supports {seen.min():.4g} to {seen.max():.4g}. Leave out the rest."
            )
        points.append(np.r_[seen, asked] / (seen.std() or 1))
    data, asked = np.split(np.column_stack(points), [len(columns[0].data)])
    data = np.unique(data, axis=0)
    tree, step = KDTree(data), 1 + len(asked) // _MOST_ROWS_TO_COMPARE
    usual = tree.query(data[:: 1 + len(data) // _MOST_ROWS_TO_COMPARE], k=[2], eps=0.5)[0]
    reach = 2 * np.quantile(usual, 0.995, method="higher") * (not all(c.levels for c in columns))
    outside = tree.query(asked[::step], eps=0.5)[0] > reach
    n_cells = np.prod([float(len(c.levels) or 1) for c in columns])
    if outside.mean() > _MOST_OUTSIDE and n_cells <= len(columns[0].data):
        row = step * int(outside.argmax())
        example = listing(
            f"{c.name}={c.levels[v[row]]!r}" if c.levels else f"{c.name}={v[row]:.4g}"
            for c, v in zip(columns, target, strict=True)
        )
        raise NotEstimableError(
            f"The data has no rows like {outside.mean():.0%} of those in target_units, such as "
            f"{example}. Leave those out."
        )


def _rows_like(columns: Sequence[Column], target: Sequence[Array]) -> Array:
    """The rows within the target's levels and ranges, among which each arm must occur."""
    rows = np.ones(len(columns[0].data), dtype=bool)
    for column, asked in zip(columns, target, strict=True):
        if column.levels:
            rows &= np.isin(column.data, asked)
        else:
            gaps = np.maximum(asked.min() - column.data, column.data - asked.max())
            rows &= gaps <= max(0, np.quantile(gaps, 0.15 ** (1 / len(columns))))
    return rows


def _flexible_basis(columns: Sequence[Column], values: Sequence[Array], mass: Array) -> Array:
    """Cells, splines and products, as many as the first rows, which have ``mass``, can carry."""
    from sklearn.preprocessing import SplineTransformer

    n_rows = mass.sum() ** 2 / (mass @ mass)
    pairs = list(zip(columns, values, strict=True))
    codes = [v for column, v in pairs if 0 < len(column.levels) <= _MOST_INDICATORS]
    if codes and np.prod([code.max() + 1.0 for code in codes]) <= _MOST_SATURATED_CELLS:
        codes = [np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()]
    blocks = [1.0 * (code[:, None] == np.unique(code)) for code in codes]
    simple = list(blocks)
    for both in (v[:, None] for column, v in pairs if not column.levels and np.ptp(v)):
        seen = both[: len(mass), 0]
        places = np.linspace(0.01, 0.99, int(np.clip(n_rows**0.25 / len(columns) ** 0.5, 2, 12)))
        knots = np.unique(np.quantile(seen, places, weights=mass, method="inverted_cdf"))
        knots = knots if len(knots) > 1 else np.array([both.min(), both.max()])
        simple.append((both - seen.mean()) / both.std())
        splines = SplineTransformer(knots=knots[:, None], extrapolation="linear")
        blocks.append(splines.fit_transform(both) if n_rows > 40 * len(columns) else simple[-1])
    pairs_of_blocks = list(combinations(simple, 2))
    if sum(a.shape[1] * b.shape[1] for a, b in pairs_of_blocks) <= n_rows / 50:
        blocks += [(a[:, :, None] * b[:, None, :]).reshape(len(a), -1) for a, b in pairs_of_blocks]
    return np.hstack([np.ones((len(values[0]), 1)), *blocks])
