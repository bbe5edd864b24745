from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from dowhy.causal_refuters import (
    refute_bootstrap,
    refute_data_subset,
    refute_dummy_outcome,
    refute_placebo_treatment,
    refute_random_common_cause,
    sensitivity_simulation,
)
from dowhy.causal_refuters.placebo_treatment_refuter import PlaceboType
from helpers import PLAIN, model_of, plain
from sklearn.linear_model import LogisticRegression

from dowhy_dmlid import DMLIDEstimator, datasets

FAMILIES = {
    "backdoor": partial(datasets.backdoor, 1000),
    "frontdoor": partial(datasets.frontdoor, 1000, continuous=True),
    "napkin": partial(datasets.napkin, 3000),
    "two_stage": partial(datasets.two_stage, 1000),
}
CONFOUNDER = "add_unobserved_common_cause"


@pytest.fixture
def refits(monkeypatch):
    """Every estimate that is made while the test runs."""
    made, stock = [], DMLIDEstimator.estimate_effect

    def recording(*args, **kwargs):
        made.append(stock(*args, **kwargs))
        return made[-1]

    monkeypatch.setattr(DMLIDEstimator, "estimate_effect", recording)
    return made


def fitted(example, **arguments):
    model = model_of(example)
    return model, model.estimate_effect(method_name="dmlid", **arguments)


@pytest.mark.parametrize(
    ("family", "dtype"),
    [
        *product(["backdoor", "napkin"], ["bool", "int", "float", "string", "category"]),
        *[("frontdoor", "float"), ("frontdoor", "category")],
        *[("two_stage", "bool"), ("two_stage", "string")],
    ],
)
def test_matrix(family, dtype, refits):
    example, values = FAMILIES[family](), {}
    data = example.data
    if dtype in ("string", "category"):
        data[example.treatment] = data[example.treatment].map(["off", "on"].__getitem__)
        values = {"control_value": "off", "treatment_value": "on"}
    data[example.treatment] = data[example.treatment].astype(dtype)
    model = model_of(example)
    estimand = model.identify_effect()
    result = model.estimate_effect(estimand, "dmlid", method_params={"cv": 3}, **values)
    error = result.get_standard_error()
    assert result.value > 8 * error

    def run(name, **options):
        refits.clear()
        found = model.refute_estimate(
            estimand, result, name, num_simulations=3, random_state=0, **options
        )
        assert len({refit.value for refit in refits}) == len(refits) > 0
        return found[0].new_effect if isinstance(found, list) else found.new_effect

    for new_effect in (
        run("placebo_treatment_refuter"),
        run("placebo_treatment_refuter", placebo_type="permute"),
        run("dummy_outcome_refuter"),
    ):
        assert abs(new_effect) < 0.3 * result.value
    for name in ("data_subset_refuter", "bootstrap_refuter", "random_common_cause"):
        assert abs(run(name) - result.value) < 2 * error
    assert all("w_random" in str(refit.plan) for refit in refits)
    moved = run(CONFOUNDER, effect_strength_on_treatment=0.35, effect_strength_on_outcome=1.0)
    assert abs(moved - result.value) > 4 * error


