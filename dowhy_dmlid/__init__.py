"""Double machine learning for any identifiable causal effect, as a DoWhy plugin.

Importing this package makes ``method_name="dmlid"`` work in ``CausalModel``.
"""

from . import datasets
from .adapter.estimate import DMLIDEstimate
from .adapter.estimator import DMLIDEstimator
from .adapter.identifier import DMLIDEstimand, DMLIDIdentifier
from .adapter.registration import plan, register
from .errors import NotEstimableError, NotIdentifiableError, OverlapWarning
from .graph.reading import read_graph
from .interventions import Rule, Shift

__all__ = [
    "DMLIDEstimand",
    "DMLIDEstimate",
    "DMLIDEstimator",
    "DMLIDIdentifier",
    "NotEstimableError",
    "NotIdentifiableError",
    "OverlapWarning",
    "Rule",
    "Shift",
    "datasets",
    "plan",
    "read_graph",
]

register()
