"""Signed versions of rows, in which holes are filled by donors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Array
from ..data.units import Units
from ..graph.admg import Node

NO_DONOR = -1


@dataclass(frozen=True)
class Versions:
    """Each is a version of one row of a sample, its origin.

    ``shares`` are signed. ``filled`` are the shares that plain imputation would give, and are zero
    where a recorded value was hidden. Both add up to 1 for each origin.
    """

    origins: Array
    shares: Array
    filled: Array
    donors: Mapping[Node, Array]  # rows of the table
    is_real: Array  # nothing in it is imputed
    is_copy: Array  # one of several draws

    def __len__(self) -> int:
        return len(self.origins)

    def take(self, rows: Array) -> Versions:
        donors = {node: own[rows] for node, own in self.donors.items()}
        flags = self.is_real[rows], self.is_copy[rows]
        return Versions(self.origins[rows], self.shares[rows], self.filled[rows], donors, *flags)

    def times(self, signed: Array | float, filled: Array | float) -> Versions:
        return replace(self, shares=self.shares * signed, filled=self.filled * filled)

    @classmethod
    def joined(cls, parts: Sequence[Versions]) -> Versions:
        def column(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        donors = {v: np.concatenate([part.donors[v] for part in parts]) for v in parts[0].donors}
        numbers = column("origins"), column("shares"), column("filled")
        return cls(*numbers, donors, column("is_real"), column("is_copy"))


@dataclass(frozen=True, eq=False)
class SignedUnits(Units):
    """Rows that are versions of the ``base`` rows. Those of one origin vary together."""

    base: Units = field(kw_only=True)
    versions: Versions = field(kw_only=True)

    @classmethod
    def over(cls, base: Units, versions: Versions) -> SignedUnits:
        own = base.take(versions.origins)
        return cls(
            own.counts, own.weights * versions.shares, own.clusters, base=base, versions=versions
        )

    @cached_property
    def n_rows(self) -> float:
        return self.base.n_rows

    @cached_property
    def unsigned(self) -> Units:
        own, origins = self.base.take(self.versions.origins), self.versions.origins
        clusters = origins if own.clusters is None else own.clusters
        return Units(own.counts * self.versions.filled, own.weights, clusters)

    def totals(self, values: Array) -> Array:
        """The sum over each origin's versions."""
        origins = self.versions.origins
        shape = len(self.base.counts), len(origins)
        return csr_array((np.ones(shape[1]), (origins, np.arange(shape[1]))), shape) @ values

    def pooled(self, values: Array) -> Array:
        return self.totals(values * self.versions.shares)[self.versions.origins]

    def products(self, values: Array) -> Array:
        return self.base.products(self.totals(values * self.versions.shares[:, None]))

    def n_independent(self, rows: Array) -> float:
        return self.base.n_independent(self.totals(rows * self.versions.filled))
