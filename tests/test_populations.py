"""Target populations and conditional effects."""

import numpy as np
import pandas as pd
import pytest
from econml.cate_interpreter import SingleTreeCateInterpreter, SingleTreePolicyInterpreter
from econml.policy import PolicyTree
from econml.sklearn_extensions.linear_model import StatsModelsLinearRegression
from helpers import assert_near, assert_same, estimate, plain
from sklearn.tree import DecisionTreeRegressor

from dowhy_dmlid import NotEstimableError, NotIdentifiableError, OverlapWarning, datasets


def frontdoor(world):
    hidden, v, g = (
        world.noise(),
        world.observe("V", world.noise()),
        world.observe("G", world.coin()),
    )
    x = world.observe("X", world.coin(1.2 * hidden + 0.5 * v))
    m = world.observe("M", x + world.noise())
    world.observe("Y", m * (v + 2 * g + 0.7 * hidden) + hidden + 0.5 * world.noise())


def napkin(world):
    left, right = world.noise(), world.noise()
    v, g = world.observe("V", world.noise()), world.observe("G", world.coin())
    w = world.observe("W", 0.6 * left + right + 0.6 * world.noise())
    r = world.observe("R", world.coin(1.4 * np.tanh(w)))
    x = world.observe("X", world.coin(2 * r - 1 + 0.6 * left + 0.7 * v))
    world.observe("Y", x * (v + 2 * g + 0.7 * right) + right + 0.5 * world.noise())


# In both, the effect given V and G is V + 2 G.
FRONTDOOR = datasets.simulate(frontdoor, "X -> M -> Y; X <-> Y; V -> {X Y}; G -> Y", 6000, 0)
NAPKIN = datasets.simulate(napkin, "W -> R -> X -> Y; W <-> {X Y}; V -> {X Y}; G -> Y", 6000, 0)
both = pytest.mark.parametrize("example", [FRONTDOOR, NAPKIN], ids=["frontdoor", "napkin"])


def effect_in(example, target_units="ate", **arguments):
    return estimate(example.data, example.graph, target_units=target_units, **arguments)


@both
def test_target_units_match_the_truth(example):
    seen = example.intervene({})
    gain = example.intervene({"X": 1}).Y - example.intervene({"X": 0}).Y
    assert gain[seen.X == 1].mean() - gain[seen.X == 0].mean() > 0.6
    for target_units, members in (
        ("att", seen.X == 1),
        ("atc", seen.X == 0),
        (lambda rows: rows.V > 0.5, seen.V > 0.5),
        (pd.DataFrame({"G": [1]}), seen.G == 1),
        (pd.DataFrame({"V": np.linspace(0, 1, 50), "G": 0}), seen.V.between(0, 1) & (seen.G == 0)),
    ):
        assert_near(effect_in(example, target_units), gain[members].mean(), 0.14)
    groups = effect_in(example, "att").conditional_effects("G")
    truth = gain[seen.X == 1].groupby(seen.G).mean()
    assert np.all(np.abs(groups.effect - truth) < 3.5 * groups.std_error)


def test_a_subset_of_the_rows_means_its_rule():
    data = NAPKIN.data
    assert_same(effect_in(NAPKIN, data[data.V > 0.5]), effect_in(NAPKIN, lambda rows: rows.V > 0.5))


@pytest.mark.parametrize(
    ("target_units", "error", "message"),
    [
        ("everyone", ValueError, "target_units must be"),
        (lambda rows: rows.Y > 0, NotIdentifiableError, "Y is post-treatment"),
        (lambda rows: rows.W > 0, NotIdentifiableError, "effect given W"),
        (lambda rows: NAPKIN.data.Y > 0, ValueError, "not by position"),
        (lambda rows: rows.V > 99, ValueError, "selects no rows"),
        (lambda rows: rows.V, ValueError, "True or False"),
        (NAPKIN.data.query("X == 1"), NotIdentifiableError, "X is post-treatment"),
        (NAPKIN.data.iloc[::2], ValueError, "unclear"),
        (pd.DataFrame({"V": [50.0]}), NotEstimableError, "only supports"),
        (pd.DataFrame({"G": [7]}), NotEstimableError, "G=7"),
        (pd.DataFrame({"age": [7]}), ValueError, "'age' must be an observed node"),
    ],
)
def test_target_units_are_honoured_or_refused(target_units, error, message):
    with pytest.raises(error, match=message):
        effect_in(NAPKIN, target_units)


def test_att_with_three_levels_is_refused_on_the_napkin():
    data = NAPKIN.data.assign(X=NAPKIN.data.X * (1 + np.arange(6000) % 2))
    with pytest.raises(NotIdentifiableError, match="among units with an observed value"):
        estimate(data, NAPKIN.graph, target_units="att")


def test_att_needs_overlap_on_one_side_only(recwarn):
    data = plain(3000)
    data.loc[data.W < -0.5, ["X", "Y"]] = 0
    assert_near(estimate(data, target_units="att"), 2, 0.1)
    assert not [warning for warning in recwarn if warning.category is OverlapWarning]
    with pytest.warns(OverlapWarning):
        estimate(data, target_units="atc")


