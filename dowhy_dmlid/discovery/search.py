"""PAGs from causal-learn's search for edges, at several levels and on subsamples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..data.columns import Column
from ..graph import pag
from ..graph.admg import Node
from ..graph.classes import GraphClass
from ..graph.ends import CIRCLE, Ends, InvalidClassError, pairs
from .independence import IndependenceTest, functions_of

LEVELS = 0.001, 0.01, 0.05, 0.2
_LEVEL_OF_A_SUBSAMPLE, _SHARE_OF_ROWS = 0.01, 0.7
_MOST_ROWS = 20_000
_MOST_GIVEN = 4


def learned_classes(
    columns: Sequence[Column], n_resamples: int, tiers: Any, rng: np.random.Generator
) -> Iterator[GraphClass | None]:
    """None stands for a search whose tests contradict each other, or the tiers."""
    functions, names = [functions_of(c) for c in columns], [column.name for column in columns]
    rows = np.lexsort([column.data for column in columns])  # their order must not matter
    whole = IndependenceTest(functions, rng.permutation(rows)[:_MOST_ROWS])
    for level in LEVELS:
        yield _learned(names, whole, level, tiers)
    size = min(int(_SHARE_OF_ROWS * len(rows)), _MOST_ROWS)
    for _ in range(n_resamples):
        test = IndependenceTest(functions, rng.permutation(rows)[:size])
        yield _learned(names, test, _LEVEL_OF_A_SUBSAMPLE, tiers)


def _learned(
    names: list[Node], test: IndependenceTest, level: float, tiers: Any
) -> GraphClass | None:
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.utils.cit import CIT_Base
    from causallearn.utils.FAS import fas

    class Adapted(CIT_Base):
        method, __call__ = test.method, staticmethod(test)

    blank, nodes = np.zeros((2, len(names))), [GraphNode(str(k)) for k in range(len(names))]
    found = fas(blank, nodes, Adapted(blank), level, depth=_MOST_GIVEN, show_progress=False)[0]
    skeleton: Ends = {
        k: dict.fromkeys(np.flatnonzero(row).tolist(), CIRCLE) for k, row in enumerate(found.graph)
    }

    def is_collider(a: Any, middle: Any, c: Any) -> bool:
        return middle not in test.separator(a, c)

    # causal-learn's own orientation errs even on perfect tests.
    ends = pag.pag_of(skeleton, is_collider)
    named: dict[Node, Node] = dict(enumerate(names))
    edges = [(named[a], ends[b][a], ends[a][b], named[b]) for a, b in pairs(ends)]
    try:
        family = GraphClass.checked("pag", names, edges)
        return family if tiers is None else family.with_tiers(tiers)
    except InvalidClassError:
        return None
