"""Wall time and peak memory, side by side with peers: python benchmarks/speed.py [study ...]

Run it on an idle machine. Our times run from the table to the printed result, with defaults.
"""

import subprocess
import sys
import threading
import time
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import peers
import psutil
import speed_inputs as inputs
from backdoor_models import BACKDOOR_MODELS, has_size
from common import geometric_mean, main, quiet, show
from dowhy import CausalModel
from graph_models import NAPKIN
from joblib import cpu_count
from lightgbm import LGBMClassifier, LGBMRegressor
from published_models import PUBLISHED
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold

from dowhy_dmlid import DMLIDIdentifier, datasets, read_graph

SPLITS = (cpu_count(), 1), (1, cpu_count())  # a peer's cores go to each model, or to its folds


def once(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def seconds(function, repeats=3):
    """The median of some calls after the first. One that takes over a second is timed once."""
    times = []
    while len(times) <= repeats:
        times.append(once(function))
        if times[0] > 1:
            return times[0]
    return float(np.median(times[1:]))


def model_of(data, graph=None, treatment="X"):
    if graph is None:
        return CausalModel(data, "X", "Y", common_causes=list(data.columns[:-2]))
    graph = read_graph(graph) if isinstance(graph, str) else graph
    return CausalModel(data, treatment, "Y", graph=graph)


def ours(model, params=None, **arguments):
    result = model.estimate_effect(method_name="dmlid", method_params=params, **arguments)
    str(result)
    return result


def at_its_best(fit):
    return min(seconds(partial(fit, *split), 1) for split in SPLITS)


def _against_doubleml(data, rounds):
    """Median seconds of each, timed in turn so that a slow spell hits both."""
    model, peer = model_of(data), partial(peers.doubleml_lightgbm, data, 100)
    splits = SPLITS if len(data) < 200_000 else SPLITS[1:]  # the faster on so many rows
    mine, first = [once(ours, model)], {split: once(peer, *split) for split in splits}
    best = min(first, key=first.get)
    theirs = [first[best]]
    for _ in range(rounds - 1):
        mine.append(once(ours, model))
        theirs.append(once(peer, *best))
    return np.median(mine), np.median(theirs)


def tables(sizes=(500, 2000, 20_000, 200_000)):
    """The accuracy benchmarks' own tables, once our workers and the peer's have started."""
    models = BACKDOOR_MODELS | PUBLISHED
    _against_doubleml(inputs.backdoor(5000), 3)
    for n in sizes:
        found = {}
        for name in (name for name in models if has_size(name, n)):
            data, theirs = models[name](n, 0).data, {}
            if n >= 2000:
                mine, theirs["DoubleML"] = _against_doubleml(data, 3 if n == 2000 else 1)
            else:
                mine = seconds(partial(ours, model_of(data)))
            if n == 500 or (n == 2000 and name in PUBLISHED):
                theirs["BART"] = once(peers.bart, data)
            found[name] = {"seconds": mine} | {peer: time / mine for peer, time in theirs.items()}
            print(name, n, found[name], file=sys.stderr)
        frame = pd.DataFrame.from_dict(found, orient="index")
        frame.loc["geometric mean"], frame.loc["least"] = geometric_mean(frame), frame.min()
        show(f"Our seconds, and how many times faster than each peer, n = {n:,}", frame)


def columns():
    rows = {
        count: {"seconds": seconds(partial(ours, model_of(inputs.backdoor(10_000, count))), 1)}
        for count in (200, 2000)
    }
    names = " ".join(f"C{k}" for k in range(1000))
    graph = read_graph(f"{NAPKIN}; {{{names}}} -> {{W R X Y}}")
    identify = partial(DMLIDIdentifier().identify_effect, graph, "X", "Y")
    rows["identifying a napkin with 1,000"] = {"seconds": seconds(identify)}
    show("Covariates, n = 10,000", rows)


def _bare_fits(data, regression, propensity, folds):
    w, x, y = data.iloc[:, :-2].to_numpy(), data.X.to_numpy(), data.Y.to_numpy()
    for train, test in folds:
        clone(propensity).fit(w[train], x[train]).predict_proba(w[test])
        for arm in (train[x[train] == 0], train[x[train] == 1]):
            clone(regression).fit(w[arm], y[arm]).predict(w[test])


def _doubleml(data, models, folds, threads, jobs):
    models = [
        clone(m).set_params(n_jobs=threads) if hasattr(m, "num_leaves") else m for m in models
    ]
    peers.doubleml(data, *models, folds, jobs)


def same_learner():
    learners = {
        "LightGBM": (LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)),
        "linear": (LinearRegression(), LogisticRegression()),
    }
    rows = {}
    for n in (2000, 200_000):
        data = inputs.backdoor(n)
        folds = list(KFold(5, shuffle=True, random_state=0).split(data))
        for name, models in learners.items():
            params = {"model_regression": models[0], "model_propensity": models[1], "cv": folds}
            mine = seconds(partial(ours, model_of(data), params), 2)
            peer = at_its_best(partial(_doubleml, data, models, folds))
            bare = seconds(partial(_bare_fits, data, *models, folds), 2)
            rows[name, n] = {
                "dmlid": mine,
                "DoubleML/dmlid": peer / mine,
                "dmlid/bare": mine / bare,
            }
    show("Seconds with the same learner and folds", rows)


