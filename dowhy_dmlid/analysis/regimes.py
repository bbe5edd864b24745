"""From the user's ``treatment_value`` and ``control_value`` to a value for each treatment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import sha256
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import NotEstimableError
from ..estimation.columns import Column
from ..estimation.marginal import Marginal
from ..estimation.observations import Observations
from ..estimation.values import Assigned, Dose, Offset, Value
from ..graph.admg import Node, listing
from ..identification.policies import with_rules
from ..identification.query import Query
from ..interventions import Rule, Shift
from ..learners.base import Array
from ..planning.variables import Kind

Regime = Mapping[Node, Value]

_FEWEST_ROWS_NEAR_A_DOSE = 5
_NEAR = 0.25  # standard deviations
_MOST_SHIFTED_OUTSIDE = 0.25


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


def control_for(control_value: Any, treatment_value: Any, treatments: Sequence[Node]) -> Any:
    """Against a shift, DoWhy's default control of 0 is a shift of 0."""
    treated, control = (by_treatment(v, treatments) for v in (treatment_value, control_value))
    shifts = all(isinstance(value, Shift) for value in treated.values())
    zeros = all(isinstance(value, Real) and value == 0 for value in control.values())
    return Shift(0) if shifts and zeros else control_value


def shifted_by(values: Sequence[Any], treatments: Sequence[Node]) -> list[Node]:
    given = [by_treatment(value, treatments) for value in values]
    return [x for x in treatments if any(isinstance(g[x], Shift) and g[x].delta for g in given)]


def is_levels(regime: Regime) -> bool:
    return all(isinstance(value, int) for value in regime.values())


def regime_of(
    value: Any, query: Query, observations: Observations, effective: Sequence[Node]
) -> Regime:
    given, table = by_treatment(value, query.treatments), observations.table
    if len({isinstance(value, Shift) for value in given.values()}) > 1:
        raise NotEstimableError(
            f"{value!r} shifts some treatments and sets others. What can work: a Shift for each "
            "of them, with Shift(0) for those left as they are, or a value for each."
        )
    reads = {x: frozenset(v.inputs) for x, v in given.items() if isinstance(v, Rule)}
    for name in frozenset().union(*reads.values()) - query.graph.nodes:
        raise ValueError(f"The rule's input {name!r} must be an observed node of the graph.")
    regime: dict[Node, Value] = {}
    for x in with_rules(query.graph, reads).sorted(given):
        if callable(given[x]):
            raise ValueError("To set a treatment by a function, give Rule(function, inputs).")
        if not table[x].levels and x in effective and table.frame[x].dtype.kind in "mM":
            raise ValueError(
                f"The treatment {x!r} holds times, which have no one unit. Convert it to a number "
                "in the unit that you mean, such as days."
            )
        if isinstance(given[x], Shift):
            regime[x] = _offset(table[x], given[x].delta, observations)
        elif isinstance(given[x], Rule):
            regime[x] = _assigned(table[x], given[x], regime, observations)
        elif table[x].levels:
            regime[x] = table[x].code_of(given[x])
        else:
            regime[x] = _dose(table[x], given[x], observations, x in effective)
    return {x: regime[x] for x in query.treatments}


def marginal_of(column: Column, observations: Observations) -> Marginal:
    observations.table.require_usable([column.name])
    counts = np.ones(observations.size) if observations.counts is None else observations.counts
    return Marginal(column.data[counts > 0], counts[counts > 0] / counts.sum(), 0)


def _offset(column: Column, delta: float, observations: Observations) -> Offset:
    if delta:
        marginal = marginal_of(column, observations)
        outside = marginal.shares @ ~marginal.holds(marginal.values + delta)
        if outside > _MOST_SHIFTED_OUTSIDE:
            low, high = marginal.values[[0, -1]]
            raise NotEstimableError(
                f"Shift({delta:g}) takes {outside:.0%} of the rows out of the range of "
                f"{column.name}, {low:.4g} to {high:.4g}. Choose a smaller shift, or compare "
                "two values."
            )
    return Offset(float(delta))


