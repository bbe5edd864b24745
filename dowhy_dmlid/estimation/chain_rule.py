"""Evaluating a formula, and its derivative with respect to every term by one reverse pass.

Every tensor has a leading axis: one entry for the population, or one per row given a context.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import opt_einsum

from ..arrays import Array
from ..planning.circuit import Axes, Circuit, Contraction, Operation, Reciprocal, subscripts
from ..planning.plan import Plan

Tensors = dict[Operation, Array]
_MOST_VALUES_AT_ONCE = 500_000  # rows × cells


@dataclass(frozen=True)
class Linearised:
    """A formula near given values of its terms."""

    result: Array  # rows × outputs
    slopes: Array  # rows × cells of all the leaves × outputs
    # For each denominator, as rows × cells: its value, whether it was raised to its floor, and how
    # much the result depends on its ratio.
    denominators: dict[Reciprocal, Array]


def linearised(
    plan: Plan,
    centres: Array,
    shares: Mapping[Operation, Array],
    floor: Callable[[Array], Array],
    mass: Array,
) -> Linearised:
    """``centres`` is rows × cells. ``floor`` bounds a denominator, given its average."""
    n, ends = len(centres), np.cumsum([plan.cells(leaf) for leaf in plan.leaves])
    count = -(-n // max(1, _MOST_VALUES_AT_ONCE // plan.largest_tensor))
    n_outputs = int(np.prod([plan.size(axis) for axis in plan.axes]))
    found = Linearised(np.empty((n, n_outputs)), np.empty((*centres.shape, n_outputs)), {})
    for rows in (slice(start, n, count) for start in range(count)):  # each is a fair sample
        m = len(centres[rows])
        values: Tensors = {pool: np.broadcast_to(s, (m, *s.shape)) for pool, s in shares.items()}
        for leaf, block in zip(plan.leaves, np.split(centres[rows], ends, axis=1), strict=False):
            values[leaf] = block.reshape(m, *map(plan.size, leaf.axes))
        _evaluate(plan.circuit, values, floor, mass[rows][:m])
        found.result[rows] = values[plan.circuit[-1]].reshape(m, -1)
        gradients = [_gradients(plan.circuit, values, cell) for cell in range(n_outputs)]
        for k, gradient in enumerate(gradients):
            slopes = [gradient[leaf].reshape(m, -1) for leaf in plan.leaves]
            found.slopes[rows, :, k] = np.hstack(slopes)
        for ratio in (op for op in plan.circuit if isinstance(op, Contraction)):
            if isinstance(last := ratio.sources[-1], Reciprocal):
                size = np.max([np.abs(gradient[ratio]) for gradient in gradients], axis=0)
                own = values[last.source]
                facts = [
                    own,
                    own * values[last] < 1 - 1e-9,
                    contract([size], [ratio.axes], last.axes),
                ]
                kept = found.denominators.setdefault(last, np.empty((3, n, own[0].size)))
                kept[:, rows] = np.reshape(facts, (3, m, -1))
    return found


def _evaluate(
    circuit: Circuit, values: Tensors, floor: Callable[[Array], Array], mass: Array
) -> None:
    for operation in circuit:
        if isinstance(operation, Reciprocal):
            denominator = values[operation.source]
            values[operation] = 1 / np.maximum(denominator, floor(np.average(denominator, 0, mass)))
        elif isinstance(operation, Contraction):
            sources = operation.sources
            tensors = [values[source] for source in sources]
            values[operation] = contract(tensors, [s.axes for s in sources], operation.axes)


def _gradients(circuit: Circuit, values: Tensors, cell: int) -> Tensors:
    """The derivative of one cell of the result with respect to every operation's tensor."""
    gradients = {operation: np.zeros(values[operation].shape) for operation in circuit}
    gradients[circuit[-1]].reshape(len(values[circuit[-1]]), -1)[:, cell] = 1
    for operation in reversed(circuit):
        gradient = gradients[operation]
        if isinstance(operation, Reciprocal):
            gradients[operation.source] -= gradient * values[operation] ** 2
        elif isinstance(operation, Contraction):
            for k, source in enumerate(operation.sources):
                others = operation.sources[:k] + operation.sources[k + 1 :]
                # The ones supply any axis that only this source has.
                gradients[source] += contract(
                    [gradient, np.ones_like(gradients[source]), *(values[o] for o in others)],
                    [operation.axes, source.axes, *(other.axes for other in others)],
                    source.axes,
                )
    return gradients


def contract(tensors: Sequence[Array], axes: Sequence[Axes], output: Axes) -> Array:
    equation = subscripts(axes, output)
    # Looking for a path costs more than a small contraction does.
    if len(tensors) <= 4 and len(set().union(*axes)) <= 4:
        return np.einsum(equation, *tensors)
    return opt_einsum.contract(equation, *tensors, optimize="greedy")
