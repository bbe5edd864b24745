"""The types that columns take for one query, where the data alone does not settle them."""

from __future__ import annotations

from contextlib import suppress

from ..data.table import Table
from ..errors import NotEstimableError
from ..estimands.outcomes import is_categorical
from ..graph.admg import Node
from ..identification.query import Query
from ..options import Options
from ..planning.plan import Goal
from ..planning.planner import Planner
from ..planning.variables import Kind

_MOST_LEVELS_OF_A_COUNT = 50
_FEWEST_ROWS_PER_LEVEL_OF_A_COUNT = 100


def planner_for(query: Query, table: Table, options: Options) -> Planner:
    goals = tuple(Goal(query.treatments, (y,), is_categorical(y, table)) for y in query.outcomes)
    given = table.type_of, table.units.n_rows, options.route, options.score == "plugin"
    return Planner(query, goals, *given)


def typed(query: Query, table: Table, options: Options) -> Table:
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
