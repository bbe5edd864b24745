"""Equivalence classes: verdicts against IDP and brute force, and answers against true models."""

import pickle
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges
from causallearn.utils.GraphUtils import GraphUtils
from class_oracles import as_tetrad, equivalent, idp, mag_of, shared_marks
from dowhy import CausalModel
from exact import Model, evaluate, problem, random_problem
from helpers import assert_near, assert_same, estimate
from matplotlib import pyplot
from sklearn.linear_model import LinearRegression

from dowhy_dmlid import (
    DMLIDIdentifier,
    NotEstimableError,
    NotIdentifiableError,
    Rule,
    explore,
    possible_effects,
    read_graph,
)
from dowhy_dmlid.graph.pag import pag_of_mag

COUNTS = {"fit_params": {"freq_weight": "n"}}
ROUNDING = 3e-5  # where counts are shared among folds anew, for more columns


def pag_marks(own):
    mag = mag_of(own)
    ends = pag_of_mag({a: {b: mag[a, b] for b in own.nodes if (a, b) in mag} for a in own.nodes})
    return {(a, b): ends[a][b] for a, b in mag}


def sparse_problem(rng, sizes=(4, 10), hidden=0.5, **shape):
    own = random_problem(rng, sizes=sizes, **shape)
    directed = frozenset(e for e in sorted(own.directed) if rng.random() < 0.8)
    bidirected = frozenset(e for e in sorted(own.bidirected) if rng.random() < hidden)
    return replace(own, directed=directed, bidirected=bidirected)


def test_the_rules_give_the_marks_that_all_members_share():
    rng, checked = np.random.default_rng(0), 0
    while checked < 12:
        own = sparse_problem(rng, (5, 6), hidden=1)
        if 8 <= len(mag := mag_of(own)) <= 12:
            assert pag_marks(own) == shared_marks(list(equivalent(own.nodes, mag)))
            checked += 1


def test_verdicts_are_idps_and_answers_are_true():
    rng, real = np.random.default_rng(0), 0
    for seed in range(1000):
        own = sparse_problem(rng, n_outcomes=1)
        marks, (y,) = pag_marks(own), own.outcomes
        text = as_tetrad(own.nodes, marks)
        estimand = DMLIDIdentifier().identify_effect(text, own.treatments, y)
        assert estimand.identified == idp(own.nodes, marks, own.treatments, [y]), text
        if estimand.identified:
            model = Model(own, seed, share_ternary=0)
            found = np.broadcast_to(evaluate(estimand.query.marginals[y], model), model.joint.shape)
            cell = tuple(int(v in (*own.treatments, y)) for v in own.nodes)
            assert found[cell] == pytest.approx(model.mean(dict.fromkeys(own.treatments, 1)))
            real += not estimand.query.unreached
        else:
            assert "edge" in str(estimand)
    assert real > 50


def test_other_questions_are_true_or_refused():
    rng, answered = np.random.default_rng(1), {"att": 0, "subgroup": 0, "mediation": 0}
    chains = ("A-X B-X X-M M-Y", "A-X B-X X-M M-Y X-Y", "A-X B-X C-M X-M M-Y X-Y C-Y")
    chains += ("A-X B-X X-M M-N N-Y", "A-X B-X C-M X-M M-Y X-Y")
    drawn = [sparse_problem(rng, (5, 7), 0.3, n_treatments=1, n_outcomes=1) for _ in range(150)]
    for seed, own in enumerate([*map(problem, chains), *drawn]):
        text, (x,), (y,) = as_tetrad(own.nodes, pag_marks(own)), own.treatments, own.outcomes
        query = DMLIDIdentifier().identify_effect(text, x, y).query
        if not query.identified or query.unreached:
            continue
        model = Model(own, seed, share_ternary=0)
        fit = lambda **asked: estimate(model.counts(), text, x, y, COUNTS, **asked)  # noqa: B023, E731
        with suppress(NotIdentifiableError):
            laws = [model.law([x, y], {x: k}, natural=True)[1] for k in (0, 1)]
            truth = (laws[1] - laws[0])[1] / laws[0].sum()
            assert fit(target_units="att").value == pytest.approx(truth, abs=1e-6)
            answered["att"] += 1
        total = fit()
        for other in set(own.nodes) - {x, y}:
            with suppress(NotIdentifiableError, NotEstimableError):
                found = total.conditional_effects(other).effect.iloc[1]
                assert other not in own.query.affected
                laws = [model.law([other, y], {x: k})[1] for k in (0, 1)]
                assert found == pytest.approx((laws[1] - laws[0])[1] / laws[0].sum(), abs=ROUNDING)
                answered["subgroup"] += 1
            with suppress(NotIdentifiableError):
                found = total.mediation(other).effect["direct"]
                crossed, doubled = model.nested(1, 0, [other])
                assert not doubled
                assert found == pytest.approx(crossed - model.mean({x: 0}), abs=1e-6)
                answered["mediation"] += 1
    assert min(answered.values()) >= 3


