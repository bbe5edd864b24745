"""The record of a route: its formula, its circuit and the columns that it reads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod

from ..graph.admg import NONE, Node, Nodes, listing
from ..identification.formula import Expression, Index, node_of
from ..identification.printing import as_text, equations
from .chain import Model, Regression
from .circuit import Axes, Circuit, Leaf, Reciprocal, Shares, largest_tensor
from .variables import VariableType

ROUTES = {
    "msbd": "one sequential back-door term",
    "formula": "the identified formula, cell by cell",
    "split": "one split term, with mediators integrated by regression",
    "context": "the formula within strata of baseline covariates, or with variables projected out",
}


@dataclass(frozen=True)
class Goal:
    """The mean of one outcome under intervention, or with ``law`` the joint law of several.

    Row scores must also hold given the variables ``keep``. With ``among_observed``, only
    the units that were seen to take given treatment values count, and the others score zero.
    The treatments in ``shifted`` move from their natural values, and those in ``reads`` are set by
    rules on the variables given there. Those in ``folded`` move by a map that has no inverse. Paths
    through the ``mediators`` read a second value of each treatment.
    """

    treatments: tuple[Node, ...]
    outcomes: tuple[Node, ...]
    law: bool = False
    keep: Nodes = NONE
    among_observed: bool = False
    shifted: Nodes = NONE
    reads: tuple[tuple[Node, Nodes], ...] = ()
    folded: Nodes = NONE
    mediators: Nodes = NONE

    @property
    def mean_of(self) -> Node | None:
        return None if self.law else self.outcomes[0]


@dataclass(frozen=True, eq=False)
class Plan:
    goal: Goal
    route: str
    formula: Expression
    context: tuple[Node, ...]
    projected: tuple[Node, ...]
    circuit: Circuit
    types: dict[Node, VariableType]  # of every column that is read

    @cached_property
    def leaves(self) -> list[Leaf]:
        return [operation for operation in self.circuit if isinstance(operation, Leaf)]

    @cached_property
    def pools(self) -> list[Shares]:
        return [operation for operation in self.circuit if isinstance(operation, Shares)]

    @property
    def has_ratio(self) -> bool:
        return any(isinstance(operation, Reciprocal) for operation in self.circuit)

    @cached_property
    def enumerated(self) -> list[Node]:
        """The variables whose values are run through one by one."""
        on_axes = {node_of(index) for operation in self.circuit for index in operation.axes}
        return [node for node in self.types if node in on_axes]

    @cached_property
    def drawn(self) -> list[Node]:
        """The continuous free variables, which are integrated against a fixed density."""
        return list(dict.fromkeys(node for leaf in self.leaves for node in leaf.drawn))

    @property
    def axes(self) -> Axes:
        return self.circuit[-1].axes

    def size(self, index: Index) -> int:
        return self.types[node_of(index)].n_levels

    def cells(self, leaf: Leaf) -> int:
        return prod(map(self.size, leaf.axes))

    @cached_property
    def largest_tensor(self) -> int:
        return largest_tensor(self.circuit, self.size)

    def models_per_fold(self) -> dict[Model, int]:
        """Each model, with the variants of it that one contrast needs: the cost of a route."""
        fits: dict[Model, int] = {}
        for leaf in self.leaves:
            for model in leaf.chain.models():
                later = model.later if isinstance(model, Regression) else ()
                count = prod(self.size(index) for index in later if index in leaf.axes)
                count *= 1 if set(later) <= set(leaf.axes) else 2
                fits[model] = max(count, fits.get(model, 0))
        return fits

    @property
    def formula_text(self) -> str:
        goal = self.goal
        mediators = sorted(goal.mediators, key=str)
        asked = self.formula, goal.treatments, goal.outcomes
        sides = equations(*asked, context=self.context, mediators=mediators)
        sides += [(f"{x}*", "the control") for x in goal.treatments if mediators]
        sides += [
            (str(x), f"{x}' as moved, averaged over the natural value {x}'")
            for x in goal.treatments
            if x in goal.shifted
        ]
        sides += [
            (str(x), f"rule({listing(sorted(v, key=str))})")
            for x, v in goal.reads
            if x not in goal.shifted
        ]
        return as_text(sides)

    def describe(self) -> str:
        lines = [f"Route '{self.route}': {ROUTES[self.route]}", self.formula_text]
        for title, nodes in (
            ("Context, averaged over the rows", self.context),
            ("Projected out", self.projected),
            ("Enumerated", self.enumerated),
            ("Integrated against a fixed density", self.drawn),
        ):
            if nodes:
                lines.append(f"{title}: {listing(nodes)}")
        kinds = (f"{node} ({variable.kind.name.lower()})" for node, variable in self.types.items())
        return "\n".join([*lines, f"Columns: {listing(kinds)}"])
