"""Diagnostics and sensitivity."""

from dataclasses import replace
from functools import partial
from itertools import islice

import doubleml
import numpy as np
import pandas as pd
import pytest
from exact import Model, evaluate, identified_problems, problem, ratio_problems
from helpers import assert_near, estimate, model_of, plain
from scipy.special import expit
from scipy.stats import norm
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import KFold

from dowhy_dmlid import DMLIDIdentifier, NotEstimableError, Rule, Shift, datasets
from dowhy_dmlid.identification.robustness import CHANGES, DESTROYS, VALID, added_confounders

CLEAN = [datasets.backdoor, datasets.two_stage, datasets.dose] + [
    partial(make, continuous=continuous)
    for make in (datasets.frontdoor, datasets.napkin, datasets.plan)
    for continuous in (False, True)
]


@pytest.mark.parametrize("make", CLEAN)
def test_clean_models_raise_no_flag(make):
    for seed in range(2):
        result = model_of(make(seed=seed)).estimate_effect(method_name="dmlid")
        assert result.diagnostics.flags == {}
        assert "Warning" not in str(result)


@pytest.mark.filterwarnings("ignore:Poor overlap")
def test_poor_overlap():
    report = estimate(plain(2000, slope=6)).diagnostics
    assert "overlap" in report.flags
    assert report.overlap.clipped_rows.min() > 300 > report.overlap.effective_size.max()


def test_a_near_zero_denominator():
    example = datasets.napkin(5000)
    rare = example.data.assign(X=example.data.X * (np.arange(5000) % 40 == 0))
    report = estimate(rare, example.graph).diagnostics
    assert report.smallest_denominator == pytest.approx(rare.X.mean(), rel=0.3)
    assert "X=1" in report.flags["denominator"]


@pytest.mark.parametrize(
    ("option", "blind"),
    [("model_regression", DummyRegressor()), ("model_propensity", DummyClassifier())],
)
def test_a_blind_learner_is_flagged_only_where_there_is_signal(option, blind):
    result = estimate(plain(), params={option: blind})
    assert list(result.diagnostics.flags) == ["learner"]
    assert option in result.diagnostics.flags["learner"]
    assert "No better than a constant" in str(result)
    nothing = plain().assign(W=np.random.default_rng(5).standard_normal(1000))
    assert estimate(nothing, params={option: blind}).diagnostics.flags == {}


def test_one_dominating_row():
    data = plain().rename(index=lambda k: f"unit {k}")
    clean = estimate(data)
    data.loc["unit 7", "Y"] += 300
    result = estimate(data)
    top = result.diagnostics.influential_rows.iloc[0]
    assert "'unit 7'" in result.diagnostics.flags["influence"]
    assert top.name == "unit 7"
    assert top.influence == pytest.approx(result.value - clean.value, rel=0.3)


def test_losses_and_the_correction_are_the_true_ones():
    data = plain(8000)
    report = estimate(data).diagnostics
    chance = expit(data.W)
    np.testing.assert_allclose(
        report.nuisances.loss, [np.mean(chance * (1 - chance)), 1], rtol=0.04
    )
    blind = estimate(data, params={"model_regression": DummyRegressor()}).diagnostics.correction
    naive = data.groupby("X").Y.mean().diff()[1]
    np.testing.assert_allclose(blind.iloc[0, :2], [naive, 2 - naive], atol=0.1)


@pytest.mark.parametrize(("target_units", "score"), [("ate", "ATE"), ("att", "ATTE")])
def test_sensitivity_matches_doubleml(target_units, score):
    example, models = datasets.backdoor(1000), (Lasso(0.01), LogisticRegression())
    folds = list(KFold(4, shuffle=True, random_state=0).split(example.data))
    peer = doubleml.DoubleMLIRM(doubleml.DoubleMLData(example.data, "Y", "X"), *models, score=score)
    scenario = {"cf_y": 0.08, "cf_d": 0.05, "rho": 0.8, "null_hypothesis": 0.2}
    found = (
        peer.set_sample_splitting(folds).fit().sensitivity_analysis(**scenario).sensitivity_params
    )
    params = {"model_regression": models[0], "model_propensity": models[1], "cv": folds}
    params["min_propensity"] = 0.01
    result = estimate(example.data, example.graph, params=params, target_units=target_units)
    ours = result.sensitivity(**scenario)
    bounds, errors = (
        [found[key][side][0] for side in ("lower", "upper")] for key in ("theta", "se")
    )
    np.testing.assert_allclose(ours.bounds, bounds, rtol=1e-6)
    # DoubleML's scaled score is minus the influence function, so each bound has the other's error.
    margins = np.abs(np.subtract(ours.confidence_bounds, ours.bounds))
    np.testing.assert_allclose(margins, norm.ppf(0.95) * np.flip(errors), rtol=1e-6)
    assert ours.robustness_value == pytest.approx(found["rv"][0], abs=1e-5)
    share = ours.robustness_value_ci
    assert result.sensitivity(share, share, 0.8).confidence_bounds[0] == pytest.approx(0.2)


