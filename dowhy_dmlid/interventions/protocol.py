"""All that the engine asks of an intervention."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..data.columns import Column
from ..data.marginal import Marginal
from ..data.sample import Sample
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import NONE, Node, Nodes, listing
from ..identification.formula import Index, Natural, node_of
from ..identification.query import Query
from ..learners.base import Learner, Task
from ..learners.density_ratio import DensityRatioModel, Surprise, fit_density_ratio
from ..planning.plan import Goal

_MOST_MOVED_OUTSIDE = 0.25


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
    """A frozen dataclass: equal interventions share their models.

    A value that ignores the row's own treatment needs only ``values`` and ``label``. If the column
    has levels its Riesz weight is 1{row took ``values``} / propensity, and otherwise a density
    ratio against the column's marginal law. One that moves the row's own value derives from
    ``Movement``.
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

    def check(self, table: Table, node: Node) -> None:
        """Refuse, before any fit, values that the table does not support."""
        return

    def acts_on(self, goal: Goal, node: Node, query: Query) -> bool:
        """If no intervention of a regime acts, each row's own outcome is its score."""
        return True

    def condition(self, goal: Goal, node: Node, query: Query) -> Goal:
        """The goal, with whatever it asks of the graph beyond what a constant does."""
        return goal

    def indexed(self, node: Node) -> dict[Index, Intervention]:
        """What it gives to each index by which a formula can name the treatment."""
        return {node: self} if self.natural is None else {node: self, Natural(node): self.natural}

    def starts_from(self, node: Node) -> Nodes:
        """The variables of a unit on which its value depends."""
        return NONE if self.natural is None else frozenset([node])

    def given(self, natural: Intervention | None) -> Intervention:
        """For the units with this natural level, where a formula runs through those."""
        return self

    @property
    def anchors(self) -> tuple[Intervention, ...]:
        """None, or two with the same true mean. The first's score less the second's is added."""
        return ()

    def displacement(self, mean: float) -> float:
        """How far it moves the average of a continuous treatment, for the unadjusted effect."""
        return 0.0

    @property
    def natural(self) -> Intervention | None:
        """The one of its kind that leaves the treatment alone, if it reads the row's own value."""
        return None

    def n_ratio_fits(self, sample: Sample, node: Node) -> int:
        return 1

    def fit_ratio(
        self,
        learner: Learner,
        task: Task,
        surprise: Surprise,
        sample: Sample,
        node: Node,
        rows: Array,
    ) -> DensityRatioModel:
        """The density of the column's marginal law over its density given the task's inputs."""
        drawn = sample.marginal(node).drawn(1, 1)[: len(task.target)]
        return fit_density_ratio(learner, task, surprise, drawn)

    def stays(self, sample: Sample, node: Node, rows: Array) -> Array | bool:
        """The rows that keep their own weight of 1, which the fitted ratio then leaves out."""
        return False

    def tilt(self, marginal: Marginal, at: Array) -> Array | float:
        """A known factor on the fitted ratio."""
        return 1.0

    def following(self, previous: Intervention | None, here: Intervention | None) -> Intervention:
        """What does its job on rows whose column now means "after ``previous``".

        ``here`` is where the column is held already. For either, None is "as observed".
        """
        return self

    def origin(self, here: Intervention | None) -> Intervention | None:
        """What takes a row to the value that this intervention would move to ``here``."""
        return here

    def smoothed(self, residuals: Residuals) -> tuple[Array, float]:
        """The step's final weights, and a constant to add to every score."""
        return residuals.weights, 0.0


class Movement(Intervention):
    """A one-to-one map of a continuous treatment's own value. See ``Shift``.

    Those of one kind must compose and invert, since a term may step to the moved value and back.
    The engine has no such weights for levels: it treats a count that is moved as continuous.
    """

    @property
    @abstractmethod
    def natural(self) -> Movement: ...

    @abstractmethod
    def moved(self, values: Array) -> Array: ...

    @abstractmethod
    def then(self, other: Any) -> Movement:
        """This one followed by another of its kind."""

    @abstractmethod
    def inverse(self) -> Movement: ...

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array:
        return self.moved(sample.data(node, rows))

    def check(self, table: Table, node: Node) -> None:
        if self != self.natural:
            require_within_range(repr(self), table, node, self.moved(table[node].data))

    def acts_on(self, goal: Goal, node: Node, query: Query) -> bool:
        return self != self.natural and node in query.graph.ancestors(goal.outcomes)

    def condition(self, goal: Goal, node: Node, query: Query) -> Goal:
        if self != self.natural:
            return replace(goal, shifted=goal.shifted | {node})
        return replace(goal, treatments=tuple(x for x in goal.treatments if x != node))

    def displacement(self, mean: float) -> float:
        return float(self.moved(np.array(mean))) - mean

    def fit_ratio(
        self,
        learner: Learner,
        task: Task,
        surprise: Surprise,
        sample: Sample,
        node: Node,
        rows: Array,
    ) -> DensityRatioModel:
        return fit_density_ratio(learner, task, surprise, self.moved(task.target))

    def following(self, previous: Intervention | None, here: Intervention | None) -> Movement:
        return self._own(here).then(self._own(previous).inverse()).then(self)

    def origin(self, here: Intervention | None) -> Movement:
        return self._own(here).then(self.inverse())

    def _own(self, other: Intervention | None) -> Movement:
        return other if isinstance(other, Movement) else self.natural


Regime = Mapping[Node, Intervention]  # also any inputs that are held instead of read from the rows
Cell = Mapping[Index, Intervention]  # a value for each index of a term


def require_within_range(name: str, table: Table, node: Node, moved: Array) -> None:
    marginal = table.marginal(node)
    outside = np.average(~marginal.holds(moved), weights=table.units.counts)
    if outside > _MOST_MOVED_OUTSIDE:
        low, high = marginal.values[[0, -1]]
        raise NotEstimableError(
            f"{name} takes {outside:.0%} of the rows out of the range of {node}, {low:.4g} to "
            f"{high:.4g}. Choose a smaller move, or compare two values."
        )


def follows(sample: Sample, regime: Regime, rows: Array | slice = slice(None)) -> Array:
    """Which rows were seen to take the regime's values, of the variables that have levels."""
    found = sample.source[rows] >= 0
    for node, value in regime.items():
        if sample.table[node].levels and value.natural is None:
            took = sample.data(node, rows) == value.values(sample, node, rows)
            found &= took | sample.ended([node], rows)
    return found


def describe(table: Table, cell: Cell) -> str:
    return listing(value.describe(table[node_of(index)]) for index, value in cell.items())
