"""What is asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..graph.admg import NONE, Nodes
from ..inference.means import Output
from ..interventions.protocol import Regime
from .outcomes import Outcome
from .population import EVERYONE, Population


@dataclass(frozen=True, eq=False)
class Estimand:
    """Each outcome under each regime. Row scores must also hold given the ``modifiers``."""

    regimes: Sequence[Regime]
    outcomes: Sequence[Outcome]
    population: Population = EVERYONE
    modifiers: Nodes = NONE
    treated: Regime | None = None  # what a known propensity is the probability of

    @property
    def outputs(self) -> list[Output]:
        """The columns of a result are these for the first regime, then for the next, and so on."""
        return [output for outcome in self.outcomes for output in outcome.outputs]
