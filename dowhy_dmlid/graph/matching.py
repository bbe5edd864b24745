"""Which nodes are columns of the table, and which are hidden."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

import networkx as nx

from .admg import Node

_SIMILARITY_OF_A_TYPO = 0.88


def match_columns(dag: nx.DiGraph, columns: Sequence[Node]) -> nx.DiGraph:
    """A copy in which each node is a column or carries ``latent=True``.

    Text can only spell names as strings, so the node ``"3"`` is the column ``3``.
    """
    known = set(columns)
    spelled = {str(column): column for column in columns}
    dag = nx.relabel_nodes(
        dag, {node: spelled.get(str(node), node) for node in dag if node not in known}
    )
    unused = [column for column in columns if column not in dag]
    for node, attributes in dag.nodes(data=True):
        if node in known or attributes.get("latent"):
            continue
        column = near_match(node, unused)
        if column is not None:
            raise ValueError(
                f"The graph's node {node!r} is not a column, so it would count as hidden, but the "
                f"column {column!r} is not in the graph. Give them the same name, or mark the node "
                "[latent] if it is meant to be hidden."
            )
        attributes["latent"] = True
    return dag


def near_match(name: Node, candidates: Sequence[Node]) -> Node | None:
    """The candidate that differs from ``name`` only by case, spacing or a slip of the hand."""
    plain = _plain(name)
    numbers = re.findall(r"\d+", plain)
    by_plain = {_plain(candidate): candidate for candidate in candidates}
    alike = [other for other in by_plain if re.findall(r"\d+", other) == numbers]
    close = get_close_matches(plain, alike, n=1, cutoff=_SIMILARITY_OF_A_TYPO)
    return by_plain[close[0]] if close else None


def _plain(name: Node) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", str(name))).casefold()
