"""From DoWhy's ``target_units`` to a population."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.table import Table
from ..errors import NotEstimableError, NotIdentifiableError
from ..graph.admg import NONE, Node, listing
from ..graph.matching import near_match
from ..identification.query import Query
from ..identification.selection import Selection
from ..interventions.protocol import Regime, describe
from ..planning.chain import Classifier
from ..planning.planner import Planner
from ..planning.variables import model_inputs
from .overlap import Overlap
from .population import EVERYONE, Population
from .target_table import TargetTable

_MOST_BOXES = 8  # in the rule that picks out a subset of the rows


def population_of(
    target_units: Any, arms: Sequence[Regime], planner: Planner, table: Table
) -> Population:
    reads = NONE.union(*(value.starts_from(x) for arm in arms for x, value in arm.items()))
    selection = planner.query.selection and replace(planner.query.selection, reads=reads)
    if isinstance(target_units, pd.DataFrame):
        return _from_frame(target_units, planner.query, selection, table)
    if callable(target_units):
        return _from_function(target_units, table)
    name = target_units.lower() if isinstance(target_units, str) else None
    if name == "ate":
        label = selection and selection.population
        return replace(EVERYONE, label=f"{label} (ate)") if label else EVERYONE
    if name not in ("att", "atc", "overlap"):
        raise ValueError(
            "target_units must be 'ate', 'att', 'atc', 'overlap', 'compliers', a function that "
            f"selects rows, or a DataFrame of covariates, not {target_units!r}."
        )
    if not all(value.is_level for arm in arms for value in arm.values()):
        raise NotEstimableError(
            f"target_units={name!r} needs two levels of a discrete treatment: a dose, a Shift "
            "or a Rule marks no group of treated units. What can work: 'ate', or a function "
            "that selects rows by baseline covariates."
        )
    if name == "overlap":
        return _overlap(arms, planner)
    observed = arms[name == "att"]
    return Population(f"units seen with {describe(table, observed)} ({name})", observed=observed)


def _overlap(arms: Sequence[Regime], planner: Planner) -> Population:
    """By the baseline covariates that the average effect reads, as far as the graph allows."""
    query, plans = planner.query, planner.first_plans()
    if len(query.treatments) > 1:
        raise NotEstimableError(
            "target_units='overlap' weights units by the propensity of one treatment. With "
            "several, give a function that selects rows by baseline covariates."
        )
    covariates = frozenset(v for plan in plans for v in plan.context)
    with suppress(NotIdentifiableError, NotEstimableError):
        baseline = frozenset(v for plan in plans for v in plan.types) - query.affected
        plans = [planner.plan(replace(plan.goal, keep=baseline)) for plan in plans]
        covariates = baseline
    connected = covariates & query.graph.m_connected(query.treatments, covariates)
    inputs = query.graph.sorted(connected)
    return Overlap(
        f"units that could be in either arm, given {listing(inputs) or 'nothing'} (overlap)",
        covariates,
        propensities=(
            Classifier(
                "propensity", query.treatments[0], model_inputs(inputs, planner.type_of), ()
            ),
        ),
        arms=tuple(arms),
        is_corrected=all(plan.route in ("msbd", "context") for plan in plans),
    )


def _subset(covariates: list[Node], rows: Array, table: Table) -> Population:
    if not rows.any():
        raise ValueError("target_units selects no rows.")
    count = table.units.counts @ rows
    label = f"{count:,.0f} rows selected by {listing(covariates)}" if covariates else "all units"
    return Population(label, frozenset(covariates), rows)


def _from_function(select: Callable[[pd.DataFrame], Any], table: Table) -> Population:
    """Identification depends on the columns that the function reads: shuffling shows them."""
    frame = table.frame()

    def selected(rows: pd.DataFrame) -> Array:
        try:
            mask = np.asarray(select(rows))
        except (KeyError, AttributeError, NameError) as error:
            raise ValueError(
                f"The target_units function failed ({error}). Each column that it reads must be "
                "an observed node of the graph."
            ) from error
        if mask.shape != (len(frame),) or not np.isin(mask, (False, True)).all():
            raise ValueError(
                "The target_units function must return one True or False for each row."
            )
        return mask.astype(bool)

    rows = selected(frame.copy())
    order = np.random.default_rng(0).permutation(len(frame))
    shuffled = frame.iloc[order].set_axis(frame.index)
    if not np.array_equal(selected(shuffled.copy()), rows[order]):
        raise ValueError(
            "The target_units function must select rows by the values in the frame that it is "
            "given, not by position, index or another frame."
        )
    covariates = []
    for position, name in enumerate(frame.columns):
        probe = frame.copy(deep=False)
        probe.isetitem(position, shuffled.iloc[:, position].array)
        if not np.array_equal(selected(probe), rows):
            covariates.append(name)
    return _subset(covariates, rows, table)


def graph_columns(frame: pd.DataFrame, query: Query) -> pd.DataFrame:
    """A copy of the part of a target frame that can matter."""
    absent = [node for node in query.observed if node not in frame.columns]
    for name in frame.columns.difference(query.observed, sort=False):
        if (close := near_match(name, absent)) is not None:
            raise ValueError(f"target_units has a column {name!r}. Rename it if it is {close!r}.")
    return frame[[v for v in query.observed if v in frame.columns] or list(frame.columns)].copy()


def _from_frame(
    frame: pd.DataFrame, query: Query, selection: Selection | None, table: Table
) -> Population:
    if frame.empty:
        raise ValueError("The target_units frame is empty.")
    frame = graph_columns(frame, query)
    if not query.affected.intersection(frame.columns):
        query.require_baseline(frozenset(frame.columns))
        if selection is not None:
            selection.require_transport(frozenset(frame.columns))
        return TargetTable.of(frame, table)

    # Whole rows, as from data[data.age > 60]: what matters is how they were picked.
    ours, theirs = map(pd.util.hash_pandas_object, (table.frame(frame.columns), frame))
    rows = ours.isin(theirs).to_numpy()
    rule = _selecting_columns(table, rows) if rows.sum() == len(frame) else None
    if rule is None:
        baseline = listing(v for v in frame.columns if v not in query.affected)
        raise ValueError(
            "The target_units frame has treatment or post-treatment columns, and is not a simple "
            "subset of the data, so the population that it means is unclear. Give a function that "
            f"selects rows, or keep only baseline columns ({baseline or 'none here'})."
        )
    return _subset(rule, rows, table)


def _selecting_columns(table: Table, rows: Array) -> list[Node] | None:
    """The columns of a small decision tree that picks exactly these rows."""
    from sklearn.tree import DecisionTreeClassifier

    ranks = [np.unique(column.data, return_inverse=True)[1] for column in table.columns.values()]
    tree = DecisionTreeClassifier(max_leaf_nodes=_MOST_BOXES, random_state=0)
    if tree.fit(np.column_stack(ranks), rows).score(np.column_stack(ranks), rows) < 1:
        return None
    return [node for k, node in enumerate(table.columns) if k in tree.tree_.feature]
