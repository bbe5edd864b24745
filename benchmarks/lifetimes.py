"""Time to event, quantiles and long tables: python benchmarks/lifetimes.py [study ...]

The studies against_grf and against_lmtp need Rscript with those packages.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import estimate, judged, main, quiet, repeat, show, summary, timed
from dowhy import CausalModel
from lifetime_models import (
    BACK_DOORS,
    GRAPHS,
    HORIZON,
    censored,
    outcomes_by_arm,
    revenue,
    times_by_arm,
    true_long_effect,
    true_survival,
    visits,
)

from dowhy_dmlid import longitudinal

EVENT = {"event": "event", "horizon": HORIZON}
QUANTILES = [0.25, 0.5, 0.9]
N = 2000


def _risk(data, graph):
    quiet()
    return estimate(CausalModel(data, "X", "Y", graph=graph), EVENT)


def _true_risk(name):
    return -np.diff(true_survival(name, HORIZON))[0]


def _one_curve(name, seed):
    found = _risk(*censored(name, N, seed))
    curves = found.survival()
    truth = true_survival(name, curves.loc[0].index).ravel()
    mean = np.diff(np.minimum(times_by_arm(name), HORIZON).mean(axis=1))[0]
    return (
        *judged(found.effects.iloc[0], _true_risk(name)),
        *judged(found.restricted_mean().iloc[0], mean),
        np.all((curves.band_lower <= truth) & (truth <= curves.band_upper)),
    )


def survival(runs):
    rows = {}
    for name in GRAPHS:
        found = repeat(_one_curve, runs, name).T
        rows[name, "risk"] = summary(*found[:3])
        rows[name, "restricted mean"] = summary(*found[3:6])
        rows[name, "whole band"] = {"coverage": found[6].mean()}
    show("Censored times, n = 2,000", rows)


def _quantiles(data, graph):
    quiet()
    return estimate(CausalModel(data, "X", "Y", graph=graph)).quantiles(QUANTILES)


def _true_quantiles(name, shape=revenue):
    return np.diff(np.quantile(shape(outcomes_by_arm(name)), QUANTILES, axis=1))[:, 0]


def _one_quantile(name, seed):
    example = GRAPHS[name][0](N, seed)
    table = _quantiles(example.data.assign(Y=revenue(example.data.Y)), example.graph)
    return [judged(table.iloc[k], truth) for k, truth in enumerate(_true_quantiles(name))]


def quantiles(runs):
    rows = {}
    for name in GRAPHS:
        for level, found in zip(
            QUANTILES, repeat(_one_quantile, runs, name).swapaxes(0, 1), strict=True
        ):
            rows[name, level] = summary(*found.T)
    show("Quantiles of a skewed outcome with an atom at zero, n = 2,000", rows)


def _long_model(table):
    quiet()
    return longitudinal(table, "id", "period", "treated", "died", ["age"], ["marker"], event=True)


def _one_long(seed):
    return judged(estimate(_long_model(visits(N, seed))).effects.iloc[0], true_long_effect())


def long_tables(runs):
    show("Five periods, n = 2,000", {"risk": summary(*repeat(_one_long, runs).T)})


def _in_r(peer, tables):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{k}.csv") for k in range(len(tables))]
        for file, table in zip(files, tables, strict=True):
            table.to_csv(file, index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), peer, *files]
        return np.loadtxt(subprocess.check_output(command, text=True).splitlines(), ndmin=2)


def _compare(title, truth, ours, theirs):
    rows = {}
    for name, found in (("dmlid", ours), ("peer", theirs)):
        values, seconds = map(np.array, zip(*found, strict=True))
        rows[name] = {
            "mse × 1000": 1000 * np.mean((values - truth) ** 2),
            "seconds": seconds.mean(),
        }
    show(f"{title}, {len(ours)} runs", rows)


def against_grf(runs):
    for name in BACK_DOORS:
        tables = [censored(name, N, seed) for seed in range(runs)]
        ours = [timed(lambda pair: _risk(*pair).value, pair) for pair in tables]
        theirs = _in_r("grf", [data for data, _ in tables])
        _compare(f"causal_survival_forest, {name}", _true_risk(name), ours, theirs)


def _for_lmtp(table):
    wide = _long_model(table)._data.astype(float)
    deaths = (
        wide.filter(like="died").ffill(axis=1).where(lambda v: v == 1, wide.filter(like="died"))
    )
    seen = 1 * deaths.notna().rename(columns=lambda name: name.replace("died", "seen"))
    # lmtp censors after a period's treatment, so leaving counts before the last seen outcome.
    filled = wide.drop(columns=deaths.columns).fillna(0)
    return pd.concat([filled, seen, deaths], axis=1)


def against_lmtp(runs):
    tables = [visits(N, seed) for seed in range(runs)]
    ours = [timed(lambda t: estimate(_long_model(t)).value, table) for table in tables]
    _compare("lmtp_sdr", true_long_effect(), ours, _in_r("lmtp", list(map(_for_lmtp, tables))))


def _by_doubleml(data):
    from doubleml import DoubleMLData, DoubleMLQTE
    from lightgbm import LGBMClassifier

    np.random.seed(0)  # noqa: NPY002 - its splitter has no seed
    trees = LGBMClassifier(n_estimators=100, learning_rate=0.05, num_leaves=6, verbose=-1, n_jobs=1)
    return DoubleMLQTE(DoubleMLData(data, "Y", "X"), trees, trees, quantiles=QUANTILES).fit().coef


def against_doubleml(runs):
    for name, (make, _) in BACK_DOORS.items():
        examples = [make(N, seed) for seed in range(runs)]
        ours = [timed(lambda e: _quantiles(e.data, e.graph).effect, e) for e in examples]
        theirs = [timed(_by_doubleml, example.data) for example in examples]
        _compare(f"DoubleMLQTE, {name}", _true_quantiles(name, np.asarray), ours, theirs)


def curve_cost(runs):
    rows = {}
    for name in GRAPHS:
        for n in (N, 10 * N):
            found, risk = timed(_risk, *censored(name, n, 0))
            example = GRAPHS[name][0](n, 0)
            plain, mean = timed(estimate, CausalModel(example.data, "X", "Y", graph=example.graph))
            thresholds = np.quantile(example.data.Y, np.linspace(0.03, 0.97, 20))
            rows[name, n] = {
                "survival / risk": 1 + timed(found.survival)[1] / risk,
                "distribution / mean": 1 + timed(plain.distribution, thresholds)[1] / mean,
                "risk / mean": risk / mean,
            }
    show("An estimate with a 20-point curve, over the estimate alone", rows)


if __name__ == "__main__":
    studies = survival, quantiles, long_tables, against_grf, against_lmtp, against_doubleml
    main(__doc__, (*studies, curve_cost), runs=300)
