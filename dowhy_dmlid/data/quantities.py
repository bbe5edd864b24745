"""Which values are quantities. Text is one only where a single pandas call converts all of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..arrays import Array
from ..graph.admg import Node

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
_MONEY = r"(?:[$£€¥₹₩₽₪₺₫₱]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY|INR)"
_WRITTEN_NUMBER = re.compile(
    rf"[(<>=~≈≤≥+−\s-]*{_MONEY}?\s*[−-]?[.,]?\d[\d\s.,'\u2019]*(?:[eE][-+]?\d+)?"
    rf"(?:{_MONEY}|[%)+*-]|(?P<unit>[^\W\d][\w/]{{0,9}}\.?|°[CF]?))?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WRITTEN_TIME = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}([/.-])\d\d?\1\d{{2,4}}|\d\d?/\d{{4}}|\d{{4}}[-/ ]?[/qwm]\d\d?"
    rf"|\d{{4}}-\d\d\b|q\d[-/ ]\d{{4}}|\d\d?:\d\d|(?:\d+\w*[-/ ]?)?{_MONTH}[-/, ]*\d).*",
    re.IGNORECASE,
)
_DURATION = re.compile(r"(-?\d+ days? )?[-+]?\d+:\d\d:\d\d(\.\d+)?|-?\d+ days?")
_NO_VALUE = re.compile(r"[.?*-]*|#?n/?a|nan|null|#\w+[/\w]*[!?]", re.IGNORECASE)
_MOST_UNITS = 3  # beyond which 12A, 12B, ... are labels


def numbers_of(values: pd.Series | pd.Index) -> Array | None:
    """Floats, with times as seconds; None if the values are not quantities."""
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind not in "biufmM":
        values = pd.Index(values.tolist(), tupleize_cols=False)
    if isinstance(values, pd.PeriodIndex):
        values = values.to_timestamp()
    kind = values.inferred_type if values.dtype.kind == "O" else values.dtype.kind
    if kind in ("M", "date", "datetime"):
        times = pd.DatetimeIndex(values) if kind == "M" else values
        return _seconds(pd.to_datetime(times, utc=True).tz_localize(None).to_numpy())
    if kind in ("m", "timedelta"):
        return _seconds(pd.TimedeltaIndex(values).to_numpy())
    if kind in ("b", "i", "u", "f", *_NUMBERS):
        return np.array(values.to_numpy(dtype=float, na_value=np.nan))
    for converted in _conversions(values.astype(str).str.strip()):
        if (converted.notna() | values.isna()).all():
            return numbers_of(converted)
    return None


def _conversions(texts: pd.Index) -> Iterable[pd.Index]:
    yield pd.to_numeric(texts.astype(object), errors="coerce")
    if _WRITTEN_TIME.fullmatch(str(texts[0])) and str(texts[0])[:4].isdigit():
        yield pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if all(_DURATION.fullmatch(str(text)) for text in texts):
        yield pd.to_timedelta(texts, errors="coerce")


def _seconds(times: Array) -> Array:
    """Whole seconds and the rest are rounded apart, so that every unit gives the same floats."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


def check_labels(name: Node, labels: pd.Index, could_be_arms: bool) -> None:
    """Refuse labels that look like a quantity, or like each other.

    With ``could_be_arms`` they are few and no outcome, so '10%' and '20%' do well as labels.
    """
    texts = [str(label).strip() for label in labels if isinstance(label, str | int | float)]
    insist = f"If they are labels, say so with variable_types={{{name!r}: 'discrete'}}."
    valued = [text for text in texts if not _NO_VALUE.fullmatch(text)]
    failed = pd.to_numeric(pd.Index(texts, dtype=object), errors="coerce").isna()
    odd = [text for text, fails in zip(texts, failed, strict=True) if fails]
    has_holes = len(valued) > 1 and set(odd).isdisjoint(valued)
    if odd and (has_holes or not could_be_arms):
        remedy = _remedy(f"data[{name!r}]", valued, odd)
        if remedy is not None:
            raise ValueError(f"The column {name!r} looks like {remedy}. {insist}")

    spellings: dict[str, object] = {}
    for label in (label for label in labels if isinstance(label, str)):
        twin = spellings.setdefault(" ".join(label.casefold().split()), label)
        if twin != label:
            raise ValueError(
                f"The column {name!r} has the labels {twin!r} and {label!r}, which differ only in "
                f"case or spaces. Merge them with data[{name!r}].str.strip().str.lower(), or keep "
                f"them apart with variable_types={{{name!r}: 'discrete'}}."
            )


def _remedy(column: str, valued: list[str], odd: list[str]) -> str | None:
    """What the text looks like, a cell that does not convert, and the call that would."""
    written = [match for match in map(_WRITTEN_NUMBER.fullmatch, valued) if match]
    units = Counter(match["unit"] for match in written if match["unit"])
    n_numbers = len(written) - (units.total() if len(units) > _MOST_UNITS else 0)
    if 2 * sum(bool(_WRITTEN_TIME.fullmatch(text)) for text in valued) > len(valued):
        failed = pd.to_datetime(odd, format="ISO8601", utc=True, errors="coerce").isna()
        return (
            f"dates or times, but {odd[failed.argmax()]!r} is not an ISO date. Convert it with "
            f"pd.to_datetime({column}, format=...), in the format that you mean"
        )
    if 2 * n_numbers <= len(valued):
        return None
    cell = next((text for text in odd if _WRITTEN_NUMBER.fullmatch(text)), odd[0])
    call = f"pd.to_numeric({column}, errors='coerce'), which makes such cells missing"
    if re.search(r"\d", cell):
        call = (
            f"pd.to_numeric({column}.str.replace(...)) to drop signs and separators, or read the "
            "file with pd.read_csv(..., thousands=..., decimal=...)"
        )
    return f"numbers, but {cell!r} is not one. Convert it with {call}"
