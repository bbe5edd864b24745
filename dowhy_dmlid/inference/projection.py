"""Least squares of row scores on a basis, with the sandwich covariance."""

from __future__ import annotations

import numpy as np

from ..errors import NotEstimableError
from ..learners.base import Array
from .estimates import Scores


def project(scores: Scores, basis: Array, targets: Array) -> tuple[Array, Array]:
    """The regression's value at each row of ``targets``, for each column of the scores."""
    units = scores.units
    weighted = basis * (units.mass * scores.presence)[:, None]
    gram = weighted.T @ basis
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    inverse = np.linalg.pinv(gram / np.outer(scale, scale), rcond=1e-11, hermitian=True)
    inverse /= np.outer(scale, scale)
    if not np.allclose(
        (targets @ inverse @ gram - targets) / scale, 0, atol=1e-6 * np.abs(targets / scale).max()
    ):
        raise NotEstimableError(
            "The data cannot tell the effect at these covariate values: they never occur together, "
            "or some covariates are collinear."
        )
    coefficients = inverse @ weighted.T @ scores.values
    # A row pulls the fit toward itself, which would hide its own noise (the HC3 correction).
    leverage = np.einsum("ij,ij->i", basis @ inverse, basis) * units.weights * scores.presence
    residuals = (scores.values - basis @ coefficients) / np.maximum(1 - leverage, 0.1)[:, None]
    pull = basis @ inverse @ targets.T * scores.presence[:, None]
    influence = (pull[:, :, None] * residuals[:, None, :]).reshape(len(basis), -1)
    covariance = units.covariance(influence)
    if scores.doubts is not None:
        doubts = targets @ inverse @ weighted.T @ scores.doubts
        same_column = np.kron(np.ones((len(targets),) * 2), np.eye(doubts.shape[1]))
        covariance += np.outer(doubts, doubts) * same_column
    return (targets @ coefficients).ravel(), covariance
