"""A Wald test that every level of the free variables gives the same answer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy import special

from ..errors import NotEstimableError
from ..estimation.values import Cell, Drawn, describe_cell
from ..graph.admg import Node
from ..inference.estimates import Estimates, Scores
from ..planning.plan import Plan
from .answers import Answer, Question, answer
from .effect import Effect


@dataclass(frozen=True)
class VermaTest:
    free: tuple[Node, ...]
    statistic: float
    degrees_of_freedom: int
    p_value: float
    effects: dict[str, float]  # the effect at each level by itself


def _levels(plan: Plan, question: Question) -> Iterator[list[tuple[Cell, Question]]]:
    """For each pooled factor, the question at each level alone. A continuum has two: its ends."""
    for pool in plan.pools:
        shape = [plan.size(node) for node in pool.axes]
        yield [
            (dict(zip(pool.axes, codes, strict=True)), replace(question, shares={pool: shares}))
            for codes, shares in zip(
                np.ndindex(*shape), np.eye(prod(shape)).reshape(-1, *shape), strict=True
            )
        ]
    for node in plan.drawn:
        ends = {node: Drawn(2, 5)}, {node: Drawn(5, 2)}
        yield [(end, replace(question, draws=end)) for end in ends]


def verma_test(effect: Effect) -> VermaTest:
    """Compare each arm's mean across levels, one pooled factor at a time."""
    study = effect.study
    plan = effect.plans[0]
    if not (plan.pools or plan.drawn):
        raise ValueError(
            "This effect's formula has no free variable, so it implies no Verma constraint to "
            "test. Ratio formulas such as the napkin's have one."
        )
    answers: dict[str, Answer] = {}
    pairs = []
    for levels in _levels(plan, replace(effect.question(effect.regimes), score="dml")):
        first = len(answers)
        for cell, question in levels:
            try:
                found = answer(study, question)
            except NotEstimableError:
                continue  # a level too thin to stand alone says nothing against the others
            label = describe_cell(study.table, cell)
            answers[label + "'" * sum(key.rstrip("'") == label for key in answers)] = found
        pairs += [(first, other) for other in range(first + 1, len(answers))]
    if not pairs:
        raise NotEstimableError("Fewer than two levels of the free variables have enough rows.")

    splits = [
        replace(scores[0], values=np.hstack([s.values for s in scores]), doubts=None)
        for scores in zip(*(found.scores for found in answers.values()), strict=True)
    ]
    means = Estimates.of(list(map(Scores.means, splits)), splits[0].units, study.options.mc_agg)
    identity = np.eye(len(answers))
    gaps = means.linear(np.kron([identity[b] - identity[a] for a, b in pairs], np.eye(2)))
    rank = int(np.linalg.matrix_rank(gaps.covariance, hermitian=True, rtol=1e-9))
    statistic = float(gaps.value @ np.linalg.pinv(gaps.covariance, 1e-9, True) @ gaps.value)
    if np.isfinite(gaps.degrees_of_freedom):
        p_value = special.fdtrc(rank, gaps.degrees_of_freedom, statistic / max(rank, 1))
    else:
        p_value = special.chdtrc(rank, statistic)
    effects = dict(zip(answers, np.diff(means.value.reshape(-1, 2))[:, 0].tolist(), strict=True))
    free = (*dict.fromkeys(node for pool in plan.pools for node in pool.axes), *plan.drawn)
    return VermaTest(free, statistic, rank, float(p_value) if rank else 1.0, effects)
