"""What the fitted models did on their test rows: their losses, weights and residuals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..identification.formula import node_of
from ..learners.base import Array
from ..planning.chain import Chain, Model
from .crossfit import CrossFit
from .fold_scores import Request, chunks_of
from .support import need_of
from .term_scores import Rows
from .values import MARGINAL, Cell, Dose, Offset
from .weights import weights_of

_MOST_ROWS = 10_000  # of each fold, for losses and pictures
_MOST_CELLS = 32  # of each term


@dataclass(frozen=True)
class Loss:
    """Mean squared errors of a model and of a constant for each arm, and their gap's t value."""

    model: float
    constant: float
    t_value: float

    @property
    def skill(self) -> float:
        return 1 - self.model / self.constant if self.constant > 1e-12 else 0.0


def _cells(
    fit: CrossFit, requests: Sequence[Request]
) -> Iterator[tuple[Rows, Request, Chain, Cell]]:
    fit.fit(requests)
    for fold in fit.folds:
        rows = Rows(fold, fold.test[:: 1 + len(fold.test) // _MOST_ROWS])
        for request in requests:
            for leaf in request.plan.leaves:
                for cell in request.cells(leaf)[:_MOST_CELLS]:
                    yield rows, request, leaf.chain, cell


def model_losses(fit: CrossFit, requests: Sequence[Request]) -> dict[Model, Loss]:
    """Out of fold. For a classifier this is the Brier score of the levels that are needed."""
    found: dict[Model, dict[tuple[int, int], pd.DataFrame]] = defaultdict(dict)
    for rows, _, chain, cell in _cells(fit, requests):
        for spec, target, prediction in _targets(rows, chain, cell):
            key = rows.fold.number, hash(prediction.tobytes())
            if key not in found[spec]:
                found[spec][key] = _errors(rows, spec, target, prediction)
    losses = {}
    for spec, parts in found.items():
        # A row may serve several cells, but is one observation.
        errors = pd.concat(parts.values()).groupby(level=0).mean()
        counts = fit.sample.counts[errors.index]
        mass = fit.sample.mass[errors.index] / fit.sample.mass[errors.index].sum()
        gains = errors["constant"] - errors["model"]
        error = np.sqrt((mass**2 / counts) @ (gains - mass @ gains) ** 2)
        t_value = mass @ gains / error if error else 0.0
        losses[spec] = Loss(mass @ errors["model"], mass @ errors["constant"], t_value)
    return losses


def _targets(rows: Rows, chain: Chain, cell: Cell) -> Iterator[tuple[Model, Array, Array]]:
    zeros = np.zeros(len(rows.positions))
    for k, step in enumerate(chain.steps):
        if k < chain.first_fitted:
            continue
        classified = {spec: cell[i] for i, spec in step.pinned}
        for index in step.held:
            classified |= {s: cell[index] for s in step.entering if s.node == node_of(index)}
        for spec, value in classified.items():
            setting = {spec.node: value}
            yield spec, 1.0 * rows.follow(setting), zeros + rows.probability(spec, setting)
        if step.regression is not None:
            unit = 1.0 if chain.outcome is None else rows.fold.shared.scales[chain.outcome].unit
            target, prediction = rows.fitted(chain, k, cell)
            yield step.regression, unit * (zeros + target), unit * (zeros + prediction)
        for move in step.moves:
            # Half of the rows stand as they are, and half as moved.
            value = rows.moved(move, cell, {})
            value = value if isinstance(value, Offset) else MARGINAL
            is_moved = np.arange(len(zeros)) % 2
            ratios = [
                rows.density_ratio(move.ratio, value, at) for at in ({}, {move.ratio.node: value})
            ]
            yield move.ratio, 1.0 * is_moved, 1 - 1 / (1 + np.choose(is_moved, ratios))


def _errors(rows: Rows, spec: Model, target: Array, prediction: Array) -> pd.DataFrame:
    sample = rows.fold.sample
    held = [rows.column(node) for node in spec.held if sample.table[node].levels]
    arms = np.unique(np.column_stack([np.zeros(len(target)), *held]), axis=0, return_inverse=True)[
        1
    ]
    mass = sample.mass[rows.positions]
    means = np.bincount(arms.ravel(), mass * target) / np.bincount(arms.ravel(), mass)
    errors = {"model": target - prediction, "constant": target - means[arms.ravel()]}
    return pd.DataFrame(errors, index=rows.positions) ** 2


def weights_by_need(fit: CrossFit, requests: Sequence[Request]) -> dict[str, Array]:
    """For each thing that a step sets: the weights of the rows that it uses, over their counts."""
    found: dict[str, dict[int, Array]] = defaultdict(dict)
    for rows, request, chain, cell in _cells(fit, requests):
        for weight in weights_of(rows, chain, cell):
            values = weight.values
            if weight.step.moves and request.dose is not None:
                values = _dose_weights(fit, request, request.dose)[rows.positions]
            used = (values > 0.01) & request.focus[rows.positions]
            if weight.step.sets and used.any():
                need = need_of(fit.sample.table, weight.step, cell)
                pair = np.array([values[used], fit.sample.counts[rows.positions[used]]])
                found[need].setdefault(rows.fold.number, pair)
    return {need: np.hstack(list(parts.values())) for need, parts in found.items()}


def _dose_weights(fit: CrossFit, request: Request, dose: Dose) -> Array:
    return fit.smoothers(request)[0].weights(dose.value)


@dataclass(frozen=True)
class Adjustment:
    """In each row of a back-door term: the weight, what it would be in that arm, the residual."""

    weights: Array
    odds: Array
    residuals: Array


def adjustment_of(fit: CrossFit, request: Request) -> Adjustment:
    fit.fit([request])
    (leaf,) = request.plan.leaves
    chain, (cell,) = leaf.chain, request.cells(leaf)
    weights, odds, residuals = np.empty((3, len(fit.sample.source)))
    for fold in fit.folds:
        for positions in chunks_of(fold, [request]):
            rows = Rows(fold, positions)
            *_, last = weights_of(rows, chain, cell)
            target, prediction = rows.fitted(chain, len(chain.steps) - 1, cell)
            weights[positions], odds[positions] = last.values, last.odds
            residuals[positions] = target - prediction
    if request.dose is not None:
        weights = _dose_weights(fit, request, request.dose)
    return Adjustment(weights, odds, residuals * fit.shared.scales[chain.outcome].unit)
