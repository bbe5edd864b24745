"""All that the engine asks of an intervention."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ..arrays import Array
from ..data.columns import Column
from ..data.marginal import Marginal
from ..data.sample import Sample
from ..data.table import Table
from ..graph.admg import Node, listing
from ..identification.formula import Index, node_of
from ..identification.query import Query
from ..learners.base import Learner, Task
from ..learners.density_ratio import DensityRatioModel, Surprise, fit_density_ratio
from ..planning.plan import Goal


@dataclass(frozen=True)
class Residuals:
    """The step of a term that sets a continuous treatment, on all the rows."""

    sample: Sample
    node: Node
    weights: Array
    values: Array
    average: Callable[[Intervention], float]  # of the step's regression, under any intervention
    memory: dict[Hashable, Any]  # shared by the interventions that read this same regression


class Intervention(ABC):
    """A frozen value: equal interventions share their models. Only two methods are required.

    The column's type decides how a step weights its rows. With levels, the Riesz weight is
    1{row took ``values``} / propensity. Without, it is a density ratio, which the methods from
    ``ratio_variant`` on describe. Their defaults suit a value that ignores the row's own.
    """

    is_level: ClassVar[bool] = False  # some rows were seen under it: "the treated" has a meaning
    is_smoothed: ClassVar[bool] = False  # no row takes it exactly, so its weight is a kernel

    @abstractmethod
    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array | int:
        """Where it puts the sample's ``rows``: level codes, or numbers if there are no levels."""

    @abstractmethod
    def label(self, column: Column) -> object:
        """Its entry in the index of a table: a level, a number, or words."""

    def describe(self, column: Column) -> str:
        return f"{column.name} {self.label(column)}"

    def acts_on(self, goal: Goal, node: Node, query: Query) -> bool:
        """If no intervention of a regime acts, each row's own outcome is its score."""
        return True

    def condition(self, goal: Goal, node: Node, query: Query) -> Goal:
        """The goal, with whatever it asks of the graph beyond what a constant does."""
        return goal

    def displacement(self, mean: float) -> float:
        """How far it moves the average of a continuous treatment, for the unadjusted effect."""
        return 0.0

    @property
    def ratio_variant(self) -> Hashable:
        """Interventions with one variant share a fitted density ratio."""
        return None

    def n_ratio_fits(self, sample: Sample, node: Node) -> int:
        return 1

    def fit_ratio(
        self, learner: Learner, task: Task, surprise: Surprise, sample: Sample, node: Node
    ) -> DensityRatioModel:
        """The density of the column's marginal law over its density given the task's inputs."""
        drawn = sample.marginal(node).drawn(1, 1)[: len(task.target)]
        return fit_density_ratio(learner, task, surprise, drawn)

    def tilt(self, marginal: Marginal, at: Array) -> Array | float:
        """A known factor on the fitted ratio."""
        return 1.0

    def following(self, previous: Intervention | None, here: Intervention | None) -> Intervention:
        """Itself, for rows that show the variable as ``previous`` left it, now held at ``here``."""
        return self

    def origin(self, here: Intervention | None) -> Intervention | None:
        """Where a value that it puts at ``here`` came from. None is the row's own value."""
        return here

    def smoothed(self, residuals: Residuals) -> tuple[Array, float]:
        """The step's final weights, and a constant to add to every score."""
        return residuals.weights, 0.0


Regime = Mapping[Node, Intervention]  # also any inputs that are held instead of read from the rows
Cell = Mapping[Index, Intervention]  # a value for each index of a term


def follows(sample: Sample, regime: Regime, rows: Array | slice = slice(None)) -> Array:
    """Which rows were seen to take the regime's values, of the variables that have levels."""
    found = sample.source[rows] >= 0
    for node, value in regime.items():
        if sample.table[node].levels:
            found &= sample.data(node, rows) == value.values(sample, node, rows)
    return found


def describe(table: Table, cell: Cell) -> str:
    return listing(value.describe(table[node_of(index)]) for index, value in cell.items())
