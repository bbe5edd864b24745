"""What fitted models say of some rows. Nothing is fitted here, and each prediction is made once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import CHUNK, Array
from ..graph.admg import Node
from ..identification.formula import node_of
from ..interventions.level import Level
from ..interventions.protocol import Cell, Intervention, Regime
from ..planning.chain import Classifier, DensityRatio, Model, Move, Step
from .nuisances import Key, Nuisances
from .quantities import TermCell


@dataclass(eq=False)
class Rows:
    """Each of the ``parts`` is a fold's number, and the positions that its models predict."""

    nuisances: Nuisances
    parts: Sequence[tuple[int, Array]]
    _memory: dict[Hashable, Array] = field(default_factory=dict)

    @classmethod
    def out_of_fold(cls, nuisances: Nuisances, most: int) -> Rows:
        """An even spread of about ``most`` rows, or all if there are no more."""
        step = 1 + len(nuisances.sample) // (most + 1)
        folds = enumerate(nuisances.sample.folds)
        return cls(nuisances, [(k, test[::step]) for k, (_, test) in folds if len(test)])

    @classmethod
    def chunks(cls, nuisances: Nuisances) -> Iterator[Rows]:
        """All the rows, out of fold, with bounded memory."""
        sample = nuisances.sample
        if len(sample) <= CHUNK // 2:
            yield cls.out_of_fold(nuisances, len(sample))
            return
        for k, (_, test) in enumerate(sample.folds):
            test = test[np.argsort(sample.source[test])]  # the table's order reads memory fastest
            for start in range(0, len(test), CHUNK):
                yield cls(nuisances, [(k, test[start : start + CHUNK])])

    @cached_property
    def positions(self) -> Array:
        return np.concatenate([positions for _, positions in self.parts])

    def forget(self) -> None:
        self._memory.clear()

    def column(self, node: Node, value: Intervention | None = None) -> Array | int:
        """A column as observed, or as set to ``value``."""
        if value is not None:
            return value.values(self.nuisances.sample, node, self.positions)
        if ("column", node) not in self._memory:
            self._memory["column", node] = self.nuisances.sample.data(node, self.positions)
        return self._memory["column", node]

    def follow(self, setting: Regime) -> Array:
        follows = np.ones(len(self.positions), dtype=bool)
        for node, value in setting.items():
            follows &= (self.column(node) == self.column(node, value)) | self._ended([node])
        return follows

    def _ended(self, nodes: Sequence[Node]) -> Any:
        return self.nuisances.sample.ended(nodes, self.positions)

    def _one_if_ended(self, nodes: Sequence[Node], values: Array) -> Array:
        """After an absorbing event a row follows any regime for sure, and its outcome is 1."""
        return values if (ended := self._ended(nodes)) is False else np.where(ended, 1.0, values)

    def predict(self, key: Key, spec: Model, setting: Regime, *level: int) -> Array:
        """With the inputs in ``setting`` held, and the others as observed."""
        asked = key, level, tuple(setting.get(node) for node in spec.held)
        if asked[2] == (None,) and len(self.nuisances.sample.table[spec.held[0]].levels) == 2:
            arms = [{spec.held[0]: Level(code)} for code in (0, 1)]
            if any((key, level, tuple(arm.values())) in self._memory for arm in arms):
                by_arm = [self.predict(key, spec, arm, *level) for arm in arms]
                return np.where(self.column(spec.held[0]), by_arm[1], by_arm[0])
        if asked not in self._memory:
            values = self._by_fold(key, spec.inputs, setting, lambda m, c: m(c, *level))
            self._memory[asked] = self._one_if_ended(spec.held, values)
        return self._memory[asked]

    def _by_fold(
        self, key: Key, inputs: Sequence[Node], setting: Regime, call: Callable[..., Array]
    ) -> Array:
        n, start = len(self.positions), 0
        given = (self.column(node, setting.get(node)) for node in inputs)
        columns = [c if isinstance(c, np.ndarray) else np.full(n, c) for c in given]
        values = np.empty(n)
        for fold, positions in self.parts:
            part = slice(start, start := start + len(positions))
            values[part] = call(self.nuisances.models[fold][key], [c[part] for c in columns])
        return values

    def probability(self, spec: Classifier, setting: Regime) -> Array:
        """Of the level that ``setting`` gives to the classifier's own node."""
        return self._one_if_ended([spec.node], self._probability(spec, setting))

    def _probability(self, spec: Classifier, setting: Regime) -> Array:
        level = self.column(spec.node, setting[spec.node])
        if spec in self.nuisances.probabilities:
            return self.nuisances.probabilities[spec][level, self.positions]
        n_levels = len(self.nuisances.sample.table[spec.node].levels)
        if n_levels == 1:
            return np.ones(len(self.positions))

        def of(code: int) -> Array:
            key, own = self.nuisances.learners.classifier_key(spec, n_levels, code)
            return self.predict(key, spec, setting, code if own is None else 1)

        if n_levels == 2:
            return np.where(level, of(1), 1 - of(1))
        if not isinstance(level, np.ndarray):
            return of(level)
        return np.sum([of(int(code)) * (level == code) for code in np.unique(level)], axis=0)

    def density_ratio(self, spec: DensityRatio, value: Intervention, setting: Regime) -> Array:
        """The density of the variable when set to ``value``, over its own, given its history."""
        key = self.nuisances.learners.ratio_key(spec, value)
        asked = key, tuple(setting.items())
        if asked not in self._memory:
            inputs = spec.node, *spec.inputs
            self._memory[asked] = self._by_fold(key, inputs, setting, lambda m, c: m(c[0], c[1:]))
        at = np.asarray(self.column(spec.node, setting.get(spec.node)))
        tilt = value.tilt(self.nuisances.sample.marginal(spec.node), at)
        stays = value.stays(self.nuisances.sample, spec.node, self.positions)
        return self._one_if_ended([spec.node], self._memory[asked] * tilt + stays)

    def regression(self, term: TermCell, step: Step, setting: Regime) -> Array:
        assert step.regression is not None
        if (other := term.complement(step, self.nuisances.sample.table)) is not None:
            return 1 - self.regression(other, step, setting)
        key = self.nuisances.learners.regression_key(step.regression, term)
        return self.predict(key, step.regression, setting)

    def value(self, term: TermCell, k: int, setting: Regime, moving: bool = True) -> Array | float:
        """V_k: the step's pinned probabilities times its regression. The last V is the outcome.

        Without ``moving``, the continuous variables that the step sets stay as observed.
        """
        chain, cell = term.chain, term.cell
        if k == len(chain.steps):
            if chain.outcome is None:
                return 1.0
            values = term.outcome.values(self.nuisances.sample, self.positions)
            return term.outcome.scale.apply(values[:, 0])
        step = chain.steps[k]
        held = {**setting, **{node_of(index): cell[index] for index in step.held}}
        for move in step.moves if moving else ():
            held[move.ratio.node] = moved(move, cell, held)
        value: Array | float = 1.0
        for index, classifier in step.pinned:
            held[classifier.node] = cell[index]
            value = value * self.probability(classifier, held)
        if step.regression is None:
            return value * self.value(term, k + 1, held)
        return value * self.regression(term, step, held)


def moved(move: Move, cell: Cell, setting: Regime) -> Intervention:
    """Where a step puts a continuous variable. The rows show it as the last step left it."""
    return cell[move.index].following(cell.get(move.previous), setting.get(move.ratio.node))


def out_of_fold(nuisances: Nuisances, read: Callable[[Rows], Array]) -> Array:
    """Whatever ``read`` gives for some rows, along its last axis, for all the sample's rows."""
    values = None
    for rows in Rows.chunks(nuisances):
        found = read(rows)
        values = np.empty((*found.shape[:-1], len(nuisances.sample))) if values is None else values
        values[..., rows.positions] = found
    return np.asarray(values)
