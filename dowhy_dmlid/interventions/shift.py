"""Each unit's own value of a continuous treatment, moved by a constant."""

from __future__ import annotations

from dataclasses import dataclass
from math import isfinite
from numbers import Real

from ..arrays import Array
from ..data.columns import Column
from ..data.sample import Sample
from ..graph.admg import Node
from ..learners.base import Learner, Task
from ..learners.density_ratio import DensityRatioModel, Surprise, fit_shift_ratio, stretch
from .protocol import Movement


@dataclass(frozen=True)
class Shift(Movement):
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

    @property
    def natural(self) -> Shift:
        return Shift(0)

    def moved(self, values: Array) -> Array:
        return values + self.delta

    def then(self, other: Shift) -> Shift:
        return Shift(self.delta + other.delta)

    def inverse(self) -> Shift:
        return Shift(-self.delta)

    def label(self, column: Column) -> str:
        return f"shifted by {self.delta:g}" if self.delta else "as observed"

    def n_ratio_fits(self, sample: Sample, node: Node) -> int:
        """A short shift is also learned from a longer one."""
        spread = 0.8 * float(sample.data(node).std())  # the mean absolute deviation, if normal
        return 1 + (stretch(self.delta, spread, len(sample.folds[0][0])) > 1)

    def fit_ratio(
        self,
        learner: Learner,
        task: Task,
        surprise: Surprise,
        sample: Sample,
        node: Node,
        rows: Array,
    ) -> DensityRatioModel:
        is_short = self.n_ratio_fits(sample, node) > 1
        return fit_shift_ratio(learner, task, surprise, self.delta, is_short)
