import itertools

import networkx as nx
import numpy as np
import pytest
from exact import Model, evaluate, identified_problems, problem, random_problem, ratio_problems
from hypothesis import given, settings
from hypothesis import strategies as st
from literature import LITERATURE
from y0.algorithm.identify import identify_outcomes
from y0.dsl import Variable
from y0.graph import NxMixedGraph

from dowhy_dmlid import DMLIDIdentifier
from dowhy_dmlid.graph.admg import ADMG
from dowhy_dmlid.identification.formula import parts

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def assert_formula_is_true(case, seed):
    model = Model(case, seed)
    values = evaluate(case.query.joint, model)
    assert case.query.joint.indexes <= {*case.treatments, *case.outcomes}
    outcomes = [node for node in case.nodes if node in case.outcomes]
    values = np.broadcast_to(values, model.joint.shape)
    for do in model.regimes():
        where = tuple(slice(None) if v in outcomes else do.get(v, 0) for v in case.nodes)
        np.testing.assert_allclose(values[where], model.law(outcomes, do), rtol=0, atol=1e-9)


@pytest.fixture(autouse=True)
def y0_keeps_isolated_nodes(monkeypatch):
    """y0 0.2.11 loses a node when it removes that node's last edge, and then crashes."""
    remove_in_edges = NxMixedGraph.remove_in_edges

    def keeping_nodes(self, vertices):
        graph = remove_in_edges(self, vertices)
        for node in self.nodes():
            graph.add_node(node)
        return graph

    monkeypatch.setattr(NxMixedGraph, "remove_in_edges", keeping_nodes)


def y0_identifies(case):
    graph = NxMixedGraph.from_str_edges(
        nodes=case.nodes, directed=sorted(case.directed), undirected=sorted(case.bidirected)
    )
    treatments, outcomes = (set(map(Variable, v)) for v in (case.treatments, case.outcomes))
    return identify_outcomes(graph, treatments, outcomes) is not None


@pytest.mark.parametrize("name", LITERATURE)
def test_graphs_from_the_literature(name):
    case, identifiable = LITERATURE[name]
    assert case.identified == identifiable == y0_identifies(case)
    if identifiable:
        assert_formula_is_true(case, 0)


def test_formulas_of_random_graphs_are_true():
    cases = [*identified_problems(400), *identified_problems(300, beyond_one_term=True)]
    for seed, case in enumerate(cases):
        assert_formula_is_true(case, seed)


def test_formulas_with_ratios_are_true():
    cases = ratio_problems(120)
    assert len(set(cases)) >= 105
    assert {len(case.treatments) for case in cases} == {1, 2, 3}
    for seed, case in enumerate(cases):
        assert case.has_ratio
        assert y0_identifies(case)
        assert_formula_is_true(case, seed)


def test_verdicts_agree_with_y0():
    rng = np.random.default_rng(1)
    cases = [random_problem(rng) for _ in range(1000)]
    verdicts = [case.identified for case in cases]
    assert 200 < sum(verdicts) < 900
    assert verdicts == [y0_identifies(case) for case in cases]


@seeded
@given(st.integers(0, 10**6))
def test_projection_keeps_separation(seed):
    """m-separation in the projection is networkx's d-separation in the DAG."""
    rng = np.random.default_rng(seed)
    dag = random_problem(rng, sizes=(6, 10)).dag
    visible = [v for v in dag if v.startswith("V")]
    hidden = set(dag) - set(rng.choice(visible, 5, replace=False).tolist())
    graph = ADMG.from_dag(dag).project_out(hidden)
    source, *others = rng.permutation(graph.order).tolist()
    observed = {v for v in others if rng.random() < 0.4}
    connected = graph.m_connected([source], observed)
    for node in others:
        assert (node not in connected) == nx.is_d_separator(dag, source, node, observed - {node})


@seeded
@given(st.integers(0, 10**6))
def test_adjustment_on_a_dag_is_the_optimal_set(seed):
    case = random_problem(np.random.default_rng(seed), n_treatments=1, n_outcomes=1)
    dag = case.dag.subgraph(case.nodes)
    (x,), (y,) = case.treatments, case.outcomes
    on_paths = nx.descendants(dag, x) & (nx.ancestors(dag, y) | {y})
    optimal = {parent for v in on_paths for parent in dag.pred[v]} - on_paths - {x}
    estimand = DMLIDIdentifier().identify_effect(dag, x, y)
    assert set(estimand.get_backdoor_variables()) == optimal


def test_a_deep_recursion_stays_small():
    """Each level of a nested napkin adds a ratio: written as a tree, it would be exponential."""
    depth = 14
    chain = [f"{kind}{k}" for k in range(depth) for kind in "WR"] + ["X", "Y"]
    directed = " ".join(f"{a}-{b}" for a, b in itertools.pairwise(chain))
    ties = [f"W{k}-{other}" for k in range(depth) for other in ("X", "Y")]
    ties += [f"W{k}-R{k + 1}" for k in range(depth - 1)]
    case = problem(directed, " ".join(ties))
    assert case.has_ratio
    assert len(parts(case.query.joint)) < 20 * depth**2
    assert len(str(DMLIDIdentifier().identify_effect(case.dag, "X", "Y"))) < 100_000


def test_printed_formulas():
    frontdoor = DMLIDIdentifier().identify_effect("X -> M -> Y; X <-> Y", "X", "Y")
    assert "P(Y | do(X)) = Σ_{M} P(M | X) · M[Y | M; X']" in str(frontdoor)
    assert "M[Y | M; X'] = Σ_{X'} P(X') P(Y | X', M)" in str(frontdoor)
    napkin = DMLIDIdentifier().identify_effect("W -> R -> X -> Y; W <-> {X Y}", "X", "Y")
    assert "pool_{R} (M[X, Y | R; W] / M[X | R; W])" in str(napkin)
    assert "Positivity" in str(napkin)
    assert r"\frac{M[\text{X}, \text{Y} \mid \text{R}; \text{W}]}" in napkin._repr_latex_()


def test_names_stay_text_in_latex():
    name = "a_$<script>\\"
    latex = DMLIDIdentifier().identify_effect(nx.DiGraph([(name, "Y")]), name, "Y")._repr_latex_()
    assert r"\text{a}{\_}{\$}{\lt}\text{script}{\gt}{\backslash}" in latex
    assert "<" not in latex


def test_means_can_be_identified_where_the_joint_law_is_not():
    estimand = DMLIDIdentifier().identify_effect("X -> A; X <-> B; A <-> B", "X", ["A", "B"])
    assert estimand.identified
    assert not estimand.jointly_identified
    assert "joint distribution of A, B is not identifiable" in str(estimand)
