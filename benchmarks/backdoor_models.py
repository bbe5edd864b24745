"""Back-door models that differ in kind. Those in HELD_OUT are never looked at while tuning."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class Draw:
    """A table with the treatment X and the outcome Y. The nuisances are true, where known."""

    data: pd.DataFrame
    truth: float
    propensity: np.ndarray | None = None
    means: np.ndarray | None = None  # control, treated

    @property
    def covariates(self):
        return [name for name in self.data if name not in ("X", "Y")]


def normal(rng, mean):
    return mean + rng.standard_normal(len(mean))


def _correlated(rng, n, count, correlation):
    lags = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    return np.linalg.cholesky(correlation**lags) @ rng.standard_normal((count, n))


# Each returns covariates, the propensity, both arms' means, and a function that draws outcomes.


def linear(rng, n):
    w = rng.standard_normal((20, n))
    mean = np.linspace(1, 0.1, 20) @ w
    return w, expit(np.linspace(0.35, 0.05, 20) @ w), mean, mean + 1, normal


def smooth(rng, n):
    w = _correlated(rng, n, 10, 0.3)
    odds = 0.8 * np.sin(1.5 * w[0]) + 0.7 * np.tanh(w[1] ** 2 - 1) + 0.4 * w[2]
    mean = 2 * np.sin(1.5 * w[0]) + 0.8 * w[1] ** 2 + np.exp(w[2] / 2) + 0.5 * w[3] * w[4]
    return w, expit(odds), mean, mean + 1 + 0.5 * np.cos(w[0]), normal


def steps(rng, n):
    w = rng.standard_normal((10, n))
    corner, band = (w[0] > 0) & (w[1] > -0.5), np.abs(w[2]) < 0.7
    odds = 1.2 * corner - 0.9 * band + 0.6 * np.tanh(w[3] * w[4])
    mean = 2.5 * corner - 1.5 * band + w[3] * w[4] + w[5] * (w[0] > 0)
    return w, expit(odds), mean, mean + 0.5 + (w[1] > 0), normal


def skewed(rng, n):
    w = np.vstack([rng.lognormal(0, 1.2, (4, n)), rng.standard_t(3, (4, n))])
    odds = 0.5 * np.log(w[0]) + 0.9 * (w[1] > 2) + 0.6 * np.tanh(w[4]) - 0.7 * (w[2] < 0.4)
    mean = np.log(w[0]) + 2 * (w[1] > 2) - 1.5 * (w[2] < 0.4) + 0.6 * w[4] + np.sqrt(w[3])
    return w, expit(odds), mean, mean + 1, lambda rng, m: m + 0.8 * rng.standard_t(4, len(m))


def sparse(rng, n):
    w = _correlated(rng, n, 100, 0.5)
    odds = 0.6 * w[3] - 0.5 * w[40] + 0.6 * np.tanh(np.abs(w[77]) - 0.8)
    mean = 1.5 * w[3] - w[40] + 1.5 * np.abs(w[77]) + w[12] + 0.5 * w[90]
    return w, expit(odds), mean, mean + 1, normal


def categories(rng, n):
    fixed = np.random.default_rng(1)
    popularity = 1 / np.arange(5, 205)
    shop, region = rng.choice(200, n, p=popularity / popularity.sum()), rng.integers(15, size=n)
    of_shop, of_region = fixed.standard_normal(200)[shop], fixed.standard_normal(15)[region]
    w = rng.standard_normal((2, n))
    mean = of_shop + 0.7 * of_region + w[0] + 0.5 * w[1] ** 2
    odds = 0.5 * of_shop + 0.4 * of_region + 0.4 * w[0]
    return [shop.astype(str), region.astype(str), *w], expit(odds), mean, mean + 1, normal


def rare_outcome(rng, n):
    w = [*rng.standard_normal((6, n)), *rng.binomial(1, 0.3, (4, n))]
    risk = -4.3 + 0.8 * w[0] + 0.6 * np.abs(w[1]) + 0.9 * w[6]
    odds = 0.7 * w[0] + 0.4 * np.abs(w[1]) + 0.6 * w[6] - 0.3 * w[2] - 0.6
    return w, expit(odds), expit(risk), expit(risk + 0.6), lambda rng, p: rng.binomial(1, p)


def weak_overlap(rng, n):
    w = rng.standard_normal((6, n))
    mean = 1.5 * w[0] + np.sin(w[1]) + 0.4 * w[2] ** 2 + 0.3 * w[0] * w[1]
    return w, expit(1.7 * w[0] + w[1] + 0.4 * w[3]), mean, mean + 1 + 0.4 * w[0], normal


def friedman(rng, n):
    """Friedman's (1991) surface, with a propensity that shares its product term."""
    w = rng.random((10, n))
    wave = np.sin(np.pi * w[0] * w[1])
    mean = 2.5 * wave + 5 * (w[2] - 0.5) ** 2 + 2.5 * w[3] + 1.25 * w[4]
    return w, np.clip(wave, 0.1, 0.9), mean, mean + (w[0] + w[1]) / 2, normal


