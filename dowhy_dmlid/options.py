"""The estimator's options, checked once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from .data.holes import AS_VALUE, AT_RANDOM, Assumptions
from .graph.admg import Node, listing
from .learners.auto import AutoLearner
from .learners.base import Learner
from .learners.user import UserLearner
from .planning.plan import ROUTES

SCORES = ("dml", "regression", "ipw", "plugin")
_FEWER_FOLDS = (1800, 3), (12_000, 2)  # from so many rows


@dataclass(frozen=True, eq=False)
class Options:
    """The estimator's. After construction ``random_state`` is an int, and pairs are a list."""

    model_regression: Any = "auto"
    model_propensity: Any = "auto"
    cv: Any = "auto"
    mc_iters: int = 1
    mc_agg: str = "mean"
    min_propensity: float | None = None
    random_state: Any = 0
    n_jobs: int | None = None
    score: str = "dml"
    route: str = "auto"
    variable_types: Mapping[Node, str] = field(default_factory=dict)
    encode_labels: bool = True
    missing: Assumptions = None
    event: Node | None = None
    horizon: float | None = None
    cause: Any = None
    instrument: Node | None = None

    def __post_init__(self) -> None:
        def settle(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        if isinstance(self.model_propensity, float | np.floating):
            settle("model_propensity", chance := float(self.model_propensity))
            if not 0 < chance < 1:
                raise ValueError(f"model_propensity must be between 0 and 1, not {chance}.")
        if isinstance(self.model_propensity, np.ndarray | pd.Series):
            raise ValueError("Put known propensities in a column, and name it as model_propensity.")
        self.learners()
        if isinstance(self.cv, Iterable) and not isinstance(self.cv, str):
            settle("cv", list(self.cv))
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            settle("random_state", int(np.random.default_rng(self.random_state).integers(2**31)))
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        assumed = self.missing.values() if isinstance(self.missing, Mapping) else [self.missing]
        floor, types, horizon = self.min_propensity, self.variable_types, self.horizon
        for name, valid, wanted in (
            (
                "cv",
                _is_auto(self.cv)
                or _is_int(self.cv, 2)
                or is_splitter
                or isinstance(self.cv, list),
                "'auto', an int of at least 2, a splitter, or (train, test) pairs",
            ),
            ("mc_iters", _is_int(self.mc_iters, 1), "a positive int"),
            ("mc_agg", self.mc_agg in ("mean", "median"), "'mean' or 'median'"),
            (
                "min_propensity",
                floor is None or (isinstance(floor, Real) and 0 <= float(floor) < 0.5),
                "None or a number from 0 up to 0.5",
            ),
            ("random_state", _is_int(self.random_state, 0), "an int >= 0, a generator or None"),
            (
                "n_jobs",
                self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0),
                "None or an int other than 0",
            ),
            (
                "missing",
                all(assumption in (AT_RANDOM, AS_VALUE, None) for assumption in assumed),
                "'at_random', 'as_value', or a dict of those by column",
            ),
            ("event", isinstance(self.event, str | Integral | None), "the name of a column"),
            (
                "horizon",
                self.event is None or (isinstance(horizon, Real) and 0 < float(horizon) < np.inf),
                "the time by which risks are compared, a positive number",
            ),
            (
                "event",
                self.event is not None or (horizon is None and self.cause is None),
                "a column that is 0 where a row is censored, if there is a horizon or a cause",
            ),
            ("instrument", isinstance(self.instrument, str | Integral | None), "one node's name"),
            ("encode_labels", isinstance(self.encode_labels, bool), "True or False"),
            ("score", self.score in SCORES, f"one of {listing(SCORES)}"),
            ("route", self.route in ("auto", *ROUTES), f"one of auto, {listing(ROUTES)}"),
            (
                "variable_types",
                isinstance(types, Mapping)
                and all(kind in ("discrete", "continuous", "code") for kind in types.values()),
                "a dict from column names to 'discrete', 'continuous' or 'code'",
            ),
        ):
            if not valid:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
        settle("variable_types", dict(types))
        settle("missing", dict(self.missing) if isinstance(self.missing, Mapping) else self.missing)

    def learners(self) -> dict[str, Learner]:
        propensity = self.model_propensity if self.known_propensity is None else "auto"
        chosen = {"regression": self.model_regression, "propensity": propensity}
        return {
            role: AutoLearner()
            if _is_auto(model)
            else UserLearner(model, f"model_{role}", self.encode_labels)
            for role, model in chosen.items()
        }

    @property
    def deals_folds(self) -> bool:
        return isinstance(self.cv, Integral) or _is_auto(self.cv)

    @property
    def n_folds(self) -> int:
        if isinstance(self.cv, list):
            return len(self.cv)
        return int(self.cv) if _is_int(self.cv, 2) else getattr(self.cv, "n_splits", 5)

    def spread_over(self, nodes: Mapping[Node, Sequence[Node]]) -> Options:
        """With what it says of a long table's column said of each node that the column became."""

        def spread(given: Any) -> Any:
            if not isinstance(given, Mapping):
                return given
            return {
                node: value for name, value in given.items() for node in nodes.get(name, [name])
            }

        return replace(
            self, missing=spread(self.missing), variable_types=spread(self.variable_types)
        )

    def for_rows(self, n_rows: float) -> Options:
        """With its folds settled. Many rows lose little by fewer, and save much time."""
        if not _is_auto(self.cv):
            return self
        fewer = [folds for rows, folds in _FEWER_FOLDS if self.all_auto and n_rows >= rows]
        return replace(self, cv=min(fewer, default=5))

    @property
    def all_auto(self) -> bool:
        return all(learner.is_auto for learner in self.learners().values())

    @property
    def known_propensity(self) -> Any:
        """A probability, the name of a column, or None."""
        given = self.model_propensity
        return given if isinstance(given, Real | str) and not _is_auto(given) else None

    @property
    def events(self) -> list[Node]:
        return [] if self.event is None else [self.event]

    @property
    def extra_columns(self) -> list[Node]:
        """Those that the options name, beyond the graph's."""
        is_named = not isinstance(self.known_propensity, float | None)
        return [self.known_propensity] * is_named + self.events


OPTION_NAMES = tuple(option.name for option in fields(Options))


def reject_unknown(given: Iterable[str], known: Iterable[str], place: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            close = get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {listing(known)}."
            raise ValueError(f"Unknown option {name!r} in {place}. {hint}")


def _is_auto(model: object) -> bool:
    return isinstance(model, str) and model == "auto"


def _is_int(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
