"""Rules that read their own treatment: halve it, cap it, move it up a level."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from hashlib import sha256

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.columns import Column
from ..data.sample import Sample
from ..data.table import Table
from ..graph.admg import Node, Nodes, listing
from ..identification.query import Query
from ..learners.base import Learner, Task
from ..learners.density_ratio import DensityRatioModel, Surprise, fit_density_ratio
from ..planning.plan import Goal
from .level import Level
from .protocol import Intervention, Movement, require_within_range
from .rule import AppliedRule, Rule, chosen
from .shift import Shift

_FEWEST_ROWS_AT_A_PILE = 40
_BANDWIDTH = 1.2  # standard deviations, over the fifth root of the rows


@dataclass(frozen=True)
class Rescaling(Movement):
    """A straight line in the own value. It has an inverse, so it works wherever a shift does."""

    factor: float
    offset: float

    @property
    def natural(self) -> Rescaling:
        return Rescaling(1, 0)

    def moved(self, values: Array) -> Array:
        return self.factor * values + self.offset

    def then(self, other: Rescaling) -> Rescaling:
        return Rescaling(self.factor * other.factor, self.offset * other.factor + other.offset)

    def inverse(self) -> Rescaling:
        return Rescaling(1 / self.factor, -self.offset / self.factor)

    def label(self, column: Column) -> str:
        return f"times {self.factor:g}" + f", plus {self.offset:g}" * bool(self.offset)


@dataclass(frozen=True)
class OwnRule(Intervention):
    """Where any other such rule puts each row of a table."""

    targets: Array = field(compare=False)
    by_level: Array = field(compare=False)  # natural levels × rows, of a discrete treatment
    piles: Array = field(compare=False)  # rows that share with others a dose which few have
    digest: bytes
    inputs: tuple[Node, ...]
    reads: Nodes  # the other inputs

    @property
    def natural(self) -> Shift:
        return Shift(0)

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array:
        return self.targets[sample.source[rows]]

    def label(self, column: Column) -> str:
        return f"by a rule on {listing(self.inputs)}"

    def starts_from(self, node: Node) -> Nodes:
        return self.reads | {node}

    def check(self, table: Table, node: Node) -> None:
        if not table[node].levels:
            require_within_range("The rule", table, node, self.targets)

    def acts_on(self, goal: Goal, node: Node, query: Query) -> bool:
        return node in query.graph.ancestors(goal.outcomes)

    def condition(self, goal: Goal, node: Node, query: Query) -> Goal:
        return replace(
            goal,
            keep=goal.keep | self.reads - query.affected,
            shifted=goal.shifted | {node},
            reads=(*goal.reads, (node, self.reads)),
            folded=goal.folded | {node},
        )

    def given(self, natural: Intervention | None) -> Intervention:
        if not isinstance(natural, Level):
            return self
        codes = self.by_level[natural.code]
        if not np.ptp(codes):
            return Level(int(codes[0]))
        return AppliedRule(codes, sha256(codes.tobytes()).digest(), self.inputs, self.reads)

    def stays(self, sample: Sample, node: Node, rows: Array) -> Array:
        return self.values(sample, node, rows) == sample.data(node, rows)

    def fit_ratio(
        self,
        learner: Learner,
        task: Task,
        surprise: Surprise,
        sample: Sample,
        node: Node,
        rows: Array,
    ) -> DensityRatioModel:
        """A pile is a dose for its units: the regression is read there, and corrected nearby."""
        moved = self.values(sample, node, rows)
        if (piled := self.piles[sample.source[rows]]).any():
            width = _BANDWIDTH * surprise.usual_spread / len(rows) ** 0.2
            moved = moved + piled * np.random.default_rng(task.seed).normal(0, width, len(rows))
        return fit_density_ratio(learner, task, surprise, moved, ~self.stays(sample, node, rows))


def applied_to_own(rule: Rule, column: Column, table: Table) -> Intervention:
    """Earlier treatments are read as observed: in a term, that stands for what was assigned."""
    table.require_usable(rule.inputs)
    rows, name, own = table.frame(rule.inputs), column.name, column.data

    def at(values: Array | pd.Index) -> Array:
        other = rows.copy(deep=False)
        other[name] = values
        return chosen(column, rule, other)

    targets, by_level, piles = chosen(column, rule, rows), np.zeros(0), np.zeros(len(rows), bool)
    if column.levels:
        levels = pd.Index(column.original)
        by_level = np.array([at(levels[np.full(len(rows), k)]) for k in range(len(levels))])
    elif len(rule.inputs) == 1 and (line := _as_line(own, targets)) is not None:
        return line
    else:
        values, codes = np.unique(np.r_[targets, own], return_inverse=True)
        sizes = np.bincount(codes[len(own) :], table.units.counts, len(values))
        is_flat = (at(own + 1e-6 * own.std()) == targets) & (targets != own)
        piles = is_flat & (sizes[codes[: len(own)]] < _FEWEST_ROWS_AT_A_PILE)
    if np.array_equal(targets, own) and len(rule.inputs) == 1:
        return Shift(0)
    digest = sha256(targets.tobytes() + by_level.tobytes()).digest()
    return OwnRule(targets, by_level, piles, digest, rule.inputs, frozenset(rule.inputs) - {name})


def _as_line(values: Array, moved: Array) -> Movement | None:
    ends, spread = [values.argmin(), values.argmax()], np.ptp(values)
    factor = float(f"{np.diff(moved[ends])[0] / spread:.7g}")
    offset = float(np.median(moved - factor * values))
    if not factor or np.abs(factor * values + offset - moved).max() > 1e-6 * spread:
        return None
    offset = float(f"{offset:.7g}") * bool(abs(offset) > 1e-6 * spread)
    return Shift(offset) if factor == 1 else Rescaling(factor, offset)
