"""Arms, differences and ratios with few events, down to none."""

import numpy as np
import pandas as pd
import pytest
from helpers import estimate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, fisher_exact

from dowhy_dmlid import NotEstimableError


def trial(treated_events, treated, control_events, controls):
    counts = [treated_events, treated - treated_events, control_events, controls - control_events]
    data = pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": counts})
    return estimate(data, "X -> Y", params={"fit_params": {"freq_weight": "n"}})


def test_an_arm_with_no_events():
    result = trial(0, 95, 19, 1905)
    assert result.test_stat_significance()["p_value"] > 0.3
    assert result.means.loc[1, "mean"] == result.means.loc[1, "ci_lower"] == 0
    assert result.means.ci_upper[1] == pytest.approx(3.84 / 98.84, rel=0.02)  # Wilson's limit
    for ratio in (result.ratio(), result.odds_ratio()):
        assert ratio.value == ratio.ci_lower == 0
        assert 3 < ratio.ci_upper < 5
    assert trial(19, 1905, 0, 95).ratio().ci_upper == np.inf


def test_newcombes_published_interval():
    """His example of 5 in 56 against 0 in 29 has -0.0381 to 0.1926."""
    low, high = trial(5, 56, 0, 29).get_confidence_intervals()
    np.testing.assert_allclose([low, high], [-0.0381, 0.1926], atol=0.006)


def test_exact_coverage_and_size():
    """Over the whole binomial law of an arm of 100, beside a control of 4,000."""
    for risk in (0.005, 0.01, 0.02, 0.035, 0.06):
        events = np.arange(16)
        p_values = [trial(k, 100, round(4000 * risk), 4000).effects.p_value.item() for k in events]
        assert 1 - binom.pmf(events, 100, risk) @ (np.array(p_values) >= 0.05) < 0.06


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 12), st.integers(30, 300), st.integers(1, 40), st.integers(60, 2000))
def test_contrasts_agree_with_each_other_and_with_fisher(a, n, b, m):
    result = trial(a, n, b, m)
    effect = result.effects.iloc[0]
    is_clear = effect.p_value < 0.05
    assert is_clear == (not effect.ci_lower <= 0 <= effect.ci_upper)
    for ratio in (result.ratio(), result.odds_ratio()):
        assert ratio.p_value == effect.p_value
        assert is_clear == (not ratio.ci_lower <= 1 <= ratio.ci_upper)
    fisher = fisher_exact([[a, n - a], [b, m - b]]).pvalue
    assert fisher < 0.2 if is_clear else fisher > 0.005


def test_no_ratio_without_any_event():
    data = pd.DataFrame({"X": np.arange(300) % 3, "Y": 1 * (np.arange(300) % 30 == 2)})
    result = estimate(data, "X -> Y")
    low, high = result.get_confidence_intervals()
    assert low < -0.03 < result.value == 0 < 0.03 < high
    with pytest.raises(NotEstimableError, match="difference still holds"):
        result.ratio()


def test_a_few_purchases_are_few_events():
    rng = np.random.default_rng(0)
    x = 1 * (np.arange(2000) < 60)
    y = (1 - x) * (rng.random(2000) < 0.02) * rng.exponential(50, 2000)
    assert estimate(pd.DataFrame({"X": x, "Y": y}), "X -> Y").effects.p_value.item() > 0.2


def test_other_readings_do_not_forget_that_events_are_few():
    data = pd.DataFrame({"W": np.linspace(0, 1, 2000), "X": np.arange(2000) % 20 == 1})
    data["Y"] = np.arange(2000) % 100 == 0
    result = estimate(data, "{W X} -> Y", params={"num_simulations": 10})
    assert result.get_confidence_intervals(method="bootstrap")[1] > 0.02
    with pytest.raises(NotEstimableError, match="under 10 events"):
        result.cate("W")
    assert estimate(data.assign(Y=False), "{W X} -> Y").get_confidence_intervals()[1] > 0.03
