"""Partly directed graphs with no hidden causes. An undirected edge has a circle at each end."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice, permutations

from .admg import Node, Nodes
from .ends import CIRCLE, Ends, copied, is_arrow, may_point, onward, orient, parents


def closed(ends: Ends) -> Ends:
    """Under Meek's four rules."""
    ends, changed = copied(ends), True
    while changed:
        changed = False
        for a, b in ((a, b) for a, own in ends.items() for b in own if own[b] == CIRCLE):
            if _is_forced(ends, a, b):
                orient(ends, a, b)
                changed = True
    return ends


def _is_forced(ends: Ends, a: Node, b: Node) -> bool:
    causes = [c for c in parents(ends, b) if c in ends[a]]
    loose = [c for c in causes if ends[a][c] == CIRCLE]
    return (
        any(c not in ends[b] for c in parents(ends, a))
        or any(is_arrow(ends, a, c) for c in causes)
        or any(d not in ends[c] for c, d in combinations(loose, 2))
        or any(d in ends[a] and d not in ends[b] for c in causes for d in parents(ends, c))
    )


def member_of(ends: Ends) -> tuple[Ends, list[Node]]:
    """A DAG with no new collider (Dor and Tarsi 1992), and any nodes at which that fails."""
    dag, left = copied(ends), copied(ends)

    def can_be_last(node: Node) -> bool:
        own = left[node]
        loose = (v for v in own if own[v] == CIRCLE)
        return not any(is_arrow(left, node, v) for v in own) and all(
            own.keys() - left[v].keys() <= {v} for v in loose
        )

    while found := list(islice(filter(can_be_last, reversed(left)), 1)):
        for other in left.pop(found[0]):
            orient(dag, other, found[0])
            del left[other][found[0]]
    while leaves := [node for node, own in left.items() if len(own) < 2]:
        left = {
            a: {b: own[b] for b in own if b not in leaves}
            for a, own in left.items()
            if a not in leaves
        }
    return dag, list(left)


def _layers(ends: Ends, start: Node, avoiding: Nodes) -> Iterator[set[Node]]:
    """By distance, along paths with no shortcut: only those surely can be directed."""
    yield {start}
    steps = {(start, v) for v in ends[start] if may_point(ends, start, v) and v not in avoiding}
    seen = set(steps)
    while steps:
        yield {node for _, node in steps}
        steps = {(b, c) for a, b in steps for c in onward(ends, a, b) if c not in avoiding} - seen
        seen |= steps


def possible_descendants(ends: Ends, nodes: Nodes) -> Nodes:
    return nodes.union(*(layer for node in nodes for layer in _layers(ends, node, nodes)))


def open_edge(ends: Ends, treatments: Nodes, outcomes: Nodes) -> tuple[Node, Node] | None:
    """The undirected first edge of a shortest path that may be causal (Guo and Perković 2021)."""
    found: list[tuple[int, Node, Node]] = []
    for x in (x for x in ends if x in treatments):
        avoiding = treatments.union(parents(ends, x))
        for first in (v for v in ends[x] if ends[x][v] == CIRCLE and v not in treatments):
            layers = enumerate(_layers(ends, first, avoiding))
            found += islice(((k, x, first) for k, layer in layers if layer & outcomes), 1)
    return min(found, key=lambda path: path[0])[1:] if found else None


def leaves(
    ends: Ends, treatments: Nodes, outcomes: Nodes
) -> Iterator[tuple[list[tuple[Node, Node]], Ends]]:
    """One subclass for each distinct effect, with the arrows that were chosen to reach it."""
    edge = open_edge(ends, treatments, outcomes)
    if edge is None:
        yield [], ends
        return
    for a, b in permutations(edge):
        orient(chosen := copied(ends), a, b)
        for later, leaf in leaves(closed(chosen), treatments, outcomes):
            yield [(a, b), *later], leaf
