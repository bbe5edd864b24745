"""Weights that balance.

A step's weights make the rows that took it stand in for those that arrived. Inverse propensities
do so only on average, and are noisy. So they are moved until they do it for a kernel's functions in
this very sample. A gentle move lowers the variance; a firm one takes out more of what the
regression missed. Both are made here, and ``inference.suspicion`` chooses between them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from ..arrays import Array
from ..graph.admg import Node
from ..identification.formula import Mediated, node_of
from ..inference.suspicion import Signs
from ..interventions.protocol import Regime
from ..planning.chain import Step
from ..planning.variables import Kind
from .dispatch import each_here
from .geometry import Geometry
from .kernels import Demand, Points, balance, neighbourhoods
from .nuisances import Nuisances
from .quantities import TermCell
from .rows import Rows
from .strata import calibrated, exact
from .traces import Balancing, StepTrace, Trace

_GENTLE, _FIRM = 0.5, 100.0  # the kernel's amplitudes
_LARGE = 8192  # rows, from which propensities are precise enough to be the gentle weights
_LEAST_START = 0.3  # the propensities' share of the start, which grows to 1 in a large table
_BLOCK_ROWS = 512, 128  # in a small and in a large table
_VALUES_AT_ONCE = 2**18  # of a kernel, to stay in the cache
_ROWS_TO_JUDGE = 4000
_ROWS_TO_COMPARE_FOLDS = 250
_FEWEST_EVENTS = 100
_LUMPY = 2.0  # the usual number of rows that are merged with a row
_EARLIER_ARMS = 2  # the latest treatments before a step that make cells; others are coordinates
_FEWEST_ROWS = 30  # that take a step
_ROWS_PER_CELL = 50  # from which a table's own weights balance already


def is_balanced(term: TermCell, nuisances: Nuisances) -> bool:
    """Users' learners and known propensities are taken as given, and codes have their own step.

    A density ratio gains nothing: its small differences drown in the kernel's noise.
    """
    sample, learners, steps = nuisances.sample, nuisances.learners, term.chain.steps
    is_ours = learners.known is None and learners.are_auto
    if not is_ours or sample.table.codes or any(step.moves for step in steps):
        return False
    if any(isinstance(index, Mediated) for index in term.cell):
        return False  # the arms of an indirect effect share their noise only as they are
    if not any(spec.inputs for step in steps for spec in step.entering):
        return False
    columns = [sample.table[v] for v in {v for m in term.chain.models() for v in m.inputs}]
    cells = prod(len(c.levels) if c.kind is Kind.DISCRETE else np.inf for c in columns)
    n = sample.observations.sum()
    # Rows are merged by their outcome too, so weights that follow large lumps would depend on it.
    if cells * _ROWS_PER_CELL <= n or sample.observations @ sample.observations > _LUMPY * n:
        return False
    if term.chain.outcome is None or np.isnan((output := term.outcome.outputs[0]).event_size):
        return True
    rate = sample.units.mass @ term.outcome.values(sample, slice(None))[:, 0] - output.floor
    rate /= output.event_size
    return bool(n * min(rate, 1 - rate) >= _FEWEST_EVENTS)


def balanced(traces: Sequence[Trace], nuisances: Nuisances, n_jobs: int | None) -> list[Trace]:
    """Step by step, since each step's targets are the rows as the last one weighted them."""
    found, sample = list(traces), nuisances.sample
    for k in range(max(len(trace.steps) for trace in traces)):
        groups = defaultdict(list)
        for t, trace in enumerate(found):
            if trace.balancing and k < len(trace.steps):
                job = _Step(trace, k, nuisances)
                if job.amplitudes:
                    alike = job.inputs, *job.held, *job.amplitudes
                    groups[alike, job.rows.tobytes(), job.usable.tobytes()].append((t, job))
                else:
                    found[t] = job.following()
        for members in groups.values():
            positions, jobs = zip(*members, strict=True)
            rng = np.random.default_rng(sample.seed)
            for t, trace in zip(positions, _solved(jobs, rng, n_jobs), strict=True):
                found[t] = trace
    return found


