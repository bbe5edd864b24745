"""Graph text to a networkx DAG that means what the text says."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx

from .admg import Node
from .classes import CLASS, GraphClass, ranks_of
from .ends import HEAD, TAIL, InvalidClassError, pairs
from .grammar import Drawing, parse
from .limits import MOST_CHARACTERS, checked_nesting
from .marks import END_MARKS, Attributes, edge_mark, node_marks, word
from .matching import CAPTIONS, RUNS, named_by_captions
from .searches import TETRAD_START, edge_of, from_object, from_tetrad, is_search_result, kind_of

_GML_START = re.compile(r'\s*(#.*\n\s*|\w+\s+("[^"]*"|[\d.]+)\s+)*graph\s*\[')
_FILE_NAME = re.compile(r"[^\n{>]*\.(txt|dot|gv|gml|dag|dagitty)", re.IGNORECASE)
_CLASS_START = re.compile(
    r"^[ \t]*(?:Graph Nodes:|(?:pag|mag|c?pdag)\b\s*(?:[\w\"]+\s*)?\{)", re.I | re.M
)
_CLASS_SIGNS = re.compile(
    rf"{_CLASS_START.pattern}|arrow(?:head|tail)\W+(?:odot|none)", re.I | re.M
)
_OPERATORS = {(TAIL, HEAD): "->", (HEAD, TAIL): "<-", (HEAD, HEAD): "<->"}
_PLAIN: Attributes = {}
_GML_DIRECTIONS = {"last": "forward", "first": "back"}


def read_graph(text_or_path: Any, tiers: Any = None) -> Any:
    """Read a causal graph, or an equivalence class of them.

    Parameters
    ----------
    text_or_path : str, path, pydot graph, or a result of causal-learn or pgmpy
        DAGitty, DOT, GML, Tetrad or bare arrows, as text or in a UTF-8 file. It may have 2,000,000
        characters, 100 levels of brackets and 500,000 edges.
    tiers : list of lists of names, optional
        What came before what, earliest first. It narrows a class.

    Returns
    -------
    networkx.DiGraph or GraphClass
        Fit for ``CausalModel``. Hidden nodes carry ``latent=True``, and each bidirected edge
        becomes a hidden parent of its two ends. Numbered nodes are named by their labels. A PAG,
        a MAG or a partly directed graph is a class, which only "dmlid" can use.

    Raises
    ------
    ValueError
        For text that is not understood or past a limit, a cycle, or an invalid class.

    Examples
    --------
    >>> sorted(read_graph("X -> Y; X <-> Y").edges)
    [('U(X,Y)', 'X'), ('U(X,Y)', 'Y'), ('X', 'Y')]
    >>> read_graph("pdag { W -- X -- Y }", tiers=["W", "X"])
    cpdag { W --> X; X --> Y }
    """
    graph = _read(text_or_path)
    if tiers is None:
        return graph
    if isinstance(graph, GraphClass):
        return graph.with_tiers(tiers)
    rank = ranks_of(tiers, list(graph))
    for a, b in ((u, v) for u in rank for v in nx.descendants(graph, u)):
        if rank[a] > rank.get(b, rank[a]):
            raise ValueError(f"The tiers put {b} first, but in the graph {a} causes it.")
    return graph


def _read(source: Any) -> nx.DiGraph | GraphClass:
    if isinstance(source, GraphClass):
        return source
    if is_search_result(source):
        names, edges = from_object(source)
        return GraphClass.checked(kind_of(edges), names, edges)
    text = graph_text(source)
    checked_nesting(text)
    if not text.strip():
        raise ValueError("Cannot read the graph: its text is empty.")
    if TETRAD_START.match(text):
        return _read_tetrad(text)
    found = _read_gml(text) if _GML_START.match(text) else _read_arrows(text)
    return found if isinstance(found, GraphClass) else named_by_captions(found)


def class_in(source: Any) -> GraphClass | None:
    """The class that a source holds. Text that only DoWhy can read holds none."""
    if isinstance(source, GraphClass) or is_search_result(source):
        return read_graph(source)
    if not (isinstance(source, str) and _CLASS_SIGNS.search(source)):
        return None
    try:
        found = read_graph(source)
    except ValueError as error:
        if isinstance(error, InvalidClassError) or _CLASS_START.search(source):
            raise
        return None
    return found if isinstance(found, GraphClass) else None


def member_dag(family: GraphClass) -> nx.DiGraph:
    """One graph of the class, which carries the class along."""
    ends = family.member
    edges = [(a, _OPERATORS[ends[b][a], ends[a][b]], b) for a, b in pairs(ends)]
    dag = _dag(dict.fromkeys(ends, _PLAIN), edges)
    dag.graph[CLASS] = family
    return dag


def _read_tetrad(text: str) -> nx.DiGraph | GraphClass:
    names, edges = from_tetrad(text)
    if all({at_a, at_b} == {HEAD, TAIL} for _, at_a, at_b, _ in edges):
        nodes = {str(v).strip("()"): {"latent": str(v).startswith("(")} for v in names}
        return _dag(nodes, [(a, _OPERATORS[at_a, at_b], b) for a, at_a, at_b, b in edges])
    return GraphClass.checked(kind_of(edges), [str(name).strip("()") for name in names], edges)


def is_text(graph: object) -> bool:
    return isinstance(graph, str | os.PathLike) or hasattr(graph, "get_edge_list")


def graph_text(source: Any) -> str:
    """The text that was given, that a pydot graph writes, or that the named file holds."""
    if not is_text(source):
        raise TypeError(
            f"A graph is a networkx DiGraph, graph text or a file, not {type(source).__name__}."
        )
    if not isinstance(source, str | os.PathLike):
        return str(source.to_string())
    if isinstance(source, str) and not (_FILE_NAME.fullmatch(source) or os.path.isfile(source)):
        return source.removeprefix("\ufeff")
    try:
        with open(source, encoding="utf-8-sig") as file:
            return file.read(MOST_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise ValueError(f"The graph file {source} must be saved as UTF-8.") from error


def as_dag(drawing: nx.DiGraph) -> nx.DiGraph:
    """A new DAG in which the ends of edges are edges, and every hidden mark is ``latent=True``."""
    edges = ((tail, edge_mark("->", data), head) for tail, head, data in drawing.edges(data=True))
    dag = _dag(drawing.nodes, edges)
    dag.graph.update(drawing.graph)
    return dag


def _dag(nodes: Mapping[Any, Attributes], edges: Iterable[tuple[Node, str, Node]]) -> nx.DiGraph:
    dag = nx.DiGraph()
    for node, attributes in nodes.items():
        captions = {key: attributes[key] for key in CAPTIONS if key in attributes}
        dag.add_nodes_from([(node, node_marks(node, attributes) | captions)])

    arrows: list[tuple[Node, Node]] = []
    confounded: dict[frozenset[Node], tuple[Node, Node]] = {}
    for tail, mark, head in edges:
        if mark == "<->" and tail != head:
            confounded.setdefault(frozenset((tail, head)), (tail, head))
        elif mark in ("->", "<-"):
            arrows.append((tail, head) if mark == "->" else (head, tail))
        else:
            left, right = (_shown(node, nodes[node]) for node in (tail, head))
            raise ValueError(
                f"The edge {left} {mark} {right} has no causal reading. Use '->' for a cause and "
                "'<->' for a hidden common cause. Undirected edges belong in 'pdag { ... }', and "
                "circles in 'pag { ... }'."
            )
    dag.add_edges_from(arrows)
    if not nx.is_directed_acyclic_graph(dag):
        cycle = [_shown(node, nodes[node]) for node in _cycle(dag)]
        raise ValueError(f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}.")

    for tail, head in confounded.values():
        cause = f"U({_shown(tail, nodes[tail])},{_shown(head, nodes[head])})"
        while cause in dag:
            cause += "'"
        dag.add_node(cause, latent=True)
        dag.add_edges_from([(cause, tail), (cause, head)])
    return dag


def _cycle(graph: nx.DiGraph) -> list[Node]:
    """A walk within a strong component must come round. networkx's own search is quadratic."""
    components = nx.strongly_connected_components(graph)
    inside = next((c for c in components if len(c) > 1), set(nx.nodes_with_selfloops(graph)))
    node, walked = next(node for node in graph if node in inside), {}
    while node not in walked:
        walked[node] = True
        node = next(child for child in graph[node] if child in inside)
    return list(walked)[list(walked).index(node) :]


