"""Nonlinear models with continuous treatments, a continuous free variable, or a rule."""

import numpy as np

from dowhy_dmlid import Rule, Shift, datasets
from dowhy_dmlid.datasets import simulate


def skewed_dose(world):
    """A positive, skewed dose whose spread grows with its mean."""
    w1, w2, w3 = (world.observe(f"W{k}", world.noise()) for k in (1, 2, 3))
    x = world.observe("X", np.exp(1 + 0.25 * np.tanh(w1) + 0.15 * (w2 > 0) + 0.4 * world.noise()))
    world.observe(
        "Y", 3 * np.sqrt(x) + 0.2 * x * w3 + 1.5 * (w2 > 0) + np.abs(w1) + w1 + world.noise()
    )


def frontdoor_dose(world):
    hidden = world.noise()
    c = world.observe("C", world.noise())
    x = world.observe("X", 0.8 * hidden + 0.5 * np.sin(c) + 0.7 * world.noise())
    m = world.observe("M", 0.5 * x + 0.5 * np.tanh(x) + 0.3 * c**2 + world.noise())
    world.observe("Y", m + np.sin(m) + 0.2 * m * c + c + 1.5 * hidden + world.noise())


def napkin_dial(world):
    left, right = world.noise(), world.noise()
    w = world.observe("W", 0.7 * left + right + 0.5 * world.noise())
    r = world.observe("R", 0.9 * np.tanh(w) + 0.2 * w + world.noise())
    x = world.observe("X", world.coin(1.3 * r + 0.8 * left))
    world.observe("Y", x * (1 + 0.4 * right) + 1.5 * right + 0.3 * right**2 + world.noise())


def _maker(equations, graph):
    return lambda n, seed: simulate(equations, graph, n, seed)


SKEWED = _maker(skewed_dose, "{W1 W2} -> X; {W1 W2 W3 X} -> Y")
SECOND_IF_HIGH = Rule(lambda rows: rows["Z"] > 0.5, "Z")
FIRST_IF_LOW = Rule(lambda rows: rows["C"] < 0.3, "C")

# Each is a maker, the control value and the treatment value.
POLICY_MODELS = {
    "shift, back-door": (datasets.dose, Shift(0), Shift(0.5)),
    "shift, skewed dose": (SKEWED, Shift(0), Shift(0.5)),
    "shift, front-door": (
        _maker(frontdoor_dose, "X -> M -> Y; X <-> Y; C -> {X M Y}"),
        Shift(0),
        Shift(0.5),
    ),
    "napkin, continuous R": (_maker(napkin_dial, datasets.napkin(1).graph), 0, 1),
    "two-stage rule": (datasets.two_stage, [0, 0], [FIRST_IF_LOW, SECOND_IF_HIGH]),
}
DOSE_MODELS = {
    "curved": (datasets.dose, [(-1, 0), (0, 1), (-1, 1), (0.5, 1.5)]),
    "skewed": (SKEWED, [(2, 3), (2, 5)]),
}


def true_mean(example, value):
    values = value if isinstance(value, list) else [value]
    return example.intervene(dict(zip(example.treatment, values, strict=True))).Y.mean()
