"""Which nodes are columns of the table, and which are hidden."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise

import networkx as nx

from .admg import Node

CAPTIONS = ("label", "name")  # attributes that may hold a node's real name
RUNS = "unquoted_runs"  # a graph's attribute: words that stood side by side in its text
_NUMBERS = "node_numbers"  # and another: the numbers of the nodes that were named by captions
_SIMILARITY_OF_A_TYPO = 0.88
_MOST_WORDS_IN_A_NAME = 12


def _captions(dag: nx.DiGraph, node: Node) -> list[str]:
    found = (dag.nodes[node].get(key) for key in CAPTIONS)
    texts = (str(caption) for caption in found if caption not in (None, "", r"\N"))
    return [re.sub(r'^"(.*)"$', r"\1", text) for text in texts]  # pydot leaves the quotes on


def _renamed(dag: nx.DiGraph, names: Mapping[Node, Node]) -> nx.DiGraph:
    return nx.relabel_nodes(dag, names) if names else dag


def named_by_captions(dag: nx.DiGraph) -> nx.DiGraph:
    """Numbered nodes under their captions, if each has one of its own."""
    captions = {node: _captions(dag, node) for node in dag if str(node).isdigit()}
    names: dict[Node, Node] = {node: found[0] for node, found in captions.items() if found}
    distinct = set(names.values()).difference(node for node in dag if node not in names)
    if not names or len(distinct) < len(captions):
        return dag
    dag = _renamed(dag, names)
    dag.graph[_NUMBERS] = {name: number for number, name in names.items()}
    return dag


def named_by_columns(dag: nx.DiGraph, columns: Sequence[Node]) -> nx.DiGraph:
    """Each node under the name of its column: by its own name if that is one, else by a caption.

    Text can only spell names as strings, so the node ``"3"`` is the column ``3``.
    """
    known, spelled = set(columns), {str(column): column for column in columns}
    numbers = dag.graph.get(_NUMBERS, {})
    captioned = any(c in spelled for node in numbers if node in dag for c in _captions(dag, node))
    names: dict[Node, Node] = {}
    owners: dict[Node, Node] = {node: node for node in dag if node in known}
    for node in (node for node in dag if node not in known):
        spellings = [node] if dag.nodes[node].get("latent") else [node, *_captions(dag, node)]
        spellings += [numbers[node]] if node in numbers and not captioned else []
        column = next((spelled[str(name)] for name in spellings if str(name) in spelled), None)
        if column is not None:
            if owners.setdefault(column, node) != node:
                raise ValueError(
                    f"The nodes {owners[column]!r} and {node!r} both stand for the column "
                    f"{column!r}. Make them one node, or change a label."
                )
            names[node] = column
    return _renamed(dag, names)


def match_columns(dag: nx.DiGraph, columns: Sequence[Node]) -> nx.DiGraph:
    """A copy in which each node is a column or is marked ``latent`` or ``selected``."""
    dag, known = named_by_columns(dag, columns).copy(), set(columns)
    unused = [column for column in columns if column not in dag]
    unmarked = (v for v, own in dag.nodes.items() if not (own.get("latent") or own.get("selected")))
    absent = [v for v in unmarked if v not in known]
    _refuse_split_names(dag, set(absent), unused)
    for node in absent:
        for name in (node, *_captions(dag, node)):
            column = near_match(name, unused)
            if column is not None:
                raise ValueError(
                    f"The graph's node {name!r} is not a column, so it would count as hidden, but "
                    f"the column {column!r} is not in the graph. Give them the same name, or mark "
                    "the node [latent] if it is meant to be hidden."
                )
        dag.nodes[node]["latent"] = True
    return dag


def _refuse_split_names(dag: nx.DiGraph, absent: set[Node], unused: Sequence[Node]) -> None:
    """Without quotes, 'X -> blood pressure -> Y' is two edges and no path."""

    def refuse(words: Sequence[str], name: Node) -> None:
        raise ValueError(
            f"The graph reads {' '.join(words)!r} as {len(words)} names. If it is one, put it in "
            f"double quotes: \"{name}\". If not, separate them with ';'."
        )

    by_plain = {_plain(column): column for column in unused}
    for run in dag.graph.pop(RUNS, ()):
        plain = list(map(_plain, run)) if unused else []
        for start in range(len(plain) - 1):
            for end in range(start + 2, min(start + _MOST_WORDS_IN_A_NAME, len(run)) + 1):
                column = by_plain.get("".join(plain[start:end]))
                if column is not None:
                    words = run[start:end]
                    if absent.intersection(words) or re.split(r"[\s:]+", str(column)) == words:
                        refuse(words, column)
        for first, second in pairwise(run):
            if {first, second} <= absent:
                ends = dag.pred[first] and not dag.succ[first]
                if ends and dag.succ[second] and not dag.pred[second]:
                    refuse([first, second], f"{first} {second}")


def near_match(name: Node, candidates: Sequence[Node]) -> Node | None:
    """The candidate that differs from ``name`` only by case, spacing or a slip of the hand."""
    plain = _plain(name)
    numbers = re.findall(r"\d+", plain)
    by_plain = {_plain(candidate): candidate for candidate in candidates}
    alike = [other for other in by_plain if re.findall(r"\d+", other) == numbers]
    close = get_close_matches(plain, alike, n=1, cutoff=_SIMILARITY_OF_A_TYPO)
    return by_plain[close[0]] if close else None


def by_name(node: Node) -> tuple[list[str | int], str]:
    """A sort key that reads W2 before W10. No result may depend on the order of the input."""
    parts = re.split(r"(\d+)", str(node))
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], repr(node)


def _plain(name: Node) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", str(name))).casefold()
