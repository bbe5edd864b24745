"""The three experiments of Jung, Tian and Bareinboim (AAAI 2021), on models of our own.

python examples/paper_experiments.py [--runs 40] [--output paper_experiments.png]

Both graphs have 20 binary covariates. Their effects are mild and logistic, so that logistic
regressions are all but right until an experiment spoils them. DML and the plug-in get the same
models on the same folds.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from dowhy import CausalModel
from joblib import Parallel, delayed
from matplotlib import pyplot
from scipy import special
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from dowhy_dmlid import datasets, read_graph

SIZES = [500, 1000, 2000, 5000, 10_000]
WIDE = "{" + " ".join(f"W{k}" for k in range(20)) + "}"


def covariates(world, first, second):
    """Twenty bits that reflect two hidden causes. Returns their standardised sum."""
    bits = [world.observe(f"W{k}", world.coin(0.3 * first + 0.8 * second)) for k in range(20)]
    return (sum(bits) - 10) / 4


def napkin(world):
    left, right = world.noise(), world.noise()
    r = world.observe("R", world.coin(0.7 * covariates(world, left, right)))
    x = world.observe("X", world.coin(2 * r - 1 + 0.7 * left))
    world.observe("Y", world.coin(2 * x - 1 + 1.2 * right))


def plan(world):
    x1_w, x1_y, w_y = world.noise(), world.noise(), world.noise()
    x1 = world.observe("X1", world.coin(0.4 * x1_w + 0.6 * x1_y))
    r = world.observe("R", world.coin(1.2 * x1 - 0.6))
    w = covariates(world, x1_w + x1 - 0.5, w_y)
    x2 = world.observe("X2", world.coin(0.7 * w + 0.4 * x1 - 0.2))
    world.observe("Y", world.coin(r + 2 * x2 - 1.5 + 0.6 * x1_y + 1.2 * w_y))


GRAPHS = {
    "Napkin": (napkin, f"{{A B}} -> {WIDE} -> R -> X -> Y; A -> X; B -> Y", ("X",)),
    "Plan": (
        plan,
        f"X1 -> {{R X2}} -> Y; {{X1 A B}} -> {WIDE} -> X2; A -> X1; B -> Y; X1 <-> Y",
        ("X1", "X2"),
    ),
}


class Perturbed(LogisticRegression):
    """Log odds that are off by an amount of the order n^(-1/4)."""

    def __init__(self, C=0.05, n=1):
        super().__init__(C=C)
        self.n = n

    def predict_proba(self, X):
        size = self.n**-0.25
        log_odds = self.decision_function(X) * (1 - 2 * size) + 2 * size
        return special.expit(np.column_stack([-log_odds, log_odds]))


def learners(n):
    """For each experiment, the regression and the propensity model."""
    right, blind = LogisticRegression(C=0.05), DummyClassifier()
    return {
        "All models off by n^(-1/4)": (Perturbed(n=n), Perturbed(n=n)),
        "Regressions misspecified": (blind, right),
        "Propensities misspecified": (right, blind),
    }


def errors(name, n, truth, seed):
    warnings.simplefilter("ignore")
    equations, graph, treatments = GRAPHS[name]
    data = datasets.simulate(equations, graph, n, seed, treatments).data
    model = CausalModel(data, list(treatments), "Y", graph=read_graph(graph))
    found = []
    for experiment, (regression, propensity) in learners(n).items():
        for score in ("dml", "plugin"):
            params = {"model_regression": regression, "model_propensity": propensity}
            params |= {"score": score, "cv": 2, "route": "formula"}
            value = model.estimate_effect(method_name="dmlid", method_params=params).value
            found.append((name, experiment, score, n, abs(value - truth)))
    return found


def mean_errors(runs):
    truths = {
        name: datasets.simulate(equations, graph, 1, 0, treatments).true_effect
        for name, (equations, graph, treatments) in GRAPHS.items()
    }
    jobs = [(name, n, truths[name], seed) for name in GRAPHS for n in SIZES for seed in range(runs)]
    rows = [row for found in Parallel(-1)(delayed(errors)(*job) for job in jobs) for row in found]
    table = pd.DataFrame(rows, columns=["graph", "experiment", "score", "n", "error"])
    return table.groupby(["graph", "experiment", "score", "n"], sort=False).error.mean().unstack()


def draw(table):
    figure, grid = pyplot.subplots(
        2, 3, figsize=(10, 5.5), sharex=True, sharey="row", layout="constrained"
    )
    for axes, ((graph, experiment), rows) in zip(
        grid.flat, table.groupby(level=[0, 1], sort=False), strict=True
    ):
        for (*_, score), row in rows.iterrows():
            label = {"dml": "DML", "plugin": "Plug-in"}[score]
            axes.loglog(SIZES, row[SIZES], "o-", label=f"{label}, slope {row['slope']:.2f}")
        axes.set_title(f"{graph}: {experiment.lower()}", fontsize=10)
        axes.set_xticks(SIZES, [f"{n:,}" for n in SIZES])
        axes.set_yticks(ticks := [0.01, 0.02, 0.05, 0.1], [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.legend(frameon=False, fontsize=9, loc="lower left")
    figure.supxlabel("Rows", fontsize=10)
    figure.supylabel("Mean absolute error of the effect", fontsize=10)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--output", default="paper_experiments.png")
    arguments = parser.parse_args()
    table = mean_errors(arguments.runs)
    table["slope"] = np.polyfit(np.log(SIZES), np.log(table[SIZES]).T, 1)[0]
    print(table.round(3).to_string())
    draw(table).savefig(arguments.output, dpi=110)
