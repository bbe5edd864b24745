"""Tables with holes: python benchmarks/missing_values.py [study ...]"""

from functools import cache, partial

import numpy as np
import pandas as pd
from common import estimate, judged, main, model_of, quiet, repeat, show, summary, timed
from dowhy import CausalModel
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from dowhy_dmlid import datasets

AT_RANDOM = {"missing": "at_random"}
GRAPHS = {
    "back-door": (datasets.backdoor, "W1 X Y"),
    "front-door": (partial(datasets.frontdoor, continuous=True), "X M Y"),
    "napkin": (partial(datasets.napkin, continuous=True), "W R X Y"),
    "two-stage": (datasets.two_stage, "C Z X2 Y"),
}


@cache
def _truth(name):
    return GRAPHS[name][0]().true_effect


def _punched(data, column, seed):
    """About 30% of the column. Holes depend on two other columns, and on their product."""
    others = [v for v in data if v != column]
    first, last = ((data[v] - data[v].mean()) / data[v].std() for v in (others[0], others[-1]))
    if column != "Y" and (treatments := [v for v in others if v.startswith("X")]):
        first = 2.0 * data[treatments[-1]] - 1
    chance = 0.85 * expit(-0.75 + 0.9 * last + 0.4 * first + 0.7 * first * last)
    return data.assign(
        **{column: data[column].mask(np.random.default_rng(seed).random(len(data)) < chance)}
    )


def _one_role(name, column, seed):
    quiet()
    example = GRAPHS[name][0](2000, seed)
    data = _punched(example.data, column, seed + 10**6)
    holed, dropped = (
        CausalModel(d, example.treatment, "Y", graph=example.graph) for d in (data, data.dropna())
    )
    found, seconds = timed(estimate, holed, AT_RANDOM)
    naive = judged(estimate(dropped).effects.iloc[0], _truth(name))[2]
    cost = seconds / timed(estimate, model_of(example))[1]
    return *judged(found.effects.iloc[0], _truth(name)), naive, data[column].isna().mean(), cost


def roles(runs):
    rows = {}
    for name, (_, columns) in GRAPHS.items():
        for column in columns.split():
            found = repeat(_one_role, runs, name, column)
            extra = dict(
                zip(("complete cases", "missing", "cost"), found[:, 3:].mean(0), strict=True)
            )
            rows[name, column] = summary(*found[:, :3].T) | extra
    show("Holes in each role, n = 2,000", rows)


def _scattered(is_curved, seed):
    quiet()
    rng, n = np.random.default_rng(seed), 2000
    w = 0.87 * rng.standard_normal((n, 20)) + 0.5 * rng.standard_normal((n, 1))
    x = rng.random(n) < expit(w[:, :8] @ np.resize([0.35, -0.2], 8))
    y = x + w @ (0.9 ** np.arange(20) * 0.5) + rng.standard_normal(n)
    y += is_curved * (np.sin(2 * w[:, 0]) + 0.5 * w[:, 1] * w[:, 2] + 0.5 * x * w[:, 3])
    holes = rng.random(w.shape) < 0.1 * expit((y - y.mean()) / y.std() + x - x.mean())[:, None]
    results = []
    for values in (np.where(holes, np.nan, w), w):
        data = pd.DataFrame(values).add_prefix("W").assign(X=1 * x, Y=y)
        model = CausalModel(data, "X", "Y", common_causes=list(data.columns[:-2]))
        found, seconds = timed(estimate, model, AT_RANDOM)
        results += [*judged(found.effects.iloc[0], 1.0), seconds]
    return results


def scattered(runs):
    rows = {}
    for name in ("linear", "curved"):
        found = repeat(_scattered, runs, name == "curved")
        holed, whole = summary(*found[:, :3].T), summary(*found[:, 4:7].T)
        ratios = holed["rmse"] / whole["rmse"], found[:, 3].sum() / found[:, 7].sum()
        rows[name] = holed | dict(zip(("rmse over whole", "cost"), ratios, strict=True))
    show("20 covariates that each lack 5%, n = 2,000", rows)


def _doubleml(data, regression, classifier):
    from doubleml import DoubleMLSSM, DoubleMLSSMData

    frame = data.assign(S=1 * data.Y.notna(), Y=data.Y.fillna(0))
    prepared = DoubleMLSSMData(frame, "Y", "X", s_col="S")
    return DoubleMLSSM(prepared, regression, classifier, classifier).fit().coef[0]


def _against_doubleml(seed):
    quiet()
    example = datasets.backdoor(2000, seed)
    data = _punched(example.data, "Y", seed + 10**6)
    model, quick = CausalModel(data, "X", "Y", graph=example.graph), {"verbose": -1, "n_jobs": 1}
    return [
        timed(lambda: estimate(model, AT_RANDOM).value),
        timed(_doubleml, data, LGBMRegressor(**quick), LGBMClassifier(**quick)),
        timed(_doubleml, data, LinearRegression(), LogisticRegression()),
    ]


def against_doubleml(runs):
    values, seconds = repeat(_against_doubleml, runs).T
    table = {"mse": np.mean((values - _truth("back-door")) ** 2, 1), "seconds": seconds.mean(1)}
    names = ["dmlid", "DoubleMLSSM, LightGBM", "DoubleMLSSM, linear"]
    show("A missing outcome, n = 2,000", pd.DataFrame(table, names))


if __name__ == "__main__":
    main(__doc__, (scattered, against_doubleml, roles), runs=200)
