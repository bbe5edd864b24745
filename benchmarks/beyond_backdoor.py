"""Bias and coverage: python benchmarks/beyond_backdoor.py [study ...] [--runs 400]"""

import argparse

import numpy as np
from common import estimate, model_of, repeat, show, summary
from graph_models import GRAPH_MODELS, NAPKIN, VARIED_MODELS

from dowhy_dmlid import datasets


def average(name, seed):
    result = estimate(model_of(GRAPH_MODELS[name](2000, seed)))
    return result.value, result.get_standard_error()


def routes(runs):
    rows = {}
    for name, make in GRAPH_MODELS.items():
        example = make(2000, 0)
        values, errors = repeat(average, runs, name).T
        truth = example.true_effect
        route = estimate(model_of(example)).plan.route
        rows[name] = {"route": route, "truth": truth, "naive": make(100_000, 0).naive_effect}
        rows[name] |= summary(values - truth, errors)
    show("Average effects, n = 2,000", rows)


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


STUDIES = {study.__name__: study for study in (routes, populations, napkins)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    for study in arguments.studies:
        STUDIES[study](arguments.runs)
