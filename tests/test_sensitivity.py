"""Bounds beyond back-door, on whole distributions with a confounder that is then hidden."""

import numpy as np
import pytest
from dowhy import CausalModel
from exact import Model, problem
from helpers import estimate, plain

COUNTS = {"fit_params": {"freq_weight": "n"}}
STUDIES = {
    "front-door": ("X-M M-Y", "X-Y", "ate"),
    "front-door with a covariate": ("W-X W-M W-Y X-M M-Y", "X-Y", "ate"),
    "direct": ("W-X W-M W-Y X-M M-Y X-Y", "", "nde"),
    "indirect": ("W-X W-M W-Y X-M M-Y X-Y", "", "nie"),
}


def fitted(data, own, kind):
    model = CausalModel(data, "X", "Y", graph=own.dag, estimand_type=f"nonparametric-{kind}")
    return model.estimate_effect(method_name="dmlid", method_params=COUNTS)


def moments(data, result, inputs):
    weights = result.weights.diff(axis=1).iloc[:, 1]
    totals = data.assign(total=data.n * data.Y).groupby(inputs)[["total", "n"]].transform("sum")
    residuals = data.Y - totals.total / totals.n
    return np.average(residuals**2, weights=data.n), np.average(weights**2, weights=data.n), weights


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", STUDIES)
def test_the_bounds_hold_and_are_reached(name, seed):
    directed, bidirected, kind = STUDIES[name]
    full = problem(f"{directed} U-M U-Y", bidirected)
    data = Model(full, seed, share_ternary=0).counts()
    long, short = fitted(data, full, kind), fitted(data, problem(directed, bidirected), kind)
    inputs = [v for v in full.nodes if v != "Y"]
    sigma, nu, weights = moments(data, long, inputs)
    short_sigma, short_nu, short_weights = moments(data, short, [v for v in inputs if v != "U"])
    cf_y, cf_d = 1 - sigma / short_sigma, 1 - short_nu / nu
    low, high = short.sensitivity(cf_y, cf_d).bounds
    assert low < long.value < high
    # At the true correlation of the two errors, a bound is the truth.
    gap = np.average((weights - short_weights) * data.Y, weights=data.n)
    rho = gap / np.sqrt((short_sigma - sigma) * (nu - short_nu))
    found = short.sensitivity(cf_y, cf_d, rho)
    assert found.bounds[int(rho > 0)] == pytest.approx(long.value, abs=1e-6)
    assert "cause of M and Y" in str(found)


def test_a_benchmark_has_the_strength_of_its_twin():
    """Two confounders are alike, so hiding one costs what the other gains."""
    rng, data = np.random.default_rng(0), plain(20_000)
    data["V"], hidden = rng.standard_normal((2, 20_000))
    data["X"] = 1 * (0.4 * (data.V + hidden) + rng.logistic(size=20_000) > 0)
    data["Y"] = 2 * data.X + 0.4 * (data.V + hidden) + rng.standard_normal(20_000)
    result = estimate(data, "V -> {X Y}; X -> Y")
    found = result.sensitivity(benchmark=["V"])
    assert found.cf_y == pytest.approx(0.16 / 1.16, abs=0.02)
    assert found.bounds[0] == pytest.approx(2, abs=0.05)
    assert result.value > 2.1
    with pytest.raises(ValueError, match="none of the baseline covariates"):
        result.sensitivity(benchmark=["W"])


def test_the_e_value():
    data = plain().eval("Y = Y > 1")
    result = estimate(data)
    ratio, found = result.ratio().value, result.sensitivity()
    strength = found.e_value
    assert strength**2 / (2 * strength - 1) == pytest.approx(ratio)  # Ding and VanderWeele's bound
    assert 1 < found.e_value_ci < strength
    assert estimate(plain()).sensitivity().e_value is None
