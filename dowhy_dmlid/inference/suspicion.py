"""Confounding that the models may have missed: firmer weights, and more variance for the estimate.

Three signs point to it. Neighbours' residuals agree. The folds' regressions differ from each other,
on a surface that is confounded. And firmer balance moves the estimate the way that this surface
moved it. None is a bound: the factors here were set by simulation on rough and smooth surfaces.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import astuple, dataclass

import numpy as np

from ..arrays import Array
from .influence import Influence

# Doubt is a sum of z values, one for each sign.
_MOST_OF_A_SIGN = 3.0
_CLEAR = 2.0  # a shift beyond this counts either way: a blind regression shows none
_FIRMING = 2.0, 5.0  # the doubt, from gentle to firm
# In standard errors:
_BY_DOUBT = (1.5, 6.0, 11.0, 30.0), (0.0, 3.0, 5.5, 9.0)  # the bias that remains
_UNSTABLE = 0.067  # the instability that counts as one z value
_USUAL_INSTABILITY, _BY_INSTABILITY = 0.11, 5.5  # of a right model; the bias for each unit beyond
_USUAL_NOISE = 0.5  # of a shift


@dataclass(frozen=True)
class Signs:
    """Of one step: of a term's or, with an axis for columns, of whole estimates'."""

    instability: Array | float  # the bias from an error as large as the folds' differences
    agreement: Array | float  # a z value, times ``say``
    say: Array | float  # the size of the shifts, by which steps are averaged

    def __add__(self, other: Signs) -> Signs:
        return Signs(*map(np.add, astuple(self), astuple(other)))

    def through(self, slopes: Array | float, sizes: Array | float) -> Signs:
        """In the columns that depend on it by mean ``slopes``, of these mean ``sizes``."""
        return Signs(slopes * self.instability, sizes * self.agreement, sizes * self.say)


type StepSigns = dict[Hashable, Signs]  # by what each step sets


def judged(
    steps: Iterable[Signs], shift: Array, influence: Influence, n_regimes: int
) -> tuple[Array, Array]:
    """How firm each column's weights should be, from 0 to 1, and two biases for it.

    ``shift`` holds what firm balance adds to the ``influence``'s scores. Each regime is judged
    against the others. Steps may point different ways, as a front-door's do, and must not cancel.
    """
    others = (1 - np.eye(n_regimes)) / max(n_regimes - 1, 1)
    against = np.kron(np.eye(n_regimes) - others, np.eye(len(influence.value) // n_regimes))
    error = _spread(against, influence.covariance(influence.function))
    each, agreement, say = np.stack([astuple(signs) for signs in steps], axis=1)
    agreement = np.abs(against) @ agreement.sum(0) / (np.abs(against) @ say.sum(0) + 1e-300)
    contrasts = each @ against.T
    instability, way = np.abs(contrasts).sum(0) / error, np.sign(contrasts.sum(0))

    moved = influence.units.mass @ shift / influence.size
    own_noise = influence.covariance(shift / influence.size - moved)
    noise = _spread(against, own_noise)
    z = -against @ moved / noise
    beyond_chance = np.abs(z) - _CLEAR
    doubt = np.maximum(way * z, beyond_chance)
    doubt += np.minimum(instability / _UNSTABLE, _MOST_OF_A_SIGN)
    # What the regression missed need not be confounded, unless the estimate clearly moves too.
    doubt += np.clip(agreement, -_MOST_OF_A_SIGN, _MOST_OF_A_SIGN * (1 + beyond_chance.clip(0)))

    # Where rows lie close together, gentle and firm weights hardly differ, and little is left.
    left = np.interp(doubt, *_BY_DOUBT) * np.minimum(noise / _USUAL_NOISE, error)
    spreads = np.sqrt(own_noise.diagonal())
    by_doubt = left * np.sign(z) * spreads / (np.abs(against) @ spreads + 1e-300)
    excess = 1 - _USUAL_INSTABILITY / np.maximum(instability, _USUAL_INSTABILITY)
    by_instability = _BY_INSTABILITY * excess * way * np.sum(each * np.sign(contrasts), axis=0)
    return np.interp(doubt, _FIRMING, (0, 1)), np.array([by_doubt, by_instability])


def _spread(against: Array, covariance: Array) -> Array:
    return np.maximum(np.sqrt(np.abs(np.diagonal(against @ covariance @ against.T))), 1e-300)
