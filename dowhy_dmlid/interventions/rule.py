"""A treatment chosen for each unit from what is known before."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.columns import Column
from ..data.sample import Sample, whole_table
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import Node, Nodes, listing
from ..identification.query import Query
from ..planning.plan import Goal
from .protocol import Intervention, Regime


@dataclass(frozen=True, init=False)
class Rule:
    """A policy that sets a treatment from earlier variables, or from its own natural value.

    Parameters
    ----------
    function : callable
        Takes a DataFrame with the columns ``inputs``, and returns a value for each of its rows.
    inputs : name or list of names
        Nodes of the graph. An earlier treatment among them holds its assigned value, and
        the rule's own treatment the value that it would have had. A continuous treatment must be
        among them.

    Examples
    --------
    >>> Rule(lambda rows: rows["age"] > 60, "age").inputs
    ('age',)
    """

    function: Callable[[pd.DataFrame], Any]
    inputs: tuple[Hashable, ...]

    def __init__(self, function: Callable[[pd.DataFrame], Any], inputs: Any) -> None:
        if not callable(function):
            raise ValueError(f"A Rule needs a function of a DataFrame, not {function!r}.")
        several = isinstance(inputs, Iterable) and not isinstance(inputs, str)
        object.__setattr__(self, "function", function)
        object.__setattr__(self, "inputs", tuple(dict.fromkeys(inputs if several else [inputs])))

    def renamed(self, nodes: Mapping[Hashable, Node]) -> Rule:
        """The rule that reads these nodes, and shows them to its function under the old names."""
        inputs = [nodes.get(name, name) for name in self.inputs]
        return Rule(partial(_under_names, self, inputs), inputs)


def _under_names(rule: Rule, nodes: list[Node], rows: pd.DataFrame) -> Any:
    return rule.function(rows[nodes].set_axis(list(rule.inputs), axis=1))


@dataclass(frozen=True)
class AppliedRule(Intervention):
    """The level that a rule gives to each row of a table."""

    codes: Array = field(compare=False)
    digest: bytes  # of the codes, so that equal rules share their models
    inputs: tuple[Node, ...]
    reads: Nodes  # the inputs, with each earlier treatment replaced by what its own rule reads

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> Array:
        return self.codes[sample.source[rows]]

    def label(self, column: Column) -> str:
        return f"by a rule on {listing(self.inputs)}"

    def starts_from(self, node: Node) -> Nodes:
        return self.reads

    def condition(self, goal: Goal, node: Node, query: Query) -> Goal:
        """On baseline covariates it is a constant given them, so any effect given them will do."""
        if self.reads & query.affected:
            return replace(goal, reads=(*goal.reads, (node, self.reads)))
        return replace(goal, keep=goal.keep | self.reads)


def applied(rule: Rule, column: Column, table: Table, earlier: Regime) -> AppliedRule:
    if not column.levels:
        raise NotEstimableError(
            f"{column.name!r} is continuous, so a Rule must read its own value too. What else can "
            "work: a number or a Shift, or levels declared with the option variable_types."
        )
    table.require_usable(rule.inputs)
    earlier = {x: value for x, value in earlier.items() if value.natural is None}
    rows, reads = table.frame(rule.inputs), set(rule.inputs).difference(earlier)
    for node in set(earlier).intersection(rule.inputs):
        value, levels = earlier[node], table[node].levels
        assigned = np.full(len(rows), value.values(whole_table(table), node, slice(None)))
        rows[node] = pd.Index(levels)[assigned] if levels else assigned
        reads |= value.reads if isinstance(value, AppliedRule) else set()
    codes = chosen(column, rule, rows)
    return AppliedRule(codes, sha256(codes.tobytes()).digest(), rule.inputs, frozenset(reads))


def chosen(column: Column, rule: Rule, rows: pd.DataFrame) -> Array:
    """The rule's values, as the column's ``data`` holds them."""
    order = np.random.default_rng(0).permutation(len(rows))
    shuffled = rows.iloc[order].set_axis(rows.index)
    found = _evaluated(column, rule, rows.copy())
    if not np.array_equal(_evaluated(column, rule, shuffled), found[order]):
        raise ValueError(
            f"The rule for {column.name!r} must depend on its inputs alone: not on chance, the "
            "order of the rows, or other columns."
        )
    return found


def _evaluated(column: Column, rule: Rule, rows: pd.DataFrame) -> Array:
    found = rule.function(rows)
    if isinstance(found, pd.Series) and len(found) == len(rows):
        found = found if found.index.equals(rows.index) else found.reindex(rows.index)
    if np.shape(found) not in ((), (len(rows),), (len(rows), 1)):
        raise ValueError(
            f"The rule for {column.name!r} must return one level for each of the {len(rows)} rows, "
            f"but returned the shape {np.shape(found)}."
        )
    found = np.broadcast_to(np.ravel(found), len(rows))
    if not column.levels:
        numbers = pd.to_numeric(pd.Series(found), errors="coerce").to_numpy(dtype=float)
        if not np.isfinite(numbers).all():
            raise ValueError(
                f"The rule for {column.name!r} must return a finite number for each row."
            )
        return numbers
    positions, levels = pd.factorize(found, use_na_sentinel=False)
    advice = "the rule returned it, and must return one of them"
    return np.array([column.code_of(level, advice) for level in levels.tolist()])[positions]
