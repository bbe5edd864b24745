"""The DoWhy identifier, and the estimand that it returns."""

from __future__ import annotations

import copy
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
from dowhy.causal_identifier.identified_estimand import IdentifiedEstimand
from dowhy.causal_identifier.identify_effect import EstimandType

from ..graph.admg import Node, listing
from ..identification.algorithm import Hedge
from ..identification.formula import Expression, Term, parts
from ..identification.paths import PathQuery
from ..identification.printing import (
    LATEX,
    TEXT,
    Notation,
    as_text,
    assumptions,
    equations,
    latex_text,
)
from ..identification.query import Query
from ..identification.robustness import CHANGES, DESTROYS, added_confounders
from ..reports.graph_plot import plot_query
from .model_graph import dag_of
from .pickling import Versioned

METHOD = "dmlid"
_FEW_NODES = 10  # up to which an estimand prints the confounders that would matter


def as_list(names: Any) -> list[Node]:
    """One name, or several."""
    if names is None:
        return []
    return [names] if isinstance(names, str) or not hasattr(names, "__iter__") else list(names)


class DMLIDIdentifier:
    """Identify an effect with the complete DML-ID algorithm.

    Parameters
    ----------
    estimand_type : "nonparametric-ate", "nonparametric-nde" or "nonparametric-nie"
        The total effect, or its natural direct or indirect part.
    mediators : list of names, optional
        Those that split the effect. By default, all the observed ones.

    Examples
    --------
    >>> estimand = DMLIDIdentifier().identify_effect("X -> M -> Y; X <-> Y", "X", "Y")
    >>> estimand.identified
    True
    """

    def __init__(self, estimand_type: Any = "nonparametric-ate", mediators: Any = None) -> None:
        self.estimand_type, self.mediators = EstimandType(estimand_type), as_list(mediators)
        if self.estimand_type is EstimandType.NONPARAMETRIC_CDE:
            raise ValueError(
                "A controlled direct effect is that of two treatments: make the mediator one of "
                "them, and give it the same value in treatment_value and control_value."
            )
        if self.mediators and self.estimand_type is EstimandType.NONPARAMETRIC_ATE:
            raise ValueError(
                "mediators needs estimand_type='nonparametric-nde' or 'nonparametric-nie'. For "
                "both parts at once, use estimate.mediation(through=...)."
            )

    def identify_effect(
        self, graph: Any, action_nodes: Any, outcome_nodes: Any, observed_nodes: Any = None
    ) -> DMLIDEstimand:
        """``graph`` is a DiGraph or graph text. By default, unmarked nodes are observed."""
        dag = dag_of(graph, None if observed_nodes is None else as_list(observed_nodes))
        columns = list(dag) if observed_nodes is None else as_list(observed_nodes)
        query = Query.checked(dag, columns, as_list(action_nodes), as_list(outcome_nodes))
        return self.estimand_of(query)

    def estimand_of(self, query: Query) -> DMLIDEstimand:
        if self.estimand_type is not EstimandType.NONPARAMETRIC_ATE:
            is_direct = self.estimand_type is EstimandType.NONPARAMETRIC_NDE
            query = PathQuery.of(query, self.mediators, is_direct)
        return DMLIDEstimand(self, query)


