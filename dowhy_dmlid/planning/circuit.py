"""A formula as a list of tensor operations, each with named axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import prod

import opt_einsum

from ..graph.admg import Node
from ..identification.formula import (
    Expression,
    Index,
    Indexes,
    Natural,
    Pool,
    Product,
    Ratio,
    Sum,
    Term,
    node_of,
)
from .chain import Arrange, Chain, chain_of

Axes = tuple[Index, ...]


@dataclass(frozen=True, eq=False)
class Leaf:
    """A term at every value of its axes. Its other indexes take the regime's values."""

    axes: Axes
    chain: Chain


@dataclass(frozen=True, eq=False)
class Shares:
    """How often each value of the free variables occurs: constant weights for pooling."""

    axes: Axes


@dataclass(frozen=True, eq=False)
class Reciprocal:
    axes: Axes
    source: Operation
    describes: tuple[Index, ...]  # the variables of which the denominator is a probability


@dataclass(frozen=True, eq=False)
class Contraction:
    """The product of the sources, summed over the axes that it does not keep."""

    axes: Axes
    sources: tuple[Operation, ...]


Operation = Leaf | Shares | Reciprocal | Contraction
Circuit = tuple[Operation, ...]  # operands first, the result last


def subscripts(inputs: Sequence[Axes], output: Axes) -> str:
    """An einsum string in which every tensor has a leading axis for rows."""
    names = dict.fromkeys(index for axes in (*inputs, output) for index in axes)
    letters = {index: opt_einsum.get_symbol(k) for k, index in enumerate(names, start=1)}
    *left, right = ("a" + "".join(letters[i] for i in axes) for axes in (*inputs, output))
    return f"{','.join(left)}->{right}"


def largest_tensor(circuit: Circuit, size: Callable[[Index], int]) -> int:
    """The most cells that any operand or intermediate result holds."""
    largest = max(prod(map(size, operation.axes)) for operation in circuit)
    for operation in circuit:
        if isinstance(operation, Contraction) and len(operation.sources) > 2:
            inputs = [source.axes for source in operation.sources]
            shapes = [(1, *map(size, axes)) for axes in inputs]
            equation = subscripts(inputs, operation.axes)
            _, path = opt_einsum.contract_path(equation, *shapes, shapes=True, optimize="greedy")
            largest = max(largest, int(path.largest_intermediate))
    return largest


def circuit_of(
    formula: Expression,
    fixed: Indexes,
    mean_of: Node | None,
    context: Sequence[Node],
    arrange: Arrange,
) -> Circuit:
    """Compile a formula for one regime at a time, which gives the values of ``fixed``.

    A treatment gets an axis only where the formula sums or pools over it, and the outcome of a
    mean gets none.
    """
    circuit: list[Operation] = []
    compiled: dict[tuple[Expression, Indexes], Operation] = {}

    def emit(operation: Operation) -> Operation:
        circuit.append(operation)
        return operation

    def in_order(indexes: Iterable[Index]) -> Axes:
        wanted = set(indexes)
        nodes = arrange({node_of(index) for index in wanted})
        return tuple(i for node in nodes for i in (node, Natural(node)) if i in wanted)

    def contract(sources: Sequence[Operation], over: Iterable[Index] = ()) -> Operation:
        axes = {index for source in sources for index in source.axes}.difference(over)
        return emit(Contraction(in_order(axes), tuple(sources)))

    def divide(numerator: Operation, denominator: Operation, ratio: Ratio) -> Operation:
        describes = in_order(ratio.denominator.heads)
        return contract([numerator, emit(Reciprocal(denominator.axes, denominator, describes))])

    def visit(part: Expression, fixed: Indexes) -> Operation:
        key = part, fixed & part.indexes
        if key not in compiled:
            compiled[key] = translate(*key)
        return compiled[key]

    def translate(part: Expression, fixed: Indexes) -> Operation:
        if isinstance(part, Term):
            axes = in_order(part.indexes - fixed - {mean_of})
            return emit(Leaf(axes, chain_of(part, mean_of, context, arrange)))
        if isinstance(part, Product):
            return contract([visit(factor, fixed) for factor in part.factors])
        if isinstance(part, Ratio):
            return divide(visit(part.numerator, fixed), visit(part.denominator, fixed), part)
        if isinstance(part, Sum):
            factors = part.body.factors if isinstance(part.body, Product) else (part.body,)
            return contract([visit(factor, fixed) for factor in factors], part.over)
        return pool(part, fixed)

    def pool(part: Pool, fixed: Indexes) -> Operation:
        shares = emit(Shares(in_order(part.over)))
        body = part.body
        if not isinstance(body, Ratio):
            return contract([shares, visit(body, fixed)], part.over)
        # The average of N/D with weights P(r) D(r), written so that a thin D(r) does no harm.
        numerator, denominator = (
            contract([shares, visit(side, fixed)], part.over)
            for side in (body.numerator, body.denominator)
        )
        return divide(numerator, denominator, body)

    visit(formula, fixed)
    return tuple(circuit)
