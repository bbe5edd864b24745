"""The risk by a time and the restricted mean, as outcomes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..data.table import Table
from ..estimands.outcomes import Outcome, Standardisation
from ..graph.admg import Node
from ..identification.query import Query
from ..inference.means import Output
from ..interventions.protocol import Regime, describe, follows
from .follow_up import Exit
from .lifetimes import Lifetimes


def hazard_inputs(query: Query, table: Table, event: Node) -> dict[Exit, list[Node]]:
    """Events read what the graph ties to the outcome. Censoring may depend on any node."""
    graph, (time, *others) = query.graph, query.asked.outcomes
    if others:
        raise ValueError("With an event there is one outcome: the follow-up time.")
    if event in query.treatments or event == time:
        raise ValueError(f"The event must be a column of its own, unlike {event!r}.")
    if event in graph.nodes and not (
        event not in graph.ancestors([time])
        and graph.parents[event] <= graph.parents[time] | {time}
        and graph.siblings[event] <= graph.siblings[time] | {time}
    ):
        raise ValueError(
            f"The time {time!r} and the event {event!r} are one outcome, but the graph gives them "
            f"different causes. Leave the event out of the graph, and point its causes at {time!r}."
        )
    earlier = graph.nodes - graph.descendants({time, event} & graph.nodes)
    tied = earlier & graph.m_connected([time], earlier)
    usable = {v for v in earlier if v in table.columns and table.is_usable(v)}
    events, censoring = list(graph.sorted(tied)), list(graph.sorted(tied | usable))
    return {Exit.EVENT: events, Exit.COMPETING: events, Exit.CENSORED: censoring}


def by_then(times: Array, events: Array) -> Array:
    return 1.0 * (events[:, None] <= times)


@dataclass(frozen=True)
class _Censored(Outcome):
    lifetimes: Lifetimes = field(compare=False)
    time: float
    _memory: dict[Sample, Array] = field(default_factory=dict, compare=False)

    @abstractmethod
    def payoff(self, events: Array) -> Array: ...

    @property
    def own_models(self) -> list[str]:
        return self.lifetimes.describe()

    def require_support(self, sample: Sample, regimes: Sequence[Regime], members: Array) -> None:
        follow_up = self.lifetimes.follow_up
        ends = [follow_up.latest_horizon(sample, members & follows(sample, r)) for r in regimes]
        if min(ends) < follow_up.horizon:
            arm = describe(sample.table, regimes[int(np.argmin(ends))])
            follow_up.refuse(min(ends), f"too few units with {arm} are followed that long")
        if self.time == follow_up.horizon:
            self.lifetimes.require_follow_up(sample, members)

    def values(self, sample: Sample, rows: Array | slice) -> Array:
        if sample not in self._memory:
            self._memory[sample] = self.lifetimes.stand_ins(sample, self.payoff)
        return self._in_units(self._memory[sample][rows])

    def targets(self, sample: Sample, rows: Array, fold: int) -> Array:
        imputed = self.lifetimes.imputed(sample, fold, rows, self.payoff)
        return self._in_units(np.clip(imputed, 0, 1))

    def _in_units(self, payoffs: Array) -> Array:
        return payoffs


@dataclass(frozen=True)
class Risk(_Censored):
    """Whether the event has come by the ``time``."""

    @classmethod
    def of(cls, lifetimes: Lifetimes, time: float) -> Risk:
        follow_up = lifetimes.follow_up
        output = Output(f"P({follow_up.label} by {time:g})", (0, 1), event_size=1)
        nodes = follow_up.time, follow_up.event
        return cls(nodes, (output,), Standardisation(), lifetimes, time)

    def payoff(self, events: Array) -> Array:
        return by_then(np.array([self.time]), events)


@dataclass(frozen=True)
class TimeLost(_Censored):
    """From the event to the ``time``. What is left of that is the restricted mean."""

    @classmethod
    def of(cls, lifetimes: Lifetimes) -> TimeLost:
        follow_up = lifetimes.follow_up
        time, nodes = follow_up.horizon, (follow_up.time, follow_up.event)
        label = f"time free of {follow_up.label} up to {time:g}"
        output = Output(label, (0, time), event_size=time)
        return cls(nodes, (output,), Standardisation(unit=time), lifetimes, time)

    def payoff(self, events: Array) -> Array:
        return np.maximum(1 - events[:, None] / self.time, 0)

    def _in_units(self, payoffs: Array) -> Array:
        return self.time * payoffs
