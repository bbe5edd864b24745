"""Which inputs of a very wide table are worth a model's time."""

from __future__ import annotations

import numpy as np

from .base import Task

FEW_INPUTS = 300


def screened(task: Task) -> list[int]:
    """Those with the clearest slope or bend. If many slopes are weak but real, one for each row."""
    values = np.array([column - column.mean() for column in task.columns], dtype=np.float32)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-30
    target = task.target - np.average(task.target, weights=task.mass)
    strong = np.argsort(-np.abs(values @ target.astype(np.float32)))[: len(target) // 50][:30]
    target -= np.linalg.lstsq(values[strong].T, target)[0] @ values[strong]  # they hide weak ones
    score = (task.mass * target / np.std(task.mass * target)).astype(np.float32)
    slopes = (values @ score) ** 2
    np.abs(values, out=values)
    values -= values.mean(axis=1, keepdims=True)
    gains = slopes + (values @ score) ** 2 / (np.vecdot(values, values) + 1e-3)
    have_no_slope = [f.held or (f.n_levels > 2 and f.is_label) for f in task.features]
    gains[strong] = gains[have_no_slope] = np.inf
    is_dense = np.minimum(slopes, 12).sum() > len(slopes) + 2.5 * np.sqrt(2 * len(slopes))
    count = max(FEW_INPUTS, len(target)) if is_dense else FEW_INPUTS
    return sorted(np.argsort(-gains, kind="stable")[:count].tolist())
