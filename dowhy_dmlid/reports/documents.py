"""A short report, written once and shown as text or as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

_WIDTH = 100
# Notebooks typeset whatever stands between dollar signs, unless told not to.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Verbatim:
    text: str


@dataclass(frozen=True)
class Alert:
    text: str


type Block = str | Verbatim | Alert | pd.DataFrame


def as_text(title: str, blocks: Sequence[Block]) -> str:
    def show(block: Block) -> str:
        if isinstance(block, pd.DataFrame):
            return block.to_string(float_format=number)
        if isinstance(block, Verbatim):
            return block.text
        words = f"Warning: {block.text}" if isinstance(block, Alert) else block
        return textwrap.fill(words, _WIDTH, break_long_words=False, break_on_hyphens=False)

    return "\n\n".join(map(show, [title, *blocks]))


def as_html(title: str, blocks: Sequence[Block]) -> str:
    def show(block: Block) -> str:
        if isinstance(block, pd.DataFrame):
            with pd.option_context("display.max_colwidth", None):
                return block.to_html(float_format=number, border=0)
        if isinstance(block, Verbatim):
            return f"<pre>{escape(block.text)}</pre>"
        if isinstance(block, Alert):
            style = "border-left: 4px solid #d55e00; padding-left: 0.6em"
            return f'<p style="{style}"><b>Warning:</b> {escape(block.text)}</p>'
        return f"<p>{escape(block)}</p>"

    body = "\n".join(map(show, blocks))
    return f'<div class="{_NO_MATHS}">\n<p><b>{escape(title)}</b></p>\n{body}\n</div>'


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


class Report:
    """Gives ``print`` and notebooks the same content."""

    def _document(self) -> tuple[str, Sequence[Block]]:
        raise NotImplementedError

    def __str__(self) -> str:
        return as_text(*self._document())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_html(*self._document())
