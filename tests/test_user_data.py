"""Tables as users have them."""

import copy
import gc
import os
import subprocess
import sys
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from helpers import PLAIN, assert_near, assert_same, estimate, model_of, plain
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler

from dowhy_dmlid import NotEstimableError, OverlapWarning, datasets
from dowhy_dmlid.data import sharing

WITH_Z = PLAIN + "; Z -> X; Z -> Y"


@pytest.mark.parametrize(
    "example", [datasets.backdoor(), datasets.napkin()], ids=["rows", "counts"]
)
@pytest.mark.parametrize(
    "dtype", [bool, float, "Int64", "boolean", str, "category", object, "labels"]
)
def test_treatment_types_agree(example, dtype):
    data, values = example.data, {}
    if dtype == "labels":
        changed = data.X.map({1: "drug", 0: "placebo"})
        values = {"control_value": "placebo", "treatment_value": "drug"}
    else:
        changed = data.X.astype(dtype)
    expected = estimate(data, example.graph)
    assert_same(estimate(data.assign(X=changed), example.graph, **values), expected)


def test_levels_are_labels():
    rng = np.random.default_rng(0)
    w = rng.standard_normal(4000)
    x = 1 + (rng.random(4000) < expit(w)) + 2 * (rng.random(4000) < expit(-w))
    data = pd.DataFrame(
        {"W": w, "X": x, "Y": np.array([0, 0, 3, 1, -1])[x] + w + rng.standard_normal(4000)}
    )
    assert_near(estimate(data, control_value=1, treatment_value=2), 3, 0.1)
    result = estimate(data, control_value=3, treatment_value=4)
    assert_near(result, -2, 0.1)
    np.testing.assert_allclose(result.means["mean"].loc[[1, 2, 3, 4]], [0, 3, 1, -1], atol=0.15)
    with pytest.raises(ValueError, match="levels are 1, 2, 3, 4"):
        estimate(data)


def test_three_treatments():
    rng = np.random.default_rng(0)
    w = rng.standard_normal(4000)
    data = pd.DataFrame({name: 1 * (rng.random(4000) < expit(w / 2)) for name in "ABC"})
    data = data.assign(W=w, Y=data.A + 2 * data.B + 3 * data.C + w + rng.standard_normal(4000))
    graph = "W -> {A B C Y}; {A B C} -> Y"
    result = estimate(data, graph, list("ABC"), control_value=[0, 0, 0], treatment_value=[0, 0, 1])
    assert_near(result, 3, 0.1)
    assert "A=0, B=0, C=1 against A=0, B=0, C=0" in str(result)
    assert list(result.means.index) == [(0, 0, 0), (0, 0, 1)]
    with pytest.raises(ValueError, match="one for each of the treatments A, B, C"):
        estimate(data, graph, list("ABC"), treatment_value=[1, 1])


def test_two_outcomes():
    data = plain()
    data["Z"] = data.W - data.X + np.random.default_rng(5).standard_normal(1000)
    result = estimate(data, "W -> {X Y Z}; X -> {Y Z}", outcome=["Y", "Z"])
    assert_near(result, [2, -1], 0.1)
    assert list(result.effects.index) == ["Y", "Z"]
    assert "\nEffect on Y " in str(result)
    assert "\nEffect on Z " in str(result)


COVARIATES = {
    "string": lambda z: np.array(["a", "b", "c"])[z],
    "category": lambda z: pd.Categorical.from_codes(z, ["z", "a", "m", "unused"]),
    "mixed": lambda z: np.array([1, "b", 2.5], dtype=object)[z],
    "nullable": lambda z: pd.array(z, dtype="Int64"),
    "datetime": lambda z: (
        pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(z * 5000 + np.arange(len(z)), "h")
    ),
    "date": lambda z: (
        (pd.Timestamp("2020") + pd.to_timedelta(z * 400 + np.arange(len(z)) % 90, "D")).date
    ),
    "decimal": lambda z: [Decimal(int(v)) + Decimal(k) / 10**5 for k, v in enumerate(z)],
    "numbers as text": lambda z: [str(5 * v + k / 10**4) for k, v in enumerate(z)],
    "one lonely level": lambda z: ["lonely", *map(str, z[1:])],
    "500 levels": lambda z: [f"{v}-{k % 167}" for k, v in enumerate(z)],
}


