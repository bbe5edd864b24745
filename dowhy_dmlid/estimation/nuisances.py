"""The fitted models of one split, keyed by what they estimate."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..graph.admg import Node, Nodes
from ..interventions.protocol import Intervention
from ..learners.base import Learner
from ..planning.chain import Classifier, DensityRatio, Regression
from .floors import FEWEST_ROWS, probability_floor
from .quantities import TermCell

Key = Hashable
Models = dict[Key, Any]


@dataclass(frozen=True, eq=False)
class Learners:
    """A learner for each role. It makes the keys, since equal keys must mean equal models."""

    by_role: Mapping[str, Learner]
    known: Any = None  # the treated level's probability, or the column that holds it
    affected: Mapping[Node, Nodes] = field(default_factory=dict)  # by each treatment it is known of

    @property
    def are_auto(self) -> bool:
        return all(learner.is_auto for learner in self.by_role.values())

    def knows(self, spec: Classifier) -> bool:
        """Given its own effects, a treatment's propensity is no longer the known one."""
        is_asked = spec.role == "propensity" and spec.node in self.affected
        return is_asked and self.affected[spec.node].isdisjoint(spec.inputs)

    def classifier_key(self, spec: Classifier, n_levels: int, level: int) -> tuple[Key, int | None]:
        """With the level that the model is for, unless it is for all."""
        learner = self.by_role[spec.role]
        own = level if learner.fits_classes_apart(n_levels) else None
        return ("auto" if learner.is_auto else spec.role, spec, own), own

    def regression_key(self, spec: Regression, term: TermCell) -> Key:
        # A shift's target depends on how far the next step lies from this one.
        moves = (move for step in term.chain.steps for move in step.moves if spec.later)
        later = (*spec.later, *(move.previous for move in moves if move.previous is not None))
        outcome = None if term.chain.outcome is None else term.outcome
        return spec, outcome, tuple(term.cell[index] for index in later)

    def ratio_key(self, spec: DensityRatio, value: Intervention) -> Key:
        """Values that ignore the row's own all share the ratio against the marginal law."""
        return spec, None if value.natural is None else value


@dataclass(frozen=True, eq=False)
class Nuisances:
    """``probabilities`` holds levels × rows for classifiers that are known, or were calibrated."""

    sample: Sample
    learners: Learners
    models: Sequence[Models]  # of each fold
    min_propensity: float | None
    probabilities: Mapping[Classifier, Array] = field(default_factory=dict)
    memory: dict[Hashable, Any] = field(default_factory=dict)  # for adjustments to share

    def floor(self, usual: Array) -> Array:
        """The least for probabilities that average ``usual``. It shrinks as the rows grow."""
        if self.min_propensity is not None:
            return np.full(np.shape(usual), max(self.min_propensity, 1e-12))
        n = max(self.sample.units.n_rows, FEWEST_ROWS)
        return np.maximum(probability_floor(n) * np.minimum(1.0, 2 * usual), 0.1 / n)

    def floors(self, node: Node) -> Array:
        """For each level. At a nearly certain one, no row stands in for a quarter of the others."""
        if ("floors", node) not in self.memory:
            shares = self.sample.shares([node])
            others = max(self.sample.units.n_rows, 100) * (1 - shares)
            least = (self.min_propensity is None) * (shares > 0.9) / (1 + others / 4)
            self.memory["floors", node] = np.maximum(self.floor(shares), least)
        return self.memory["floors", node]

    @cached_property
    def largest_ratio(self) -> float:
        """The weight of a fair coin's rarer side at the floor, over its average weight."""
        return float(0.5 / self.floor(np.array(0.5)))
