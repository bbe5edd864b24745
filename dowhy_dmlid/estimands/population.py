"""Populations as weights on rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..graph.admg import NONE, Nodes
from ..inference.influence import Influence
from ..interventions.protocol import Regime
from ..planning.chain import Classifier

Propensity = Callable[[Classifier, Regime], Array]  # out of fold, of the regime's level


@dataclass(frozen=True, eq=False)
class Weighting:
    """A population on the rows of one sample."""

    rows: Array

    def influence(self, everyone: Influence, plug_in: Array) -> Influence:
        """From the scores for all rows alike, and their part that the regressions alone give."""
        return everyone.times(self.rows)


@dataclass(frozen=True, eq=False)
class Population:
    """The ``selected`` rows of the table, and of those the ones ``observed`` under a regime.

    The weights are a function of the ``covariates``, so scores must hold given those. Being
    observed under a regime is no baseline fact: it changes the plan.
    """

    label: str
    covariates: Nodes = NONE
    selected: Array | None = None
    observed: Regime = field(default_factory=dict)
    propensities: tuple[Classifier, ...] = ()  # cross-fitted models that ``weighting`` reads
    n_own_fits: int = 0  # by the "auto" learner, within ``weighting``

    @property
    def is_everyone(self) -> bool:
        return not self.observed and not self.covariates

    @property
    def is_learned(self) -> bool:
        return bool(self.propensities or self.n_own_fits)

    def members(self, sample: Sample) -> Array:
        """The rows that can have any weight, as known before a fit."""
        return np.ones(len(sample), bool) if self.selected is None else self.selected[sample.source]

    def weighting(self, sample: Sample, propensity: Propensity) -> Weighting:
        return Weighting(1.0 * self.members(sample))


EVERYONE = Population("all units (ate)")