@pytest.mark.parametrize("kind", COVARIATES)
def test_covariate_types_are_adjusted_for(kind):
    rng = np.random.default_rng(1)
    z, w = rng.integers(3, size=5000), rng.standard_normal(5000)
    x = 1 * (rng.random(5000) < expit(z - 1 + w / 2))
    data = pd.DataFrame({"W": w, "Z": COVARIATES[kind](z), "X": x})
    data["Y"] = x + 2 * z + w + rng.standard_normal(5000)
    assert_near(estimate(data, WITH_Z), 1, 0.06)


@pytest.mark.parametrize("value", [1.0, "same", True])
def test_a_constant_covariate_changes_nothing(value):
    assert_same(estimate(plain().assign(Z=value), WITH_Z), estimate(plain()), 1e-3)


def test_labels_that_never_repeat_are_refused():
    with pytest.raises(NotEstimableError, match="'Z' has 1000 different labels"):
        estimate(plain().assign(Z=[f"unit {k}" for k in range(1000)]), WITH_Z)


def test_missing_values():
    data = plain().astype({"X": "Int64"}).assign(unused=np.nan, Z=np.nan)
    assert_same(estimate(data, PLAIN + "; Z -> X"), estimate(plain()))
    data.loc[:1, "W"], data.loc[2, "W"], data.loc[:4, "Y"], data.loc[0, "X"] = (
        np.nan,
        np.inf,
        np.nan,
        pd.NA,
    )
    with pytest.raises(ValueError, match=r"Infinite values in 'W' \(1 rows\)"):
        estimate(data)
    with pytest.raises(ValueError, match=r"'W' \(3 rows\), 'X' \(1 rows\), 'Y' \(5 rows\)"):
        estimate(data.replace(np.inf, np.nan))


def test_labels_names_order_and_units_do_not_matter():
    data, expected = plain(), estimate(plain())
    assert_same(estimate(data.sample(frac=1, random_state=0)), expected)
    assert_same(estimate(data.set_axis(np.arange(1000) % 7)), expected)
    assert_same(estimate(data.assign(W=data.W * 1e6 - 3e9, Y=data.Y + 1e6)), expected, 1e-5)
    assert_same(
        estimate(data.set_axis([0, 1, 2], axis=1), "digraph { 0 -> 1; 0 -> 2; 1 -> 2 }", [1], [2]),
        expected,
    )
    spaced = data.set_axis(["a w", "the x", "my y"], axis=1)
    assert_same(
        estimate(spaced, '"a w" -> {"the x" "my y"}; "the x" -> "my y"', "the x", "my y"), expected
    )


def test_inputs_are_never_written_to():
    data = plain().assign(w=1.0)
    params = {"init_params": {"cv": 3}, "mc_iters": 2, "fit_params": {"sample_weight": "w"}}
    data_before, params_before = data.copy(), copy.deepcopy(params)
    model = CausalModel(data, "X", "Y", graph=PLAIN)
    result = model.estimate_effect(
        method_name="dmlid", method_params=params, effect_modifiers=["W"]
    )
    assert len(result.conditional_estimates) == 5
    model.refute_estimate(None, result, "placebo_treatment_refuter", num_simulations=2)
    pd.testing.assert_frame_equal(data, data_before)
    assert params == params_before


