"""One grammar for DOT, DAGitty and bare arrows such as ``X -> M -> Y; X <-> Y``."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import NamedTuple, NoReturn

from .limits import COMMENT, QUOTED, check_edges
from .marks import END_MARKS, MEANINGFUL, NODE_MARKS, SHORT_MARKS, edge_mark, misspelt_mark

# Letters of any script, but not the arrows, dashes and quotes that word processors put in.
_LETTER = r"[^\x00-\-/:-@\[-^`{-\xbf\s\u2000-\u2bff\ufeff\uff00-\uff65]"
_TOKEN = re.compile(
    rf"""(?P<gap>(?:\s+|{COMMENT})*)(?:
    (?P<edge>(?<=\s)(?:o-[o>-]|[<-]-o)(?=[^\S\n]+[\w"])|<->|<-@|@-[->@]|--@|->|<--(?=\s)|<-|--[->](?=\s)|--(?!>))
    |(?P<word>(?<!\w)-?[\d.]+[eE][-+]\d+|(?<!\w)-[\d.]+|{_LETTER}+)
    |(?P<quoted>{QUOTED})
    |(?P<sign>[{{}}\[\];,=:+])
    |(?P<html><[^<>]*(?:<[^<>]*>[^<>]*)*>)
    |(?P<end>\Z)
    |(?P<unknown>.+))""",
    re.VERBOSE | re.DOTALL,
)
_DAGITTY_KINDS = ("dag", "pdag", "cpdag", "mag", "pag")
_NAMES = ("word", "quoted", "html")
_ADVICE = (
    "Edges are 'A -> B' or 'A <-> B', braces must match, and names with spaces or signs need quotes"
)

Attributes = dict[str, str]
Members = dict[str, None]  # an ordered set


class _Token(NamedTuple):
    kind: str  # a sign is its own kind
    text: str
    start: int
    gap: str  # the space and comments before it


@dataclass
class Drawing:
    """What the text says. ``runs`` are unquoted words side by side, which may be one name."""

    kind: str = ""
    nodes: dict[str, Attributes] = field(default_factory=dict)
    edges: list[tuple[Members, str, Members, Attributes]] = field(default_factory=list)
    runs: list[list[str]] = field(default_factory=list)

    def marked_edges(self) -> Iterator[tuple[str, str, str]]:
        for tails, operator, heads, attributes in self.edges:
            mark = edge_mark(operator, attributes)
            yield from ((tail, mark, head) for tail, head in product(tails, heads))


@dataclass
class _Scope:
    """A pair of braces. A subgraph that is opened again keeps its nodes and its defaults."""

    parent: _Scope | None
    members: Members = field(default_factory=dict)
    own: dict[str, Attributes] = field(default_factory=dict)
    defaults: dict[str, Attributes] = field(default_factory=dict)
    subgraphs: dict[str, _Scope] = field(default_factory=dict)

    def inherit(self) -> None:
        outer = self.parent.defaults if self.parent else {}
        self.defaults = {k: outer.get(k, {}) | self.own.get(k, {}) for k in ("node", "edge")}


def parse(text: str) -> Drawing:
    return _Parser(text).graph()


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        found = match[kind]
        yield _Token(found if kind == "sign" else kind, found, match.start(kind), match["gap"])
    while True:
        yield _Token("end", "", len(text), "")


class _Parser:
    """Recursive descent, which reads ``here`` and may look two tokens further."""

    def __init__(self, text: str) -> None:
        self.text, self.drawing, self.tokens = text, Drawing(), _tokens(text)
        self.last = _Token("start", "", 0, "")
        self.here, self.next, self.third = (next(self.tokens) for _ in range(3))
        self.is_strict, self.marks_every_node, self.n_edges = False, False, 0
        self.mentions: Counter[str] = Counter()
        self.joints: list[tuple[_Token, _Token]] = []  # where bare statements meet in mid-line

    def take(self, kind: str | None = None) -> _Token:
        if kind is not None and self.here.kind != kind:
            self.fail()
        self.last, self.here, self.next = self.here, self.next, self.third
        self.third = next(self.tokens)
        return self.last

    def fail(self, reason: str = _ADVICE, token: _Token | None = None) -> NoReturn:
        at = (token or self.here).start
        line, start = self.text.count("\n", 0, at) + 1, self.text.rfind("\n", 0, at) + 1
        shown = self.text[max(start, at - 40) : at + 40].partition("\n")[0].strip()
        raise ValueError(
            f"Cannot read the graph at line {line}, column {at - start + 1}: {shown!r}. {reason}."
        )

    def opens(self, *keywords: str) -> bool:
        """Whether one of the keywords stands here, before a brace or before a name and a brace."""
        braced = self.next.kind == "{" or (self.next.kind in _NAMES and self.third.kind == "{")
        return braced and self.here.kind == "word" and self.here.text.lower() in keywords

    def graph(self) -> Drawing:
        scope = _Scope(None)
        scope.inherit()
        if self.here.text.lower() == "strict" and self.next.kind == "word":
            self.is_strict = bool(self.take())
        if self.opens("digraph", "graph", *_DAGITTY_KINDS):
            self.drawing.kind = self.take().text.lower()
            if self.here.kind != "{":
                self.name()
            self.braces(scope)
            while self.here.kind == ";":
                self.take()
        elif self.is_strict or self.here.kind == "end":
            self.fail()
        else:
            self.statements(scope, is_bare=True)
        self.take("end")
        self.check_joints()
        self.check_restated_edges()
        if self.marks_every_node and "node" in self.drawing.nodes:
            raise ValueError(
                'node [...] marks all later nodes. For the one so named, write "node".'
            )
        return self.drawing

    def braces(self, scope: _Scope) -> None:
        self.take("{")
        self.statements(scope, is_bare=False)
        self.take("}")

    def statements(self, scope: _Scope, is_bare: bool) -> None:
        before = None  # the kind of the last statement, unless a semicolon ended it
        while self.here.kind not in ("}", "end"):
            if self.here.kind in (";", ","):
                before = before if self.take().kind == "," else None
                continue
            last, first = self.last, self.here
            kind = self.statement(scope, is_bare)
            # Graphviz reads 'A, B -> C' as two edges; people write 'A -> B, B -> C' as well.
            if last.kind == "," and {before, kind} == {"name", "edge"}:
                advice = "Write '{A B} -> C' for several edges, or separate statements with ';'"
                self.fail(f"The comma is ambiguous. {advice}", last)
            if is_bare and before and last.kind in _NAMES and "\n" not in first.gap:
                if "name" in (before, kind):
                    self.fail(token=first)
                self.joints.append((last, first))
            before = kind

    def statement(self, scope: _Scope, is_bare: bool) -> str:
        """Read one, and tell whether it was a lone "name", an "edge" or a "setting"."""
        if self.next.kind == "=" and self.here.kind in _NAMES and not is_bare:
            self.name(), self.take(), self.name(is_value=True)
            return "setting"
        if self.next.kind == "[" and self.here.text.lower() in ("graph", "node", "edge"):
            self.keyword_statement(scope)
            return "setting"
        operands, operators = [self.operand(scope)], []
        while self.here.kind == "edge":
            operators.append(self.take().text)
            operands.append(self.operand(scope))
        bracket = self.here
        attributes = self.attributes()
        if not operators:
            for node in self.counted(operands[0]) if attributes else ():
                self.drawing.nodes[node] = self.drawing.nodes[node] | attributes
            return "setting" if bracket.kind == "[" else "name"
        for mark in NODE_MARKS.intersection(attributes):
            self.fail(f"The mark {mark!r} is for a node: write 'A [{mark}]' by itself", bracket)
        attributes = scope.defaults["edge"] | attributes
        for (tails, heads), operator in zip(pairwise(operands), operators, strict=True):
            if tails and heads:
                edge = dict(tails), operator, self.counted(heads, len(tails)), attributes
                self.drawing.edges.append(edge)
        return "edge"

    def counted(self, members: Members, times: int = 1) -> Members:
        self.n_edges += len(members) * times
        check_edges(self.n_edges)
        return dict(members)

    def keyword_statement(self, scope: _Scope) -> None:
        """``node [...]`` sets defaults in DOT. DAGitty has none, and there it is a node's name."""
        name, attributes = self.take().text, self.attributes()
        keyword, has_marks = name.lower(), not NODE_MARKS.isdisjoint(attributes)
        is_dagitty = self.drawing.kind in _DAGITTY_KINDS and END_MARKS.isdisjoint(attributes)
        if (has_marks and keyword != "node") or (is_dagitty and keyword != "graph"):
            self.mention(name, scope)
            self.drawing.nodes[name] = self.drawing.nodes[name] | attributes
        elif keyword != "graph":
            self.marks_every_node |= has_marks
            scope.own[keyword] = scope.own.get(keyword, {}) | attributes
            scope.inherit()

    def operand(self, scope: _Scope) -> Members:
        if self.here.kind == "{" or self.opens("subgraph"):
            inner = _Scope(scope)
            if self.here.kind != "{" and self.take() and self.here.kind != "{":
                inner = scope.subgraphs.setdefault(self.name(), inner)
            inner.inherit()
            self.braces(inner)
            return inner.members
        name = self.run_word()
        while self.here.kind == ":":  # a port, where the edge touches the node's shape
            self.take()
            self.run_word()
        self.mention(name, scope)
        return {name: None}

    def run_word(self) -> str:
        here, last, runs = self.here, self.last, self.drawing.runs
        if here.kind == "word":
            if runs and last.kind in ("word", ":") and "\n" not in here.gap:
                runs[-1].append(here.text)
            elif self.next.kind in ("word", ":"):
                runs.append([here.text])
        return self.name()

    def mention(self, name: str, scope: _Scope) -> None:
        self.mentions[name] += 1
        self.drawing.nodes.setdefault(name, scope.defaults["node"])
        within: _Scope | None = scope
        while within is not None and name not in within.members:
            within.members[name], within = None, within.parent

    def name(self, is_value: bool = False) -> str:
        if self.here.kind == "html" and (is_value or self.here.text[1:2].isalnum()):
            return html.unescape(re.sub("<[^<>]*>", "", self.take().text[1:-1]))
        if self.here.kind != "quoted":
            return self.take("word").text
        parts = [self.take().text[1:-1]]
        while self.here.kind == "+":
            self.take()
            parts.append(self.take("quoted").text[1:-1])
        escapes = {'\\"': '"', "\\\\": "\\\\"}  # and a backslash that ends a line continues it
        return re.sub(r'\\(["\\]|\r?\n)', lambda m: escapes.get(m[0], ""), "".join(parts))

    def attributes(self) -> Attributes:
        found: Attributes = {}
        while self.here.kind == "[":
            self.take()
            while self.here.kind != "]":
                if self.here.kind in (";", ","):
                    self.take()
                else:
                    found.update(self.attribute())
            self.take()
        return found

    def attribute(self) -> Attributes:
        token, key, value = self.here, self.name().lower(), None
        if self.here.kind == "=":
            self.take()
            value = self.name(is_value=True)
        if value is None or self.drawing.kind in _DAGITTY_KINDS:
            key = SHORT_MARKS.get(key, key)
        if value is None and key not in NODE_MARKS:
            known = "latent, exposure, outcome, adjusted, selected and absorbing"
            self.fail(f"The mark {key!r} is unknown. Nodes take {known}", token)
        if key in MEANINGFUL:
            return {key: "true" if value is None else value}
        if meant := misspelt_mark(key):
            self.fail(f"The attribute {key!r} is unknown. It may be a slip for {meant!r}", token)
        return {}

    def check_joints(self) -> None:
        """In 'X -> blood pressure -> Y', two words that never part are one name."""
        together = Counter((last.text, first.text) for last, first in self.joints)
        for last, first in self.joints:
            counts = {self.mentions[last.text], self.mentions[first.text]}
            if last.gap and counts == {together[last.text, first.text]}:
                self.fail(token=first)

    def check_restated_edges(self) -> None:
        """Graphviz merges edges in a strict graph, and edges with one key."""
        seen: dict[tuple[str, str, str], str] = {}
        for tails, operator, heads, attributes in self.drawing.edges:
            if operator == "->" and (self.is_strict or "key" in attributes):
                mark, key = edge_mark(operator, attributes), attributes.get("key", "")
                for tail, head in product(tails, heads):
                    if seen.setdefault((tail, head, key * (not self.is_strict)), mark) != mark:
                        raise ValueError(
                            f"The edge {tail} -> {head} is drawn twice with different ends, which "
                            "'strict' or a shared key would merge. Remove that to keep both."
                        )
