"""From the user's frame to the studies that questions are put to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.schema import with_selection
from ..analysis.studies import Studies
from ..data.endings import endings_of, with_endings
from ..data.table import Table
from ..identification.query import Query
from ..options import Options


def studies_of(
    frame: pd.DataFrame,
    query: Query,
    options: Options,
    row_options: Mapping[str, Any],
    is_refit: bool,
) -> Studies:
    """A refit keeps the first fit's reading of codes and of selection."""
    _require_columns(frame, options)
    if unrecorded := query.selected.difference(frame.columns):
        frame = frame.reindex(columns=[*frame.columns, *unrecorded], fill_value=1)
    query, frame = with_endings(query, frame)
    names = dict.fromkeys([*query.observed, *options.extra_columns])
    table = Table.of(frame, names, query.outcomes, options.variable_types, row_options)
    if not is_refit:
        query = with_selection(query, table)
    table = replace(table, has_all_codes=is_refit, endings=endings_of(query))
    studies = Studies(query, table, options)
    counted: Any = row_options.get("freq_weight")
    if np.ndim(counted) == 0 and counted in query.graph.ancestors(query.outcomes):
        raise ValueError(f"freq_weight names {counted!r}, which is also a node of the graph.")
    return studies


def _require_columns(frame: pd.DataFrame, options: Options) -> None:
    for name in (name for name in options.events if name not in frame.columns):
        raise ValueError(f"event names {name!r}, which is not a column of the data.")
    for name in (name for name in options.extra_columns if name not in frame.columns):
        raise ValueError(
            "model_propensity must be 'auto', a scikit-learn estimator, a probability or the "
            f"name of a column, not {name!r}."
        )
