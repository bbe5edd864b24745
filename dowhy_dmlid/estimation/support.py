"""Refusing what the rows cannot carry: rare levels, empty cells and tiny denominators."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..errors import NotEstimableError
from ..graph.admg import Node
from ..identification.formula import node_of
from ..interventions.level import Level, every_cell
from ..interventions.protocol import Cell, Intervention, describe, follows
from ..planning.variables import Kind
from .chain_rule import Linearised
from .overlap import Overlap
from .program import Program
from .quantities import Quantity, TermCell

FEWEST_ROWS_IN_A_DENOMINATOR = 5
_ROWS_PER_INPUT, _FEW_INPUTS = 4, 10
_ROWS_BEYOND_CHANCE = 5  # an empty cell that should hold fewer may be empty by luck


def require_rows(program: Program, effective: Sequence[Node]) -> None:
    """Before any fit: each value that is asked for must occur in the population."""
    sample, population = program.samples[0], program.estimand.population
    members, n_folds = population.members(sample), len(sample.folds)
    cells = [{x: q.fixed[x]} for q in program.quantities if q.plan for x in effective]
    for cell in (*cells, population.observed):
        if program.score == "ipw" and any(value.is_smoothed for value in cell.values()):
            raise NotEstimableError(
                f"No row has exactly {describe(sample.table, cell)}, so there is nothing for the "
                "score 'ipw' to weight. What can work: the score 'dml' or 'regression', or a Shift."
            )
        count = sample.units.n_independent(members & follows(sample, cell))
        if cell and count < min(n_folds, 10):
            units = "rows" if sample.units.clusters is None else "groups"
            where = "" if population.selected is None else " of the target population"
            advice = "Merge that level with another"
            if population.selected is not None:
                advice = "The arms do not overlap there: choose a wider population"
            raise NotEstimableError(
                f"{describe(sample.table, cell)} occurs in only {count:.0f} {units}{where}, too "
                f"few to stratify {n_folds} folds. {advice}."
            )
    for plan in (q.plan for q in program.quantities if q.plan and q.plan.route != "msbd"):
        for x in (x for x in effective if x in sample.table.endings):
            raise NotEstimableError(
                f"An absorbing event can come before the treatment {x}. That needs the sequential "
                f"back-door criterion, and this effect is {plan.formula_text.splitlines()[0]}. "
                "What can work: the average over all units, of treatments that meet it."
            )
    for outcome in program.estimand.outcomes:
        outcome.require_support(sample, program.estimand.regimes, members)


def require_enough_rows_for_inputs(program: Program) -> None:
    """In few rows, many weak confounders look like a few strong ones.

    Only the latter can be adjusted for. Users' own learners vouch for what they assume.
    """
    units, own = program.samples[0].units, program.samples[0].table.columns.keys()  # no stand-ins
    widths = [
        max((len(own & job.inputs) for job in program.jobs if job.reads_weights == side), default=0)
        for side in (False, True)
    ]
    if program.learners.are_auto and min(widths) > max(_FEW_INPUTS, units.n_rows / _ROWS_PER_INPUT):
        raise NotEstimableError(
            f"{units.n_rows:,.0f} rows cannot adjust for {min(widths):,} columns: the limit is one "
            f"for each {_ROWS_PER_INPUT} rows, since many weak confounders would leave a bias that "
            "no interval shows. Keep the columns that matter most, or summaries of them. If you "
            "know that only a few matter, give a sparse learner, such as LassoCV."
        )


def require_cells(
    sample: Sample, focus: Array, n_rows: float, terms: Sequence[TermCell], importances: Array
) -> None:
    empty = [
        (importance * share, cell)
        for term, importance in zip(terms, importances, strict=True)
        if importance * n_rows > 1
        for share, cell in _empty_cells(sample, focus, term)
    ]
    # Below this share, the allowance for rows with no counterpart serves.
    if sum(share for share, _ in empty) > min(0.5, 2 / np.sqrt(n_rows)):
        _, cell = max(empty, key=lambda found: found[0])
        raise NotEstimableError(
            f"The formula needs rows with {describe(sample.table, cell)}, and the data has none. "
            "Merge levels, or ask only about units for which this can occur, with target_units: "
            "'overlap', one arm, or a function that selects rows."
        )


def denominator_overlap(
    sample: Sample, quantity: Quantity, formula: Linearised, focus: Array, averaging: Array
) -> Iterator[Overlap]:
    assert quantity.plan is not None
    n_rows, counts = sample.units.n_rows, sample.units.unsigned.counts * focus
    for operation, (values, floored, importances) in formula.denominators.items():
        for k, levels in enumerate(every_cell({i: quantity.plan.size(i) for i in operation.axes})):
            if averaging @ importances[:, k] * np.sqrt(n_rows) < 1:
                continue
            cell = {i: quantity.fixed[i] for i in operation.describes if i in quantity.fixed}
            cell.update(levels)
            need = f"the denominator for {describe(sample.table, cell)}"
            size = float(averaging @ values[:, k])
            if size * n_rows < FEWEST_ROWS_IN_A_DENOMINATOR:
                raise NotEstimableError(
                    f"In the formula, {need} is near zero ({size:.2g}, from {n_rows:,.0f} rows). "
                    "That cell is too rare for a ratio to be estimated."
                )
            if not quantity.plan.context:
                yield Overlap(need, n_rows, 0, size * n_rows, denominator=size)
                continue
            # A weight of 1/D falls on a share D of the rows.
            gap, least = (floored[:, k] > 0) & focus, values[floored[:, k] > 0, k].max(initial=1e-9)
            effective = counts.sum() ** 2 / (counts @ (1 / np.maximum(values[:, k], least)))
            facts = need, counts.sum(), counts @ gap, effective
            yield Overlap(*facts, denominator=size, gap=gap, history=quantity.plan.context)


def _empty_cells(sample: Sample, focus: Array, term: TermCell) -> Iterator[tuple[float, Cell]]:
    """Histories that lead to a step but never occur with what it sets, and their probability."""
    setting: dict[Node, Intervention] = {}
    arrived, reach, cell, counts = focus, 1.0, term.cell, sample.units.unsigned.counts
    for step in term.chain.steps:
        if step.held:
            setting.update((node_of(index), cell[index]) for index in step.held)
            present = follows(sample, setting)
            if not counts @ (present & focus):
                yield reach, setting
                return
            n_arrived, n_present = float(counts @ arrived), counts @ present
            worst: list[tuple[float, Cell]] = []
            for nodes in _stratifications(sample, step.history, n_arrived):
                shape = [len(sample.table[node].levels) for node in nodes]
                strata = np.ravel_multi_index([sample.data(node) for node in nodes], shape)
                wanted = np.bincount(strata, counts * arrived) / n_arrived
                empty = (np.bincount(strata, present) == 0) & (
                    wanted * n_present >= _ROWS_BEYOND_CHANCE
                )
                if empty.any():
                    codes = np.unravel_index(np.argmax(wanted * empty), shape)
                    example = {
                        **dict(zip(nodes, map(Level, map(int, codes)), strict=True)),
                        **setting,
                    }
                    worst.append((reach * wanted[empty].sum(), example))
            if worst:
                yield max(worst, key=lambda gap: gap[0])
            arrived = present & focus
        for index, classifier in step.pinned:
            setting[classifier.node] = cell[index]
            before, arrived = arrived, arrived & follows(sample, {classifier.node: cell[index]})
            if not counts @ arrived:
                return
            reach *= (counts @ arrived) / (counts @ before)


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
