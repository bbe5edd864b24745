from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from causallearn.graph.Edge import Edge
from causallearn.graph.Endpoint import Endpoint
from causallearn.graph.GeneralGraph import GeneralGraph
from causallearn.graph.GraphNode import GraphNode
from causallearn.graph.NodeType import NodeType
from causallearn.utils.GraphUtils import GraphUtils
from dowhy import CausalModel
from helpers import plain
from hypothesis import given, settings
from hypothesis import strategies as st

from dowhy_dmlid import read_graph

FRONTDOOR = {("X", "M"), ("M", "Y"), frozenset("XY")}
DAGITTY = """dag {
bb="-0.5,-0.5,0.5,0.5"
"M" [pos="0.000,-0.100"]
X [exposure,pos="-0.400,0.100"]
Y [outcome,pos="0.400,0.100"]
M <- X [pos="-0.2,0.3"]
M -> { Y }
X <-> Y
}
"""
GML = """graph [ directed 1
  node [ id 0 label "X" ] node [ id 1 label "M" ] node [ id 2 label "Y" ]
  node [ id 3 label "U" observed "no" ]
  edge [ source 0 target 1 ] edge [ source 1 target 2 ]
  edge [ source 3 target 0 ] edge [ source 3 target 2 ]
]"""


def meaning(dag):
    """Directed edges as pairs, and each hidden node as the set of its children."""
    hidden = {node for node, latent in dag.nodes(data="latent") if latent}
    directed = {(tail, head) for tail, head in dag.edges if tail not in hidden}
    return directed | {frozenset(dag.succ[node]) for node in hidden}


@pytest.mark.parametrize(
    "text",
    [
        "X -> M -> Y; X <-> Y",
        "X->M, M->Y, X<->Y",
        "\n  X -> M  # first\n  M -> Y // second\n  Y <-> X\n  X <-> Y\n",
        "digraph { X -> M -> Y; X -> Y [dir=both] }",
        'strict digraph G {\n rankdir=LR;node [shape=box]\n X -> M; Y -> M [dir="back"]; X <-> Y }',
        "digraph{ subgraph cluster_a { X -> M; subgraph { M -> Y } } U [latent=true]; U -> {X Y} }",
        "digraph { X -> M -> Y { edge [dir=both] X -> Y } }",
        "digraph { { node [latent] U } U -> X:n; U -> Y; X -> M /* a -> b */ M -> Y }",
        'digraph { X [label=<<b>dose</b>>, color="#f00"]; X -> M -> Y; X <-> Y; }',
        "dag{ U [unobserved] X <- U -> Y X -> M -> Y }",
        DAGITTY,
        "\ufeff" + DAGITTY.replace("\n", "\r\n"),
        GML,
        'Creator "yEd"\n' + GML,
    ],
)
def test_spellings_of_one_graph(text, tmp_path):
    assert meaning(read_graph(text)) == FRONTDOOR
    path = tmp_path / "graph.txt"
    path.write_bytes(text.encode())
    assert meaning(read_graph(path)) == meaning(read_graph(str(path))) == FRONTDOOR


def test_names_are_left_alone():
    dag = read_graph('dag { lead_exposure -> "latent score" -> größe.dot; graph1 -> node_a }')
    assert list(dag) == ["lead_exposure", "latent score", "größe.dot", "graph1", "node_a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag { A -- B }", "A -- B"),
        ("dag { A @-> B }", "A @-> B"),
        ("A o-> B", "A o-> B"),
        ("dag { A @-@ B }", "A @-@ B"),
        ("digraph { A -> B [dir=none] }", "A -- B"),
        ("pag { A -> B }", "no valid PAG"),
        ("X -> Y; Y -> X", "cycle: X -> Y -> X"),
        ("digraph {\n A -> B\n A -> }", "line 3"),
        ("digraph { A -> B", "braces must match"),
        ("blood pressure -> Y", "need quotes"),
        ("X -> blood pressure", "need quotes"),
        ("A, B -> Y", "ambiguous"),
        ("", "Cannot read"),
        (GML.replace("directed 1", ""), "undirected"),
        (GML.replace('"M"', '"X"'), "label 'X'"),
        ("graph [ directed 1 node [ id ", "GML"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read_graph(text)


def test_a_missing_file_is_not_taken_for_a_node():
    with pytest.raises(FileNotFoundError):
        read_graph("no/such/graph.dot")


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text(st.characters(exclude_characters="\\"), min_size=1), min_size=2, unique=True)
)
def test_any_quoted_name_survives(names):
    quoted = ['"' + name.replace('"', '\\"') + '"' for name in names]
    dag = read_graph("digraph { " + " -> ".join(quoted) + " }")
    assert list(dag.edges) == list(nx.utils.pairwise(names))