def test_each_bound_has_its_own_standard_error():
    """Skewed noise in one arm ties the effect to the residual variance, so the errors differ."""
    found = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.integers(2, size=(1000, 2)), columns=["W", "X"])
        report = estimate(data.assign(Y=data.X * rng.poisson(0.3, 1000))).sensitivity(0.3, 0.5)
        found.append([*report.bounds, *np.subtract(report.confidence_bounds, report.bounds)])
    spreads, errors = np.std(found, axis=0)[:2], np.abs(np.mean(found, axis=0)[2:]) / norm.ppf(0.95)
    assert spreads[1] > 2 * spreads[0]
    np.testing.assert_allclose(errors, spreads, rtol=0.15)


def test_the_bounds_of_a_shift_reach_the_truth_at_the_true_strength():
    """Here a confounder explains 1/3 of Y's residual, and half of the variance of X given W."""

    def equations(world):
        hidden, w = world.noise(), world.observe("W", world.noise())
        x = world.observe("X", w + hidden + world.noise())
        world.observe("Y", x + w + hidden + world.noise())

    result = model_of(datasets.simulate(equations, "W -> {X Y}; X -> Y", 8000, 0)).estimate_effect(
        method_name="dmlid", treatment_value=Shift(0.1)
    )
    assert_near(result, 0.15, 0.002)
    assert result.sensitivity(cf_y=1 / 3, cf_d=0.5).bounds[0] == pytest.approx(0.1, abs=0.005)


def test_a_constant_rule_is_as_sensitive_as_the_constant():
    ruled = estimate(plain(4000), treatment_value=Rule(lambda rows: 1, "W")).sensitivity()
    plain_value = estimate(plain(4000)).sensitivity().robustness_value
    assert ruled.robustness_value == pytest.approx(plain_value, abs=0.02)


def test_sensitivity_refusals():
    with pytest.raises(NotEstimableError, match=r"for adjustments.*added_confounders"):
        model_of(datasets.napkin()).estimate_effect(method_name="dmlid").sensitivity()
    with pytest.raises(ValueError, match="cf_d must be a share"):
        estimate(plain()).sensitivity(cf_d=1)


def test_added_confounders_of_the_front_door():
    estimand = DMLIDIdentifier().identify_effect("X -> M -> Y; X <-> Y; C -> X", "X", "Y")
    verdicts = estimand.added_confounders().set_index(["first", "second"]).verdict
    assert verdicts["X", "M"] == verdicts["M", "Y"] == DESTROYS
    assert (verdicts["C", "X"], verdicts["C", "M"]) == (VALID, CHANGES)
    assert "destroy identification: X <-> M, M <-> Y" in str(estimand)


def test_every_verdict_on_an_added_confounder_is_true():
    """The old formula is evaluated on an exact discrete model of the new graph."""
    seen = []
    cases = identified_problems(30, 5, n_outcomes=1, sizes=(4, 7))
    cases = [*cases, *identified_problems(30, 6, True, n_outcomes=1, sizes=(4, 7))]
    cases += [case for case in ratio_problems(40, 2) if len(case.outcomes) == 1][:12]
    for seed, case in enumerate(cases):
        for first, second, verdict in islice(added_confounders(case.query), 12):
            wider = replace(case, bidirected=case.bidirected | {(first, second)})
            assert wider.identified == (verdict != DESTROYS)
            if wider.identified:
                assert _holds(case.query.joint, Model(wider, seed)) == (verdict == VALID), seed
            seen.append(verdict)
    assert min(map(seen.count, (VALID, CHANGES, DESTROYS))) >= 30


def _holds(formula, model):
    try:
        values = evaluate(formula, model)
    except AssertionError:  # a free variable matters
        return False
    (outcome,) = model.problem.outcomes
    for do in model.regimes():
        where = [
            slice(None) if v == outcome else min(do.get(v, 0), size - 1)
            for v, size in zip(model.nodes, values.shape, strict=True)
        ]
        if np.abs(values[tuple(where)] - model.law([outcome], do)).max() > 1e-10:
            return False
    return True


@pytest.mark.parametrize(
    ("graph", "ways"),
    [
        ("U -> {X Y}; X -> Y", [("U",)]),
        ("U -> {X Y}; X -> V -> Y", [("U",), ("V",)]),
        ("{U V} -> {X Y}; X -> Y; T -> X", [("U", "V")]),
        ("X -> Y; U -> X", []),
    ],
)
def test_what_to_measure(graph, ways):
    estimand = DMLIDIdentifier().identify_effect(graph, "X", "Y", ["X", "Y"])
    assert sorted(estimand.identifying_measurements()) == ways
    assert ("Measuring U" in str(estimand)) == bool(ways)


def test_too_many_pairs_are_refused():
    case = problem(" ".join(f"W{k}-Y" for k in range(70)) + " X-Y")
    with pytest.raises(ValueError, match="limit for trying every pair of them is 60"):
        next(added_confounders(case.query))
