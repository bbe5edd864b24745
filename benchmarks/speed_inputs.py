"""Tables and graphs for timing. None of them was used to tune the learner."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

from dowhy_dmlid import Shift


def _covariates(rng, n, count):
    return {f"W{k}": rng.standard_normal(n) for k in range(count)}


def backdoor(n, count=20, seed=0):
    """A curve, a step, a product and some slopes, among covariates that do not matter."""
    rng = np.random.default_rng(seed)
    columns = _covariates(rng, n, count)
    w = list(columns.values())
    x = rng.binomial(1, expit(0.6 * w[0] + 0.5 * np.sin(w[1]) + 0.6 * (w[2] > 0.5) - 0.3 * w[3]))
    mean = w[0] + np.sin(2 * w[1]) + (w[2] > 0.5) + 0.5 * w[3] * w[4] + 0.3 * sum(w[5:10])
    return pd.DataFrame(columns | {"X": x, "Y": x + mean + rng.standard_normal(n)})


def frontdoor(n, count=50, seed=0):
    """The table and its graph, with two continuous mediators."""
    rng = np.random.default_rng(seed)
    columns = _covariates(rng, n, count)
    w, hidden = list(columns.values()), rng.standard_normal(n)
    graph = f"X -> {{M1 M2}} -> Y; X <-> Y; {{{' '.join(columns)}}} -> {{X M1 M2 Y}}"
    x = columns["X"] = rng.binomial(1, expit(hidden + 0.5 * w[0] - 0.4 * w[1]))
    m1 = columns["M1"] = 0.7 * x + 0.5 * np.tanh(w[2]) + rng.standard_normal(n)
    m2 = columns["M2"] = 0.4 * x + 0.3 * w[0] + rng.standard_normal(n)
    columns["Y"] = m1 + np.sin(m2) + w[0] + 0.3 * w[3] ** 2 + hidden + rng.standard_normal(n)
    return pd.DataFrame(columns), graph


def napkin(n, count, seed=0):
    rng = np.random.default_rng(seed)
    columns = _covariates(rng, n, count)
    c, (left, right) = list(columns.values()), rng.standard_normal((2, n))
    graph = f"W -> R -> X -> Y; W <-> {{X Y}}; {{{' '.join(columns)}}} -> {{W R X Y}}"
    w = columns["W"] = 0.6 * left + right + 0.5 * np.sin(c[1]) + 0.6 * rng.standard_normal(n)
    r = columns["R"] = rng.binomial(1, expit(1.3 * np.tanh(w) + 0.3 * c[0]))
    x = columns["X"] = rng.binomial(1, expit(2.2 * r - 1.1 + 0.7 * left + 0.5 * (c[2] > 0.5)))
    columns["Y"] = x + c[0] + np.sin(2 * c[1]) + 0.5 * c[3] * c[4] + right + rng.standard_normal(n)
    return pd.DataFrame(columns), graph


def dose(n, count, seed=0):
    data, rng = backdoor(n, count, seed), np.random.default_rng(seed + 1)
    x = 0.5 * data.W0 + 0.4 * np.sin(data.W1) + 0.4 * (data.W2 > 0.5) + rng.standard_normal(n)
    data["X"], data["Y"] = x, data.Y - data.X + np.sin(x)
    return data, None


ROUTES = {
    "back-door": (lambda n, count: (backdoor(n, count), None), {}),
    "front-door": (frontdoor, {}),
    "napkin": (napkin, {}),
    "shift": (dose, {"treatment_value": Shift(0.5)}),
    "dose": (dose, {}),
}


def stages(count, n=5000, seed=0):
    """A sequential back-door: the table, its graph and the treatments."""
    rng = np.random.default_rng(seed)
    columns, x, z = {}, rng.integers(2, size=n), np.zeros(n)
    for k in range(count):
        columns[f"Z{k}"] = z = 0.5 * z + 0.4 * x + rng.standard_normal(n)
        columns[f"X{k}"] = x = rng.binomial(1, expit(5 * x - 2.5 + 0.3 * z))
    data = pd.DataFrame(columns).assign(Y=sum(columns.values()) + rng.standard_normal(n))
    graph = nx.transitive_closure(nx.path_graph(list(data), nx.DiGraph))
    return data, graph, [f"X{k}" for k in range(count)]


def large_graph(seed, with_ratio, n_nodes=1000, n_edges=3000, n_hidden=100):
    """A random DAG with a query; ``with_ratio`` plants a napkin at its end."""
    rng = np.random.default_rng(seed)
    names = [f"V{k}" for k in range(n_nodes - n_hidden)]
    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    planted = names[-4:] if with_ratio else []
    free = len(names) - len(planted)
    for k in range(n_hidden):
        graph.add_node(f"U{k}", latent=True)
        ends = [names[j] for j in rng.choice(free, 2, replace=False)]
        if with_ratio and k < 2:
            ends = [planted[0], planted[2 + k]]
        graph.add_edges_from((f"U{k}", end) for end in ends)
    nx.add_path(graph, planted)
    graph.add_edges_from((names[j], node) for node in planted for j in rng.choice(free, 5))
    while graph.number_of_edges() < n_edges:
        start = rng.integers(free - 1)
        graph.add_edge(names[start], names[min(start + rng.geometric(0.03), free - 1)])
    if with_ratio:
        return graph, [planted[2]], [planted[3]]
    ancestors = sorted(nx.ancestors(graph, names[-1]) & set(names))
    return graph, rng.choice(ancestors, 1 + seed % 5, replace=False).tolist(), [names[-1]]