def edges_of(text):
    return {e if isinstance(e, frozenset) else "".join(e) for e in meaning(read_graph(text))}


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ("dir=both, arrowtail=none, arrowhead=normal", "AB"),
        ("dir=both, arrowtail=normal, arrowhead=none", "BA"),
        ("dir=both, arrowtail=vee, arrowhead=empty", frozenset("AB")),
        ("dir=both arrowhead=none", "BA"),
        ("dir=back, arrowhead=odot", "BA"),  # Graphviz draws no head here
        ("arrowtail=normal", "AB"),
        ("dir=both, arrowtail=odot", "A o-> B"),
        ("arrowhead=odot", "A -o B"),
        ("arrowhead=none", "A -- B"),
        ("dir=back, arrowtail=none", "A -- B"),
        ("arrowhead=diamond", "diamond"),
        ("dir=sideways", "sideways"),
        ("style=invis", "invis"),
    ],
)
def test_an_edge_means_its_two_ends(ends, expected):
    for text in (f"digraph {{ A -> B [{ends}] }}", f"digraph {{ edge [{ends}]; {{ A -> B }} }}"):
        if len(expected) == 2:
            assert edges_of(text) == {expected}
        else:
            with pytest.raises(ValueError, match=f"{expected}.*no causal reading"):
                read_graph(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dag { o->x o->y x->y }", {"ox", "oy", "xy"}),
        ("dag { x<-o y<-o }", {"ox", "oy"}),
        ("dag { o -> x o -> y }", {"ox", "oy"}),
        ("c->x c->y x->y", {"cx", "cy", "xy"}),
        ("c -> x c -> y x -> y", {"cx", "cy", "xy"}),
        ("dag { edge [latent] edge -> {x y} }", {frozenset("xy")}),
        ("dag { node [u] node -> {x y} x -> y }", {frozenset("xy"), "xy"}),
        ("edge -> x; subgraph -> x; graph -> x", {"edgex", "subgraphx", "graphx"}),
        ('digraph { "a" + "b" -> "c\\\nd" -> "e\\\r\nf" }', {"abcd", "cdef"}),
        ("digraph { subgraph s { a } subgraph s { b } -> c }", {"ac", "bc"}),
        ("digraph { subgraph s { edge [dir=back] } a -> b subgraph s { c -> d } }", {"ab", "dc"}),
        ("graph { a -- b [dir=forward] }", {"ab"}),
        ("digraph { <a> -> b:port:n -> -1.5 [weight=1e-05] }", {"ab", "b-1.5"}),
        ("digraph {\n# 1 a line from a preprocessor\n a -> आय }", {"aआय"}),
        ("digraph { 0 [label=a]; 1 [label=<<b>b</b>>]; 0 -> 1 }", {"ab"}),
        ("{" * 60 + "a -> b" + "}" * 60, {"ab"}),
        (GML.replace("label", "name"), {"XM", "MY", frozenset("XY")}),
        (
            'graph [ directed 1 node [ id 0 label "a" ] node [ id 1 label "b" ] edge [ source 0 '
            'target 1 graphics [ sourceArrow "standard" targetArrow "standard" ] ] ]',
            {frozenset("ab")},
        ),
    ],
)
def test_the_rest_of_each_language(text, expected):
    assert edges_of(text) == expected


