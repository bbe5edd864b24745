"""One grammar for DOT, DAGitty and bare arrows such as ``X -> M -> Y; X <-> Y``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import pyparsing as pp

Attributes = dict[str, str]


@dataclass(frozen=True)
class Block:
    """Statements between braces: a subgraph, or a group of nodes at the end of an edge."""

    statements: tuple[Statement, ...]


@dataclass(frozen=True)
class Chain:
    """Nodes or blocks joined by edge marks. With no marks it only declares its node."""

    operands: tuple[str | Block, ...]
    marks: tuple[str, ...]
    attributes: Attributes


@dataclass(frozen=True)
class Defaults:
    """``node [...]`` or ``edge [...]``, which holds for the rest of the block."""

    subject: str
    attributes: Attributes


Statement = Chain | Defaults


def parse(text: str) -> tuple[str, Block]:
    """The graph's keyword (``digraph``, ``dag``, ...; empty for bare arrows) and its statements."""
    try:
        kind, block = _grammar().parse_string(text, parse_all=True)
    except pp.ParseBaseException as error:
        raise ValueError(
            f"Cannot read the graph at line {error.lineno}, column {error.column}: "
            f"{error.line[max(0, error.column - 40) : error.column + 40].strip()!r}. Edges are "
            "'A -> B' or 'A <-> B', braces must match, and names with spaces or signs need quotes."
        ) from None
    return kind.lower(), block


def _make_chain(tokens: pp.ParseResults) -> Chain:
    *parts, attributes = tokens
    return Chain(tuple(parts[::2]), tuple(parts[1::2]), attributes)


def _make_block(tokens: pp.ParseResults) -> Block:
    items = list(tokens)
    for before, between, after in zip(items, items[1:], items[2:], strict=False):
        # Graphviz reads 'A, B -> C' as two edges; people write 'A -> B, B -> C' as well.
        if between == "," and isinstance(before, Chain) and isinstance(after, Chain):
            lone = [chain for chain in (before, after) if not chain.marks]
            if len(lone) == 1 and not lone[0].attributes:
                raise ValueError(
                    f"The comma beside {lone[0].operands[0]!r} is ambiguous. Write "
                    "'{A B} -> C' for several edges, or separate statements with ';'."
                )
    return Block(tuple(item for item in items if isinstance(item, Chain | Defaults)))


@cache
def _grammar() -> pp.ParserElement:
    quoted = pp.Regex(r'"(?:\\.|[^"\\])*"').set_parse_action(
        lambda tokens: tokens[0][1:-1].replace('\\"', '"')
    )
    name = quoted | pp.Regex(r"[\w.]+")
    html = pp.original_text_for(pp.nested_expr("<", ">", ignore_expr=pp.NoMatch()))
    value = quoted | pp.Regex(r"-?[\w.]+") | html
    separator = pp.one_of("; ,")

    pair = pp.Group(name + pp.Opt(pp.Suppress("=") + value, default="true"))
    brackets = pp.Suppress("[") - pp.ZeroOrMore(pair | pp.Suppress(separator)) + pp.Suppress("]")
    attributes = pp.ZeroOrMore(brackets).set_parse_action(
        lambda tokens: [{key.lower(): setting for key, setting in tokens}]
    )

    block = pp.Forward()
    subgraph = pp.Opt(pp.CaselessKeyword("subgraph") + pp.Opt(name)).suppress() + block
    operand = subgraph | name + pp.ZeroOrMore(":" + name).suppress()
    mark = pp.Regex(r"<->|[<@]-@|@-[->]|--@|<-o(?=\s)|o-[o>]|->|<-|--(?!>)")
    chain = (operand + pp.ZeroOrMore(mark - operand) + attributes).set_parse_action(_make_chain)
    defaults = (pp.Regex(r"(?i)(graph|node|edge)(?=\s*\[)") + attributes).set_parse_action(
        lambda tokens: Defaults(tokens[0].lower(), tokens[1])
    )
    statement = defaults | (name + "=" + value).suppress() | chain
    block <<= (
        pp.Suppress("{") - pp.ZeroOrMore(separator | statement) + pp.Suppress("}")
    ).set_parse_action(_make_block)

    keyword = pp.Regex(r"(?i)(digraph|graph|dag|pdag|mag|pag)\b")
    headed = (
        pp.Opt(pp.CaselessKeyword("strict")).suppress()
        + keyword
        + pp.Opt(name).suppress()
        + block
        + pp.Opt(";").suppress()
    )
    # Without braces a statement must end visibly, so that 'blood pressure -> Y' is an error.
    ending = pp.Regex(r"(?=\s*([;,#]|//|/\*|\Z))|(?=[^\S\n]*\n)").leave_whitespace()
    after_newline = pp.Empty().add_condition(
        lambda text, at, _: "\n" in text[len(text[:at].rstrip()) : at]
    )
    bare = pp.OneOrMore(separator | statement + (ending | after_newline).suppress())
    bare.set_parse_action(lambda tokens: ["", _make_block(tokens)])

    grammar = headed | bare
    grammar.ignore(pp.Regex(r"(?s)/\*.*?\*/|(//|#)[^\n]*"))
    return grammar.parse_with_tabs()
