"""Absorbing nodes: events that end a unit's follow-up.

Nothing exists after one, so whatever the table holds there is replaced: the outcome and later
events by 1, and other columns by one fixed value, which no model or weight then depends on.
"""

from __future__ import annotations

from dataclasses import replace

import networkx as nx
import pandas as pd

from ..errors import NotEstimableError
from ..graph.admg import Node
from ..identification.query import Query


def with_endings(query: Query, frame: pd.DataFrame) -> tuple[Query, pd.DataFrame]:
    """A graph in which each absorbing node is a parent of all that it ends, and a filled frame."""
    if not query.absorbing:
        return query, frame
    dag, frame, columns = query.dag.copy(), frame.copy(deep=False), set(query.observed)
    events = {v: _as_event(frame[v]) for v in (*query.absorbing, *query.outcomes)}
    for node in query.absorbing:
        earlier, after = nx.ancestors(dag, node) | {node}, frame[events[node] == 1]
        empty = (v for v in columns - earlier if len(after) and after[v].isna().all())
        dag.add_edges_from((node, v) for v in [*empty, *query.outcomes] if v not in earlier)
    for node in query.absorbing:
        dag.add_edges_from((node, v) for v in nx.descendants(dag, node) & columns)
    for node in query.observed:
        before = [events[v] == 1 for v in query.absorbing if dag.has_edge(v, node)]
        ended = pd.concat(before, axis=1).any(axis=1).to_numpy() if before else None
        if node in events:
            frame[node] = events[node] if ended is None else events[node].mask(ended, 1)
        elif ended is not None and len(seen := frame[node][~ended].dropna()):
            ranked = seen.sort_values(key=lambda v: v.astype(str) if v.dtype == object else v)
            frame[node] = frame[node].mask(ended, ranked.iloc[len(seen) // 2])
    is_same = dag.number_of_edges() == query.dag.number_of_edges()
    return query if is_same else replace(query, dag=dag), frame


def endings_of(query: Query) -> dict[Node, tuple[Node, ...]]:
    asked = (*query.treatments, *query.outcomes)
    found = {v: tuple(e for e in query.absorbing if query.dag.has_edge(e, v)) for v in asked}
    return {node: events for node, events in found.items() if events}


def _as_event(series: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(series.astype(object), errors="coerce").astype(float)
    if not numbers[series.notna()].isin((0, 1)).all():
        raise NotEstimableError(
            f"{series.name!r} must be 0 or 1: an absorbing event ends follow-up, and from then on "
            "the outcome is 1. Any other outcome would not exist for the units that it took."
        )
    return numbers if numbers.isna().any() else numbers.astype(int)
