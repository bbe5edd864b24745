"""From a table with a row for each unit and period to a model on the wide table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import combinations, compress, product, zip_longest
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from dowhy import CausalModel

from ..data.table import as_frame
from ..graph.admg import Node, listing
from ..graph.matching import by_name
from ..identification.query import AFTER_DROPOUT, BY_PERIOD, DROPOUT, WIDE_NAMES
from .identifier import as_list

MOST_PERIODS = 50


def longitudinal(
    frame: pd.DataFrame,
    unit: Any,
    period: Any,
    treatment: Any,
    outcome: Any,
    baseline: Sequence[Any] = (),
    varying: Sequence[Any] = (),
    event: bool = False,
) -> CausalModel:
    """A ``CausalModel`` with a treatment for each period, from a long table.

    Within a period come ``varying``, the treatment and the outcome, and everything may cause all
    that comes later. The model's columns are named ``<column>_<period>``, and its outcome is the
    last period's. A unit whose rows stop early has dropped out, at random given its past.

    Parameters
    ----------
    frame : DataFrame
        One row for each unit and period.
    unit, period, treatment, outcome : column names
    baseline, varying : lists of column names
        Covariates that are fixed for a unit, and those measured anew before each treatment.
    event : bool
        Whether an outcome of 1 ends follow-up. The effect is then on the risk by the last period.

    Examples
    --------
    >>> visits = pd.DataFrame({"id": [1, 1, 2], "t": [1, 2, 1], "A": [0, 1, 1], "Y": [0, 0, 1]})
    >>> longitudinal(visits, "id", "t", "A", "Y", event=True)._treatment
    ['A_1', 'A_2']
    """
    frame, baseline = as_frame(frame), as_list(baseline)
    timed = [*as_list(varying), *as_list(treatment), outcome]
    _require_columns(frame, [unit, period, *baseline, *timed])
    units, ids = pd.factorize(frame[unit], sort=True)
    steps, labels = _periods(frame[period])
    rows = _rows(units, steps, ids, labels)
    if event:
        _require_an_ending(frame[outcome], rows, ids, labels)
    wide = _fixed(frame.drop(columns=[unit, period, *timed]), units, baseline)
    order, by_period, latest = [], {}, dict[Any, Node]()
    for (k, label), name in product(enumerate(labels), timed):
        node, values = f"{name}_{label}", frame[name].array.take(rows[:, k], allow_fill=True)
        if node in baseline or node in order:
            raise ValueError(f"Two columns of the wide table would be named {node!r}. Rename one.")
        if name in as_list(treatment):
            by_period[node] = latest | {name: node}
        elif pd.isna(values).all() and (name, label) != (outcome, labels[-1]):
            continue  # it was not measured in that period
        wide[node], latest[name] = _narrowed(pd.Series(values), frame[name].dtype), node
        order.append(node)
    table = pd.DataFrame(wide).set_axis(pd.Index(ids, name=unit))
    dag = nx.DiGraph([*product(baseline, order), *combinations(order, 2)])
    for node in (f"{outcome}_{label}" for label in labels[:-1] if event):
        dag.add_nodes_from([node] if node in dag else [], absorbing=True)
    holes = table[order].isna().to_numpy()
    left = np.logical_and.accumulate(holes[:, ::-1], axis=1)[:, ::-1]
    dropout = [v for v, is_so in zip(order, (holes == left).all(axis=0), strict=True) if is_so]
    names = {v: [f"{v}_{t}" for t in labels if f"{v}_{t}" in order] for v in timed}
    absent = (rows[~_has_event(frame[outcome], rows, event)] < 0).sum(axis=0)
    dag.graph[AFTER_DROPOUT] = [f"{v}_{t}" for v, t in product(timed, compress(labels, absent))]
    dag.graph.update({BY_PERIOD: by_period, DROPOUT: tuple(dropout), WIDE_NAMES: names})
    return CausalModel(table, list(by_period), order[-1], graph=dag)


def _events(outcome: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Units × periods: whether the unit has a row then, and its outcome is 1."""
    return outcome.isin([1]).to_numpy()[rows] & (rows >= 0)


def _has_event(outcome: pd.Series, rows: np.ndarray, event: bool) -> np.ndarray:
    return event & np.any(_events(outcome, rows), axis=1)


