"""DoWhy's ``target_units``: whom the effect is averaged over."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import NotEstimableError
from ..estimation.values import describe_cell
from ..graph.admg import NONE, Node, Nodes, listing
from ..learners.base import Array
from .modifiers import rows_like
from .regimes import Regime, is_levels
from .study import Study

_MOST_BOXES = 8  # in the rule that picks out a subset of the rows


@dataclass(frozen=True, eq=False)
class Population:
    """Units seen under a regime, rows picked by ``covariates``, or a ``profile`` of new values."""

    label: str
    observed: Regime | None = None
    covariates: Nodes = NONE
    rows: Array | None = None
    profile: pd.DataFrame | None = None
    like: Array | None = None  # the rows that resemble the profile

    @property
    def is_everyone(self) -> bool:
        return self.observed is None and not self.covariates


def population_of(study: Study, target_units: Any, control: Regime, treated: Regime) -> Population:
    if isinstance(target_units, pd.DataFrame):
        return _from_frame(study, target_units)
    if callable(target_units):
        return _from_function(study, target_units)
    name = target_units.lower() if isinstance(target_units, str) else None
    if name == "ate":
        return Population("all units (ate)")
    if name in ("att", "atc"):
        if not (is_levels(control) and is_levels(treated)):
            raise NotEstimableError(
                f"target_units={name!r} needs two levels of a discrete treatment: a dose, a Shift "
                "or a Rule marks no group of treated units. What can work: 'ate', or a function "
                "that selects rows by baseline covariates."
            )
        observed = treated if name == "att" else control
        return Population(
            f"units seen with {describe_cell(study.table, observed)} ({name})", observed
        )
    raise ValueError(
        "target_units must be 'ate', 'att', 'atc', a function that selects rows, or a DataFrame "
        f"of covariates, not {target_units!r}."
    )


def _subset(study: Study, covariates: list[Node], rows: Array) -> Population:
    if not rows.any():
        raise ValueError("target_units selects no rows.")
    label = f"{rows.sum():,} rows selected by {listing(covariates)}" if covariates else "all units"
    return Population(label, covariates=frozenset(covariates), rows=rows)


def _from_function(study: Study, select: Callable[[pd.DataFrame], Any]) -> Population:
    """Identification depends on the columns that the function reads: shuffling shows them."""
    frame = study.table.frame

    def selected(rows: pd.DataFrame) -> Array:
        mask = np.asarray(select(rows))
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
    return _subset(study, covariates, rows)


def _from_frame(study: Study, frame: pd.DataFrame) -> Population:
    query = study.query
    if frame.empty:
        raise ValueError("The target_units frame is empty.")
    affected = query.affected
    covariates = [v for v in query.observed if v in frame.columns and v not in affected]
    if not affected.intersection(frame.columns):
        known = [name for name in frame.columns if name in query.graph.nodes] or list(frame.columns)
        label = f"units like the {len(frame):,} given rows in {listing(known)}"
        study.require_baseline(frozenset(known))
        profile = frame[known].copy()
        like = rows_like([study.table[name] for name in known], profile)
        return Population(label, covariates=frozenset(known), profile=profile, like=like)

    # Whole rows, as from data[data.age > 60]: what matters is how they were picked.
    rows = _positions(study.table.frame, frame)
    rule = None if rows is None else _selecting_columns(study, rows)
    if rows is None or rule is None:
        raise ValueError(
            "The target_units frame has treatment or post-treatment columns, and is not a simple "
            "subset of the data, so the population that it means is unclear. Give a function that "
            f"selects rows, or keep only baseline columns ({listing(covariates) or 'none here'})."
        )
    return _subset(study, rule, rows)


def _positions(data: pd.DataFrame, subset: pd.DataFrame) -> Array | None:
    """The rows of ``data`` that make up ``subset``, if it is one."""
    if not subset.columns.isin(data.columns).all():
        return None
    ours, theirs = (pd.util.hash_pandas_object(rows[subset.columns]) for rows in (data, subset))
    rows = ours.isin(theirs).to_numpy()
    return rows if rows.sum() == len(subset) else None


def _selecting_columns(study: Study, rows: Array) -> list[Node] | None:
    """The columns of a small decision tree that picks exactly these rows."""
    from sklearn.tree import DecisionTreeClassifier

    nodes = study.query.observed
    ranks = np.column_stack([np.unique(study.table[v].data, return_inverse=True)[1] for v in nodes])
    tree = DecisionTreeClassifier(max_leaf_nodes=_MOST_BOXES, random_state=0).fit(ranks, rows)
    if not np.array_equal(tree.predict(ranks), rows):
        return None
    return [node for k, node in enumerate(nodes) if k in tree.tree_.feature]
