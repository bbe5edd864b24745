"""What one more hidden common cause would do to a formula."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from ..graph.admg import ADMG, Node
from .algorithm import Hedge, identify
from .gaussian import GaussianModel
from .query import Query

VALID, CHANGES, DESTROYS = "formula holds", "formula changes", "not identifiable"
MOST_NODES = 60  # among the outcomes' ancestors; the pairs are quadratic in them


def added_confounders(query: Query) -> Iterator[tuple[Node, Node, str]]:
    """Each pair of the outcomes' ancestors with no hidden common cause yet, and its verdict.

    A confounder of any other node leaves the formula as it is.
    """
    query.require_identified()
    if not query.is_plain:
        raise ValueError(
            "added_confounders() needs a total effect in one graph, with no selection."
        )
    graph = query.graph.subgraph(query.graph.ancestors(query.outcomes))
    if len(graph.order) > MOST_NODES:
        raise ValueError(
            f"The outcome has {len(graph.order)} observed ancestors, and the limit for trying "
            f"every pair of them is {MOST_NODES}."
        )
    for first, second in combinations(graph.order, 2):
        if second not in graph.siblings[first]:
            added = {a: graph.siblings[a] | {b} for a, b in ((first, second), (second, first))}
            yield (
                first,
                second,
                _verdict(query, replace(graph, siblings={**graph.siblings, **added})),
            )


def _verdict(query: Query, graph: ADMG) -> str:
    treatments = frozenset(query.treatments)
    if any(isinstance(identify(graph, treatments, frozenset([y])), Hedge) for y in query.outcomes):
        return DESTROYS
    model = GaussianModel(graph)
    formulas = ((y, f) for y, f in query.marginals.items() if not isinstance(f, Hedge))
    return VALID if all(model.agrees(f, query.treatments, y) for y, f in formulas) else CHANGES
