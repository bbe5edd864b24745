"""Coverage on everyday designs: python benchmarks/everyday.py [suite or part of a name ...]"""

import argparse

import numpy as np
import pandas as pd
from common import estimate, is_honest, quiet, show
from dowhy import CausalModel
from everyday_models import SUITES
from joblib import Parallel, delayed

from dowhy_dmlid import NotEstimableError, read_graph


def run(make, seed):
    quiet()
    case = make(np.random.default_rng(seed))
    model = CausalModel(case.data, case.treatment, "Y", graph=read_graph(case.graph))
    arguments = dict(case.arguments)
    try:
        result = estimate(model, arguments.pop("method_params", None), **arguments)
        row = result.effects.iloc[0] if case.read is None else case.read(result)
    except NotEstimableError:
        return {"refused": 1}
    return case.peers | {
        "refused": 0,
        "error": row.iloc[0] - case.truth,
        "covers": row.ci_lower <= case.truth <= row.ci_upper,
        "width": row.ci_upper - row.ci_lower,
        "rejects": row.get("p_value", np.nan) < 0.05 if case.truth == 0 else np.nan,
        "allowance": "allowance" in str(result),
    }


def summarised(make, runs):
    found = pd.DataFrame(
        Parallel(-1)(delayed(run)(make, seed) for seed in range(runs)), dtype=float
    )
    row, answered = {"refused": found.refused.mean()}, found[found.refused == 0]
    if answered.empty:
        return row
    rmse = np.sqrt((answered**2).mean())
    row |= {"bias": answered.error.median(), "rmse": rmse.error, "width": answered.width.median()}
    row |= answered[["covers", "rejects", "allowance"]].mean().to_dict()
    row["honest"] = is_honest(answered.covers)
    if "within width" in answered:
        row["width/within"] = answered.width.mean() / answered["within width"].mean()
    return row | {
        f"rmse/{peer}": rmse.error / rmse[peer] for peer in ("plain", "linear") if peer in rmse
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--runs", type=int, default=300)
    given = parser.parse_args()
    for suite, designs in SUITES.items():
        chosen = [k for k in designs if any(name == suite or name in k for name in given.names)]
        if chosen:
            rows = {name: summarised(designs[name], given.runs) for name in chosen}
            show(suite, pd.DataFrame.from_dict(rows, orient="index").dropna(axis=1, how="all"))
