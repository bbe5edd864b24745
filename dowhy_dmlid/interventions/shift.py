"""Each unit's own value of a continuous treatment, moved by a constant."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real

from ..arrays import Array
from ..data.columns import Column
from ..data.marginal import Marginal
from ..data.sample import Sample
from ..errors import NotEstimableError
from ..graph.admg import Node
from ..identification.query import Query
from ..learners.base import Learner, Task
from ..learners.density_ratio import DensityRatioModel, Surprise, fit_shift_ratio, stretch
from ..planning.plan import Goal
from .protocol import Intervention

_MOST_SHIFTED_OUTSIDE = 0.25


@dataclass(frozen=True)
class Shift(Intervention):
    """Each unit's own treatment, moved by ``delta``. ``Shift(0)`` is the natural course.

    Give it as ``treatment_value``. The treatment must be a quantity with more than two values.

    Examples
    --------
    >>> from dowhy_dmlid import datasets
    >>> example = datasets.dose(n=500)
    >>> moved, seen = example.intervene({"X": Shift(2)}, n=9), example.intervene({}, n=9)
    >>> round(float((moved.X - seen.X).mean()), 6)
    2.0
    """

    delta: float

    def __post_init__(self) -> None:
        delta: object = self.delta
        if not isinstance(delta, Real) or not isfinite(delta):
            raise ValueError(f"A Shift needs a finite number, not {delta!r}.")

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array:
        return sample.data(node, rows) + self.delta

    def label(self, column: Column) -> str:
        return f"shifted by {self.delta:g}" if self.delta else "as observed"

    def acts_on(self, goal: Goal, node: Node, query: Query) -> bool:
        return bool(self.delta) and node in query.graph.ancestors(goal.outcomes)

    def condition(self, goal: Goal, node: Node, query: Query) -> Goal:
        acts = self.acts_on(goal, node, query)
        return replace(goal, shifted=goal.shifted | {node}) if acts else goal

    def displacement(self, mean: float) -> float:
        return self.delta

    @property
    def ratio_variant(self) -> float:
        return self.delta

    def n_ratio_fits(self, sample: Sample, node: Node) -> int:
        """A short shift is also learned from a longer one."""
        spread = 0.8 * float(sample.data(node).std())  # the mean absolute deviation, if normal
        return 1 + (stretch(self.delta, spread, len(sample.folds[0][0])) > 1)

    def fit_ratio(
        self, learner: Learner, task: Task, surprise: Surprise, sample: Sample, node: Node
    ) -> DensityRatioModel:
        is_short = self.n_ratio_fits(sample, node) > 1
        return fit_shift_ratio(learner, task, surprise, self.delta, is_short)

    def following(self, previous: Intervention | None, here: Intervention | None) -> Shift:
        return Shift(_delta(here) + self.delta - _delta(previous))

    def origin(self, here: Intervention | None) -> Shift:
        return Shift(_delta(here) - self.delta)


NATURAL = Shift(0)


def _delta(value: Intervention | None) -> float:
    return value.delta if isinstance(value, Shift) else 0.0


def require_room(column: Column, shift: Shift, marginal: Marginal) -> None:
    outside = marginal.shares @ ~marginal.holds(marginal.values + shift.delta)
    if outside > _MOST_SHIFTED_OUTSIDE:
        low, high = marginal.values[[0, -1]]
        raise NotEstimableError(
            f"Shift({shift.delta:g}) takes {outside:.0%} of the rows out of the range of "
            f"{column.name}, {low:.4g} to {high:.4g}. Choose a smaller shift, or compare "
            "two values."
        )
