"""Shallow boosted trees on what a first model left unexplained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import expit

from ..arrays import Array
from .base import Gathered, Task

_FEWEST_ON_A_SIDE = 25
_MOST_TREES = 400
_MOST_VALIDATION_ROWS = 50_000
_BATCH = 4  # trees between looks at the validation rows
_PATIENCE = 3  # looks without a gain


@dataclass(frozen=True)
class Trees:
    booster: Any
    scale: float
    origin: Array

    def __call__(self, columns: Sequence[Array], link: Array) -> Array:
        matrix = _matrix(columns, link, self.origin)
        return self.scale * self.booster.predict(matrix, raw_score=True, num_threads=1)


def _matrix(columns: Sequence[Array], link: Array, origin: Array) -> Array:
    """The inputs and the first model's prediction, which trees can then bend.

    They are measured from ``origin``, since float32 would lose the digits of a date or a large sum.
    """
    matrix = np.empty((len(link), len(origin)), dtype=np.float32, order="F")
    for k, column in enumerate(chain(columns, [link])):
        matrix[:, k] = column - origin[k]
    return matrix


def fit_trees(task: Task, link: Array, probability: bool, least_t_value: float) -> Trees | None:
    """Trees to add to ``link``, if their gain on rows that they have not seen is clear."""
    import lightgbm  # slow to import, and not needed for tables

    n = len(link)
    units = np.arange(n) if task.clusters is None else task.clusters
    draws = np.random.default_rng(task.seed).random(units.max() + 1)[units]
    held_out = draws < min(0.25, _MOST_VALIDATION_ROWS / n)
    train, check = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    if min(len(train), len(check)) < _FEWEST_ON_A_SIDE:
        return None

    weights = task.mass / task.mass.mean()
    scale = 1.0 if probability else max(float(np.std(task.target - link)), 1e-300)
    target = task.target if probability else (task.target - link) / scale
    start = link if probability else np.zeros(n)
    parameters = {
        "objective": "cross_entropy" if probability else "l2",
        "learning_rate": float(np.clip(0.12 * (n / 20_000) ** (1 / 3), 0.12, 0.2)),
        "num_leaves": int(np.clip(n**0.28, 6, 31)),
        "min_data_in_leaf": 20,
        "lambda_l2": 5.0,
        "max_bin": 63,
        "bin_construct_sample_cnt": int(np.clip(n // 16, 256, 20_000)),
        "boost_from_average": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": task.seed,
        "verbose": -1,
    }
    origin = np.concatenate([*Gathered(task.columns, train[:1]), link[:1]], dtype=float)
    data = lightgbm.Dataset(
        _matrix(Gathered(task.columns, train), link[train], origin),
        target[train],
        weight=weights[train],
        init_score=start[train],
        params=parameters,
    )
    booster = lightgbm.Booster(parameters, data)
    unseen = _matrix(Gathered(task.columns, check), link[check], origin)

    def losses(prediction: Array) -> Array:
        error = target[check] - (expit(prediction) if probability else prediction)
        return weights[check] * error**2

    prediction = start[check]
    first = best = losses(prediction)
    # A nearly noiseless target would let tiny gains go on for ever.
    n_best, least_loss = 0, 0.05 * len(check) * task.target.var() / scale**2
    for done in range(0, _MOST_TREES, _BATCH):
        if any(booster.update() for _ in range(_BATCH)):
            break
        prediction = prediction + booster.predict(
            unseen, start_iteration=done, num_iteration=_BATCH, raw_score=True, num_threads=1
        )
        current = losses(prediction)
        if best.sum() - current.sum() > 1e-4 * max(best.sum(), least_loss):
            best, n_best = current, done + _BATCH
        elif done + _BATCH - n_best >= _BATCH * (_PATIENCE if n_best else 1):
            break
    gains = first - best
    if gains.sum() <= least_t_value * np.sqrt(len(gains)) * gains.std():
        return None
    # The booster itself would keep several numbers for each training row.
    return Trees(lightgbm.Booster(model_str=booster.model_to_string(n_best)), scale, origin)