def _shown(node: Node, attributes: Attributes) -> str:
    return str(attributes.get("label", node) if str(node).isdigit() else node)


def _read_gml(text: str) -> nx.DiGraph:
    try:
        drawing = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, AttributeError, TypeError) as error:
        raise ValueError(f"Cannot read the GML graph: {str(error)[:200]}.") from None
    if not drawing.is_directed():
        raise ValueError("The GML graph is undirected: add 'directed 1' to it.")
    names: dict[Node, Node] = {}
    for node, attributes in drawing.nodes(data=True):
        name = attributes.pop("label", node)
        if names.setdefault(name, node) != node:
            raise ValueError(f"Two GML nodes have the label {name!r}.")
    for *_, attributes in drawing.edges(data=True):
        attributes.update(_gml_ends(attributes.get("graphics")))
    drawing.graph.clear()
    return as_dag(nx.relabel_nodes(drawing, {node: name for name, node in names.items()}))


def _gml_ends(graphics: Any) -> Attributes:
    """Editors keep the arrowheads among an edge's graphics."""
    graphics = graphics if isinstance(graphics, Mapping) else {}
    if "arrow" in graphics:
        return {"dir": _GML_DIRECTIONS.get(graphics["arrow"], graphics["arrow"])}
    ends = {"arrowtail": graphics.get("sourceArrow"), "arrowhead": graphics.get("targetArrow")}
    if not any(ends.values()):
        return {}
    arrows = ("standard", "delta", "white_delta", "plain", "short", "concave")
    return {"dir": "both"} | {k: "normal" if v in arrows else v or "none" for k, v in ends.items()}


