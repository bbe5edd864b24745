"""The graph of a ``CausalModel``, as the user gave it and not as DoWhy's parser left it."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import product
from typing import Any

import networkx as nx
from dowhy import CausalModel

from ..graph.admg import Node
from ..graph.classes import CLASS, GraphClass
from ..graph.limits import checked_nesting
from ..graph.marks import edge_mark
from ..graph.matching import named_by_columns
from ..graph.reading import as_dag, class_in, graph_text, is_text, member_dag, read_graph
from ..graph.searches import is_search_result
from ..identification.query import NAMED_INSTRUMENTS

# DoWhy's parser takes seconds on more than this, and doubles its time with each level.
_MOST_CHARACTERS_FOR_DOWHY, _MOST_NESTING_FOR_DOWHY = 20_000, 4


def dag_of(graph: Any, columns: Sequence[Node] | None = None) -> nx.DiGraph:
    """Our reading of graph text, a file, a networkx graph or a gcm model. Of a class, a member."""
    if is_text(graph) or is_search_result(graph):
        graph = read_graph(graph)
    if isinstance(graph, GraphClass):
        return member_dag(graph if columns is None else graph.named_by(columns))
    if not isinstance(graph, nx.Graph) and isinstance(getattr(graph, "graph", None), nx.Graph):
        graph = graph.graph
    if not isinstance(graph, nx.Graph):
        return read_graph(graph)
    if not graph.is_directed():
        raise ValueError("The graph is undirected. Give a networkx DiGraph.")
    merged = not graph.is_multigraph() and any(
        edge_mark("->", attributes) == "<->" for *_, attributes in graph.edges(data=True)
    )
    if merged or any(str(node).strip('"') == "<->" for node in graph):
        raise ValueError(
            "This graph had a bidirected edge ('<->' or dir=both) that its parser lost. Import "
            "dowhy_dmlid before building the CausalModel, or use dowhy_dmlid.read_graph(text)."
        )
    return as_dag(graph)


class _OnlyAClass:
    """In place of DoWhy's graph, so that none of its methods takes one member for the truth."""

    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes

    def get_all_nodes(self, include_unobserved: bool = True) -> list[Node]:
        return self._nodes

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ValueError(
            "This model's graph is an equivalence class, and DoWhy's own methods need one causal "
            "graph. Give method_name='dmlid' to identify_effect and estimate_effect. The "
            "estimand's plot() draws the class."
        )


def keeping_the_graph(stock: Callable[..., None]) -> Callable[..., None]:
    """Wrap ``init_graph``. Other methods keep DoWhy's reading of the text wherever it has one."""

    def init_graph(self: CausalModel, graph: Any, identify_vars: bool) -> None:
        text, is_small = graph, True
        # Only a dmlid call may fail on a file that DoWhy can read.
        with suppress(OSError, ValueError):
            text = graph_text(graph) if is_text(graph) else graph
        if (family := class_in(text)) is not None:
            self._dmlid_graph = family.named_by(list(self._data.columns))
            self._graph = _OnlyAClass(list(self._dmlid_graph.ends))
            return
        if not is_text(graph):
            stock(self, graph, identify_vars)
            self._dmlid_graph = (graph if isinstance(graph, nx.Graph) else graph.graph).copy()
            return
        if isinstance(text, str):
            is_shallow = checked_nesting(text) <= _MOST_NESTING_FOR_DOWHY
            is_small = is_shallow and len(text) <= _MOST_CHARACTERS_FOR_DOWHY
        self._dmlid_graph = text
        if is_small:
            with suppress(Exception), _quietly():
                stock(self, graph, identify_vars)
                if all(self._graph._graph.degree[v] for v in (*self._treatment, *self._outcome)):
                    return
        try:
            dag = named_by_columns(read_graph(text), list(self._data.columns))
        except ValueError:
            if not hasattr(self, "_graph"):
                raise
        else:
            stock(self, dag, identify_vars)

    return init_graph


@contextmanager
def _quietly() -> Iterator[None]:
    """DoWhy logs, and pydot prints, errors about text that we go on to read."""
    logger = logging.getLogger("dowhy.causal_graph")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.disabled = was_disabled


def model_graph(model: CausalModel, not_variables: Sequence[Node]) -> nx.DiGraph:
    if not hasattr(model, "_dmlid_graph"):
        return _built_by_dowhy(model)
    dag = named_by_columns(dag_of(model._dmlid_graph), list(model._data.columns))
    if model._missing_nodes_as_confounders:
        if CLASS in dag.graph:
            raise ValueError("missing_nodes_as_confounders needs one causal graph, not a class.")
        ends = [node for node in (*model._treatment, *model._outcome) if node in dag]
        others = [c for c in model._data.columns if c not in dag and c not in not_variables]
        dag.add_edges_from(product(others, ends))
    return dag


def _built_by_dowhy(model: CausalModel) -> nx.DiGraph:
    graph = model._graph._graph.copy()
    for _, attributes in graph.nodes(data=True):
        attributes.pop("observed", None)  # DoWhy's guess, not the user's mark
    instruments = getattr(model, "_instruments", None)
    graph.graph[NAMED_INSTRUMENTS] = tuple(instruments or ())
    # Nobody names an instrument for a treatment that is not confounded.
    if instruments and not model._common_causes:
        for ends in product(model._treatment, model._outcome):
            cause = "U({},{})".format(*ends)
            graph.add_node(cause, latent=True)
            graph.add_edges_from((cause, end) for end in ends)
    return graph