def discrete():
    rows = {}
    for make in (datasets.napkin, datasets.frontdoor):
        for n in (2000, 10_000_000):
            example = make(n)
            data = example.data
            mine = seconds(partial(ours, model_of(data, example.graph)))
            grouped = seconds(lambda data=data: data.groupby(list(data)[:-1]).Y.mean())
            rows[make.__name__, n] = {"dmlid": mine, "dmlid/groupby": mine / grouped}
    show("Seconds with discrete causes. The front-door's outcome is continuous", rows)


def identification():
    rows = {}
    for with_ratio in (False, True):
        times, found = [], []
        for seed in range(20):
            query = inputs.large_graph(seed, with_ratio)
            start = time.perf_counter()
            estimand = DMLIDIdentifier().identify_effect(*query)
            times.append(time.perf_counter() - start)
            found.append((estimand.identified, " / " in str(estimand)))
        rows["planted napkin" if with_ratio else "1 to 5 treatments"] = dict(
            zip(["identified", "ratios"], np.sum(found, axis=0), strict=True),
            median=np.median(times),
            slowest=max(times),
        )
    show("Seconds to identify, on 20 graphs with 1,000 nodes, 3,000 edges and 100 hidden", rows)
    rows = {}
    for count in (2, 5, 10):
        model = model_of(*inputs.stages(count))
        fits = ours(model).plan.fits_per_fold
        rows[count] = {"fits per fold": fits, "seconds": seconds(partial(ours, model), 1)}
    show("Stages of a sequential back-door, n = 5,000", rows)


def _measured(route):
    """In a fresh process: seconds, the frame's bytes, and the peak above the baseline."""
    quiet()
    process, done = psutil.Process(), threading.Event()
    imported = process.memory_info().rss
    data, graph = inputs.ROUTES[route][0](1_000_000, 50)
    model, peak = model_of(data, graph), [0]

    def watch():
        while not done.wait(0.01):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    ours(model, **inputs.ROUTES[route][1])
    done.set()
    return time.perf_counter() - start, data.memory_usage().sum(), peak[0] - imported


def memory():
    rows = {}
    for route in inputs.ROUTES:
        with get_context("spawn").Pool(1) as pool:
            elapsed, frame, peak = pool.apply(_measured, (route,))
        rows[route] = {"seconds": elapsed, "frame, MB": frame / 1e6, "peak/frame": peak / frame}
    show("A million rows, 50 covariates. The peak is above the baseline after import", rows)


def routes():
    """Medians of three rounds, after a call that pays for imports and workers."""
    runs = {
        route: partial(ours, model_of(*make(100_000, 20)), **arguments)
        for route, (make, arguments) in inputs.ROUTES.items()
    }
    once(runs["back-door"])
    times = pd.DataFrame([{route: once(run) for route, run in runs.items()} for _ in range(3)])
    rows = times.median().to_frame("seconds")
    rows["over back-door"] = rows.seconds / rows.seconds["back-door"]
    show("Routes on the same 20 covariates, n = 100,000", rows)


def afterwards():
    rows = {}
    for n in (2000, 50_000):
        model = model_of(inputs.backdoor(n))
        result, once = ours(model), seconds(partial(ours, model))
        refute = partial(model.refute_estimate, None, result, num_simulations=4, random_state=0)
        strengths = {"effect_strength_on_treatment": [0.1] * 4, "effect_strength_on_outcome": 0.1}
        for name in ("placebo_treatment_refuter", "random_common_cause", "data_subset_refuter"):
            rows.setdefault(name, {})[n] = seconds(partial(refute, name), 1) / 4 / once
        for name, options in (
            ("bootstrap_refuter", {}),
            ("dummy_outcome_refuter", {}),
            ("add_unobserved_common_cause", strengths | {"plotmethod": None}),
        ):
            rows.setdefault(name, {})[n] = seconds(partial(refute, name, **options), 1) / 4 / once
        for name, run in {
            "conditional_effects": partial(result.conditional_effects, "W0"),
            "cate": partial(result.cate, ["W0", "W1"]),
            "sensitivity": result.sensitivity,
            "diagnostics": lambda result=result: str(type(result).diagnostics.func(result)),
        }.items():
            rows.setdefault(name, {})[n] = seconds(run, 1) / once
    show("Time over that of one estimate; for refuters, of each simulation", rows)


def importing():
    code = "import time, dowhy; t = time.time(); import dowhy_dmlid; print(time.time() - t)"
    ours = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)]
    whole = seconds(lambda: subprocess.run([sys.executable, "-c", "import dowhy"], check=True), 2)
    show("Seconds to import", {"": {"dowhy": whole, "then dowhy_dmlid": np.median(ours)}})


STUDIES = tables, columns, same_learner, discrete, identification, memory, routes, afterwards

if __name__ == "__main__":
    main(__doc__, (*STUDIES, importing))
