"""Nonlinear models on graphs beyond back-door. Each maker takes (n, seed)."""

from functools import cache, partial

import numpy as np
from published_models import surface

from dowhy_dmlid import datasets
from dowhy_dmlid.datasets import simulate


def covariates(world, count, name="C"):
    return [world.observe(f"{name}{k}", world.noise()) for k in range(1, count + 1)]


def frontdoor_covariates(world):
    hidden = world.noise()
    c1, c2, c3 = covariates(world, 3)
    x = world.observe("X", world.coin(hidden + 0.6 * np.sin(1.5 * c1) + 0.4 * c2))
    m = world.observe("M", world.coin(1.6 * x - 0.8 + 0.6 * np.tanh(c1 * c2) + 0.4 * c3))
    effect = m * (2 + 0.8 * c1)
    world.observe("Y", effect + np.cos(c2) + 0.4 * c3**2 + c1 + 1.5 * hidden + world.noise())


def frontdoor_mediators(world):
    hidden = world.noise()
    x = world.observe("X", world.coin(1.3 * hidden))
    m1 = world.observe("M1", 0.6 * x + world.noise())
    m2 = world.observe("M2", 0.4 * x + 0.6 * np.sin(m1) + world.noise())
    m3 = world.observe("M3", 0.3 * x * np.tanh(m2) + 0.3 * x + world.noise())
    effect = np.sin(m1) + m2 + 0.3 * m3**2 + 0.3 * m1 * m3
    world.observe("Y", effect + hidden * (1 + 0.3 * np.tanh(m2)) + world.noise())


def primal_fixable(world):
    x_l, x_y = world.noise(), world.noise()
    c = world.observe("C", world.noise())
    x = world.observe("X", world.coin(0.7 * np.sin(1.5 * c) + 0.8 * x_l + 0.8 * x_y))
    m = world.observe("M", x * (0.8 + 0.3 * np.tanh(c)) + 0.4 * c**2 + world.noise())
    ell = world.observe("L", np.tanh(m) + 0.4 * m + 0.5 * c + x_l + 0.7 * world.noise())
    effect = 0.5 * m + np.sin(ell) + 0.6 * ell + 0.2 * m * c
    world.observe("Y", effect + np.abs(c) + x_y + world.noise())


def napkin_wide(world):
    left, right = world.noise(), world.noise()
    w = [
        world.observe(f"W{k + 1}", 0.5 * left + (0.9 - 0.2 * k) * right + 0.8 * world.noise())
        for k in range(5)
    ]
    r = world.observe("R", world.coin(1.2 * np.tanh(w[0]) + 0.4 * np.sin(w[1]) + 0.25 * w[2]))
    x = world.observe("X", world.coin(2.4 * r - 1.2 + 0.8 * left))
    world.observe("Y", x * (1 + 0.3 * right) + 1.5 * right + 0.3 * right**2 + world.noise())


def napkin_covariates(world):
    left, right = world.noise(), world.noise()
    c1, c2 = covariates(world, 2)
    w = world.observe("W", 0.6 * left + right + 0.5 * np.sin(c1) + 0.3 * c2 + 0.6 * world.noise())
    r = world.observe("R", world.coin(1.3 * np.tanh(w) + 0.3 * c1 - 0.3 * np.tanh(c2)))
    x = world.observe("X", world.coin(2.2 * r - 1.1 + 0.7 * left + 0.5 * np.tanh(c1) + 0.3 * c2))
    effect = x * (1 + 0.7 * c1)
    world.observe("Y", effect + np.sin(c1) + 0.4 * c2**2 + 1.2 * right + world.noise())


def frontdoor_varied(world):
    """The effect grows with the hidden confounder, so the treated gain more."""
    hidden = world.noise()
    v = world.observe("V", world.coin())
    x = world.observe("X", world.coin(1.3 * hidden + 0.6 * v - 0.3))
    m = world.observe("M", x * (0.6 + 0.4 * v) + world.noise())
    world.observe("Y", m * (1 + v + 0.6 * hidden) + 0.5 * np.sin(m) + hidden + world.noise())