def _read_arrows(text: str) -> nx.DiGraph | GraphClass:
    drawing = parse(text)
    is_learned = _is_from_causal_learn(drawing)
    is_open = is_learned and any(
        mark not in _OPERATORS.values() for _, mark, _ in drawing.marked_edges()
    )
    if is_open or drawing.kind in ("mag", "pag", "pdag", "cpdag"):
        return _class_of(drawing)
    nodes = drawing.nodes
    if is_learned:
        squares = (node for node in nodes if word(nodes[node].get("shape")) == "square")
        nodes = nodes | {node: nodes[node] | {"latent": "true"} for node in squares}
    dag = _dag(nodes, drawing.marked_edges())
    if drawing.runs:
        dag.graph[RUNS] = drawing.runs
    return dag


def _class_of(drawing: Drawing) -> GraphClass:
    names = {node: _shown(node, attributes) for node, attributes in drawing.nodes.items()}
    if len(set(names.values())) < len(names):
        raise InvalidClassError("Two nodes of the class have the same label.")
    for node, attributes in drawing.nodes.items():
        for mark in {"latent", "selected", "absorbing"}.intersection(node_marks(node, attributes)):
            raise InvalidClassError(f"A class has plain observed nodes, but {node} is {mark}.")
    edges = [edge_of(names[a], mark, names[b]) for a, mark, b in drawing.marked_edges()]
    kind = {"pdag": "cpdag", "digraph": kind_of(edges)}.get(drawing.kind, drawing.kind)
    return GraphClass.checked(kind or kind_of(edges), names.values(), edges)


def _is_from_causal_learn(drawing: Drawing) -> bool:
    """It numbers and labels each node, spells out both ends of each edge, and squares latents."""
    return all(
        node == str(k) and "label" in attributes
        for k, (node, attributes) in enumerate(drawing.nodes.items())
    ) and all(attributes.keys() >= END_MARKS for *_, attributes in drawing.edges)
