"""Simulated models in which comparing the treated with the untreated is clearly wrong.

Each function draws a table from a structural model. The true effect comes from intervening on that
same model, with a million units and the same noise in both arms.

>>> example = napkin(n=500)
>>> list(example.data.columns)
['W', 'R', 'X', 'Y']
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from .arrays import Array
from .interventions.regimes import simulated

__all__ = [
    "Dataset",
    "World",
    "backdoor",
    "dose",
    "frontdoor",
    "napkin",
    "plan",
    "simulate",
    "two_stage",
]

_UNITS_FOR_TRUTH = 1_000_000


class World:
    """Draws the variables of a model, with those in ``do`` set by a value, Shift or Rule."""

    def __init__(self, n: int, seed: int, do: Mapping[str, Any]) -> None:
        self.n, self.rng, self.do = n, np.random.default_rng(seed), do
        self.columns: dict[str, Array] = {}

    def noise(self) -> Array:
        return self.rng.standard_normal(self.n)

    def coin(self, log_odds: Array | float = 0.0) -> Array:
        return (self.rng.random(self.n) < expit(log_odds)).astype(int)

    def observe(self, name: str, natural: Array) -> Array:
        """Record a column, and return the values that its children see."""
        value = simulated(self.do.get(name, natural), natural, self.columns | {name: natural})
        self.columns[name] = np.full(self.n, value)
        return self.columns[name]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table with its graph. ``true_effect`` is that of all treatments at 1 against all at 0."""

    data: pd.DataFrame = field(repr=False)
    graph: str
    treatment: list[str]
    outcome: str
    equations: Callable[[World], None] = field(repr=False)

    def intervene(self, do: Mapping[str, Any], n: int = _UNITS_FOR_TRUTH) -> pd.DataFrame:
        """A table under an intervention. Row i is the same unit in every call with one ``n``."""
        return _draw(self.equations, n, 2**31, do)

    @cached_property
    def true_effect(self) -> float:
        treated, control = (self.intervene(dict.fromkeys(self.treatment, x)) for x in (1, 0))
        return float((treated[self.outcome] - control[self.outcome]).mean())

    @property
    def naive_effect(self) -> float:
        """The difference in the observed means."""
        arms = [(self.data[self.treatment] == x).all(axis=1) for x in (1, 0)]
        treated, control = (self.data.loc[arm, self.outcome].mean() for arm in arms)
        return float(treated - control)


def _draw(
    equations: Callable[[World], None], n: int, seed: int, do: Mapping[str, Any]
) -> pd.DataFrame:
    world = World(n, seed, do)
    equations(world)
    return pd.DataFrame(world.columns)


def simulate(
    equations: Callable[[World], None],
    graph: str,
    n: int,
    seed: int,
    treatment: tuple[str, ...] = ("X",),
) -> Dataset:
    """A dataset from equations of your own, whose outcome is named Y."""
    return Dataset(_draw(equations, n, seed, {}), graph, list(treatment), "Y", equations)


def backdoor(n: int = 2000, seed: int = 0) -> Dataset:
    """Three observed confounders, with curved effects."""
    return simulate(_backdoor, "{W1 W2 W3} -> {X Y}; X -> Y", n, seed)


def _backdoor(world: World) -> None:
    w1, w2 = (world.observe(name, world.noise()) for name in ("W1", "W2"))
    w3 = world.observe("W3", world.coin())
    x = world.observe("X", world.coin(0.7 * w1 + 0.8 * np.tanh(w2) + 0.6 * w3 - 0.3))
    world.observe("Y", x * (1 + 0.5 * w1) + w1 + np.sin(w2) + 0.5 * w2**2 + w3 + world.noise())


def dose(n: int = 2000, seed: int = 0) -> Dataset:
    """A continuous treatment with observed confounders, whose benefit peaks and then falls."""
    return simulate(_dose, "{W1 W2 W3} -> {X Y}; X -> Y", n, seed)


