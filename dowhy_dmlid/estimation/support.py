"""Whether the rows can carry the formula: empty cells, tiny denominators and extreme weights."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ..errors import NotEstimableError
from ..graph.admg import Node, listing
from ..identification.formula import Index, Natural, node_of
from ..identification.printing import symbol_of
from ..learners.base import Array
from ..planning.chain import Chain, Step
from ..planning.circuit import Reciprocal
from ..planning.variables import Kind
from .columns import Columns
from .fold_scores import Request, Tally
from .sample import Sample
from .values import Cell, Value, describe_cell, takes

FEWEST_ROWS_IN_A_DENOMINATOR = 5
_ROWS_BEYOND_CHANCE = 5  # an empty cell that should hold fewer may be empty by luck
_SHARE_BOUNDED_TO_WARN = 0.01
_SHARE_MISSING_TO_WARN = 0.15
_FEWEST_EFFECTIVE_ROWS = 10


@dataclass(frozen=True)
class Overlap:
    """How the weights behave where the formula needs ``need``.

    Sound weights add up to the population. ``missing`` is any share that they clearly lack.
    """

    need: str
    n_rows: float
    n_bounded: float
    effective_size: float
    missing: float = 0.0
    term: str = "ratio"
    denominator: float | None = None

    @property
    def is_poor(self) -> bool:
        return (
            self.n_bounded > _SHARE_BOUNDED_TO_WARN * self.n_rows
            or self.missing > _SHARE_MISSING_TO_WARN
            or self.effective_size < _FEWEST_EFFECTIVE_ROWS
        )

    def __str__(self) -> str:
        return (
            f"{self.need}: weights bounded in {self.n_bounded:,.0f} of {self.n_rows:,.0f} rows "
            f"({self.n_bounded / max(self.n_rows, 1):.0%}), effective sample size "
            f"{self.effective_size:,.0f}"
        ) + f", {self.missing:.0%} of the weight missing" * (self.missing > _SHARE_MISSING_TO_WARN)


def overlap_message(records: Iterable[Overlap]) -> str | None:
    """One message for all the poor overlap, if there is any."""
    worst: dict[str, Overlap] = {}
    for record in sorted(records, key=lambda record: -record.n_bounded):
        if record.is_poor:
            worst.setdefault(record.need, record)
    if not worst:
        return None
    return (
        f"Poor overlap. {'; '.join(map(str, list(worst.values())[:6]))}. For those rows the "
        "estimate rests on the outcome model alone, which the data cannot check there."
    )


def check_support(sample: Sample, request: Request, tally: Tally) -> Iterator[Overlap]:
    """Refuse what the rows asked about cannot support, and report on the weights that matter."""
    focus, among = request.focus, request.population
    for index, level in request.regime.items():
        if isinstance(index, Natural) and isinstance(level, int):
            among = among & (sample.data(index.node) == level)
    n_rows, share = float(sample.counts @ among), float(sample.mass @ among)
    gaps = []
    for leaf in request.plan.leaves:
        term = symbol_of(leaf.term)
        for cell, importance, sums in zip(
            request.cells(leaf), tally.importance[leaf] / share, tally.overlap[leaf], strict=True
        ):
            if importance * n_rows > 1:
                gaps += [(importance * p, gap) for p, gap in _gaps(sample, focus, leaf.chain, cell)]
            if importance * np.sqrt(n_rows) > 1:
                for step, step_sums in zip(leaf.chain.steps, sums, strict=True):
                    if step_sums[0]:
                        record = _overlap(need_of(sample.table, step, cell), step_sums)
                        yield replace(record, term=term)

    # Below this share, extrapolating into the gaps errs by less than about one standard error.
    if sum(weight for weight, _ in gaps) > min(0.5, 2 / np.sqrt(n_rows)):
        _, cell = max(gaps, key=lambda gap: gap[0])
        raise NotEstimableError(
            f"The formula needs rows with {describe_cell(sample.table, cell)}, and the data has "
            "none. Merge levels, or restrict the question to units for which this can occur."
        )
    for operation in request.plan.circuit:
        if isinstance(operation, Reciprocal):
            yield from _denominator_overlap(sample, request, operation, tally, share)


def _overlap(need: str, sums: Array) -> Overlap:
    n_rows, n_bounded, total, squares, lost, lost_squares = sums
    missing = float(lost / (total + lost)) if lost > 6 * np.sqrt(lost_squares) else 0.0
    return Overlap(need, n_rows, n_bounded, total**2 / squares if squares else 0.0, missing)


def need_of(table: Columns, step: Step, cell: Cell) -> str:
    need = describe_cell(table, {index: cell[index] for index in step.sets})
    if step.history:
        many = f"{step.history[-1]} and {len(step.history) - 1} others"
        need += f" given {many if len(step.history) > 3 else listing(step.history)}"
    return need


def _denominator_overlap(
    sample: Sample, request: Request, operation: Reciprocal, tally: Tally, share: float
) -> Iterator[Overlap]:
    for k, codes in enumerate(np.ndindex(*map(request.plan.size, operation.axes))):
        if tally.importance[operation][k] / share * np.sqrt(sample.n_rows) < 1:
            continue
        cell: dict[Index, Value] = {
            i: request.regime[i] for i in operation.describes if i in request.regime
        }
        cell.update(zip(operation.axes, codes, strict=True))
        need = f"the denominator for {describe_cell(sample.table, cell)}"
        size = tally.means[operation][k] / share
        if size * sample.n_rows < FEWEST_ROWS_IN_A_DENOMINATOR:
            raise NotEstimableError(
                f"In the formula, {need} is near zero ({size:.2g}, from {sample.n_rows:,.0f} "
                "rows). That cell is too rare for a ratio to be estimated."
            )
        record = Overlap(need, sample.n_rows, 0, size * sample.n_rows)
        if operation in tally.overlap:
            record = _overlap(need, tally.overlap[operation][:, k])
        yield replace(record, denominator=float(size))


def _gaps(sample: Sample, focus: Array, chain: Chain, cell: Cell) -> Iterator[tuple[float, Cell]]:
    """Histories that lead to a step but never occur with what it sets, and their probability."""
    setting: dict[Node, Value] = {}
    arrived, reach = focus, 1.0
    for step in chain.steps:
        if step.held:
            setting.update((node_of(index), cell[index]) for index in step.held)
            present = np.all(
                [takes(sample.table[v], x, sample.source) for v, x in setting.items()], axis=0
            )
            if not (present & focus).any():
                yield reach, setting
                return
            n_arrived, n_present = float(sample.counts @ arrived), sample.counts @ present
            worst: list[tuple[float, Cell]] = []
            for nodes in _stratifications(sample, step.history, n_arrived):
                shape = [len(sample.table[node].levels) for node in nodes]
                strata = np.ravel_multi_index([sample.data(node) for node in nodes], shape)
                wanted = np.bincount(strata, sample.counts * arrived) / n_arrived
                empty = (np.bincount(strata, present) == 0) & (
                    wanted * n_present >= _ROWS_BEYOND_CHANCE
                )
                if empty.any():
                    codes = np.unravel_index(np.argmax(wanted * empty), shape)
                    example = {**dict(zip(nodes, map(int, codes), strict=True)), **setting}
                    worst.append((reach * wanted[empty].sum(), example))
            if worst:
                yield max(worst, key=lambda gap: gap[0])
            arrived = present & focus
        for index, classifier in step.pinned:
            setting[classifier.node] = cell[index]
            before, arrived = arrived, arrived & (sample.data(classifier.node) == cell[index])
            if not arrived.any():
                return
            reach *= (sample.counts @ arrived) / (sample.counts @ before)


def _stratifications(
    sample: Sample, history: Sequence[Node], n_rows: float
) -> list[Sequence[Node]]:
    """Each discrete variable by itself, and all together if their cells are well filled."""
    discrete = [node for node in history if sample.table[node].kind is Kind.DISCRETE]
    cells = prod(len(sample.table[node].levels) for node in discrete)
    joint = [discrete] if len(discrete) > 1 and cells <= min(n_rows / 50, 2**20) else []
    # Levels of a code with very many are too thin for their gaps to say much.
    most = max(10, n_rows / 50)
    return [*([v] for v in discrete if len(sample.table[v].levels) <= most), *joint]