@both
def test_subgroups(example):
    result = effect_in(example)
    assert result.conditional_estimates.index.name == "G"  # the graph suggests it
    groups = result.conditional_effects()
    assert np.all(np.abs(groups.effect - [0, 2]) < 3.5 * groups.std_error)
    assert list(result.conditional_estimates) == list(groups.effect)
    by_quantile = result.estimate_conditional_effects(["V"], num_quantiles=3)
    assert by_quantile.index.name == "__categorical__V"
    np.testing.assert_allclose(by_quantile, [-0.09, 1, 2.09], atol=0.3)
    assert len(effect_in(example, effect_modifiers=["V", "G"]).conditional_estimates) == 10
    assert effect_in(example, effect_modifiers=[]).conditional_estimates is None


def test_a_post_treatment_modifier_is_refused():
    with pytest.raises(NotIdentifiableError, match="M is post-treatment"):
        effect_in(FRONTDOOR, effect_modifiers=["M"])
    with pytest.raises(NotIdentifiableError, match="M is post-treatment"):
        effect_in(FRONTDOOR).cate("M")


@both
def test_a_linear_final_stage(example):
    data = example.data.assign(G=example.data.G.map({0: "a", 1: "b"}))
    cate = estimate(data, example.graph).cate(["V", "G"])
    table = cate.summary()
    assert list(table.index) == ["intercept", "V", "G=b"]
    assert np.all(np.abs(table.coefficient - [0, 1, 2]) < 3.5 * table.std_error)
    points = pd.DataFrame({"G": ["a", "b"], "V": [-1.0, 1.0]})
    low, high = cate.effect_interval(points, alpha=0.001)
    assert np.all((low < [-1, 3]) & (high > [-1, 3]) & (high - low < 1))
    np.testing.assert_allclose(
        cate.const_marginal_effect(cate.features(points)), cate.effect(points)
    )
    np.testing.assert_allclose(cate.effect_inference(points).conf_int(0.001), (low, high))


def test_the_linear_stage_matches_econml():
    result = effect_in(FRONTDOOR)
    scores = result.value + result.influence["Y"]
    peer = StatsModelsLinearRegression().fit(FRONTDOOR.data[["V"]].to_numpy(), scores.to_numpy())
    table = result.cate("V", StatsModelsLinearRegression()).summary()
    np.testing.assert_allclose(table.coefficient, [peer.intercept_, *peer.coef_])
    np.testing.assert_allclose(
        table.std_error, [peer.intercept_stderr_, *peer.coef_stderr_], rtol=0.01
    )


def test_other_final_stages():
    result, points = effect_in(NAPKIN), np.array([[-1.0, 0], [1.0, 1]])
    forest = result.cate(["V", "G"], "forest")
    with pytest.raises(ValueError, match=r"no intervals.*conditional_effects"):
        forest.effect_interval(points)
    np.testing.assert_allclose(forest.effect(points), [-1, 3], atol=0.6)
    tree = result.cate(["V", "G"], DecisionTreeRegressor(min_samples_leaf=400))
    rows = NAPKIN.data[["V", "G"]]
    leaves = (rows.V + 2 * rows.G).groupby(tree.effect(rows)).mean()  # the truth within each leaf
    assert len(leaves) > 5
    np.testing.assert_allclose(leaves.index, leaves, atol=0.6)
    with pytest.raises(ValueError, match="no intervals"):
        tree.effect_interval(points)


def test_econml_trees_work_on_the_result():
    cate, rows = effect_in(FRONTDOOR).cate(["V", "G"]), FRONTDOOR.data[["V", "G"]]
    interpreter = SingleTreeCateInterpreter(include_model_uncertainty=True, max_depth=1)
    interpreter.interpret(cate, rows)
    assert interpreter.tree_model_.tree_.feature[0] == 1
    assert "CATE mean" in interpreter.export_graphviz()
    true = np.column_stack([0 * rows.V, rows.V + 2 * rows.G])
    policy, best = (
        PolicyTree(max_depth=2, random_state=0).fit(rows, rewards - [0, 1]).predict(rows.to_numpy())
        for rewards in (cate.rewards(rows), true)
    )
    assert 0.3 < best.mean() < 0.7  # at a cost of 1, half of the units gain
    assert np.mean(policy == best) > 0.93
    advice = SingleTreePolicyInterpreter(max_depth=2, risk_level=0.5, random_state=0).interpret(
        cate, rows, sample_treatment_costs=1
    )
    assert np.mean(advice.treat(rows.to_numpy()) == best) > 0.9


def test_a_rare_level_that_is_never_treated_gets_no_confident_answer():
    data = plain(6000)
    data["W"] = np.where(np.arange(6000) < 50, "rare", np.where(data.W > 0, "high", "low"))
    data.loc[data.W == "rare", "X"] = 0
    rare = pd.DataFrame({"W": ["rare"]})
    with pytest.raises(NotEstimableError, match="X=1 occurs in only 0 rows of the target"):
        estimate(data, target_units=rare)
    with pytest.warns(OverlapWarning, match="W='rare' has under 5 observations in an arm"):
        cate = estimate(data).cate("W")
    assert np.ptp(cate.effect_interval(rare)) > 10 > 20 * np.ptp(cate.effect_interval([["low"]]))


def test_a_level_treated_in_one_group_only_gets_no_confident_answer():
    data, site = plain(3000), np.arange(3000) // 30
    data["W"] = np.where(site < 10, "few", "many")
    data.loc[(site > 0) & (site < 10), "X"] = 0
    with pytest.warns(OverlapWarning, match="W='few' has under 5 observations in an arm"):
        estimate(data, params={"fit_params": {"groups": site}}).cate("W")
