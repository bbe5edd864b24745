"""What is printed is what runs, and every reading comes from the one result."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import PLAIN, ROOT, estimate, model_of, plain
from matplotlib import pyplot
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from test_policies import CASES

import dowhy_dmlid
from dowhy_dmlid import Shift, datasets
from dowhy_dmlid.adapter import pickling
from dowhy_dmlid.learners.auto import AutoLearner

pytestmark = pytest.mark.filterwarnings("ignore:Poor overlap")
USERS = {"model_regression": LinearRegression(), "model_propensity": LogisticRegression()}


@pytest.fixture
def fits(monkeypatch):
    """Every call of a learner."""
    made = []

    def watch(kind, name):
        stock = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *a, **k: made.append(name) or stock(*a, **k))

    for watched in (
        (AutoLearner, "regress"),
        (AutoLearner, "classify"),
        (LinearRegression, "fit"),
        (LogisticRegression, "fit"),
    ):
        watch(*watched)
    return made


QUESTIONS = {
    "back-door": (datasets.backdoor(600), {}),
    "att": (datasets.backdoor(600), {"target_units": "att"}),
    "overlap": (datasets.backdoor(600), {"target_units": "overlap"}),
    "target": (datasets.backdoor(600), {"target_units": datasets.backdoor(200, 1).data[["W1"]]}),
    "front-door": (datasets.frontdoor(continuous=True), {}),
    "napkin": (datasets.napkin(continuous=True), {}),
    "counts": (datasets.napkin(), {}),
    "plan": (datasets.plan(continuous=True), {}),
    "short shift": (datasets.dose(600), {"treatment_value": Shift(0.05)}),
    **{k: (v[0], {"control_value": v[1], "treatment_value": v[2]}) for k, v in CASES.items()},
}


@pytest.mark.parametrize("learners", [{}, USERS], ids=["auto", "users"])
@pytest.mark.parametrize("name", QUESTIONS)
def test_the_plan_counts_the_fits_and_readings_make_none(name, learners, fits):
    example, question = QUESTIONS[name]
    params = learners | {"cv": 2, "mc_iters": 2}
    result = model_of(example).estimate_effect(None, "dmlid", method_params=params, **question)
    assert len(fits) == result.plan.n_fits > 0
    assert f"Fits for one contrast: {len(fits)} (" in str(result.plan)
    if not question:
        assert dowhy_dmlid.plan(model_of(example), params).n_fits == len(fits)
    fits.clear()
    twin = result if name == "rule" else pickle.loads(pickle.dumps(result))  # it has a lambda
    assert (str(twin), str(twin.diagnostics)) == (str(result), str(result.diagnostics))
    pyplot.close(twin.plot())
    for table in (twin.influence, twin.weights, twin.predictions):
        assert table.index.equals(example.data.index)
        assert np.isfinite(table).all(axis=None)
    np.testing.assert_allclose(twin.weights.mean(), 1, atol=0.25)
    assert json.loads(json.dumps(twin.to_dict(), allow_nan=False)) == result.to_dict()
    if name in ("back-door", "att", "dose", "shift"):
        assert twin.sensitivity().bounds[0] < twin.value
    assert not fits


@pytest.mark.parametrize("learners", [{}, USERS], ids=["auto", "users"])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_a_new_modifier_reuses_folds_and_models(is_discrete, learners, fits):
    """V only follows W, so no model changes. Q causes X, so only the propensity does."""
    rng, data = np.random.default_rng(1), plain(2000)
    data = data.assign(W=data.W > 0, Y=data.Y > 1) if is_discrete else data
    data = data.assign(V=data.W + rng.random(2000), Q=rng.integers(2, size=2000))
    graph = PLAIN + "; W -> V; Q -> X"
    result = estimate(data, graph, params=learners)
    fits.clear()
    groups = result.conditional_effects("V", 4)
    assert not fits
    assert groups.effect.mean() == pytest.approx(result.value, rel=1e-9)
    result.conditional_effects("Q")
    assert len(fits) == len(result.plan.samples[0].folds)
    shuffled = estimate(data.sample(frac=1, random_state=0), graph, params=learners)
    pd.testing.assert_frame_equal(shuffled.conditional_effects("V", 4), groups)


@pytest.mark.parametrize(
    "example", [datasets.backdoor(), datasets.napkin()], ids=["rows", "counts"]
)
def test_the_influence_gives_the_standard_error(example):
    data = example.data.sample(frac=1, random_state=0)
    result = estimate(data, example.graph)
    influence = result.influence["Y"]
    assert influence.mean() == pytest.approx(0, abs=1e-12)
    assert influence.std(ddof=0) / np.sqrt(len(data)) == pytest.approx(result.get_standard_error())
    assert result.weights["X=1"][data.X == 0].mean() == pytest.approx(0, abs=1e-12)


def test_weights_and_predictions_rebuild_the_estimate():
    data = plain(4000).rename(index=lambda k: f"unit {k}")
    result = estimate(data)
    weights, predictions = result.weights, result.predictions
    assert list(predictions) == ["P(X | W)", "E[Y | W, X]"]
    assert np.abs(predictions["P(X | W)"] - expit(data.W)).mean() < 0.02
    assert np.abs(weights["X=1"] - data.X / predictions["P(X | W)"]).mean() < 0.1
    correction = (weights["X=1"] - weights["X=0"]) * (data.Y - predictions["E[Y | W, X]"])
    assert correction.mean() == pytest.approx(result.diagnostics.correction.correction.item())
    record = result.to_dict()
    assert record["results"]["effects"][0]["effect"] == result.value
    assert len(json.dumps(record)) < 2000


def test_a_pickle_from_another_version_says_so(monkeypatch):
    result = estimate(plain())
    stored = [pickle.dumps(thing) for thing in (result, result.target_estimand)]
    monkeypatch.setattr(pickling, "__version__", "9.9")
    for data in stored:
        with pytest.raises(ValueError, match=f"written by dowhy_dmlid {dowhy_dmlid.__version__}"):
            pickle.loads(data)
    unversioned = b"\x80\x02cdowhy_dmlid.adapter.estimate\nDMLIDEstimate\n)\x81cgone\nGone\nb."
    with pytest.raises(ValueError, match=r"written by dowhy_dmlid 0\.1\.0"):
        pickle.loads(unversioned)


def test_a_type_checker_knows_the_options(tmp_path):
    lines = ["from dowhy_dmlid import DMLIDEstimand, DMLIDEstimator", "estimand: DMLIDEstimand"]
    lines += ["DMLIDEstimator(estimand, cv=3)", "DMLIDEstimator(estimand, cvv=3)"]
    options = ["--no-site-packages", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", "--config-file=", "--ignore-missing-imports", *options]
    found = subprocess.run(
        [*command, "-c", "\n".join(lines)], cwd=ROOT, capture_output=True, text=True
    )
    assert ':4: error: Unexpected keyword argument "cvv"' in found.stdout
    assert "Found 1 error" in found.stdout


def test_a_long_table_of_discrete_causes_collapses_and_keeps_its_answer():
    rng = np.random.default_rng(0)
    w, v = rng.integers(3, size=(2, 300_000))
    x = 1 * (rng.random(len(w)) < 0.3 + 0.2 * w)
    data = pd.DataFrame(
        {"W": w, "V": v, "X": x, "Y": 1000 * w + x * v + rng.lognormal(size=len(w))}
    )
    result = estimate(data, PLAIN + "; W -> V")
    assert len(result.plan.samples[0]) < len(data) / 10

    chance = data.groupby("W").X.transform("mean")
    means = [data.Y.where(x == arm).groupby(w).transform("mean") for arm in (0, 1)]
    scores = (
        means[1] - means[0] + (x / chance - (1 - x) / (1 - chance)) * (data.Y - np.choose(x, means))
    )
    assert result.value == pytest.approx(scores.mean(), abs=0.02 * scores.sem())
    assert result.get_standard_error() == pytest.approx(scores.sem(), rel=0.002)
    assert np.corrcoef(result.influence.Y, scores)[0, 1] > 0.999
    np.testing.assert_allclose(result.conditional_effects("V").effect, [0, 1, 2], atol=0.05)
