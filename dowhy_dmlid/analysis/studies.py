"""The studies of one fitted table, each opened when a question first needs it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from ..data.table import Table
from ..identification.instruments import for_compliers
from ..identification.query import Query
from ..options import Options
from .compliers import ComplierEffect
from .effect import Effect
from .incomplete import open_study
from .mediation import PathEffect
from .study import Study


class Studies:
    def __init__(self, query: Query, table: Table, options: Options) -> None:
        self.query, self._table, self._options = query, table, options
        if query.identified and options.instrument is None:
            _ = self.own  # so that bad columns are an error now

    @cached_property
    def own(self) -> Study:
        return open_study(self.query, self._table, self._options)

    @property
    def total(self) -> Study:
        if self.query.mediators:
            raise ValueError("do() gives the mean under one value: use the default estimand_type.")
        return self.own

    @cached_property
    def _of_instrument(self) -> Study:
        query = for_compliers(self.query, self._options.instrument)
        return open_study(query, self._table, self._options)

    def effect(self, control_value: Any, treatment_value: Any, target_units: Any) -> Effect:
        asked = control_value, treatment_value, target_units
        if isinstance(target_units, str) and target_units.lower() == "compliers":
            return ComplierEffect(self._of_instrument, *asked)
        if self._options.instrument is not None:
            raise ValueError("The option instrument is for target_units='compliers'.")
        return PathEffect(self.own, *asked) if self.query.mediators else Effect(self.own, *asked)
