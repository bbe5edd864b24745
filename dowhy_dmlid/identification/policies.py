"""Shifts and rules, which ask more of a graph than constants do."""

from __future__ import annotations

from collections.abc import Mapping

import networkx as nx

from ..errors import NotEstimableError, NotIdentifiableError
from ..graph.admg import ADMG, Node, Nodes, listing
from .formula import Natural, Term
from .terms import msbd_term, split_term


def shift_term(graph: ADMG, shifted: Nodes, outcomes: Nodes, keep: Nodes) -> Term | None:
    """One adjustment for treatments that all move at once, none a cause of another."""
    term = msbd_term(graph, shifted, outcomes, keep)
    if term is None or sum(bool(stage.sets) for stage in term.stages) > 1:
        return None
    history = {v for stage in term.stages[:-1] for v in (*stage.summed, *stage.pinned)}
    apart = all(graph.descendants([x]) & shifted == {x} for x in shifted)
    tied = graph.cut(out_of=shifted).m_connected(shifted, history) & (outcomes - history)
    return term if apart and not tied else None


def natural_term(
    graph: ADMG,
    treatments: Nodes,
    outcomes: Nodes,
    keep: Nodes,
    mediated: Mapping[Node, Nodes] | None,
) -> Term:
    """The joint law of a treatment's natural value and the outcomes under intervention."""
    names = listing(graph.sorted(treatments))
    if len(treatments) > 1:
        raise NotEstimableError(
            f"Moving {names} from their natural values needs the sequential back-door criterion, "
            "with no hidden common cause of one and a later one. What can work here: a move of "
            "one, with Shift(0) for the others."
        )
    term = split_term(graph, treatments, outcomes, keep, True, mediated, Natural)
    if term is None:
        raise NotIdentifiableError(
            f"The effect of shifting {names} is not identifiable from this graph, although that of "
            f"setting it may be. A shift starts from the natural value of {names}, and hidden "
            f"common causes tie that value to a child of {names} on the way to "
            f"{listing(graph.sorted(outcomes))}. What can work here: levels of a discrete {names}."
        )
    return term


def with_rules(graph: ADMG, reads: Mapping[Node, Nodes]) -> ADMG:
    """The graph with an edge from each input of a rule to its treatment."""
    try:
        return graph.with_parents(reads)
    except nx.NetworkXUnfeasible:
        raise NotIdentifiableError(
            f"A rule for {listing(reads)} reads a variable that its own treatment affects. A rule "
            "can use only what is known before the treatment."
        ) from None


def rule_term(
    graph: ADMG, treatments: Nodes, outcomes: Nodes, keep: Nodes, reads: Mapping[Node, Nodes]
) -> Term:
    term = msbd_term(with_rules(graph, reads), treatments, outcomes, keep, reads)
    if term is None:
        inputs = listing(graph.sorted(frozenset().union(*reads.values())))
        raise NotEstimableError(
            f"A rule on variables that earlier treatments affect ({inputs}) needs the sequential "
            "back-door criterion to hold with them in the history, and in this graph it does not. "
            "What can work here: constant values, or rules on baseline covariates."
        )
    return term
