"""Long tables, and events that end follow-up."""

import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from helpers import assert_near, assert_same
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from dowhy_dmlid import NotEstimableError, Rule, longitudinal, plan


def visits(n=3000, periods=3, do=None, event=True, dropout=True):
    rng, rows = np.random.default_rng(0), []
    age, marker, took, present = rng.standard_normal(n), 0, 0, np.ones(n, bool)
    for period in range(periods):
        marker = 0.5 * marker - 0.7 * took + 0.4 * age + rng.standard_normal(n)
        took = 1 * (rng.random(n) < expit(np.tanh(marker) + took - 0.5))
        took = took if do is None else np.full(n, 1 * do(marker, period))
        risk = marker - took - 2 + rng.logistic(size=n)
        columns = {"age": age, "L": marker, "A": took, "Y": 1 * (risk > 0) if event else risk}
        rows.append(pd.DataFrame({"id": np.arange(n), "t": period, **columns})[present])
        leaves = rng.random(n) < expit(marker - 2.5) * (dropout and do is None)
        present &= ~leaves & ~(event & (risk > 0))
    return pd.concat(rows, ignore_index=True)


def model_of(table, event=True):
    return longitudinal(table, "id", "t", "A", "Y", ["age"], ["L"], event)


def dmlid(model, params=None, **arguments):
    return model.estimate_effect(method_name="dmlid", method_params=params, **arguments)


def risk(do):
    return visits(200_000, do=do).Y.sum() / 200_000


NEVER = risk(lambda *_: 0)


@pytest.mark.parametrize(
    ("value", "do"),
    [
        (1, lambda *_: 1),
        ([0, 1, 1], lambda _, period: period > 0),
        (Rule(lambda rows: rows["L"] > 0, "L"), lambda marker, _: marker > 0),
    ],
)
def test_regimes_with_deaths_and_dropout(value, do):
    result = dmlid(model_of(visits(5000)), treatment_value=value)
    assert_near(result, risk(do) - NEVER, 0.035)
    assert "missing at random" in str(result)


def test_an_outcome_that_recurs():
    ends = [visits(200_000, do=lambda *_, a=a: a, event=False).query("t == 2").Y for a in (0, 1)]
    assert_near(dmlid(model_of(visits(event=False), False)), ends[1].mean() - ends[0].mean(), 0.25)


def test_users_learners_weights_and_subgroups():
    table = visits(4000, dropout=False).eval("w = 1 + id % 3")
    params = {"model_regression": LinearRegression(), "model_propensity": LogisticRegression()}
    result = dmlid(model_of(table), params | {"fit_params": {"sample_weight": "w"}})
    assert_near(result, risk(lambda *_: 1) - NEVER, 0.04)
    assert len(result.conditional_effects("age", 2)) == 2


def test_a_wide_table_with_an_absorbing_node_is_exact():
    """Whatever stands after the event is never read."""
    rows, truth = [], {0: 0, 1: 0}
    for a1, d, m, a2, y in np.ndindex(2, 2, 2, 2, 2):
        chances = 0.4, 0.3 - 0.1 * a1, 0.3 + 0.4 * a1, 0.2 + 0.6 * m, 0.2 + 0.5 * m - 0.1 * a2
        each = [p if v else 1 - p for v, p in zip((a1, d, m, a2, y), chances, strict=True)]
        rows.append((a1, d, *((None, 7, 0) if d else (m, a2, y)), round(1e14 * np.prod(each))))
        truth[a1] += (a1 == a2) * max(d, y) * np.prod(each) / each[0] / each[3]
    data = pd.DataFrame(rows, columns=["A1", "D", "M", "A2", "Y", "n"])
    graph = "D [absorbing]; A1 -> {D M}; M -> {A2 Y}; A2 -> Y"
    model = CausalModel(data, ["A1", "A2"], "Y", graph=graph)
    result = dmlid(model, {"fit_params": {"freq_weight": "n"}})
    assert result.value == pytest.approx(truth[1] - truth[0], abs=1e-6)
    with pytest.raises(NotEstimableError, match="must be 0 or 1"):
        dmlid(CausalModel(data.assign(Y=data.index), ["A1", "A2"], "Y", graph=graph))


def test_options_take_the_long_tables_names():
    table = visits(dropout=False).assign(L=lambda t: t.L.mask(t.id % 9 == 0))
    assert "count as values" in " ".join(
        str(dmlid(model_of(table), {"missing": {"L": "as_value"}})).split()
    )

    table = visits().assign(L=lambda t: t.L.mask(t.id % 9 == 0))
    with pytest.raises(NotEstimableError, match="dropped out before 'L_1'"):
        dmlid(model_of(table), {"missing": {"L": "as_value"}})


def test_order_and_labels_do_not_matter():
    table = visits(600)
    other = table.sample(frac=1, random_state=0).assign(t="visit " + (table.t + 9).astype(str))
    assert_same(dmlid(model_of(other)), dmlid(model_of(table)))


def test_fits_grow_in_proportion_to_the_periods():
    fits = [plan(model_of(visits(1000, periods))).n_fits for periods in (2, 4, 6)]
    assert fits[2] - fits[1] == fits[1] - fits[0] > 0


@pytest.mark.parametrize("name", ["placebo_treatment_refuter", "dummy_outcome_refuter"])
def test_refuters(name):
    model = model_of(visits(2000, 2))
    result = dmlid(model)
    found = model.refute_estimate(None, result, name, num_simulations=3, random_state=0)
    assert abs(np.ravel(found)[0].new_effect) < 0.07 < abs(result.value) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: pd.concat([t, t[:1]]), "unit 0 has the period 0 twice"),
        (lambda t: t.query("t != 1 or id % 2"), "lacks the period 1"),
        (lambda t: t.assign(Y=1), "rows after its event"),
        (lambda t: t.assign(age=t.t), "changes within a unit"),
        (lambda t: t.assign(t=np.array(["pre", "mid", "post"])[t.t]), "order of the periods"),
        (lambda t: t.assign(t=np.array(["Q3 20", "Q4 20", "Q1 21"])[t.t]), "order of the periods"),
        (lambda t: t.drop(columns="L"), "'L' must name one column"),
        (lambda t: t.assign(L=t.L.mask(t.id % 9 == 0)), "Missing values"),
    ],
)
def test_bad_long_tables(change, message):
    with pytest.raises(ValueError, match=message):
        dmlid(model_of(change(visits(300))))