def test_a_rare_level():
    data = plain(200)
    data.loc[:2, "X"] = 2
    result = estimate(data)
    assert_near(result, 2, 0.3)
    with pytest.warns(OverlapWarning, match="X=2 is left out"):
        assert list(result.means.index) == [0, 1]
    with pytest.raises(NotEstimableError, match="X=2 occurs in only 3 rows"):
        estimate(data, treatment_value=2)
    with pytest.warns(OverlapWarning):
        result = estimate(data, treatment_value=2, params={"cv": 3})
    (sample,) = result.plan.samples
    assert [(sample.data("X", test) == 2).sum() for _, test in sample.folds] == [1, 1, 1]


def test_poor_overlap_warns_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = estimate(plain(2000, slope=6), params={"cv": 5})
        result.get_confidence_intervals(), result.means, str(result)
    (warning,) = (w for w in caught if w.category is OverlapWarning)
    assert abs(result.value - 2) < 0.5
    assert "X=1 given W: weights bounded in " in str(warning.message)
    assert "of 2,000 rows (26%), effective sample size" in str(warning.message)


def test_a_needed_cell_without_rows():
    example = datasets.frontdoor()
    with pytest.raises(NotEstimableError, match="X=0, M=1"):
        estimate(example.data.query("X == 1 or M == 0"), example.graph)
    data = plain().assign(W=np.arange(1000) % 3).query("W < 2 or X == 0")
    with pytest.raises(NotEstimableError, match="W=2, X=1"):
        estimate(data)
    assert np.isfinite(estimate(data, target_units="att").value)
    assert np.isfinite(estimate(data, target_units=lambda rows: rows.W < 2).value)


def test_a_denominator_near_zero():
    """X=1 occurs, but only where R=1 says nothing about the population."""
    example = datasets.napkin(20_000)
    data = example.data.assign(X=1 * (np.arange(20_000) < 3))
    with pytest.raises(NotEstimableError, match="denominator for X=1 is near zero"):
        estimate(data, example.graph, params={"cv": 2})


def test_a_classifier_as_the_regression():
    params = {"model_regression": LogisticRegression()}
    for example in (datasets.napkin(4000), datasets.plan(4000)):
        result = model_of(example).estimate_effect(method_name="dmlid", method_params=params)
        assert_near(result, example.true_effect, 0.03)
    with pytest.raises(ValueError, match="model_regression is a classifier"):
        estimate(plain(), params=params)


def forest_value(n_jobs=None, **params):
    params |= {
        "model_regression": RandomForestRegressor(5, min_samples_leaf=20),
        "model_propensity": RandomForestClassifier(5, min_samples_leaf=20),
        "n_jobs": n_jobs,
    }
    model = model_of(datasets.plan(600, continuous=True))
    return model.estimate_effect(method_name="dmlid", method_params=params).value


def test_one_seed_fixes_the_result():
    value = forest_value()
    assert value == forest_value() == forest_value(n_jobs=2) != forest_value(random_state=1)
    script = "from test_user_data import *; print(repr(forest_value()))"
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=os.environ | {"PYTHONHASHSEED": "12345"},
    )
    assert float(output.split()[-1]) == value


@pytest.mark.parametrize("models", [{}, {"model_regression": LinearRegression()}])
def test_survey_weights(models):
    """Units with Z=1 gain 4, not 2, and are half of the population but a tenth of the rows."""
    data = plain(4000)
    hidden = np.arange(4000) % 10 == 0
    data["Y"] += 2 * hidden * data.X
    weights = np.where(hidden, 0.045, 0.005)
    weights[:5] = 0.000004
    result = estimate(data, params={**models, "fit_params": {"sample_weight": weights}})
    assert_near(result, 3, 0.12)
    assert result.get_standard_error() > 1.5 * estimate(data).get_standard_error()
    rescaled = {**models, "fit_params": {"sample_weight": "w"}}
    assert_same(estimate(data.assign(w=weights * 1e5), params=rescaled), result)


