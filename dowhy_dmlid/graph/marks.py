"""What the attributes of nodes and edges mean. All others only style the picture."""

from __future__ import annotations

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from .admg import Node

Attributes = Mapping[str, Any]

# DAGitty's other spellings, which count in its own text, or where they have no value.
SHORT_MARKS = {
    **dict.fromkeys(["l", "u"], "latent"),
    **dict.fromkeys(["e", "source"], "exposure"),
    **dict.fromkeys(["o", "target"], "outcome"),
    "a": "adjusted",
    "s": "selected",
}
_HIDDEN = ("latent", "unobserved", "hidden", "unmeasured")
_ROLES = ("exposure", "outcome", "adjusted")
NODE_MARKS = frozenset([*_HIDDEN, *_ROLES, "observed", "selected", "absorbing", "effectmodifier"])
END_MARKS = frozenset(["dir", "arrowhead", "arrowtail"])
MEANINGFUL = NODE_MARKS | END_MARKS | {"label", "name", "shape", "style", "key"}

_YES, _NO = ("true", "yes", "y", "1", "1.0"), ("false", "no", "n", "0", "0.0", "none")
_DIRECTION_OF_OPERATOR = {"->": "forward", "<-": "back", "<->": "both", "--": "none"}
_ARROW = re.compile(r"(o?[lr]?(normal|vee)|open|halfopen|empty|none)+")


def word(value: object) -> str:
    """pydot leaves the quotes on."""
    return str(value).strip('"').strip().lower()


@lru_cache(maxsize=256)
def misspelt_mark(key: str) -> str | None:
    """The mark that an unknown attribute was probably meant to be."""
    if not 5 <= len(key) <= 13:
        return None
    known = ("latent", "unobserved", "observed", "selected", "absorbing", "arrowhead", "arrowtail")
    return next(iter(get_close_matches(key, known, n=1, cutoff=0.8)), None)


def node_marks(node: Node, attributes: Attributes) -> dict[str, bool]:
    """``latent``, ``effectmodifier`` and DAGitty's roles, where they are set."""

    def is_set(key: str, default: bool = False) -> bool:
        if key not in attributes:
            return default
        if word(attributes[key]) not in _YES + _NO:
            raise ValueError(f"Node {node!r} has {key}={attributes[key]!r}: write true or false.")
        return word(attributes[key]) in _YES

    if NODE_MARKS.isdisjoint(attributes):
        return {}
    marks = {role: word(attributes.get(role)) in _YES for role in _ROLES}
    marks["latent"] = any(map(is_set, _HIDDEN)) or not is_set("observed", default=True)
    marks |= {mark: is_set(mark) for mark in ("selected", "absorbing")}
    marks["effectmodifier"] = "effectmodifier" in attributes  # whatever its value, as in DoWhy
    return {mark: True for mark, is_on in marks.items() if is_on}


def edge_mark(operator: str, attributes: Attributes) -> str:
    """The edge as Graphviz would draw it: ``->``, ``<-``, ``<->``, or words for any other."""
    if not attributes or operator not in _DIRECTION_OF_OPERATOR:
        return operator
    if "invis" in word(attributes.get("style")):
        return "[style=invis]"
    written = _DIRECTION_OF_OPERATOR[operator]
    direction = word(attributes.get("dir", written))
    overrules = direction != written and operator.startswith("<")
    if overrules or direction not in _DIRECTION_OF_OPERATOR.values():
        return f"{operator} [dir={direction}]"
    tail, head = (
        word(attributes.get(key) or "normal") if direction in (side, "both") else "none"
        for key, side in (("arrowtail", "back"), ("arrowhead", "forward"))
    )
    left, right = _end(tail, "<"), _end(head, ">")
    return f"{left}-{right}" if left or right else "--"


def _end(shape: str, arrow: str) -> str:
    if shape in ("dot", "odot"):
        return "o"
    if not _ARROW.fullmatch(shape[:40]):
        return f"[{shape}]"
    return arrow if shape.replace("none", "") else ""
