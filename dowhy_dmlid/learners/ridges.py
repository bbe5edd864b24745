"""Steps and hinges along learned directions: a small network, for what no column does alone.

A unit reads u = direction . inputs, and adds a step u / sqrt(1 + u²) and a hinge sqrt(1 + u²). Both
sharpen as the direction lengthens. Units are drawn at random, a few at a time, and then all are
turned by Levenberg-Marquardt.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .base import Predictor
from .cholesky import inverse_root, solution
from .tuning import Tuning

_POOL = 64  # random units, of which the best are tried
_FIRST_LENGTH = 1.5  # of a direction, in standard deviations of the inputs along it
_GAIN_TO_SHARPEN = 30.0
_ENOUGH_ROWS = 2000


@dataclass(frozen=True)
class Ridges:
    """A row of ``units`` holds the heights of a step and a hinge, and then the direction."""

    lines: Sequence[Predictor]
    units: Array

    def __call__(self, columns: Sequence[Array]) -> Array:
        return _output(self.units, *_shapes(self.units[:, 2:] @ _inputs(self.lines, columns)))


class Background:
    """A least-squares problem whose squared errors are chi-squares, and the model's other terms.

    Those follow every move of the network, as the projection on ``axes``. Their penalty for a
    position along the axes is the squared length of its product with ``shrinkage``.
    """

    def __init__(
        self, target: Array, weights: Array, dispersion: float, axes: Array, shrinkage: Array
    ) -> None:
        self.unit = np.sqrt(dispersion)
        self.scale = np.sqrt(weights).astype(np.float32)
        self.target = (self.scale * target / self.unit).astype(np.float32)
        self.largest_variance = 1 + np.cov(target, aweights=weights, ddof=0) / dispersion
        self._axes, self._shrinkage = axes, shrinkage
        # Curvatures and trials need only some rows, on which the axes are made orthogonal again.
        self.axes, self.step = axes, max(1, round(len(target) / _ENOUGH_ROWS))
        if self.step > 1:
            some = axes[:, :: self.step].astype(float)
            root = inverse_root(
                some @ some.T + shrinkage @ shrinkage.T / self.step, 1e-4 / self.step
            )
            self.axes = (root @ some).astype(np.float32)

    def remainder(self, values: Array) -> Array:
        """Of each row of ``values``."""
        return values - values @ self._axes.T @ self._axes

    def fitted(self, error: Array) -> tuple[Array, float]:
        """The residuals and the penalised misfit.

        The network and the other terms may nearly cancel. As a sum of squares at its minimum, the
        misfit feels rounding only in the second order, so single precision will do.
        """
        along = self._axes @ error
        residuals, penalties = error - along @ self._axes, along @ self._shrinkage
        return residuals, float(np.square(residuals).sum(dtype=float) + penalties @ penalties)


class _Network:
    def __init__(self, inputs: Array, background: Background, units: Array) -> None:
        self.inputs, self.background, self.units = inputs, background, units
        self._single = single = units.astype(np.float32)
        self.steps, self.hinges = _shapes(single[:, 2:] @ inputs)
        error = background.target - background.scale * _output(single, self.steps, self.hinges)
        self.residuals, self.misfit = background.fitted(error)

    @classmethod
    def empty(
        cls, lines: Sequence[Predictor], columns: Sequence[Array], background: Background
    ) -> _Network:
        inputs = _inputs(lines, columns).astype(np.float32)
        return cls(inputs, background, np.zeros((0, 2 + len(inputs))))

    def _penalties(self) -> Array:
        """Heavy-tailed priors: an idle input fades from all units, and a real step may sharpen."""
        squares = self.units**2
        variances = np.minimum(squares, 1).mean(axis=0) + squares
        variances[:, :2] = np.minimum(variances[:, :2] + 0.02, self.background.largest_variance)
        variances[:, 2] += 1
        return 0.6 / (variances.ravel() + 0.003)

    def _normal_equations(self) -> tuple[Array, Array]:
        background, heights = self.background, self._single[:, :2]
        steps, hinges, scale = self.steps, self.hinges, background.scale
        rises = heights[:, :1] / (hinges * hinges * hinges) + heights[:, 1:] * steps
        pull, some = scale * self.residuals, slice(None, None, background.step)
        slope = np.column_stack([steps @ pull, hinges @ pull, (rises * pull) @ self.inputs.T])
        rows = np.empty((*self.units.shape, len(scale[some])), dtype=np.float32)
        rows[:, 0], rows[:, 1] = steps[:, some] * scale[some], hinges[:, some] * scale[some]
        inputs = self.inputs[:, some] * scale[some]
        np.multiply(rises[:, None, some].copy(), inputs, out=rows[:, 2:])
        jacobian = rows.reshape(self.units.size, -1)
        shared, gram = jacobian @ background.axes.T, jacobian @ jacobian.T
        gram -= shared @ shared.T
        return background.step * gram, slope.ravel()

    def turned(self, most: int) -> tuple[_Network, Array]:
        """The network near its optimum, and the curvature of its misfit there."""
        network, damping = self, 1e-3
        for turn in range(most):
            (gram, slope), penalties = network._normal_equations(), network._penalties()
            values, fall = network.units.ravel(), 0.0
            for _ in range(5):
                damped = penalties + damping * np.abs(gram.diagonal())
                change = solution(gram, damped, slope - penalties * values)
                moved = values if change is None else values + change
                trial = _Network(self.inputs, self.background, moved.reshape(self.units.shape))
                fall = network.misfit - trial.misfit + penalties @ (values**2 - moved**2)
                if fall > 0:
                    network, damping = trial, max(damping / 5, 1e-4)
                    break
                damping *= 6
            if turn and fall < (0.5 + 0.02 * len(values)) * self.background.step:
                break
        return network, gram

    def freedom(self, gram: Array) -> float:
        freedom = np.linalg.solve(gram + np.diag(self._penalties()), gram).trace()
        return float(np.clip(freedom, len(self.units), self.units.size))

    def sharpened(self, turns: int) -> _Network:
        """A soft step is a local optimum even where the truth is sharp, so sharp ones are tried."""
        background, units = self.background, self.units.copy()
        soft = background.scale * self.steps
        is_clear = units[:, 0] ** 2 * np.vecdot(background.remainder(soft), soft) > _GAIN_TO_SHARPEN
        units[is_clear, 2:] *= 3
        sharp = background.scale * _shapes(units[is_clear, 2:].astype(np.float32) @ self.inputs)[0]
        own = background.remainder(sharp)
        units[is_clear, 0] *= np.vecdot(own, soft[is_clear]) / (np.vecdot(own, sharp) + 1e-9)
        units[is_clear, 1] /= 3
        trial = _Network(self.inputs, background, units).turned(turns)[0]
        # Blurring a step leaves a bias, and a false edge only noise.
        return trial if trial.misfit < self.misfit + 3 else self

    def grown(self, count: int, shares: Array, rng: np.random.Generator) -> tuple[_Network, float]:
        """With the best few of many random units, and the largest gain among them."""
        directions = _random_directions(self.inputs, shares, self.background, rng)
        step, scale = self.background.step, self.background.scale
        moments, pull = np.zeros(2 * _POOL), scale * self.residuals
        for some in (slice(start, None, step) for start in reversed(range(step))):
            rows = np.vstack(_shapes(directions @ self.inputs[:, some].copy()))
            moments += rows @ pull[some].copy()
        rows *= scale[::step] * np.float32(np.sqrt(step))
        shared = rows @ self.background.axes.T
        # The small additions keep rounding errors from passing for a gain.
        norms = 1 + 1.0001 * np.vecdot(rows, rows) - np.vecdot(shared, shared)
        gain, new = np.max(moments**2 / norms), np.zeros((count, self.units.shape[1]))
        for unit in new:
            k = int(np.argmax(moments**2 / norms))
            height = moments[k] / norms[k]
            unit[k // _POOL], unit[2:] = height, directions[k % _POOL]
            moments -= height * (rows @ rows[k] - shared @ shared[k])
        return _Network(self.inputs, self.background, np.vstack([self.units, new])), gain


def fit_ridges(
    shares: Mapping[Predictor, float],
    scores: Sequence[Predictor],
    columns: Sequence[Array],
    background: Background,
    price: float,
    tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[Ridges, float] | None:
    """The ridges and their degrees of freedom, each of which must gain ``price``.

    ``shares`` says how likely each line is to take part. One of the ``scores`` joins the lines, if
    a cut-off on it alone beats any on those.
    """
    lines, chances = list(shares), np.array(list(shares.values()))
    inputs, grown, gain = _first_unit(lines, chances, scores, columns, background, tuning, rng)
    if gain < tuning.ridge_gain:
        return None
    network, freedom = _Network(grown.inputs, background, grown.units[:0]), 0.0
    chances = np.append(chances, chances.max())[: len(inputs)]
    for count in (0, *tuning.new_ridges):
        grown = network.grown(count, chances, rng)[0] if count else grown
        grown, curvature = grown.turned(tuning.ridge_turns)
        used = grown.freedom(curvature)
        worth = (network.misfit - grown.misfit) / max(used - freedom, 1)
        if worth <= price:
            break
        network, freedom = grown, used
    if not len(network.units):
        return None
    for _ in range(2):
        if network is (network := network.sharpened(tuning.ridge_turns // 2)):
            break
    units = network.units * np.r_[background.unit, background.unit, np.ones(1 + len(inputs))]
    return Ridges(inputs, units), freedom


def _first_unit(
    lines: list[Predictor],
    chances: Array,
    scores: Sequence[Predictor],
    columns: Sequence[Array],
    background: Background,
    tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[list[Predictor], _Network, float]:
    """The inputs, the best network of one unit on them, and its gain."""
    on_lines, gain = _Network.empty(lines, columns, background).grown(1, chances, rng)
    best = lines, on_lines, gain
    for score in scores:
        empty = _Network.empty([score], columns, background)
        alone, gain = empty.grown(1, np.ones(1), *rng.spawn(1))
        if gain > max(best[2], tuning.score_gain):
            inputs = np.vstack([on_lines.inputs, alone.inputs[1:]])
            units = np.insert(alone.units, [3] * len(lines), 0, 1)
            best = [*lines, score], _Network(inputs, background, units), gain
    return best


def _inputs(lines: Sequence[Predictor], columns: Sequence[Array]) -> Array:
    return np.array([np.ones(len(columns[0])), *(line(columns) for line in lines)])


def _shapes(sums: Array) -> tuple[Array, Array]:
    hinges = sums * sums
    hinges += 1
    np.sqrt(hinges, out=hinges)
    return sums / hinges, hinges


def _output(units: Array, steps: Array, hinges: Array) -> Array:
    return units[:, 0] @ steps + units[:, 1] @ hinges


def _random_directions(
    inputs: Array, shares: Array, background: Background, rng: np.random.Generator
) -> Array:
    """Mostly across a few inputs, and each cutting near one of the rows.

    Some follow the target's own slopes, for a cut-off on a score.
    """
    places = np.argsort(rng.exponential(size=(_POOL, len(shares))) / shares, axis=1).argsort(axis=1)
    used = places < rng.choice([2, 2, 3, 4, len(shares)], (_POOL, 1))
    slopes = rng.choice([-1, 1], used.shape) * rng.uniform(0.4, 1, used.shape) * used
    scaled = inputs * background.scale
    gram = scaled @ scaled.T + np.eye(len(inputs))
    trend = np.linalg.solve(gram, scaled @ background.target)[1:]
    slopes[: _POOL // 8] = trend / (np.abs(trend).max() + 1e-300)
    sums = slopes @ inputs[1:, rng.integers(inputs.shape[1], size=2 * _POOL)]
    lengths = _FIRST_LENGTH / (sums.std(axis=1, keepdims=True) + 0.1)
    return (np.column_stack([-0.8 * sums.diagonal(), slopes]) * lengths).astype(np.float32)
