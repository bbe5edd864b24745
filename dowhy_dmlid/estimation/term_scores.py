"""The score of one term, on one fold.

With V_k the value of step k (its pinned probabilities times its regression) and W_k its weight,

    phi = V_0 + sum over k of W_k * (1{pinned_k} * V_{k+1} - V_k),

where the last V is the outcome. V_{k+1} is read at what step k + 1 sets, and V_k at the row's own
values. A discrete variable enters W as an indicator over a propensity, and a continuous one as a
density ratio. Each regression's target is the next step's value as predicted by this same fold's
models on this fold's training rows, so nothing leaks from the test rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..graph.admg import Node
from ..identification.formula import node_of
from ..learners.base import Array
from ..planning.chain import Chain, Regression
from .fold import Predictions
from .values import Cell, Offset, Setting, Value
from .weights import Weight, weights_of

# Where no row has a counterpart, a regression is taken to be off by this much of its residual.
_EXTRAPOLATION_ERROR = 0.5


@dataclass(frozen=True)
class TermScore:
    """``doubt`` is each row's allowance for extrapolation, on the scale of ``phi``."""

    conditional: Array
    phi: Array
    doubt: Array | float
    weights: list[Weight]


@dataclass(frozen=True)
class Correction:
    weight: Weight
    residual: Array


class Rows(Predictions):
    """Some rows, as seen by the models of a fold."""

    def score(self, chain: Chain, cell: Cell, kind: str) -> TermScore:
        """``kind`` is the option ``score``. Only "dml" needs both regressions and weights."""
        zeros = np.zeros(len(self.positions))
        if kind == "ipw":
            weights = list(weights_of(self, chain, cell))
            if chain.context:
                phi = zeros + self._weighted_given_context(chain, cell)
            else:
                phi = self._weighted_outcome(chain, cell)
            return TermScore(phi, phi, 0.0, weights)
        if chain.first_fitted:
            opening = next(weights_of(self, chain, cell))
            start = zeros + opening.pinned * self.value(chain, 1, cell, opening.setting)
        else:
            start = zeros + self.value(chain, 0, cell, {})
        if kind != "dml":
            return TermScore(start, start, 0.0, [])
        corrections = list(self.corrections(chain, cell))
        phi = sum((c.weight.values * c.residual for c in corrections), start)
        doubt = sum(map(self._doubt, corrections), 0.0)
        return TermScore(start, phi, doubt, [c.weight for c in corrections])

    def corrections(self, chain: Chain, cell: Cell) -> Iterator[Correction]:
        before: Setting = {}
        for k, weight in enumerate(weights_of(self, chain, cell)):
            if k >= chain.first_fitted:
                value = self.value(chain, k, cell, before, moving=False)
                following = self.value(chain, k + 1, cell, weight.setting)
                yield Correction(weight, weight.pinned * following - value)
            before = weight.setting

    def _doubt(self, correction: Correction) -> Array | float:
        weight = correction.weight
        if self.fold.shared.bounds.min_propensity is not None or not np.any(weight.unsupported):
            return 0.0
        seen = self.fold.sample.mass[self.positions] * weight.follows
        spread = np.sqrt(seen @ correction.residual**2 / seen.sum()) if seen.any() else 1.0
        return _EXTRAPOLATION_ERROR * spread * weight.unsupported

    def value(
        self, chain: Chain, k: int, cell: Cell, setting: Setting, moving: bool = True
    ) -> Array | float:
        """V_k, with the inputs in ``setting`` held and the others as observed.

        Without ``moving``, the continuous variables that the step sets stay as observed too.
        """
        if k == len(chain.steps):
            return 1.0 if chain.outcome is None else self.outcome(chain.outcome)
        step = chain.steps[k]
        held: dict[Node, Value] = {**setting, **{node_of(i): cell[i] for i in step.held}}
        for move in step.moves if moving else ():
            held[move.ratio.node] = self.moved(move, cell, held)
        value: Array | float = 1.0
        for index, classifier in step.pinned:
            held[classifier.node] = cell[index]
            value = value * self.probability(classifier, held)
        if step.regression is None:
            return value * self.value(chain, k + 1, cell, held)
        return value * self._regressed(chain, k, cell, held)

    def fitted(self, chain: Chain, k: int, cell: Cell) -> tuple[Array | float, Array]:
        """The target of step k's regression, and its prediction from the rows as they are."""
        return self.value(chain, k + 1, cell, {}), self._regressed(chain, k, cell, {})

    def _regressed(self, chain: Chain, k: int, cell: Cell, setting: Setting) -> Array:
        spec = chain.steps[k].regression
        assert spec is not None
        # A shift's target depends on how far the next step lies from this one.
        offsets = [v for v in cell.values() if spec.later and isinstance(v, Offset)]
        model = self.fold.regression(
            spec,
            (*(cell[index] for index in spec.later), *offsets),
            chain.outcome,
            lambda rows: Rows(self.fold, rows).value(chain, k + 1, cell, {}),
        )
        return self.predict(model, spec, setting)

    def _weighted_outcome(self, chain: Chain, cell: Cell) -> Array:
        *_, last = weights_of(self, chain, cell)
        return last.values * last.pinned * self.value(chain, len(chain.steps), cell, {})

    def _weighted_given_context(self, chain: Chain, cell: Cell) -> Array:
        spec = Regression(f"weighted {chain.steps}", chain.context, (), tuple(cell))
        model = self.fold.regression(
            spec,
            tuple(cell.values()),
            chain.outcome,
            lambda rows: Rows(self.fold, rows)._weighted_outcome(chain, cell),
            bounded=False,
        )
        return self.predict(model, spec, {})
