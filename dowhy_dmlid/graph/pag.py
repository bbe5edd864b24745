"""Partial ancestral graphs, without selection: Zhang's (2008) rules 0 to 4 and 8 to 10."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations

import networkx as nx

from .admg import ADMG, Node
from .ends import (
    CIRCLE,
    HEAD,
    TAIL,
    Ends,
    copied,
    is_arrow,
    may_point,
    onward,
    orient,
    pairs,
    parents,
)

IsCollider = Callable[[Node, Node, Node], bool]  # on a path between two nodes with no edge


def pag_of(skeleton: Ends, is_collider: IsCollider) -> Ends:
    ends = {node: dict.fromkeys(own, CIRCLE) for node, own in skeleton.items()}
    for middle, own in ends.items():
        for a, c in combinations(own, 2):
            if c not in ends[a] and is_collider(a, middle, c):
                ends[a][middle] = ends[c][middle] = HEAD
    return closed(ends, is_collider)


def pag_of_mag(mag: Ends) -> Ends:
    def is_collider(a: Node, middle: Node, c: Node) -> bool:
        # On a discriminating path the far end is no neighbour, and the near one decides.
        return mag[c][middle] == HEAD and (
            a not in mag[middle] or c in mag[a] or mag[a][middle] == HEAD
        )

    return pag_of(mag, is_collider)


def closed(ends: Ends, is_collider: IsCollider) -> Ends:
    ends = copied(ends)
    while _add_heads(ends, is_collider) or _add_tails(ends):
        pass
    return ends


def _circles(ends: Ends) -> Iterator[tuple[Node, Node]]:
    """With the circle at the second."""
    return ((a, b) for a, own in ends.items() for b in own if own[b] == CIRCLE)


def _add_heads(ends: Ends, is_collider: IsCollider) -> bool:
    changed = False
    for c, b in _circles(ends):
        into = [a for a in ends[b] if ends[a][b] == HEAD]
        shared = [a for a in into if a in ends[c]]
        if len(shared) < len(into):  # rule 1
            orient(ends, b, c)
        elif any(ends[c][a] == HEAD and TAIL in (ends[a][c], ends[b][a]) for a in shared):
            ends[c][b] = HEAD  # rule 2
        elif any(
            z not in ends[a]
            for a, z in combinations([v for v in shared if ends[v][c] == CIRCLE], 2)
        ):
            ends[c][b] = HEAD  # rule 3
        elif (path := _discriminating(ends, b, c)) is None:
            continue
        elif is_collider(path[0], b, c):  # rule 4
            ends[c][b] = ends[b][c] = ends[path[1]][b] = HEAD
        else:
            orient(ends, b, c)
        changed = True
    return changed


def _discriminating(ends: Ends, b: Node, c: Node) -> tuple[Node, Node] | None:
    """Of such a path for b that ends in c: its first node, and that before b."""
    pending = [(a, a) for a in ends[b] if ends[b][a] == HEAD and is_arrow(ends, a, c)]
    seen = {b, c, *(a for a, _ in pending)}
    for node, last in pending:
        for other in (v for v in ends[node] if v not in seen and ends[v][node] == HEAD):
            if other not in ends[c]:
                return other, last
            if ends[node][other] == HEAD and is_arrow(ends, other, c):
                seen.add(other)
                pending.append((other, last))
    return None


def _add_tails(ends: Ends) -> bool:
    doubtful = [(a, c) for c, a in _circles(ends) if ends[a][c] == HEAD]
    bits = {node: 1 << k for k, node in enumerate(ends)}
    reach, changed = _uncovered_reach(ends, bits) if doubtful else {}, False
    for a, c in doubtful:
        causes = parents(ends, c)
        steps, mask = (
            [v for v in ends[a] if v != c and (a, v) in reach],
            sum(map(bits.__getitem__, causes)),
        )
        leading = [v for v in steps if reach[a, v] & mask]
        if (
            any(is_arrow(ends, a, b) for b in causes)  # rule 8
            or any(v not in ends[c] and reach[a, v] & bits[c] for v in steps)  # rule 9
            or any(v not in ends[u] for u, v in combinations(leading, 2))  # rule 10
        ):
            ends[c][a], changed = TAIL, True
    return changed


def _uncovered_reach(ends: Ends, bits: dict[Node, int]) -> dict[tuple[Node, Node], int]:
    """For each first step, the nodes on uncovered paths that may be directed, as bits."""
    steps = [(a, b) for a, own in ends.items() for b in own if may_point(ends, a, b)]
    following = {(a, b): [(b, c) for c in onward(ends, a, b)] for a, b in steps}
    reach, changed = {(a, b): bits[b] for a, b in steps}, True
    while changed:
        changed = False
        steps.reverse()
        for step in steps:
            before = reach[step]
            for later in following[step]:
                reach[step] |= reach[later]
            changed |= reach[step] != before
    return reach


def member_of(pag: Ends) -> Ends:
    """Half-open edges become arrows, and the rest follow a maximum cardinality search."""
    mag = copied(pag)
    visits = dict.fromkeys(pag, 0)
    while visits:
        del visits[node := max(visits, key=visits.__getitem__)]
        for other, mark in pag[node].items():
            if pag[other][node] == CIRCLE and (
                mark == HEAD or (mark == CIRCLE and other in visits)
            ):
                orient(mag, node, other)
                if mark == CIRCLE:
                    visits[other] += 1
    return mag


def mag_fault(mag: Ends) -> tuple[Node, Node, str] | None:
    """A pair for which the graph is not ancestral or not maximal, and why."""
    dag = nx.DiGraph({node: parents(mag, node) for node in mag})
    for cycle in (c for c in nx.strongly_connected_components(dag) if len(c) > 1):
        a, b = next((a, b) for a, b in dag.edges if {a, b} <= cycle)
        return b, a, "lie on a cycle"
    siblings = {a: frozenset(b for b in mag[a] if mag[a][b] == mag[b][a] == HEAD) for a in mag}
    graph = ADMG(tuple(mag), {v: frozenset(dag[v]) for v in mag}, siblings)
    above = {node: graph.ancestors([node]) for node in mag if siblings[node]}
    for a, b in pairs(mag):
        if b in siblings[a] and (a in above[b] or b in above[a]):
            return a, b, "are joined by <->, although one causes the other"
    for a, b in combinations(above, 2):
        is_close = b not in mag[a] and siblings[a] & above[b] and siblings[b] & above[a]
        if is_close and b in graph.district([a], above[a] | above[b]):
            return a, b, "have no edge, although nothing can separate them"
    return None


def is_visible(ends: Ends, a: Node, b: Node) -> bool:
    """Whether a --> b surely hides no common cause."""
    chain = [a] if is_arrow(ends, a, b) else []
    for node in chain:
        for other in (v for v in ends[node] if v != b and ends[v][node] == HEAD):
            if other not in ends[b]:
                return True
            if other not in chain and ends[node][other] == HEAD and is_arrow(ends, other, b):
                chain.append(other)
    return False
