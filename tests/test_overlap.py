"""Rows with no counterpart, the overlap population, target tables, and the edges of cate()."""

import numpy as np
import pandas as pd
import pytest
from exact import Model, exact_study, problem
from helpers import PLAIN, assert_holds, assert_near, estimate, plain
from scipy.special import expit

from dowhy_dmlid import NotEstimableError, OverlapWarning
from dowhy_dmlid.analysis.effect import Effect


def cut_off(mediated=False):
    """Everyone with W > 1 is treated, and the untreated outcome bends there. Effect: 1.333."""
    rng = np.random.default_rng(0)
    w, hidden, noise, other = rng.standard_normal((4, 3000))
    x = np.where(w > 1, 1, rng.binomial(1, expit(0.5 * w + mediated * hidden)))
    m = x + 0.8 * mediated * other
    y = m + w - 4 * (1 - m) * np.maximum(w - 1, 0) + mediated * hidden + noise
    return pd.DataFrame({"W": w, "X": x, "M": m, "Y": y})


@pytest.mark.parametrize("params", [{}, {"min_propensity": 0.05}, {"min_propensity": 0}])
def test_the_interval_spans_what_the_range_allows(params):
    data = cut_off()
    with pytest.warns(OverlapWarning, match=r"W ≥ (1|0\.9).*X=0.*'overlap' or 'atc'"):
        result = estimate(data, params=params)
    share, treated = (data.W > 1).mean(), data.Y[data.W > 1].mean()
    for untreated in (data.Y.min(), data.Y.max()):
        assert_holds(result, 1 - share + share * (treated - untreated))
    assert_holds(result, 1.333, widest=1.2 * share * np.ptp(data.Y))
    low, high = result.get_confidence_intervals()
    assert (result.effects.p_value.item() < 0.05) == (low > 0)
    assert 1.96 * result.get_standard_error() >= max(high - result.value, result.value - low)


@pytest.mark.filterwarnings("ignore:Poor overlap")
@pytest.mark.parametrize("mediated", [False, True])
def test_populations_with_overlap_do_not_pay(mediated):
    data = cut_off(mediated)
    graph = "X -> M -> Y; X <-> Y; W -> {X Y}" if mediated else PLAIN
    assert_holds(estimate(data, graph), 1.333)
    for target_units in ("overlap", "atc", lambda rows: rows.W < 0.9):
        assert_near(estimate(data, graph, target_units=target_units), 1, 0.1)


@pytest.mark.filterwarnings("ignore:Poor overlap")
def test_thin_overlap_does_not_pay():
    errors = [estimate(plain(2000, seed, slope=2)).get_standard_error() for seed in range(10)]
    assert np.median(errors) < 0.09


def test_the_overlap_effect_and_its_influence_function_are_exact():
    model = Model(problem("W-X W-Y X-Y V-X V-Y"), seed=1)
    arms = model.law(["V", "W", "X"])
    weights = arms[..., 0] * arms[..., 1] / arms[..., :2].sum(axis=-1)
    laws = [model.law(["V", "W", "Y"], {"X": x}) for x in (0, 1)]
    gains = (laws[1] - laws[0]) @ np.arange(model.size["Y"]) / arms.sum(axis=-1)
    direction = model.joint * np.random.default_rng(0).standard_normal(model.joint.shape)
    direction -= model.joint * direction.sum()
    below, here, above = (
        Effect(exact_study(model, joint=model.joint + step * direction), 0, 1, "overlap")
        for step in (-1e-4, 0, 1e-4)
    )
    assert here.contrast.difference.value == pytest.approx(np.average(gains, weights=weights))
    slope = (above.contrast.difference.value - below.contrast.difference.value) / 2e-4
    function = np.diff(here.result.influences[0].function)
    assert direction.ravel() @ function == pytest.approx(slope, abs=1e-7)


def cornered(n=3000):
    data = plain(n).assign(V=np.random.default_rng(1).standard_normal(n))
    return data.assign(Y=data.Y - 2 * data.X * ((data.W < 0) | (data.V < 0)))


def test_a_target_table_is_reached_by_weights():
    data = cornered()
    target = data.query("W > 0 and V > 0")[["W", "V"]]
    result = estimate(data, PLAIN + "; V -> Y", target_units=target)
    assert_near(result, 2, 0.1)
    assert result.weights["X=1"][(data.W < -0.2) | (data.V < -0.2)].abs().mean() < 0.05


def test_a_target_tables_own_sampling_error_counts():
    data = plain(4000).assign(Y=lambda rows: rows.Y + 3 * rows.X * rows.W)
    target = pd.DataFrame({"W": np.linspace(-1, 1, 16)})
    few, many = (estimate(data, target_units=pd.concat([target] * k)) for k in (1, 400))
    added = few.get_standard_error() ** 2 - many.get_standard_error() ** 2
    assert np.sqrt(added) == pytest.approx(3 * target.W.std() / 4, rel=0.1)


def test_a_target_table_off_the_joint_support_is_refused():
    data = plain().assign(V=lambda rows: rows.W + 0.1 * np.random.default_rng(1).normal(size=1000))
    with pytest.raises(NotEstimableError, match="no rows like 100% of those"):
        estimate(data, PLAIN + "; V -> Y", target_units=pd.DataFrame({"W": [1.0], "V": [-1.0]}))


def test_cate_resists_a_wild_value_and_stays_within_the_data():
    data = plain(3000, slope=0).assign(Y=lambda rows: rows.Y + rows.X * rows.W)
    data.loc[0, "W"] = 9999
    cate = estimate(data).cate("W")
    np.testing.assert_allclose(cate.summary().coefficient, [2, 1], atol=0.15)
    assert cate.effect(data[["W"]]).max() < 7
    for value in (6, 500):
        with pytest.raises(NotEstimableError, match=f"W={value} lies outside the data"):
            cate.effect([[value]])


def test_cate_has_a_size_limit():
    data = plain(4000).assign(G=[f"shop {k % 600}" for k in range(4000)])
    with pytest.raises(NotEstimableError, match=r"599 terms.*limit is 500"):
        estimate(data, PLAIN + "; W -> G").cate("G")


def test_a_misspelt_column_of_a_target_table_is_not_dropped():
    data = cornered()
    with pytest.raises(ValueError, match=r"column 'w'.*'W'"):
        estimate(data, PLAIN + "; V -> Y", target_units=data[["V"]].assign(w=1.0))