def _effect_in(marks, model):
    """By adjusting for the treatment's parents in one DAG."""
    (x,), (y,) = model.problem.treatments, model.problem.outcomes
    causes = [a for a, b in marks if b == x and marks[a, b] == ">"]
    if y in causes:
        return 0.0
    law = model.law([x, y, *causes])
    return np.diff((law[:, 1] / law.sum(axis=1) * law.sum(axis=(0, 1))).reshape(2, -1).sum(axis=1))[
        0
    ]


def test_possible_effects_are_those_of_every_dag():
    rng, sizes = np.random.default_rng(0), []
    while len(sizes) < 25:
        own = sparse_problem(rng, (4, 7), hidden=0, n_treatments=1, n_outcomes=1)
        if not 4 <= len(mag := mag_of(own)) <= 16:
            continue
        dags, model = list(equivalent(own.nodes, mag, ("->", ">-"))), Model(own, 0, share_ternary=0)
        expected = np.unique(np.round([_effect_in(dag, model) for dag in dags], 9))
        text = as_tetrad(own.nodes, shared_marks(dags)).replace("o-o", "---")
        given = CausalModel(model.counts(), *own.treatments, *own.outcomes, graph=text)
        table = possible_effects(given, method_params=COUNTS)
        np.testing.assert_allclose(np.sort(table.effect), expected, atol=ROUNDING)
        assert given.identify_effect(method_name="dmlid").identified == (len(expected) == 1)
        sizes.append(len(expected))
    assert max(sizes) >= 4


@cache
def table(n=3000):
    rng = np.random.default_rng(0)
    a, b, c = rng.standard_normal((3, n))
    x = 1 * (a + b + c + rng.logistic(size=n) > 0)
    return pd.DataFrame({"A": a, "B": b, "C": c, "X": x, "Y": 2 * x + c + rng.standard_normal(n)})


PAG = "pag { A @-> X; B @-> X; C @-> X; X -> Y; C -> Y }"


def test_formats_agree():
    expected = estimate(table(), PAG)
    assert_near(expected, 2, 0.06)
    assert "takes the class as given" in " ".join(str(expected).split())
    edges = "1. A o-> X\r\n2. X <-o B nl\r\n3. C o-> X\r\n4. X --> Y dd nl\r\n5. Y <-- C"
    tetrad = f"Graph Nodes:\r\nA,B,C,X,Y\r\n\r\nGraph Edges:\r\n{edges}"
    tetrad += "\r\n\r\nGraph Attributes:\r\nBIC: 1"
    mag = "mag { {A B C} -> X -> Y; C -> Y }"
    for graph in (tetrad, mag, read_graph(PAG), repr(read_graph(PAG)), mag.replace("mag", "pdag")):
        assert_same(estimate(table(), graph), expected)


def test_causal_learns_results_go_in_as_they_come():
    values, names = table().to_numpy(), list(table())
    learned = fci(values, alpha=0.001, show_progress=False, node_names=names)
    drawn = GraphUtils.to_pydot(learned[0], labels=names)
    unnamed = pc(values, 0.001, show_progress=False)
    for graph in (learned, learned[0], drawn, drawn.to_string(), unnamed, ges(values)):
        assert_near(estimate(table(), graph), 2, 0.06)


def test_no_other_method_runs_on_a_member():
    model = pickle.loads(pickle.dumps(CausalModel(table(), "X", "Y", graph=PAG)))
    estimand = model.identify_effect(method_name="dmlid")
    for call in (
        model.identify_effect,
        model.get_common_causes,
        model.refute_graph,
        lambda: model.estimate_effect(estimand, "backdoor.linear_regression"),
    ):
        with pytest.raises(ValueError, match="equivalence class"):
            call()
    result = model.estimate_effect(estimand, "dmlid")
    refuted = model.refute_estimate(estimand, result, "random_common_cause", num_simulations=2)
    assert refuted.new_effect == pytest.approx(result.value, abs=0.05)
    assert len(estimand.plot().axes[0].lines) == 3  # its circles
    pyplot.close("all")


