"""How far the arms differ in each baseline covariate, before and after weighting."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.sample import Sample
from ..graph.admg import Node
from ..interventions.level import Level
from ..interventions.protocol import follows
from .effect import Effect

_MOST_LEVELS = 20
_MOST_ROWS = 200_000


def balance_table(effect: Effect) -> pd.DataFrame:
    """Differences in means over the covariate's standard deviation in all rows."""
    result = effect.result
    sample, influence = result.program.samples[0], result.influences[0]
    rows = slice(None, None, 1 + len(sample) // _MOST_ROWS)
    mass, members = sample.units.mass[rows], effect.population.members(sample)
    before = np.array([(follows(sample, regime) & members)[rows] for regime in effect.regimes])
    after = influence.weights.reshape(len(sample), 2, -1)[rows, :, 0].T
    with np.errstate(invalid="ignore", divide="ignore"):
        pairs = [arms * mass / (arms @ mass)[:, None] for arms in (before, after)]
    gaps = np.array([treated - control for control, treated in pairs])
    gaps[0] *= 1 if gaps[0].any() else np.nan  # a dose or a shift marks no two groups of rows
    read = {node for plan in effect.plans for node in plan.types} - effect.query.affected
    found = {}
    for node in (node for node in effect.query.observed if node in read):
        for name, values in _numbers(sample, node, rows):
            values = values - np.average(values, weights=mass)
            found[name] = gaps @ values / (np.sqrt(np.average(values**2, weights=mass)) or 1)
    table = pd.DataFrame.from_dict(found, "index", float, ["before", "after"])
    return table.rename_axis("covariate")


def _numbers(sample: Sample, node: Node, rows: slice) -> Iterator[tuple[Node, Array]]:
    column = sample.table[node]
    if not (column.is_label or column.is_code):
        yield node, column.values_at(sample.source[rows])
    elif len(column.levels) <= _MOST_LEVELS:
        for code in range(len(column.levels) == 2, len(column.levels)):
            yield Level(code).describe(column), 1.0 * (sample.data(node, rows) == code)
