"""The weights of a term's steps: the law that the term asks for, over the law of the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.admg import Node
from ..identification.formula import node_of
from ..learners.base import Array
from ..planning.chain import Chain, DensityRatio, Step
from .fold import Predictions
from .values import Cell, Dose, Offset, Setting, Value

Moves = Sequence[tuple[DensityRatio, Value]]


@dataclass(frozen=True)
class Weight:
    """One step's weight in each row. Rows that left the term's path have the weight zero."""

    step: Step
    values: Array
    odds: Array | float  # the discrete variables' factor, as if every row followed
    follows: Array  # on the path, after what the step sets
    pinned: Array  # and also after what it pins
    setting: Setting  # the discrete values along the path, pins included
    arriving: Array  # on the path before the step
    arrived: Array  # the weight until then
    bounded: Array | bool  # the row has almost no counterpart under what the step sets
    unsupported: Array | float  # the weight that arrived, times the share lost to the bound


def weights_of(rows: Predictions, chain: Chain, cell: Cell) -> Iterator[Weight]:
    setting: dict[Node, Value] = {}
    moves: list[tuple[DensityRatio, Value]] = []
    odds: Array | float = 1.0
    density: Array | float = 1.0
    most = rows.fold.shared.bounds.largest_ratio
    arriving = np.ones(len(rows.positions), dtype=bool)
    for step in chain.steps:
        arrived, follows = odds * density * arriving, arriving
        supported: Array | float = 1.0
        if step.held:
            before, setting = setting, setting | {node_of(i): cell[i] for i in step.held}
            factor, supported = _odds(rows, step, before, setting)
            odds, follows = odds * factor, rows.follow(setting)
        if step.moves:
            new = [(move.ratio, rows.moved(move, cell, {})) for move in step.moves]
            moves += new
            at_target = _density(rows, new, {ratio.node: value for ratio, value in new})
            supported = supported * most / np.maximum(at_target, most)
            for ratio, value in new:
                target = np.asarray(rows.column(ratio.node, value))
                supported = supported * rows.fold.sample.marginal(ratio.node).holds(target)
            # A single dose has no density: a kernel over all the folds stands in (see doses).
            is_dose = isinstance(new[0][1], Dose)
            density = 0.0 if is_dose else np.minimum(_density(rows, moves, {}), most)
        pins = {classifier.node: cell[index] for index, classifier in step.pinned}
        setting = setting | pins
        pinned = follows & rows.follow(pins)
        bounded = supported < 1
        unsupported = arrived * (1 - supported) if np.any(bounded) else 0.0
        values = odds * density * follows
        yield Weight(
            step, values, odds, follows, pinned, setting, arriving, arrived, bounded, unsupported
        )
        arriving = pinned


def _odds(
    rows: Predictions, step: Step, before: Setting, after: Setting
) -> tuple[Array | float, Array | float]:
    """The step's factor for discrete variables, and the share of it that the bounds leave."""
    switches = any(before[spec.node] != after[spec.node] for spec in step.leaving)
    odds: Array | float = 1.0
    supported: Array | float = 1.0
    for spec in step.leaving if switches else ():
        odds = odds * rows.probability(spec, before)
    for spec in step.entering[0 if switches else len(step.leaving) :]:
        probability = rows.probability(spec, after)
        floors = rows.fold.shared.bounds.floors(spec.node)
        bounded = np.maximum(probability, floors[rows.column(spec.node, after[spec.node])])
        odds, supported = odds / bounded, supported * (probability / bounded)
    return odds, supported


def _density(rows: Predictions, moves: Moves, at: Setting) -> Array | float:
    """The density after ``moves`` over the rows' own, read with the inputs ``at`` held.

    What a shift puts at x came from x - delta, so that is where earlier moves are read.
    """
    at, ratio = dict(at), np.ones(len(rows.positions))
    for spec, value in reversed(moves):
        ratio = ratio * rows.density_ratio(spec, value, at)
        if isinstance(value, Offset):
            here = at.get(spec.node)
            at[spec.node] = Offset((here.delta if isinstance(here, Offset) else 0) - value.delta)
    return ratio
