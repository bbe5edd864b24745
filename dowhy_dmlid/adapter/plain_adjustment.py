"""Which effects DoWhy's own back-door analyses apply to."""

from __future__ import annotations

from ..analysis.effect import Effect
from ..data.units import is_all_ones
from ..interventions.level import Level


def require_plain_adjustment(effect: Effect, analysis: str) -> None:
    """Refuse an analysis that knows only unweighted back-door averages of a 0/1 treatment."""
    study = effect.study
    if not effect.query.is_adjustment:
        raise ValueError(
            f"{analysis} only has a meaning for a back-door adjustment, and this effect is "
            f"identified otherwise: {effect.plans[0].formula_text.splitlines()[0]}"
        )
    units = study.table.units
    if (
        [study.table[x].levels for x in study.query.treatments] != [(0, 1)]
        or effect.regimes[0] != dict.fromkeys(study.query.treatments, Level(0))
        or not effect.population.is_everyone
        or study.options.events
        or not is_all_ones(units.counts)
        or not is_all_ones(units.weights)
        or any(column.holes is not None for column in study.given.columns.values())
    ):
        raise ValueError(
            f"{analysis} only covers the unweighted average effect of one treatment, 1 against 0, "
            "in a table with no holes and no censoring."
        )
