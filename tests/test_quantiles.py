"""The law of a numeric outcome, against interventions on known models."""

import numpy as np
import pytest
from helpers import estimate, model_of, plain
from matplotlib import pyplot

from dowhy_dmlid import NotEstimableError, datasets

EXAMPLES = [
    datasets.backdoor(4000),
    datasets.frontdoor(4000, 0, True),
    datasets.napkin(4000, 0, True),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=["back-door", "front-door", "napkin"])
def test_quantiles_and_thresholds_hold_the_truth(example):
    arms = np.array([example.intervene({"X": x}, 200_000).Y for x in (0, 1)])
    result = model_of(example).estimate_effect(method_name="dmlid")
    table = result.quantiles([0.2, 0.5, 0.9], 0.995)
    truth = np.diff(np.quantile(arms, table.index, axis=1))[:, 0]
    assert ((table.ci_lower < truth) & (truth < table.ci_upper)).all()
    assert table.std_error.min() < 0.15
    thresholds = np.linspace(-2, 4, 13)
    curves = result.distribution(thresholds, 0.995)
    truth = (arms[:, None] <= thresholds[:, None]).mean(axis=2).ravel()
    assert ((curves.band_lower < truth) & (truth < curves.band_upper)).all()
    assert curves.std_error.max() < 0.04
    assert (np.diff(curves.probability.to_numpy().reshape(2, -1)) >= 0).all()


def test_an_atom_at_zero():
    data = plain(3000)
    table = estimate(data.assign(Y=np.maximum(data.Y, 0))).quantiles([0.05, 0.35, 0.8])
    assert table.loc[0.05].tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert table.control[0.35] == 0
    assert table.ci_lower[0.35] < 2 - 0.3853 * 5**0.5 < table.ci_upper[0.35]
    assert table.ci_lower[0.8] < 2 < table.ci_upper[0.8]


def test_populations_weights_and_holes():
    data, rng = plain(3000), np.random.default_rng(0)
    holed = data.assign(Y=data.Y.mask(rng.random(3000) < 0.1 + 0.5 * (data.W > 0)))
    design = {"sample_weight": np.exp(data.W / 2), "groups": data.index // 4}
    for result, median in (
        (estimate(holed, params={"missing": "at_random"}), 0),
        (estimate(data, params={"fit_params": design}), 1),
        (estimate(data, target_units=lambda rows: rows.W.abs() < 1), 0),
    ):
        row = result.quantiles(0.5).iloc[0]
        assert abs(row.effect - 2) < 3 * row.std_error < 0.6
        assert abs(row.control - median) < 0.3


def test_a_long_table_keeps_its_exact_quantiles():
    data = plain(210_000).eval("W = W > 0").eval("Y = Y + 5")[["X", "Y"]]
    found = estimate(data, "X -> Y").quantiles([0.9]).iloc[0]
    np.testing.assert_allclose(
        found[["control", "treated"]], data.groupby("X").Y.quantile(0.9), 1e-3
    )


def test_refusals_and_the_picture():
    result = estimate(plain(300))
    with pytest.raises(NotEstimableError, match=r"Ask for those from 0\.0"):
        result.quantiles([0.999])
    with pytest.raises(ValueError, match="between 0 and 1"):
        result.quantiles([50])
    with pytest.raises(NotEstimableError, match="Give thresholds"):
        result.distribution()
    with pytest.raises(NotEstimableError, match="event and horizon"):
        result.survival()
    assert "Effect across quantiles" in [
        a.get_title("left") for a in result.plot(quantiles=True).axes
    ]
    pyplot.close("all")
