"""Outcomes as functions of a row: a number to average, or an indicator for each cell of a law."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import Node, listing
from ..inference.means import Output
from ..interventions.level import Level, every_cell
from ..interventions.protocol import Regime, describe
from ..planning.plan import Goal


@dataclass(frozen=True)
class Standardisation:
    """Terms work on (value − centre) / unit. The defaults suit an indicator."""

    centre: float = 0.0
    unit: float = 1.0
    extremes: tuple[float, float] = (0.0, 1.0)  # of the data, on that scale
    is_probability: bool = True

    def apply(self, values: Array) -> Array:
        return (values - self.centre) / self.unit


@dataclass(frozen=True)
class Outcome(ABC):
    """A function of the ``nodes``, with one output unless it is a law.

    Equal outcomes share their models, so every parameter of a subclass must be a field.
    """

    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...] = field(compare=False)
    scale: Standardisation = field(compare=False)

    @abstractmethod
    def values(self, sample: Sample, rows: Array | slice) -> Array:
        """Rows × outputs, in the user's units."""

    def targets(self, sample: Sample, rows: Array, fold: int) -> Array:
        """What that fold's regression learns from: anything with the same conditional mean."""
        return self.values(sample, rows)

    @property
    def own_models(self) -> list[str]:
        """Those that it fits in each fold, in words."""
        return []

    def require_support(self, sample: Sample, regimes: Sequence[Regime], members: Array) -> None:
        """Refuse what these rows cannot tell."""
        return

    def goal(self, treatments: tuple[Node, ...]) -> Goal:
        """By default there is one column, which the last regression of a term takes as target."""
        return Goal(treatments, self.nodes[:1])

    def in_users_units(self, scores: Array, presence: Array, mass: Array) -> Array:
        return self.scale.unit * scores + self.scale.centre * presence[:, None]


@dataclass(frozen=True)
class Mean(Outcome):
    """A numeric column itself. Of two labels, the second counts as 1."""

    @classmethod
    def of(cls, node: Node, sample: Sample) -> Mean:
        column = sample.table[node]
        never_varies = column.numbers is not None and column.numbers.tolist() in ([0], [1])
        if len(column.levels) == 2 or never_varies:
            low, high = 0.0, 1.0
            if column.numbers is not None and not never_varies:
                low, high = column.numbers.tolist()
            label = f"P({Level(1).describe(column)})" if column.numbers is None else str(node)
            output = Output(label, (low, high), floor=low, event_size=high - low)
            return cls((node,), (output,), Standardisation(low, high - low))
        if not column.is_numeric:
            raise NotEstimableError(f"The outcome {node!r} is always {column.levels[0]!r}.")
        values, mass = column.values_at(sample.source), sample.units.mass
        centre, low, high = float(mass @ values), float(values.min()), float(values.max())
        unit = float(np.sqrt(mass @ (values - centre) ** 2)) or 1.0
        output = Output(str(node))
        if low < high and mass @ (values == low) > 0.5:
            size = float(mass @ (values - low) ** 2 / (centre - low))
            output = Output(str(node), floor=low, event_size=size)
        extremes = (low - centre) / unit, (high - centre) / unit
        return cls(
            (node,), (output,), Standardisation(centre, unit, extremes, is_probability=False)
        )

    def values(self, sample: Sample, rows: Array | slice) -> Array:
        return sample.table[self.nodes[0]].values_at(sample.source[rows])[:, None]


@dataclass(frozen=True)
class AtMost(Outcome):
    """Whether a numeric column is at most the ``threshold``."""

    threshold: float

    @classmethod
    def of(cls, node: Node, threshold: float) -> AtMost:
        output = Output(f"P({node} ≤ {threshold:g})", (0, 1), event_size=1)
        return cls((node,), (output,), Standardisation(), threshold)

    def values(self, sample: Sample, rows: Array | slice) -> Array:
        values = sample.table[self.nodes[0]].values_at(sample.source[rows])
        return 1.0 * (values[:, None] <= self.threshold)


@dataclass(frozen=True)
class Ever(Outcome):
    """Whether any of the nodes is 1. All but the first are absorbing."""

    def values(self, sample: Sample, rows: Array | slice) -> Array:
        return 1.0 * sample.any_is_one(self.nodes, rows)[:, None]


@dataclass(frozen=True)
class Law(Outcome):
    """An indicator of each combination of levels. The formula runs through them as its axes."""

    axes: tuple[Node, ...]  # the nodes, in the order of a plan's cells

    @classmethod
    def of(cls, nodes: Sequence[Node], order: Sequence[Node], table: Table) -> Law:
        if continuous := [y for y in nodes if not table[y].levels]:
            raise NotEstimableError(
                f"A distribution needs discrete outcomes, unlike {listing(continuous)}. "
                "Give thresholds, as in distribution([0, 10])."
            )
        axes, outputs = tuple(y for y in order if y in nodes), []
        for cell in every_cell({y: len(table[y].levels) for y in axes}):
            values = tuple(cell[y].label(table[y]) for y in nodes)
            outputs.append(Output(f"P({describe(table, cell)})", (0, 1), values, event_size=1))
        return cls(tuple(nodes), tuple(outputs), Standardisation(), axes)

    def values(self, sample: Sample, rows: Array | slice) -> Array:
        shape = [len(sample.table[y].levels) for y in self.axes]
        cells = np.ravel_multi_index([sample.data(y, rows) for y in self.axes], shape)
        return 1.0 * (cells[:, None] == np.arange(len(self.outputs)))

    def goal(self, treatments: tuple[Node, ...]) -> Goal:
        return Goal(treatments, self.nodes, law=True)

    def in_users_units(self, scores: Array, presence: Array, mass: Array) -> Array:
        """Cells are fitted one by one, so their total is 1 only up to noise: spread the excess."""
        shares = mass @ scores
        return scores - np.outer(scores.sum(axis=1) - presence, shares / shares.sum())


def is_categorical(node: Node, table: Table) -> bool:
    return len(table[node].levels) > 2 and not table[node].is_numeric


def outcome_of(node: Node, sample: Sample) -> Outcome:
    """What the effect on a column means: on its mean, or on the probability of each label."""
    table = sample.table
    if node in table.endings:
        output = Output(str(node), (0, 1), event_size=1)
        return Ever((node, *table.endings[node]), (output,), Standardisation())
    return Law.of([node], [node], table) if is_categorical(node, table) else Mean.of(node, sample)
