"""How large graph text may be. Each limit is checked before the work that it bounds."""

from __future__ import annotations

import re

MOST_CHARACTERS = 2_000_000
MOST_NESTING = 100
MOST_EDGES = 500_000  # once groups such as {A B} -> {C D} are written out

QUOTED = r'"[^"\\]*(?:\\.[^"\\]*)*"'
COMMENT = r"/\*.*?\*/|//[^\n]*|(?<![^\s;,{}\]])\#[^\n]*"
# An unclosed quote or comment takes the rest, so that nothing is scanned twice.
_BRACKET = re.compile(rf'{QUOTED}|{COMMENT}|(?:"|/\*).*|([{{}}\[\]])', re.DOTALL)


class GraphTooLargeError(ValueError):
    """Graph text is past a stated limit."""


def checked_nesting(text: str) -> int:
    """How deep the text's brackets go, if it is within the limits."""
    if len(text) > MOST_CHARACTERS:
        raise GraphTooLargeError(
            f"The graph text is over the limit of {MOST_CHARACTERS:,} characters. Give a networkx "
            "DiGraph, or only the outcome's ancestors."
        )
    depth = deepest = 0
    for bracket in filter(None, _BRACKET.findall(text)):
        depth += 1 if bracket in "{[" else -1
        if depth > deepest:
            deepest = depth
            if depth > MOST_NESTING:
                raise GraphTooLargeError(
                    f"The graph's brackets are nested past the limit of {MOST_NESTING} levels."
                )
    return deepest


def check_edges(count: int) -> None:
    if count > MOST_EDGES:
        raise GraphTooLargeError(
            f"The graph text stands for more edges than the limit of {MOST_EDGES:,}. Give a "
            "networkx DiGraph, or only the outcome's ancestors."
        )
