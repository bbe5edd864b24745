"""Omitted-variable bounds (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis).

A confounder that explains a share cf_y of the outcome's residual variance and cf_d of the
weights' second moment biases the effect by at most rho * sqrt(cf_y cf_d / (1 - cf_d) sigma² nu²).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize import brentq

from ..arrays import Array
from .estimates import Estimates


@dataclass(frozen=True)
class BiasBounds:
    """``moments`` holds the effect, the residual variance sigma² and the weights' moment nu²."""

    moments: Estimates
    rho: float
    level: float

    def bounds(self, cf_y: float, cf_d: float) -> Estimates:
        strength = abs(self.rho) * np.sqrt(cf_y * cf_d / (1 - cf_d))

        def ends(moments: Array) -> tuple[Array, Array]:
            effect, sigma2, nu2 = moments
            scale = np.sqrt(sigma2 * nu2)
            slopes = strength * np.array([0, nu2, sigma2]) / max(2 * scale, 1e-300)
            signs = np.array([-1, 1])
            return effect + signs * strength * scale, np.outer(signs, slopes) + np.eye(3)[0]

        return self.moments.mapped(ends)

    def limits(self, cf_y: float, cf_d: float) -> Array:
        """A one-sided confidence limit for each bound."""
        bounds = self.bounds(cf_y, cf_d)
        quantile = special.stdtrit(bounds.degrees_of_freedom, self.level)
        return (
            bounds.value
            + bounds.bias.diagonal()
            + np.array([-1, 1]) * quantile * bounds.sampling_error
        )

    def side(self, null: float) -> int:
        """The bound that moves toward ``null``: 0 for the lower one."""
        return int(self.moments.value[0] < null)

    def robustness_value(self, null: float, with_noise: bool) -> float:
        """The equal shares cf_y = cf_d at which the bound, or its limit, reaches ``null``."""
        side = self.side(null)

        def margin(share: float) -> float:
            ends = self.limits(share, share) if with_noise else self.bounds(share, share).value
            return float(null - ends[1] if side else ends[0] - null)

        most = 1 - 1e-9
        if margin(0) <= 0 or margin(most) >= 0:
            return float(margin(0) > 0)
        return float(brentq(margin, 0, most, xtol=1e-12))
