"""Graphs as users give them to CausalModel."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from helpers import PLAIN, assert_near, assert_same, estimate, plain

from dowhy_dmlid import DMLIDIdentifier, NotIdentifiableError, datasets, read_graph


@pytest.mark.parametrize(
    "graph",
    [
        "digraph { U -> X; U -> Y; X -> Y }",
        "digraph { X -> Y; X <-> Y }",
        "dag { X -> Y\n X <-> Y }",
        "digraph { X -> Y; X -> Y [dir=both] }",
        "digraph { X -> Y; subgraph s { U -> X; U -> Y } }",
        "dag { W [latent]\n W -> X\n W -> Y\n X -> Y }",
        'digraph { W [observed="no"]; W -> X; W -> Y; X -> Y }',
        read_graph("X -> Y; X <-> Y"),
    ],
)
def test_a_bow_is_not_identifiable(graph):
    model = CausalModel(plain(), "X", "Y", graph=graph)
    estimand = model.identify_effect(method_name="dmlid")
    assert not estimand.identified
    assert "Hedge: {X, Y} over {Y}" in str(estimand)
    assert "instrument" not in str(estimand)
    for given in (estimand, model.identify_effect(), None):
        with pytest.raises(NotIdentifiableError, match=r"behind it: [UW]\S* \(a cause of X, Y\)"):
            model.estimate_effect(given, method_name="dmlid")


def test_an_instrument_is_pointed_out():
    with pytest.raises(NotIdentifiableError, match=r"W is an instrument.*target_units='compliers'"):
        estimate(plain(), "W -> X; U -> X; U -> Y; X -> Y")


def test_a_networkx_mark_of_hidden_is_kept():
    graph = read_graph(PLAIN)
    graph.nodes["W"]["observed"] = "no"
    with pytest.raises(NotIdentifiableError):
        estimate(plain(), graph)


def test_a_lost_edge_is_refused_without_the_text():
    """This is what DoWhy's parser makes of a bow, where its networkx and pydot work together."""
    parsed = nx.DiGraph({"X": ["Y"], "<->": []})
    with pytest.raises(ValueError, match="parser lost"):
        DMLIDIdentifier().identify_effect(parsed, ["X"], ["Y"], ["X", "Y"])


def test_float_mediators():
    def equations(world):
        hidden = world.noise()
        x = world.observe("X", world.coin(hidden))
        m1, m2 = (world.observe(name, 0.6 * x + world.noise()) for name in ("M1", "M2"))
        world.observe("Y", m1 + m1 * m2 + 2 * hidden + world.noise())

    example = datasets.simulate(equations, "X -> {M1 M2} -> Y; X <-> Y", 4000, 0)
    assert_near(estimate(example.data, example.graph), example.true_effect, 0.12)


def test_frontdoor_with_a_float_covariate():
    def equations(world):
        hidden, c = world.noise(), world.observe("C", world.noise())
        x = world.observe("X", world.coin(hidden + 0.5 * c))
        m = world.observe("M", world.coin(2 * x - 1 + 0.5 * c))
        world.observe("Y", 3 * m + c**2 + 2 * c + 2 * hidden + world.noise())

    example = datasets.simulate(equations, "X -> M -> Y; X <-> Y; C -> {X M Y}", 4000, 0)
    assert_near(estimate(example.data, example.graph), example.true_effect, 0.1)


def test_no_path_gives_exactly_zero():
    model = CausalModel(plain(), "X", "Y", graph="digraph { X -> W; Y -> W }")
    estimand = model.identify_effect()
    result = model.estimate_effect(estimand, method_name="dmlid")
    assert result.value == 0
    assert result.get_confidence_intervals() == (0, 0)
    assert result.test_stat_significance() == {"p_value": 1}
    assert "Effect on Y 0 0 0 to 0" in " ".join(str(result).split())
    for refuter in ("placebo_treatment_refuter", "random_common_cause", "bootstrap_refuter"):
        assert model.refute_estimate(estimand, result, refuter, num_simulations=2).new_effect == 0


def test_a_treatment_that_does_not_reach_the_outcome():
    data = plain().assign(Z=np.arange(1000) % 2)
    assert_same(estimate(data, PLAIN + "; W -> Z", ["Z", "X"]), estimate(data))


def test_a_name_that_dowhy_would_rewrite():
    data = plain().rename(columns={"W": "lead_exposure"})
    graph = "dag { lead_exposure -> X\n lead_exposure -> Y\n X -> Y }"
    assert_same(estimate(data, graph), estimate(plain()))


@pytest.mark.parametrize(
    ("node", "column"), [("X_1 ", "X_1"), ("age", "Age"), ("educaton", "education")]
)
def test_a_near_match_is_an_error_unless_marked(node, column):
    data = plain().assign(**{column: 1.0})
    with pytest.raises(ValueError, match=f"{node!r}.*{column!r}"):
        estimate(data, f'{PLAIN}; "{node}" -> Y')
    assert_same(estimate(data, f'{PLAIN}; "{node}" -> Y; "{node}" [latent]'), estimate(data))