def test_tiers_settle_an_edge():
    for text in ("pag { A @-@ X; X @-@ Y }", "pdag { A -- X -- Y }"):
        with pytest.raises(NotIdentifiableError, match=r"in doubt is X (o-o|---) Y.*tiers"):
            estimate(table(), text)
        assert estimate(table(), read_graph(text, tiers=["A", "X"])).value > 2
    with pytest.raises(NotIdentifiableError, match="hidden common cause"):
        estimate(table(), read_graph("pag { X @-@ Y }", tiers=["X", "Y"]))
    with pytest.raises(ValueError, match="tiers put Y first"):
        read_graph(PAG, tiers=["Y", "X"])
    with pytest.raises(ValueError, match="contradict"):
        read_graph("pag { A @-@ X; X @-@ Y }", tiers=[["A", "Y"], "X"])


def test_baseline_is_judged_on_the_class():
    graph = "pdag { A -- X; X -> Y; C -> Y }"
    assert len(estimate(table(), graph).conditional_effects("C")) == 5
    with pytest.raises(NotIdentifiableError, match="In some graphs of the class"):
        estimate(table(), graph, target_units=lambda rows: rows.A > 0)
    with pytest.raises(NotIdentifiableError, match="In some graphs of the class"):
        estimate(table(), graph, treatment_value=Rule(lambda rows: rows.A > 0, "A"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pag { A @-> B; B @-@ C }", "A o-> B would be A o-o B"),
        ("pag { A -- B }", "cannot have the edge A --- B"),
        (
            "pdag { A -- B -- C -- D -- A; D -- E }",
            "direct A --- B, A --- D, B --- C, C --- D makes",
        ),
        ("pdag { A -> B -> C -> A }", "cycle"),
        ("pdag { A -- B; B <-> C }", "B <-> C"),
        ("mag { A -> B -> C; A <-> C }", "although one causes the other"),
        ("mag { A <-> B <-> C <-> D; B -> D; C -> A }", "nothing can separate"),
        ("pag { A @-@ B; A -> B }", "one edge at most"),
        ("A o-o B", "circles in 'pag"),
    ],
)
def test_invalid_classes(text, message):
    with pytest.raises(ValueError, match=message):
        read_graph(text)


def test_shared_models_are_fitted_once_and_the_count_is_capped():
    fits = []

    class Counting(LinearRegression):
        def fit(self, X, y):
            fits.append(
                (tuple(sorted(X)), round(float(np.sum(y)), 6), float(X.to_numpy().sum().round(6)))
            )
            return super().fit(X, y)

    model = CausalModel(table(), "X", "Y", graph="pdag { A -- X -- C -- A; {A C} -> Y; B -> Y }")
    assert len(possible_effects(model, method_params={"model_propensity": Counting()})) == 4
    assert len(fits) == len(set(fits)) > 0
    names = ["X", "Y", *"CDEFGHIJ"]
    clique = problem(" ".join(f"{a}-{b}" for a in names for b in names if a < b))
    text = "pdag {" + "; ".join(f"{a} -- {b}" for a, b in clique.directed) + "}"
    with pytest.raises(NotEstimableError, match="more than 64"):
        possible_effects(CausalModel(pd.DataFrame(np.eye(10), columns=names), "X", "Y", text))


def test_explore():
    data = table().assign(B=np.where(table().B > 0, "high", "low"))
    found = explore(data, "X", "Y", n_resamples=6)
    assert found.answer[0] == "adjust for C"
    assert found.ci_lower[0] < 2 < found.ci_upper[0]
    assert found.share.sum() == pytest.approx(1)
    assert "not an estimate" in str(found)
    assert found.equals(explore(data.sample(frac=1, random_state=0), "X", "Y", n_resamples=6))
    assert explore(data[["X", "Y"]], "X", "Y", n_resamples=2).answer[0] == "not identified"
    assert explore(data[["X", "Y"]], "X", "Y", ["Y", "X"], n_resamples=2).answer[0] == "no effect"
