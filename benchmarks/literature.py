"""Designs that others published, and rough surfaces: python benchmarks/literature.py [study ...]"""

from functools import partial

import numpy as np
import pandas as pd
from accuracy import limit
from common import estimate, geometric_mean, judged, main, model_of, quiet, repeat, show, summary
from dowhy import CausalModel
from graph_models import ROUGH_GRAPHS
from peers import bart
from published_models import CONSTANT_EFFECT, HELD_OUT_SURFACES, PUBLISHED, ROUGH

from dowhy_dmlid.datasets import simulate

RUNS = {500: 80, 2000: 40, 20_000: 5}
SURFACE_SETS = {
    "Rough": [name for name in ROUGH if name not in HELD_OUT_SURFACES],
    "Rough, held out": HELD_OUT_SURFACES,
}


def _fitted(draw):
    quiet()
    return estimate(CausalModel(draw.data, "X", "Y", common_causes=draw.covariates))


def _against_bart(name, n, seed):
    """Three errors in the average effect, then two mean squared errors in each row's."""
    draw = PUBLISHED[name](n, seed)
    result, theirs = _fitted(draw), bart(draw.data).mean(axis=1)
    rows = result.cate(draw.covariates, "auto").effect(draw.data), theirs
    errors = result.value - draw.truth, theirs.mean() - draw.truth, limit(draw)
    return *np.square(errors), *(np.mean((v - np.diff(draw.means, axis=0)) ** 2) for v in rows)


def against_bart():
    for n, runs in list(RUNS.items())[:2]:
        found = np.array([repeat(_against_bart, runs, name, n).mean(axis=0) for name in PUBLISHED])
        ratios = found[:, [0, 2, 3]] / found[:, [1, 1, 4]]
        frame = pd.DataFrame(ratios, list(PUBLISHED), ["dmlid", "limit", "conditional effect"])
        frame.loc[CONSTANT_EFFECT, "conditional effect"] = np.nan
        means = geometric_mean(frame), geometric_mean(frame.drop("Kang-Schafer"))
        frame.loc["geometric mean"], frame.loc["without Kang-Schafer"] = means
        show(f"Mean squared error over BART's, n = {n:,}, {runs} runs", frame)


def _judged(name, n, seed):
    draw = PUBLISHED[name](n, seed)
    return *judged(_fitted(draw).effects.iloc[0], draw.truth), limit(draw)


def coverage():
    for n, runs in RUNS.items():
        found = {name: repeat(_judged, runs, name, n).T for name in PUBLISHED}
        rows = {
            name: summary(*r[:3]) | {"mse/limit": (r[0] @ r[0]) / (r[3] @ r[3])}
            for name, r in found.items()
        }
        mean = np.mean([row["coverage"] for row in rows.values()])
        show(f"Published, n = {n:,}: mean coverage {mean:.1%}", rows)


def _covers(graph, name, n, seed):
    seed += 1000 * list(ROUGH).index(name)  # so that surfaces do not share their luck
    if graph == "back-door":
        draw = ROUGH[name](n, seed)
        return judged(_fitted(draw).effects.iloc[0], draw.truth)[2]
    equations, text, treatment, truth = ROUGH_GRAPHS[graph]
    result = estimate(model_of(simulate(partial(equations, name), text, n, seed, treatment)))
    return judged(result.effects.iloc[0], truth)[2]


def rough():
    for n, runs in list(RUNS.items())[:2]:
        counts = {"back-door": runs // 2} | dict.fromkeys(ROUGH_GRAPHS, runs // 4)
        frame = pd.DataFrame(
            {g: [repeat(_covers, k, g, s, n).mean() for s in ROUGH] for g, k in counts.items()},
            list(ROUGH),
        )
        for title, names in SURFACE_SETS.items():
            frame.loc[f"{title}: mean"] = frame.loc[names].mean()
        show(f"Coverage by surface and graph, n = {n:,}, runs: {counts}", frame)


if __name__ == "__main__":
    main(__doc__, (coverage, rough, against_bart))
