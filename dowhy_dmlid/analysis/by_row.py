"""A result row by row, on the index of the user's table and averaged over splits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.folds import holds_each_row, matched
from ..data.sample import Sample
from ..estimation.rows import Rows, out_of_fold
from .effect import Effect
from .result import Result


def influence_table(effect: Effect) -> pd.DataFrame:
    functions = (
        influence.function @ effect.contrast.matrix.T * influence.units.weights[:, None]
        for influence in effect.result.influences
    )
    return _on_index(effect, functions, effect.output_index, 0.0)


def weights_table(effect: Effect, result: Result) -> pd.DataFrame:
    """Outputs that are cells of one law share their weights, so each outcome has one column."""
    outcomes, names, columns, start = effect.estimand.outcomes, [], [], 0
    for arm in (0, 1):
        for outcome in outcomes:
            regime = effect.arm_labels[-arm][1]
            names.append(regime + f" for {outcome.nodes[0]}" * (len(outcomes) > 1))
            columns.append(start)
            start += len(outcome.outputs)
    weights = (
        influence.weights[:, columns] / influence.size * influence.units.weights[:, None]
        for influence in result.influences
    )
    return _on_index(effect, weights, names, 0.0)


def predictions_table(effect: Effect) -> pd.DataFrame:
    program, found = effect.result.program, dict[str, Array]()

    def read(rows: Rows) -> Array:
        for job in program.jobs:
            name = job.describe(rows.nuisances.sample).partition(": ")[2]
            found.update({name + ending: v for ending, v in job.predictions(rows).items()})
        return np.reshape(list(found.values()), (-1, len(rows.positions)))

    predictions = [out_of_fold(nuisances, read).T for nuisances in effect.result.nuisances]
    return averaged(effect, predictions, list(found))


def averaged(effect: Effect, splits: Sequence[Array], columns: Sequence[str]) -> pd.DataFrame:
    """Over each row's imputations too."""
    units = (sample.units for sample in effect.result.program.samples)
    shares = (own.unsigned.counts / own.counts for own in units)
    values = (v * share[:, None] for v, share in zip(splits, shares, strict=True))
    return _on_index(effect, values, columns, np.nan)


def _on_index(
    effect: Effect, splits: Iterable[Array], columns: Sequence[str] | pd.Index, fill: float
) -> pd.DataFrame:
    """Rows with a weight of zero were never scored, and get ``fill``."""
    table, by_unit = effect.study.given, effect.result.by_unit
    values = np.full((len(table.given_index), len(columns)), fill)
    kept = slice(None) if table.kept is None else table.kept
    values[kept] = np.mean([_for_table(*by_unit(*split)) for split in enumerate(splits)], axis=0)
    return pd.DataFrame(values, table.given_index, columns)


def _for_table(sample: Sample, values: Array) -> Array:
    found, counts = np.zeros((len(sample.table), values.shape[1])), sample.table.units.counts
    if holds_each_row(sample):
        found[sample.source] = values
    else:
        rows, matches, shares = matched(sample, np.arange(len(found)), counts)
        np.add.at(found, rows, values[matches] * (shares / counts[rows])[:, None])
    return found
