"""Running and summarising simulations."""

import argparse
import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
from dowhy import CausalModel
from joblib import Parallel, delayed
from scipy.stats import binom

from dowhy_dmlid import read_graph


def quiet():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


def model_of(dataset):
    quiet()
    graph = read_graph(dataset.graph)
    return CausalModel(dataset.data, dataset.treatment, dataset.outcome, graph=graph)


def estimate(model, params=None, **arguments):
    """Default settings, but on one core: the simulations fill the others."""
    params = {"n_jobs": 1, **(params or {})}
    return model.estimate_effect(method_name="dmlid", method_params=params, **arguments)


def repeat(function, runs, *arguments, jobs=-1):
    """The results of function(*arguments, seed) for each seed, as one array."""
    start = time.perf_counter()
    results = Parallel(jobs)(delayed(function)(*arguments, seed) for seed in range(runs))
    print(*arguments, f"{time.perf_counter() - start:.0f} s", file=sys.stderr)
    return np.array(results)


def timed(function, *arguments):
    """The result, and the processor's seconds."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def is_honest(covered):
    """In 300 runs, not significantly below 94% (one-sided, 1%), and at most 98.5%."""
    honest = binom.cdf(covered.sum(), len(covered), 0.94) > 0.01 and covered.mean() <= 0.985
    return honest if len(covered) >= 300 else ""


def judged(row, truth):
    """A row of ``effects`` as its error, its standard error, and whether it holds the truth."""
    return row.iloc[0] - truth, row.std_error, row.ci_lower <= truth <= row.ci_upper


def summary(errors, std_errors, covered=None):
    covered = np.abs(errors) <= 1.959964 * std_errors if covered is None else covered > 0
    return {
        "bias": errors.mean(),
        "std_error": std_errors.mean(),
        "rmse": np.sqrt(np.mean(errors**2)),
        "coverage": covered.mean(),
        "runs": len(errors),
        "honest": is_honest(covered),
    }


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def show(title, rows):
    frame = pd.DataFrame.from_dict(rows, orient="index") if isinstance(rows, dict) else rows
    print(f"\n{title}\n{frame.round(3).to_string()}", flush=True)


def main(description, studies, **options):
    """Run the studies named on the command line, or all. ``options`` become integer flags."""
    by_name = {study.__name__: study for study in studies}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("studies", nargs="*", default=list(by_name), help=", ".join(by_name))
    for name, default in options.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = vars(parser.parse_args())
    quiet()
    for name in arguments.pop("studies"):
        by_name[name](**arguments)