@pytest.mark.parametrize(
    "example", [datasets.backdoor(200), datasets.napkin(200)], ids=["rows", "counts"]
)
def test_repeated_rows_in_groups(example):
    repeated = example.data.rename_axis("id").reset_index().loc[np.repeat(np.arange(200), 5)]
    grouped = estimate(repeated, example.graph, params={"fit_params": {"groups": "id"}})
    single = estimate(example.data, example.graph)
    assert grouped.get_standard_error() == pytest.approx(single.get_standard_error(), rel=0.15)


def test_counts_equal_the_rows_that_they_stand_for():
    example = datasets.napkin()
    counts = example.data.value_counts().rename("n").reset_index()
    params = {"fit_params": {"freq_weight": "n"}}
    assert_same(
        estimate(counts, example.graph, params=params), estimate(example.data, example.graph)
    )
    huge = estimate(counts.assign(n=counts.n * 10**9), example.graph, params=params)
    (sample,) = huge.plan.samples
    assert len(sample.source) == 5 * len(counts)
    assert huge.get_standard_error() < 2e-6


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model_regresion": "auto"}, "Did you mean 'model_regression'"),
        ({"init_params": {"folds": 3}}, "Unknown option 'folds'"),
        ({"fit_params": {"weights": "W"}}, "Unknown option 'weights' in fit_params"),
        ({"groups": "W"}, "belongs in"),
        ({"cv": 3, "init_params": {"cv": 4}}, "given twice"),
        ({"cv": 1}, "cv must be"),
        ({"cv": [(range(500), range(500, 1000))]}, "500 rows are in none"),
        ({"cv": [(range(1000), range(1000))]}, "never on a row that it tests on"),
        ({"mc_agg": "mode"}, "mc_agg must be"),
        ({"min_propensity": 0.7}, "min_propensity must be"),
        ({"model_propensity": "forest"}, "model_propensity must be"),
        ({"model_propensity": LogisticRegression}, "an instance"),
        ({"variable_types": {"Q": "discrete"}}, "'Q', which is not a column"),
        ({"fit_params": {"sample_weight": "W"}}, "not negative"),
        ({"fit_params": {"sample_weight": [1, 2]}}, "each of the 1000 rows"),
        ({"fit_params": {"freq_weight": np.full(1000, 0.5)}}, "whole numbers"),
        ({"fit_params": {"groups": "X"}}, "2 groups cannot be split"),
        ({"cv": 2, "fit_params": {"groups": "X"}}, "only 1 groups"),
    ],
)
def test_bad_options_name_the_cause(params, message):
    with pytest.raises(ValueError, match=message):
        estimate(plain(), params=params)


def _assign_rows(data):
    data.loc[:999, "W"] = 9.0


def _assign_by_position(data):
    data.iloc[:, [0, 2]] = 0.0


def _scale(data):
    data *= 3


def _clip(data):
    data.clip(0, 1, inplace=True)


@pytest.mark.parametrize("write", [_assign_rows, _assign_by_position, _scale, _clip])
def test_later_writes_to_the_frame_do_not_reach_the_estimate(write, monkeypatch):
    monkeypatch.setattr(sharing, "_FEWEST_ROWS", 3000)
    data = plain(3000)
    result = estimate(data)
    table = result.estimator.study.table
    assert np.shares_memory(table["W"].data, data.W.to_numpy())
    gc.collect()
    write(data)
    assert not data.equals(plain(3000))
    pd.testing.assert_frame_equal(table.frame(data.columns), plain(3000))


def test_a_column_overwritten_around_pandas_never_changes_an_answer(monkeypatch):
    def asked_after_scaling():
        data = plain(3000).astype(float).copy()  # in one block, which the scaler overwrites
        result = estimate(data)
        StandardScaler(copy=False).fit_transform(data)
        assert data.Y.mean() == pytest.approx(0, abs=1e-9)
        return result.estimator.estimate_effect(target_units="att")

    assert_same(asked_after_scaling(), estimate(plain(3000).astype(float), target_units="att"))
    monkeypatch.setattr(sharing, "_FEWEST_ROWS", 3000)
    with pytest.raises(ValueError, match="overwritten in place"):
        asked_after_scaling()
