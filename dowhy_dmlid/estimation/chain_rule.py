"""Evaluating a circuit, and its derivative with respect to every term by one reverse pass.

Every tensor has a leading axis: one entry for the population, or one per row given a context.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import opt_einsum

from ..learners.base import Array
from ..planning.circuit import Axes, Circuit, Contraction, Operation, Reciprocal, subscripts

Tensors = dict[Operation, Array]


@dataclass(frozen=True)
class Evaluation:
    circuit: Circuit
    values: Tensors
    bounded: Tensors  # for each reciprocal, where its denominator was raised to the floor

    @property
    def result(self) -> Array:
        """One row per leading entry, one column per cell of the formula's own axes."""
        result = self.values[self.circuit[-1]]
        return result.reshape(len(result), -1)

    def gradients(self, cell: int) -> Tensors:
        """The derivative of one cell of the result with respect to every operation's tensor."""
        seed = np.zeros(self.result.shape)
        seed[:, cell] = 1
        gradients = {
            operation: np.zeros(self.values[operation].shape) for operation in self.circuit
        }
        gradients[self.circuit[-1]] = seed.reshape(self.values[self.circuit[-1]].shape)
        for operation in reversed(self.circuit):
            gradient = gradients[operation]
            if isinstance(operation, Reciprocal):
                gradients[operation.source] -= gradient * self.values[operation] ** 2
            elif isinstance(operation, Contraction):
                for k, source in enumerate(operation.sources):
                    others = operation.sources[:k] + operation.sources[k + 1 :]
                    # The ones supply any axis that only this source has.
                    gradients[source] += contract(
                        [
                            gradient,
                            np.ones_like(gradients[source]),
                            *(self.values[o] for o in others),
                        ],
                        [operation.axes, source.axes, *(other.axes for other in others)],
                        source.axes,
                    )
        return gradients


def evaluate(
    circuit: Circuit, inputs: Mapping[Operation, Array], floor: Callable[[Array], Array | float]
) -> Evaluation:
    """``inputs`` holds the leaves and the shares; ``floor`` gives a denominator's lower bound."""
    values = dict(inputs)
    bounded: Tensors = {}
    for operation in circuit:
        if isinstance(operation, Reciprocal):
            denominator = values[operation.source]
            least = floor(denominator)
            values[operation] = 1 / np.maximum(denominator, least)
            bounded[operation] = denominator < least
        elif isinstance(operation, Contraction):
            sources = operation.sources
            tensors = [values[source] for source in sources]
            values[operation] = contract(tensors, [s.axes for s in sources], operation.axes)
    return Evaluation(circuit, values, bounded)


def contract(tensors: Sequence[Array], axes: Sequence[Axes], output: Axes) -> Array:
    equation = subscripts(axes, output)
    # Looking for a path costs more than a small contraction does.
    if len(tensors) <= 4 and len(set().union(*axes)) <= 4:
        return np.einsum(equation, *tensors)
    return opt_einsum.contract(equation, *tensors, optimize="greedy")
