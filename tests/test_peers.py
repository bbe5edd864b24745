"""Peers on identical folds, and published values."""

import doubleml
import numpy as np
import pytest
from causaldata import cps_mixtape, nhefs_complete, nsw_mixtape
from dowhy import CausalModel
from helpers import estimate
from pandas import concat
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold

from dowhy_dmlid import datasets

LEARNERS = {
    "linear": (Lasso(0.01), LogisticRegression()),
    "forest": (
        RandomForestRegressor(10, min_samples_leaf=10, random_state=1),
        RandomForestClassifier(10, min_samples_leaf=10, random_state=1),
    ),
}


@pytest.mark.parametrize("learners", LEARNERS)
@pytest.mark.parametrize(("target_units", "score"), [("ate", "ATE"), ("att", "ATTE")])
def test_doubleml_irm(learners, target_units, score):
    example, (regression, propensity) = datasets.backdoor(1000), LEARNERS[learners]
    folds = list(KFold(4, shuffle=True, random_state=0).split(example.data))
    data = doubleml.DoubleMLData(example.data, "Y", "X")
    peer = doubleml.DoubleMLIRM(data, regression, propensity, score=score)
    peer.set_sample_splitting(folds).fit()
    params = {"model_regression": regression, "model_propensity": propensity, "cv": iter(folds)}
    params["min_propensity"] = 0.01
    ours = estimate(example.data, example.graph, params=params, target_units=target_units)
    assert ours.value == pytest.approx(peer.coef[0], abs=1e-6)
    assert ours.get_standard_error() == pytest.approx(peer.se[0], abs=1e-6)
    np.testing.assert_allclose(ours.get_confidence_intervals(), peer.confint().iloc[0], atol=1e-6)


@pytest.mark.parametrize("aggregate", [np.mean, np.median])
def test_repetitions_add_their_spread_to_the_variance(aggregate):
    example = datasets.backdoor(400)
    result = estimate(
        example.data, example.graph, params={"mc_iters": 3, "mc_agg": aggregate.__name__}
    )
    splits = result.estimator.effect.contrast.difference
    values, variances = splits.values.ravel(), splits.covariances.ravel()
    assert len(set(values)) == 3
    assert result.value == pytest.approx(aggregate(values))
    expected = aggregate(variances + (values - result.value) ** 2)
    assert result.get_standard_error() ** 2 == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_must_keep_groups_whole():
    example = datasets.backdoor(400)
    params = {"cv": GroupKFold(3), "fit_params": {"groups": np.arange(400) % 50}}
    assert abs(estimate(example.data, example.graph, params=params).value - 1) < 0.5
    with pytest.raises(ValueError, match="never on a group"):
        estimate(example.data, example.graph, params=params | {"cv": KFold(3)})


def test_nhefs_quitting_smoking():
    """Hernán and Robins, What If: 3.4 to 3.5 kg, with an interval of about 2.4 to 4.5."""
    names = "sex race age education smokeintensity smokeyrs exercise active wt71"
    model = CausalModel(
        nhefs_complete.load_pandas().data, "qsmk", "wt82_71", common_causes=names.split()
    )
    result = model.estimate_effect(method_name="dmlid")
    assert result.value == pytest.approx(3.45, abs=0.2)
    np.testing.assert_allclose(result.get_confidence_intervals(), (2.4, 4.5), atol=0.3)


def test_nsw_against_cps_controls():
    """The experiment found $1,794; the crude difference is about -$8,500."""
    data = concat(
        [nsw_mixtape.load_pandas().data.query("treat == 1"), cps_mixtape.load_pandas().data]
    )
    names = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    model = CausalModel(data, "treat", "re78", common_causes=names)
    result = model.estimate_effect(method_name="dmlid", target_units="att")
    low, high = result.get_confidence_intervals()
    assert low < 1794 < high
    assert abs(result.value - 1794) < 900
