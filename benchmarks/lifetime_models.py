"""Censored times, skewed outcomes and long tables, on the graphs of ``dowhy_dmlid.datasets``."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

from dowhy_dmlid import datasets

HORIZON = 1.5
GRAPHS = {
    "back-door": (datasets.backdoor, "W1"),
    "front-door": (partial(datasets.frontdoor, continuous=True), "M"),
    "napkin": (partial(datasets.napkin, continuous=True), "W"),
}


def _wide(is_curved, world):
    w = np.array([world.observe(f"W{k}", world.noise()) for k in range(1, 11)])
    level = w.T @ np.linspace(0.6, -0.3, 10)
    if is_curved:
        level = np.sin(1.5 * w[0]) + 0.5 * w[1] * w[2] + np.abs(w[3]) - 0.8 + (w[4] > 0.5)
    x = world.observe("X", world.coin(np.tanh(level) * 1.3))
    world.observe("Y", x + 1.5 * level + world.noise())


def _wide_table(is_curved, n=1, seed=0):
    names = " ".join(f"W{k}" for k in range(1, 11))
    return datasets.simulate(partial(_wide, is_curved), f"{{{names}}} -> {{X Y}}; X -> Y", n, seed)


BACK_DOORS = {
    "back-door": GRAPHS["back-door"],
    "ten linear": (partial(_wide_table, False), "W1"),
    "ten curved": (partial(_wide_table, True), "W1"),
}
MODELS = GRAPHS | BACK_DOORS


def _lifetimes(outcomes, rng):
    return 2.2 * np.exp(-0.35 * outcomes) * rng.weibull(1.5, len(outcomes))


def revenue(outcomes):
    """Skewed, with an atom at zero."""
    return np.maximum(np.exp(outcomes / 2) - 0.7, 0)


def censored(name, n, seed):
    """Censoring depends on the treatment, and on a covariate or the mediator."""
    make, cause = MODELS[name]
    example, rng = make(n, seed), np.random.default_rng(seed + 10**6)
    data = example.data
    times = _lifetimes(data.Y, rng)
    exits = rng.exponential(3 * np.exp(-0.9 * np.tanh(data[cause]) + 0.4 - 0.5 * data.X))
    return data.assign(Y=np.minimum(times, exits), event=1 * (times <= exits)), example.graph


@cache
def outcomes_by_arm(name):
    return np.array([MODELS[name][0]().intervene({"X": x}).Y for x in (0, 1)])


@cache
def times_by_arm(name):
    return np.sort([_lifetimes(y, np.random.default_rng(0)) for y in outcomes_by_arm(name)])


def true_survival(name, times):
    return np.array([1 - np.searchsorted(t, times) / len(t) for t in times_by_arm(name)])


def visits(n, seed, periods=5, do=None):
    """Treatment lowers a marker, which drives later treatment, deaths and dropout."""
    rng = np.random.default_rng(seed)
    age, frailty = rng.standard_normal((2, n))
    marker, treated, present, rows = np.zeros(n), np.zeros(n), np.ones(n, bool), []
    for period in range(1, periods + 1):
        noise = 0.7 * rng.standard_normal(n)
        marker = 0.6 * marker - 0.6 * treated + 0.3 * age + 0.4 * frailty + noise
        treated = 1 * (
            rng.random(n) < expit(1.1 * np.tanh(marker) + 3 * treated - 1.5 * (period > 1))
        )
        treated = treated if do is None else np.broadcast_to(do(marker), n) * 1
        risk = -2.7 + 0.5 * marker + 0.3 * np.abs(marker) + 0.3 * age + 0.4 * frailty
        died = 1 * (rng.random(n) < expit(risk - 0.4 * treated))
        columns = {"age": age, "marker": marker, "treated": treated, "died": died}
        rows.append(pd.DataFrame({"id": np.arange(n), "period": period, **columns})[present])
        stays = rng.random(n) > (do is None) * expit(-3 + 0.8 * marker + 0.4 * treated)
        present &= (died == 0) & stays
    return pd.concat(rows, ignore_index=True)


@cache
def true_long_effect(periods=5):
    risks = [visits(10**6, 0, periods, lambda _, a=a: a).died.sum() / 10**6 for a in (0, 1)]
    return risks[1] - risks[0]
