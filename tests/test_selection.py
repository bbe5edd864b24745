"""Rows that were filtered on a node."""

import numpy as np
import pandas as pd
import pytest
from exact import Model, random_problem
from helpers import assert_near, estimate, plain

from dowhy_dmlid import DMLIDIdentifier, NotEstimableError, NotIdentifiableError, Rule


def test_every_effect_returned_under_selection_is_true():
    rng, counts = np.random.default_rng(0), {"early": 0, "late": 0, "refused": 0}
    for seed in range(250):
        problem = random_problem(rng, 1, 1, sizes=(4, 7))
        model, (x,), (y,) = Model(problem, seed, 0), problem.treatments, problem.outcomes
        s = str(rng.choice([v for v in problem.nodes if v not in (x, y)]))
        frame = model.counts().query(f"{s} == 1")
        try:
            found = estimate(frame, problem.dag, x, y, {"fit_params": {"freq_weight": "n"}})
        except (NotIdentifiableError, NotEstimableError):
            counts["refused"] += 1
            continue
        selection = found.estimator.study.query.selection
        given = sorted(selection.covariates) if selection.is_late else [s]
        shares = np.array([0, 1])
        if selection.is_late:
            shares = model.law([*given, s])[..., 1]
        laws = [model.law([*given, y], {x: value}) for value in (0, 1)]
        control, treated = (law[..., 1] / law.sum(axis=-1) for law in laws)
        truth = np.sum(shares * (treated - control)) / shares.sum()
        assert found.value == pytest.approx(truth, abs=1e-5), (problem, s)
        if selection.population == "all units":
            assert truth == pytest.approx(model.mean({x: 1}) - model.mean({x: 0}), abs=1e-9)
        counts["late" if selection.is_late else "early"] += 1
    assert min(counts.values()) > 15


@pytest.mark.parametrize("mark", ["", "; S [selected]"])
def test_a_filter_on_a_common_effect_is_refused(mark):
    data = plain(4000).query("X + Y > 1")
    with pytest.raises(NotIdentifiableError, match="selected on S"):
        estimate(data if mark else data.assign(S=1), "W -> {X Y}; X -> Y; {X Y} -> S" + mark)


def test_a_baseline_filter_names_its_population_and_a_frame_carries_it():
    rng, everyone = np.random.default_rng(1), plain(12_000)
    everyone["Y"] += everyone.X * everyone.W
    everyone["V"] = rng.normal(size=12_000)
    data = everyone[rng.random(12_000) < 1 / (1 + np.exp(-everyone.W))]
    graph = "W -> {X Y S}; V -> Y; X -> Y; S [selected]"
    found = estimate(data, graph)
    assert_near(found, 2 + data.W.mean(), 0.05)
    assert "over units selected on S" in str(found)
    assert_near(estimate(data, graph, target_units=everyone[["W"]]), 2, 0.07)
    with pytest.raises(NotIdentifiableError, match="still depends"):
        estimate(data, graph, target_units=pd.DataFrame({"V": [0.0, 1.0]}))


def test_marks():
    graph = "X -> {Y S}; Y -> S; S [selected]"
    estimand = DMLIDIdentifier().identify_effect(graph, "X", "Y")
    assert not estimand.identified and "cannot be recovered" in str(estimand)
    with pytest.raises(ValueError, match="its column varies"):
        estimate(plain().assign(S=lambda d: d.W > 0), "W -> {X Y S}; X -> Y; S [selected]")


def test_a_rule_on_what_was_selected_holds_only_for_the_selected():
    data, graph = plain().assign(V=lambda d: d.index % 2), "S [selected]; W -> S; {V X} -> Y"
    rule = Rule(lambda rows: rows.W > 0, "W")
    assert "over all units" in str(estimate(data, graph))
    assert "over units selected on S" in " ".join(
        str(estimate(data, graph, treatment_value=rule)).split()
    )
    with pytest.raises(NotIdentifiableError, match="selected on S"):
        estimate(data, graph, treatment_value=rule, target_units=data[["V"]])