class DMLIDEstimand(Versioned, IdentifiedEstimand):
    """An effect's formula and assumptions, or the hedge that shows that it has none.

    Attributes
    ----------
    identified : bool
        Whether the effect on each outcome is identifiable.
    jointly_identified : bool
        Whether the outcomes' joint distribution is, which ``estimate.distribution()`` needs.
    """

    def __init__(self, identifier: DMLIDIdentifier, query: Query) -> None:
        self.query = query
        found = [f for f in query.answers.values() if not isinstance(f, Hedge)]
        summed = {v for f in found for p in parts(f) if isinstance(p, Term) for v in p.summed}
        baseline = summed - query.graph.descendants(query.treatments)
        covariates = [node for node in query.observed if node in baseline - query.selected]
        entry = {"estimand": self._formulas(), "assumptions": assumptions(found)}
        # Where one adjustment does it, DoWhy's back-door estimators can use this estimand too.
        keys = [METHOD, "backdoor"] if query.is_adjustment else [METHOD]
        super().__init__(
            identifier,
            list(query.treatments),
            list(query.outcomes),
            estimand_type=identifier.estimand_type,
            estimands=dict.fromkeys(keys, entry if query.identified or query.instruments else None),
            backdoor_variables={key: list(covariates) for key in keys},
            mediator_variables=list(query.graph.sorted(query.mediators)),
            default_backdoor_id=METHOD,
            identifier_method=METHOD,
        )

    @property
    def identified(self) -> bool:
        return self.query.identified

    @property
    def jointly_identified(self) -> bool:
        return not isinstance(self.query.joint, Hedge)

    def added_confounders(self) -> pd.DataFrame:
        """What one more hidden common cause would do, for each pair of the outcome's ancestors.

        The ``verdict`` is "formula holds", "formula changes" or "not identifiable".
        """
        return pd.DataFrame(added_confounders(self.query), columns=["first", "second", "verdict"])

    def identifying_measurements(self) -> list[tuple[Node, ...]]:
        """The hidden nodes which, if measured, would make the effect identifiable.

        Each node that suffices alone is a tuple of one. If none does, there is one minimal set.
        """
        return list(self.query.identifying_measurements)

    def plot(self) -> Any:
        """Draw the graph of the observed nodes, and any hedge. Returns a matplotlib Figure."""
        return plot_query(self.query)

    def __deepcopy__(self, memo: dict[int, Any]) -> DMLIDEstimand:
        """DoWhy's own would return the base class. The query never changes, so it is shared."""
        clone = copy.copy(self)
        clone.__dict__.update(copy.deepcopy(vars(self), memo | {id(self.query): self.query}))
        return clone

    def _formulas(self) -> str:
        return "\n\n".join(self._describe(y, result) for y, result in self.query.answers.items())

    def _describe(self, outcome: Node, result: Expression | Hedge) -> str:
        if isinstance(result, Hedge):
            return self.query.explain(result, [outcome])
        return as_text(self._sides(outcome, result, TEXT))

    def _sides(
        self, outcome: Node, formula: Expression, notation: Notation
    ) -> list[tuple[str, str]]:
        query = self.query
        context = (
            () if not query.given or query.selection is None else query.selection.context(outcome)
        )
        mediators = query.graph.sorted(query.mediators)
        return equations(formula, query.treatments, [outcome], notation, context, mediators)

    def _notes(self) -> Sequence[str]:
        query = self.query
        if not self.identified:
            return []
        stated = self.estimands[METHOD]["assumptions"]
        notes = [f"{name}: {words}" for name, words in stated.items()] + query.notes
        if not self.jointly_identified:
            notes.append(
                f"The joint distribution of {listing(query.outcomes)} is not identifiable."
            )
        if query.is_plain and len(query.graph.ancestors(query.outcomes)) <= _FEW_NODES:
            pairs = list(added_confounders(query))
            for verdict, words in (
                (DESTROYS, "destroy identification"),
                (CHANGES, "change the formula"),
            ):
                edges = listing(f"{a} <-> {b}" for a, b, found in pairs if found == verdict)
                notes += [f"One more hidden confounder would {words}: {edges}."] * bool(edges)
        return notes

    def __str__(
        self, only_target_estimand: bool = False, show_all_backdoor_sets: bool = False
    ) -> str:
        notes = "".join(f"\n  - {note}" for note in self._notes())
        return f"{self._formulas()}\n\nAssumptions{notes}" if notes else self._formulas()

    __repr__ = __str__

    def _repr_latex_(self) -> str | None:
        lines = []
        for outcome, result in self.query.answers.items():
            if isinstance(result, Hedge):
                return None
            sides = self._sides(outcome, result, LATEX)
            lines += [f"& {left} = {right}" for left, right in sides]
        for note in self._notes():
            lines += [f"& {latex_text(line)}" for line in textwrap.wrap(note, 100)]
        return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"
