"""The types that columns take for one query, where the data alone does not settle them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..data.codes import with_codes
from ..data.table import Table
from ..errors import NotEstimableError
from ..estimands.outcomes import is_categorical
from ..graph.admg import Node
from ..identification.query import BY_PERIOD, Query
from ..options import Options
from ..planning.plan import Goal, Plan
from ..planning.planner import Planner
from ..planning.variables import Kind

MOST_COLUMNS = 5000
MOST_OUTCOME_LABELS = 50
_RARE = 0.15
_MOST_LEVELS_OF_A_COUNT = 50
_FEWEST_ROWS_PER_LEVEL_OF_A_COUNT = 100


def with_selection(query: Query, table: Table) -> Query:
    """A node whose column is constant says that the rows were filtered on it."""
    columns = (table.columns.get(v) for v in query.observed)
    constant = {c.name for c in columns if c and len(c.levels) == 1 and not c.n_invalid}
    for node in query.selected - constant:
        raise ValueError(
            f"{node!r} is marked [selected], but its column varies. Keep only the selected rows, "
            "or remove the mark. If the other rows only lack values, use missing='at_random'."
        )
    constant.difference_update(query.treatments, query.outcomes, query.absorbing)
    # In a long table it says that all units start alike. A class describes the rows as they are.
    if BY_PERIOD in query.dag.graph or query.equivalence is not None:
        return query
    return query if constant == query.selected else replace(query, selected=frozenset(constant))


def planner_for(query: Query, table: Table, options: Options) -> Planner:
    for y in (y for y in query.outcomes if is_categorical(y, table)):
        if len(table[y].levels) > MOST_OUTCOME_LABELS:
            raise NotEstimableError(
                f"The outcome {y!r} has {len(table[y].levels):,} labels, each with an effect of "
                f"its own, and the limit is {MOST_OUTCOME_LABELS}. Merge the rare ones, or ask "
                "about one label at a time."
            )
    goals = tuple(Goal(query.treatments, (y,), is_categorical(y, table)) for y in query.outcomes)
    given = table.type_of, table.units.n_rows, options.route, options.score == "plugin"
    return Planner(query, goals, *given)


def typed(query: Query, table: Table, options: Options) -> Table:
    table = _with_scales(query, table, options)
    _require_size(query, table, read := nodes_read(planner_for(query, table, options)))
    table.require_valid(read)
    causes = [node for node in read if node not in query.outcomes]
    baseline = set(causes) - query.affected
    # A code that only the outcome depends on confounds nothing.
    confounding = baseline & query.graph.m_connected(set(causes) - baseline, baseline)
    unmarked = {v: replace(table[v], is_code=False) for v in table.codes if v not in confounding}
    table = replace(table, columns={**table.columns, **unmarked})
    if table.stand_ins or not query.effective:
        return table
    candidates = [node for node in causes if node in confounding]
    asked = query.effective, query.outcomes
    return with_codes(table, candidates, causes, asked, options.deals_folds)


def nodes_read(planner: Planner) -> list[Node]:
    """By the average effect, with the treatments and the outcomes last."""
    query, plans = planner.query, list[Plan]()
    # What can be done with a continuous treatment depends on the contrast.
    has_levels = all(planner.type_of(x).n_levels for x in query.effective)
    with suppress(*() if has_levels else (NotEstimableError,)):
        plans = planner.first_plans()
    asked = [*query.effective, *query.outcomes]
    read = {node for plan in plans for node in plan.types}.difference(asked)
    return [*(node for node in query.observed if node in read), *asked]


def rows_to_learn_from(table: Table, planner: Planner, events: Sequence[Node]) -> float:
    """Independent ones, or fewer if an arm or an event is rare.

    None count where models are tables, or must meet each level of a code.
    """
    if table.codes or all(table[v].kind is Kind.DISCRETE for v in nodes_read(planner)):
        return 0
    units, query = table.units, planner.query
    asked = (table[v] for v in (*query.effective, *(events or query.outcomes)))
    levels = (np.bincount(c.data, units.counts) for c in asked if c.kind is Kind.DISCRETE)
    rarest = min((counts.min() for counts in levels), default=np.inf) / units.n_rows
    n_rows = units.n_rows if units.clusters is None else units.n_independent(units.counts > 0)
    return n_rows * min(1, rarest / _RARE)


def _require_size(query: Query, table: Table, read: Sequence[Node]) -> None:
    if len(read) > MOST_COLUMNS:
        raise NotEstimableError(
            f"The estimate would read {len(read):,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Keep the confounders that matter most, or summaries of them."
        )


def _with_scales(query: Query, table: Table, options: Options) -> Table:
    """A count with many or thin levels is not set to each in turn, where a route can avoid it."""
    most = min(_MOST_LEVELS_OF_A_COUNT, table.units.n_rows / _FEWEST_ROWS_PER_LEVEL_OF_A_COUNT)

    def is_scale(node: Node) -> bool:
        return table[node].kind is Kind.COUNTABLE and len(table[node].levels) > most

    if query.is_adjustment and len(query.treatments) == 1:
        table = table.with_continuous(filter(is_scale, query.treatments))
    if free := [v for v in query.free_variables if v not in query.treatments and is_scale(v)]:
        with suppress(NotEstimableError):
            planner_for(query, smoother := table.with_continuous(free), options).first_plans()
            return smoother
    return table
