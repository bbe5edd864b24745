import networkx as nx
import pytest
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
        ("pag { A -> B }", "many causal graphs"),
        ("dag { S [selected] A -> S }", "selection bias"),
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