def _narrowed(series: pd.Series, dtype: Any) -> pd.Series:
    """Whole numbers stay those beside a hole."""
    return series.astype("Int64") if dtype.kind in "iu" and series.isna().any() else series


def _require_columns(frame: pd.DataFrame, names: list[Any]) -> None:
    for name in names:
        if list(frame.columns).count(name) != 1:
            raise ValueError(f"{name!r} must name one column of the long table.")
        if names.count(name) > 1:
            raise ValueError(f"{name!r} is given two roles.")
    for name in (name for name in names[:2] if frame[name].isna().any() or frame.empty):
        raise ValueError(f"Each row needs a value of {name!r}, and there must be rows.")


def _periods(series: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's period, counted from 0, and the periods' labels."""
    codes, values = pd.factorize(series, sort=True)
    labels = [f"{v:.15g}" if isinstance(v, float) else str(v) for v in values.astype(object)]
    labels = [label.removesuffix(" 00:00:00") for label in labels]
    if len(labels) > MOST_PERIODS:
        raise ValueError(
            f"{series.name!r} has {len(labels):,} values, and the limit is {MOST_PERIODS} periods. "
            "Number each unit's visits from its own start, or merge periods."
        )
    is_ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered
    if is_ordered or not isinstance(values[0], str):
        return codes, labels
    parts = [by_name(label)[0] for label in labels]
    varying = [k for k, own in enumerate(zip_longest(*parts)) if len(set(own)) > 1]
    is_iso = all(re.fullmatch(r"\d{4}-\d\d(-\d\d)?", label) for label in labels)
    if not (is_iso or (len(varying) <= 1 and all(k % 2 for k in varying))):  # just one number
        raise ValueError(
            f"The order of the periods {listing(labels[:5])} is unclear. Make {series.name!r} "
            "numbers, dates or an ordered categorical."
        )
    order = sorted(range(len(labels)), key=lambda k: by_name(labels[k]))
    return np.argsort(order)[codes], [labels[k] for k in order]


def _rows(units: np.ndarray, steps: np.ndarray, ids: pd.Index, labels: list[str]) -> np.ndarray:
    """Units × periods of positions in the long table, with -1 after a unit's last."""
    rows = np.full((len(ids), len(labels)), -1)
    rows[units, steps] = np.arange(len(units))
    for row in np.flatnonzero(rows[units, steps] != np.arange(len(units))):
        raise ValueError(
            f"The unit {ids[units[row]]} has the period {labels[steps[row]]} twice. Keep one row "
            "for each unit and period."
        )
    gaps = np.argwhere((rows[:, :-1] < 0) & (rows[:, 1:] >= 0))
    for at, k in gaps:
        raise ValueError(
            f"The unit {ids[at]} lacks the period {labels[k]} but has a later one "
            f"({len(gaps):,} such gaps). Drop a unit's rows after its gap, or add the row with "
            "missing values. If units enter at different times, count periods from each one's "
            "entry."
        )
    return rows


def _require_an_ending(
    outcome: pd.Series, rows: np.ndarray, ids: pd.Index, labels: list[str]
) -> None:
    if not outcome.dropna().isin((0, 1)).all():
        raise ValueError(f"With event=True, the outcome {outcome.name!r} must be 0 or 1.")
    is_event = _events(outcome, rows)
    for at, k in np.argwhere(is_event[:, :-1] & (rows[:, 1:] >= 0)):
        raise ValueError(
            f"The unit {ids[at]} has rows after its event in the period {labels[k]}. Drop them, "
            "or leave event=False if the outcome can recur."
        )


def _fixed(others: pd.DataFrame, units: np.ndarray, baseline: list[Any]) -> dict[Any, pd.Series]:
    """The columns that are constant within units: the baseline, and any weights or groups."""
    found = {}
    for name, series in others.items():
        if name in baseline or pd.api.types.is_hashable(series.iloc[0]):
            grouped = series.groupby(units)
            if grouped.nunique().max() <= 1:
                found[name] = grouped.first()
            elif name in baseline:
                raise ValueError(
                    f"The baseline {name!r} changes within a unit: list it as varying."
                )
    return found
