"""A formula as a list of tensor operations, each with named axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import prod

import opt_einsum

from ..graph.admg import Node
from ..identification.formula import (
    Expression,
    Index,
    Indexes,
    Mediated,
    Natural,
    Pool,
    Product,
    Ratio,
    Sum,
    Term,
    node_of,
    operands,
)
from .chain import Chain, Layout, chain_of

Axes = tuple[Index, ...]


@dataclass(frozen=True, eq=False)
class Leaf:
    """A term at every value of its axes, integrated over the continuous free variables ``drawn``.

    Its other indexes take the regime's values.
    """

    axes: Axes
    term: Term
    chain: Chain
    drawn: tuple[Node, ...]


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


def _is_linear(part: Expression, node: Node, after_a_sum: bool) -> bool:
    """Whether an average of ``part`` over ``node`` can be taken inside the one term that sets it.

    A row's value given a context must not depend on the row's own draw, so there the term must
    sum over something first.
    """
    if isinstance(part, Term):
        before = takewhile(lambda stage: node not in stage.sets, part.stages)
        return node not in part.heads and (not after_a_sum or any(s.summed for s in before))
    using = [operand for operand in operands(part) if node in operand.indexes]
    divides = isinstance(part, Ratio | Pool) and node in operands(part)[-1].indexes
    return len(using) == 1 and not divides and _is_linear(using[0], node, after_a_sum)


def circuit_of(formula: Expression, regime: Indexes, layout: Layout) -> Circuit:
    """Compile a formula for one regime at a time, which gives the values of ``regime``.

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
        nodes = layout.arrange({node_of(index) for index in wanted})
        return tuple(
            i for node in nodes for i in (node, Natural(node), Mediated(node)) if i in wanted
        )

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
            axes = in_order(part.indexes - fixed - {layout.mean_of})
            return emit(Leaf(axes, part, chain_of(part, layout), in_order(fixed - regime)))
        if isinstance(part, Product):
            return contract([visit(factor, fixed) for factor in part.factors])
        if isinstance(part, Ratio):
            return divide(visit(part.numerator, fixed), visit(part.denominator, fixed), part)
        if isinstance(part, Sum):
            factors = part.body.factors if isinstance(part.body, Product) else (part.body,)
            return contract([visit(factor, fixed) for factor in factors], part.over)
        return pool(part, fixed)

    def pool(part: Pool, fixed: Indexes) -> Operation:
        body = part.body
        # The average of N/D with weights P(r) D(r), written so that a thin D(r) does no harm.
        sides = operands(body) if isinstance(body, Ratio) else (body,)
        drawn = {
            node
            for node in part.over
            if layout.is_continuous(node)
            and node not in regime
            and all(_is_linear(s, node, bool(layout.context)) for s in sides if node in s.indexes)
        }
        levels = in_order(set(part.over) - drawn)
        shares = [emit(Shares(levels))] if levels else []
        pooled = [contract([*shares, visit(side, fixed | drawn)], levels) for side in sides]
        return divide(pooled[0], pooled[1], body) if isinstance(body, Ratio) else pooled[0]

    visit(formula, regime)
    return tuple(circuit)
