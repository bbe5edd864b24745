"""What all the pictures share. matplotlib is imported only when one is drawn."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#6b6b6b"
_STYLE: Any = {
    "text.parse_math": False,  # a column's name is text, whatever dollars it holds
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "font.size": 9,
}


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Any]:
    from matplotlib import pyplot

    with pyplot.rc_context(_STYLE):
        yield pyplot.figure(figsize=(width, height), layout="constrained")


def wrapped(text: object, width: int) -> str:
    return textwrap.fill(str(text), width, max_lines=3, placeholder=" ...")
