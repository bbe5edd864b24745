"""Options as DoWhy passes them, turned into the estimator's explicit keywords."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

from ..data.units import ROW_OPTIONS
from ..options import reject_unknown

P = ParamSpec("P")


def taking_method_params[**P](init: Callable[P, None]) -> Callable[P, None]:
    """Unpack ``init_params``, and name the nearest option for an unknown one."""
    known = list(inspect.signature(init).parameters)[1:]

    @functools.wraps(init)
    def wrapper(*args: Any, **options: Any) -> None:
        options.pop("dowhy_dmlid_estimator", None)  # DoWhy adds it when given a dotted name
        for name, value in (options.get("init_params") or {}).items():
            if options.setdefault(name, value) is not value and options[name] != value:
                raise ValueError(f"{name} is given twice, in method_params and in init_params.")
        for name in set(options).intersection(ROW_OPTIONS):
            raise ValueError(f"{name} belongs in method_params['fit_params'].")
        reject_unknown(options, known, "method_params")
        reject_unknown(options.get("fit_params") or {}, ROW_OPTIONS, "fit_params")
        init(*args, **options)

    return wrapper
