"""Least squares of row scores on a basis, with the sandwich covariance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import NotEstimableError
from .estimates import Estimates, linear_bounds
from .influence import Influence

_MOST_VALUES_AT_ONCE = 4_000_000


def inverse_gram(basis: Array, mass: Array, targets: Array) -> Array:
    """A generalised inverse, if the rows determine the regression at each of the ``targets``."""
    gram = (basis * mass[:, None]).T @ basis
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    inverse = np.linalg.pinv(gram / np.outer(scale, scale), rcond=1e-11, hermitian=True)
    inverse /= np.outer(scale, scale)
    missed = (targets @ inverse @ gram - targets) / scale
    if not np.allclose(missed, 0, atol=1e-6 * np.abs(targets / scale).max()):
        raise NotEstimableError(
            "The data cannot tell the effect at these covariate values: they never occur together, "
            "or some covariates are collinear."
        )
    return inverse


@dataclass(frozen=True)
class Projection:
    """One split's coefficients, and what the allowance of each row does to them."""

    coefficients: Estimates
    pulls: Array  # of the rows that have an allowance
    bounds: Array

    @classmethod
    def of(cls, influence: Influence, basis: Array) -> Projection:
        units, presence, size = influence.units, influence.presence, basis.shape[1]
        pull = basis @ inverse_gram(basis, units.mass * presence, np.eye(size))
        coefficients = (units.mass * influence.scores[:, 0]) @ pull
        # A row pulls the fit toward itself, which would hide its own noise (the HC3 correction).
        leverage = np.einsum("ij,ij->i", pull, basis) * units.mass / units.counts * presence
        residuals = influence.scores[:, 0] - presence * (basis @ coefficients)
        residuals /= np.maximum(1 - leverage, 0.1)
        covariance = influence.covariance(pull * residuals[:, None])
        constant = (units.mass * presence) @ pull  # the coefficients of a bias in every row
        covariance += influence.suspicion * np.outer(constant, constant)
        bias = influence.row_bias
        bounds = np.zeros((2, len(basis))) if bias is None else bias[..., 0] * units.mass
        pulls, bounds = pull[bounds.any(axis=0)], bounds[:, bounds.any(axis=0)]
        freedom, shifts = influence.degrees_of_freedom, linear_bounds(bounds, pulls.T)
        estimates = Estimates(coefficients[None], covariance[None], freedom, shifts, 0 * covariance)
        return cls(estimates, pulls, bounds)

    def bias(self, points: Array) -> Array:
        """The allowance below and above the fit at each point."""
        parts = np.array_split(points, 1 + len(points) * len(self.pulls) // _MOST_VALUES_AT_ONCE)
        return np.hstack([linear_bounds(self.bounds, part @ self.pulls.T) for part in parts])
