"""The models that one term needs, stage by stage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..graph.admg import Node
from ..identification.formula import Index, Term, node_of

Role = Literal["regression", "propensity"]
Arrange = Callable[[Iterable[Node]], tuple[Node, ...]]


@dataclass(frozen=True)
class Classifier:
    """P(node | inputs). The inputs in ``held`` are evaluated at chosen levels."""

    role: Role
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


@dataclass(frozen=True)
class Step:
    """One stage of a term.

    Its weight gains the factor P(``leaving``) / P(``entering``), the probabilities of the old and
    the new values of what it sets. Its value is P(``pinned``) times ``regression``; with nothing
    to integrate, the next step's value stands in for the regression.
    """

    sets: tuple[Index, ...]
    leaving: tuple[Classifier, ...]
    entering: tuple[Classifier, ...]
    history: tuple[Node, ...]
    pinned: tuple[tuple[Index, Classifier], ...]
    regression: Regression | None


@dataclass(frozen=True, eq=False)
class Chain:
    """A term's steps. With an ``outcome``, the term is an expectation of it, not a probability."""

    steps: tuple[Step, ...]
    outcome: Node | None
    conditional: bool

    @property
    def first_fitted(self) -> int:
        """An opening step that sets nothing is averaged over the rows, and needs no model."""
        return 0 if self.conditional or self.steps[0].sets else 1

    def models(self) -> Iterator[Classifier | Regression]:
        for step in self.steps[self.first_fitted :]:
            yield from step.entering
            yield from (classifier for _, classifier in step.pinned)
            if step.regression is not None:
                yield step.regression


def chain_of(term: Term, mean_of: Node | None, context: Sequence[Node], arrange: Arrange) -> Chain:
    """Lay out a term. ``arrange`` orders inputs, so that equal models compare equal."""
    outcome = mean_of if mean_of in term.heads else None
    pins = [tuple(i for i in stage.pinned if i != outcome) for stage in term.stages]

    # A regression is known by all that comes after it, so terms with a common tail share it.
    targets = ["1" if outcome is None else repr(outcome)]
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
            found.append(Classifier(role, node, arrange(history), arrange(held & history)))
            history.add(node)
            held.add(node)
        return tuple(found)

    steps = []
    for k, (stage, pinned) in enumerate(zip(term.stages, pins, strict=True)):
        moved = [node_of(index) for index in stage.sets]
        switched = [node for node in moved if node in history]
        entering = classifiers("propensity", [*switched, *(v for v in moved if v not in switched)])
        before = arrange(history - held)
        drawn = classifiers("regression", [node_of(index) for index in pinned])
        integrates = bool(stage.summed) if k + 1 < len(pins) else outcome is not None
        regression = Regression(targets[k], arrange(history), arrange(held), later[k])
        steps.append(
            Step(
                stage.sets,
                entering[: len(switched)],
                entering,
                before,
                tuple(zip(pinned, drawn, strict=True)),
                regression if integrates else None,
            )
        )
        history.update(stage.summed)
    return Chain(tuple(steps), outcome, conditional=bool(context))
