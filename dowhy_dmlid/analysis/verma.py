"""A Wald test that every level of the free variables gives the same answer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from scipy import special

from ..errors import NotEstimableError
from ..graph.admg import Node
from ..inference.estimates import Estimates
from ..inference.influence import Influence
from ..interventions.draw import ENDS
from ..interventions.level import every_cell
from ..interventions.protocol import Cell, describe
from ..planning.plan import Plan
from .result import Result


@dataclass(frozen=True)
class VermaTest:
    """Whether the answer is the same at each level of the ``free`` variables, as the graph implies.

    ``effects`` holds the effect at each level by itself.
    """

    free: tuple[Node, ...]
    statistic: float
    degrees_of_freedom: int
    p_value: float
    effects: dict[str, float]


def _levels(plan: Plan) -> Iterator[list[tuple[Cell, dict[str, Any]]]]:
    """For each pooled factor, what picks each level alone. A continuum has two: its ends."""
    for pool in plan.pools:
        shape = [plan.size(node) for node in pool.axes]
        cells, alone = every_cell(dict(zip(pool.axes, shape, strict=True))), np.eye(prod(shape))
        yield [(cell, {"shares": {pool: alone[k].reshape(shape)}}) for k, cell in enumerate(cells)]
    for node in plan.drawn:
        yield [({node: end}, {"draws": {node: end}}) for end in ENDS]


def has_free_variables(result: Result) -> bool:
    return any(plan.pools or plan.drawn for plan in result.program.plans)


def verma_test(result: Result) -> VermaTest:
    """Compare each arm's mean across levels, one pooled factor at a time."""
    if not has_free_variables(result):
        raise ValueError(
            "This effect's formula has no free variable, so it implies no Verma constraint to "
            "test. Ratio formulas such as the napkin's have one."
        )
    plan, table = result.program.plans[0], result.program.samples[0].table
    found: dict[str, list[Influence]] = {}
    pairs = []
    for levels in _levels(plan):
        first = len(found)
        for cell, change in levels:
            label = describe(table, cell)
            label += "'" * sum(key.rstrip("'") == label for key in found)
            with suppress(NotEstimableError):  # a level too thin says nothing against the others
                alone = result.rescored([replace(q, **change) for q in result.program.quantities])
                found[label] = alone.influences
        pairs += [(first, other) for other in range(first + 1, len(found))]
    if not pairs:
        raise NotEstimableError("Fewer than two levels of the free variables have enough rows.")

    splits = (
        Influence.side_by_side(split).estimates() for split in zip(*found.values(), strict=True)
    )
    means, identity = Estimates.joined(splits, result.options.mc_agg), np.eye(len(found))
    gaps = means.linear(np.kron([identity[b] - identity[a] for a, b in pairs], np.eye(2)))
    rank = int(np.linalg.matrix_rank(gaps.covariance, hermitian=True, rtol=1e-9))
    statistic = float(gaps.value @ np.linalg.pinv(gaps.covariance, 1e-9, True) @ gaps.value)
    if np.isfinite(gaps.degrees_of_freedom):
        p_value = special.fdtrc(rank, gaps.degrees_of_freedom, statistic / max(rank, 1))
    else:
        p_value = special.chdtrc(rank, statistic)
    effects = dict(zip(found, np.diff(means.value.reshape(-1, 2))[:, 0].tolist(), strict=True))
    free = (*dict.fromkeys(node for pool in plan.pools for node in pool.axes), *plan.drawn)
    return VermaTest(free, statistic, rank, float(p_value) if rank else 1.0, effects)
