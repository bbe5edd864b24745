"""Missing values: exact on whole distributions, and near the truth on samples."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from causaldata import nhefs
from dowhy import CausalModel
from exact import Model, identified_problems, ratio_problems
from helpers import assert_holds, assert_near, assert_same, estimate, plain
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import dowhy_dmlid
from dowhy_dmlid import NotEstimableError, Rule, Shift, datasets
from dowhy_dmlid.analysis.incomplete import IncompleteStudy
from dowhy_dmlid.learners.auto import AutoLearner
from dowhy_dmlid.missing.completion import Teachers

AT_RANDOM = {"missing": "at_random"}


def punched(data, columns, by, seed=0, strength=1.2, level=-1.0):
    rng, score = np.random.default_rng(seed), (data[by] - data[by].mean()) / data[by].std()
    chance = expit(level + strength * score)
    return data.assign(**{v: data[v].mask(rng.random(len(data)) < chance) for v in columns})


def exact_holes(model, rng, is_dropout):
    """Counts of two columns with holes, which depend on all that is recorded before them."""
    frame = model.counts()
    holed = list(rng.choice(model.nodes, 2, replace=False))
    known, present = [v for v in model.nodes if v not in holed], None
    for node in holed:
        present = frame[holed[0]].notna()
        score = frame[known].fillna(0).to_numpy() @ rng.normal(0, 0.5, len(known))
        chance = expit(np.clip(score - 1, -2, 1))
        chance = np.where(present | (not is_dropout), chance, 1.0)
        lost = frame.assign(n=np.round(frame.n * chance), **{node: np.nan})
        frame = pd.concat([frame.assign(n=frame.n - lost.n), lost], ignore_index=True)
        known += [node] * is_dropout
    return frame


class Blind(AutoLearner):
    def classify(self, task, n_classes):
        shares = super().classify(task.only([]), n_classes)
        return lambda columns, level: shares([], level)


def small_problems():
    found = [*identified_problems(12, n_outcomes=1, sizes=(4, 7)), *ratio_problems(30)]
    return [p for p in found if len(p.nodes) < 7 and len(p.outcomes) == 1][:20]


@pytest.mark.parametrize("wrong", [None, "chance", "law"])
@pytest.mark.parametrize("is_dropout", [False, True])
def test_exact_if_either_model_is_right(wrong, is_dropout, monkeypatch):
    if wrong:
        monkeypatch.setattr(IncompleteStudy, "teachers", replace(Teachers(), **{wrong: Blind()}))
    naive_errors = []
    for seed, problem in enumerate(small_problems()):
        model = Model(problem, seed)
        frame, (control, treated) = (
            exact_holes(model, np.random.default_rng(seed), is_dropout),
            model.regimes(),
        )
        given = problem.dag, list(problem.treatments), problem.outcomes[0]
        values = {"control_value": control, "treatment_value": treated}
        counted = {"fit_params": {"freq_weight": "n"}}
        truth = model.mean(treated) - model.mean(control)
        found = estimate(frame, *given, params=counted | AT_RANDOM, **values)
        assert found.value == pytest.approx(truth, abs=1e-5), problem
        naive = estimate(frame.dropna(), *given, params=counted, **values)
        naive_errors.append(abs(naive.value - truth))
    assert max(naive_errors) > 0.005


@pytest.mark.parametrize(
    ("make", "columns", "by"),
    [
        (datasets.backdoor, ["Y"], "W1"),
        (datasets.backdoor, ["X"], "Y"),
        (datasets.backdoor, ["W1"], "Y"),
        (datasets.backdoor, ["W1", "W2", "W3"], "Y"),
        (datasets.frontdoor, ["M"], "Y"),
        (datasets.napkin, ["W"], "Y"),
        (datasets.two_stage, ["Z"], "Y"),
    ],
)
def test_holes_in_each_role(make, columns, by):
    example = make(n=8000)
    data = punched(example.data, columns, by, level=-0.5 - len(columns) / 2, strength=1.0)
    found = estimate(data, example.graph, example.treatment, params=AT_RANDOM)
    assert_near(found, example.true_effect, 0.1)
    assert f"{data.isna().any(axis=1).sum():,} rows have holes" in str(found)
    assert "recorded" in str(found.plan) and "missing values" in found.diagnostics.overlap.index
    assert found.influence.index.equals(data.index)
    spread = found.influence.iloc[:, 0].std() / np.sqrt(len(data))
    assert spread == pytest.approx(found.get_standard_error(), rel=0.25)


def test_complete_cases_would_be_wrong():
    data = punched(plain(8000), ["W"], "Y", strength=2)
    assert_near(estimate(data, params=AT_RANDOM), 2, 0.07)
    assert estimate(data.dropna()).get_confidence_intervals()[1] < 2


def test_dropout_is_sequential():
    example, rng = datasets.two_stage(8000), np.random.default_rng(0)
    data = example.data.copy()
    data.loc[rng.random(8000) < expit(data.C - 1.5), ["Z", "X2", "Y"]] = np.nan
    data.loc[rng.random(8000) < expit(data.Z.fillna(0) - 2), "Y"] = np.nan
    found = estimate(data, example.graph, example.treatment, params=AT_RANDOM)
    assert_near(found, example.true_effect, 0.1)
    assert "P(Y recorded | C, X1, Z, X2)" in str(found.plan)


def test_without_the_option_the_error_gives_the_assumptions():
    with pytest.raises(ValueError, match=r"'W' \(1 rows\).*at_random.*as_value") as error:
        estimate(plain().assign(W=lambda d: d.W.mask(d.index == 3)))
    assert "drop" not in str(error.value) and "mpute" not in str(error.value)


@pytest.mark.parametrize("missing", ["at_random", "as_value", {"W": "as_value"}])
def test_a_whole_table_is_unmoved_by_the_option(missing):
    assert_same(estimate(plain()), estimate(plain(), params={"missing": missing}), 0)


def test_the_order_of_rows_does_not_matter():
    data = punched(plain(), ["W"], "Y")
    assert_same(
        *(estimate(d, params=AT_RANDOM) for d in (data, data.sample(frac=1, random_state=0)))
    )


@pytest.mark.parametrize("as_label", [False, True])
def test_holes_as_values(as_label):
    """Those with no record are treated less, and do worse."""
    rng, n = np.random.default_rng(0), 5000
    w, unseen = rng.integers(3, size=n) if as_label else rng.normal(size=n), rng.random(n) < 0.3
    x = rng.random(n) < expit(np.where(unseen, -1.5, w))
    data = pd.DataFrame({"W": np.where(unseen, np.nan, w), "X": x * 1})
    data["Y"] = 2 * x + w - 3 * unseen + rng.normal(size=n)
    found = estimate(data, params={"missing": "as_value"})
    assert_near(found, 2, 0.06)
    assert found.conditional_effects("W").index[-1] == "(missing)"
    assert "count as values" in str(found)
    data = punched(data, ["Y"], "X")
    with pytest.raises(NotEstimableError, match="'Y': 'at_random'"):
        estimate(data, params={"missing": "as_value"})
    assert_near(estimate(data, params={"missing": {"W": "as_value", "Y": "at_random"}}), 2, 0.09)


def test_too_few_complete_rows_and_no_whole_column():
    data = plain()
    with pytest.raises(NotEstimableError, match="Only 20 of 1,000 rows are complete"):
        estimate(data.assign(W=data.W[:20]), params=AT_RANDOM)
    data.loc[:200] = np.nan
    assert "No column is whole" in str(estimate(data, params=AT_RANDOM))


def test_a_region_that_is_never_recorded_widens_the_interval():
    data = plain(4000)
    data["Y"] += 4 * data.X * (data.W > 0.7)
    truth = 2 + 4 * 0.242
    with pytest.warns(dowhy_dmlid.OverlapWarning, match="W ≥ 0.*Y recorded"):
        assert_holds(estimate(data.assign(Y=data.Y.mask(data.W > 0.7)), params=AT_RANDOM), truth)


def test_populations_rules_and_readings():
    example = datasets.backdoor(6000)
    data, graph = punched(example.data, ["W1"], "Y", strength=0.8), example.graph
    gains = 1 + 0.5 * example.data.W1
    for units, truth in (
        ("att", gains[data.X == 1].mean()),
        (lambda rows: rows.W1 > 0, gains[example.data.W1 > 0].mean()),
        (example.data[["W1"]][example.data.W1.abs() < 1] + 0.5, 1.25),
    ):
        assert_near(estimate(data, graph, params=AT_RANDOM, target_units=units), truth, 0.08)
    rule = Rule(lambda rows: rows.W1 > 0, "W1")
    found = estimate(data, graph, params=AT_RANDOM, treatment_value=rule)
    assert_near(found, (gains * (example.data.W1 > 0)).mean(), 0.06)
    found = estimate(data, graph, params=AT_RANDOM | {"mc_iters": 2})
    slope = found.cate("W1").summary().loc["W1"]
    assert slope.ci_lower < 0.5 < slope.ci_upper < 0.7
    assert found.conditional_effects("W1", 2).effect.diff().iloc[1] == pytest.approx(0.8, abs=0.25)
    assert np.diff(found.cate("W1", "auto").effect([-1, 1])) == pytest.approx(1, abs=0.35)
    assert found.weights.mean().to_numpy() == pytest.approx(1, abs=0.1)
    assert 0.1 < found.sensitivity().robustness_value < 0.7


def test_shifts_doses_learners_and_groups():
    example = datasets.dose(4000)
    data = punched(example.data, ["X"], "Y", strength=0.7).assign(site=np.arange(4000) // 8)
    natural = example.intervene({}).Y.mean()
    found = estimate(data, example.graph, params=AT_RANDOM, treatment_value=Shift(0.5))
    assert_near(found, example.intervene({"X": Shift(0.5)}).Y.mean() - natural, 0.04)
    options = AT_RANDOM | {"fit_params": {"groups": "site"}}
    assert_near(estimate(data, example.graph, params=options), example.true_effect, 0.25)
    learners = {"model_regression": LinearRegression(), "model_propensity": LogisticRegression()}
    assert_near(estimate(punched(plain(4000), ["W"], "Y"), params=AT_RANDOM | learners), 2, 0.08)


def test_a_modifier_with_many_holes_is_filled_when_asked_for():
    data = plain(4000).assign(V=lambda d: np.where(d.index % 2, np.nan, d.W > 0))
    found = estimate(data, "W -> {X Y V}; X -> Y", params=AT_RANDOM)
    assert_same(found, estimate(data))
    assert found.conditional_effects("V").effect.to_numpy() == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("column", ["W", "X", "Y"])
def test_refuters_and_the_bootstrap(column):
    data = punched(plain(600), [column], "Y" if column != "Y" else "W", strength=0.5)
    model = CausalModel(data, "X", "Y", graph="W -> {X Y}; X -> Y")
    found = model.estimate_effect(method_name="dmlid", method_params=AT_RANDOM)
    for name, expected in (
        ("placebo_treatment_refuter", 0),
        ("random_common_cause", found.value),
        ("data_subset_refuter", found.value),
        ("bootstrap_refuter", found.value),
        ("dummy_outcome_refuter", 0),
    ):
        refuted = model.refute_estimate(None, found, name, num_simulations=3, random_state=0)
        assert np.ravel(refuted)[0].new_effect == pytest.approx(expected, abs=0.45)
    ratio = found.get_standard_error("bootstrap", num_simulations=15) / found.get_standard_error()
    assert 0.5 < ratio < 2


def test_nhefs_as_it_comes():
    """Hernán and Robins, with censoring weights: 3.5 kg, from 2.5 to 4.5."""
    names = "sex race age education smokeintensity smokeyrs exercise active wt71"
    model = CausalModel(nhefs.load_pandas().data, "qsmk", "wt82_71", common_causes=names.split())
    assert "wt82_71 recorded" in str(dowhy_dmlid.plan(model, AT_RANDOM))
    found = model.estimate_effect(method_name="dmlid", method_params=AT_RANDOM)
    assert found.get_confidence_intervals() == pytest.approx((2.5, 4.5), abs=0.3)
