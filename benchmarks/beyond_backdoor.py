"""Routes, populations and napkins: python benchmarks/beyond_backdoor.py [study ...] [--runs 300]"""

import time
from itertools import combinations, product

import numpy as np
import pandas as pd
from common import estimate, main, model_of, quiet, repeat, show, summary
from dowhy import CausalModel
from graph_models import NAPKIN, VARIED_MODELS

from dowhy_dmlid import NotEstimableError, datasets, read_graph


def _random_query(rng, n_treatments):
    """4 to 9 nodes; each pair has an edge with chance 0.2 to 0.6, a confounder 0.05 to 0.35."""
    nodes = [f"V{k}" for k in range(rng.integers(4, 10))]
    chances = {"->": rng.uniform(0.2, 0.6), "<->": rng.uniform(0.05, 0.35)}
    pairs = product(combinations(nodes, 2), chances)
    edges = [f"{a} {arrow} {b}" for (a, b), arrow in pairs if rng.random() < chances[arrow]]
    treatments = rng.choice(nodes[:-1], n_treatments, replace=False).tolist()
    return nodes, "; ".join(nodes + edges), treatments


def _attempt(n_treatments, seed):
    """Whether an identifiable query on continuous columns is estimated, and the seconds taken."""
    quiet()
    rng = np.random.default_rng([n_treatments, seed])
    while True:
        nodes, graph, treatments = _random_query(rng, n_treatments)
        data = pd.DataFrame(rng.standard_normal((400, len(nodes))), columns=nodes)
        data[treatments] = data[treatments] > 0
        model = CausalModel(data, treatments, nodes[-1], graph=read_graph(graph))
        if model.identify_effect(method_name="dmlid").identified:
            start = time.perf_counter()
            try:
                return np.isfinite(estimate(model, {"cv": 2}).value), time.perf_counter() - start
            except NotEstimableError:
                return False, time.perf_counter() - start


def estimable(runs):
    rows = {}
    for n_treatments in (1, 2):
        estimated, seconds = repeat(_attempt, max(runs, 1000), n_treatments).T
        rows[n_treatments] = {
            "estimated": estimated.mean(),
            "refused": (1 - estimated).sum(),
            "slowest refusal": max(seconds[estimated == 0], default=0),
        }
    show("Identifiable queries with only the treatments discrete, by their number", rows)


def targeted(name, seed):
    model = model_of(VARIED_MODELS[name](2000, seed))
    found = [estimate(model, target_units=units) for units in ("att", "atc")]
    groups = estimate(model).conditional_effects("V")
    return [(e.value, e.get_standard_error()) for e in found] + [
        *zip(groups.effect, groups.std_error, strict=True)
    ]


def populations(runs):
    rows = {}
    for name, make in VARIED_MODELS.items():
        example = make(2000, 0)
        seen = example.intervene({})
        gain = example.intervene({"X": 1}).Y - example.intervene({"X": 0}).Y
        targets = {"att": seen.X == 1, "atc": seen.X == 0, "V=0": seen.V == 0, "V=1": seen.V == 1}
        results = repeat(targeted, runs, name)
        for k, (target, members) in enumerate(targets.items()):
            truth = gain[members].mean()
            found = summary(results[:, k, 0] - truth, results[:, k, 1])
            rows[f"{name}, {target}"] = {"truth": truth, **found}
    show("Target populations, n = 2,000", rows)


def refutation(dataset):
    model = model_of(dataset)
    return model.refute_estimate(None, estimate(model), method_name="verma_constraint")


def by_level(continuous, seed):
    test = refutation(datasets.napkin(2000, seed, continuous))
    return test.estimated_effect, *test.effects_by_level, test.refutation_result["p_value"]


def leaky_napkin(world):
    datasets.napkin(1).equations(world)
    r, y = world.columns["R"], world.columns["Y"]
    world.observe("Y", np.maximum(y, r * world.coin(-1.2)))


def leak_p_value(seed):
    return refutation(datasets.simulate(leaky_napkin, NAPKIN, 5000, seed)).refutation_result[
        "p_value"
    ]


def napkins(runs):
    runs, rows = max(runs, 1000), {}
    for name, continuous in (("binary", False), ("continuous W and Y", True)):
        results = repeat(by_level, runs, continuous)
        truth = datasets.napkin(continuous=continuous).true_effect
        pooled, *fixed = np.mean((results[:, :3] - truth) ** 2, axis=0)
        rows[name] = {
            "MSE, pooled over best fixed R": pooled / min(fixed),
            "Verma test rejects": np.mean(results[:, 3] < 0.05),
        }
    rows["R -> Y left out, n = 5,000"] = {
        "Verma test rejects": np.mean(repeat(leak_p_value, runs) < 0.05)
    }
    show(f"Napkins, n = 2,000, {runs} runs", rows)


if __name__ == "__main__":
    main(__doc__, (estimable, populations, napkins), runs=300)