def _dose(world: World) -> None:
    w1, w2 = (world.observe(name, world.noise()) for name in ("W1", "W2"))
    w3 = world.observe("W3", world.coin())
    x = world.observe("X", 0.6 * np.tanh(w1) + 0.4 * np.sin(w2) + 0.4 * w3 - 0.2 + world.noise())
    response = 1.5 * np.sin(x) - 0.3 * x**2 + 0.3 * x * w2
    world.observe("Y", response + 1.5 * w1 + w2 + 0.4 * w2**2 + w3 + world.noise())


def frontdoor(n: int = 2000, seed: int = 0, continuous: bool = False) -> Dataset:
    """A hidden confounder, and a mediator that it does not touch: binary, or ``continuous``."""
    return simulate(partial(_frontdoor, continuous), "X -> M -> Y; X <-> Y", n, seed)


def _frontdoor(continuous: bool, world: World) -> None:
    hidden = world.noise()
    x = world.observe("X", world.coin(1.5 * hidden))
    m = world.observe("M", 0.8 * x + world.noise() if continuous else world.coin(2 * x - 1))
    effect = m + np.sin(m) if continuous else 2 * m
    world.observe("Y", effect + 1.5 * hidden + world.noise())


def napkin(n: int = 2000, seed: int = 0, continuous: bool = False) -> Dataset:
    """Pearl's napkin, whose effect is a ratio. W and Y are binary, or ``continuous``."""
    return simulate(partial(_napkin, continuous), "W -> R -> X -> Y; W <-> X; W <-> Y", n, seed)


def _napkin(continuous: bool, world: World) -> None:
    left, right = (2 * world.coin() - 1 for _ in range(2))
    signal = left + 2 * right
    w = world.observe("W", (signal + world.noise()) / 2 if continuous else world.coin(1.5 * signal))
    r = world.observe("R", world.coin(1.8 * np.tanh(1.5 * w) if continuous else 3.4 * w - 1.7))
    x = world.observe("X", world.coin(3 * r - 1.5 + 0.8 * left))
    world.observe(
        "Y",
        x + 2 * right + world.noise() if continuous else world.coin(1.5 * x - 0.75 + 1.5 * right),
    )


def two_stage(n: int = 2000, seed: int = 0) -> Dataset:
    """Two treatments in turn, with a confounder of the second that the first affects."""
    graph = "C -> {X1 Z X2 Y}; X1 -> {Z X2 Y}; Z -> {X2 Y}; X2 -> Y; Z <-> Y"
    return simulate(_two_stage, graph, n, seed, ("X1", "X2"))


def _two_stage(world: World) -> None:
    hidden = world.noise()
    c = world.observe("C", world.noise())
    x1 = world.observe("X1", world.coin(0.7 * c))
    z = world.observe("Z", 0.8 * x1 + np.tanh(c) + 0.6 * hidden + 0.6 * world.noise())
    x2 = world.observe("X2", world.coin(1.2 * np.tanh(z - 0.4) + 0.5 * x1 - 0.25))
    effect = 0.5 * x1 + x2 * (1 + 0.4 * z)
    world.observe("Y", effect + np.sin(z) + c + 0.3 * c**2 + hidden + world.noise())


def plan(n: int = 2000, seed: int = 0, continuous: bool = False) -> Dataset:
    """The plan graph of the DML-ID paper. R, Z and Y are binary, or ``continuous``."""
    graph = "X1 -> {R Z X2}; Z -> X2; R -> Y; X2 -> Y; X1 <-> Z; X1 <-> Y; Z <-> Y"
    return simulate(partial(_plan, continuous), graph, n, seed, ("X1", "X2"))


def _plan(continuous: bool, world: World) -> None:
    def variable(signal: Array) -> Array:
        return signal + world.noise() if continuous else world.coin(2 * signal)

    x1_z, x1_y, z_y = (world.noise() for _ in range(3))
    x1 = world.observe("X1", world.coin(0.5 * x1_z + 1.2 * x1_y))
    r = world.observe("R", variable(0.8 * x1 - 0.4))
    z = world.observe("Z", variable(0.4 * x1 - 0.2 + 0.4 * x1_z + 0.6 * z_y))
    x2 = world.observe("X2", world.coin(1.2 * np.tanh(z) + 0.4 * x1 - 0.4))
    world.observe("Y", variable(np.tanh(r) + x2 * (0.5 + 0.2 * r) + x1_y + 0.8 * z_y - 0.5))