def test_a_cycle_is_shown():
    with pytest.raises(ValueError, match="cycle: X -> Y -> X"):
        estimate(plain(), "digraph { X -> Y; Y -> X }")


@pytest.mark.parametrize(
    ("treatment", "graph", "message"),
    [
        ("x", PLAIN, "'x' is not a column.*Did you mean 'X'"),
        ("X", "W -> Y", "'X' is not a node"),
        ("X", PLAIN + "; X [latent]", "marked as hidden"),
        ("Y", PLAIN, "named twice"),
    ],
)
def test_a_question_that_the_graph_does_not_cover(treatment, graph, message):
    with pytest.raises(ValueError, match=message):
        estimate(plain(), graph, treatment)


def test_very_many_paths():
    """DoWhy's own search would walk 2^57 of them."""
    names = ["X", *(f"M{k}" for k in range(57)), "Y"]
    graph = nx.DiGraph([*combinations(names, 2), ("W", "X"), ("W", "Y")])
    data = plain().join(pd.DataFrame(np.eye(1000, 57), columns=names[1:-1]))
    result = estimate(data, graph)
    assert_same(result, estimate(plain()))
    assert result.conditional_estimates is None


def test_common_causes_and_missing_nodes():
    data, expected = plain(), estimate(plain())
    for arguments in (
        {"common_causes": ["W"]},
        {"graph": "digraph { X -> Y }", "missing_nodes_as_confounders": True},
    ):
        model = CausalModel(data, "X", "Y", **arguments)
        assert_same(model.estimate_effect(method_name="dmlid"), expected)


ARROW = "[dir=both, arrowtail=none, arrowhead=normal]"


@pytest.mark.parametrize(
    "graph",
    [
        f"digraph {{ 0 [label=W] 1 [label=X] 2 [label=Y] edge {ARROW} 0 -> {{1 2}}; 1 -> 2 }}",
        'digraph { a [label="W"] X [label="The dose"] a -> {X Y}; X -> Y }',
        'graph [ directed 1 node [ id 0 name "W" ] node [ id 1 name "X" ] node [ id 2 name "Y" ] '
        "edge [ source 0 target 1 ] edge [ source 0 target 2 ] edge [ source 1 target 2 ] ]",
        "digraph { W -> {X, Y}; X -> Y }",
        "digraph {" + "{" * 60 + PLAIN + "}" * 61,
        "digraph {" + PLAIN + "".join(f"; Y -> n{k}" for k in range(3000)) + "}",
    ],
    ids=["causal-learn", "labels", "GML", "commas", "nested", "long"],
)
def test_text_that_dowhy_cannot_read_is_read_in_silence(graph, capfd, caplog):
    with caplog.at_level("ERROR", "dowhy"):
        assert_same(estimate(plain(), graph), estimate(plain()))
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


def test_numbers_that_are_columns_win_over_labels_that_are_not():
    graph = "digraph { 0 [label=age] 1 [label=dose] 2 [label=pain] 0 -> {1 2}; 1 -> 2 }"
    numbered = plain().set_axis([0, 1, 2], axis=1)
    assert_same(estimate(numbered, graph, [1], [2]), estimate(plain()))
    with pytest.raises(ValueError, match="both stand for the column 'W'"):
        estimate(plain(), f"digraph {{ a [label=W]; a -> Y; {PLAIN} }}")


@pytest.mark.parametrize(
    ("written", "column"),
    [
        ("blood pressure", "blood pressure"),
        ("blood pressure", "Blood_Pressure"),
        ("blood pressure", "unrelated"),
        ("mean blood pressure", "mean blood pressure"),
        ("Y change", "Y change"),
        ("bp:mean", "bp:mean"),
    ],
)
def test_a_name_that_needs_quotes(written, column):
    text = f"dag {{ W -> {{X Y}}; X -> {written} -> Y }}"
    for graph in (text, read_graph(text)):
        with pytest.raises(ValueError, match="put it in double quotes"):
            estimate(plain().assign(**{column: 1.0}), graph)


def test_a_zero_from_the_graph_says_so():
    model = CausalModel(plain(), "X", "Y", graph="W -> {X Y}")
    result = model.estimate_effect(method_name="dmlid")
    assert "The graph alone makes the effect on Y zero" in str(result)
    for name in ("placebo_treatment_refuter", "data_subset_refuter", "dummy_outcome_refuter"):
        found = model.refute_estimate(None, result, name, num_simulations=3)
        assert "p value:1.0" in str(found[0] if isinstance(found, list) else found)


def test_naming_an_instrument_says_that_the_treatment_is_confounded():
    data = plain().assign(Z=np.arange(1000) % 2)
    with pytest.raises(NotIdentifiableError, match="Z is an instrument"):
        CausalModel(data, "X", "Y", instruments=["Z"]).estimate_effect(method_name="dmlid")
    model = CausalModel(data, "X", "Y", instruments=["Z"], common_causes=["W"])
    result = model.estimate_effect(method_name="dmlid")
    assert_same(result, estimate(plain()))
    assert "The instrument Z went unused" in str(result)
