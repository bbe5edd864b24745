"""The overlap population: units weighted by how likely they are to be in either arm.

With propensities a and b of the two levels, the weight is a b / (a + b) (Li, Morgan and Zaslavsky
2018). It cancels the inverse propensities, and units with no counterpart drop out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..errors import NotEstimableError
from ..graph.admg import listing
from ..inference.influence import Influence
from ..interventions.protocol import Regime, follows
from .population import Population, Propensity, Weighting

_LEAST_AGREEMENT = 0.5
_FEWEST_ROWS = 4  # worth of even chances


@dataclass(frozen=True, eq=False)
class _LearnedWeights(Weighting):
    correction: Array  # the influence function of learning each weight

    def influence(self, everyone: Influence, plug_in: Array) -> Influence:
        found = everyone.times(self.rows)
        scores = found.scores + plug_in * self.correction[:, None]
        return replace(found, scores=scores, presence=self.rows + self.correction)


@dataclass(frozen=True, eq=False)
class Overlap(Population):
    """``is_corrected`` where the plug-in score is a function of the covariates alone."""

    arms: tuple[Regime, ...] = ()
    is_corrected: bool = False

    def weighting(self, sample: Sample, propensity: Propensity) -> Weighting:
        first, second = (propensity(self.propensities[0], arm) for arm in self.arms)
        total = np.maximum(first + second, 1e-300)
        weights = first * second / total
        in_first, in_second = (follows(sample, arm) for arm in self.arms)
        corrected = in_first * (second / total) ** 2 + in_second * (first / total) ** 2
        # Both estimate one mean. They part where the model doubts what the data leaves certain.
        expected, seen = sample.units.mass @ weights, sample.units.mass @ corrected
        if not seen > max(_LEAST_AGREEMENT * expected, _FEWEST_ROWS / 4 / sample.units.n_rows):
            raise NotEstimableError(
                f"{listing(sorted(self.covariates, key=str))} all but fix the treatment, so "
                "hardly any unit could be in either arm. An answer needs a further assumption, "
                "such as the parallel trends of a difference in differences."
            )
        return _LearnedWeights(weights, (corrected - weights) * self.is_corrected)
