"""Formulas and their assumptions, as text and as LaTeX."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, zip_longest

from ..graph.admg import Node, listing
from .formula import (
    Expression,
    Index,
    Mediated,
    Natural,
    Pool,
    Product,
    Ratio,
    Sum,
    Term,
    node_of,
    operands,
    parts,
)

_MOST_NAMES_IN_PLACE = 3
_LATEX_SPECIALS = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\backslash",
    "^": r"\hat{}",
    "~": r"\sim",
    "<": r"\lt",
    ">": r"\gt",
}


def latex_text(name: object) -> str:
    """A name as literal text. MathJax ignores escapes inside \\text, so they stand outside."""
    pieces = (
        f"}}{{{_LATEX_SPECIALS[sign]}}}\\text{{" if sign in _LATEX_SPECIALS else sign
        for sign in str(name)
    )
    return f"\\text{{{''.join(pieces)}}}".replace("\\text{}", "")


@dataclass(frozen=True)
class Notation:
    name: Callable[[object], str]
    given: str
    do: str
    sum: str
    pool: str
    ratio: str
    group: str
    times: str
    label: str


TEXT = Notation(
    str, " | ", "do({})", "Σ_{{{}}} {}", "pool_{{{}}} {}", "{} / {}", "({})", " · ", "Q{}"
)
LATEX = Notation(
    latex_text,
    r" \mid ",
    r"\mathrm{{do}}({})",
    r"\sum_{{{}}} {}",
    r"\operatorname*{{pool}}_{{{}}} {}",
    r"\frac{{{}}}{{{}}}",
    r"\left({}\right)",
    r"\,",
    "Q_{{{}}}",
)

Scope = Mapping[Index, str]


def equations(
    formula: Expression,
    treatments: Sequence[Node],
    outcomes: Sequence[Node],
    notation: Notation = TEXT,
    context: Sequence[Node] = (),
    mediators: Sequence[Node] = (),
) -> list[tuple[str, str]]:
    """The sides of the formula's equation, then of the definition of each part that it names."""
    writer = _Writer(formula, notation, context)
    scope = {node: notation.name(node) for node in (*treatments, *outcomes)}
    scope |= {Mediated(node): f"{scope[node]}*" for node in treatments}
    held = [
        f"{notation.name(m)}({writer.names(map(Mediated, treatments), scope)})" for m in mediators
    ]
    do = notation.do.format(", ".join([writer.names(treatments, scope), *held]))
    left = writer.probability(writer.names(outcomes, scope), [do, *writer.context])
    right = writer.write(formula, scope)
    sets = [
        (label, notation.group.format(", ".join(names))) for names, label in writer.sets.items()
    ]
    return [(left, right), *writer.definitions.values(), *sets]


def symbol_of(term: Term) -> str:
    return _Writer(term, TEXT, ()).write(term, {index: str(index) for index in term.indexes})


def as_text(sides: Sequence[tuple[str, str]]) -> str:
    first, *rest = (f"{left} = {right}" for left, right in sides)
    return "\n  ".join([f"{first}\nwhere" if rest else first, *rest])


def assumptions(formulas: Sequence[Expression]) -> dict[str, str]:
    """What must hold for the formulas to be the effect, by name."""
    found = {
        "Graph": "every direct effect and every hidden common cause is in the graph; the "
        "formula rests on the edges that are absent.",
        "Consistency": "a unit's outcome depends on its own treatment only, and not on how that "
        "treatment came about.",
    }
    everything = [part for formula in formulas for part in parts(formula)]
    terms = [part for part in everything if isinstance(part, Term)]
    held = dict.fromkeys(node_of(i) for term in terms for s in term.stages for i in s.sets)
    if held:
        found["Positivity"] = (
            f"each value of {listing(held)} that a term holds fixed can occur, whatever the "
            "variables before it in that term."
        )
    if any(isinstance(part, Ratio) for part in everything):
        found["Denominators"] = "no denominator is zero."
    free = dict.fromkeys(v for part in everything if isinstance(part, Pool) for v in part.over)
    if free:
        found["Free variables"] = (
            f"the graph implies that every level of {listing(free)} gives the same value, so the "
            "levels are pooled. The 'verma_constraint' refuter tests this."
        )
    return found


