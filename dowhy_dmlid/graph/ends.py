"""Graphs in which an edge has a mark at each end: a tail, an arrowhead, or a circle for either."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set

from .admg import NONE, Node, Nodes
from .matching import by_name

TAIL, HEAD, CIRCLE = "-", ">", "o"
Ends = dict[Node, dict[Node, str]]  # ends[a][b] is the mark at b of the edge between a and b
Edge = tuple[Node, str, str, Node]


class InvalidClassError(ValueError):
    """No set of causal graphs has these marks."""


def ends_of(nodes: Iterable[Node], edges: Iterable[Edge]) -> Ends:
    """In the order of the names, on which alone any choice among members then depends."""
    ends: Ends = {node: {} for node in sorted(nodes, key=by_name)}
    for a, at_a, at_b, b in edges:
        if a == b or (ends[a].setdefault(b, at_b), ends[b].setdefault(a, at_a)) != (at_b, at_a):
            raise InvalidClassError(
                f"A class has one edge at most between {a} and {b}, and no loop."
            )
    rank = {node: k for k, node in enumerate(ends)}
    return {a: {b: own[b] for b in sorted(own, key=rank.__getitem__)} for a, own in ends.items()}


def copied(ends: Ends) -> Ends:
    return {node: dict(own) for node, own in ends.items()}


def pairs(ends: Ends) -> Iterator[tuple[Node, Node]]:
    """Each edge once."""
    seen: set[Node] = set()
    for a, own in ends.items():
        seen.add(a)
        yield from ((a, b) for b in own if b not in seen)


def is_arrow(ends: Ends, a: Node, b: Node) -> bool:
    return ends[a].get(b) == HEAD and ends[b][a] == TAIL


def orient(ends: Ends, a: Node, b: Node) -> None:
    ends[a][b], ends[b][a] = HEAD, TAIL


def parents(ends: Ends, node: Node) -> list[Node]:
    return [other for other in ends[node] if is_arrow(ends, other, node)]


def may_point(ends: Ends, a: Node, b: Node) -> bool:
    return ends[b][a] != HEAD and ends[a][b] != TAIL


def reached(ends: Ends, start: Iterable[Node], backward: bool, avoiding: Set[Node] = NONE) -> Nodes:
    """The possible descendants, or the possible ancestors, with the start."""
    seen = set(start)
    pending = list(seen)
    while pending:
        node = pending.pop()
        for other in ends[node].keys() - seen - avoiding:
            if may_point(ends, other, node) if backward else may_point(ends, node, other):
                seen.add(other)
                pending.append(other)
    return frozenset(seen)


def onward(ends: Ends, before: Node, node: Node) -> list[Node]:
    """The next nodes of a path that may be directed and has no shortcut over ``node``."""
    others = (v for v in ends[node] if v != before and v not in ends[before])
    return [other for other in others if may_point(ends, node, other)]
