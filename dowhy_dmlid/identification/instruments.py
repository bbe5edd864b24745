"""The effect among compliers: an instrument's effect on the outcome, over that on the treatment."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product

from ..errors import NotIdentifiableError
from ..graph.admg import Node, listing
from .query import NAMED_INSTRUMENTS, Query


@dataclass(frozen=True, eq=False)
class InstrumentQuery(Query):
    """The instrument is its treatment. Its outcomes are the outcome and the treatment as asked."""

    original: Query = field(kw_only=True)

    @property
    def asked(self) -> Query:
        return self.original

    @property
    def notes(self) -> list[str]:
        (z,), (y, x) = self.treatments, self.outcomes
        return [
            f"The graph says that {z} changes {y} only through {x}. Monotonicity is assumed too: "
            f"{z} moves no unit's {x} against the way that it moves the others'.",
            *super().notes,
        ]


def for_compliers(query: Query, instrument: Node | None) -> InstrumentQuery:
    if len(query.treatments) > 1 or len(query.outcomes) > 1 or query.mediators:
        raise ValueError(
            "target_units='compliers' needs one treatment's total effect on one outcome."
        )
    (x,), (y,) = query.treatments, query.outcomes
    named = query.dag.graph.get(NAMED_INSTRUMENTS, ())
    found = [instrument] if instrument is not None else list(named or query.instruments)
    if len(found) > 1:
        raise ValueError(
            f"The graph has several instruments: {listing(found)}. Each has its own compliers, so "
            f"choose one with method_params={{'instrument': {found[0]!r}}}."
        )
    if not found or found[0] not in query.excluded_causes:
        start = f"{found[0]!r} is no instrument" if found else "The graph has no instrument"
        raise NotIdentifiableError(
            f"{start}: an observed cause of {x} whose every directed path to {y} passes through "
            f"{x}, and whose effects on both are identifiable."
        )
    dag = query.dag.copy()
    if named:  # with no graph, the instrument is only known to be as good as random given the rest
        dag.add_edges_from(product(set(query.observed) - {x, y, *found}, found))
    own = InstrumentQuery(dag, query.observed, (found[0],), (y, x), query.selected, original=query)
    own.require_identified()
    return own
