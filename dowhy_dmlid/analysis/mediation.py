"""Natural direct and indirect effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import NotEstimableError
from ..graph.admg import Node
from ..identification.paths import PathQuery
from ..inference.quotients import quotient, quotient_interval
from ..interventions.crossed import Crossed
from ..interventions.protocol import Regime
from .effect import Effect
from .study import Study


class PathEffect(Effect):
    """One of its arms is across worlds: treated, with the mediators as under the control."""

    def __init__(self, study: Study, *asked: Any, paths: PathQuery | None = None) -> None:
        own = paths or study.query
        assert isinstance(own, PathQuery)
        self._paths = own
        own.require_identified()
        super().__init__(study, *asked)

    @property
    def query(self) -> PathQuery:
        return self._paths

    def under(self, study: Study) -> Effect:
        return PathEffect(study, *self.arguments, paths=self._paths)

    def _compared(self, arms: list[Regime]) -> list[Regime]:
        (control, treated), query = arms, self.query
        for x, value in treated.items():
            if (value.natural or control[x].natural) and not _is_natural(control[x]):
                raise NotEstimableError(
                    "The direct and indirect effects of a move from the natural value are against "
                    "the natural course: leave control_value as it is."
                )
        graph = query.graph
        around = graph.ancestors(query.outcomes, within=graph.nodes - query.mediators)
        crossed = {x: Crossed(treated[x], control[x], query.mediators) for x in treated}
        middle: Regime = control if around.isdisjoint(treated) else crossed
        return [control, middle] if query.is_direct else [middle, treated]


def _is_natural(value: Any) -> bool:
    return bool(value == value.natural)


def mediation_table(effect: Effect, through: Sequence[Node], level: float) -> pd.DataFrame:
    effect.require_one_output("mediation()")
    study, asked, query = effect.opened, effect.arguments, effect.query
    paths = [PathQuery.of(query, through or list(query.mediators), side) for side in (True, False)]
    parts = [PathEffect(study, *asked, paths=own) for own in paths]
    total = (
        Effect(study.including(paths[0].mediators), *asked) if _differs(effect, parts) else effect
    )
    rows = zip(("total", "direct", "indirect"), (total, *parts), strict=True)
    table = pd.concat(own.contrast.table(pd.Index([name]), level) for name, own in rows)
    whole, indirect = total.contrast.difference, parts[1].contrast.difference
    # The three variances give the covariance, since direct = total − indirect.
    a, b, c = table["std_error"][["indirect", "total", "direct"]] ** 2
    shared = np.clip((a + b - c) / 2, -np.sqrt(a * b), np.sqrt(a * b))
    pair = replace(
        whole,
        values=np.array([[indirect.value[0], whole.value[0]]]),
        covariances=np.array([[[a, shared], [shared, b]]]),
        bias=np.zeros((2, 2)),
        unit_covariance=np.zeros((2, 2)),
    )
    share, ends = quotient(pair), quotient_interval(pair, level)
    error = share.std_error[0] if np.isfinite(ends).all() else np.inf
    table.loc["share mediated"] = [share.value[0], error, *ends, table["p_value"][::2].max()]
    return table if np.isfinite(b) else table[["effect"]]


def _differs(effect: Effect, parts: Sequence[Effect]) -> bool:
    """Whether the total must be estimated anew: it was not asked for, or mediators have holes."""
    return isinstance(effect, PathEffect) or parts[0].study is not effect.study