def supported(marginal: Marginal, doses: Any, n_rows: float) -> Any:
    """Whether each dose lies within the data, and has some rows near it."""
    reach = max(_NEAR, 30 / n_rows) * marginal.spread
    scaled = marginal.scaled(doses)
    ends = np.searchsorted(marginal.scaled(marginal.values), [scaled - reach, scaled + reach])
    near = np.diff(np.r_[0, marginal.cumulative][ends], axis=0)[0] * n_rows
    return marginal.holds(doses) & (near >= _FEWEST_ROWS_NEAR_A_DOSE - 0.5)


def _dose(column: Column, value: Any, observations: Observations, matters: bool) -> Dose:
    if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
        raise ValueError(
            f"The treatment {column.name!r} is continuous: give a number or a Shift, not {value!r}."
        )
    dose, n_rows = float(value), observations.table.n_rows
    if matters and not supported(marginal := marginal_of(column, observations), dose, n_rows):
        inside = marginal.values[supported(marginal, marginal.values, n_rows)]
        if not len(inside):
            raise NotEstimableError(f"{n_rows:.0f} rows are too few for a continuous treatment.")
        gap = ", but for a gap around that value" * bool(inside[0] < dose < inside[-1])
        raise NotEstimableError(
            f"{column.name}={dose:g} is outside the data's support, which is {inside[0]:.4g} to "
            f"{inside[-1]:.4g}{gap}: elsewhere there are too few rows. Choose control_value and "
            "treatment_value within it, or use treatment_value=Shift(delta)."
        )
    return Dose(dose)


def _assigned(column: Column, rule: Rule, earlier: Regime, observations: Observations) -> Value:
    table = observations.table
    if column.kind is Kind.CONTINUOUS:
        raise NotEstimableError(
            f"A Rule sets a discrete treatment, and {column.name!r} is continuous. What can work: "
            "a number or a Shift, or levels declared with the option variable_types."
        )
    table.require_usable(rule.inputs)
    rows = table.frame[list(rule.inputs)].copy()
    for treatment in set(earlier).intersection(rule.inputs):
        value = earlier[treatment]
        if isinstance(value, Dose):
            rows[treatment] = value.value
        else:
            codes = value.codes if isinstance(value, Assigned) else np.full(len(rows), value)
            rows[treatment] = pd.Index(table[treatment].levels)[codes]
    order = np.random.default_rng(0).permutation(len(rows))
    shuffled = rows.iloc[order].set_axis(rows.index)
    codes = _chosen_levels(column, rule, rows)
    if not np.array_equal(_chosen_levels(column, rule, shuffled), codes[order]):
        raise ValueError(
            f"The rule for {column.name!r} must depend on its inputs alone: not on chance, the "
            "order of the rows, or other columns."
        )
    return Assigned(codes, rule.inputs, sha256(codes.tobytes()).digest())


def _chosen_levels(column: Column, rule: Rule, rows: pd.DataFrame) -> Array:
    chosen = rule.function(rows)
    if isinstance(chosen, pd.Series) and len(chosen) == len(rows):
        chosen = chosen if chosen.index.equals(rows.index) else chosen.reindex(rows.index)
    if np.shape(chosen) not in ((), (len(rows),), (len(rows), 1)):
        raise ValueError(
            f"The rule for {column.name!r} must return one level for each of the {len(rows)} rows, "
            f"but returned the shape {np.shape(chosen)}."
        )
    chosen = np.broadcast_to(np.ravel(chosen), len(rows))
    positions, levels = pd.factorize(chosen, use_na_sentinel=False)
    advice = "the rule returned it, and must return one of them"
    return np.array([column.code_of(level, advice) for level in levels.tolist()])[positions]
