"""``df.causal.do(..., method="dmlid")``: a table drawn as if under an intervention."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import dowhy.api  # noqa: F401 - it gives DataFrames their accessor
import numpy as np
import pandas as pd
from dowhy.do_sampler import DoSampler
from scipy.optimize import brentq
from scipy.special import softmax

from ..analysis import by_row
from ..arrays import Array
from ..errors import NotEstimableError
from .estimator import DMLIDEstimator
from .identifier import DMLIDIdentifier

_MOST_TILT = 2.0  # for each standard deviation of the outcome


class DmlidSampler(DoSampler):
    """Draws rows by their cross-fitted weights, tilted so that the mean is the debiased one.

    ``params`` are the estimator's options. The draw adds noise of its own, so take intervals from
    ``estimate_effect``.
    """

    def __init__(
        self,
        graph: Any,
        action_nodes: Any,
        outcome_nodes: Any,
        data: pd.DataFrame,
        params: Mapping[str, Any] | None = None,
        keep_original_treatment: bool = False,
        estimand_type: Any = "nonparametric-ate",
        **unused: Any,
    ) -> None:
        asked = graph, action_nodes, outcome_nodes, data.columns
        estimand = DMLIDIdentifier(estimand_type).identify_effect(*asked)
        estimand.query.require_identified()
        self._data, self._params = data.copy(), dict(params or {})
        if not estimand.query.is_adjustment or {"missing", "event"} & self._params.keys():
            raise NotEstimableError(
                "Rows can be drawn only for a back-door adjustment of one outcome, with no holes "
                "or censoring. For any other effect, use model.do(x, method_name='dmlid')."
            )
        self._estimator = DMLIDEstimator(estimand, **self._params).fit(self._data)
        self.keep_original_treatment = keep_original_treatment

    def do_sample(self, x: Mapping[Any, Any]) -> pd.DataFrame:
        """With no values given, all that occur get an equal share of the rows."""
        data, study = self._data, self._estimator.study
        for name in (name for name in x if not study.table[name].levels):
            raise NotEstimableError(
                f"{name!r} is continuous, so no rows share a value to be drawn from. Use "
                "estimate.curve(), or model.do(x, method_name='dmlid')."
            )
        settings = [dict(x)]
        if self.keep_original_treatment:
            settings = data[list(x)].drop_duplicates().to_dict("records")
        weights = np.mean([self._weights(setting) for setting in settings], axis=0)
        # Unless it is given a seed, each call draws anew from the state that DoWhy's samplers use.
        drawn = data.assign(weight=weights * len(data)).sample(
            len(data), replace=True, weights=weights, random_state=self._params.get("random_state")
        )
        return drawn.set_axis(data.index)

    def _weights(self, setting: Mapping[Any, Any]) -> Array:
        self._estimator.estimate_effect(None, setting, setting)
        effect = self._estimator.effect
        weights = by_row.weights_table(effect, effect.result.plain).iloc[:, 0].to_numpy()
        table, (y,) = effect.study.table, effect.query.outcomes
        rows = np.flatnonzero(weights > 0)
        if len(effect.outputs) > 1 or table.kept is not None:
            return weights / weights.sum()
        gaps = table[y].values_at(rows) - effect.result.means.estimates.value[0]
        gaps /= gaps.std() or 1

        def tilted(slope: float) -> Array:
            return softmax(np.log(weights[rows]) + slope * np.clip(gaps, -3, 3))

        is_within = tilted(-_MOST_TILT) @ gaps < 0 < tilted(_MOST_TILT) @ gaps
        slope = brentq(lambda s: tilted(s) @ gaps, -_MOST_TILT, _MOST_TILT) if is_within else 0.0
        return np.bincount(rows, tilted(slope), len(weights))
