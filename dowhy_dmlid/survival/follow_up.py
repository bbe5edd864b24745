"""Who left when and why, and how far the follow-up carries."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.columns import Column, holds_times
from ..data.sample import Sample
from ..data.table import Table
from ..errors import NotEstimableError
from ..graph.admg import Node, listing

_FEWEST_FOLLOWED = 10  # rows' worth
_LEAST_FOLLOWED = 0.03
_NO_SURVIVORS = 0.02
_CENSORED = ("0", "false", "censored", "censor")
_MOST_CAUSES = 20


class Exit(IntEnum):
    """Those that tie are taken in this order, as by Kaplan and Meier."""

    EVENT = 0
    COMPETING = 1
    CENSORED = 2


@dataclass(frozen=True, eq=False)
class FollowUp:
    time: Node
    event: Node
    horizon: float
    exit_of_level: Array
    label: str  # of the event

    @classmethod
    def of(cls, table: Table, time: Node, event: Node, horizon: float, cause: Any) -> FollowUp:
        _require_durations(table[time])
        column = table[event]
        spelled = [str(level).strip().lower().removesuffix(".0") for level in column.levels]
        censored = np.isin(spelled, _CENSORED)
        causes = [level for level, skip in zip(column.levels, censored, strict=True) if not skip]
        has_one = len(causes) <= 1 and (censored.any() or spelled[:1] in (["1"], ["true"]))
        # With no sign of censoring, one of the labels may mean it. So may the 1 of R's 1 and 2.
        is_unclear = not (censored.any() or has_one) and (
            not all(map(str.isdigit, spelled)) or (spelled == ["1", "2"] and cause not in (1, "1"))
        )
        found = listing(map(repr, column.levels[:6])) or "many values"
        if is_unclear or not column.levels or len(causes) > _MOST_CAUSES:
            raise ValueError(
                f"The event {event!r} must be 0 or False where a row is censored, and it has "
                f"{found}. Recode the value that means censored to 0. If no row is censored, "
                "number the kinds of event from 1, and give cause=1."
            )
        if cause is None and not has_one:
            raise ValueError(f"The event {event!r} has {found}: pick one with the option cause.")
        exits = np.where(censored, Exit.CENSORED, Exit.EVENT if cause is None else Exit.COMPETING)
        if cause is None:
            return cls(time, event, horizon, exits, str(event))
        code = next((k for k, v in enumerate(column.levels) if cause in (v, str(v))), None)
        if code is None or censored[code]:
            raise ValueError(f"cause={cause!r} is none of {event}'s: {listing(map(repr, causes))}.")
        exits[code] = Exit.EVENT
        return cls(time, event, horizon, exits, f"{event}={cause}")

    def rows(self, sample: Sample, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Times and exits. Whoever outlasts the horizon leaves at infinity."""
        times = sample.table[self.time].values_at(sample.source[rows])
        exits = self.exit_of_level[sample.data(self.event, rows)]
        outlasts = (times > self.horizon) | ((times == self.horizon) & (exits == Exit.CENSORED))
        return np.where(outlasts, np.inf, times), np.where(outlasts, Exit.CENSORED, exits)

    def latest_horizon(self, sample: Sample, among: Array) -> float:
        """The time after which too few of these rows would still be followed, if they lived."""
        (times, exits), counts = self.rows(sample, among), sample.units.counts[among]
        knots, steps = product_limit(times, exits, counts, Exit.CENSORED)
        followed = np.cumprod(1 - steps)
        least = np.clip(_FEWEST_FOLLOWED / max(counts.sum(), 1), _LEAST_FOLLOWED, 0.5)
        if not (followed < least).any():
            return np.inf
        latest = float(knots[np.argmax(followed < least)])
        ends, steps = product_limit(times, np.where(exits == Exit.CENSORED, exits, 0), counts, 0)
        return latest if np.prod(1 - steps[ends <= latest]) > _NO_SURVIVORS else np.inf

    def refuse(self, latest: float, why: str) -> None:
        digits = 3 - int(np.floor(np.log10(latest))) if latest > 0 else 0
        shown = np.floor(latest * 10.0**digits * (1 + 1e-12)) / 10.0**digits
        raise NotEstimableError(
            f"horizon={self.horizon:g} is too late: {why}. The latest horizon that works is "
            f"{shown:g}."
        )


def product_limit(times: Array, exits: Array, mass: Array, kind: int) -> tuple[Array, Array]:
    """The times of one kind of exit, and the share of those at risk who take it at each."""
    values, codes = np.unique(times, return_inverse=True)
    leaving, earlier = (np.bincount(codes, mass * rows) for rows in (exits == kind, exits < kind))
    at_risk = np.cumsum(np.bincount(codes, mass)[::-1])[::-1] - earlier
    kept = (leaving > 0) & np.isfinite(values)
    return values[kept], np.minimum(leaving[kept] / at_risk[kept], 1)


def _require_durations(column: Column) -> None:
    if not column.is_numeric or holds_times(column):
        raise ValueError(
            f"With an event, the outcome {column.name!r} is a follow-up time. Give it as a number "
            "in the horizon's unit, as from (end - start).dt.days."
        )
    if count := np.count_nonzero(column.values_at() < 0):
        raise ValueError(f"The follow-up time {column.name!r} is negative in {count} rows.")
