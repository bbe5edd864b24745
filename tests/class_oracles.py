"""A second reading of equivalence classes, by brute force and by the published algorithm.

A graph here is a dict from each ordered pair of neighbours to the mark at the second.
"""

from itertools import combinations, product

import networkx as nx


def mag_of(problem):
    dag, nodes, marks = problem.dag, problem.nodes, {}
    above = {v: nx.ancestors(dag, v) for v in nodes}
    for a, b in combinations(nodes, 2):
        if not nx.is_d_separator(dag, a, b, (above[a] | above[b]).intersection(nodes) - {a, b}):
            marks[b, a], marks[a, b] = ("-" if u in above[v] else ">" for u, v in ((a, b), (b, a)))
    return marks


def _independences(nodes, marks):
    dag = nx.DiGraph([(a, b) for a, b in marks if marks[b, a] == "-"])
    dag.add_nodes_from(nodes)
    if not nx.is_directed_acyclic_graph(dag):
        return None
    for a, b in [(a, b) for a, b in marks if marks[a, b] == marks[b, a] == ">"]:
        if nx.has_path(dag, a, b):
            return None
        dag.add_edge(frozenset((a, b)), a)
    return [
        nx.is_d_separator(dag, a, b, set(given))
        for a, b in combinations(nodes, 2)
        if (a, b) not in marks
        for size in range(len(nodes) - 1)
        for given in combinations([v for v in nodes if v not in (a, b)], size)
    ]


def equivalent(nodes, marks, kinds=("->", ">-", ">>")):
    """Every graph on the same edges with the same independences."""
    edges, own = [(a, b) for a, b in marks if a < b], _independences(nodes, marks)
    for choice in product(kinds, repeat=len(edges)):
        other = {}
        for (a, b), kind in zip(edges, choice, strict=True):
            other[b, a], other[a, b] = kind
        if _independences(nodes, other) == own:
            yield other


def shared_marks(graphs):
    return {e: mark if all(g[e] == mark for g in graphs) else "o" for e, mark in graphs[0].items()}


def as_tetrad(nodes, marks):
    edges = [f"{a} {marks[b, a].replace('>', '<')}-{marks[a, b]} {b}" for a, b in marks if a < b]
    lines = (f"{k}. {edge}" for k, edge in enumerate(edges, start=1))
    return "\n".join(["Graph Nodes:", ";".join(nodes), "", "Graph Edges:", *lines])


def idp(nodes, marks, treatments, outcomes):
    """Jaber, Zhang and Bareinboim (2019)."""
    whole = nx.Graph(list(marks))
    whole.add_nodes_from(nodes)

    def is_parent(a, b):
        return marks.get((a, b)) == ">" and marks[b, a] == "-"

    def is_visible(a, b):
        chained = nx.Graph([e for e in marks if marks[e] == marks[e[::-1]] == ">"])
        chained.add_node(a)
        chained = chained.subgraph(v for v in chained if is_parent(v, b))
        return is_parent(a, b) and any(
            marks[c, v] == ">" and c != b and c not in whole[b]
            for v in nx.node_connected_component(chained, a)
            for c in whole[v]
        )

    hidden = {(a, b) for a, b in marks if not is_visible(a, b) and not is_visible(b, a)}
    forward = nx.DiGraph([(a, b) for a, b in marks if marks[b, a] != ">"])
    circles = nx.Graph([e for e in marks if marks[e] == marks[e[::-1]] == "o"])
    for graph in (forward, circles):
        graph.add_nodes_from(nodes)

    def buckets(within):
        return list(nx.connected_components(circles.subgraph(within)))

    def component(start, within):
        steps = [(a, b) for a, b in hidden if a in start and b in within]
        for a, b in steps:
            later = [(b, c) for c in whole[b] if c in within and c != a and (b, c) in hidden]
            steps += [s for s in later if marks[a, b] == marks[s[::-1]] == ">" and s not in steps]
        return set(start) | {b for _, b in steps}

    def region(start, within):
        found = component(start, within)
        return set().union(*(bucket for bucket in buckets(within) if bucket & found))

    def solve(target, within):
        if not target or target == within:
            return True
        for bucket in (bucket for bucket in buckets(within) if not bucket & target):
            below = set().union(*(nx.descendants(forward.subgraph(within), v) for v in bucket))
            if component(bucket, within) & below <= bucket:
                return solve(target, within - bucket)
        for bucket in buckets(target):
            first = region(bucket, target)
            if first != target != (second := region(target - first, target)):
                return all(solve(part, within) for part in (first, second, first & second))
        return False

    rest = forward.subgraph(set(nodes) - set(treatments))
    return solve(set(outcomes).union(*(nx.ancestors(rest, y) for y in outcomes)), set(nodes))
