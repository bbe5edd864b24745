"""The effects that the graphs of a class allow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd
from dowhy import CausalModel

from ..errors import NotEstimableError, NotIdentifiableError
from ..graph import cpdag
from ..graph.admg import listing
from ..graph.classes import CLASS
from ..graph.reading import member_dag
from ..identification.algorithm import Hedge
from ..identification.formula import Term
from ..identification.printing import as_text, equations
from ..identification.query import Query
from ..interventions.regimes import UNSTATED
from .estimator import DMLIDEstimator
from .identifier import DMLIDIdentifier
from .model_graph import model_graph

MOST_EFFECTS = 64
NO_EFFECT, NOT_IDENTIFIED = "no effect", "not identified"
COLUMNS = ["effect", "std_error", "ci_lower", "ci_upper", "p_value"]


def possible_effects(
    model: CausalModel,
    control_value: Any = UNSTATED,
    treatment_value: Any = 1,
    method_params: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """One row for each distinct average effect among the DAGs of a CPDAG.

    Returns
    -------
    DataFrame
        The columns of ``estimate.effects``, the ``orientations`` that lead to the effect, and the
        ``answer`` in words. Each interval holds if its orientations are right.

    Examples
    --------
    >>> from dowhy_dmlid import datasets
    >>> data = datasets.backdoor(500).data[["X", "Y"]]
    >>> list(possible_effects(CausalModel(data, "X", "Y", "pdag { X -- Y }")).orientations)
    ['X -> Y', 'Y -> X']
    """
    asked = model._treatment, model._outcome, model._data.columns
    query = DMLIDIdentifier().identify_effect(model_graph(model, ()), *asked).query
    family, choices, queries = query.dag.graph.get(CLASS), [""], [query]
    if family is not None and family.kind != "cpdag" and not query.identified:
        raise NotIdentifiableError(
            "With hidden confounders, an effect that a class leaves open can be anything, so there "
            "is no list of them. possible_effects() needs a CPDAG."
        )
    if family is not None and family.kind == "cpdag":
        found = cpdag.leaves(family.ends, frozenset(query.treatments), frozenset(query.outcomes))
        if len(leaves := list(islice(found, MOST_EFFECTS + 1))) > MOST_EFFECTS:
            raise NotEstimableError(
                f"The class allows more than {MOST_EFFECTS} distinct effects, which is the limit. "
                "Say what came before the treatment, with read_graph(graph, tiers=...)."
            )
        choices = [listing(f"{a} -> {b}" for a, b in arrows) for arrows, _ in leaves]
        queries = [replace(query, dag=member_dag(replace(family, ends=ends))) for _, ends in leaves]
    rows = []
    for row in estimated(queries, model._data, control_value, treatment_value, method_params):
        if isinstance(row, NotEstimableError):
            raise row
        rows.append(row)
    table = pd.DataFrame(rows).reset_index(drop=True)
    return table.assign(orientations=choices, answer=list(map(answer_of, queries)))


def estimated(
    queries: Sequence[Query],
    data: pd.DataFrame,
    control_value: Any,
    treatment_value: Any,
    method_params: Mapping[str, Any] | None,
) -> Iterator[pd.Series | NotEstimableError]:
    """Each query's effect, or why there is none. A model that two need is fitted once."""
    first = None
    for query in queries:
        try:
            estimator = DMLIDEstimator(DMLIDIdentifier().estimand_of(query), **method_params or {})
            study = estimator.fit(data).study
            if first is not None:
                first.lend(study)
            first = first or study
            effects = estimator.estimate_effect(None, treatment_value, control_value).effects
        except NotEstimableError as error:
            yield error
            continue
        if len(effects) > 1:
            raise ValueError("A table of answers needs one numeric or binary outcome.")
        yield effects.iloc[0]


def answer_of(query: Query) -> str:
    """Alike for graphs that give the same adjustment."""
    formula = query.marginals[query.outcomes[0]]
    if isinstance(formula, Hedge):
        return NOT_IDENTIFIED
    if query.unreached:
        return NO_EFFECT
    if query.is_adjustment and isinstance(formula, Term):
        return (
            f"adjust for {listing(v for v in query.observed if v in formula.summed) or 'nothing'}"
        )
    return " ".join(as_text(equations(formula, query.treatments, query.outcomes)).split())
