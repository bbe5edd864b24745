"""How well the weights behave, in figures and in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..graph.admg import Node, listing
from ..interventions.level import Level
from ..interventions.protocol import Cell, describe
from .traces import StepTrace

_SHARE_BOUNDED_TO_WARN = 0.01
_SHARE_MISSING_TO_WARN = 0.15
_FEWEST_EFFECTIVE_ROWS = 10
_MOST_ROWS_SHOWN = 20_000


@dataclass(frozen=True, eq=False)
class Overlap:
    """How the weights behave where the formula needs ``need``.

    Sound weights add up to the population. ``missing`` is any share that they clearly lack.
    """

    need: str
    n_rows: float
    n_bounded: float
    effective_size: float
    missing: float = 0.0
    term: str = "ratio"
    denominator: float | None = None
    weights: Array | None = None  # some of them over their counts, for a picture
    gap: Array | None = None  # the rows with no counterpart
    history: Sequence[Node] = ()

    @classmethod
    def of(cls, trace: StepTrace, cell: Cell, sample: Sample, focus: Array) -> Overlap:
        step, counts = trace.step, sample.units.counts * focus
        need = describe(sample.table, {index: cell[index] for index in step.sets})
        if step.history:
            many = f"{len(step.history)} variables"
            need += f" given {many if len(step.history) > 3 else listing(step.history)}"
        arriving, weights = counts * (trace.arrived > 0), trace.weight
        total, squares, lost = counts @ weights, counts @ weights**2, trace.arrived - weights
        is_short = counts @ lost > 6 * np.sqrt(counts @ lost**2)
        shown = np.flatnonzero((weights > 0.01) & focus)
        shown = shown[:: 1 + len(shown) // _MOST_ROWS_SHOWN]
        return cls(
            need,
            float(arriving.sum()),
            float(arriving @ (trace.unclipped < 1)),
            float(total**2 / squares) if squares else 0.0,
            float(counts @ lost / (counts @ trace.arrived)) if is_short else 0.0,
            weights=np.array([weights[shown], counts[shown]]),
            history=step.history,
        )

    @property
    def is_poor(self) -> bool:
        return (
            self.n_bounded > _SHARE_BOUNDED_TO_WARN * self.n_rows
            or self.missing > _SHARE_MISSING_TO_WARN
            or self.effective_size < _FEWEST_EFFECTIVE_ROWS
        )

    def __str__(self) -> str:
        return (
            f"{self.need}: weights bounded in {self.n_bounded:,.0f} of {self.n_rows:,.0f} rows "
            f"({self.n_bounded / max(self.n_rows, 1):.0%}), effective sample size "
            f"{self.effective_size:,.0f}"
        ) + f", {self.missing:.0%} of the weight missing" * (self.missing > _SHARE_MISSING_TO_WARN)


def poor_weights(records: Iterable[Overlap]) -> str:
    worst: dict[str, Overlap] = {}
    for record in sorted(records, key=lambda record: -record.n_bounded):
        if record.is_poor:
            worst.setdefault(record.need, record)
    return "; ".join(map(str, list(worst.values())[:3]))


def region_of(gap: Array, nodes: Sequence[Node], sample: Sample) -> str:
    """The one cut of one column that best picks out the rows of a gap."""
    rows = np.arange(0, len(gap), 1 + len(gap) // _MOST_ROWS_SHOWN)
    counts, best = sample.units.unsigned.counts[rows] + 1e-9, (0.0, "")
    inside = counts * gap[rows]
    for column in (sample.table[node] for node in nodes):
        values, codes = np.unique(sample.data(column.name, rows), return_inverse=True)
        hits, sizes = np.bincount(codes, inside), np.bincount(codes, counts)
        whole = np.flatnonzero(hits == sizes)
        if len(whole) and (column.levels or column.is_code):
            first = values[whole[sizes[whole].argmax()]]
            words = Level(first).describe(column) if column.levels else f"{column.name}={first:g}"
            words += f" or {len(whole) - 1:,} other values of it" * (len(whole) > 1)
            if column.is_label or column.is_code or len(whole) == 1:
                best = max(best, (2 * hits[whole].sum() / (sizes[whole].sum() + hits.sum()), words))
        if column.is_label or column.is_code:
            continue
        numbers = values if column.numbers is None else column.numbers[values]
        for sign, order in (("≤", slice(None)), ("≥", slice(None, None, -1))):
            fits = 2 * hits[order].cumsum() / (sizes[order].cumsum() + hits.sum())
            best = max(
                best, (fits.max(), f"{column.name} {sign} {numbers[order][fits.argmax()]:.4g}")
            )
    return f", mostly those with {best[1]}," if best[0] > 0.4 else ""