@pytest.mark.parametrize(
    ("mark", "spellings"),
    [
        ("latent", ["latent", "l", "unobserved", "u", "u=1", 'pos="1,2",u']),
        ("exposure", ["exposure", "e", "source"]),
        ("outcome", ["outcome", "o", "target"]),
        ("adjusted", ["adjusted", "a"]),
    ],
)
def test_dagittys_marks(mark, spellings):
    for spelling in spellings:
        assert read_graph(f"dag {{ C [{spelling}] C -> X }}").nodes["C"] == {mark: True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag { C [latnet] }", "'latnet' is unknown"),
        ("digraph { C [latnet=true] }", "slip for 'latent'"),
        ("digraph { C [observed=partly] }", "true or false"),
        ("U -> X [latent]", "is for a node"),
        ("node [latent]; node -> X", 'write "node"'),
        ("strict digraph { X -> Y; X -> Y [dir=both] }", "drawn twice"),
        ("A <- B [dir=both]", "no causal reading"),
        ("X -> blood pressure -> Y", "need quotes"),
        ("X -> item#1 -> Y", "need quotes"),
        ("dag { X -> a-1 }", "need quotes"),
        ("dag { X \u2192 Y }", "Edges are"),
        ("dag { X <=> Y }", "Edges are"),
        ("dag { X <-o Y }", "X <-o Y"),
        ("X -> Y; Y = W", "column 11"),
        ("digraph { a -> b } digraph { b -> c }", "column 20"),
        ('digraph { a -> "b }', "column 16"),
        ("digraph { a -> b /* b -> c }", "column 18"),
    ],
)
def test_nothing_is_skipped(text, message):
    with pytest.raises(ValueError, match=message):
        read_graph(text)


def group(letter, count):
    return "{" + " ".join(f"{letter}{k}" for k in range(count)) + "}"


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "a -> b;" * 300_000, "2,000,000 characters"),
        (lambda: "{" * 101 + "a -> b" + "}" * 101, "100 levels"),
        (lambda: "graph [ " + "a [ " * 5000, "100 levels"),
        (lambda: f"{group('a', 1000)} -> {group('b', 1000)}", "500,000"),
    ],
)
def test_limits(make, limit):
    with pytest.raises(ValueError, match=f"limit of {limit}"):
        read_graph(make())
    with pytest.raises(ValueError, match=f"limit of {limit}"):
        CausalModel(plain(), "X", "Y", graph=make())


NAMES = ["age", "blood pressure", "größe", "edge", "x.1", 'the "dose"', "o", "7up"]


@pytest.mark.parametrize("seed", range(10))
def test_what_other_tools_write_comes_back(seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(NAMES).tolist()
    pairs = [pair for pair in combinations(names, 2) if rng.random() < 0.4]
    arrows, confounded = pairs[::2], pairs[1::2]
    hidden = names[0]

    def check(source):
        dag = read_graph(source)
        assert {v for v in names if dag.nodes[v].get("latent")} == {hidden}
        assert set(dag.subgraph(names).edges) == set(arrows)
        assert {frozenset(dag[u]) for u in dag if u not in names} == set(map(frozenset, confounded))

    nodes = {name: GraphNode(name) for name in rng.permutation(names).tolist()}
    nodes[hidden].set_node_type(NodeType.LATENT)
    learned = GeneralGraph(list(nodes.values()))
    for tail, edges in ((Endpoint.TAIL, arrows), (Endpoint.ARROW, confounded)):
        for a, b in edges:
            learned.add_edge(Edge(nodes[a], nodes[b], tail, Endpoint.ARROW))
    check(GraphUtils.to_pydot(learned))

    drawing = nx.MultiDiGraph(arrows)
    drawing.add_nodes_from(names)
    drawing.add_edges_from(confounded, dir="both")
    drawing.nodes[hidden]["latent"] = True
    check("\n".join(nx.generate_gml(drawing)))
    check(nx.nx_pydot.to_pydot(drawing).to_string())