class _Writer:
    def __init__(self, formula: Expression, notation: Notation, context: Sequence[Node]) -> None:
        self.notation = notation
        self.definitions: dict[Expression, tuple[str, str]] = {}
        self.sets: dict[tuple[str, ...], str] = {}  # the label of each long list of names
        terms = [part for part in parts(formula) if isinstance(part, Term)]
        self._taken = {str(node) for term in terms for node in (*term.indexes, *term.summed)}
        self._taken.update(map(str, context))
        self.context = self._shortened([notation.name(node) for node in context])
        # Written out in place, shared parts would make the text exponentially long.
        uses = Counter(operand for part in parts(formula) for operand in operands(part))
        shared = [
            part for part, n_uses in uses.items() if n_uses > 1 and not isinstance(part, Term)
        ]
        self._labels = {part: notation.label.format(k) for k, part in enumerate(shared, start=1)}

    def _shortened(self, names: Sequence[str]) -> list[str]:
        if len(names) <= _MOST_NAMES_IN_PLACE:
            return list(names)
        if tuple(names) not in self.sets:
            labels = chain("CVSL", (f"C{k}" for k in count(1)))
            self._taken.add(label := next(label for label in labels if label not in self._taken))
            self.sets[tuple(names)] = label
        return [self.sets[tuple(names)]]

    def names(self, indexes: Iterable[Index], scope: Scope) -> str:
        return ", ".join(scope[index] for index in indexes if scope[index])

    def probability(self, drawn: str, given: Sequence[str]) -> str:
        return f"P({drawn}{self.notation.given}{', '.join(given)})" if given else f"P({drawn})"

    def write(self, part: Expression, scope: Scope) -> str:
        if isinstance(part, Term):
            return self._term(part, scope)
        if part not in self._labels:
            return self._compound(part, scope)
        call = f"{self._labels[part]}({self.names(sorted(part.indexes, key=str), scope)})"
        if part not in self.definitions:
            self.definitions[part] = (call, self._compound(part, scope))
        return call

    def _compound(self, part: Product | Ratio | Sum | Pool, scope: Scope) -> str:
        notation = self.notation
        if isinstance(part, Product):
            return notation.times.join(self._grouped(factor, scope) for factor in part.factors)
        if isinstance(part, Ratio):
            return notation.ratio.format(*(self._grouped(side, scope) for side in operands(part)))
        scope = self._bind(part.over, scope)
        if isinstance(part, Sum):
            return notation.sum.format(self.names(part.over, scope), self.write(part.body, scope))
        return notation.pool.format(self.names(part.over, scope), self._grouped(part.body, scope))

    def _grouped(self, part: Expression, scope: Scope) -> str:
        text = self.write(part, scope)
        named = isinstance(part, Term) or part in self._labels
        return text if named else self.notation.group.format(text)

    def _bind(self, indexes: Iterable[Index], scope: Scope) -> Scope:
        """Name local variables, with a prime where the plain name is taken."""
        inner = dict(scope)
        for index in indexes:
            primed = f"{scope[node_of(index)]}'" if node_of(index) in scope else None
            inner[index] = primed or self.notation.name(index)
        return inner

    def _term(self, term: Term, scope: Scope) -> str:
        """M[pinned | set; summed], with its definition as a sum of conditional probabilities."""
        unnamed = [i for i in term.indexes if isinstance(i, Natural) and i not in scope]
        scope = self._bind([*unnamed, *term.summed], scope)
        for stage in term.stages:
            names = self._shortened([scope[node] for node in stage.summed])
            scope = {**scope, **dict(zip_longest(stage.summed, names, fillvalue=""))}
        earlier: dict[Node, str] = {}
        factors = []
        for stage in term.stages:
            earlier.update((node_of(index), scope[index]) for index in stage.sets)
            drawn = (*stage.summed, *stage.pinned)
            given = [*filter(None, earlier.values()), *self.context]
            factors.append(self.probability(self.names(drawn, scope), given))
            earlier.update((node_of(index), scope[index]) for index in drawn)
        definition = " ".join(factors)
        if len(factors) == 1 and not term.summed:
            return definition
        pinned = [index for stage in term.stages for index in stage.pinned]
        held = dict.fromkeys(i for stage in term.stages for i in stage.sets if i not in pinned)
        symbol = self.names(pinned, scope) + self.notation.given + self.names(held, scope)
        if term.summed:
            symbol += f"; {self.names(term.summed, scope)}"
            definition = self.notation.sum.format(self.names(term.summed, scope), definition)
        self.definitions.setdefault(term, (f"M[{symbol}]", definition))
        return f"M[{symbol}]"
