"""A new intervention and a new outcome, written as docs/architecture.md says."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_near, model_of
from sklearn.dummy import DummyRegressor
from test_policies import DOSE, FRONTDOOR

from dowhy_dmlid import datasets
from dowhy_dmlid.estimands.outcomes import Outcome, Standardisation
from dowhy_dmlid.inference.means import Output
from dowhy_dmlid.interventions.protocol import Movement


@dataclass(frozen=True)
class Times(Movement):
    factor: float

    @property
    def natural(self):
        return Times(1)

    def moved(self, values):
        return values * self.factor

    def then(self, other):
        return Times(self.factor * other.factor)

    def inverse(self):
        return Times(1 / self.factor)

    def label(self, column):
        return f"times {self.factor:g}"


@dataclass(frozen=True)
class AtMost(Outcome):
    threshold: float

    def values(self, sample, rows):
        return 1.0 * (sample.data(self.nodes[0], rows) <= self.threshold)[:, None]


@pytest.mark.filterwarnings("ignore:Poor overlap")
@pytest.mark.parametrize("params", [{}, {"model_regression": DummyRegressor()}])
@pytest.mark.parametrize("example", [DOSE, FRONTDOOR], ids=["back-door", "front-door"])
def test_a_new_intervention(example, params):
    model = model_of(example)
    result = model.estimate_effect(None, "dmlid", treatment_value=Times(0.5), method_params=params)
    truth = (example.intervene({"X": Times(0.5)}).Y - example.intervene({}).Y).mean()
    assert_near(result, truth, abs(truth) / 3)


@pytest.mark.parametrize("example", [datasets.backdoor(), datasets.frontdoor(continuous=True)])
def test_a_new_outcome(example):
    effect = model_of(example).estimate_effect(method_name="dmlid").estimator.effect
    output = Output("P(Y ≤ t)", (0, 1), event_size=1)
    outcomes = [AtMost(("Y",), (output,), Standardisation(), t) for t in (0, 1.5)]
    found = effect.ask(outcomes=outcomes).means.estimates
    truth = [(t >= example.intervene({"X": x}).Y).mean() for x in (0, 1) for t in (0, 1.5)]
    assert np.all(np.abs(found.value - truth) < np.minimum(3.5 * found.std_error, 0.05))
