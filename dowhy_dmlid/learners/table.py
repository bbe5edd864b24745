"""Smoothed frequency tables, for discrete inputs with few cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from ..arrays import Array
from .base import Feature, Task, cell_codes
from .tuning import Tuning

_ALWAYS_FEW_CELLS = 8
_THIN_CELL = 10


def suits_table(task: Task, tuning: Tuning) -> bool:
    if not all(feature.n_levels for feature in task.features):
        return False
    cells = prod(feature.n_levels for feature in task.features)
    scale = any(not feature.is_label and feature.n_levels > 10 for feature in task.features)
    return cells <= _ALWAYS_FEW_CELLS or cells * tuning.rows_per_cell[scale] <= task.mass.sum()


@dataclass(frozen=True)
class Table:
    features: Sequence[Feature]
    values: Array

    def __call__(self, columns: Sequence[Array], level: int | None = None) -> Array:
        values = self.values if level is None else self.values[level]
        return values[cell_codes(self.features, columns)]


def _cells(task: Task) -> tuple[Array, int]:
    codes = np.broadcast_to(cell_codes(task.features, task.columns), task.target.shape)
    return codes, prod(feature.n_levels for feature in task.features)


def mean_table(task: Task) -> Table:
    """Cell means. Thin cells lean on the sum of main effects."""
    codes, n_cells = _cells(task)
    weights = task.mass
    mass = np.bincount(codes, weights, n_cells)
    totals = np.bincount(codes, weights * task.target, n_cells)
    thin = mass < _THIN_CELL
    if thin.any():
        shape = [feature.n_levels for feature in task.features]
        guess = _main_effects(mass.reshape(shape), totals.reshape(shape)).ravel()
        totals = totals + 0.5 * thin * np.clip(guess, task.target.min(), task.target.max())
        mass = mass + 0.5 * thin
    return Table(task.features, totals / mass)


def _main_effects(mass: Array, totals: Array) -> Array:
    fitted = np.full(mass.shape, totals.sum() / mass.sum())
    for axis in 2 * list(range(mass.ndim)):
        others = tuple(other for other in range(mass.ndim) if other != axis)
        residual = (totals - mass * fitted).sum(others, keepdims=True)
        fitted = fitted + residual / (mass.sum(others, keepdims=True) + 1)
    return fitted


def class_table(task: Task, n_classes: int) -> Table:
    """Class shares in each cell, with one imaginary row that follows the overall shares."""
    codes, n_cells = _cells(task)
    mass = np.bincount(task.target * n_cells + codes, task.mass, n_classes * n_cells)
    smoothed = mass.reshape(n_classes, n_cells)
    smoothed = smoothed + smoothed.sum(axis=1, keepdims=True) / mass.sum()
    return Table(task.features, smoothed / smoothed.sum(axis=0))
