"""Exploring from data, and the time to decide a class: python benchmarks/classes.py [study ...]"""

import time
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
from common import main, quiet, repeat, show

from dowhy_dmlid import DMLIDIdentifier, GraphClass, explore
from dowhy_dmlid.graph.pag import pag_of_mag


def _random_model(size, is_confounded, has_effect, rng):
    """Mixed columns and curved effects. The treatment is binary, and the outcome comes last."""
    slopes = rng.uniform(0.5, 1.2, (size, size)) * rng.choice([-1, 1], (size, size))
    slopes *= np.triu(rng.random((size, size)) < 2.4 / size, 1)
    x = int(rng.integers(2, size - 1))
    slopes[x, -1] = 1.0
    if not has_effect:
        slopes[x] = 0
    hidden = np.zeros((2, size))
    for row in hidden if is_confounded else ():
        row[rng.choice(size, 2, replace=False)] = 1
    is_binary, is_curved = rng.random((2, size)) < 0.3
    is_binary[x], seed = True, rng.integers(2**30)

    def draw(n, do=None):
        noise, values = np.random.default_rng(seed), np.zeros((n, size))
        shared = noise.standard_normal((n, 2)) @ hidden
        for k in range(size):
            causes = np.where(is_curved, 1.5 * np.tanh(values), values)
            signal = causes @ slopes[:, k] + shared[:, k] + noise.standard_normal(n)
            values[:, k] = (
                do if k == x and do is not None else signal > 0 if is_binary[k] else signal
            )
        return pd.DataFrame(values).add_prefix("V")

    return draw, f"V{x}", f"V{size - 1}"


def _one_table(is_confounded, has_effect, has_tiers, seed):
    quiet()
    draw, x, y = _random_model(6, is_confounded, has_effect, np.random.default_rng(seed))
    truth, data = (draw(200_000, 1)[y] - draw(200_000, 0)[y]).mean(), draw(5000)
    at = list(data).index(x)
    tiers = [list(data)[:at], [x], list(data)[at + 1 :]] if has_tiers else None
    table = explore(data, x, y, tiers)
    holds, has_number = (table.ci_lower <= truth) & (truth <= table.ci_upper), table.effect.notna()
    return has_number[0], holds[0], has_number.any(), holds.any()


def exploring(runs):
    rows = {}
    for key in product((False, True), repeat=3):
        leads, is_right, answers, holds = repeat(_one_table, runs, *key).sum(axis=0)
        rows[key] = {
            "leads with a number": leads / runs,
            "which is right": is_right / leads,
            "has a number": answers / runs,
            "and holds the truth": holds / answers,
        }
    show(f"By hidden confounders, an effect, and tiers; 6 columns, 5,000 rows, {runs} models", rows)


def _seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _large_pag(degree, rng):
    dag = nx.DiGraph([e for e in combinations(range(200), 2) if rng.random() < degree / 200])
    dag.add_nodes_from(range(200))
    mag = {f"V{a}": {f"V{b}": ">-"[b < a] for b in nx.all_neighbors(dag, a)} for a in dag}
    return repr(GraphClass("pag", pag_of_mag(mag)))


def speed(runs):
    rows, rng = {}, np.random.default_rng(0)
    for degree in (2, 5, 20, 60):
        rows[f"a PAG of 200 nodes and degree {degree}"] = [
            _seconds(DMLIDIdentifier().identify_effect, _large_pag(degree, rng), "V100", "V199")
            for _ in range(5)
        ]
    models = [_random_model(10, True, True, rng) for _ in range(5)]
    rows["explore, 10 columns"] = [_seconds(explore, draw(5000), x, y) for draw, x, y in models]
    show("Seconds", {name: {"mean": np.mean(v), "worst": max(v)} for name, v in rows.items()})


if __name__ == "__main__":
    main(__doc__, (exploring, speed), runs=50)
