"""A generalised linear model on a basis that grows to fit the data.

Debiasing leaves the product of the errors of two models. Shrinkage makes both err the same way,
so strong features (steps, products, large slopes) are selected and fitted without it, and only
families of weak ones (all slopes, a column's spline) are shrunk, each by empirical Bayes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import expit, logit

from .base import Array, Feature, Task
from .codes import codes_of, look_unordered
from .curves import Curve, Expansion, Monomial
from .design import Design
from .dictionary import Candidate, Dictionary, Family
from .stepwise import stepwise

_ROUNDS = 6
_SURFACE_ROUNDS = (2,)  # and whenever nothing simpler is left
_ALONE = -1  # the family of a monomial that is not shrunk
_IDLE = 0.03  # a proposed family that uses fewer degrees of freedom is dropped
_FEWEST_RELEVANT = 6
_RELEVANT_GAIN = 6.0  # a chi-square
_LEAST_NOISE = 1e-4  # as a share of the target's variance: where a noiseless fit may stop


@dataclass(frozen=True)
class BasisModel:
    features: Sequence[Feature]
    indexes: Sequence[Expansion | None]  # each gives one more column, if it is used
    expansion: Expansion
    relevant: Sequence[int]  # the inputs that show any effect, the strongest first

    def link(self, columns: Sequence[Array]) -> Array:
        """The prediction, as log odds if the target is a probability."""
        numbers = _numbers(self.features, columns)
        for index in self.indexes:
            numbers.append(numbers[0] if index is None else index(numbers))
        return self.expansion(numbers)


def fit_basis(task: Task, probability: bool) -> BasisModel:
    fit = _Fit(task, probability)
    dictionary = fit.dictionary
    fit.solve(passes=4)
    fit.fit_random_effects(labels_only=True)

    slopes = {line: fit.coefficients[fit.monomials.index((line,))] for line in dictionary.lines}
    fit.select(list(dictionary.line_candidates(slopes)), [])
    indexes: list[Expansion] = []
    for round_ in range(_ROUNDS):
        # The slopes, and later the curves, may act through a link other than the model's own.
        if round_ < 2 and (index := fit.additive_part(curved=round_ > 0)) is not None:
            indexes.append(index)
            dictionary.add_index(index(dictionary.columns))
        families, candidates = dictionary.propose(fit.chosen(), *fit.residuals())
        grew = bool(families or candidates) and fit.select(candidates, families)
        if grew:
            fit.refine_steps()
        if round_ in _SURFACE_ROUNDS or not grew:
            families, candidates = dictionary.propose_surfaces(*fit.residuals())
            if (families or candidates) and fit.select(candidates, families):
                fit.refine_steps()
            elif not grew:
                break
        fit.fit_random_effects(labels_only=True)
    fit.fit_random_effects(labels_only=False)
    expansion = fit.expansion()
    used = {curve.column for monomial in expansion.monomials for curve in monomial}
    kept = [index if k in used else None for k, index in enumerate(indexes, len(task.features))]
    return BasisModel(task.features, kept, expansion, fit.relevant_columns())


def _numbers(features: Sequence[Feature], columns: Sequence[Array]) -> list[Array]:
    pairs = zip(features, columns, strict=True)
    return [np.asarray(feature.as_numbers(column), dtype=float) for feature, column in pairs]


class _Fit:
    """Penalised least squares, reweighted for probabilities."""

    def __init__(self, task: Task, probability: bool) -> None:
        self.task, self.probability = task, probability
        self.mass = task.mass
        self.shift = 0.0 if probability else float(task.target.mean())  # for numerical accuracy
        self.target = task.target - self.shift
        self.dictionary = Dictionary(
            task.features, _numbers(task.features, task.columns), self.mass
        )
        mean = np.average(self.target, weights=self.mass)
        variance = np.average((self.target - mean) ** 2, weights=self.mass)
        self.is_binary = probability and bool(np.all((self.target == 0) | (self.target == 1)))
        self.dispersion = variance / (mean * (1 - mean) if probability else 1)
        self.least_dispersion = _LEAST_NOISE * self.dispersion
        self.first_variance = 0.25 * self.dispersion

        self.design = Design(len(self.target))
        self.monomials: list[Monomial] = [()]
        self.family = np.array([_ALONE])
        self.prices = np.zeros(1)
        self.coefficients = np.array([logit(mean) if probability else mean])
        self.variances = np.zeros(0)
        self.freedom = np.zeros(0)  # the degrees of freedom that each family uses
        self.names: list[Hashable] = []
        found = enumerate(map(codes_of, task.features, task.columns))
        self.codes = {column: codes for column, codes in found if codes is not None}
        self.random_effects: dict[int, Curve] = {}
        self.random_freedom: dict[int, float] = {}
        self.offset = np.zeros(len(self.target))
        self.link = self.coefficients @ self.design.rows
        unshrunk = [Candidate((curve,), 0.0) for curve in self.dictionary.held]
        self.add(unshrunk, self.dictionary.first_families())
        self.n_first_families = len(self.names)

    def chosen(self) -> list[Monomial]:
        return [m for m, price in zip(self.monomials, self.prices, strict=True) if price > 0]

    def _working(self) -> tuple[Array, Array]:
        """The loss's slope and curvature in each row."""
        if not self.probability:
            return self.mass * (self.target - self.link), self.mass
        fitted = expit(self.link)
        return self.mass * (self.target - fitted), self.mass * (fitted * (1 - fitted) + 1e-6)

    def _losses(self, link: Array) -> Array:
        if self.probability:
            softplus = np.maximum(link, 0) + np.log1p(np.exp(-np.abs(link)))  # logaddexp is slow
            return 2 * self.mass * (softplus - self.target * link)
        return self.mass * (self.target - link) ** 2

    def residuals(self) -> tuple[Array, Array]:
        """Scores, and their variances: half the model's and half their own, to resist outliers."""
        score, curvature = self._working()
        return score, (self.dispersion * curvature + score**2 / self.mass) / 2

    def add(self, candidates: Sequence[Candidate], families: Iterable[Family]) -> None:
        rows = [(candidate.monomial, _ALONE, candidate.price) for candidate in candidates]
        for family in families:
            rows += [(monomial, len(self.names), 0.0) for monomial in family.monomials]
            self.names.append(family.name)
            self.variances = np.append(self.variances, family.scale * self.first_variance)
        if rows:
            monomials, family_ids, prices = zip(*rows, strict=True)
            self.design.extend(list(map(self.dictionary.values, monomials)))
            self.monomials += monomials
            self.family = np.append(self.family, family_ids)
            self.prices = np.append(self.prices, prices)
            self.coefficients = np.append(self.coefficients, np.zeros(len(rows)))

    def _keep(self, kept: Array) -> None:
        self.monomials = [m for m, keep in zip(self.monomials, kept, strict=True) if keep]
        self.design.keep(kept)
        self.family = self.family[kept]
        self.prices, self.coefficients = self.prices[kept], self.coefficients[kept]

    def _normal_equations(self) -> tuple[Array, Array, float]:
        score, curvature = self._working()
        gram, weights = self.design.gram(curvature), self.design.weights
        response = weights * (self.link - self.offset) + score
        return gram, self.design.rows @ response, float(response @ (response / weights))

    def _penalties(self, gram: Array) -> Array:
        # Log odds get a weak prior, which keeps a small region with one class from being certain.
        weak = 1e-8 * gram.diagonal() + (0.3 * self.dispersion if self.probability else 1e-12)
        weak[0] = 0
        shrunk = self.family != _ALONE
        weak[shrunk] += self.dispersion / self.variances[self.family[shrunk]]
        return weak

    def _tune(self, gram: Array, moments: Array, total: float, sweeps: int, among: Array) -> Array:
        """Solve for the rows ``among``, updating variances by MacKay's fixed point."""
        inner, moments = gram[among][:, among], moments[among]
        shrunk = self.family[among] != _ALONE
        family, n_families = self.family[among][shrunk], len(self.variances)
        for _ in range(sweeps):
            penalties = self._penalties(gram)[among]
            root = dtrtri(dpotrf(inner + np.diag(penalties), lower=True)[0], lower=True)[0]
            coefficients = (root @ moments) @ root
            freedom = 1 - penalties * np.einsum("ij,ij->j", root, root)
            squares = np.bincount(family, coefficients[shrunk] ** 2, n_families)
            used = np.maximum(np.bincount(family, freedom[shrunk], n_families), 1e-12)
            self.freedom = used
            self.variances = np.maximum(squares / used, 1e-9 * self.first_variance)
            if not self.is_binary:
                misfit = total - coefficients @ (moments + penalties * coefficients)
                spare = self.mass.sum() - freedom.sum() - sum(self.random_freedom.values())
                self.dispersion = max(misfit / max(spare, 1.0), self.least_dispersion)
        return coefficients

    def _move_to(self, coefficients: Array) -> float:
        """Take a Newton step, halving it while it overshoots. Returns the fall in the loss."""
        before = self._losses(self.link).sum() if self.probability else 0.0
        for _ in range(6):
            link = coefficients @ self.design.rows + self.offset
            fall = before - self._losses(link).sum() if self.probability else 0.0
            if fall > -20 * self.dispersion:
                break
            coefficients = (coefficients + self.coefficients) / 2
        self.coefficients, self.link = coefficients, link
        return fall

    def solve(self, passes: int) -> None:
        everything = np.ones(len(self.family), dtype=bool)
        sweeps = 1 if self.probability else passes
        for _ in range(3 * passes):
            fall = self._move_to(self._tune(*self._normal_equations(), sweeps, everything))
            if abs(fall) < self.dispersion:
                break

    def select(self, candidates: Sequence[Candidate], families: Sequence[Family]) -> bool:
        """Add the families and the candidates worth their price; drop what no longer is."""
        n_before = len(self.family)
        self.add(candidates, families)
        active = (np.arange(len(self.family)) < n_before) | (self.family != _ALONE)
        gram, moments, total = self._normal_equations()
        if families:
            # With the candidates in, so that a spline does not take on what a step can do.
            self._tune(gram, moments, total, 2, np.ones_like(active))

        # Where a candidate lives on noisy rows, a gain is easier to come by.
        score, curvature = self._working()
        new = self.design.rows[~active]
        squares = (new - new.mean(axis=1, keepdims=True)) ** 2
        noisier = (
            squares @ (score**2 / self.mass) / (self.dispersion * squares @ curvature + 1e-300)
        )
        prices = self.prices * self.dispersion
        prices[~active] *= np.clip(noisier, 1, 4)

        penalised = gram + np.diag(self._penalties(gram))
        kept = stepwise(penalised, moments, prices, active)
        coefficients = self._tune(gram, moments, total, 3, kept)
        changed = bool(families) or not np.array_equal(kept, active)
        self._keep(kept)
        self._move_to(coefficients)
        idle = (self.family >= self.n_first_families) & (self.freedom[self.family] < _IDLE)
        if idle.any():
            self._keep(~idle)
            self.link = self.coefficients @ self.design.rows + self.offset
        if self.probability and changed:
            self.solve(passes=1)
        return changed

    def refine_steps(self) -> None:
        """Move each threshold to where the whole model fits best."""
        columns, moved = self.dictionary.columns, False
        using = defaultdict(list)
        for k in np.flatnonzero(self.prices).tolist():
            for knots in {id(curve.knots) for curve in self.monomials[k]}:
                using[knots].append(k)
        for step in (step for step in self.dictionary.steps if id(step.knots) in using):
            rows = using[id(step.knots)]
            rest = self.link - self.coefficients[rows] @ self.design.rows[rows]
            saved, losses = step.knots.copy(), []
            values = columns[step.column]
            for beyond in (values.max(), np.nextafter(values.min(), -np.inf)):
                step.knots[:] = beyond, np.nextafter(beyond, np.inf)
                design = np.array([self.dictionary.values(self.monomials[k]) for k in rows])
                losses.append(self._losses(rest + self.coefficients[rows] @ design))
            order = self.dictionary.orders[step.column]
            cost = np.cumsum((losses[0] - losses[1])[order[:-1]])
            best = int(np.where(self.dictionary.can_step[step.column], cost, np.inf).argmin())
            step.knots[:] = self.dictionary.knots_after(step.column, best)
            if not np.array_equal(saved, step.knots):
                self.design.replace(rows, [self.dictionary.values(self.monomials[k]) for k in rows])
                self.link = rest + self.coefficients[rows] @ self.design.rows[rows]
                moved = True
        if moved:
            self.solve(passes=1)

    def fit_random_effects(self, labels_only: bool) -> None:
        """Backfit one effect for each value of the columns that have many, if they differ."""
        for _ in range(2):
            moved = [self._refit_effects(column, labels_only) for column in self.codes]
            if not any(moved):
                break
            self.solve(passes=1)

    def _refit_effects(self, column: int, labels_only: bool) -> bool:
        codes, old = self.codes[column], self.random_effects.get(column)
        effects = np.zeros(len(codes.knots)) if old is None else old.values
        score, curvature = self._working()
        weight = np.bincount(codes.positions, curvature, len(effects))
        totals = np.bincount(codes.positions, score, len(effects)) + weight * effects
        seen = weight > 0
        excess = (totals[seen] ** 2 / weight[seen]).sum() / self.dispersion - seen.sum()
        if old is None:
            if excess < 1.5 * np.sqrt(2 * seen.sum()):
                return False
            is_label = codes.is_label or look_unordered(
                totals[seen] / weight[seen], self.dispersion / weight[seen], excess
            )
            if not is_label and (labels_only or excess < 4 * np.sqrt(2 * seen.sum())):
                return False
        # A regression is shrunk less than would predict best, to keep its error unbiased.
        penalty = weight.sum() / max(excess, 1.0) * (1 if self.probability else 0.1)
        updated = totals / (weight + penalty)
        self.random_effects[column] = Curve(column, codes.knots, updated)
        self.random_freedom[column] = (weight / (weight + penalty)).sum()
        change = (updated - effects)[codes.positions]
        self.offset, self.link = self.offset + change, self.link + change
        return True

    def additive_part(self, curved: bool) -> Expansion | None:
        """The one-column terms as they stand, if several columns have a line, or a curve."""
        dictionary = self.dictionary
        columns = {line.column for line in dictionary.lines} - dictionary.indexes
        terms = [
            (coefficient, monomial)
            for coefficient, monomial in zip(self.coefficients, self.monomials, strict=True)
            if len({curve.column for curve in monomial}) == 1 and monomial[0].column in columns
        ]
        bent = {m[0].column for _, m in terms if len(m) > 1 or len(m[0].knots) > 2}
        if len(bent if curved else columns) < 2:
            return None
        return deepcopy(Expansion.weighted(0.0, terms))  # thresholds will move, but these must not

    def relevant_columns(self) -> list[int]:
        gram = self.design.gram(self.design.weights)
        spreads = gram.diagonal() - gram[0] ** 2 / gram[0, 0]
        gains = np.zeros(len(self.dictionary.columns))
        for monomial, gain in zip(self.monomials, self.coefficients**2 * spreads, strict=True):
            gains[[curve.column for curve in monomial]] += gain / self.dispersion
        gains[list(self.random_effects)] = np.inf
        order = np.argsort(-gains[: len(self.task.features)], kind="stable")
        return order[: max(_FEWEST_RELEVANT, np.sum(gains[order] > _RELEVANT_GAIN))].tolist()

    def expansion(self) -> Expansion:
        terms = [*zip(self.coefficients[1:], self.monomials[1:], strict=True)]
        terms += [(1.0, (curve,)) for curve in self.random_effects.values()]
        return Expansion.weighted(self.shift + self.coefficients[0], terms)
