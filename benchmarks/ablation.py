"""What each part of the default learner is worth: python benchmarks/ablation.py [--runs 3]

The measure is the outcome regression's squared error against the true means, on fresh rows.
"""

import time

import numpy as np
import pandas as pd
from backdoor_models import TUNED_ON, named, normal
from common import geometric_mean, main, repeat, show
from published_models import PUBLISHED

from dowhy_dmlid.data.table import Table
from dowhy_dmlid.learners.auto import AutoLearner
from dowhy_dmlid.learners.base import Task
from dowhy_dmlid.learners.proposals import JOINT, SIMPLE, strong_lines
from dowhy_dmlid.learners.tuning import Tuning

PROPOSERS = [propose.__name__ for propose in (strong_lines, *SIMPLE, *JOINT)]
PARTS = [*PROPOSERS, "ridges", "scores", "trees"]
MODELS = {k: v for k, v in (TUNED_ON | PUBLISHED).items() if not k.startswith(("IHDP", "ACIC"))}


def three_way(rng, n):
    w = rng.standard_normal((8, n))
    mean = w[0] * w[1] * w[2] + w[3]
    return w, np.full(n, 0.5), mean, mean + 1, normal


MODELS |= named({"three-way product": three_way})


def losses(name, n, parts, seed):
    draw = MODELS[name](2 * n, seed)
    table = Table.of(draw.data, draw.data.columns, ["Y"], {}, {})
    inputs, ones = [table[v] for v in (*draw.covariates, "X")], np.ones(n)
    features = [column.feature(held=column.name == "X") for column in inputs]
    train, fresh = ([c.data[rows] for c in inputs] for rows in (slice(n), slice(n, None)))
    task = Task(features, train, table["Y"].values_at(slice(n)), ones, ones, None, seed)
    truth, found = np.choose(draw.data.X.to_numpy(), draw.means)[n:], []
    for part in (None, *parts):
        start, learner = time.process_time(), AutoLearner(Tuning(omitted=frozenset([part])))
        model = learner.regress(task, probability=len(table["Y"].levels) == 2)
        found.append((np.mean((model(fresh) - truth) ** 2), time.process_time() - start))
    return found


def without_each_part(runs):
    rows = {}
    for n, parts in ((1500, PARTS[:-1]), (20_000, PARTS[-1:])):  # trees need many rows
        found = np.array([repeat(losses, runs, name, n, parts).mean(axis=0) for name in MODELS])
        for k, part in enumerate(parts, start=1):
            loss, seconds = (pd.Series(v, list(MODELS)) for v in (found[:, k] / found[:, 0]).T)
            rows[part] = {
                "error": geometric_mean(loss),
                "worst": loss.max(),
                "on": loss.idxmax(),
                "time": geometric_mean(seconds),
            }
    show("Without each part, over the whole learner", rows)


if __name__ == "__main__":
    main(__doc__, (without_each_part,), runs=3)
