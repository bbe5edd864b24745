"""The Riesz weights of a term's steps: the law that the term asks for, over the law of the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..graph.admg import Node
from ..identification.formula import node_of
from ..interventions.protocol import Intervention, Regime
from ..planning.chain import DensityRatio, Step
from .quantities import TermCell
from .rows import Rows, moved

Moves = Sequence[tuple[DensityRatio, Intervention]]


@dataclass(frozen=True)
class Weight:
    """One step's weight in each row. Rows that left the term's path have the weight zero."""

    values: Array
    odds: Array | float  # the discrete variables' factor, as if every row followed
    pinned: Array  # whether the row is on the path, after what the step sets and pins
    setting: Regime  # the discrete values along the path, pins included
    arrived: Array  # the weight before the step
    propensity: Array | float  # of the levels that the step sets
    unclipped: Array | float  # the share of the weight that the bounds leave


def weights_of(rows: Rows, term: TermCell) -> Iterator[Weight]:
    cell, sample, most = term.cell, rows.nuisances.sample, rows.nuisances.largest_ratio
    setting: dict[Node, Intervention] = {}
    moves: list[tuple[DensityRatio, Intervention]] = []
    odds: Array | float = 1.0
    density: Array | float = 1.0
    follows = np.ones(len(rows.positions), dtype=bool)
    for step in term.chain.steps:
        arrived = odds * density * follows
        before, setting = setting, setting | {node_of(i): cell[i] for i in step.held}
        factor, propensity, unclipped = _odds(rows, step, before, setting)
        odds, follows = odds * factor, rows.follow(setting)
        if step.moves:
            new = [(move.ratio, moved(move, cell, {})) for move in step.moves]
            moves += new
            at_target = _density(rows, new, {ratio.node: value for ratio, value in new})
            unclipped = unclipped * most / np.maximum(at_target, most)
            for ratio, value in new:
                target = np.asarray(rows.column(ratio.node, value))
                unclipped = unclipped * sample.marginal(ratio.node).holds(target)
            density = np.minimum(_density(rows, moves, {}), most)
        values = odds * density * follows
        pins = {classifier.node: cell[index] for index, classifier in step.pinned}
        setting, follows = setting | pins, follows & rows.follow(pins)
        yield Weight(values, odds, follows, setting, arrived, propensity, unclipped)


def _odds(rows: Rows, step: Step, before: Regime, after: Regime) -> tuple[Array | float, ...]:
    """The step's factor for discrete variables, its denominator, and what the floors leave."""
    switches = any(before[spec.node] != after[spec.node] for spec in step.leaving)
    odds: Array | float = 1.0
    propensity: Array | float = 1.0
    floored: Array | float = 1.0
    for spec in step.leaving if switches else ():
        odds = odds * rows.probability(spec, before)
    for spec in step.entering[0 if switches else len(step.leaving) :]:
        probability = rows.probability(spec, after)
        floor = rows.nuisances.floors(spec.node)[rows.column(spec.node, after[spec.node])]
        floor = 1e-12 if rows.nuisances.learners.knows(spec) else floor
        propensity, floored = propensity * probability, floored * np.maximum(probability, floor)
    return odds / floored, propensity, propensity / floored


def _density(rows: Rows, moves: Moves, at: Regime) -> Array:
    """The density after ``moves`` over the rows' own, read with the inputs ``at`` held.

    What a shift puts at x came from x - delta, so that is where earlier moves are read.
    """
    at, ratio = dict(at), np.ones(len(rows.positions))
    for spec, value in reversed(moves):
        ratio = ratio * rows.density_ratio(spec, value, at)
        if (origin := value.origin(at.get(spec.node))) is not None:
            at[spec.node] = origin
    return ratio
