"""Propensities that do not come straight from a model: known ones, and those calibrated by code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..data.sample import Sample
from ..graph.admg import Node
from ..interventions.level import Level
from ..interventions.protocol import follows
from ..planning.chain import Classifier
from .jobs import ClassifierJob
from .nuisances import Nuisances
from .program import Program
from .rows import Rows, out_of_fold

_MOST_SWEEPS = 200
_IMPLAUSIBLE = 5.0  # standard errors


def with_final_propensities(program: Program, nuisances: Nuisances) -> Nuisances:
    sample, found = nuisances.sample, dict[Classifier, Array]()
    terms = (term for quantity in program.quantities for term in quantity.terms())
    specs = {spec for term in terms for step in term.chain.steps for spec in step.entering}
    for spec in specs.union(program.estimand.population.propensities):
        if program.learners.knows(spec):
            found[spec] = _known(program, spec.node, sample)
    for job in program.jobs:
        if isinstance(job, ClassifierJob) and job.level is None and job.spec in specs:
            codes = sample.table.codes_among(job.spec.inputs)
            if codes and not job.spec.held:
                predicted = out_of_fold(nuisances, partial(_all_probabilities, job.spec))
                levels = [np.unique(sample.data(code), return_inverse=True)[1] for code in codes]
                found[job.spec] = _calibrated(predicted, sample.data(job.spec.node), levels, sample)
    return replace(nuisances, probabilities=found)


def _all_probabilities(spec: Classifier, rows: Rows) -> Array:
    codes = range(len(rows.nuisances.sample.table[spec.node].levels))
    return np.array([rows.probability(spec, {spec.node: Level(code)}) for code in codes])


def _calibrated(predicted: Array, taken: Array, codes: Sequence[Array], sample: Sample) -> Array:
    """Scale the odds within each level of a code, until it expects just the arms that it has.

    The level's own effect on the outcome then cancels, and a level with one arm shows as a gap.
    """
    mass, indicators = sample.units.mass, np.arange(len(predicted))[:, None] == taken
    wanted = [np.array([np.bincount(ids, mass * row) for row in indicators]) for ids in codes]
    found = np.maximum(predicted, 1e-4)
    for _ in range(_MOST_SWEEPS):
        before = found
        for ids, totals in zip(codes, wanted, strict=True):
            expected = np.array([np.bincount(ids, mass * row) for row in found])
            found = found * (totals / np.maximum(expected, 1e-300))[:, ids]
            found /= found.sum(axis=0)
        if np.abs(found - before).max() < 1e-7:
            break
    return found


def _known(program: Program, node: Node, sample: Sample) -> Array:
    """Both levels' probabilities, from that of the treated level. Of 0 and 1, that is 1."""
    given, column, units = program.learners.known, sample.table[node], sample.units
    counts = sample.observations * units.weights * np.logical_not(sample.ended([node]))
    chance = np.full(len(sample), given if isinstance(given, float) else 0.0)
    chance += 0 if isinstance(given, float) else sample.table[given].values_at(sample.source)
    if not np.all((chance >= 0) & (chance <= 1)):
        raise ValueError(f"model_propensity names {given!r}, which must lie from 0 to 1.")
    treated = (program.estimand.treated or {}).get(node, Level(1))
    if not treated.is_level or column.levels == (0, 1):
        treated = Level(1)

    took = follows(sample, {node: treated})
    surprises, variance = counts * (took - chance), counts @ (units.weights * chance * (1 - chance))
    if sample.units.clusters is not None:
        variance = max(variance, np.sum(np.bincount(sample.units.clusters, surprises) ** 2))
    own = np.where(took, chance, 1 - chance)
    lean = 2 * chance - 1  # against it, the figures would be the other level's
    is_reversed = surprises @ lean < -_IMPLAUSIBLE * np.sqrt(variance * np.max(lean**2))
    is_off = abs(surprises.sum()) > _IMPLAUSIBLE * np.sqrt(variance)
    if program.checks and (is_off or is_reversed or not own.all()):
        raise ValueError(
            f"model_propensity={given!r} does not fit the data as the probability of "
            f"{treated.describe(column)}: it expects {counts @ chance:,.0f} such rows, there are "
            f"{counts @ took:,.0f}, and it gives rows their own level with a probability of "
            f"{own.min():.2g} to {own.max():.2g}. Check it, or leave it at 'auto'."
        )
    return np.array([1 - chance, chance] if treated == Level(1) else [chance, 1 - chance])
