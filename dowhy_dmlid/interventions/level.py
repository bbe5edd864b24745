"""One level of a discrete variable, the same for every unit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..data.columns import Column
from ..data.sample import Sample
from ..graph.admg import Node
from ..identification.formula import Index
from .protocol import Intervention


@dataclass(frozen=True)
class Level(Intervention):
    code: int
    is_level = True

    def values(self, sample: Sample, node: Node, rows: Array | slice) -> int:
        return self.code

    def label(self, column: Column) -> object:
        return column.levels[self.code]

    def describe(self, column: Column) -> str:
        label = self.label(column)
        return f"{column.name}={f'{label:.12g}' if isinstance(label, float) else repr(label)}"


def every_cell(sizes: Mapping[Index, int]) -> list[dict[Index, Intervention]]:
    """Each combination of levels, with the last variable's changing fastest."""
    return [dict(zip(sizes, map(Level, c), strict=True)) for c in np.ndindex(*sizes.values())]
