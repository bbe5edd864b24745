"""Method names such as "backdoor.dmlid", which also say how the effect should be identified."""

from __future__ import annotations

from typing import Any

from ..errors import NotIdentifiableError
from ..identification.formula import Term
from ..identification.query import Query
from ..identification.terms import split_term
from .identifier import METHOD

PREFIXES = ("backdoor", "frontdoor", "iv", "mediation")
NAMES = (METHOD, *(f"{prefix}.{METHOD}" for prefix in PREFIXES))


def target_for(name: str, query: Query, target_units: Any) -> Any:
    """The population that the name means, if the name fits the effect."""
    prefix = name.removesuffix(METHOD).rstrip(".")
    asked = target_units.lower() if isinstance(target_units, str) else None
    if prefix == "iv" and asked in ("ate", "compliers"):
        return "compliers"
    if prefix and asked != "compliers":
        query.require_identified()
    if prefix and (asked == "compliers" or not _fits(prefix, query)):
        needs = {
            "backdoor": "a total effect that an adjustment identifies",
            "frontdoor": "a total effect that passes wholly through unconfounded mediators",
            "iv": "the effect among all compliers",
            "mediation": "estimand_type='nonparametric-nde' or 'nonparametric-nie'",
        }
        raise NotIdentifiableError(
            f"{name!r} is for {needs[prefix]}, and this question is another. With "
            "method_name='dmlid', the graph chooses the formula."
        )
    return target_units


def _fits(prefix: str, query: Query) -> bool:
    if query.mediators or prefix in ("mediation", "iv"):
        return bool(query.mediators) and prefix == "mediation"
    if prefix == "backdoor":
        return all(isinstance(formula, Term) for formula in query.marginals.values())
    graph, treatments = query.graph, frozenset(query.treatments)
    return not query.unreached and all(
        treatments.isdisjoint(graph.parents[y]) and split_term(graph, treatments, frozenset([y]))
        for y in query.outcomes
    )
