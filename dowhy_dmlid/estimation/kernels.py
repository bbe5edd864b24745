"""Weights on some rows that stand in for others, on all of a kernel's functions at once.

From start weights a, the answer is a + (K + λ)⁻¹ (h − K a), where h holds the kernel's sums over
the targets. Rows are cut into blocks of neighbours that are solved alone, so the cost is linear.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import sposv

from ..arrays import Array

_LENGTH = 1.2  # of the Matérn 3/2 kernel, where the coordinates' variances add up to 1
_KINSHIP = 0.82  # the correlation of two cells' functions
_OFFSET = 0.5  # the variance of a cell's own constant
_NEAR = 0.6  # of the usual distance to the nearest row
_ROWS_TO_PICK_CUTS = 1024
_LEAN = 16.0  # a rare cell's mean that is half a deviation off costs a cut 63% of its width


@dataclass(frozen=True)
class Points:
    """``cells`` numbers the combinations of the discrete inputs that are held."""

    coordinates: Array  # rows × inputs
    cells: Array

    def take(self, rows: Array) -> Points:
        return Points(self.coordinates[rows], self.cells[rows])


@dataclass(frozen=True)
class Demand:
    """To stand in for the same rows, with these ``weights``, as if they were in these ``cells``."""

    cells: Array
    weights: Sequence[Array]
    residuals: Array  # times their mass, with a mean of 0 and a variance of 1
    starts: Sequence[Array]


def neighbourhoods(points: Points, most: int, rng: np.random.Generator) -> Array:
    """Blocks × rows, by halving again and again. The rows past the end are padding."""
    n, n_inputs = points.coordinates.shape
    depth = int(np.ceil(np.log2(max(n / most, 1))))
    blocks = rng.permutation(-(-n // 2**depth) * 2**depth)[None]
    for _ in range(depth):
        rows = blocks % n
        if n_inputs:
            most_read = max(_ROWS_TO_PICK_CUTS // len(rows), _ROWS_TO_PICK_CUTS // 32)
            axes = _best_cuts(points.take(rows[:, :: 1 + rows.shape[1] // most_read]))
            # The jitter splits ties at random, and not by the table's order.
            values = points.coordinates[rows, axes] + 1e-5 * rng.random(rows.shape, np.float32)
            blocks = np.take_along_axis(blocks, values.argpartition(rows.shape[1] // 2), 1)
        blocks = blocks.reshape(2 * len(blocks), -1)
    return blocks


def _best_cuts(blocks: Points) -> Array:
    """The widest coordinate of each block, unless a rare cell keeps to one side of it.

    The few rows of that cell on the other side would have to stand in for a whole half.
    """
    cells = blocks.cells + np.arange(len(blocks.cells))[:, None] * (blocks.cells.max() + 1)
    evenly = 1 / np.bincount(cells.ravel())[cells].astype(np.float32)[:, None]
    centred = blocks.coordinates - blocks.coordinates.mean(axis=1, keepdims=True)
    lean = evenly @ centred / evenly.sum(axis=-1, keepdims=True)
    spread = np.mean(centred**2, axis=1, keepdims=True) + 1e-12
    return (np.log(spread) - _LEAN * lean**2 / spread).argmax(axis=-1)


def balance(
    blocks: Array,
    sources: Points,
    mass: Array,
    clusters: Array | None,
    demands: Sequence[Demand],
    amplitudes: Mapping[int, float],
) -> tuple[Array, Array]:
    """For amplitudes × demands × blocks × rows, the change in each row's total weight.

    An amplitude is the functions' variance over the noise's, and its key picks the demands' weights
    and starts. Rows with no ``mass`` get no weight.
    With it, for each demand, come the sum and the variance of products of neighbours' residuals.
    """
    rows, is_real = blocks % len(mass), blocks < len(mass)
    points, mass = sources.take(rows), mass[rows] * is_real
    squares = _squared_distances(points.coordinates)
    shared = _matern(squares)
    kernel = _with_cells(shared, points.cells)

    changes = np.zeros((len(amplitudes), len(demands), *rows.shape))
    for change, (k, amplitude) in zip(changes, amplitudes.items(), strict=True):
        asked = [
            (d.cells[rows], (d.weights[k][rows] * is_real).astype(np.float32)) for d in demands
        ]
        starts = np.stack([d.starts[k][rows] * is_real for d in demands], axis=-1, dtype=np.float32)
        gaps = np.stack([_sums(shared, points.cells, *a) for a in asked], axis=-1) - kernel @ starts
        for block, usable in enumerate(mass > 0):
            if usable.any():
                system = kernel[block].copy() if usable.all() else kernel[block][usable][:, usable]
                noise = np.maximum(1 / (amplitude * mass[block, usable]), 1e-3)
                np.einsum("ii->i", system)[:] += noise
                solved = sposv(system.T, gaps[block, usable], lower=True, overwrite_a=True)[1]
                change[:, block, usable] = solved.T
    residuals = np.stack([d.residuals[rows] * (mass > 0) for d in demands], -1, dtype=np.float32)
    return changes, _agreement(squares, residuals, rows if clusters is None else clusters[rows])


def _squared_distances(points: Array) -> Array:
    norms = np.vecdot(points, points)[..., None]
    ones = np.ones_like(norms)
    squares = np.dstack([-2 * points, norms, ones]) @ np.dstack([points, ones, norms]).mT
    return np.abs(squares, out=squares)


def _matern(squares: Array) -> Array:
    distances = np.sqrt(squares)
    distances *= np.float32(-np.sqrt(3) / _LENGTH)
    values = np.exp(distances)
    values *= np.subtract(1, distances, out=distances)
    return values


def _with_cells(shared: Array, cells: Array) -> Array:
    kernel = shared * np.float32(1 - _KINSHIP)
    kernel += np.float32(_OFFSET)
    kernel *= cells[..., None] == cells[..., None, :]
    kernel += np.float32(_KINSHIP) * shared
    return kernel


def _sums(shared: Array, cells: Array, target_cells: Array, weights: Array) -> Array:
    """As ``_with_cells(...) @ weights``, without writing that kernel out."""
    sums = np.float32(_KINSHIP) * (shared @ weights[..., None])[..., 0]
    for cell in np.unique(target_cells[weights != 0]):
        own = weights * (target_cells == cell)
        within = (1 - _KINSHIP) * (shared @ own[..., None])[..., 0]
        sums += (cells == cell) * (within + _OFFSET * own.sum(axis=-1, keepdims=True))
    return sums


def _agreement(squares: Array, residuals: Array, owners: Array) -> Array:
    """Rows of one cluster agree for other reasons, so they are no neighbours."""
    np.putmask(squares, owners[..., None] == owners[..., None, :], 1e6)
    usual = np.median(squares.min(axis=-1), axis=-1)[:, None, None] + np.float32(1e-5)
    squares *= np.float32(-0.5 / _NEAR**2) / usual
    near = np.exp(np.maximum(squares, -30, out=squares), out=squares)
    total = np.sum(residuals * (near @ residuals), axis=(0, 1), dtype=float)
    residuals, near = residuals**2, np.square(near, out=near)
    return np.array([total, 2 * np.sum(residuals * (near @ residuals), axis=(0, 1), dtype=float)])
