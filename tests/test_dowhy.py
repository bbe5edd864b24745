"""Dispatch, the functional API, and the rest of CausalEstimate."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from dowhy.causal_estimator import estimate_effect
from helpers import PLAIN, assert_near, assert_same, estimate, model_of, plain

from dowhy_dmlid import DMLIDEstimator, DMLIDIdentifier, NotEstimableError, datasets, read_graph
from dowhy_dmlid.adapter.registration import register

EXAMPLES = {
    "backdoor": datasets.backdoor(4000),
    "frontdoor": datasets.frontdoor(4000),
    "frontdoor continuous": datasets.frontdoor(4000, continuous=True),
    "napkin": datasets.napkin(8000),
    "napkin continuous": datasets.napkin(4000, continuous=True),
    "two_stage": datasets.two_stage(4000),
    "plan": datasets.plan(4000),
    "plan continuous": datasets.plan(4000, continuous=True),
}


@pytest.mark.filterwarnings("error::dowhy_dmlid.OverlapWarning")
@pytest.mark.parametrize("name", EXAMPLES)
def test_datasets(name):
    example = EXAMPLES[name]
    result = model_of(example).estimate_effect(method_name="dmlid")
    assert_near(result, example.true_effect, abs(example.naive_effect - example.true_effect) / 7)


def test_every_way_of_calling_agrees():
    example = datasets.napkin()
    model, data = model_of(example), example.data
    expected = model.estimate_effect(method_name="dmlid")
    assert model.get_estimator("dmlid") is expected.estimator
    ours = model.identify_effect(method_name="dmlid")
    estimand = DMLIDIdentifier().identify_effect(
        read_graph(example.graph), ["X"], ["Y"], list(data)
    )
    for result in (
        model.estimate_effect(ours, "dmlid"),
        model.estimate_effect(model.identify_effect(), method_name="dmlid"),
        model.estimate_effect(ours, "dmlid.dowhy_dmlid.DMLIDEstimator"),
        model_of(example).estimate_effect(method_name="dmlid", fit_estimator=False),
        estimate_effect(data, "X", "Y", "dmlid", DMLIDEstimator(estimand), method_params={}),
        DMLIDEstimator(estimand).fit(data).estimate_effect(data),
    ):
        assert_same(result, expected)
    assert model.do(1, ours, "dmlid") == pytest.approx(expected.means["mean"][1])
    assert model.do(0, method_name="dmlid", fit_estimator=False) == pytest.approx(
        expected.means["mean"][0]
    )
    with pytest.raises(ValueError, match="does not hold the graph"):
        DMLIDEstimator(model.identify_effect())


def test_other_methods_are_untouched():
    register()
    register()
    model = CausalModel(plain(), "X", "Y", graph=f"digraph {{ {PLAIN} }}")
    identify, fit = (
        m._dmlid_stock for m in (CausalModel.identify_effect, CausalModel.estimate_effect)
    )
    assert not hasattr(fit, "_dmlid_stock")
    assert str(model.identify_effect()) == str(identify(model))
    method = "backdoor.linear_regression"
    stock = fit(model, identify(model), method).value
    assert model.estimate_effect(model.identify_effect(), method).value == stock
    assert model.estimate_effect(model.identify_effect(method_name="dmlid"), method).value == stock
    with pytest.raises(TypeError):
        model.estimate_effect(method_name=method)


def test_a_direct_effect_needs_a_mediator():
    model = CausalModel(plain(), "X", "Y", graph=PLAIN)
    with pytest.raises(ValueError, match="between X and Y are: none"):
        model.identify_effect("nonparametric-nde", "dmlid")


def test_a_second_contrast_leaves_the_first_alone():
    model = CausalModel(plain(), "X", "Y", graph=PLAIN)
    first = model.estimate_effect(method_name="dmlid")
    before = first.value, first.get_confidence_intervals(), str(first)
    reversed_ = {"control_value": 1, "treatment_value": 0, "fit_estimator": False}
    second = model.estimate_effect(method_name="dmlid", **reversed_)
    assert second.value == -first.value
    assert second.estimator.study is first.estimator.study
    assert (first.value, first.get_confidence_intervals(), str(first)) == before
    other = model.estimate_effect(method_name="dmlid", method_params={"cv": 2}, **reversed_)
    assert other.value != second.value


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_copies_work(clone):
    model = model_of(datasets.napkin(continuous=True))
    estimand = model.identify_effect(method_name="dmlid")
    result = model.estimate_effect(clone(estimand), method_name="dmlid")
    twin = clone(result)
    assert str(clone(estimand)) == str(estimand)
    assert str(twin) == str(result)
    first, second = (model.refute_estimate(estimand, e, "verma_constraint") for e in (result, twin))
    assert first.refutation_result == second.refutation_result


def test_interpret_and_strength(capsys):
    data = plain().assign(X=lambda rows: rows.X.map({0: "no", 1: "yes"}))
    result = estimate(
        data, control_value="no", treatment_value="yes", evaluate_effect_strength=True
    )
    naive = data.groupby("X").Y.mean().diff()["yes"]
    assert result.effect_strength["fraction-effect"] == pytest.approx(result.value / naive)
    result.interpret()
    assert (
        f"X='yes' instead of X='no' changes the mean of Y by {result.value:.4g}"
        in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    "example", [datasets.backdoor(500), datasets.napkin()], ids=["rows", "counts"]
)
def test_bootstrap_on_request(example):
    params = {"num_simulations": 60, "num_null_simulations": 60}
    analytic = estimate(example.data, example.graph)
    result = estimate(example.data, example.graph, params=params, confidence_intervals="bootstrap")
    assert result.get_standard_error() != analytic.get_standard_error()
    assert result.get_standard_error() == pytest.approx(analytic.get_standard_error(), rel=0.35)
    low, high = result.get_confidence_intervals()
    assert low < example.true_effect < high
    assert result.test_stat_significance(method="bootstrap")["p_value"] == 1 / 61
    assert result.get_confidence_intervals(method="default") == analytic.get_confidence_intervals()


def test_readings_of_a_binary_outcome():
    example = datasets.napkin(20_000)
    result = estimate(example.data, example.graph)
    control, treated = (example.intervene({"X": x}).Y.mean() for x in (0, 1))
    means = result.means
    assert list(means.columns) == ["mean", "std_error", "ci_lower", "ci_upper"]
    assert means["mean"].diff()[1] == pytest.approx(result.value)
    odds = treated / (1 - treated) / (control / (1 - control))
    for reading, truth in (
        (result.ratio(0.999), treated / control),
        (result.odds_ratio(0.999), odds),
    ):
        assert 0.75 * truth < reading.ci_lower < truth < reading.ci_upper < 1.35 * truth
    law = result.distribution().probability
    np.testing.assert_allclose(law.loc[1], [1 - means["mean"][1], means["mean"][1]])
    labelled = estimate(
        example.data.assign(Y=example.data.Y.map({0: "no", 1: "yes"})), example.graph
    )
    assert_same(labelled, result)
    assert "P(Y='yes')" in str(labelled)


def test_a_categorical_outcome():
    example = datasets.frontdoor(6000, continuous=True)

    def grade(values):
        return pd.cut(values, [-np.inf, -1, 1.5, np.inf], labels=["low", "mid", "high"])

    result = estimate(example.data.assign(Y=grade(example.data.Y)), example.graph)
    truth = [
        grade(example.intervene({"X": x}).Y).value_counts(normalize=True, sort=False)
        for x in (0, 1)
    ]
    assert_near(result, truth[1] - truth[0], 0.02)
    law = result.distribution().probability
    np.testing.assert_allclose(law.groupby("X").sum(), 1)
    np.testing.assert_allclose(law, np.concatenate(truth), atol=0.03)
    assert list(law.loc[1].index) == ["low", "mid", "high"]


def test_readings_that_need_another_outcome():
    result = estimate(plain().assign(Y=lambda rows: rows.Y - 1))
    for reading, message in (
        ("distribution", "discrete"),
        ("odds_ratio", "binary"),
        ("ratio", "one sign"),
    ):
        with pytest.raises(NotEstimableError, match=message):
            getattr(result, reading)()


def test_a_new_fit_forgets_the_last_ones_weights():
    data = plain().assign(weight=lambda rows: 1 + 5 * (rows.W > 0))
    estimator = DMLIDEstimator(DMLIDIdentifier().identify_effect(PLAIN, "X", "Y"))
    fits = ({}, {"sample_weight": "weight"}, {})
    first, weighted, again = (estimator.fit(data, **fit).estimate_effect().value for fit in fits)
    assert first == again != weighted
