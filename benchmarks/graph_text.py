"""Reading graph text: its speed, its limits, and its agreement with R's dagitty.

python benchmarks/graph_text.py [speed] [limits] [dagitty]. The last needs Rscript and r-dagitty.
"""

import json
import resource
import subprocess
import time
from multiprocessing import get_context

import networkx as nx
import numpy as np
from common import main, show

from dowhy_dmlid import read_graph

MEGABYTE = 1_000_000
_DAGITTY = """
library(dagitty); library(jsonlite)
cat(toJSON(lapply(fromJSON(file("stdin")), function(text) {
  g <- if (grepl("{", text, fixed = TRUE)) dagitty(text) else getExample(text)
  list(text = as.character(g), edges = edges(g)[c("v", "e", "w")], latent = I(latents(g)),
       exposure = I(exposures(g)), outcome = I(outcomes(g)), adjusted = I(adjustedNodes(g)))
}), auto_unbox = TRUE))
"""
_EXAMPLES = "M-bias confounding mediator paths Sebastiani Polzer Schipf Shrier Thoemmes Kampen"


def _filled(statement, frame="dag {{{}}}"):
    parts, size = [], 0
    while size < MEGABYTE:
        parts.append(statement.format(len(parts), len(parts) + 1))
        size += len(parts[-1])
    return frame.format("".join(parts))


def _seconds(text):
    start = time.perf_counter()
    try:
        result = f"{read_graph(text).number_of_edges():,} edges"
    except ValueError as error:
        result = str(error)[:70]
    return {"seconds": time.perf_counter() - start, "result": result}


def speed():
    texts = {
        "statements": _filled("a{} -> a{};\n"),
        "one chain": _filled("{}->", "dag {{{}y}}"),
        "bidirected": _filled("{}<->", "dag {{{}y}}"),
        "bare, on one line": _filled("a{}->a{} ", "{}"),
        "attributes": _filled('a{} -> a{} [dir=both, arrowtail=none, pos="1,2"]\n'),
        "labels": _filled("{0} [label=n{0}] {0}->{1} ", "digraph {{{}}}"),
        "subgraphs": _filled("subgraph s{{a{}}}", "digraph {{{} -> y}}"),
        "a cycle": _filled("{}->", "dag {{{}0}}"),
        "GML": "\n".join(nx.generate_gml(nx.path_graph(11_000, nx.DiGraph))),
    }
    show("Seconds to read a megabyte", {name: _seconds(text) for name, text in texts.items()})


def _capped(text):
    resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30,) * 2)
    return _seconds(text)


def limits():
    left, right = (" ".join(f"{side}{k}" for k in range(20_000)) for side in "ab")
    texts = {
        "100 MB": "a -> b;" * (100 * MEGABYTE // 7),
        "a million braces": "{" * MEGABYTE,
        "braces after a megabyte": _filled("a{} -> a{};\n", "{}") + "{" * 200,
        "nested GML": "graph [ " + "a [ " * 100_000,
        "400 million edges": f"{{{left}}} -> {{{right}}}",
    }
    with get_context("spawn").Pool(1) as pool:
        found = pool.map(_capped, texts.values())
    show("Seconds to refuse, under a cap of 2 GB", dict(zip(texts, found, strict=True)))


def _random_text(rng):
    names = rng.permutation(
        ["o", "e", "u", "edge", "strict", "x.1", '"a b"', "7up", "dag"]
    ).tolist()
    marks = ["u", "l", "latent", "unobserved", "e", "source", "o", "target", "a", 'pos="1,2"']
    parts = [f"{name} [{rng.choice(marks)}]" for name in names[::2]]
    for _ in range(8):
        a, b, c = (names[k] for k in sorted(rng.choice(len(names), 3, replace=False)))
        forms = [f"{a}->{b}", f"{c} <- {a} -> {b}", f"{a} <-> {c}", f"{a} -> {{{b} -> {c}}}"]
        parts.append(rng.choice(forms))
    return "dag { " + rng.choice([" ", "\n", "; "]).join(rng.permutation(parts)) + " }"


def _agrees(text, theirs):
    dag = read_graph(text)
    causes = [node for node in dag if node.startswith("U(")]
    ours = {*dag.subgraph(set(dag) - set(causes)).edges, *(frozenset(dag[u]) for u in causes)}
    kinds = {"->": tuple, "<->": frozenset}
    return ours == {kinds[e["e"]]((e["v"], e["w"])) for e in theirs["edges"]} and all(
        {v for v, on in dag.nodes(data=mark) if on and v not in causes} == set(theirs[mark])
        for mark in ("latent", "exposure", "outcome", "adjusted")
    )


def dagitty():
    rng = np.random.default_rng(0)
    texts = [_random_text(rng) for _ in range(300)]
    given = json.dumps([*texts, *_EXAMPLES.split()])
    read = json.loads(subprocess.check_output(["Rscript", "-e", _DAGITTY], input=given, text=True))
    read = list(read.values()) if isinstance(read, dict) else read
    agreed = {
        "as typed": [_agrees(*pair) for pair in zip(texts, read, strict=False)],
        "as dagitty writes them": [_agrees(theirs["text"], theirs) for theirs in read],
    }
    show("Same edges and marks", {k: {"graphs": len(v), "same": sum(v)} for k, v in agreed.items()})


if __name__ == "__main__":
    main(__doc__, (speed, limits, dagitty))
