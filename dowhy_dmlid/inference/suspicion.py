"""Confounding that the models may have missed, as more variance for the estimate.

Two signs point to it. Firmer balance moves the estimate the way that adjusting moved it, while
neighbours' residuals agree. And the folds' regressions differ from each other, on a surface that is
confounded. Neither is a bound: the factors here were set by simulation on rough surfaces.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..arrays import Array
from .influence import Influence

_BY_SHIFT, _BY_INSTABILITY = 1.6, 4.0  # the bias that each sign stands for
_CHANCE = 0.4  # the sum of two z values, up to which they count for nothing
_MOST_AGREEMENT = 3.0
_MATERIAL = 0.4, 0.8  # standard errors, from where none of the bias counts to where all does


@dataclass(frozen=True)
class Signs:
    """Of one step, or with an axis for columns, of whole estimates."""

    shift: Array  # each row's score under gentle balance, less that under firm balance
    adjustment: Array | float  # what the estimate would gain without the regression
    instability: Array | float
    agreement: Array | float  # a z value

    @classmethod
    def none(cls, n_rows: int, n_columns: int) -> Signs:
        zeros = np.zeros(n_columns)
        return cls(np.zeros((n_rows, n_columns)), zeros, zeros, zeros + np.nan)

    @classmethod
    def side_by_side(cls, parts: Sequence[Signs]) -> Signs:
        return cls(*(np.hstack([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __add__(self, other: Signs) -> Signs:
        return Signs(
            self.shift + other.shift,
            self.adjustment + other.adjustment,
            self.instability + other.instability,
            np.fmax(self.agreement, other.agreement),
        )

    def through(self, slopes: Array, mass: Array) -> Signs:
        """In the columns that depend on this term by ``slopes``, which may differ between rows."""
        mean = np.average(slopes, axis=0, weights=mass[: len(slopes)])
        agreement = np.full(len(mean), self.agreement)
        shift = slopes * self.shift[:, None]
        return Signs(shift, mean * self.adjustment, mean * self.instability, agreement)


def suspected(signs: Signs, rows: Array, influence: Influence, n_regimes: int) -> Array:
    """Two biases for each column. They are judged on each regime against the others."""
    others = (1 - np.eye(n_regimes)) / max(n_regimes - 1, 1)
    against = np.kron(np.eye(n_regimes) - others, np.eye(len(influence.value) // n_regimes))
    mass, shift = influence.units.mass, signs.shift * (rows / influence.size)[:, None]
    scale = mass @ rows / influence.size
    own_noise = influence.covariance(shift - mass @ shift)
    noise, error = (
        np.sqrt(np.abs(np.diagonal(against @ covariance @ against.T)))
        for covariance in (own_noise, influence.covariance(influence.function))
    )
    agreement = np.fmax.reduce(np.where(against != 0, signs.agreement, np.nan), axis=1)
    agreement = np.minimum(np.nan_to_num(agreement), _MOST_AGREEMENT)
    direction = np.sign(against @ signs.adjustment)
    moved = against @ (mass @ shift)
    # With no adjustment to give it a direction, as for a shift, it must stand out more.
    moved = np.where(direction, direction * moved, np.abs(moved) - noise)
    by_shift = _BY_SHIFT * np.maximum(moved + (agreement - _CHANCE) * noise, 0)
    by_instability = _BY_INSTABILITY * scale * np.asarray(signs.instability)

    size = np.hypot(by_shift, against @ by_instability) / np.maximum(error, 1e-300)
    spreads = np.sqrt(own_noise.diagonal())
    shares = spreads / np.maximum(np.abs(against) @ spreads, 1e-300)
    sides = np.where(
        direction, direction, np.sign(against @ np.arange(len(shares))) + (n_regimes < 2)
    )
    return np.array([by_shift * shares * sides, by_instability]) * np.interp(
        size, _MATERIAL, (0, 1)
    )
