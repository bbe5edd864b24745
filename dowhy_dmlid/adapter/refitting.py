"""What a refuter's altered estimand and data mean for our graph.

DoWhy's refuters rename the treatment or the outcome, or add a column to the adjustment set. A
formula that kept its own names would ignore all of that, and pass every refuter.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from dowhy.causal_identifier.identified_estimand import IdentifiedEstimand

from ..analysis.study import Study
from ..graph.admg import Node, listing
from ..identification.query import Query
from ..learners.user import UserLearner
from ..options import Options

PLACEBO, DUMMY_OUTCOME, RANDOM_CAUSE = "placebo", "dummy_outcome", "w_random"
ROW = "__dmlid_row__"
_LARGEST_MEAN_COUNT = 20


@dataclass(frozen=True, eq=False)
class Refit:
    """Turns the data of one simulation into what ``fit`` needs."""

    query: Query
    n_folds: int
    index: pd.Index  # of the rows that were first fitted
    codes: tuple[Node, ...]  # which they stay, whatever a simulation does to the evidence
    instruments: tuple[Node, ...] = field(kw_only=True)  # which a placebo moves with the treatment

    @classmethod
    def of(cls, study: Study) -> Refit:
        if study.table.units.n_rows > _LARGEST_MEAN_COUNT * len(study.table):
            raise ValueError(
                "Shuffling or sampling rows means nothing when each stands for many. Use "
                "model.refute_estimate, which writes out the counts of freq_weight first."
            )
        given = study.options.n_folds, study.table.index, study.table.codes
        return cls(study.query.asked, *given, instruments=instruments_of(study))

    def inputs(
        self,
        data: pd.DataFrame,
        estimand: IdentifiedEstimand,
        options: Options,
        given: Mapping[str, Any],
    ) -> tuple[pd.DataFrame, Query, Options, dict[str, Any]]:
        query, given = self.query, dict(given)
        if list(map(str, estimand.outcome_variable)) not in (
            [DUMMY_OUTCOME],
            [*map(str, query.outcomes)],
        ):
            raise _unknown_renaming("outcome", estimand.outcome_variable)
        frame = self._real_columns(data)
        types = {name: kind for name, kind in options.variable_types.items() if name in frame}
        options = replace(options, variable_types=types | dict.fromkeys(self.codes, "code"))
        if options.known_propensity is not None and self._alters_treatment(estimand):
            options = replace(options, model_propensity="auto")
        if placebos := self._placebo_columns(estimand):
            for treatment, values in self._placebo(data[placebos], frame).items():
                frame[treatment] = values
        if estimand.outcome_variable == [DUMMY_OUTCOME] and (options.events or query.absorbing):
            order = np.argsort(data[DUMMY_OUTCOME].to_numpy(dtype=float))  # noise, so a shuffle
            for name in (*query.outcomes, *options.events, *query.absorbing):
                frame[name] = frame[name].array[order]
        elif estimand.outcome_variable == [DUMMY_OUTCOME]:
            frame[query.outcomes[0]] = data[DUMMY_OUTCOME].to_numpy(dtype=float)
        if RANDOM_CAUSE in data and RANDOM_CAUSE in _adjusted(estimand) - set(query.observed):
            frame[RANDOM_CAUSE] = data[RANDOM_CAUSE].to_numpy()
            query, options = query.with_common_cause(RANDOM_CAUSE), replace(options, route="auto")

        if not frame.index.equals(self.index):
            copies = self._copies(frame)
            if copies is not None and "groups" not in given:
                given["groups"] = copies
            if isinstance(options.cv, list) or "groups" in given:
                options = replace(options, cv=self.n_folds)
        return frame, query, _for_outcome(options, frame[query.outcomes[0]]), given

    def _placebo_columns(self, estimand: IdentifiedEstimand) -> list[str]:
        named, own = (
            list(map(str, estimand.treatment_variable)),
            list(map(str, self.query.treatments)),
        )
        if named in (own, [ROW]):
            return []
        if named not in ([PLACEBO], [f"{PLACEBO}_{ROW}"], [f"{PLACEBO}_{name}" for name in own]):
            raise _unknown_renaming("treatment", named)
        return named

    def _alters_treatment(self, estimand: IdentifiedEstimand) -> bool:
        return bool(self._placebo_columns(estimand))

    def _real_columns(self, data: pd.DataFrame) -> pd.DataFrame:
        return data.copy(deep=False)

    def _placebo(self, data: pd.DataFrame, frame: pd.DataFrame) -> dict[Node, Any]:
        treatments = self.query.treatments
        treatments += self.instruments
        if len(treatments) == data.shape[1] and data.nunique().min() > 1:
            return {x: data[name].array for x, name in zip(treatments, data, strict=True)}
        # DoWhy draws all zeros for a float treatment, and only one column for several.
        order = np.random.permutation(len(frame))  # noqa: NPY002 - DoWhy seeds the global state
        return {treatment: frame[treatment].array[order] for treatment in treatments}

    def _copies(self, frame: pd.DataFrame) -> Any:
        """An id for the copies of each row, if some were drawn more than once."""
        if frame.index.is_unique:
            return None
        if self.index.is_unique:
            return pd.factorize(frame.index)[0]
        # Labels were repeated from the start, so tell rows apart by what noise never touches.
        asked = frame[[*self.query.treatments, *self.query.outcomes]]
        ids = pd.factorize(pd.util.hash_pandas_object(asked))[0]
        return ids if ids.max() > len(frame) / 4 else None


@dataclass(frozen=True, eq=False)
class CodedRefit(Refit):
    """For refuters that were handed plain numbers and row ids in place of the user's frame."""

    original: pd.DataFrame
    coded: pd.DataFrame
    levels: Mapping[Node, pd.Index]  # of the columns that may come back as other codes
    continuous: tuple[Node, ...]  # the columns that may come back as other numbers
    placebo_holds_rows: bool = False
    undo: bool = False

    def _alters_treatment(self, estimand: IdentifiedEstimand) -> bool:
        return self.undo or super()._alters_treatment(estimand)

    def _real_columns(self, data: pd.DataFrame) -> pd.DataFrame:
        rows = data[ROW].to_numpy(dtype=int)
        frame = self.original.iloc[rows].set_axis(rows)
        for node, levels in self.levels.items():
            frame[node] = levels[data[str(node)].to_numpy(dtype=int)].array
        for node in self.continuous:
            frame[node] = data[str(node)].to_numpy(dtype=float, copy=True)
        for node in (*self.levels, *self.continuous):  # a hole stays one
            if (holes := self.original[node].isna().to_numpy()[rows]).any():
                frame[node] = frame[node].mask(holes)
        if self.undo:
            # Over a grid of strengths DoWhy confounds one frame again and again, in place.
            for node in (*self.query.treatments, *self.query.outcomes):
                data[str(node)] = self.coded[str(node)].copy()
        return frame

    def _placebo(self, data: pd.DataFrame, frame: pd.DataFrame) -> dict[Node, Any]:
        drawn, treatments = data.iloc[:, 0].to_numpy(dtype=int), self.query.treatments
        if self.placebo_holds_rows:
            treatments += self.instruments
            return {treatment: self.original[treatment].array[drawn] for treatment in treatments}
        return {treatments[0]: self.levels[treatments[0]][drawn].array}


def _unknown_renaming(role: str, names: list[Any]) -> ValueError:
    return ValueError(
        f"The refuter renamed the {role} to {listing(names)}, which dmlid does not know. Going on "
        "would estimate the original effect again, and pass the refuter for no reason."
    )


def instruments_of(study: Study) -> tuple[Node, ...]:
    return () if study.query.asked is study.query else study.query.treatments


def _adjusted(estimand: IdentifiedEstimand) -> set[Node]:
    sets = (estimand.backdoor_variables or {}) | (estimand.general_adjustment_variables or {})
    return {node for nodes in sets.values() for node in nodes or ()}


def _for_outcome(options: Options, outcome: pd.Series) -> Options:
    """A simulated outcome can be continuous where the real one was discrete."""
    if not pd.api.types.is_float_dtype(outcome) or outcome.nunique() < len(outcome) / 4:
        return options
    types = {name: kind for name, kind in options.variable_types.items() if name != outcome.name}
    learner = options.learners()["regression"]
    classifies = isinstance(learner, UserLearner) and learner.classifies
    model = "auto" if classifies else options.model_regression
    return replace(options, variable_types=types, model_regression=model)