@dataclass(frozen=True, eq=False)
class _Step:
    """Step ``k`` of a trace. Its ``rows`` are those that arrive at it or take it."""

    trace: Trace
    k: int
    nuisances: Nuisances

    @property
    def own(self) -> StepTrace:
        return self.trace.steps[self.k]

    @property
    def step(self) -> Step:
        return self.own.step

    @cached_property
    def _is_open(self) -> Array:
        """The others have had an absorbing event, and keep the weight that they came with."""
        return np.logical_not(self.nuisances.sample.ended(list(map(node_of, self.step.sets))))

    @cached_property
    def took(self) -> Array:
        return (self.own.weight > 0) & self._is_open

    @cached_property
    def amplitudes(self) -> list[float]:
        """Empty if the step keeps its own factor."""
        if not self.step.sets or self.took.sum() < _FEWEST_ROWS:
            return []
        is_last_pin = self.step.pinned and self.step is self.trace.term.chain.steps[-1]
        is_firm = not (is_last_pin and self.trace.balancing is Balancing.IN_A_RATIO)
        return [_GENTLE] * (len(self.nuisances.sample) <= _LARGE) + [_FIRM] * is_firm

    @cached_property
    def is_in_all_arms(self) -> bool:
        """A regression errs alike in all arms, so all rows may carry weight.

        Later steps must then stand in for those rows too.
        """
        later = (replace(self, k=k) for k in range(self.k, len(self.trace.steps)))
        return self.trace.is_in_all_arms(self.k) and all(job.amplitudes for job in later)

    @cached_property
    def rows(self) -> Array:
        arrive = (self.own.arrived > 0) | self.is_in_all_arms
        return np.flatnonzero(self.took | arrive & self._is_open)

    @cached_property
    def usable(self) -> Array:
        return self.took[self.rows] | self.is_in_all_arms

    def arrived(self, is_firm: bool) -> Array:
        """As the balanced steps before it leave them."""
        if not self.k:
            return self.own.arrived.astype(self.own.weight.dtype)
        earlier = replace(self, k=self.k - 1)
        weights = earlier.own.final
        if is_firm and earlier.own.firmer is not None:
            weights = weights + earlier.own.firmer
        if not self.own.sets_pins:
            return weights * ((self.own.arrived > 0) | earlier.is_in_all_arms)
        chance = self.own.propensity
        if self.trace.term.chain.context:  # each row's own ratio undoes the pins' residual
            return earlier.arrived(is_firm) * chance
        return earlier.arrived(is_firm) * chance + weights * ((self.own.weight > 0) - chance)

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        step, chain = self.step, self.trace.term.chain
        if step.regression is not None and not step.pinned:
            return step.regression.inputs
        read = {node for model in chain.models() for node in model.inputs}
        return (*(v for v in step.history if v in read), *map(node_of, step.sets))

    @cached_property
    def held(self) -> list[Node]:
        held, spec = list(map(node_of, self.step.held)), self.step.regression
        if spec is not None and self.is_in_all_arms:
            held += [node for node in spec.held if node not in held][-_EARLIER_ARMS:]
        return [node for node in held if node in self.inputs]

    def following(self) -> Trace:
        """With its own factor on the weights that arrive."""
        if self.step.leaving:
            return self.trace
        if self.own.sets_pins:
            return self._with(self.trace.steps[self.k - 1].final * (self.own.weight > 0))
        factor, gentle = self.own.weight / np.maximum(self.own.arrived, 1e-30), self.arrived(False)
        if not self.k or self.trace.steps[self.k - 1].firmer is None:
            return self._with(gentle * factor)
        return self._with(gentle * factor, (self.arrived(True) - gentle) * factor)

    def _with(self, gentle: Array, more: Array | None = None, signs: Signs | None = None) -> Trace:
        steps, firmer = list(self.trace.steps), None if more is None else more.astype(np.float32)
        steps[self.k] = replace(self.own, balanced=gentle, firmer=firmer, signs=signs)
        return replace(self.trace, steps=steps)

    def signals(self, rows: Array) -> Array:
        """The step's value and its propensity, in units of their noise."""
        own, chance = self.own, self.own.propensity[rows]
        noise = own.residual[self.rows[self.usable]].std() + 1e-6
        spread = np.sqrt(np.mean(chance) * (1 - np.mean(chance))) + 1e-3
        values = own.value[rows] / noise
        return np.array([values, np.abs(values - values.mean()), chance / spread])

    @property
    def setting(self) -> Regime:
        return {node_of(index): self.trace.term.cell[index] for index in self.step.held}

    def cells(self, setting: Regime) -> Array:
        """The combinations of the held inputs: as in ``setting``, or else as the rows have them."""
        rows, cells = Rows(self.nuisances, [(0, self.rows)]), np.zeros(len(self.rows), np.int32)
        for node in self.held:
            cells *= len(self.nuisances.sample.table[node].levels)
            cells += rows.column(node, setting.get(node))
        return cells

    def demand(self, mass: Array) -> Demand:
        """Weights here are totals: a row's weight times its mass."""
        weights = [mass * self.arrived(is_firm)[self.rows] for is_firm in (False, True)]
        start, even = mass * self.own.weight[self.rows], mass * self.took[self.rows]
        start = calibrated(start, weights[0], self.own.propensity[self.rows])
        share = float(np.clip(len(self.nuisances.sample) / _LARGE, _LEAST_START, 1))
        tempered = share * start + (1 - share) * even * (weights[0].sum() / even.sum())
        residuals = self.own.residual[self.rows]
        some = residuals[self.usable][:: 1 + len(residuals) // _ROWS_TO_JUDGE]
        residuals = residuals.clip(*np.quantile(some, [0.01, 0.99]).tolist())
        residuals -= np.average(residuals, weights=mass * self.usable)
        variance = np.average((mass * residuals) ** 2, weights=self.usable)
        residuals *= mass / np.sqrt(variance + 1e-30)
        return Demand(self.cells(self.setting), weights, residuals, [tempered, start])

    def finished(self, gentle: Array, firm: Array, agreement: float, geometry: Geometry) -> Trace:
        weights, firmer = self.arrived(False) * ~self._is_open, np.zeros_like(self.own.weight)
        weights[self.rows], firmer[self.rows] = gentle, firm - gentle
        if _FIRM not in self.amplitudes:
            return self._with(weights)
        say = float(np.std(firmer * self.own.residual))
        if not np.all(self._is_open):
            firmer += (self.arrived(True) - weights) * ~self._is_open
        return self._with(weights, firmer, Signs(self._instability(geometry), say * agreement, say))

    def _value(self, rows: Rows) -> Array:
        term = self.trace.term
        if self.own.sets_pins:
            return rows.regression(term, self.step, self.setting)
        value = rows.value(term, term.chain.first_fitted + self.k, {})
        return np.broadcast_to(value, len(rows.positions))

    def _instability(self, geometry: Geometry) -> float:
        """How far the takers may differ from the targets in the error of the step's value.

        The error is unknown. The folds' models differ by about as much, and it is taken to be as
        confounded as the nonlinear part of what they agree on.
        """
        sample = self.nuisances.sample
        rows = self.rows[:: 1 + len(self.rows) // (4 * _ROWS_TO_JUDGE)]
        mass, values = sample.units.mass[rows], self.own.value[rows].astype(float)
        takers, targets = mass * self.took[rows], mass * (self.own.arrived[rows] > 0)
        if not (takers.any() and targets.any()):
            return 0.0
        gap = takers / takers.sum() - targets / targets.sum()
        numbers = [sample.table[v].values_at(sample.source[rows]) for v in geometry.axes]
        lines = np.vstack([geometry.coordinates(sample, rows).T, *numbers], dtype=float)
        lines -= lines.mean(axis=1, keepdims=True)
        lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-300
        slopes = np.linalg.solve(lines @ lines.T + 1e-8 * np.eye(len(lines)), lines @ values)
        curved = values - slopes @ lines

        some, n_folds = rows[:: 1 + len(rows) // _ROWS_TO_COMPARE_FOLDS], len(sample.folds)
        by_fold = Rows(self.nuisances, [(fold, some) for fold in range(n_folds)])
        answers = self._value(by_fold).reshape(n_folds, -1)
        spread = (answers - answers.mean(axis=0)).var(axis=0).mean() * np.sqrt(n_folds / 5)
        size = sample.units.mass @ self.arrived(False)
        return float(size * gap @ curved * spread / (curved.var() + spread + 1e-12))


def _solved(jobs: Sequence[_Step], rng: np.random.Generator, n_jobs: int | None) -> list[Trace]:
    """Steps on the same rows and inputs share one kernel."""
    first, sample = jobs[0], jobs[0].nuisances.sample
    rows, amplitudes = first.rows, first.amplitudes
    some = rows[:: 1 + len(rows) // _ROWS_TO_JUDGE]
    signals = np.vstack([job.signals(some) for job in jobs]) / np.sqrt(len(jobs))
    nodes = [node for node in first.inputs if node not in first.held]
    geometry = Geometry.of(sample, nodes, some, signals)
    sources = Points(geometry.coordinates(sample, rows), first.cells({}))
    mass = (sample.units.mass[rows] * sample.observations.sum()).astype(first.own.weight.dtype)
    demands = [job.demand(mass) for job in jobs]
    clusters = None if sample.units.clusters is None else sample.units.clusters[rows]

    blocks = neighbourhoods(sources, _BLOCK_ROWS[len(sample) > _LARGE], rng)
    totals = np.array([demand.starts for demand in demands]).swapaxes(0, 1)
    moved = {k: size for k, size in enumerate((_GENTLE, _FIRM)) if size in amplitudes}
    parts = np.array_split(
        blocks, -(-len(blocks) // max(_VALUES_AT_ONCE // blocks.shape[1] ** 2, 1))
    )
    agreements, usable_mass = np.zeros((len(parts), 2, len(jobs))), mass * first.usable

    def solve(k: int) -> None:
        changes, agreements[k] = balance(parts[k], sources, usable_mass, clusters, demands, moved)
        is_real = parts[k] < len(rows)
        for which, change in zip(moved, changes, strict=True):
            totals[which][:, parts[k][is_real]] += change[:, is_real]

    each_here(solve, range(len(parts)), n_jobs if len(parts) > 2 else 1)
    products, variances = agreements.sum(axis=0)
    found = []
    for k, (job, demand) in enumerate(zip(jobs, demands, strict=True)):
        gentle, firm = exact(totals[:, k], sources.cells, demand, usable_mass) / mass
        agreement = products[k] / np.sqrt(variances[k] + 1e-9)
        found.append(job.finished(gentle, firm, agreement, geometry))
    return found
