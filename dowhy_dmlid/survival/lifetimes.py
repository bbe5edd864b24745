"""Cross-fitted hazards, and the stand-ins that they give for any payoff of the event's time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..arrays import CHUNK, Array
from ..data.sample import Sample
from ..estimation.dispatch import fits_are_long, run_all
from ..estimation.floors import probability_floor
from ..graph.admg import Node, listing
from ..learners.base import Gathered, Learner, Task
from .follow_up import Exit, FollowUp
from .hazards import Hazard, fit_hazard

Payoff = Callable[[Array], Array]  # from times of the event to times × columns
_GRID_POINTS = 40
_UNFOLLOWED = 0.02  # a chance of being followed, below which only a model could speak
_MOST_UNFOLLOWED = 0.03, 1.5  # their share: this, or this over the root of the rows if greater


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """Models learn on the folds of ``samples``, and serve any sample with the same seed."""

    follow_up: FollowUp
    inputs: Mapping[Exit, tuple[Node, ...]]
    samples: Sequence[Sample]
    learners: Mapping[str, Learner]
    n_jobs: int | None
    _rates: dict[tuple[Sample, int], dict[Exit, Array]] = field(default_factory=dict)

    @property
    def note(self) -> str:
        sample = self.samples[0]
        times, exits = self.follow_up.rows(sample)
        shares = np.bincount(exits, sample.units.mass * np.isfinite(times), len(Exit))
        words = f"Before the horizon, {shares[Exit.CENSORED]:.0%} of the rows are censored"
        if shares[Exit.COMPETING]:
            words += f" and {shares[Exit.COMPETING]:.0%} have a competing event"
        return f"{words}. Given the graph's nodes, censoring must say nothing of the event's time."

    def describe(self) -> list[str]:
        times, exits = self.follow_up.rows(self.samples[0])
        names = self.follow_up.label, "a competing event", "censoring"
        return [
            f"model_{_role(kind)}: hazard of {names[kind]} | {listing(self.inputs[kind])}"
            for kind in Exit
            if np.isfinite(times[exits == kind]).any()
        ]

    @cached_property
    def hazards(self) -> dict[tuple[int, int, Exit], Hazard]:
        """By a split's seed, the fold and the exit."""
        samples = self.samples
        tasks = [(k, fold) for k, s in enumerate(samples) for fold in range(len(s.folds))]
        fitted = run_all(_fit_fold, self, tasks, self.n_jobs, fits_are_long(len(samples[0])))
        return {
            (samples[k].seed, fold, kind): own[kind]
            for (k, fold), own in zip(tasks, fitted, strict=True)
            for kind in Exit
        }

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        """Points up to the horizon, and the usual time of an event that falls just before each."""
        sample, horizon = self.samples[0], self.follow_up.horizon
        times = self.follow_up.rows(sample)[0]
        seen, counts = times[np.isfinite(times)], sample.units.counts[np.isfinite(times)]
        if len(points := np.unique(np.r_[seen, horizon])) <= 2 * _GRID_POINTS:
            return points, points
        places = np.linspace(0, 1, _GRID_POINTS + 1)[1:]
        points = np.quantile(seen, places, weights=counts, method="inverted_cdf")
        points = np.unique(np.r_[points, horizon])
        bins = np.searchsorted(points, seen)
        sizes, totals = (np.bincount(bins, counts * v, len(points)) for v in (1, seen))
        return points, np.minimum(
            np.where(sizes > 0, totals / np.maximum(sizes, 1), points), points
        )

    def stand_ins(self, sample: Sample, payoff: Payoff) -> Array:
        """Out of fold, for all rows. They can leave the payoff's range."""
        found = np.empty((len(sample), payoff(np.zeros(1)).shape[1]))
        for fold, (_, test) in enumerate(sample.folds):
            for rows in self._chunks(sample, fold, test):
                found[rows.positions] = rows.stand_ins(payoff)
        return found

    def imputed(self, sample: Sample, fold: int, rows: Array, payoff: Payoff) -> Array:
        """The payoff, or for a censored row its expectation: a quieter target for a regression."""
        return np.vstack([some.imputed(payoff) for some in self._chunks(sample, fold, rows)])

    def require_follow_up(self, sample: Sample, members: Array) -> None:
        """Refuse a horizon by which some kind of unit is always censored."""
        mass, points = sample.units.mass * members, self._grid[0]
        shares = np.zeros(len(points))
        for fold, (_, test) in enumerate(sample.folds):
            for rows in self._chunks(sample, fold, test):
                lost = rows.remaining(Exit.CENSORED, points, False) < _UNFOLLOWED
                first = np.diff(lost, axis=1, prepend=False)
                shares += mass[rows.positions] @ (first * rows.survival[:, :-1])
        shares = shares.cumsum() / mass.sum()
        n_rows = sample.units.counts @ members
        too_many = shares > max(_MOST_UNFOLLOWED[0], _MOST_UNFOLLOWED[1] / np.sqrt(n_rows))
        if too_many.any():
            why = (
                f"{shares[-1]:.0%} of the units are of a kind that is always censored before it, "
                "as when late entrants meet the end of the study"
            )
            self.follow_up.refuse(
                np.r_[0, points][np.argmax(shares > shares[~too_many][-1:] / 2)], why
            )

    def _chunks(self, sample: Sample, fold: int, rows: Array) -> Iterator[_Rows]:
        hazards = {kind: self.hazards[sample.seed, fold, kind] for kind in Exit}
        if (sample, fold) not in self._rates:
            self._rates[sample, fold] = {
                kind: hazard.rates([sample.data(v) for v in self.inputs[kind]], len(sample))
                for kind, hazard in hazards.items()
            }
        floor = probability_floor(sample.units.n_rows)
        for some in (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)):
            rates = {kind: own[some] for kind, own in self._rates[sample, fold].items()}
            seen = self.follow_up.rows(sample, some)
            yield _Rows(some, *seen, hazards, rates, *self._grid, floor)


