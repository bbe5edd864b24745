"""Double machine learning for any identifiable causal effect, as a DoWhy plugin.

Importing this package makes ``method_name="dmlid"`` work in ``CausalModel``.

>>> from dowhy import CausalModel
>>> example = datasets.frontdoor()
>>> model = CausalModel(example.data, "X", "Y", graph="X -> M -> Y; X <-> Y")
>>> low, high = model.estimate_effect(method_name="dmlid").get_confidence_intervals()
>>> low < example.true_effect < high
True
"""

from . import datasets
from ._version import __version__
from .adapter.estimate import DMLIDEstimate
from .adapter.estimator import DMLIDEstimator
from .adapter.explore import explore
from .adapter.identifier import DMLIDEstimand, DMLIDIdentifier
from .adapter.longitudinal import longitudinal
from .adapter.possible import possible_effects
from .adapter.registration import plan, register
from .adapter.verma_refutation import VermaRefutation
from .analysis.verma import VermaTest
from .errors import NotEstimableError, NotIdentifiableError, OverlapWarning
from .estimation.program import Program
from .graph.classes import GraphClass
from .graph.reading import read_graph
from .inference.conditional_effect import ConditionalEffect
from .interventions import Rule, Shift
from .learners.estimators import AutoClassifier, AutoRegressor
from .reports.sensitivity import Sensitivity
from .reports.summary import DiagnosticsReport

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "ConditionalEffect",
    "DMLIDEstimand",
    "DMLIDEstimate",
    "DMLIDEstimator",
    "DMLIDIdentifier",
    "DiagnosticsReport",
    "GraphClass",
    "NotEstimableError",
    "NotIdentifiableError",
    "OverlapWarning",
    "Program",
    "Rule",
    "Sensitivity",
    "Shift",
    "VermaRefutation",
    "VermaTest",
    "__version__",
    "datasets",
    "explore",
    "longitudinal",
    "plan",
    "possible_effects",
    "read_graph",
]

register()
