"""Acyclic directed mixed graphs.

An ADMG holds the observed variables only. ``A -> B`` is a directed path whose inner nodes are
hidden, and ``A <-> B`` (the two are *siblings*) is a hidden common cause. A *district* is a
connected component of the bidirected edges.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import networkx as nx

Node = Hashable
Nodes = frozenset[Node]
NONE: Nodes = frozenset()


def listing(nodes: Iterable[Node]) -> str:
    """Names for a message."""
    return ", ".join(str(node) for node in nodes)


def _reach(start: Iterable[Node], edges: Mapping[Node, Nodes], within: Set[Node] | None) -> Nodes:
    seen = set(start)
    frontier = list(seen)
    while frontier:
        new = edges[frontier.pop()] - seen
        if within is not None:
            new &= within
        seen |= new
        frontier.extend(new)
    return frozenset(seen)


@dataclass(frozen=True, eq=False)
class ADMG:
    """An immutable mixed graph. ``order`` is topological and breaks every tie."""

    order: tuple[Node, ...]
    parents: Mapping[Node, Nodes]
    siblings: Mapping[Node, Nodes]

    @classmethod
    def from_dag(cls, dag: nx.DiGraph, preferred: Sequence[Node] = ()) -> ADMG:
        """Wrap a DAG, ordering unrelated nodes as in ``preferred``."""
        rank = {node: position for position, node in enumerate(preferred)}
        order = tuple(nx.lexicographical_topological_sort(dag, key=lambda v: rank.get(v, -1)))
        return cls(order, {v: frozenset(dag.pred[v]) for v in order}, dict.fromkeys(order, NONE))

    @cached_property
    def nodes(self) -> Nodes:
        return frozenset(self.order)

    @cached_property
    def children(self) -> Mapping[Node, Nodes]:
        found: dict[Node, set[Node]] = {node: set() for node in self.order}
        for node in self.order:
            for parent in self.parents[node]:
                found[parent].add(node)
        return {node: frozenset(children) for node, children in found.items()}

    @cached_property
    def _position(self) -> Mapping[Node, int]:
        return {node: position for position, node in enumerate(self.order)}

    def sorted(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(sorted(nodes, key=self._position.__getitem__))

    def ancestors(self, nodes: Iterable[Node], within: Set[Node] | None = None) -> Nodes:
        """The nodes and their ancestors, along paths that stay in ``within``."""
        return _reach(nodes, self.parents, within)

    def descendants(self, nodes: Iterable[Node]) -> Nodes:
        """The nodes and their descendants."""
        return _reach(nodes, self.children, None)

    def district(self, nodes: Iterable[Node], within: Set[Node] | None = None) -> Nodes:
        return _reach(nodes, self.siblings, within)

    def districts(self, within: Set[Node]) -> list[Nodes]:
        found: list[Nodes] = []
        seen: set[Node] = set()
        for node in self.sorted(within):
            if node not in seen:
                found.append(self.district([node], within))
                seen |= found[-1]
        return found

    def outside_parents(self, nodes: Nodes) -> Nodes:
        return NONE.union(*(self.parents[node] for node in nodes)) - nodes

    def subgraph(self, nodes: Nodes) -> ADMG:
        order = self.sorted(nodes)
        return ADMG(
            order,
            {node: self.parents[node] & nodes for node in order},
            {node: self.siblings[node] & nodes for node in order},
        )

    def cut(self, into: Iterable[Node] = (), out_of: Iterable[Node] = ()) -> ADMG:
        """The graph without arrowheads at ``into`` and without directed edges from ``out_of``."""
        parents, siblings = dict(self.parents), dict(self.siblings)
        for node in into:
            for sibling in siblings[node]:
                siblings[sibling] = siblings[sibling] - {node}
            parents[node] = siblings[node] = NONE
        for node in out_of:
            for child in self.children[node]:
                parents[child] = parents[child] - {node}
        return ADMG(self.order, parents, siblings)

    def with_parents(self, added: Mapping[Node, Nodes]) -> ADMG:
        """The graph with more directed edges, which must not close a cycle."""
        if not added:
            return self
        parents = {node: own | added.get(node, NONE) for node, own in self.parents.items()}
        dag = nx.DiGraph(parents).reverse()
        order = nx.lexicographical_topological_sort(dag, key=self._position.__getitem__)
        return ADMG(tuple(order), parents, self.siblings)

    def m_connected(self, sources: Iterable[Node], given: Set[Node]) -> Nodes:
        """Every node that is m-connected to ``sources`` given the other nodes of ``given``.

        This is the Bayes ball, which answers for all nodes in one pass over the edges.
        """
        by_tail: set[Node] = set(sources)
        by_head: set[Node] = set()
        pending = [(node, False) for node in by_tail]
        while pending:
            node, at_head = pending.pop()
            blocked = node in given
            heads = NONE if blocked else self.children[node]
            if at_head == blocked:  # an observed collider, or an unobserved tail
                heads |= self.siblings[node]
                pending.extend((parent, False) for parent in self.parents[node] - by_tail)
                by_tail |= self.parents[node]
            pending.extend((other, True) for other in heads - by_head)
            by_head |= heads
        return frozenset(by_tail | by_head)

    def first_visible(self, hidden: Set[Node]) -> dict[Node, Nodes]:
        """For each node, the visible nodes that it reaches through hidden ones alone."""
        reached: dict[Node, Nodes] = {}
        for node in reversed(self.order):
            if node in hidden:
                reached[node] = NONE.union(*(reached[child] for child in self.children[node]))
            else:
                reached[node] = frozenset([node])
        return reached

    def project_out(self, hidden: Set[Node]) -> ADMG:
        """The latent projection onto the other nodes."""
        reached = self.first_visible(hidden)
        order = tuple(node for node in self.order if node not in hidden)
        parents: dict[Node, set[Node]] = {node: set() for node in order}
        siblings: dict[Node, set[Node]] = {node: set() for node in order}
        for node in self.order:
            confounded = NONE.union(*(reached[other] for other in self.siblings[node]))
            if node in hidden:
                confounded |= reached[node]
            else:
                for child in NONE.union(*(reached[child] for child in self.children[node])):
                    parents[child].add(node)
            for visible in reached[node]:
                siblings[visible] |= confounded
        return ADMG(
            order,
            {node: frozenset(parents[node]) for node in order},
            {node: frozenset(siblings[node] - {node}) for node in order},
        )

    def given(self, context: Nodes) -> ADMG:
        """The graph of the other nodes within a stratum of ``context``, a set closed under parents.

        Conditioning on a district of the context confounds all of its remaining siblings.
        """
        rest = self.subgraph(self.nodes - context)
        siblings = dict(rest.siblings)
        for district in self.districts(context):
            joined = NONE.union(*(self.siblings[node] for node in district)) - context
            for node in joined:
                siblings[node] = siblings[node] | (joined - {node})
        return ADMG(rest.order, rest.parents, siblings)
