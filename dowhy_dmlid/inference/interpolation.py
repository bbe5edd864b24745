"""A cumulative curve at many points, from regressions at a few *anchors*.

At another point the regression is a blend of its neighbours', or of 0 or 1 at an end. What that
leaves of a row's outcome is small, and the Riesz weights carry it. The score stays doubly robust.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .influence import Influence


def blends(anchors: Array, points: Array) -> Array:
    """Rows for 0, each anchor and 1, and a column for each point. Both are heights in [0, 1]."""
    knots = np.r_[-1e-12, anchors, 1 + 1e-12]
    return np.array([np.interp(points, knots, unit) for unit in np.eye(len(knots))])


def interpolated(influence: Influence, anchors: Array, points: Array, blend: Array) -> Influence:
    """``anchors`` and ``points`` hold the rows' outcomes, a column for each."""
    n_anchors, n_points = anchors.shape[1], points.shape[1]
    n_regimes, presence = influence.scores.shape[1] // n_anchors, influence.presence[:, None]
    inner = np.kron(np.eye(n_regimes), blend[1:-1])
    zero, one = (np.tile(blend[k], n_regimes) for k in (0, -1))
    # Beyond the outer anchors, their weights and their gaps serve.
    nearest = blend[1:-1].copy()
    nearest[0] += blend[0]
    nearest[-1] += blend[-1]
    nearest = np.kron(np.eye(n_regimes), nearest)
    weights, mass = influence.weights @ nearest, influence.units.mass
    left = np.tile(points - anchors @ blend[1:-1] - blend[-1], n_regimes)
    level = mass @ (weights * left) / (mass @ weights)
    scores = influence.scores @ inner + presence * (one + level) + weights * (left - level)
    allowance, suspected = influence.allowance, influence.suspected
    if allowance is not None:
        low, high, abrupt = allowance.bounds
        width = (high - low) @ nearest
        bounds = np.array(
            [low @ inner - one * width, high @ inner + zero * width, abrupt @ nearest]
        )
        span, clustering = np.ones(n_regimes * n_points), allowance.clustering @ nearest
        allowance = replace(allowance, bounds=bounds, span=span, clustering=clustering)
    outside = inner.T @ (influence.outside * np.ones((len(inner),) * 2)) @ inner
    suspected = None if suspected is None else suspected @ inner
    given = scores, influence.presence, influence.units, weights
    return Influence(*given, allowance, outside, suspected)
