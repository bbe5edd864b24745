"""The models that one term needs, stage by stage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..graph.admg import NONE, Node, Nodes
from ..identification.formula import Index, Natural, Term, node_of

Role = Literal["regression", "propensity"]
Arrange = Callable[[Iterable[Node]], tuple[Node, ...]]


@dataclass(frozen=True)
class Classifier:
    """P(node | inputs). The inputs in ``held`` are evaluated at chosen levels."""

    role: Role = field(compare=False)  # one learner may serve both roles with one model
    node: Node
    inputs: tuple[Node, ...]
    held: tuple[Node, ...]


@dataclass(frozen=True)
class Regression:
    """E[target | inputs], fitted once for each value of the indexes ``later``."""

    target: str
    inputs: tuple[Node, ...]
    held: tuple[Node, ...]
    later: tuple[Index, ...]
    role: Role = "regression"


@dataclass(frozen=True)
class DensityRatio:
    """The density of a continuous ``node`` when it is set, over its own, given ``inputs``."""

    node: Node
    inputs: tuple[Node, ...]
    held: tuple[Node, ...] = ()
    role: Role = "propensity"


Model = Classifier | Regression | DensityRatio


@dataclass(frozen=True)
class Move:
    """A continuous variable is set to ``index``. Until then it read as ``previous``, if at all."""

    index: Index
    previous: Index | None
    ratio: DensityRatio


@dataclass(frozen=True)
class Step:
    """One stage of a term.

    Its weight gains the factor P(``leaving``) / P(``entering``), the probabilities of the old and
    the new values of the discrete variables ``held``, and a density ratio for each of its
    ``moves``. Its value is P(``pinned``) times ``regression``; with nothing
    to integrate, the next step's value stands in for the regression.
    """

    held: tuple[Index, ...]
    moves: tuple[Move, ...]
    leaving: tuple[Classifier, ...]
    entering: tuple[Classifier, ...]
    history: tuple[Node, ...]
    pinned: tuple[tuple[Index, Classifier], ...]
    regression: Regression | None

    @property
    def sets(self) -> tuple[Index, ...]:
        return (*(move.index for move in self.moves), *self.held)


@dataclass(frozen=True, eq=False)
class Chain:
    """A term's steps. With an ``outcome``, the term is an expectation of it, not a probability."""

    steps: tuple[Step, ...]
    outcome: Node | None
    context: tuple[Node, ...]

    @property
    def first_fitted(self) -> int:
        """An opening step that sets nothing is averaged over the rows, and needs no model."""
        return 0 if self.context or self.steps[0].sets else 1

    def models(self) -> Iterator[Model]:
        for step in self.steps[self.first_fitted :]:
            yield from (move.ratio for move in step.moves)
            yield from step.entering
            yield from (classifier for _, classifier in step.pinned)
            if step.regression is not None:
                yield step.regression


@dataclass(frozen=True)
class Layout:
    """What all the terms of a formula are laid out by.

    ``arrange`` orders inputs, so that equal models compare equal. ``connected`` keeps those
    inputs that the graph leaves connected to a target, given the others.
    """

    mean_of: Node | None
    context: tuple[Node, ...]
    arrange: Arrange
    is_continuous: Callable[[Node], bool]
    connected: Callable[[Node, set[Node]], set[Node]]
    inputs: Arrange  # as ``arrange``, with any stand-ins in place
    shifted: Nodes = NONE
    reads: Mapping[Node, Nodes] = field(default_factory=dict)  # by the rules of those

    def is_moved(self, index: Index) -> bool:
        return node_of(index) in self.shifted or self.is_continuous(node_of(index))


def chain_of(term: Term, layout: Layout) -> Chain:
    arrange, context = layout.arrange, layout.context
    outcome = layout.mean_of if layout.mean_of in term.heads else None
    # A shifted treatment's natural value is read from the row, like a covariate.
    natural = {Natural(node) for node in layout.shifted}
    pins = [tuple(i for i in s.pinned if i != outcome and i not in natural) for s in term.stages]

    # A regression is known by all that comes after it, so terms with a common tail share it.
    targets = ["no outcome" if outcome is None else repr(outcome)]
    later: list[tuple[Index, ...]] = [()]
    for stage, pinned in zip(term.stages[:0:-1], pins[:0:-1], strict=True):
        targets.insert(0, f"{stage.sets, pinned, stage.summed} {targets[0]}")
        later.insert(0, tuple(dict.fromkeys((*stage.sets, *pinned, *later[0]))))

    history: set[Node] = set(context)
    held: set[Node] = set()

    def classifiers(role: Role, nodes: Sequence[Node]) -> tuple[Classifier, ...]:
        """The joint law of ``nodes`` by the chain rule; they join the history."""
        history.difference_update(nodes)
        found = []
        for node in nodes:
            inputs = layout.connected(node, history)
            found.append(Classifier(role, node, layout.inputs(inputs), arrange(held & inputs)))
            history.add(node)
            held.add(node)
        return tuple(found)

    readings: dict[Node, Index] = {}

    def move(index: Index) -> Move:
        node = node_of(index)
        inputs = layout.connected(node, history - {node}) | layout.reads.get(node, NONE)
        ratio = DensityRatio(node, layout.inputs(inputs))
        previous, readings[node] = readings.get(node), index
        history.add(node)
        held.add(node)
        return Move(index, previous, ratio)

    steps = []
    for k, (stage, pinned) in enumerate(zip(term.stages, pins, strict=True)):
        history.update(layout.shifted.intersection(stage.sets))
        moves = tuple(move(i) for i in stage.sets if layout.is_moved(i))
        discrete = tuple(i for i in stage.sets if not layout.is_moved(i))
        nodes = [node_of(index) for index in discrete]
        switched = [node for node in nodes if node in history]
        entering = classifiers("propensity", [*switched, *(v for v in nodes if v not in switched)])
        before = arrange(history - held)
        drawn = classifiers("regression", [node_of(index) for index in pinned])
        draws = stage.summed or natural.intersection(stage.pinned)
        integrates = bool(draws) if k + 1 < len(pins) else outcome is not None
        is_last = k + 1 == len(pins) and outcome is not None
        inputs = layout.connected(outcome, history) if is_last else history
        regression = Regression(targets[k], layout.inputs(inputs), arrange(held & inputs), later[k])
        steps.append(
            Step(
                discrete,
                moves,
                entering[: len(switched)],
                entering,
                before,
                tuple(zip(pinned, drawn, strict=True)),
                regression if integrates else None,
            )
        )
        history.update(stage.summed, map(node_of, natural.intersection(stage.pinned)))
    return Chain(tuple(steps), outcome, context)
