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

BART_RUNS = {500: 80, 2000: 40}
RUNS = {500: 100, 2000: 60, 20_000: 10}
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
    for n, runs in BART_RUNS.items():
        found = np.array([repeat(_against_bart, runs, name, n).mean(axis=0) for name in PUBLISHED])
        ratios = found[:, [0, 2, 3]] / found[:, [1, 1, 4]]
        frame = pd.DataFrame(ratios, list(PUBLISHED), ["dmlid", "limit", "conditional effect"])
        frame.loc[CONSTANT_EFFECT, "conditional effect"] = np.nan
        means = geometric_mean(frame), geometric_mean(frame.drop("Kang-Schafer"))
        frame.loc["geometric mean"], frame.loc["without Kang-Schafer"] = means
        show(f"Mean squared error over BART's, n = {n:,}, {runs} runs", frame)


def _judged(name, n, seed):
    draw = (PUBLISHED | ROUGH)[name](n, seed)
    return judged(_fitted(draw).effects.iloc[0], draw.truth)


def coverage():
    for n, runs in RUNS.items():
        for title, names in ({"Published": PUBLISHED} | SURFACE_SETS).items():
            rows = {name: summary(*repeat(_judged, runs, name, n).T) for name in names}
            mean = np.mean([row["coverage"] for row in rows.values()])
            show(f"{title}, n = {n:,}: mean coverage {mean:.1%}", rows)


def _covers(graph, name, n, seed):
    equations, text, treatment, truth = ROUGH_GRAPHS[graph]
    result = estimate(model_of(simulate(partial(equations, name), text, n, seed, treatment)))
    return judged(result.effects.iloc[0], truth)[2]


def rough_graphs():
    for n, runs in RUNS.items():
        frame = pd.DataFrame(
            {g: [repeat(_covers, runs // 2, g, s, n).mean() for s in ROUGH] for g in ROUGH_GRAPHS},
            list(ROUGH),
        )
        for title, names in SURFACE_SETS.items():
            frame.loc[f"{title}: mean"] = frame.loc[names].mean()
        show(f"Coverage by surface and graph, n = {n:,}, {runs // 2} runs", frame)


if __name__ == "__main__":
    main(__doc__, (coverage, rough_graphs, against_bart))