def _role(kind: Exit) -> str:
    return "propensity" if kind is Exit.CENSORED else "regression"


def _fit_fold(lifetimes: Lifetimes, split: int, fold: int, threads: int | None) -> list[Hazard]:
    sample = lifetimes.samples[split]
    rows = sample.folds[fold][0]
    (times, exits), units = lifetimes.follow_up.rows(sample, rows), sample.units.take(rows)
    found = []
    for kind in Exit:
        columns = [sample.table[node] for node in lifetimes.inputs[kind]]
        task = Task(
            [column.feature(held=False) for column in columns],
            Gathered([column.data for column in columns], sample.source[rows]),
            times,
            sample.observations[rows],
            units.weights * units.counts / sample.observations[rows],
            units.clusters,
            sample.seed + fold,
            threads,
        )
        found.append(fit_hazard(lifetimes.learners[_role(kind)], task, exits, kind))
    return found


@dataclass(frozen=True)
class _Rows:
    """Some rows under one fold's hazards. A censoring counts at the nearest of the ``points``."""

    positions: Array
    times: Array
    exits: Array
    hazards: Mapping[Exit, Hazard]
    rates: Mapping[Exit, Array]
    points: Array
    usual_times: Array
    floor: float

    def remaining(self, kind: Exit, times: Array, including: bool = True) -> Array:
        """Rows × times: the chance of not having left that way, if there were no other."""
        return np.exp(-self.rates[kind] @ self.hazards[kind].exposures(times, including).T)

    @cached_property
    def _spared(self) -> Array:
        return self.remaining(Exit.EVENT, np.r_[-1, self.points])

    @cached_property
    def survival(self) -> Array:
        """At the start, and after each point."""
        if not self.hazards[Exit.COMPETING].n_periods:
            return self._spared
        return self._spared * self.remaining(Exit.COMPETING, np.r_[-1, self.points])

    @cached_property
    def _edges(self) -> Array:
        return np.r_[(self.points[1:] + self.points[:-1]) / 2, self.points[-1]]

    @cached_property
    def _censored(self) -> Array:
        return np.flatnonzero((self.exits == Exit.CENSORED) & np.isfinite(self.times))

    def _expected(self, weights: Array, payoff: Payoff, rows: Array | slice) -> Array:
        """The payoff given survival past each point, summed with these weights."""
        spared, survival = self._spared[rows], self.survival[rows]
        events = survival[:, 1:-1] * (1 - spared[:, 2:] / np.maximum(spared[:, 1:-1], 1e-300))
        carried = np.cumsum(weights[:, :-1] / np.maximum(survival[:, 1:-1], 1e-300), axis=1)
        return (events * carried) @ payoff(self.usual_times[1:])

    def _seen(self, payoff: Payoff) -> Array:
        is_event = self.exits == Exit.EVENT
        return payoff(np.where(is_event, self.times, 0)) * is_event[:, None]

    def imputed(self, payoff: Payoff) -> Array:
        found, rows = self._seen(payoff), self._censored
        at = np.searchsorted(self._edges, self.times[rows])[:, None] == np.arange(len(self.points))
        found[rows] = self._expected(at, payoff, rows)
        return found

    def stand_ins(self, payoff: Payoff) -> Array:
        hazard, rows = self.hazards[Exit.CENSORED], self._censored
        exposures = hazard.exposures(self.times, self.exits == Exit.CENSORED)
        own = np.exp(-np.sum(self.rates[Exit.CENSORED] * exposures, axis=1))
        own = np.maximum(own, self.floor)[:, None]
        inverse = 1 / np.maximum(self.remaining(Exit.CENSORED, self._edges), own)
        weights = -np.diff(inverse, axis=1, prepend=1)
        weights[rows, np.searchsorted(self._edges, self.times[rows])] += 1 / own[rows, 0]
        return self._seen(payoff) / own + self._expected(weights, payoff, slice(None))
