"""What every learner takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..arrays import CHUNK, Array

Predictor = Callable[[Sequence[Array]], Array]  # from one array per feature; no features: scalar
Classifier = Callable[[Sequence[Array], int], Array]  # the probability of the given class


@dataclass(frozen=True, eq=False)
class Feature:
    """An input. Its array holds level codes if it has ``n_levels``, and else numbers."""

    n_levels: int = 0
    numbers: Array | None = None  # what each code stands for, if the levels are quantities
    held: bool = False  # predictions will be asked for at chosen values of it
    name: str = ""
    levels: tuple[Any, ...] = ()  # as the user spells them

    @property
    def is_label(self) -> bool:
        return self.n_levels > 0 and (self.numbers is None or self.held)

    def as_numbers(self, column: Array) -> Array:
        return column if self.numbers is None else self.numbers[column]


@dataclass(frozen=True, eq=False)
class Task:
    """Training rows. Each stands for ``counts`` identical rows, each of them with ``weights``."""

    features: Sequence[Feature]
    columns: Sequence[Array]
    target: Array
    counts: Array
    weights: Array
    clusters: Array | None
    seed: int
    threads: int | None = None  # that a user's model may use
    is_users_order: bool = False  # the user listed these very rows as a training set
    is_prediction: bool = False  # the target is another model's, with none of an outcome's noise

    @property
    def mass(self) -> Array:
        """Row weights scaled to sum to the effective number of observations (Kish)."""
        total = self.counts * self.weights
        return total * (total.sum() / (total @ self.weights))

    def with_target(self, target: Array) -> Task:
        return replace(self, target=target)

    def only(self, kept: Sequence[int]) -> Task:
        """With some of its inputs."""
        columns = Gathered(self.columns, slice(None))
        columns = Gathered([columns.columns[k] for k in kept], columns.rows)
        return replace(self, features=[self.features[k] for k in kept], columns=columns)

    def take(self, rows: Array) -> Task:
        return replace(
            self,
            columns=Gathered(self.columns, rows),
            target=self.target[rows],
            counts=self.counts[rows],
            weights=self.weights[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
        )

    def expanded(self, most: int = 20_000) -> Task:
        """Counts written out as copies, for learners that count rows.

        Past about ``most`` rows, the copies keep counts above 1, so that the cost stays bounded.
        """
        share = min(1.0, max(most, 2 * len(self.counts)) / self.counts.sum())
        copies = np.maximum(np.floor(self.counts * share), 1).astype(np.intp)
        if copies.max() == 1:
            return self
        return replace(self, counts=self.counts / copies).take(
            np.repeat(np.arange(len(copies)), copies)
        )


class Gathered(Sequence[Array]):
    """Some rows of several columns, copied only one column at a time."""

    def __init__(self, columns: Sequence[Array], rows: Array | slice) -> None:
        self.columns, self.rows = columns, rows
        if isinstance(columns, Gathered) and isinstance(columns.rows, np.ndarray):
            self.columns, self.rows = columns.columns, columns.rows[rows]

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, k: Any) -> Any:
        return self.columns[k][self.rows]


def in_chunks(function: Callable[[Array], Array | float], source: Array) -> Array:
    """A value for each position in ``source``, with bounded memory.

    Many are taken in the order of the table's rows, which reads memory several times faster.
    """
    order = np.argsort(source) if len(source) > CHUNK else np.arange(len(source))
    values = np.empty(len(source))
    for positions in (order[start : start + CHUNK] for start in range(0, len(order), CHUNK)):
        values[positions] = function(positions)
    return values


class Learner(Protocol):
    """What it returns can be pickled, and fits nothing more."""

    @property
    def is_auto(self) -> bool:
        """Whether it is the default, which is the same in every role."""

    @property
    def fits_arms_apart(self) -> bool:
        """Whether each large arm gets its own model, so that no penalty shrinks their gap."""

    def fits_classes_apart(self, n_classes: int) -> bool:
        """Whether each class that is needed gets its own model, against all the others."""

    def regress(self, task: Task, probability: bool) -> Predictor:
        """Learn E[target | features]. With ``probability`` the target lies in [0, 1]."""

    def classify(self, task: Task, n_classes: int) -> Classifier:
        """Learn the probability of any one class; the target holds class codes."""


@dataclass(frozen=True)
class Constant:
    value: float

    def __call__(self, columns: Sequence[Array]) -> Array:
        return np.asarray(self.value)


def cell_codes(features: Sequence[Feature], columns: Sequence[Array]) -> Array:
    """One code for each combination of levels."""
    codes = np.zeros((), dtype=np.intp)
    for feature, column in zip(features, columns, strict=True):
        codes = codes * feature.n_levels + column
    return codes
