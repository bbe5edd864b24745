"""An estimate as plain JSON types, with no rows of data."""

from __future__ import annotations

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from .._version import __version__
from ..analysis.effect import Effect
from ..options import OPTION_NAMES


def record_of(effect: Effect, effects: pd.DataFrame, level: float, flags: Mapping[str, str]) -> Any:
    study, units = effect.study, effect.study.table.units
    settings = {name: getattr(study.options, name) for name in OPTION_NAMES}
    settings["cv"] = study.options.n_folds if isinstance(settings["cv"], list) else settings["cv"]
    labels, regimes = zip(*effect.arm_labels, strict=True)
    arms = effect.arm_table(level).assign(regime=regimes, outcome=labels)
    record = {
        "version": __version__,
        "question": {
            "treatments": study.query.asked.treatments,
            "outcomes": study.query.asked.outcomes,
            "effect": study.query.title,
            "control": effect.describe_regime(0),
            "treatment": effect.describe_regime(1),
            "population": effect.population.label,
            "edges": list(study.query.dag.edges),
            "hidden": sorted(study.query.hidden, key=str),
        },
        "notes": effect.notes,
        "formula": "\n".join(plan.formula_text for plan in effect.plans),
        "route": [plan.route for plan in effect.plans],
        "settings": settings | {"confidence_level": level},
        "results": {
            "n_rows": int(units.n_rows),
            "n_groups": None if units.clusters is None else len(np.unique(units.clusters)),
            "effects": effects.reset_index().to_dict("records"),
            "means": arms.to_dict("records"),
            "flags": flags,
        },
    }
    return _plain(record)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if isfinite(value) else None
    if hasattr(value, "split") and not isinstance(value, str):  # a splitter may hold row numbers
        return type(value).__name__
    return value if isinstance(value, str | int | None) else str(value)
