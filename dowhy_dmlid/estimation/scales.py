"""Constants that every fold shares: the outcome's scale, and the bounds on weights."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..graph.admg import Node
from ..learners.base import Array
from .columns import Column
from .sample import Sample


@dataclass(frozen=True)
class OutcomeScale:
    """Scores are of (Y - centre) / unit, so that the zero and the unit of Y do not matter.

    A binary outcome becomes 0 or 1 and is learned as a probability.
    """

    centre: float
    unit: float
    is_binary: bool

    @classmethod
    def of(cls, column: Column, sample: Sample) -> OutcomeScale:
        if len(column.levels) == 2:
            low, high = (0.0, 1.0) if column.numbers is None else column.numbers
            return cls(low, high - low, is_binary=True)
        values = column.values_at(sample.source)
        centre = float(sample.mass @ values)
        spread = float(np.sqrt(sample.mass @ (values - centre) ** 2))
        return cls(centre, spread or 1.0, is_binary=False)

    def apply(self, values: Array) -> Array:
        return (values - self.centre) / self.unit


@dataclass(eq=False)
class Bounds:
    """The least that a probability in a denominator may be."""

    sample: Sample
    min_propensity: float | None
    _floors: dict[Node, Array] = field(default_factory=dict)

    def floor(self, usual: Array) -> Array:
        """For probabilities that average ``usual``. By default it shrinks as the rows grow."""
        if self.min_propensity is not None:
            return np.full(np.shape(usual), max(self.min_propensity, 1e-12))
        n = max(self.sample.n_rows, 100)
        return np.maximum(5 / (np.sqrt(n) * np.log(n)) * np.minimum(1.0, 2 * usual), 0.1 / n)

    def floors(self, node: Node) -> Array:
        """For each level of a column."""
        if node not in self._floors:
            self._floors[node] = self.floor(self.sample.shares([node]))
        return self._floors[node]

    @property
    def largest_ratio(self) -> float:
        """The weight of a fair coin's rarer side at the floor, over its average weight."""
        return float(0.5 / self.floor(np.array(0.5)))
