"""What a table alone suggests about an effect."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from html import escape
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..data.table import Table, as_frame
from ..discovery.search import LEVELS, learned_classes
from ..errors import NotEstimableError
from ..estimation.dispatch import progress, single_blas_thread
from ..graph.classes import GraphClass, ranks_of
from ..graph.matching import by_name
from ..graph.reading import member_dag
from ..identification.query import Query
from ..interventions.regimes import UNSTATED
from .identifier import as_list
from .possible import COLUMNS, NO_EFFECT, answer_of, estimated

MOST_COLUMNS, FEWEST_ROWS = 20, 100
CONTRADICTORY = "no valid graph"
CAVEAT = (
    "This is a table of leads, not an estimate: in trials, one graph learned from data missed the "
    "truth 40% to 67% of the time, and each interval here takes its graph as given."
)


class Answers(pd.DataFrame):
    """A DataFrame that shows its caveat."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{CAVEAT}"

    def _repr_html_(self) -> str:
        return f"{self.to_html()}<p>{escape(CAVEAT)}</p>"


@single_blas_thread()
def explore(
    data: pd.DataFrame,
    treatment: Any,
    outcome: Any,
    tiers: Any = None,
    control_value: Any = UNSTATED,
    treatment_value: Any = 1,
    n_resamples: int = 20,
    random_state: int = 0,
    method_params: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Learn classes of graphs from the data, and tabulate what they say of an effect.

    Hidden confounders are allowed. A learned graph is wrong too often to earn a 95% interval, so
    this never returns a ``CausalEstimate``.

    Parameters
    ----------
    data : DataFrame
        Every column is a node. There may be 20, of any type, with no missing values.
    treatment, outcome : column names
    tiers : list of lists of names, optional
        What came before what, earliest first. It makes answers far more frequent.
    n_resamples : int
        Subsamples to search, besides four searches of the whole table at different levels.

    Returns
    -------
    DataFrame
        A row for each ``answer``: "not identified", "no effect", "no valid graph", or a formula.
        It has the ``share`` of the searches behind it, the columns of ``estimate.effects``, and
        any ``refusal`` to estimate it.
    """
    frame, options = as_frame(data), dict(method_params or {})
    if not (isinstance(n_resamples, Integral) and n_resamples >= 0):
        raise ValueError(f"n_resamples must be a whole number, not {n_resamples!r}.")
    if frame.shape[1] > MOST_COLUMNS or len(frame) < FEWEST_ROWS:
        raise NotEstimableError(
            f"explore() takes at most {MOST_COLUMNS} columns and at least {FEWEST_ROWS} rows, not "
            f"{frame.shape[1]:,} and {len(frame):,}. Keep the columns that bear on the question."
        )
    if {"fit_params", "missing", "event"} & options.keys():
        raise ValueError(
            "explore() tests whole, independent rows: no weights, groups, holes or events."
        )
    names, asked = sorted(frame.columns, key=by_name), (as_list(treatment), as_list(outcome))
    Query.checked(member_dag(GraphClass.checked("pag", names, [])), names, *asked)
    if len(asked[1]) > 1:
        raise ValueError("A table of answers needs one numeric or binary outcome.")
    ranks_of(tiers or [], names)
    table = Table.of(frame, names, asked[1], options.get("variable_types", {}), {})
    for name in (name for name in names if table[name].n_invalid):
        raise ValueError(f"{name!r} has missing or infinite values, which explore() cannot test.")
    table.require_usable(names)
    for name in (name for name in names if len(table[name].levels) == 1):
        raise ValueError(f"{name!r} never varies, so nothing can be learned of it. Leave it out.")
    counts, queries = Counter[str](), dict[str, Query]()
    searches = [table[v] for v in names], n_resamples, tiers, np.random.default_rng(random_state)
    with progress(len(LEVELS) + n_resamples, "Searching") as bar:
        for family in learned_classes(*searches):
            query = None if family is None else Query.checked(member_dag(family), names, *asked)
            counts[answer := CONTRADICTORY if query is None else answer_of(query)] += 1
            if query is not None and query.identified and answer != NO_EFFECT:
                queries.setdefault(answer, query)
            bar.update()
    found = pd.DataFrame(counts.most_common(), columns=["answer", "share"]).set_index("answer")
    found = (found / counts.total()).reindex(columns=["share", *COLUMNS]).assign(refusal="")
    found.loc[found.index == NO_EFFECT, COLUMNS[:4]] = 0.0
    rows = estimated(list(queries.values()), frame, control_value, treatment_value, options)
    for answer, row in zip(queries, rows, strict=True):
        if isinstance(row, NotEstimableError):
            found.loc[answer, "refusal"] = str(row)
        else:
            found.loc[answer, row.index] = row
    return Answers(found.reset_index())
