"""Which route the plan takes, and when it refuses."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from exact import identified_problems
from helpers import assert_near, assert_same, estimate, model_of
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression

import dowhy_dmlid
from dowhy_dmlid import NotEstimableError, OverlapWarning, datasets
from dowhy_dmlid.analysis.verma import verma_test
from dowhy_dmlid.estimation import chain_rule, scoring, traces
from dowhy_dmlid.estimation.quantities import Quantity, TermCell
from dowhy_dmlid.planning.plan import Goal
from dowhy_dmlid.planning.routes import choose_plan
from dowhy_dmlid.planning.variables import Kind, VariableType

FRONTDOOR, NAPKIN = datasets.frontdoor().graph, datasets.napkin().graph


class Counted(LinearRegression):
    fits = 0

    def fit(self, X, y, sample_weight=None):
        Counted.fits += 1
        return super().fit(X, y, sample_weight)


class NeverFitted(BaseEstimator):
    def fit(self, X, y):
        raise AssertionError("fitted")

    predict = fit


def plan_of(data, graph, **params):
    params |= {"model_regression": NeverFitted(), "model_propensity": NeverFitted()}
    return dowhy_dmlid.plan(CausalModel(data, "X", "Y", graph=graph), params)


def test_the_plan_prints_before_any_fit():
    text = str(plan_of(datasets.frontdoor(continuous=True).data, FRONTDOOR))
    for line in (
        "Route 'split'",
        "model_propensity: P(X | M)",
        "model_regression: E[Y | X, M]",
        "Fits for one contrast: 15",
    ):
        assert line in text


def test_column_types_choose_the_route():
    data = datasets.frontdoor().data
    ages = data.assign(M=30 + data.M * 5 + np.arange(2000) % 30)
    assert plan_of(data.astype(float), FRONTDOOR).route == "formula"
    assert plan_of(ages, FRONTDOOR).route == "split"
    assert plan_of(ages, FRONTDOOR, variable_types={"M": "discrete"}).route == "formula"
    assert plan_of(data, FRONTDOOR, variable_types={"M": "continuous"}).route == "split"


def test_a_count_is_enumerated_as_a_last_resort():
    example = datasets.napkin(20_000)
    data = example.data.assign(R=example.data.R * 6 + np.arange(20_000) % 6)
    result = estimate(data, NAPKIN)
    assert "R (countable)" in str(result.plan)
    assert_near(result, example.true_effect, 0.02)


def test_context_and_projection():
    def equations(world):
        left, right, c = world.noise(), world.noise(), world.observe("C", world.noise())
        w = world.observe("W", left + right + 0.5 * c + 0.5 * world.noise())
        r = world.observe("R", world.coin(1.5 * np.tanh(w) + 0.3 * c))
        x = world.observe("X", world.coin(2 * r - 1 + 0.5 * left + 0.5 * c))
        m = world.observe("M", x * (1 + 0.5 * c) + right + 0.5 * world.noise())
        world.observe("Y", m + c + c**2 + 0.5 * world.noise())

    graph = "W -> R -> X -> M -> Y; W <-> X; W <-> M; C -> {W R X M Y}"
    example = datasets.simulate(equations, graph, 4000, 0)
    result = estimate(example.data, graph)
    assert "Context, averaged over the rows: C" in str(result.plan)
    assert "Projected out: M" in str(result.plan)
    assert_near(result, example.true_effect, 0.08)


def test_a_variable_that_must_be_discrete_is_named():
    """The law of M given X is a ratio, and Y is confounded with X, so M is run through."""
    data = datasets.napkin().data.assign(M=np.random.default_rng(0).random(2000))
    with pytest.raises(NotEstimableError, match="values of M, which would have to be discrete"):
        plan_of(data, "W -> R -> X -> M -> Y; W <-> X; W <-> M; R <-> Y")


def test_too_many_cells():
    names = [f"R{k}" for k in range(30)]
    bits = pd.DataFrame(np.random.default_rng(0).integers(2, size=(2000, 30)), columns=names)
    graph = f"W -> {{{' '.join(names)}}} -> X -> Y; W <-> X; W <-> Y"
    with pytest.raises(NotEstimableError, match=r"R0 \(2 levels\).*limits are 4,096"):
        plan_of(datasets.napkin().data.join(bits), graph)


def test_nearly_every_continuous_query_has_a_plan():
    cases = identified_problems(1000, 4, n_treatments=1, n_outcomes=1)
    planned = 0
    for case in cases:
        types = dict.fromkeys(case.nodes, VariableType(Kind.CONTINUOUS, 0))
        types[case.treatments[0]] = VariableType(Kind.DISCRETE, 2)
        try:
            choose_plan(case.query, Goal(case.treatments, case.outcomes), types.get, 2000)
            planned += 1
        except NotEstimableError:
            pass
    assert planned >= 990


def test_fits_grow_with_the_stages_not_with_the_regimes():
    rng = np.random.default_rng(0)
    columns, x = {}, rng.integers(2, size=3000)
    for k in range(10):
        columns[f"Z{k}"] = rng.standard_normal(3000)
        columns[f"X{k}"] = x = x ^ (rng.random(3000) < 0.1)
    data = pd.DataFrame(columns).assign(Y=rng.standard_normal(3000))
    graph = nx.complete_graph(list(data), nx.DiGraph)
    graph.remove_edges_from([(b, a) for k, a in enumerate(data) for b in list(data)[k + 1 :]])
    Counted.fits = 0
    result = estimate(
        data, graph, [f"X{k}" for k in range(10)], params={"model_regression": Counted(), "cv": 2}
    )
    assert len(result.plan.jobs) == 29
    assert Counted.fits == result.plan.n_fits - 2 * 10  # the propensities are not counted here


def test_mediator_ratios_are_bounded_and_counted():
    example = datasets.frontdoor(continuous=True)
    with pytest.warns(OverlapWarning, match="given M: weights bounded"):
        result = estimate(example.data.assign(M=example.data.M + 4 * example.data.X), FRONTDOOR)
    assert abs(result.value) < 10


def test_denominators_are_bounded_and_counted():
    data = datasets.napkin(4000).data.assign(C=np.random.default_rng(9).standard_normal(4000))
    data.loc[data.C > 1, "X"] = 0
    with pytest.warns(OverlapWarning, match="denominator for X=1: weights bounded"):
        result = estimate(data, NAPKIN + "; C -> X; C -> Y")
    assert abs(result.value) < 1


def test_scoring_a_few_rows_at_a_time_changes_nothing(monkeypatch):
    model = model_of(datasets.napkin(continuous=True))
    whole = model.estimate_effect(method_name="dmlid")
    for module in (chain_rule, traces):
        monkeypatch.setattr(module, "_MOST_VALUES_AT_ONCE", 500)
    monkeypatch.setattr(scoring, "_MOST_VALUES_KEPT", 0)
    monkeypatch.setattr(scoring, "_FEW_TERMS", 0)
    pieces = model.estimate_effect(method_name="dmlid")
    pd.testing.assert_frame_equal(pieces.means, whole.means, atol=1e-12)


def _napkin_with_context(n=1500):
    rng = np.random.default_rng(0)
    c, left, right = rng.standard_normal((3, n))
    w = left + right + rng.standard_normal(n)
    r = 1 * (0.5 * w + 0.5 * c + rng.logistic(size=n) > 0)
    x = 1 * (2 * r - 1 + 0.5 * (left + c) + rng.logistic(size=n) > 0)
    data = pd.DataFrame({"C": c, "W": w, "R": r, "X": x, "Y": x + c + right + rng.normal(size=n)})
    return data, "W -> R -> X -> Y; W <-> {X Y}; C -> {W R X Y}"


def test_one_regression_serves_both_levels_of_a_binary_variable(monkeypatch):
    """Least squares on one minus a target is one minus the fit, so nothing may change."""
    params = {"model_regression": LinearRegression(), "route": "context"}
    shared = estimate(*_napkin_with_context(), params=params)
    monkeypatch.setattr(TermCell, "complement", lambda *_: None)
    apart = estimate(*_napkin_with_context(), params=params)
    assert_same(shared, apart)
    assert shared.plan.fits_per_fold == apart.plan.fits_per_fold - 2


def test_the_verma_test_scores_only_the_cells_of_each_level(monkeypatch):
    result = estimate(*_napkin_with_context()).estimator.effect.result
    scored, fill = [], traces._fill
    monkeypatch.setattr(traces, "_fill", lambda *given: scored.append(fill(*given)))
    few, n_few = verma_test(result), len(scored)
    monkeypatch.setattr(Quantity, "is_read", np.ones(4, bool))
    every = verma_test(result)
    assert len(scored) - n_few == 2 * n_few == 16
    assert few.statistic == pytest.approx(every.statistic, rel=1e-9)
    assert few.effects == pytest.approx(every.effects, rel=1e-9)
