"""The one value that a program leaves behind."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..estimands.population import Weighting
from ..estimation.nuisances import Nuisances
from ..estimation.overlap import Overlap, poor_weights, region_of
from ..estimation.program import Program
from ..estimation.quantities import Quantity
from ..estimation.scoring import Scores, score
from ..inference.estimates import Estimates
from ..inference.influence import Influence
from ..inference.means import Means, Output
from ..options import Options

_NOTABLE_ALLOWANCE = 0.25  # of a standard error


@dataclass(frozen=True, eq=False)
class Result:
    """Each sequence has an entry for each split of the rows."""

    program: Program
    nuisances: Sequence[Nuisances]
    weightings: Sequence[Weighting]
    options: Options

    @cached_property
    def scores(self) -> list[Scores]:
        splits = zip(self.nuisances, self.weightings, strict=True)
        return [score(self.program, *split, self.options.n_jobs) for split in splits]

    @property
    def influences(self) -> list[Influence]:
        return [scores.influence for scores in self.scores]

    @property
    def recorded(self) -> Result:
        """On the rows that the models were trained on."""
        return self

    @property
    def plain(self) -> Result:
        """With the propensities' own weights."""
        program = replace(self.program, balances=False)
        return Result(program, self.nuisances, self.weightings, self.options)

    def by_unit(self, split: int, values: Array) -> tuple[Sample, Array]:
        """Values on a split's rows, summed over those that are one row of the data."""
        return self.program.samples[split], values

    def rescored(self, quantities: Sequence[Quantity]) -> Result:
        """For other quantities that read the same models. Balancing each would cost too much."""
        return replace(self, program=replace(self.program, quantities=quantities, balances=False))

    @cached_property
    def means(self) -> Means:
        return self.means_of(self.influences)

    def means_of(self, influences: Iterable[Influence], outputs: Sequence[Output] = ()) -> Means:
        """Probabilities stay in their range. Only orthogonal scores have a covariance."""
        outputs = outputs or self.program.estimand.outputs
        estimates = Estimates.joined((i.estimates() for i in influences), self.options.mc_agg)
        values = np.clip(estimates.values, *Means(estimates, outputs).bounds)
        covariances = estimates.covariances * (1.0 if self.program.score == "dml" else np.nan)
        return Means(replace(estimates, values=values, covariances=covariances), outputs)

    @property
    def overlap(self) -> Sequence[Overlap]:
        return self.scores[0].overlap

    @cached_property
    def warning(self) -> str | None:
        """One message for all the poor overlap, if there is any."""
        parts, estimates = [poor_weights(self.overlap)], self.means.estimates
        sample, counts = self.program.samples[0], self.program.samples[0].units.unsigned.counts
        gaps = [(record, record.gap) for record in self.overlap if record.gap is not None]
        if (
            gaps
            and (
                np.ptp(estimates.bias, axis=0) > _NOTABLE_ALLOWANCE * estimates.sampling_error
            ).any()
        ):
            record, gap = max(gaps, key=lambda found: counts @ found[1])
            parts.append(
                f"{counts @ gap:,.0f} rows{region_of(gap, record.history, sample)}"
                f" have no counterpart for {record.need}. For them the "
                "estimate rests on the outcome model alone, so the interval allows them any "
                f"outcome in the data's range. {self._ways_forward(estimates)}"
            )
        elif parts[0]:
            parts.append("For those rows the estimate rests on the outcome model")
        return f"Poor overlap. {'. '.join(filter(None, parts))}." if any(parts) else None

    def _ways_forward(self, estimates: Estimates) -> str:
        estimand, ways = self.program.estimand, ["a function that selects other rows"]
        values = [value for regime in estimand.regimes for value in regime.values()]
        if len(values) == 2 and all(value.is_level for value in values):
            lacking = np.ptp(estimates.bias, axis=0).reshape(2, -1).any(axis=1)
            # The treated need only counterparts among the controls, and the reverse.
            one_sided = [
                name for name, lacks in zip(("'att'", "'atc'"), lacking, strict=True) if not lacks
            ]
            population = estimand.population
            ways[:0] = ["'overlap'"] * (
                not population.propensities
            ) + one_sided * population.is_everyone
        shift = "treatment_value=Shift(delta), or " * any(value.is_smoothed for value in values)
        return f"For a narrower one, use {shift}target_units={' or '.join(ways)}"