@pytest.mark.parametrize("own_estimand", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_functional_calls(family, own_estimand, refits):
    np.random.seed(0)  # noqa: NPY002
    example = FAMILIES[family]()
    example.data[example.treatment] = example.data[example.treatment].astype(float)
    model = model_of(example)
    estimand = model.identify_effect(method_name="dmlid" if own_estimand else "default")
    weights = 1 + np.arange(len(example.data)) % 2
    result = model.estimate_effect(
        estimand, "dmlid", method_params={"fit_params": {"sample_weight": weights}}
    )
    if not set(estimand.instrumental_variables or ()) <= set(example.data):
        estimand = result.target_estimand  # DoWhy's lists a hidden node, and then reads its column
    given, error = (example.data, estimand, result), result.get_standard_error()
    names = {"treatment_name": example.treatment, "outcome_name": "Y"}

    placebos = [PlaceboType.DEFAULT, PlaceboType.PERMUTE][: 3 - len(example.treatment)]
    nulls = [refute_placebo_treatment(*given, example.treatment, 3, kind) for kind in placebos]
    nulls += refute_dummy_outcome(*given, **names, required_variables=True, num_simulations=3)
    assert all(abs(null.new_effect) < 0.3 * result.value for null in nulls)
    for refuter in (refute_data_subset, refute_bootstrap, refute_random_common_cause):
        assert 0 < abs(refuter(*given, num_simulations=3).new_effect - result.value) < 2 * error
    assert "w_random" in str(refits[-1].plan)
    moved = sensitivity_simulation(*given, example.treatment, ["Y"], 0.35, 0.0)
    assert abs(moved.new_effect - result.value) > 3 * error


def test_copies_of_a_row_share_a_fold_and_keep_their_weight(refits):
    data = plain(400).set_axis(np.zeros(400, int))
    model = CausalModel(data, "X", "Y", graph=PLAIN)
    params = {"fit_params": {"sample_weight": np.exp(data.Y.to_numpy() / 9)}}
    result = model.estimate_effect(method_name="dmlid", method_params=params)
    refutation = model.refute_estimate(
        None, result, "bootstrap_refuter", num_simulations=5, random_state=1
    )
    assert refutation.refutation_result["p_value"] > 0.05
    (sample,) = refits[-1].plan.samples
    assert np.ptp(sample.units.weights / np.exp(sample.data("Y") / 9)) < 1e-9
    for train, test in sample.folds:
        assert not np.isin(sample.data("Y", test), sample.data("Y", train)).any()


def test_groups_and_counts_follow_their_rows(refits):
    data = plain(600).assign(site=np.arange(600) // 10)
    model = CausalModel(data, "X", "Y", graph=PLAIN)
    result = model.estimate_effect(
        method_name="dmlid", method_params={"fit_params": {"groups": data.site.to_numpy()}}
    )
    model.refute_estimate(None, result, "data_subset_refuter", num_simulations=2, random_state=0)
    table = refits[-1].estimator.study.table
    assert list(table.units.clusters) == list(data.set_index("Y").site[table["Y"].data])

    example = datasets.napkin(5000)
    model = CausalModel(
        example.data.value_counts().rename("n").reset_index(), "X", "Y", graph=example.graph
    )
    result = model.estimate_effect(
        method_name="dmlid", method_params={"fit_params": {"freq_weight": "n"}}
    )
    placebo = model.refute_estimate(
        None, result, "placebo_treatment_refuter", num_simulations=5, random_state=0
    )
    assert abs(placebo.new_effect) < 0.03
    with pytest.raises(ValueError, match="stands for many"):
        refute_data_subset(model._data, result.target_estimand, result)


def test_workers_draw_different_rows():
    model, result = fitted(datasets.napkin())
    refutation = model.refute_estimate(
        None, result, "data_subset_refuter", num_simulations=20, random_state=0, n_jobs=2
    )
    assert refutation.refutation_result["p_value"] > 0.1
    assert refutation.new_effect != result.value


def test_a_seed_repeats_a_refutation():
    model, result = fitted(datasets.napkin())
    first, second, other = (
        model.refute_estimate(
            None, result, "placebo_treatment_refuter", num_simulations=2, random_state=seed
        ).new_effect
        for seed in (0, 0, 1)
    )
    assert first == second != other


def test_target_units_are_refitted():
    _, average = fitted(datasets.backdoor())
    model, result = fitted(datasets.backdoor(), target_units=lambda rows: rows.W1 > 0.5)
    found = model.refute_estimate(
        None, result, "data_subset_refuter", num_simulations=3, random_state=0
    )
    assert abs(found.new_effect - result.value) < 0.1 < (result.value - average.value) / 3


@pytest.mark.parametrize(
    "steps",
    [
        [("permute", {"permute_fraction": 1})],
        [("permute", {"permute_fraction": 1}), ("permute", {"permute_fraction": 0.5})],
        [("linear_regression", {}), ("noise", {"std_dev": 0.3})],
    ],
)
def test_dummy_outcome_transformations(steps):
    model, result = fitted(
        datasets.napkin(4000), method_params={"model_regression": LogisticRegression()}
    )
    found = model.refute_estimate(
        None,
        result,
        "dummy_outcome_refuter",
        num_simulations=3,
        transformation_list=steps,
        random_state=0,
    )
    assert all(abs(refutation.new_effect) < 0.06 for refutation in found)


def test_a_grid_of_confounders_does_not_accumulate():
    model, result = fitted(datasets.backdoor())
    options = {"plotmethod": None, "random_state": 0}
    strengths = {"effect_strength_on_treatment": [0.1] * 4, "effect_strength_on_outcome": 0.0}
    effects = model.refute_estimate(
        None, result, CONFOUNDER, **strengths, **options
    ).new_effect_array
    assert np.ptp(effects) < 0.2 < result.value - effects.max() + 0.1
    by_default = model.refute_estimate(
        None, result, CONFOUNDER, effect_strength_on_treatment=0.05, **options
    )
    assert np.ptp(by_default.new_effect_array) > 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (
            CONFOUNDER,
            {"simulation_method": "non-parametric-partial-R2"},
            "only has a meaning for a back-door",
        ),
        (
            CONFOUNDER,
            {"simulation_method": "linear-partial-R2"},
            "only has a meaning for a back-door",
        ),
        (CONFOUNDER, {"confounders_effect_on_treatment": "linear"}, "treatment continuous"),
        (CONFOUNDER, {"confounders_effect_on_outcome": "binary_flip"}, "two levels"),
        ("assess_overlap", {}, "only has a meaning for a back-door"),
        ("verma_constraint", {}, "no free variable"),
    ],
)
def test_meaningless_refuters_are_refused(name, options, message):
    model, result = fitted(datasets.frontdoor())
    with pytest.raises(ValueError, match=message):
        model.refute_estimate(None, result, name, **options)


def test_the_verma_test_sees_a_missing_edge():
    example = datasets.napkin(5000, continuous=True)
    model, result = fitted(example)
    passed = model.refute_estimate(None, result, "verma_constraint")
    assert not passed.refutation_result["is_statistically_significant"]
    assert "the same at every level of R" in str(passed)
    assert "Verdict: not rejected" in str(passed)
    assert list(passed.effects_by_level.index) == ["R=0", "R=1"]
    example.data["Y"] += 0.6 * example.data.R
    model, result = fitted(example)
    failed = model.refute_estimate(None, result, "verma_constraint")
    assert failed.refutation_result["p_value"] < 1e-3
    assert isinstance(failed.effects_by_level, pd.Series)
    assert "contradict the graph" in str(failed)
