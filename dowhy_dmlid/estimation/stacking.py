"""An outcome regression that is never worse than a line or a constant.

With a long tail, a flexible model chases the few large outcomes, and out of fold it can lose to the
mean. So its out-of-fold predictions enter one least-squares fit on all rows, beside the arms and
the inputs (the no-harm calibration of Cohen and Fogarty 2024). That fit has few coefficients, and
its squared error is at most that of linear adjustment.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import lsq_linear

from ..arrays import Array
from ..learners.base import Feature, Predictor
from .jobs import RegressionJob
from .nuisances import Nuisances
from .program import Program
from .rows import Rows

_LONG_TAIL = 30.0  # the outcome's kurtosis
_CLEAR = 2.5  # standard errors
_ROWS_PER_SLOPE = 20
_MOST_LEVELS = 24  # of a label in the line
_MOST_ARMS = 8
_MOST_VALUES = 4_000_000  # rows × inputs, of the fit


@dataclass(frozen=True)
class _Stacked:
    """``arms`` is the position of the treatment among the inputs, with its ``shares``."""

    model: Predictor
    features: Sequence[Feature]
    arms: int
    shares: Array
    has_line: bool
    coefficients: Array

    def design(self, columns: Sequence[Array]) -> Array:
        """The model's average over the arms, each arm's own part of it, the arms, and the line."""
        n, arm, levels = len(columns[0]), columns[self.arms], np.arange(len(self.shares))
        before, after = columns[: self.arms], columns[self.arms + 1 :]
        by_arm = np.array(
            [self.model([*before, np.full(n, k), *after]) * np.ones(n) for k in levels]
        )
        average = self.shares @ by_arm
        rows = [average[None], (by_arm[arm, np.arange(n)] - average)[None], levels[:, None] == arm]
        for feature, column in zip(self.features, columns, strict=True) if self.has_line else ():
            if not feature.is_label:
                rows.append(feature.as_numbers(column)[None])
            elif not feature.held and feature.n_levels <= _MOST_LEVELS:
                rows.append(np.arange(1, feature.n_levels)[:, None] == column)
        return np.concatenate(rows, dtype=float).T

    def __call__(self, columns: Sequence[Array]) -> Array:
        return self.design(columns) @ self.coefficients


def with_stacked_outcomes(program: Program, nuisances: Nuisances) -> Nuisances:
    if program.score != "dml" or not program.learners.by_role["regression"].is_auto:
        return nuisances
    for job in program.jobs:
        if isinstance(job, RegressionJob) and _can_stack(job, nuisances):
            nuisances = _stacked(job, nuisances)
    return nuisances


def _can_stack(job: RegressionJob, nuisances: Nuisances) -> bool:
    """No earlier regression was trained on its predictions, and it has one discrete treatment."""
    chain, table = job.term.chain, nuisances.sample.table
    arms = [len(table[node].levels) for node in job.spec.held]
    is_only = job.step == chain.first_fitted and job.is_of_raw_outcome and len(job.spec.inputs) > 1
    return (
        is_only and not chain.steps[job.step].moves and len(arms) == 1 and 1 < arms[0] <= _MOST_ARMS
    )


def _stacked(job: RegressionJob, nuisances: Nuisances) -> Nuisances:
    sample, spec = nuisances.sample, job.spec
    entering = job.term.chain.steps[job.step].entering
    is_randomised = all(not e.inputs or nuisances.learners.knows(e) for e in entering)
    if not (is_randomised or _has_long_tail(job, nuisances)):
        return nuisances
    rows = Rows.out_of_fold(nuisances, _MOST_VALUES // len(spec.inputs))
    features = [sample.table[v].feature(held=v in spec.held) for v in spec.inputs]
    n_slopes = sum(min(f.n_levels, _MOST_LEVELS) if f.is_label else 1 for f in features)
    has_line = n_slopes * _ROWS_PER_SLOPE <= sample.observations[rows.positions].sum()
    layout = features, spec.inputs.index(spec.held[0]), sample.shares(spec.held), has_line
    stack = partial(_Stacked, coefficients=np.zeros(0))
    stacks = [stack(models[job.key], *layout) for models in nuisances.models]
    design = np.vstack(
        [stacks[k].design([sample.data(v, at) for v in spec.inputs]) for k, at in rows.parts]
    )
    target, root = (
        rows.value(job.term, job.step + 1, {}),
        np.sqrt(sample.units.mass[rows.positions]),
    )
    coefficients = _least_squares(design * root[:, None], target * root, len(stacks[0].shares))
    models = [
        {**own, job.key: replace(fold, coefficients=coefficients)}
        for own, fold in zip(nuisances.models, stacks, strict=True)
    ]
    return replace(nuisances, models=models)


def _has_long_tail(job: RegressionJob, nuisances: Nuisances) -> bool:
    sample, mass = nuisances.sample, nuisances.sample.units.mass
    scaled = job.term.outcome.scale.apply(job.term.outcome.values(sample, slice(None))[:, 0])
    return bool(mass @ (scaled * scaled) ** 2 > _LONG_TAIL)


def _least_squares(design: Array, target: Array, n_arms: int) -> Array:
    """The model's two parts get shares from 0 to 1. Without evidence, only the arms' means stay."""
    parts, free = np.column_stack([design[:, :2], target]), design[:, 2:]
    slopes = _solved(free, parts)
    left = parts - free @ slopes
    # An arm's own part rests on that arm's few large outcomes, so it must clearly help.
    own, rest = (left[:, 1:] - left[:, :1] @ _solved(left[:, :1], left[:, 1:])).T
    if own @ rest <= _CLEAR * np.linalg.norm(own * rest):
        left[:, 1] = 0
    ridge = 1e-6 * np.eye(2)  # a part that the line explains in full gets no share
    shares = lsq_linear(np.vstack([left[:, :2], ridge]), np.r_[left[:, 2], 0, 0], (0, 1), "bvls").x
    full = np.r_[shares, slopes[:, 2] - slopes[:, :2] @ shares]

    plain = np.zeros_like(full)
    plain[2 : 2 + n_arms] = _solved(free[:, :n_arms], target[:, None])[:, 0]
    loss, plain_loss = (np.sum((target - design @ c) ** 2) for c in (full, plain))
    by_chance = (len(full) - n_arms + _CLEAR * np.sqrt(2 * len(full))) * loss / len(target)
    return plain + (full - plain) * (1 - by_chance / max(plain_loss - loss, by_chance, 1e-300))


def _solved(design: Array, targets: Array) -> Array:
    scale = np.linalg.norm(design, axis=0) + 1e-300
    return np.linalg.lstsq(design / scale, targets, rcond=1e-12)[0] / scale[:, None]
