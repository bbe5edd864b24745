"""The paper's other estimators: regression, weighting and plug-in."""

import contextlib

import numpy as np
import pytest
from exact import Model, exact_study, run
from helpers import estimate, plain
from test_scores import ROUTES, Wrong, cases

from dowhy_dmlid import NotEstimableError, datasets


def errors(score, route="auto", learners=None):
    found = []
    for seed, case in enumerate(cases(8)):
        model = Model(case, seed)
        with contextlib.suppress(NotEstimableError):
            study = exact_study(model, route, learners, score=score)
            values = run(study, model.regimes()).influences[0].value
            truth = [model.mean(do, y) for do in model.regimes() for y in case.outcomes]
            found.append(np.abs(values - truth).max())
    assert len(found) >= 10
    return np.array(found)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("score", ["regression", "ipw", "plugin"])
def test_every_score_is_true_on_exact_laws(score, route):
    assert errors(score, route).max() < 1e-9


@pytest.mark.parametrize(
    ("score", "used", "unused"),
    [
        ("regression", "regression", "propensity"),
        ("plugin", "regression", "propensity"),
        ("ipw", "propensity", "regression"),
    ],
)
def test_each_rests_on_one_kind_of_model(score, used, unused):
    assert errors(score, "formula", {unused: Wrong(0.3)}).max() < 1e-9
    assert np.median(errors(score, "formula", {used: Wrong(0.3)})) > 1e-4


@pytest.mark.parametrize("score", ["regression", "ipw", "plugin"])
def test_only_the_bootstrap_gives_their_intervals(score):
    example = datasets.napkin(3000)
    result = estimate(example.data, example.graph, params={"score": score, "num_simulations": 40})
    assert list(result.means) == ["mean"]
    assert "only the bootstrap" in str(result)
    low, high = result.get_confidence_intervals()
    assert low < example.true_effect < high < low + 0.3
    assert (low, high) == result.get_confidence_intervals(method="bootstrap")


def test_what_they_cannot_do():
    example = datasets.two_stage(300)
    with pytest.raises(NotEstimableError, match=r"values of Z.*'plugin'"):
        estimate(example.data, example.graph, example.treatment, params={"score": "plugin"})
    with pytest.raises(ValueError, match="score='dml'"):
        estimate(plain(), params={"score": "ipw"}).cate("W")
