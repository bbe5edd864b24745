"""Whether a given formula is the effect in a given graph.

Two formulas can look different and agree, so they are compared on a linear Gaussian model of the
graph with arbitrary coefficients. There every expression is a quadratic form: a product adds
precision matrices, a ratio subtracts them, and a sum takes a Schur complement.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..graph.admg import ADMG, Node
from .formula import Expression, Product, Ratio, Sum, Term, parts

Matrix = NDArray[np.float64]
_TOLERANCE = 1e-9


class GaussianModel:
    def __init__(self, graph: ADMG) -> None:
        self._position = {node: k for k, node in enumerate(graph.order)}
        n, rng = len(graph.order), np.random.default_rng(0)
        self._slopes, self._noise = np.zeros((n, n)), np.diag(rng.uniform(0.5, 1, n))
        for k, node in enumerate(graph.order):
            parents = self._at(graph.sorted(graph.parents[node]))
            sizes = rng.uniform(0.5, 1, len(parents)) * rng.choice([-1, 1], len(parents))
            self._slopes[k, parents] = sizes / np.sqrt(len(parents) or 1)
            for other in self._at(graph.sorted(graph.siblings[node])):
                loadings = np.zeros(n)
                loadings[[k, other]] = rng.uniform(0.3, 0.7, 2)
                self._noise += np.outer(loadings, loadings)

    def _at(self, nodes: Iterable[Node]) -> list[int]:
        return [self._position[node] for node in nodes]

    def _covariance(self, randomised: Sequence[int] = ()) -> Matrix:
        slopes, noise, free = self._slopes.copy(), self._noise.copy(), list(randomised)
        slopes[free] = noise[free] = noise[:, free] = 0
        noise[free, free] = 1
        mixing = np.linalg.inv(np.eye(len(slopes)) - slopes)
        return mixing @ noise @ mixing.T

    def agrees(self, formula: Expression, treatments: Iterable[Node], outcome: Node) -> bool:
        """Whether the formula gives the outcome's law under intervention."""
        covariance = self._covariance()
        forms: dict[Expression, Matrix] = {}
        for part in parts(formula):
            if isinstance(part, Term):
                forms[part] = self._term(part, covariance)
            elif isinstance(part, Product):
                forms[part] = sum((forms[f] for f in part.factors), np.zeros_like(covariance))
            elif isinstance(part, Ratio):
                forms[part] = forms[part.numerator] - forms[part.denominator]
            elif isinstance(part, Sum):
                forms[part] = _summed(forms[part.body], self._at(part.over))
            else:
                forms[part] = forms[part.body]
                if np.abs(forms[part][self._at(part.over)]).max() > _TOLERANCE:
                    return False  # a free variable matters
        held = self._at(x for x in treatments if x in self._position)
        truth = _conditional(self._covariance(held), self._at([outcome]), held)
        return bool(np.abs(forms[formula] - truth).max() < _TOLERANCE)

    def _term(self, term: Term, covariance: Matrix) -> Matrix:
        form, given = np.zeros_like(covariance), []
        for stage in term.stages:
            given += self._at(stage.sets)
            drawn = self._at((*stage.pinned, *stage.summed))
            form += _conditional(covariance, drawn, given)
            given += drawn
        return _summed(form, self._at(term.summed))


def _conditional(covariance: Matrix, drawn: list[int], given: list[int]) -> Matrix:
    form = np.zeros_like(covariance)
    for sign, nodes in ((1, drawn + given), (-1, given)):
        block = np.ix_(nodes, nodes)
        form[block] += sign * np.linalg.inv(covariance[block])
    return form


def _summed(form: Matrix, over: list[int]) -> Matrix:
    return form - form[:, over] @ np.linalg.solve(form[np.ix_(over, over)], form[over])
