"""Conditional effects against BART's: python benchmarks/conditional.py [--runs 20]"""

import numpy as np
import pandas as pd
from common import estimate, main, quiet, repeat, show
from dowhy import CausalModel
from peers import bart
from published_models import CONSTANT_EFFECT, PUBLISHED

STAGES = ("auto", "forest", "linear")


def squared_errors(name, n, seed):
    quiet()
    draw = PUBLISHED[name](n, seed)
    result = estimate(CausalModel(draw.data, "X", "Y", common_causes=draw.covariates))
    found = [result.cate(draw.covariates, stage).effect(draw.data) for stage in STAGES]
    truth = draw.means[1] - draw.means[0]
    return [np.mean((effects - truth) ** 2) for effects in (*found, bart(draw.data).mean(axis=1))]


def against_bart(runs):
    for n in (500, 2000):
        names = [name for name in PUBLISHED if name not in CONSTANT_EFFECT]
        errors = np.array([repeat(squared_errors, runs, name, n).mean(axis=0) for name in names])
        frame = pd.DataFrame(errors[:, :-1] / errors[:, -1:], names, STAGES)
        frame.loc["geometric mean"] = np.exp(np.log(frame).mean())
        show(f"Mean squared error of each row's effect over BART's, n = {n:,}", frame)


if __name__ == "__main__":
    main(__doc__, (against_bart,), runs=20)
