"""From the user's ``treatment_value`` and ``control_value`` to regimes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.columns import holds_times
from ..data.marginal import Marginal
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import Node, Nodes, listing
from ..identification.policies import with_rules
from ..identification.query import BY_PERIOD, Query
from ..planning.variables import Kind
from .dose import Dose
from .level import Level
from .own_value import applied_to_own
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


class _Unstated(int):
    """DoWhy's default control of 0, told apart from a 0 that the user typed."""

    def __reduce__(self) -> str:
        return "UNSTATED"  # so that a copy is this very object


UNSTATED = _Unstated(0)


def _reads_itself(value: Any, x: Node) -> bool:
    return isinstance(value, Rule) and x in value.inputs


def control_for(control_value: Any, treatment_value: Any, query: Query, table: Table) -> Any:
    """Against a move from the natural value, DoWhy's default control of 0 is the natural course."""
    treated = by_treatment(for_each_period(treatment_value, query), query.treatments)
    control = by_treatment(control_value, query.treatments)
    if not all(isinstance(value, Real) and value == 0 for value in control.values()):
        return control_value
    for x, value in treated.items():
        if isinstance(value, Movement):
            control[x] = value.natural
        elif _reads_itself(value, x) and (control_value is UNSTATED or not table[x].levels):
            control[x] = Shift(0)
    if len(values := set(control.values())) > 1:
        return control
    return values.pop() if values != {0} else 0 if control_value is UNSTATED else control_value


def counts_to_move(values: Sequence[Any], treatments: Sequence[Node], table: Table) -> Nodes:
    """The treatments with levels that these values need as numbers."""
    given = [pair for value in values for pair in by_treatment(value, treatments).items()]
    moved = [x for x, value in given if isinstance(value, Movement) and value != value.natural]
    moved += [x for x, v in given if _reads_itself(v, x) and table[x].kind is Kind.COUNTABLE]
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
    reads = {x: frozenset(v.inputs) - {x} for x, v in given.items() if isinstance(v, Rule)}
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
    if _reads_itself(value, x):
        return applied_to_own(value, column, table)
    if isinstance(value, Rule):
        return applied(value, column, table, earlier)
    if column.levels:
        return Level(column.code_of(value))
    if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
        raise ValueError(
            f"The treatment {x!r} is continuous: give a number or a Shift, not {value!r}."
        )
    return Dose(float(value))


def is_a_move(value: Any) -> bool:
    return isinstance(value, Movement)


def instrument_values(table: Table, node: Node, asked: Any) -> tuple[Any, Any]:
    """Its lowest and highest level, or for a quantity a shift: that ``asked``, or a small one."""
    column = table[node]
    if is_a_move(asked):
        return 0, asked
    if column.kind is not Kind.DISCRETE:
        marginal = Marginal(column.values_at(), table.units.counts / table.units.n_rows, 0)
        low, high = marginal.quantile(np.array([0.1, 0.9]))
        step = np.diff(marginal.values).min() if column.levels else 0
        return 0, Shift(float(f"{max((high - low) / 20, step):.2g}"))
    if len(column.levels) > 2 and not column.is_numeric:
        raise NotEstimableError(
            f"The instrument {node!r} has {len(column.levels)} labels in no order. Merge them into "
            "two: those that favour the treatment, and the rest."
        )
    return column.levels[0], column.levels[-1]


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
