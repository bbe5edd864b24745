"""Error and coverage of the defaults, against the true nuisances and against peers.

python benchmarks/accuracy.py [--sizes 500 2000 20000] [--models ...] [--peers] [--cache DIRECTORY]
"""

import argparse

import numpy as np
import pandas as pd
from backdoor_models import BACKDOOR_MODELS, HELD_OUT, has_size
from common import estimate, judged, model_of, quiet, repeat, show, summary
from dowhy import CausalModel
from graph_models import GRAPH_MODELS, HELD_OUT_GRAPHS, true_effect
from joblib import Memory
from peers import PEERS, run_peer

RUNS = {500: 40, 2000: 60, 20_000: 10}
GRAPH_RUNS = 300  # at n = 2,000, to judge each graph's coverage by itself
PEER_RUNS, PEER_SIZE = 30, 2000


def limit(draw):
    """The same score with the true nuisances."""
    x, y, (control, treated) = draw.data.X.to_numpy(), draw.data.Y.to_numpy(), draw.means
    weights = x / draw.propensity - (1 - x) / (1 - draw.propensity)
    scores = treated - control + weights * (y - np.where(x, treated, control))
    return scores.mean() - draw.truth


def ours(name, n, seed):
    """The error, the standard error, whether the interval holds, and the limit's error."""
    quiet()
    if name in GRAPH_MODELS:
        model, truth, best = model_of(GRAPH_MODELS[name](n, seed)), true_effect(name), np.nan
    else:
        draw = BACKDOOR_MODELS[name](n, seed)
        model = CausalModel(draw.data, "X", "Y", common_causes=draw.covariates)
        truth, best = draw.truth, np.nan if draw.means is None else limit(draw)
    return *judged(estimate(model).effects.iloc[0], truth), best


def row(results):
    return summary(*results.T[:3])


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def averaged(frame, means, geometric):
    held = frame.index.isin([*HELD_OUT, *HELD_OUT_GRAPHS])
    parts = {"all": frame, "tuned on": frame[~held], "held out": frame[held]}
    return {
        part: {**rows[means].mean(), **np.exp(np.log(rows[geometric]).mean())}
        for part, rows in parts.items()
    }


def study(names, n, runs):
    results = {
        name: repeat(ours, GRAPH_RUNS if name in GRAPH_MODELS and n == 2000 else runs, name, n)
        for name in names
        if has_size(name, n)
    }
    rows = {
        name: row(r) | {"rmse/limit": rmse(r[:, 0]) / rmse(r[:, 3])} for name, r in results.items()
    }
    frame = pd.DataFrame.from_dict(rows, orient="index")
    frame["rmse, first runs"] = [rmse(r[:PEER_RUNS, 0]) for r in results.values()]
    show(f"dmlid, n = {n:,}", frame)
    show("Mean coverage, geometric mean ratio", averaged(frame, ["coverage"], ["rmse/limit"]))
    return results


def compare(results, run):
    rows, ratios = {}, {}
    for name in (name for name in results if name in BACKDOOR_MODELS):
        found = {peer: repeat(run, PEER_RUNS, peer, name, PEER_SIZE) for peer in PEERS}
        mine = results[name][:PEER_RUNS]
        rows |= {(name, tool): row(r) for tool, r in ({"dmlid": mine} | found).items()}
        ratios[name] = {peer: (rmse(mine[:, 0]) / rmse(r[:, 0])) ** 2 for peer, r in found.items()}
        ratios[name]["RMSE over the best"] = max(ratios[name].values()) ** 0.5
    show(f"Peers, n = {PEER_SIZE:,}, {PEER_RUNS} paired runs", rows)
    frame = pd.DataFrame.from_dict(ratios, orient="index")
    show("Our mean squared error over theirs", frame)
    show("Geometric means", averaged(frame, [], list(PEERS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=list(RUNS), choices=list(RUNS))
    parser.add_argument("--models", nargs="+", default=[*BACKDOOR_MODELS, *GRAPH_MODELS])
    parser.add_argument("--peers", action="store_true", help="also run DoubleML and EconML")
    parser.add_argument("--cache", help="a directory that keeps the peers' slow results")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        found = study(arguments.models, size, RUNS[size])
        if size == PEER_SIZE and arguments.peers:
            compare(found, Memory(arguments.cache, verbose=0).cache(run_peer))
