"""From the user's ``treatment_value`` and ``control_value`` to regimes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.columns import holds_times
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import Node, Nodes, listing
from ..identification.policies import with_rules
from ..identification.query import BY_PERIOD, Query
from .dose import Dose
from .level import Level
from .protocol import Intervention, Movement, Regime
from .rule import Rule, applied
from .shift import Shift


def by_treatment(value: Any, treatments: Sequence[Node]) -> dict[Node, Any]:
    """From one value for all treatments, or from a sequence or dict with one for each."""
    if hasattr(value, "keys") and set(value.keys()) == set(treatments):
        return {treatment: value[treatment] for treatment in treatments}
    if isinstance(value, Mapping):
        raise ValueError(f"{value!r} must give a value to each of {listing(treatments)}.")
    values = list(value) if np.ndim(value) else [value] * len(treatments)
    if len(values) != len(treatments):
        raise ValueError(
            f"{value!r} has {len(values)} values, but there must be one for each of the "
            f"treatments {listing(treatments)}."
        )
    return dict(zip(treatments, values, strict=True))


def for_each_period(value: Any, query: Query) -> Any:
    """With each rule on a long table's names turned into one on its period's nodes."""
    if BY_PERIOD not in query.dag.graph:
        return value
    given, names = by_treatment(value, query.treatments), query.dag.graph[BY_PERIOD]
    return {x: v.renamed(names[x]) if isinstance(v, Rule) else v for x, v in given.items()}


def control_for(control_value: Any, treatment_value: Any, treatments: Sequence[Node]) -> Any:
    """Against a movement such as a shift, DoWhy's default control of 0 is the natural course."""
    treated, control = (by_treatment(v, treatments) for v in (treatment_value, control_value))
    moves = all(isinstance(value, Movement) for value in treated.values())
    zeros = all(isinstance(value, Real) and value == 0 for value in control.values())
    return treated[treatments[0]].natural if moves and zeros else control_value


def counts_to_move(values: Sequence[Any], treatments: Sequence[Node], table: Table) -> Nodes:
    """The treatments with levels that these values need as numbers."""
    given = (pair for value in values for pair in by_treatment(value, treatments).items())
    moved = [x for x, value in given if isinstance(value, Movement) and value != value.natural]
    for x in moved:
        if not table[x].is_numeric or len(table[x].levels) in (1, 2):
            raise NotEstimableError(
                f"A Shift needs a quantity, but {x!r} is binary or holds labels. Give two of its "
                "levels as control_value and treatment_value."
            )
    return frozenset(x for x in moved if table[x].levels)


def rule_inputs(values: Sequence[Any], treatments: Sequence[Node]) -> list[Node]:
    given = (v for value in values for v in by_treatment(value, treatments).values())
    return [name for rule in given if isinstance(rule, Rule) for name in rule.inputs]


def regime_of(value: Any, query: Query, table: Table) -> Regime:
    given = by_treatment(value, query.treatments)
    if len({isinstance(value, Movement) for value in given.values()}) > 1:
        raise NotEstimableError(
            f"{value!r} shifts some treatments and sets others. What can work: a Shift for each "
            "of them, with Shift(0) for those left as they are, or a value for each."
        )
    reads = {x: frozenset(v.inputs) for x, v in given.items() if isinstance(v, Rule)}
    for name in frozenset().union(*reads.values()) - query.graph.nodes:
        raise ValueError(f"The rule's input {name!r} must be an observed node of the graph.")
    regime: dict[Node, Intervention] = {}
    for x in with_rules(query.graph, reads).sorted(given):
        regime[x] = _intervention(given[x], x, table, regime, x in query.effective)
        if x in query.effective or regime[x].natural is not None:
            regime[x].check(table, x)
    return {x: regime[x] for x in query.treatments}


def _intervention(
    value: Any, x: Node, table: Table, earlier: Regime, matters: bool
) -> Intervention:
    column = table[x]
    if callable(value):
        raise ValueError("To set a treatment by a function, give Rule(function, inputs).")
    if matters and not column.levels and holds_times(column):
        raise ValueError(
            f"The treatment {x!r} holds times, which have no one unit. Convert it to a number in "
            "the unit that you mean, such as days."
        )
    if isinstance(value, Intervention):
        return value
    if isinstance(value, Rule):
        return applied(value, column, table, earlier)
    if column.levels:
        return Level(column.code_of(value))
    if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
        raise ValueError(
            f"The treatment {x!r} is continuous: give a number or a Shift, not {value!r}."
        )
    return Dose(float(value))


def typical_regimes(query: Query, table: Table, shifted: Nodes) -> list[Regime]:
    """What a plan is drawn up for before the contrast is known."""

    def typical(x: Node, arm: int) -> Intervention:
        if shifted:
            return Shift(arm * (x in shifted))
        levels = table[x].levels
        return Level(min(arm, len(levels) - 1)) if levels else Dose(float(arm))

    return [{x: typical(x, arm) for x in query.treatments} for arm in (0, 1)]


def simulated(value: Any, natural: Array, earlier: Mapping[str, Array]) -> Any:
    """What a simulated variable becomes under the user's ``value``."""
    if isinstance(value, Movement):
        return value.moved(natural)
    if isinstance(value, Rule):
        return 1 * np.asarray(value.function(pd.DataFrame(earlier)[list(value.inputs)]))
    return value
