"""The picture of a query: causes on the left, effects on the right."""

from __future__ import annotations

from typing import Any

import networkx as nx
import numpy as np

from ..graph.admg import ADMG, NONE, Node, listing
from ..graph.ends import CIRCLE, HEAD, TAIL
from ..identification.algorithm import Hedge
from ..identification.query import Query
from .figures import BLUE, GREY, ORANGE, new_figure, wrapped

MOST_NODES = 100
_ROW_HEIGHT = 0.8  # inches
_LABEL_WIDTH = 18  # characters


def _layout(graph: ADMG) -> dict[Node, tuple[float, float]]:
    """Each node as late as its children allow, and near the height of its parents."""
    dag = nx.DiGraph({node: graph.sorted(graph.parents[node]) for node in graph.order})
    layers = [graph.sorted(layer) for layer in nx.topological_generations(dag)][::-1]
    places: dict[Node, tuple[float, float]] = {}
    for depth, layer in enumerate(layers):
        pull = {v: np.mean([places[p][1] for p in graph.parents[v]] or [0]) for v in layer}
        for k, node in enumerate(sorted(layer, key=lambda v: -pull[v])):
            places[node] = depth, (len(layer) - 1) / 2 - k
    return places


def _marks(query: Query, start: Node, end: Node, is_bidirected: bool) -> tuple[str, str]:
    """Those of the class, if the graph is only a member of one."""
    if query.equivalence is None:
        return HEAD if is_bidirected else TAIL, HEAD
    family = query.equivalence.family
    marks = family.ends[end][start], family.ends[start][end]
    return (TAIL, TAIL) if family.kind == "cpdag" and CIRCLE in marks else marks


def plot_query(query: Query) -> Any:
    from matplotlib.patches import FancyArrowPatch

    graph = query.graph
    if len(graph.order) > MOST_NODES:
        graph = graph.subgraph(graph.ancestors(query.outcomes).union(query.treatments))
    if len(graph.order) > MOST_NODES:
        raise ValueError(
            f"{len(graph.order)} nodes are too many to draw: the limit is {MOST_NODES}."
        )
    hedge = next((r for r in query.answers.values() if isinstance(r, Hedge)), Hedge(NONE, NONE))
    labels = {node: wrapped(node, _LABEL_WIDTH) for node in graph.order}
    longest = max(len(line) for label in labels.values() for line in label.splitlines())
    pitch = np.array([1.1 + 0.085 * longest, _ROW_HEIGHT])
    places = {node: pitch * place for node, place in _layout(graph).items()}

    # Each edge is a start, an end, how much it bends, and whether it is bidirected.
    edges = []
    for node in graph.order:
        for parent in graph.sorted(graph.parents[node]):
            skips = places[node][0] - places[parent][0] > 1.5 * pitch[0]
            upward = places[node][1] + places[parent][1] > 0
            edges.append((parent, node, (-0.25 if upward else 0.25) * skips, False))
        later = graph.order[graph.order.index(node) :]
        edges += [(node, other, -0.45, True) for other in later if other in graph.siblings[node]]
    points = [*places.values()]
    for start, end, bend, _ in edges:
        across = (places[end] - places[start])[::-1] * [1, -1]
        points.append((places[start] + places[end] + bend * across) / 2)
    low, high = np.min(points, axis=0) - pitch / 2, np.max(points, axis=0) + pitch / 2
    spare = max(5 - (high - low)[0], 0) / 2
    low[0], high[0] = low[0] - spare, high[0] + spare

    with new_figure(high[0] - low[0], high[1] - low[1] + 0.7) as figure:
        axes = figure.add_subplot(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        axes.axis("off")
        boxes = {}
        for node, place in places.items():
            is_asked = node in query.treatments or node in query.outcomes
            box = {
                "boxstyle": "round,pad=0.45",
                "facecolor": BLUE if is_asked else "white",
                "edgecolor": ORANGE if node in hedge.outer else BLUE if is_asked else GREY,
                "linewidth": 3 if node in hedge.outer else 1,
            }
            colour = "white" if is_asked else "black"
            text = axes.text(*place, labels[node], ha="center", va="center", color=colour, bbox=box)
            boxes[node] = text.get_bbox_patch()
        circles = []
        for start, end, bend, is_bidirected in edges:
            in_hedge, (left, right) = (
                {start, end} <= hedge.outer,
                _marks(query, start, end, is_bidirected),
            )
            arrow = FancyArrowPatch(
                places[start],
                places[end],
                patchA=boxes[start],
                patchB=boxes[end],
                arrowstyle=f"{'<|' * (left == HEAD)}-{'|>' * (right == HEAD)}",
                shrinkA=5 if left == CIRCLE else 2,
                shrinkB=5 if right == CIRCLE else 2,
                connectionstyle=f"arc3,rad={bend}",
                linestyle=(0, (4, 3)) if is_bidirected else "solid",
                linewidth=1.8 if in_hedge else 1,
                color=ORANGE if in_hedge else GREY if is_bidirected else "black",
                mutation_scale=12,
                zorder=4,  # after the boxes, whose outlines it stops at
            )
            axes.add_patch(arrow)
            circles += [(arrow, k) for k, mark in ((0, left), (2, right)) if mark == CIRCLE]
        verdict = "not identifiable (cause in orange)" if hedge.outer else "identifiable"
        title = f"Effect of {listing(query.treatments)} on {listing(query.outcomes)}: {verdict}"
        figure.suptitle(wrapped(title, int(11 * (high - low)[0])), fontsize=10)
        if any(is_bidirected for *_, is_bidirected in edges):
            figure.supxlabel("Dashed: a hidden common cause", fontsize=8, color=GREY)
        if circles:
            figure.draw_without_rendering()  # only then are the ends of the edges known
        for arrow, k in circles:
            point = np.asarray(arrow.get_path().vertices)[k]
            axes.plot(*point, "o", color=arrow.get_edgecolor(), mfc="white", zorder=5)
    return figure
