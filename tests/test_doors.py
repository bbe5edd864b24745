"""DoWhy's and EconML's other ways in, and the tables of a write-up."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from dowhy.causal_estimator import estimate_effect
from dowhy.causal_identifier import EstimandType, identify_effect_auto
from econml.validate import DRTester
from helpers import PLAIN, assert_same, estimate, model_of, plain
from matplotlib import pyplot
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, LogisticRegression
from test_compliers import GRAPH as INSTRUMENT
from test_compliers import encouraged
from test_mediation import GRAPH as MEDIATION
from test_mediation import mediated

from dowhy_dmlid import (
    DMLIDEstimator,
    NotEstimableError,
    datasets,
    read_graph,
)

MODELS = {
    "backdoor": lambda: model_of(datasets.backdoor(500)),
    "frontdoor": lambda: model_of(datasets.frontdoor(500)),
    "iv": lambda: CausalModel(encouraged(500), "X", "Y", INSTRUMENT),
    "mediation": lambda: CausalModel(
        mediated(500), "X", "Y", MEDIATION, estimand_type="nonparametric-nie"
    ),
}


@pytest.mark.parametrize("prefix", MODELS)
def test_a_prefix_fits_its_own_effect_alone(prefix):
    model, units = MODELS[prefix](), "compliers" if prefix == "iv" else "ate"
    expected = model.estimate_effect(method_name="dmlid", target_units=units)
    assert_same(model.estimate_effect(None, f"{prefix}.dmlid"), expected)
    for other in set(MODELS) - {prefix}:
        with pytest.raises(ValueError, match=r"is for|not identifiable|instrument|total effect"):
            model.estimate_effect(None, f"{other}.dmlid")


def test_the_functional_api_with_dowhys_estimand():
    example = datasets.frontdoor()
    graph, data = read_graph("X -> M -> Y; U -> {X Y}"), example.data
    theirs = identify_effect_auto(graph, ["X"], ["Y"], list(data), EstimandType.NONPARAMETRIC_ATE)
    ours = DMLIDEstimator(theirs, graph=graph)
    found = estimate_effect(data, "X", "Y", "frontdoor", ours, method_params={})
    assert_same(found, estimate(data, example.graph))
    with pytest.raises(ValueError, match="graph=graph"):
        DMLIDEstimator(theirs)


def test_the_do_sampler():
    data = plain(4000)
    asked = {
        "outcome": "Y",
        "common_causes": ["W"],
        "method": "dmlid",
        "params": {"random_state": 1},
    }
    treated = data.causal.do({"X": 1}, **asked)
    assert (treated.X == 1).all()
    assert treated.index.equals(data.index)
    np.testing.assert_allclose(treated[["W", "Y"]].mean(), [0, 2], atol=0.15)
    assert np.diff(data.causal.do("X", **asked).groupby("X").Y.mean()) == pytest.approx(2, abs=0.25)
    example = datasets.frontdoor()
    with pytest.raises(NotEstimableError, match="back-door"):
        example.data.causal.do({"X": 1}, "dmlid", outcome="Y", graph=read_graph(example.graph))


def test_econmls_interface():
    example = datasets.backdoor()
    result, rows = (
        estimate(example.data, example.graph, effect_modifiers=["W1"]),
        example.data[["W1"]],
    )
    assert np.sqrt(np.mean((result.cate_estimates - 1 - 0.5 * rows.to_numpy()) ** 2)) < 0.15
    cate, took = result.cate(), example.data.X
    np.testing.assert_allclose(cate.effect(rows, T0=took, T1=0), -cate.effect(rows) * took)
    assert cate.ate(rows) == pytest.approx(result.value, abs=0.01) == cate.marginal_ate(took, rows)
    np.testing.assert_allclose(
        cate.ate_interval(rows), result.get_confidence_intervals(), atol=0.01
    )
    np.testing.assert_allclose(cate.ate_inference(rows).conf_int_mean(), cate.ate_interval(rows))
    with pytest.raises(ValueError, match="T1=2 is neither"):
        cate.effect(rows, T1=2)
    tester = DRTester(
        model_regression=LinearRegression(), model_propensity=LogisticRegression(), cate=cate
    )
    other = datasets.backdoor(seed=1).data.query("abs(W1) < 3")
    arrays = [v for d in (other, example.data) for v in (d[["W1"]].to_numpy(), d.X, d.Y)]
    found = tester.fit_nuisance(*arrays).evaluate_all(arrays[0], arrays[3], n_bootstrap=50)
    assert found.summary().blp_pval.item() < 0.01


def test_the_next_release_of_dowhy():
    data = plain().assign(V=lambda d: 1 * (d.W > 0) ^ (d.index % 3 == 0))
    model = CausalModel(data, ["X", "V"], "Y", graph=PLAIN + "; W -> V -> Y")
    result = model.estimate_effect(method_name="dmlid", significance_level=0.2)
    assert result.get_confidence_intervals() == pytest.approx(result.get_confidence_intervals(0.8))
    estimand, shuffled = copy.deepcopy(result.target_estimand), data.sample(frac=1, random_state=0)
    data = data.assign(placebo_X=shuffled.X.array, placebo_V=shuffled.V.array, sham=data.X)
    estimand.treatment_variable = ["placebo_X", "placebo_V"]
    assert (
        abs(result.estimator.get_new_estimator_object(estimand).fit(data).estimate_effect().value)
        < 0.4
    )
    for role in ("treatment_variable", "outcome_variable"):
        setattr(renamed := copy.deepcopy(result.target_estimand), role, ["sham"])
        with pytest.raises(ValueError, match=r"renamed the \w+ to sham"):
            result.estimator.get_new_estimator_object(renamed).fit(data)


def test_contrasts():
    rng, data = np.random.default_rng(0), plain(3000)
    chances = softmax(np.outer(data.W, [0, 0.3, 0.6, -0.3]), axis=1).cumsum(axis=1)
    arm = (rng.random((3000, 1)) > chances).sum(axis=1)
    noise = data.W.to_numpy() + rng.standard_normal((2, 3000))
    data = data.assign(X=np.array(list("abcd"))[arm], Y=arm + noise[0], Z=noise[1])
    result = estimate(
        data, PLAIN + "; {W X} -> Z", outcome=["Y", "Z"], control_value="b", treatment_value="c"
    )
    each, together = result.contrasts(), result.contrasts(simultaneous=True)
    assert list(each.index) == [(x, y) for x in "acd" for y in "YZ"]
    assert (abs(together.effect - [-1, 0, 1, 0, 2, 0]) < 3 * each.std_error).all()
    widening = (together.ci_upper - together.effect) / each.std_error
    assert widening.between(2.5, 2.64).all()  # Bonferroni's is 2.64
    assert (together.p_value >= each.p_value).all()
    assert ((together.p_value < 0.05) == (together.ci_lower * together.ci_upper > 0)).all()


def test_balance_and_readable_labels():
    data = plain(2000).eval("X = 1.0 * X").assign(G=lambda d: np.where(d.index % 3, "$a$", "b"))
    result = estimate(data.assign(W=(40 + 8 * data.W).round()), PLAIN + "; G -> Y")
    balance = result.diagnostics.balance
    assert list(balance.index) == ["G='b'", "W"]
    expected = np.diff(data.groupby("X").W.mean())[0] / data.W.std()
    assert balance.before["W"] == pytest.approx(expected, abs=0.01)
    assert balance.after.abs().max() < 0.05
    assert "X=1 against X=0" in str(result)
    table = pickle.loads(pickle.dumps(result.conditional_effects("W", 2)))
    assert " to 40 " in str(table)
    assert 40 in table.index[0]
    assert isinstance(table.index[0], pd.Interval)
    assert result.diagnostics.plot().axes[0].get_title("left") == "Covariate balance"
    pyplot.close("all")