def network(rng, n):
    """Two readings of one random hidden layer: no column acts alone."""
    fixed = np.random.default_rng(2)
    w = _correlated(rng, n, 8, 0.4)
    layer = np.maximum(fixed.standard_normal((12, 8)) @ w / 2.5 + fixed.normal(0, 0.5, (12, 1)), 0)
    first, second = fixed.standard_normal((2, 12)) @ (layer - 0.5)
    mean = 0.7 * first + 0.3 * second
    return w, expit(1.6 * np.tanh(0.3 * first)), mean, mean + 1 + 0.1 * second, normal


def survey(rng, n):
    """Ages, counts, incomes with zeros, and a count as the outcome."""
    age, children, school = rng.integers(18, 80, n), rng.poisson(1.2, n), rng.integers(4, size=n)
    income = rng.lognormal(10 + 0.2 * school, 0.7) * (rng.random(n) > 0.15)
    urban, poor, retired = rng.random(n) < 0.6, income < 15_000, age >= 65
    odds = 1.1 * retired + 0.8 * poor + 0.3 * np.minimum(children, 3) - 0.25 * school - 0.6
    mean = np.exp(0.5 + 0.012 * (age - 45) + 0.5 * retired + 0.5 * poor * urban + 0.1 * children)
    w = [age, children, np.array(list("abcd"))[school], income, urban, rng.standard_normal(n)]
    return w, expit(odds), mean, 1.3 * mean, lambda rng, mean: rng.poisson(mean)


def thresholds(rng, n):
    """Staircases of skewed columns, with a three-way corner."""
    w = rng.gamma(0.8, 2, (12, n))
    stairs, corner = np.floor(np.minimum(w[0], 4)), (w[1] > 1) & (w[2] < 2) & (w[3] > 0.3)
    mean = 0.8 * stairs + 2 * corner - 1.2 * (w[4] > 3)
    odds = 0.35 * stairs + corner - 0.8 * (w[4] > 3) - 0.6
    return w, expit(odds), mean, mean + 1, normal


def deep_network(rng, n):
    """Two random layers of saturating units, on normal, uniform and binary columns."""
    fixed = np.random.default_rng(3)
    w = np.vstack([_correlated(rng, n, 6, 0.2), rng.uniform(-2, 2, (3, n)), rng.random(n) < 0.5])
    inner = np.tanh(fixed.standard_normal((8, 10)) @ w / 3 + fixed.normal(0, 0.7, (8, 1)))
    outer = np.tanh(fixed.standard_normal((6, 8)) @ inner / 2 + fixed.normal(0, 0.5, (6, 1)))
    shared, own = fixed.standard_normal((2, 6)) @ outer
    mean = shared + 0.4 * own
    return w, expit(1.5 * np.tanh(0.4 * shared)), mean, mean + 1 + 0.1 * own, normal


def forest(rng, n):
    """Ten random boxes of one to three sides. Six of them also move the propensity."""
    fixed = np.random.default_rng(4)
    w = rng.random((12, n))
    boxes = []
    for sides in [1, 2, 3, 2, 2, 1, 2, 3, 2, 1]:
        columns, cuts = fixed.choice(8, sides, replace=False), fixed.uniform(0.25, 0.75, (sides, 1))
        boxes.append(np.all((w[columns] > cuts) == (fixed.random((sides, 1)) < 0.5), axis=0))
    heights = fixed.choice([-1, 1], 10) * fixed.uniform(0.6, 1.6, 10)
    mean, odds = heights @ boxes, 0.5 * heights[:6] @ boxes[:6]
    return w, expit(odds - 0.2), mean, mean + 0.7 + 0.6 * boxes[1], normal


def scorecard(rng, n):
    """Loans: a cut-off on a weighted score and one on a ratio decide most."""
    income, debt = np.exp(0.5 * _correlated(rng, n, 2, 0.5) + [[10.5], [9.5]])
    age, years, late = rng.uniform(20, 70, n), rng.exponential(6, n), rng.poisson(0.7, n)
    points = np.log(income) - 10.5 + 0.02 * (age - 45) + 0.05 * years - 0.4 * late
    prime, stretched = points > 0.2, debt / income > 0.5
    mean = 0.8 * points + prime - 0.8 * stretched + 0.3 * np.sqrt(years)
    w = [income, debt, age, years, late, *rng.standard_normal((3, n))]
    return w, expit(1.2 * prime - 0.8 * stretched + 0.3 * points - 0.3), mean, mean + 1, normal


