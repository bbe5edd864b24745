"""Confounding that the models may have missed, as more variance for the estimate.

Two signs point to it. Firmer balance moves the estimate the way that adjusting moved it, while
neighbours' residuals agree. And the folds' regressions differ from each other, on a surface that is
confounded. Neither is a bound: the factors here were set by simulation on rough surfaces.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from operator import add

import numpy as np

from ..arrays import Array
from .influence import Influence

_BY_SHIFT, _BY_INSTABILITY = 1.35, 6.0  # the bias that a unit of each sign stands for
_CHANCE = 1.2  # the sum of two z values, up to which they count for nothing
_CLEAR = 2.0
_MOST_AGREEMENT, _MOST_EVIDENCE = 3.0, 16.0
# In standard errors:
_USUAL_NOISE = 0.5  # of a shift
_USUAL_INSTABILITY = 0.08  # of a model that has the right form
# A later step's inputs absorb part of what was missed, so clear signs count for more.
_BY_STEPS = (1.0, 2.0), (1.0, 1.4)
_MATERIAL = 0.5  # a smaller bias costs under 3 points of coverage


@dataclass(frozen=True)
class Signs:
    """Of one step, or with an axis for columns, of whole estimates."""

    shift: Array  # each row's score under gentle balance, less that under firm balance
    adjustment: Array | float  # what the estimate would gain without the regression
    instability: Array | float
    agreement: Array | float  # a z value, times ``say``
    say: Array | float  # the size of the shifts, by which steps are averaged

    @classmethod
    def none(cls, n_rows: int, n_columns: int) -> Signs:
        return cls(np.zeros((n_rows, n_columns)), *np.zeros((4, n_columns)))

    @classmethod
    def side_by_side(cls, parts: Sequence[Signs]) -> Signs:
        return cls(*(np.hstack([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __add__(self, other: Signs) -> Signs:
        return Signs(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def times(self, sign: int) -> Signs:
        signed = sign * self.shift, sign * self.adjustment, sign * self.instability
        return Signs(*signed, self.agreement, self.say)

    def through(self, slopes: Array, mass: Array) -> Signs:
        """In the columns that depend on this term by ``slopes``, which may differ between rows."""
        mean, size = (np.average(s, 0, mass[: len(slopes)]) for s in (slopes, np.abs(slopes)))
        signed = mean * self.adjustment, mean * self.instability
        return Signs(slopes * self.shift[:, None], *signed, size * self.agreement, size * self.say)


type StepSigns = dict[Hashable, Signs]  # by what each step sets


def suspected(steps: Sequence[Signs], rows: Array, influence: Influence, n_regimes: int) -> Array:
    """Two biases for each column. They are judged on each regime against the others.

    Steps may point different ways, as a front-door's do, and then must not cancel.
    """
    others = (1 - np.eye(n_regimes)) / max(n_regimes - 1, 1)
    against = np.kron(np.eye(n_regimes) - others, np.eye(len(influence.value) // n_regimes))
    error = _spread(against, influence.covariance(influence.function))
    by_shift, shares = _by_shift(reduce(add, steps), rows, influence, against, error)
    disagree = np.ptp([np.sign(against @ step.adjustment) for step in steps], axis=0) > 0
    for step in steps if disagree.any() else ():
        own = _by_shift(step, rows, influence, against, error)[0]
        by_shift = np.maximum(by_shift, own * disagree)

    each = np.array([step.instability for step in steps])
    each *= influence.units.mass @ rows / influence.size
    contrasts = each @ against.T
    instability = np.sum(each * (contrasts * contrasts.sum(axis=0) >= 0), axis=0)
    excess = 1 - _USUAL_INSTABILITY / np.maximum(np.abs(against @ instability) / error, 1e-9)
    by_instability = _BY_INSTABILITY * np.maximum(excess, 0) * instability

    size = np.hypot(by_shift, against @ by_instability) / error
    factor = np.interp(size, *_BY_STEPS) if len(steps) > 1 else 1.0
    return factor * np.array([by_shift * shares, by_instability]) * (size > _MATERIAL)


def _spread(against: Array, covariance: Array) -> Array:
    return np.maximum(np.sqrt(np.abs(np.diagonal(against @ covariance @ against.T))), 1e-300)


def _by_shift(
    signs: Signs, rows: Array, influence: Influence, against: Array, error: Array
) -> tuple[Array, Array]:
    """The bias in each contrast, and each column's signed share of it."""
    mass, shift = influence.units.mass, signs.shift * (rows / influence.size)[:, None]
    own_noise = influence.covariance(shift - mass @ shift)
    noise = _spread(against, own_noise)
    agreement = np.abs(against) @ signs.agreement / np.maximum(np.abs(against) @ signs.say, 1e-300)
    direction, moved = np.sign(against @ signs.adjustment), against @ (mass @ shift) / noise
    # A shift the other way counts too, if it is clear: a blind regression shows no way.
    evidence = np.maximum(direction * moved, np.abs(moved) - _CLEAR)
    evidence = np.maximum(evidence + np.minimum(agreement, _MOST_AGREEMENT) - _CHANCE, 0)
    evidence /= 1 + evidence / _MOST_EVIDENCE
    # Where rows lie close together, gentle and firm weights hardly differ, and little is left.
    coarseness = np.minimum(noise / (_USUAL_NOISE * error), 1) ** 2
    spreads = np.sqrt(own_noise.diagonal())
    shares = np.sign(moved) * spreads / np.maximum(np.abs(against) @ spreads, 1e-300)
    return _BY_SHIFT * evidence * coarseness * error, shares
