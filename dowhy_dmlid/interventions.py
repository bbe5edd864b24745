"""Interventions other than a constant, given as ``treatment_value`` or ``control_value``."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Shift:
    """Each unit's own treatment, moved by ``delta``. ``Shift(0)`` is the natural course.

    Examples
    --------
    >>> model.estimate_effect(method_name="dmlid", treatment_value=Shift(1))  # doctest: +SKIP
    """

    delta: float

    def __post_init__(self) -> None:
        delta: object = self.delta
        if not isinstance(delta, Real) or not isfinite(delta):
            raise ValueError(f"A Shift needs a finite number, not {delta!r}.")


@dataclass(frozen=True, init=False)
class Rule:
    """A policy that sets a discrete treatment from earlier variables.

    Parameters
    ----------
    function : callable
        Takes a DataFrame with the columns ``inputs``, and returns a level for each of its rows.
    inputs : name or list of names
        Nodes of the graph. An earlier treatment among them holds its assigned value.

    Examples
    --------
    >>> Rule(lambda rows: rows["age"] > 60, "age").inputs
    ('age',)
    """

    function: Callable[[pd.DataFrame], Any]
    inputs: tuple[Hashable, ...]

    def __init__(self, function: Callable[[pd.DataFrame], Any], inputs: Any) -> None:
        if not callable(function):
            raise ValueError(f"A Rule needs a function of a DataFrame, not {function!r}.")
        several = isinstance(inputs, Iterable) and not isinstance(inputs, str)
        object.__setattr__(self, "function", function)
        object.__setattr__(self, "inputs", tuple(dict.fromkeys(inputs if several else [inputs])))
