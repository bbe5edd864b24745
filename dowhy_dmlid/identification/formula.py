"""Formulas: arithmetic on terms.

A term is a g-formula. It runs through stages; each stage *sets* some variables and then draws
others from their observed law given everything earlier in the term. A drawn variable is either
*pinned* to a value or *summed* out. The values of set and pinned variables are the term's
*indexes*. Back-door, sum_w P(w) P(y | w, x), is::

    Term((Stage(summed=("W",)), Stage(sets=("X",), pinned=("Y",))))

A *split* term also pins a treatment at its natural value, and later stages set that treatment
back and forth between the natural value and the assigned one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from ..graph.admg import NONE, Node


@dataclass(frozen=True)
class Natural:
    """The value that a treatment would have taken if left alone."""

    node: Node

    def __str__(self) -> str:
        return f"{self.node}'"


@dataclass(frozen=True)
class Mediated:
    """A second assigned value of a treatment, which only the paths through some mediators read."""

    node: Node

    def __str__(self) -> str:
        return f"{self.node}*"


Index = Hashable  # a node, or the Natural or the Mediated value of one
Indexes = frozenset[Index]


def node_of(index: Index) -> Node:
    return index.node if isinstance(index, Natural | Mediated) else index


@dataclass(frozen=True)
class Stage:
    sets: tuple[Index, ...] = ()
    pinned: tuple[Index, ...] = ()
    summed: tuple[Node, ...] = ()


# Each expression is a distribution of its `heads`, given its other `indexes`. All but terms
# compare by identity: they share subexpressions, and comparing those is exponential.


@dataclass(frozen=True)
class Term:
    stages: tuple[Stage, ...]

    @cached_property
    def heads(self) -> Indexes:
        return frozenset(index for stage in self.stages for index in stage.pinned)

    @cached_property
    def indexes(self) -> Indexes:
        return self.heads.union(*(stage.sets for stage in self.stages))

    @property
    def summed(self) -> tuple[Node, ...]:
        return tuple(node for stage in self.stages for node in stage.summed)


@dataclass(frozen=True, eq=False)
class Product:
    factors: tuple[Expression, ...]

    @cached_property
    def heads(self) -> Indexes:
        return NONE.union(*(factor.heads for factor in self.factors))

    @cached_property
    def indexes(self) -> Indexes:
        return NONE.union(*(factor.indexes for factor in self.factors))


@dataclass(frozen=True, eq=False)
class Ratio:
    numerator: Expression
    denominator: Expression

    @cached_property
    def heads(self) -> Indexes:
        return self.numerator.heads - self.denominator.heads

    @cached_property
    def indexes(self) -> Indexes:
        return self.numerator.indexes | self.denominator.indexes


@dataclass(frozen=True, eq=False)
class _Binding:
    """An expression within which the names ``over`` are local."""

    over: tuple[Index, ...]
    body: Expression

    @cached_property
    def heads(self) -> Indexes:
        return self.body.heads.difference(self.over)

    @cached_property
    def indexes(self) -> Indexes:
        return self.body.indexes.difference(self.over)


class Sum(_Binding):
    """The sum of ``body`` over every value of ``over``."""


class Pool(_Binding):
    """``body`` at any value of the free variables ``over``, on which it does not depend."""


Expression = Term | Product | Ratio | Sum | Pool


def product(factors: Iterable[Expression]) -> Expression:
    """A flat product; that of no factors is the constant 1."""
    flat = [
        inner
        for factor in factors
        for inner in (factor.factors if isinstance(factor, Product) else (factor,))
    ]
    return flat[0] if len(flat) == 1 else Product(tuple(flat))


def operands(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Term):
        return ()
    if isinstance(expression, Product):
        return expression.factors
    if isinstance(expression, Ratio):
        return expression.numerator, expression.denominator
    return (expression.body,)


def parts(expression: Expression) -> list[Expression]:
    """Every distinct subexpression, operands first."""
    seen: dict[Expression, None] = {}

    def visit(part: Expression) -> None:
        if part not in seen:
            for operand in operands(part):
                visit(operand)
            seen[part] = None

    visit(expression)
    return list(seen)


def renamed(expression: Expression, old: Index, new: Index) -> Expression:
    """With ``new`` wherever ``old`` is not a local name."""

    def swapped(indexes: tuple[Index, ...]) -> tuple[Index, ...]:
        return tuple(new if index == old else index for index in indexes)

    found: dict[Expression, Expression] = {}
    for part in parts(expression):
        if old not in part.indexes:
            found[part] = part
        elif isinstance(part, Term):
            stages = (Stage(swapped(s.sets), swapped(s.pinned), s.summed) for s in part.stages)
            found[part] = Term(tuple(stages))
        else:
            found[part] = _rebuilt(part, [found[operand] for operand in operands(part)])
    return found[expression]


def _rebuilt(part: Product | Ratio | Sum | Pool, inner: list[Expression]) -> Expression:
    if isinstance(part, Product):
        return Product(tuple(inner))
    return Ratio(*inner) if isinstance(part, Ratio) else type(part)(part.over, *inner)


def spelled_out(expression: Expression, arranged: Callable[[Term], Term]) -> Expression:
    """The same formula with every sum but that over a term's leading covariates made explicit."""
    rewritten: dict[Expression, Expression] = {}
    for part in parts(expression):
        inner = [rewritten[operand] for operand in operands(part)]
        if isinstance(part, Term):
            stages = arranged(part).stages
            leading = 0 if stages[0].sets else 1
            pinned = (Stage(stage.sets, stage.summed + stage.pinned) for stage in stages[leading:])
            term, over = Term((*stages[:leading], *pinned)), Term(stages[leading:]).summed
            rewritten[part] = Sum(over, term) if over else term
        else:
            rewritten[part] = _rebuilt(part, inner)
    return rewritten[expression]
