"""Graph text to a networkx DAG that means what the text says."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import networkx as nx

from .admg import Node
from .grammar import Attributes, Block, Defaults, parse

_MARK_OF_DIRECTION = {"forward": "->", "back": "<-", "both": "<->", "none": "--"}
_GML_START = re.compile(r'\s*(#.*\n\s*|\w+\s+(".*"|[\d.]+)\s+)*graph\s*\[')
_FILE_NAME = re.compile(r"[^\n{>]*\.(txt|dot|gv|gml|dag|dagitty)", re.IGNORECASE)


def read_graph(text_or_path: str | os.PathLike[str]) -> nx.DiGraph:
    """Read a causal graph from DAGitty, DOT, GML or bare arrows.

    Parameters
    ----------
    text_or_path : str or path
        The text itself, or a UTF-8 file that holds it.

    Returns
    -------
    networkx.DiGraph
        Fit for ``CausalModel``. Hidden nodes carry ``latent=True``, and each bidirected edge
        becomes a hidden parent of its two ends.

    Raises
    ------
    ValueError
        For text that is not understood, undirected or circle edges, selection nodes and cycles.

    Examples
    --------
    >>> sorted(read_graph("X -> Y; X <-> Y").edges)
    [('U(X,Y)', 'X'), ('U(X,Y)', 'Y'), ('X', 'Y')]
    """
    text = graph_text(text_or_path)
    return as_dag(_read_gml(text) if _GML_START.match(text) else _read_arrows(text))


def graph_text(text_or_path: str | os.PathLike[str]) -> str:
    """The text that was given, or the contents of the file that it names."""
    if isinstance(text_or_path, str) and not (
        _FILE_NAME.fullmatch(text_or_path) or os.path.isfile(text_or_path)
    ):
        return text_or_path.removeprefix("\ufeff")
    try:
        return Path(text_or_path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"The graph file {text_or_path} must be saved as UTF-8.") from error


def as_dag(drawing: nx.DiGraph) -> nx.DiGraph:
    """A new DAG in which ``dir`` attributes are edges and every hidden mark is ``latent=True``."""
    dag = nx.DiGraph()
    for node, attributes in drawing.nodes(data=True):
        if _is_set(attributes, "selected"):
            raise ValueError(f"Node {node!r} is marked selected: selection bias is not supported.")
        hidden = (
            _is_set(attributes, "latent")
            or _is_set(attributes, "unobserved")
            or ("observed" in attributes and not _is_set(attributes, "observed"))
        )
        dag.add_node(node, **({"latent": True} if hidden else {}))
        if "effectmodifier" in attributes:
            dag.nodes[node]["effectmodifier"] = True

    confounded: dict[frozenset[Node], tuple[Node, Node]] = {}
    for tail, head, attributes in drawing.edges(data=True):
        direction = _word(attributes.get("dir", "forward"))
        mark = attributes.get("mark") or _MARK_OF_DIRECTION.get(direction, f"[dir={direction}]")
        if mark == "<->" and tail != head:
            confounded.setdefault(frozenset((tail, head)), (tail, head))
        elif mark in ("->", "<-"):
            dag.add_edge(*((tail, head) if mark == "->" else (head, tail)))
        else:
            raise ValueError(
                f"The edge {tail} {mark} {head} has no causal reading. Undirected and circle "
                "edges are not supported: use '->' for a cause and '<->' for a hidden common cause."
            )
    for tail, head in confounded.values():
        cause = f"U({tail},{head})"
        while cause in dag:
            cause += "'"
        dag.add_node(cause, latent=True)
        dag.add_edges_from([(cause, tail), (cause, head)])

    if not nx.is_directed_acyclic_graph(dag):
        cycle = [str(tail) for tail, _ in nx.find_cycle(dag)]
        raise ValueError(f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}.")
    return dag


def _word(value: object) -> str:
    return str(value).strip('"').lower()


def _is_set(attributes: Mapping[str, Any], key: str) -> bool:
    return _word(attributes.get(key, False)) not in ("false", "no", "0", "none")


def _read_gml(text: str) -> nx.DiGraph:
    try:
        drawing = nx.parse_gml(text, label=None)
    except nx.NetworkXError as error:
        raise ValueError(f"Cannot read the GML graph: {error}.") from None
    if not drawing.is_directed():
        raise ValueError("The GML graph is undirected: add 'directed 1' to it.")
    names = {node: label for node, label in drawing.nodes(data="label") if label is not None}
    drawing_by_name = nx.relabel_nodes(drawing, names)
    if len(drawing_by_name) < len(drawing):
        labels = [names.get(node, node) for node in drawing]
        raise ValueError(f"Two GML nodes have the label {max(labels, key=labels.count)!r}.")
    return drawing_by_name


def _read_arrows(text: str) -> nx.MultiDiGraph:
    kind, block = parse(text)
    if kind in ("mag", "pag"):
        raise ValueError(f"A {kind!r} stands for many causal graphs. Give one of them, as a 'dag'.")
    drawing = nx.MultiDiGraph()
    _draw(drawing, block, {})
    return drawing


def _draw(drawing: nx.MultiDiGraph, block: Block, inherited: dict[str, Attributes]) -> list[str]:
    """Add a block's nodes and edges, and return the nodes that it mentions."""
    defaults = dict(inherited)
    mentioned: list[str] = []
    for statement in block.statements:
        if isinstance(statement, Defaults):
            defaults[statement.subject] = defaults.get(statement.subject, {}) | statement.attributes
            continue
        groups = []
        for operand in statement.operands:
            if isinstance(operand, Block):
                groups.append(_draw(drawing, operand, defaults))
            else:
                if operand not in drawing:
                    drawing.add_nodes_from([(operand, defaults.get("node", {}))])
                groups.append([operand])
            mentioned += groups[-1]
        if not statement.marks:
            drawing.add_nodes_from((node, statement.attributes) for node in groups[0])
        direction = (defaults.get("edge", {}) | statement.attributes).get("dir", "forward")
        for tails, mark, heads in zip(groups, statement.marks, groups[1:], strict=False):
            attributes = {"dir": direction} if mark == "->" else {"mark": mark}
            drawing.add_edges_from((*ends, attributes) for ends in product(tails, heads))
    return mentioned
