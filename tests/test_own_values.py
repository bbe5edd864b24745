"""Rules that read their own treatment, and moves at every stage."""

import pickle
from contextlib import suppress

import numpy as np
import opt_einsum
import pytest
from exact import Model, exact_study, identified_problems
from helpers import assert_near, estimate, model_of
from sklearn.dummy import DummyRegressor

from dowhy_dmlid import NotEstimableError, NotIdentifiableError, Rule, Shift, datasets
from dowhy_dmlid.analysis.effect import Effect
from dowhy_dmlid.interventions.regimes import UNSTATED
from dowhy_dmlid.learners.user import UserLearner


def true_mean(model, maps):
    """Each treatment's children read its mapped value."""
    operands = []
    for node, (axes, table) in model.tables.items():
        operands += [table, [f"{v}+" if v in maps and v != node else v for v in axes]]
    for x, (levels, other) in maps.items():
        operands += [np.eye(model.size[x])[levels], [x, *other, f"{x}+"]]
    law = opt_einsum.contract(*operands, list(model.problem.outcomes), optimize="greedy")
    return law @ np.arange(len(law))


def random_rules(model, rng):
    maps, rules, query = {}, [], model.problem.query
    for x in query.treatments:
        before = [v for v in model.nodes[: model.nodes.index(x)] if v not in query.treatments]
        other = before[-1:] * int(rng.integers(2))
        levels = rng.integers(model.size[x], size=[model.size[v] for v in (x, *other)])
        maps[x] = levels, other
        rules.append(Rule(lambda rows, to=levels: to[tuple(rows.to_numpy().T)], [x, *other]))
    return maps, rules


@pytest.mark.parametrize("blind", [False, True])
def test_every_rule_that_is_answered_is_exact(blind):
    """With a constant for each regression, the weights alone must be right."""
    rng, routes = np.random.default_rng(0), []
    learners = {"regression": UserLearner(DummyRegressor(), "")} if blind else None
    harder = identified_problems(20, 0, True, n_treatments=1, n_outcomes=1, sizes=(4, 7))
    for seed, problem in enumerate(identified_problems(250, n_outcomes=1, sizes=(4, 7)) + harder):
        model = Model(problem, seed, share_ternary=0.5)
        maps, rules = random_rules(model, rng)
        study = exact_study(model, learners=learners)
        with suppress(NotIdentifiableError, NotEstimableError):
            effect = Effect(study, UNSTATED, rules, "ate")
            truth = true_mean(model, maps) - model.mean({})
            assert effect.contrast.difference.value[0] == pytest.approx(truth, abs=1e-6), seed
            routes.append((effect.plans[0].route, min(len(effect.plans[0].goal.shifted), 2)))
    assert min(routes.count(kind) for kind in (("msbd", 1), ("msbd", 2), ("split", 1))) >= 2


RULES = {
    "halve": Rule(lambda rows: rows.X / 2, "X"),
    "cap": Rule(lambda rows: rows.X.clip(upper=0.5), "X"),
    "by a covariate": Rule(lambda rows: rows.X - 0.5 * rows.W3, ["X", "W3"]),
}


@pytest.mark.parametrize("name", RULES)
def test_rules_on_a_dose(name):
    example = datasets.dose(4000)
    result = model_of(example).estimate_effect(method_name="dmlid", treatment_value=RULES[name])
    assert_near(
        result, (example.intervene({"X": RULES[name]}) - example.intervene({})).Y.mean(), 0.04
    )
    assert "against X as observed" in str(result)


def _front_door(world):
    hidden = world.noise()
    x = world.observe("X", 1 + 0.7 * hidden + world.noise())
    m = world.observe("M", 0.5 * x + world.noise())
    world.observe("Y", m + np.sin(m) + hidden + world.noise())


def test_halving_works_through_a_front_door():
    example = datasets.simulate(_front_door, "X -> M -> Y; X <-> Y", 4000, 0)
    truth = (example.intervene({"X": RULES["halve"]}) - example.intervene({})).Y.mean()
    assert_near(estimate(example.data, example.graph, treatment_value=RULES["halve"]), truth, 0.04)
    with pytest.raises(NotEstimableError, match="straight line"):
        estimate(example.data, example.graph, treatment_value=RULES["cap"])


def _stages(world):
    first = world.observe("X1", world.coin())
    marker = world.observe("L", first + world.noise())
    second = world.observe("X2", 0.5 * marker + world.noise())
    later = world.observe("K", 0.5 * second + world.noise())
    third = world.observe("X3", 0.5 * later + 0.3 * second + world.noise())
    world.observe("Y", marker + np.sin(second) + later + third + world.noise())


@pytest.mark.parametrize("first", [1, Shift(0)])
def test_shifts_at_later_stages(first):
    graph = "X1 -> L -> {X2 Y}; X2 -> {K X3 Y}; K -> {X3 Y}; X3 -> Y"
    example = datasets.simulate(_stages, graph, 4000, 0, ("X1", "X2", "X3"))
    values = {"X1": first, "X2": Shift(0.4), "X3": Shift(-0.3)}
    truth = (
        example.intervene(values) - example.intervene({"X1": 0} if first == 1 else {})
    ).Y.mean()
    result = model_of(example).estimate_effect(method_name="dmlid", treatment_value=values)
    assert_near(result, truth, 0.15 if first == 1 else 0.04)


def test_a_typed_zero_is_a_level():
    assert pickle.loads(pickle.dumps(UNSTATED)) is UNSTATED
    data = datasets.backdoor().data
    swap = Rule(lambda rows: 1 - rows.X, "X")
    assert "against X=0" in str(estimate(data, "X -> Y", treatment_value=swap, control_value=0))
    assert "against X as observed" in str(estimate(data, "X -> Y", treatment_value=swap))
