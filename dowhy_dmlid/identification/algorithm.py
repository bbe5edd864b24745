"""DML-ID (Jung, Tian and Bareinboim, AAAI 2021): Tian's complete recursion, kept in terms.

Q[C] stands for P(c | do(everything else)). With D the ancestors of Y once X is removed,

    P(y | do(x)) = sum over d \\ y of the product of Q[D_j] over the districts D_j of D.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from ..graph.admg import ADMG, Node, Nodes
from .formula import (
    Expression,
    Indexes,
    Mediated,
    Pool,
    Product,
    Ratio,
    Stage,
    Sum,
    Term,
    product,
    renamed,
)
from .terms import district_term, msbd_term, pruned


@dataclass(frozen=True)
class Hedge:
    """Proof of non-identifiability: Q[inner] cannot be had from Q[outer]."""

    inner: Nodes
    outer: Nodes


@dataclass(frozen=True)
class Obstacle(Hedge):
    """Another reason why there is no formula, in words. ``outer`` holds the nodes at fault."""

    reason: str


def identify(graph: ADMG, treatments: Nodes, outcomes: Nodes) -> Expression | Hedge:
    """A formula for P(outcomes | do(treatments)), or the hedge that rules one out."""
    graph = graph.subgraph(graph.ancestors(outcomes))
    term = msbd_term(graph, treatments, outcomes)
    if term is not None:
        return term
    return by_districts(graph, treatments, outcomes)


def by_districts(
    graph: ADMG, treatments: Nodes, outcomes: Nodes, mediated: Mapping[Node, Nodes] | None = None
) -> Expression | Hedge:
    """The districts of a treatment's ``mediated`` children read its second value."""
    relevant = graph.ancestors(outcomes, within=graph.nodes - treatments)
    factors = []
    for district in graph.districts(relevant):
        factor = _factor(graph, district)
        if isinstance(factor, Hedge):
            return factor
        free = factor.indexes - district - graph.outside_parents(district)
        factor = _pooled(graph, free, factor)
        for treatment, children in (mediated or {}).items():
            if children & district:
                factor = renamed(factor, treatment, Mediated(treatment))
        factors.append(factor)
    return _marginal(graph, product(factors), relevant - outcomes)


def _factor(graph: ADMG, target: Nodes) -> Expression | Hedge:
    """Q[target], by alternately shrinking to its ancestors and to its district."""
    sets = [graph.district(target)]
    while sets[-1] != target:
        ancestral = graph.ancestors(target, within=sets[-1])
        if ancestral == sets[-1]:
            return Hedge(target, ancestral)
        sets += [ancestral, graph.district(target, within=ancestral)]

    # Start from the smallest set that is a term: everything above it would only add ratios.
    start = len(sets) - 1
    q: Expression | None = None
    while start > 0 and q is None:
        q = msbd_term(graph, graph.outside_parents(sets[start]), sets[start])
        start -= q is None
    q = q or district_term(graph, sets[0])
    for level in range(start + 1, len(sets)):
        larger, smaller = sets[level - 1], sets[level]
        if level % 2:
            q = _marginal(graph, q, larger - smaller)
        else:
            q = _district_of(graph, q, larger, smaller)
    return q


def _district_of(graph: ADMG, q: Expression, nodes: Nodes, district: Nodes) -> Expression:
    """Q[district] from q = Q[nodes]: a ratio of prefix marginals for each run of its members."""
    factors = []
    later = nodes
    for is_member, run in groupby(graph.sorted(nodes), key=district.__contains__):
        before, later = later, later.difference(run)
        if is_member:
            prefix = _marginal(graph, q, later)
            factors.append(
                prefix if before == nodes else Ratio(prefix, _marginal(graph, q, before))
            )
    return product(factors)


def _pooled(graph: ADMG, free: Indexes, body: Expression) -> Expression:
    free &= body.indexes
    return Pool(graph.sorted(free), body) if free else body


def _marginal(graph: ADMG, expression: Expression, over: Indexes) -> Expression:
    """Sum heads out, inside terms where possible: there they need not be discrete."""
    if not over:
        return expression
    if over == expression.heads:
        return product([])
    if isinstance(expression, Term):
        stages = (
            Stage(
                stage.sets,
                tuple(index for index in stage.pinned if index not in over),
                graph.sorted(over.intersection(stage.pinned).union(stage.summed)),
            )
            for stage in expression.stages
        )
        return pruned(graph, stages)
    if isinstance(expression, Ratio):
        return Ratio(_marginal(graph, expression.numerator, over), expression.denominator)
    if isinstance(expression, Pool):
        return _pooled(graph, frozenset(expression.over), _marginal(graph, expression.body, over))
    if isinstance(expression, Sum):
        return _marginal(graph, expression.body, over.union(expression.over))
    return _marginal_of_product(graph, expression, over)


def _marginal_of_product(graph: ADMG, expression: Product, over: Indexes) -> Expression:
    mentions = Counter(index for factor in expression.factors for index in factor.indexes)
    private = frozenset(index for index in over if mentions[index] == 1)
    if not private:
        return Sum(graph.sorted(over), expression)
    reduced = product(_marginal(graph, f, private & f.heads) for f in expression.factors)
    return _marginal(graph, reduced, over - private)