def napkin_varied(world):
    left, right = world.noise(), world.noise()
    v = world.observe("V", world.coin())
    w = world.observe("W", 0.6 * left + right + 0.6 * world.noise())
    r = world.observe("R", world.coin(1.4 * np.tanh(w)))
    x = world.observe("X", world.coin(2.4 * r - 1.7 + 0.7 * left + v))
    world.observe("Y", x * (1 + 1.5 * v + 0.8 * right) + right + v + world.noise())


def _rough(world, name):
    return surface(name, np.array(covariates(world, 6)))


def frontdoor_rough(name, world):
    level, hidden = _rough(world, name), world.noise()
    x = world.observe("X", world.coin(0.8 * level + hidden))
    m = world.observe("M", 0.8 * x + 0.7 * level + world.noise())
    world.observe("Y", m + level + hidden + world.noise())


def napkin_rough(name, world):
    level, left, right = _rough(world, name), world.noise(), world.noise()
    w = world.observe("W", 0.6 * left + right + 0.6 * world.noise())
    r = world.observe("R", world.coin(1.3 * np.tanh(w)))
    x = world.observe("X", world.coin(2.2 * r - 1.1 + 0.7 * left + 0.6 * level))
    world.observe("Y", x + level + right + world.noise())


def two_stage_rough(name, world):
    level = _rough(world, name)
    x1 = world.observe("X1", world.coin(0.8 * level))
    z = world.observe("Z", 0.8 * x1 + 0.5 * level + world.noise())
    x2 = world.observe("X2", world.coin(0.6 * level + 0.5 * np.tanh(z)))
    world.observe("Y", 0.5 * x1 + x2 + 0.5 * z + level + world.noise())


def maker(equations, graph):
    return partial(simulate, equations, graph)


NAPKIN = "W -> R -> X -> Y; W <-> X; W <-> Y"
WIDE = "{W1 W2 W3 W4 W5}"
GRAPH_MODELS = {
    "front-door, binary mediator, covariates": maker(
        frontdoor_covariates, "X -> M -> Y; X <-> Y; {C1 C2 C3} -> {X M Y}"
    ),
    "front-door, three mediators": maker(
        frontdoor_mediators, "X -> {M1 M2 M3} -> Y; M1 -> M2 -> M3; X <-> Y"
    ),
    "primal fixable": maker(primal_fixable, "C -> {X M L Y}; X -> M -> {L Y}; L -> Y; X <-> {L Y}"),
    "plan": partial(datasets.plan, continuous=True),
    "napkin, five W": maker(
        napkin_wide, f"{WIDE} -> R -> X -> Y; {{A B}} -> {WIDE}; A -> X; B -> Y"
    ),
    "napkin, covariates": maker(napkin_covariates, NAPKIN + "; {C1 C2} -> {W R X Y}"),
    "two-stage": datasets.two_stage,
    "napkin, all binary": datasets.napkin,
}
HELD_OUT_GRAPHS = ["primal fixable", "napkin, five W"]
SIX = "{C1 C2 C3 C4 C5 C6}"
# Equations that take a surface's name, the graph, the treatments, and the effect on any surface.
ROUGH_GRAPHS = {
    "front-door": (frontdoor_rough, f"X -> M -> Y; X <-> Y; {SIX} -> {{X M Y}}", "X", 0.8),
    "napkin": (napkin_rough, f"{NAPKIN}; {SIX} -> {{X Y}}", "X", 1.0),
    "two-stage": (
        two_stage_rough,
        f"{SIX} -> {{X1 Z X2 Y}}; X1 -> {{Z Y}}; Z -> {{X2 Y}}; X2 -> Y",
        ("X1", "X2"),
        1.9,
    ),
}
VARIED_MODELS = {
    "front-door": maker(frontdoor_varied, "X -> M -> Y; X <-> Y; V -> {X M Y}"),
    "napkin": maker(napkin_varied, NAPKIN + "; V -> {X Y}"),
}


@cache
def true_effect(name):
    return GRAPH_MODELS[name](1, 0).true_effect
