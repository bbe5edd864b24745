"""Interventional distributions that are a single term."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from ..graph.admg import ADMG, NONE, Node, Nodes
from .formula import Index, Mediated, Natural, Stage, Term, node_of


def effective_treatments(graph: ADMG, treatments: Nodes, outcomes: Nodes) -> Nodes:
    """The treatments that reach an outcome other than through another treatment."""
    return graph.outside_parents(graph.ancestors(outcomes, within=graph.nodes - treatments))


def msbd_term(
    graph: ADMG,
    treatments: Nodes,
    outcomes: Nodes,
    keep: Nodes = NONE,
    reads: Mapping[Node, Nodes] | None = None,
    moved: Nodes = NONE,
) -> Term | None:
    """P(outcomes | do(treatments)) by the sequential back-door criterion, if that holds.

    The history of each treatment is the largest that could help, so no subsets are searched.
    The baseline variables ``keep`` are forced into the first history. A treatment in ``reads`` is
    set by a rule on those of its parents, so it keeps their edges when it is intervened on. One
    that is ``moved`` from its natural value keeps all its edges, and the term draws that value.
    """
    reads = reads or {}
    relevant = (
        graph.cut(into=treatments & graph.nodes - moved).with_parents(reads).ancestors(outcomes)
    )
    sequence = graph.sorted(treatments & relevant)
    history = NONE
    stages: list[Stage] = []
    affected = [NONE]
    for treatment in reversed(sequence):
        affected.append(affected[-1] | graph.descendants([treatment]))
    for k, treatment in enumerate(sequence):
        added = graph.nodes - affected.pop() - history
        if added or graph.parents[treatment] or graph.siblings[treatment]:
            later = sequence[k + 1 :]
            rules = {x: reads[x] - {treatment} for x in later if x in reads}
            cut = graph.cut(into=set(later) - moved, out_of=[treatment]).with_parents(rules)
            added &= cut.ancestors(outcomes | keep | history | {treatment})
            history |= added
            if cut.m_connected([treatment], history) & (outcomes - history):
                return None
        stages.append(_stage(graph, sequence[:k][-1:], added, outcomes))
        stages += [Stage(pinned=(Natural(treatment),))] * (k > 0 and treatment in moved)
        history |= {treatment}
    stages.append(_stage(graph, sequence[-1:], outcomes - history, outcomes))
    return pruned(graph, stages, keep.union(*(reads.get(x, NONE) for x in sequence)))


def district_term(graph: ADMG, district: Nodes) -> Term:
    """The factor Q[district] of a whole district, which always is a term."""
    nodes = graph.sorted(district | graph.outside_parents(district))
    return _merged(Stage(pinned=(v,)) if v in district else Stage(sets=(v,)) for v in nodes)


def split_term(
    graph: ADMG,
    treatments: Nodes,
    outcomes: Nodes,
    keep: Nodes = NONE,
    observed: bool = False,
    mediated: Mapping[Node, Nodes] | None = None,
    second: Callable[[Node], Index] = Mediated,
) -> Term | None:
    """The edge g-formula, in which each district reads a treatment as assigned or as natural.

    Summed over the natural values, it is P(outcomes | do(treatments)). With ``observed`` it is
    the joint law of the outcomes under intervention and the treatments without it. There is no
    such term if a district would have to read one treatment both ways. A treatment's ``mediated``
    children read its ``second`` value.
    """
    if not observed:
        treatments = effective_treatments(graph, treatments, outcomes)
    graph = graph.subgraph(graph.ancestors(outcomes | keep | treatments))
    intervened = graph.ancestors(outcomes, within=graph.nodes - treatments)
    untouched = graph.ancestors(treatments) if observed else NONE
    if intervened & untouched & graph.descendants(treatments):
        return None
    readings: dict[Node, dict[Node, Index]] = {}
    for district in graph.districts(graph.nodes):
        reading: dict[Node, Index] = {}
        for treatment in treatments:
            children = graph.children[treatment] & district
            own = (mediated or {}).get(treatment, NONE)
            wanted = {second(treatment) if c in own else treatment for c in children & intervened}
            if treatment in district or children & untouched:
                wanted.add(Natural(treatment))
            if len(wanted) > 1:
                return None
            if wanted or children:
                reading[treatment] = wanted.pop() if wanted else treatment
        readings.update(dict.fromkeys(district, reading))
    natural = frozenset(x for x in treatments if observed or graph.siblings[x])
    return pruned(graph, _schedule(graph, treatments, natural, outcomes, readings), keep)


def _schedule(
    graph: ADMG,
    treatments: Nodes,
    natural: Nodes,
    outcomes: Nodes,
    readings: dict[Node, dict[Node, Index]],
) -> Iterable[Stage]:
    """Order the nodes so that readings change rarely, since each change costs a weight."""
    current: dict[Node, Index] = {}
    waiting = {node: len(graph.parents[node]) for node in graph.order}
    ready = [node for node in graph.order if not waiting[node]]

    def changes(node: Node) -> tuple[Index, ...]:
        if node in treatments and node not in natural:
            return (node,)
        return tuple(
            readings[node][x] for x in current if readings[node].get(x, current[x]) != current[x]
        )

    while ready:
        # Treatments come late, after all baseline variables; an outcome comes last.
        node = min(ready, key=lambda v: (v in outcomes, bool(changes(v)), v in treatments))
        sets = changes(node)
        current.update((node_of(index), index) for index in sets)
        if node in natural:
            current[node] = Natural(node)
            yield Stage(sets, pinned=(Natural(node),))
        else:
            yield _stage(graph, sets, frozenset([node]) - treatments, outcomes)
        ready.remove(node)
        for child in graph.sorted(graph.children[node]):
            waiting[child] -= 1
            if not waiting[child]:
                ready.append(child)


def pruned(graph: ADMG, stages: Iterable[Stage], keep: Nodes = NONE) -> Term:
    """The same term without variables that nothing drawn later depends on.

    On a DAG with one treatment, what stays is the optimal adjustment set.
    """
    merged = _merged(stages).stages
    histories = [NONE]
    for stage in merged:
        histories[-1] |= {node_of(index) for index in stage.sets}
        histories.append(histories[-1].union(map(node_of, stage.pinned), stage.summed))
    needed = keep
    kept = []
    for stage, history in zip(reversed(merged), reversed(histories[:-1]), strict=True):
        summed = tuple(node for node in stage.summed if node in needed)
        needed |= graph.m_connected([*map(node_of, stage.pinned), *summed], history) & history
        sets = tuple(index for index in stage.sets if node_of(index) in needed)
        kept.append(Stage(sets, stage.pinned, summed))
    return _merged(reversed(kept))


def hoisted(graph: ADMG, context: Sequence[Node], term: Term) -> Term:
    """The same term, with each sum taken before the settings that it does not depend on."""
    stages = list(term.stages)
    for k in range(len(stages) - 1, 0, -1):
        stage, previous = stages[k], stages[k - 1]
        earlier = (index for s in stages[:k] for index in (*s.sets, *s.pinned, *s.summed))
        history, sets = {*context, *map(node_of, earlier)}, set(map(node_of, stage.sets))
        if not sets & (history | graph.m_connected(stage.summed, history)):
            stages[k - 1] = Stage(previous.sets, previous.pinned, previous.summed + stage.summed)
            stages[k] = Stage(stage.sets, stage.pinned)
    return _merged(stages)


def _stage(graph: ADMG, sets: Sequence[Index], drawn: Nodes, outcomes: Nodes) -> Stage:
    return Stage(tuple(sets), graph.sorted(drawn & outcomes), graph.sorted(drawn - outcomes))


def _merged(stages: Iterable[Stage]) -> Term:
    """Join stages until each draws something and each but the first sets something anew."""
    result: list[Stage] = []
    current: dict[Node, Index] = {}
    pending: dict[Node, Index] = {}
    for stage in stages:
        pending.update((node_of(index), index) for index in stage.sets)
        if not (stage.pinned or stage.summed):
            continue
        sets = tuple(index for node, index in pending.items() if current.get(node) != index)
        start = result.pop() if result and not sets else Stage(sets)
        result.append(Stage(start.sets, start.pinned + stage.pinned, start.summed + stage.summed))
        current.update((node_of(index), index) for index in (*sets, *stage.pinned))
        pending.clear()
    return Term(tuple(result))
