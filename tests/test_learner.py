"""The auto learner against known functions of many kinds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_near, estimate, plain
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils.estimator_checks import check_estimator

from dowhy_dmlid import AutoClassifier, AutoRegressor, OverlapWarning
from dowhy_dmlid.estimation import rows as out_of_fold
from dowhy_dmlid.estimation import traces
from dowhy_dmlid.learners import auto, base
from dowhy_dmlid.learners.auto import AutoLearner
from dowhy_dmlid.learners.base import Feature, Task
from dowhy_dmlid.learners.curves import Curve, Expansion
from dowhy_dmlid.learners.tuning import Tuning

FIXED = np.random.default_rng(1).standard_normal((300, 8))
SHAPES = {
    "slopes": lambda w, code: w.sum(axis=0),
    "steps": lambda w, code: (w[0] > 0.8) - 1.0 * (np.abs(w[1]) < 0.5),
    "corner": lambda w, code: 1.0 * ((w[0] > -0.3) & (w[1] < 0.6) & (w[2] > -0.8)),
    "steps of a count": lambda w, code: (code > 40) + 0.5 * (code > 7),
    "checkerboard": lambda w, code: np.sign(w[0] * w[1]),
    "ripple": lambda w, code: np.sin(6 * w[0]),
    "surface": lambda w, code: np.cos(1.5 * w[0]) * np.cos(1.5 * w[1]),
    "bump": lambda w, code: np.exp(-(w[:3] ** 2).sum(axis=0) / 2),
    "quadratic form": lambda w, code: np.einsum("in,ij,jn->n", w, FIXED[:8], w),
    "ridge": lambda w, code: np.abs(FIXED[0] @ w),
    "three of five": lambda w, code: 1.0 * ((w[:5] > 0).sum(axis=0) >= 3),
    "triple product": lambda w, code: w[0] * w[1] * w[2],
    "integer codes": lambda w, code: FIXED[code, 0],
    "slopes by code": lambda w, code: FIXED[code, 0] + FIXED[code, 1] * w[0],
}


def task_of(columns, target):
    ones = np.ones(len(target))
    return Task([Feature()] * len(columns), columns, target, ones, ones, None, 0)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_are_learned(shape):
    """The signal's variance is 2.25 and the noise's is 1. Nine tenths of the signal are found."""
    rng = np.random.default_rng(0)
    w, code = rng.standard_normal((8, 6000)), rng.integers(60, size=6000)
    truth = SHAPES[shape](w, code)
    truth *= 1.5 / truth.std()
    columns = np.vstack([w, code])
    target = truth[:2000] + rng.standard_normal(2000)
    predict = AutoLearner().regress(task_of(list(columns[:, :2000]), target), probability=False)
    assert np.mean((predict(list(columns[:, 2000:])) - truth[2000:]) ** 2) < 0.225


def test_a_cut_off_on_a_sum_of_curves_is_found():
    rng = np.random.default_rng(0)
    w = rng.standard_normal((6, 4000))
    truth = 2.0 * (np.abs(w[:4]).sum(axis=0) < 3)
    task = task_of(list(w[:, :2000]), truth[:2000] + rng.standard_normal(2000))
    whole, without = (
        np.mean((learner.regress(task, False)(list(w[:, 2000:])) - truth[2000:]) ** 2)
        for learner in (AutoLearner(), AutoLearner(Tuning(omitted=frozenset(["scores"]))))
    )
    assert whole < 0.6 * without


ACROSS_COLUMNS = {
    "diagonal step": lambda w: 1.0 * (w[0] + 0.6 * w[1] - w[2] > 0.3),
    "cut-off on a ratio": lambda w: 1.0 * ((8 + w[0]) / (8 + w[1]) ** 2 > 0.14),
    "two cut-offs": lambda w: 1.0 * (w[0] + w[1] - w[2] > 0) - 1.0 * (w[3] > 0.7 * w[0] + 0.5),
    "hidden layer": lambda w: FIXED[9, :5] @ np.tanh(0.7 * FIXED[10:15] @ w + FIXED[8, :5, None]),
}


@pytest.mark.parametrize("shape", ACROSS_COLUMNS)
def test_confounding_across_columns_is_removed(shape):
    """On the same rows, the estimate is near that of the score with the true models."""
    gaps = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        w = rng.standard_normal((8, 2000))
        mean = ACROSS_COLUMNS[shape](w)
        mean = (mean - mean.mean()) / mean.std()
        chance, noise = expit(0.8 * mean), rng.standard_normal(2000)
        x = rng.binomial(1, chance)
        data = pd.DataFrame(w.T, columns=list("ABCDEFGH")).assign(X=x, Y=x + mean + noise)
        limit = 1 + np.mean((x / chance - (1 - x) / (1 - chance)) * noise)
        gaps.append(estimate(data, "{A B C D E F G H} -> {X Y}; X -> Y").value - limit)
    assert abs(np.mean(gaps)) < 0.035  # 0.7 of a standard error


def test_copies_within_a_cluster_are_not_taken_for_evidence():
    """As in a bootstrap draw with jitter: noise must not be learned from its own copies."""
    rng = np.random.default_rng(0)
    rows = rng.integers(1500, size=1300)
    w = rng.standard_normal((10, 1500))[:, rows] + 0.01 * rng.standard_normal((10, 1300))
    task = replace(task_of(list(w), rng.standard_normal(1500)[rows]), clusters=rows)
    predict = AutoLearner().regress(task, probability=False)
    assert np.mean(predict(list(rng.standard_normal((10, 2000)))) ** 2) < 0.05


def test_trees_find_in_all_rows_what_the_basis_missed_in_some():
    rng = np.random.default_rng(0)
    w = rng.random((2, 60_000))
    truth = 0.5 * (np.floor(6 * w[0]) % 2)
    task = task_of(list(w), truth + rng.standard_normal(60_000))
    predict = AutoLearner(Tuning(search_rows=2)).regress(
        task.take(rng.permutation(60_000)), probability=False
    )
    assert np.mean((predict(list(w)) - truth) ** 2) < truth.var() / 10


@pytest.mark.parametrize("model", [AutoRegressor(), AutoClassifier()], ids=repr)
def test_scikit_learns_estimator_checks(model):
    statuses = [check["status"] for check in check_estimator(model, on_skip=None)]
    assert statuses.count("passed") > 40


def test_noise_is_not_learned():
    rng = np.random.default_rng(0)
    for _ in range(10):
        w = rng.standard_normal((15, 2000))
        coin = AutoLearner().classify(task_of(list(w[:, :1000]), rng.integers(2, size=1000)), 2)
        assert np.abs(coin(list(w[:, 1000:]), 1) - 0.5).mean() < 0.06


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(3, 400), st.integers(0, 2**20), st.booleans())
def test_awkward_columns_give_finite_predictions(n, seed, probability):
    rng = np.random.default_rng(seed)
    first = rng.standard_normal(n)
    kinds = [
        first,
        first,
        np.zeros(n),
        1e12 + first,
        1e-12 * first,
        np.round(first),
        np.exp(8 * first),
    ]
    kinds += [1.0 * (np.arange(n) == 0), rng.standard_cauchy(n), np.maximum(first, 1.5)]
    columns = [kinds[k] for k in rng.choice(len(kinds), rng.integers(1, 7))]
    target = first * columns[0].clip(-2, 2) + rng.choice([0, 1]) * rng.standard_normal(n)
    target = 1.0 * (target > 0.3) if probability else target
    predict = AutoLearner().regress(task_of(columns, target), probability)
    predictions = predict([3 * column[::-1] for column in columns])
    margin = 0 if probability else np.ptp(target)
    assert np.all((predictions >= target.min() - margin) & (predictions <= target.max() + margin))


def test_a_region_with_no_overlap_widens_the_interval():
    """Nobody with W > 0.5 is treated, and there the effect is larger, which no model can know."""
    data = plain(20_000)
    data.loc[data.W > 0.5, "X"] = 0
    noise = np.random.default_rng(1).standard_normal(len(data))
    data["Y"] = data.X * (2 + 0.5 * (data.W > 0.5)) + data.W + noise
    with pytest.warns(OverlapWarning):
        result = estimate(data)
    low, high = result.get_confidence_intervals()
    assert low < 2 + 0.5 * (data.W > 0.5).mean() < high
    assert high - low == pytest.approx((data.W > 0.5).mean() * np.ptp(data.Y), rel=0.1)
    assert "allowance for extrapolating" in str(result)


def test_chunks_of_a_sorted_table_leave_the_allowance_as_it_is(monkeypatch):
    data = plain(4000)
    data.loc[data.W > 0.5, "X"] = 0
    with pytest.warns(OverlapWarning):
        whole = estimate(data)
        for module in (base, out_of_fold, traces):
            monkeypatch.setattr(module, "CHUNK", 200)
        by_w, by_x = (estimate(data.sort_values(name)) for name in "WX")
    assert by_w.value == by_x.value == pytest.approx(whole.value)
    error = pytest.approx(whole.get_standard_error(), rel=0.03)
    assert by_w.get_standard_error() == by_x.get_standard_error() == error


def test_weights_that_fall_short_of_the_population_are_reported():
    data = plain(5000)
    data.loc[data.W.abs() < 0.5, "X"] = 0
    forest = RandomForestClassifier(100, max_samples=30, min_samples_leaf=2)
    with pytest.warns(OverlapWarning, match="X=1 given W.* of the weight missing"):
        estimate(data, params={"model_propensity": forest})


def test_a_treatment_given_to_whole_clusters():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(80), 40)
    w = rng.standard_normal((3, 80))[:, site]
    x = (rng.random(80)[site] < expit(0.7 * w[0])).astype(int)
    y = x + w[0] + 0.5 * rng.standard_normal(80)[site] + rng.standard_normal(len(site))
    data = pd.DataFrame(
        {"A": w[0], "B": w[1], "C": w[2], "D": rng.random(len(site)), "X": x, "Y": y}
    )
    params = {"fit_params": {"groups": site}}
    assert_near(estimate(data, "{A B C D} -> {X Y}; X -> Y", params=params), 1, 0.25)


def test_probabilities_and_their_intervals_stay_in_range():
    data = plain(300)
    result = estimate(data.assign(Y=1 * ((data.Y > 3) & (data.X == 1))))
    means = result.means.drop(columns="std_error")
    assert means.min().min() == 0 < means.max().max() < 1


@pytest.mark.parametrize("kind", ["one bend", "many weak slopes"])
def test_a_wide_table_loses_no_signal_to_screening(kind):
    rng = np.random.default_rng(0)
    w = rng.standard_normal((500, 5000))
    truth = 5 * w[0] + (2 * np.abs(w[499]) if kind == "one bend" else w.sum(axis=0) / 16)
    task = task_of(list(w[:, :4000]), truth[:4000] + rng.standard_normal(4000))
    predicted = AutoLearner().regress(task, probability=False)(list(w[:, 4000:]))
    assert np.mean((predicted - truth[4000:]) ** 2) < 0.2


@pytest.mark.parametrize("is_rough", [False, True])
def test_trees_see_all_rows_of_a_prediction_only_if_a_trial_gains(is_rough, monkeypatch):
    sizes, fit_trees = [], auto.fit_trees

    def counted(task, *given):
        sizes.append(len(task.target))
        return fit_trees(task, *given)

    monkeypatch.setattr(auto, "fit_trees", counted)
    rng = np.random.default_rng(0)
    w = rng.standard_normal((5, 40_000))
    truth = np.median(w, axis=0) if is_rough else w[0] + np.tanh(w[1])
    task = task_of(list(w), truth + 0.3 * rng.standard_normal(40_000))
    AutoLearner().regress(replace(task, is_prediction=True), probability=False)
    assert sizes == [10_000, 40_000][: 1 + is_rough]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.sampled_from([1, 50, 1200]))
def test_an_expansion_is_the_sum_of_its_terms(seed, n):
    rng = np.random.default_rng(seed)
    columns = list(2 * rng.standard_normal((3, n)))
    knots = [np.sort(rng.standard_normal(size)) for size in (2, 3, 12, 2, 120)]
    curves = [
        Curve(k % 3, at, rng.standard_normal(len(at))) for k, at in enumerate(knots) for _ in "ab"
    ]
    terms = [(rng.normal(), tuple(rng.choice(curves, rng.integers(1, 4)))) for _ in range(30)]
    expected = 0.5 + sum(
        weight * np.prod([np.interp(columns[c.column], c.knots, c.values) for c in factors], 0)
        for weight, factors in terms
    )
    np.testing.assert_allclose(Expansion.weighted(0.5, terms)(columns), expected, atol=1e-9)