def triage(rng, n):
    """Patients are treated mostly if pulse exceeds pressure, or if they are old and feverish."""
    z = _correlated(rng, n, 7, 0.2)
    pulse, pressure, fever, marker = 90 + 18 * z[0], 115 - 20 * z[1], 37.3 + z[2], np.exp(z[3])
    age, male = rng.integers(18, 95, n), rng.random(n) < 0.5
    shock, frail = pulse > pressure, (age > 70) & (fever > 37.5)
    mean = 1.2 * shock + 0.9 * frail + 0.02 * age + 0.4 * z[3] + 0.2 * z[2] ** 2 + 0.3 * male
    odds = 1.3 * shock + frail + 0.4 * z[3] - 0.7
    w = [pulse, pressure, fever, marker, age, male, *z[4:]]
    return w, expit(odds), mean, mean + 0.8 + 0.5 * shock, normal


def geography(rng, n):
    """Distance to the nearest of three towns, and a season that matters more in the north."""
    east, north, day = rng.random(n), rng.random(n), rng.integers(365, size=n)
    towns = np.array([[0.2, 0.3], [0.7, 0.8], [0.8, 0.2]])
    near = np.exp(-5 * np.hypot(east - towns[:, :1], north - towns[:, 1:]).min(axis=0))
    season, size = north * np.cos(2 * np.pi * day / 365), rng.lognormal(4.5, 0.4, n)
    mean, odds = 3 * near + season + np.log(size), 2.5 * near + 0.6 * season - 1
    w = [east, north, day, size, *rng.standard_normal((3, n))]
    return w, expit(odds), mean, mean + 0.7 + near, normal


@cache
def _truth(equations):
    draws = (equations(np.random.default_rng([9, k]), 100_000) for k in range(10))
    return float(np.mean([np.mean(treated - control) for _, _, control, treated, _ in draws]))


def _simulated(equations, n, seed):
    rng = np.random.default_rng(seed)
    w, propensity, control, treated, outcome = equations(rng, n)
    x = rng.binomial(1, propensity)
    columns = {f"W{k}": values for k, values in enumerate(w)}
    data = pd.DataFrame(columns | {"X": x, "Y": outcome(rng, np.where(x, treated, control))})
    return Draw(data, _truth(equations), propensity, np.array([control, treated]))


def _ihdp(surface, n, seed):
    """Hill (2011), as EconML ships it: 747 fixed rows, with a new surface for each seed."""
    from econml.data import dgps

    y, x, w, effects = getattr(dgps, f"ihdp_surface_{surface}")(seed)
    return Draw(pd.DataFrame(w[:, 1:]).add_prefix("W").assign(X=x, Y=y), effects.mean())


@cache
def _acic_instance(instance):
    from causallib.datasets import load_acic16

    covariates, rest = load_acic16(instance, raw=True)
    means = rest[["mu0", "mu1"]].to_numpy().T
    return covariates, rest.z.to_numpy(), np.where(rest.z, rest.y1, rest.y0), means


def _acic(first, n, seed):
    """Dorie et al. (2019), as causallib ships it: n of 4,802 rows, of five instances in turn."""
    w, x, y, (control, treated) = _acic_instance(first + seed % 5)
    rng = np.random.default_rng(seed)
    mean = np.where(x, treated, control)
    data = w.assign(X=x, Y=mean + rng.permutation(y - mean))
    return Draw(data.sample(n, random_state=seed), np.mean(treated - control))


def named(models):
    return {name: partial(_simulated, model) for name, model in models.items()}


def _named(*models):
    return named({model.__name__.replace("_", " "): model for model in models})


TUNED_ON = {
    **_named(linear, smooth, steps, skewed, sparse, categories, rare_outcome, weak_overlap),
    **_named(network, thresholds, scorecard),
    "IHDP A": partial(_ihdp, "A"),
    "ACIC 1-5": partial(_acic, 1),
}
HELD_OUT = _named(friedman, survey, deep_network, forest, triage, geography) | {
    "IHDP B": partial(_ihdp, "B"),
    "ACIC 6-10": partial(_acic, 6),
}
BACKDOOR_MODELS = TUNED_ON | HELD_OUT


def has_size(name, n):
    """IHDP's 747 rows are listed with n = 2,000, and ACIC has too few for 20,000."""
    return n == 2000 if name.startswith("IHDP") else n <= 4802 or not name.startswith("ACIC")
