"""What causal discovery tools return: causal-learn's and pgmpy's objects, and Tetrad's text."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .admg import Node
from .ends import CIRCLE, HEAD, TAIL, Edge, InvalidClassError

TETRAD_START = re.compile(r"\s*Graph Nodes:")
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s*)?(.+?)\s+([-<o]-[->o])\s+(.+)")
_CAUSAL_LEARN_MARKS = {-1: TAIL, 1: HEAD, 2: CIRCLE}
_MARKS = {"<": HEAD, ">": HEAD, "o": CIRCLE, "@": CIRCLE, "-": TAIL}

Found = tuple[list[Node], list[Edge]]


def edge_of(a: Node, operator: str, b: Node) -> Edge:
    """From any of the spellings, such as ``@->``, ``o->``, ``->`` and ``-->``."""
    if not re.fullmatch("[<o@]?-+[>o@]?", operator):
        raise InvalidClassError(f"The edge {a} {operator} {b} has no causal reading.")
    return a, _MARKS[operator[0]], _MARKS[operator[-1]], b


def kind_of(edges: Sequence[Edge]) -> str:
    """For a source that does not say. With '<->', a MAG claims less than a causal graph."""
    marks = {(at_a, at_b) for _, at_a, at_b, _ in edges}
    if any(CIRCLE in pair for pair in marks):
        return "pag"
    return "mag" if (HEAD, HEAD) in marks and (TAIL, TAIL) not in marks else "cpdag"


def _unwrapped(source: Any) -> Any:
    """fci returns a pair, ges a dict, and pc an object that holds the graph."""
    source = source[0] if isinstance(source, tuple) and source else source
    return source.get("G") if isinstance(source, Mapping) else getattr(source, "G", source)


def is_search_result(source: Any) -> bool:
    return hasattr(_unwrapped(source), "get_node_names") or hasattr(source, "undirected_edges")


def from_object(source: Any) -> Found:
    if hasattr(source, "undirected_edges"):
        arrows = [(a, TAIL, HEAD, b) for a, b in source.directed_edges]
        return list(source.nodes), arrows + [(a, TAIL, TAIL, b) for a, b in source.undirected_edges]
    graph, edges = _unwrapped(source), list[Edge]()
    names, matrix = list(graph.get_node_names()), np.asarray(graph.graph)
    for i, j in np.argwhere(np.triu((matrix != 0) | (matrix.T != 0))):
        if not {matrix[i, j], matrix[j, i]} <= _CAUSAL_LEARN_MARKS.keys():
            raise InvalidClassError(
                f"The edge between {names[i]} and {names[j]} has no one reading."
            )
        at_i, at_j = (_CAUSAL_LEARN_MARKS[mark] for mark in (matrix[i, j], matrix[j, i]))
        edges.append((names[i], at_i, at_j, names[j]))
    return names, edges


def from_tetrad(text: str) -> Found:
    """Hidden nodes keep their parentheses among the nodes, and have none in the edges."""
    head, divider, rest = text.partition("Graph Edges:")
    if not divider:
        raise ValueError("Cannot read the graph: Tetrad's text needs the line 'Graph Edges:'.")
    names = [name.strip() for name in re.split("[;,\n]", head.partition(":")[2]) if name.strip()]
    known, edges = {name.strip("()") for name in names}, list[Edge]()
    for line in filter(None, map(str.strip, rest.splitlines())):
        if line.endswith(":") or line.startswith(("Ambiguous triples", "Underline triples")):
            break  # attributes follow
        match = _TETRAD_EDGE.fullmatch(line)
        words = match[3].split(" ") if match else []
        ends = (" ".join(words[:k]) for k in range(len(words), 0, -1))
        end = next((name for name in ends if name in known), None)
        if match is None or match[1] not in known or end is None:
            raise ValueError(
                f"Cannot read {line[:80]!r} as an edge between two of the Graph Nodes."
            )
        edges.append(edge_of(match[1], match[2], end))
    return list(names), edges
