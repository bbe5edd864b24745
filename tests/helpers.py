import re
from pathlib import Path

import numpy as np
import pandas as pd
from dowhy import CausalModel
from scipy.special import expit

import dowhy_dmlid  # noqa: F401

PLAIN = "W -> X; W -> Y; X -> Y"
ROOT = Path(__file__).parents[1]


def code_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


def plain(n=1000, seed=0, slope=1.0):
    """The effect is 2; the naive difference is about 3.7."""
    rng = np.random.default_rng(seed)
    w = rng.standard_normal(n)
    x = (rng.random(n) < expit(slope * w)).astype(int)
    return pd.DataFrame({"W": w, "X": x, "Y": 2 * x + 2 * w + rng.standard_normal(n)})


def estimate(data, graph=PLAIN, treatment="X", outcome="Y", params=None, **arguments):
    model = CausalModel(data, treatment, outcome, graph=graph)
    return model.estimate_effect(method_name="dmlid", method_params=params, **arguments)


def model_of(dataset):
    return CausalModel(dataset.data, dataset.treatment, dataset.outcome, graph=dataset.graph)


def assert_near(result, truth, largest_error):
    """Within 3.5 standard errors, which must be small enough for that to mean something."""
    error = result.get_standard_error()
    assert np.all(error < largest_error)
    assert np.all(np.abs(result.value - np.asarray(truth)) < 3.5 * error)


def assert_same(first, second, tolerance=1e-7):
    np.testing.assert_allclose(first.value, second.value, rtol=tolerance)
    np.testing.assert_allclose(
        first.get_standard_error(), second.get_standard_error(), rtol=tolerance
    )


def assert_holds(result, truth, widest=np.inf):
    low, high = result.get_confidence_intervals()
    assert low < truth < high < low + widest
