"""A penalised generalised linear model whose monomials come and go.

Debiasing leaves the product of the errors of two models. Shrinkage makes both err the same way,
so strong features (steps, products, large slopes) are selected and fitted without it, and only
families of weak ones (all slopes, a column's spline) are shrunk, each by empirical Bayes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit, logit

from ..arrays import Array
from .base import Task
from .cholesky import inverse_root, solution
from .codes import RandomEffects
from .curves import Expansion, Monomial
from .design import Design
from .dictionary import Dictionary
from .proposals import Candidate, Family, Proposal
from .ridges import Background
from .stepwise import stepwise
from .tuning import Tuning

_ALONE = -1  # the family of a monomial that is not shrunk
_MOST_BACKFITS = 8
_LEAST_NOISE = 1e-4  # as a share of the target's variance: where a noiseless fit may stop


class Fit:
    """Penalised least squares, reweighted for probabilities."""

    def __init__(
        self,
        task: Task,
        probability: bool,
        dictionary: Dictionary,
        tuning: Tuning,
        first: Iterable[Proposal],
    ) -> None:
        self.task, self.probability, self.dictionary = task, probability, dictionary
        self.mass, self.tuning = task.mass, tuning
        self.shift = 0.0 if probability else float(task.target.mean())  # for numerical accuracy
        self.target = task.target - self.shift
        mean = np.average(self.target, weights=self.mass)
        variance = np.average((self.target - mean) ** 2, weights=self.mass)
        self.is_binary = probability and bool(np.all((self.target == 0) | (self.target == 1)))
        self.dispersion = variance / (mean * (1 - mean) if probability else 1)
        self.least_dispersion = _LEAST_NOISE * self.dispersion
        self.first_variance = 0.25 * self.dispersion
        # In a small regression, a missed term does more harm than a false one.
        self.discount = 1 if self.is_binary else np.clip((self.mass.sum() / 1600) ** 0.35, 0.6, 1)

        self.design = Design(len(self.target))
        self.monomials: list[Monomial] = [()]
        self.family = np.array([_ALONE])
        self.prices = np.zeros(1)
        self.coefficients = np.array([logit(mean) if probability else mean])
        self.variances = np.zeros(0)
        self.freedom = np.zeros(0)  # the degrees of freedom that each family uses
        self.random = RandomEffects(task, dictionary, probability)
        self.offset, self.ridge_freedom = np.zeros(len(self.target)), 0.0
        self.link = self.coefficients @ self.design.rows
        self._add(list(first))
        self.n_first_families = len(self.variances)
        self.solve(passes=4)
        self._discount_clusters()
        self.fit_random_effects(labels_only=True)

    def _discount_clusters(self) -> None:
        """An input that is alike within clusters must not be fitted to the clusters' own noise."""
        clusters, score = self.task.clusters, self._working()[0]
        if clusters is None:
            return
        design_effect = (np.bincount(clusters, score) ** 2).sum() / (score @ score + 1e-300)
        sizes = np.maximum(np.bincount(clusters), 1)
        inputs = zip(self.task.features, self.dictionary.columns, strict=False)
        centred = (column - column.mean() for feature, column in inputs if not feature.held)
        if design_effect > 1.4 and any(
            (np.bincount(clusters, values) ** 2 / sizes).sum() > 0.7 * (values @ values)
            for values in centred
        ):
            self.mass = self.mass / design_effect
            self.solve(passes=4)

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

    def _add(self, proposals: Sequence[Proposal]) -> None:
        rows = [(p.monomial, _ALONE, p.price) for p in proposals if isinstance(p, Candidate)]
        for family in (p for p in proposals if isinstance(p, Family)):
            rows += [(monomial, len(self.variances), 0.0) for monomial in family.monomials]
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

    def _penalties(self, gram: Array, slack: float = 1.0) -> Array:
        # Log odds get a weak prior, which keeps a small region with one class from being certain.
        weak = 1e-8 * gram.diagonal() + (0.3 * self.dispersion if self.probability else 1e-12)
        weak[0] = 0
        shrunk = self.family != _ALONE
        weak[shrunk] += self.dispersion / slack / self.variances[self.family[shrunk]]
        return weak

    def _tune(self, gram: Array, moments: Array, total: float, sweeps: int, among: Array) -> Array:
        """Solve for the rows ``among``, updating variances by MacKay's fixed point."""
        inner, moments = gram if among.all() else gram[among][:, among], moments[among]
        shrunk = self.family[among] != _ALONE
        family, n_families = self.family[among][shrunk], len(self.variances)
        for _ in range(sweeps):
            penalties = self._penalties(gram)[among]
            root = inverse_root(inner, penalties)
            coefficients = (root @ moments) @ root
            freedom = 1 - penalties * np.einsum("ij,ij->j", root, root)
            squares = np.bincount(family, coefficients[shrunk] ** 2, n_families)
            used = np.maximum(np.bincount(family, freedom[shrunk], n_families), 1e-12)
            self.freedom = used
            self.variances = np.maximum(squares / used, 1e-9 * self.first_variance)
            if not self.is_binary:
                misfit = total - coefficients @ (moments + penalties * coefficients)
                spare = self.mass.sum() - freedom.sum() - self.random.freedom - self.ridge_freedom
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
        for _ in range(6 * passes):
            fall = self._move_to(self._tune(*self._normal_equations(), sweeps, everything))
            if abs(fall) < self.dispersion:
                break

    def select(self, proposals: Sequence[Proposal]) -> bool:
        """Add the families and the candidates worth their price; drop what no longer is."""
        return bool(proposals) and self._select(
            proposals, any(isinstance(p, Family) for p in proposals)
        )

    def add_ridges(self, values: Array, freedom: float) -> None:
        """Take them as given, and drop the terms that stood in for them."""
        self.offset, self.ridge_freedom = self.offset + values, freedom
        self._select([], families=True)

    def _select(self, proposals: Sequence[Proposal], families: bool) -> bool:
        n_before = len(self.family)
        self._add(proposals)
        active = (np.arange(len(self.family)) < n_before) | (self.family != _ALONE)
        gram, moments, total = self._normal_equations()
        if families:
            # With the candidates in, so that a spline does not take on what a step can do.
            self._tune(gram, moments, total, 2, np.ones_like(active))

        # Where a candidate lives on noisy rows, a gain is easier to come by.
        score, curvature = self._working()
        squares = self.design.rows[~active]
        squares -= squares.mean(axis=1, keepdims=True)
        squares *= squares
        noisier = (
            squares @ (score**2 / self.mass) / (squares @ curvature * self.dispersion + 1e-300)
        )
        prices = self.prices * self.dispersion * self.discount
        prices[~active] *= np.clip(noisier, 1, 4)

        kept = stepwise(gram + np.diag(self._penalties(gram)), moments, prices, active)
        coefficients = self._tune(gram, moments, total, 3, kept)
        changed = families or not np.array_equal(kept, active)
        self._keep(kept)
        self._move_to(coefficients)
        idle = (self.family >= self.n_first_families) & (
            self.freedom[self.family] < self.tuning.idle_freedom
        )
        if idle.any():
            self._keep(~idle)
            self.link = self.coefficients @ self.design.rows + self.offset
        if self.probability and changed:
            self.solve(passes=1)
        if changed and proposals:
            self._refine_steps()
        return changed

    def _refine_steps(self) -> None:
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
            span = values.max() - values.min()
            for beyond in (values.max(), values.min() - 2 * span):  # all off, then all on
                step.knots[:] = beyond, beyond + span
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
        """Backfit an effect for each value of the columns that have many, if they differ."""
        for _ in range(2 if labels_only else _MOST_BACKFITS):
            before = self.link
            for key in self.random.candidates(labels_only):
                change = self.random.refit(key, *self._working(), self.dispersion, labels_only)
                if change is not None:
                    self.offset, self.link = self.offset + change, self.link + change
            if self.link is before:
                break
            self.solve(passes=1)
            if self.design.weights @ (self.link - before) ** 2 < 0.1 * self.dispersion:
                break

    def interactions(self) -> Array:
        """Which monomials take several inputs that are not held."""
        held = {curve.column for curve in self.dictionary.held}
        return np.array([len({c.column for c in m} - held) > 1 for m in self.monomials])

    def background(self) -> Background:
        """The model without the diffuse terms that ridges might replace."""
        kept = ~(self.interactions() & (self.family != _ALONE))
        score, curvature = self._working()
        gram, weights = self.design.gram(curvature), self.design.weights
        penalties = self._penalties(gram)[kept]
        root = inverse_root(gram[kept][:, kept], penalties)
        target, axes = self.link - self.offset + score / weights, self.design.mixed(root, kept)
        return Background(target, weights, self.dispersion, axes, root * np.sqrt(penalties))

    def cost(self, dispersion: float) -> float:
        """Akaike's criterion, but for the ridges. A term that was searched for counts thrice."""
        alone = np.count_nonzero(self.family == _ALONE) + 2 * np.count_nonzero(self.prices)
        return float(self._losses(self.link).sum() / dispersion + 2 * (self.freedom.sum() + alone))

    def gains(self, among: Array | float = 1.0) -> Array:
        """Roughly, the chi-square of all the terms in which each column takes part."""
        gram = self.design.gram(self.design.weights)
        spreads = gram.diagonal() - gram[0] ** 2 / gram[0, 0]
        gains = [0.0] * len(self.dictionary.columns)
        of_terms = (among * self.coefficients**2 * spreads / self.dispersion).tolist()
        for monomial, gain in zip(self.monomials, of_terms, strict=True):
            for curve in monomial:
                gains[curve.column] += gain
        return np.array(gains)

    def input_gains(self) -> Array:
        gains = self.gains()
        gains[[curve.column for monomial in self.random.monomials() for curve in monomial]] = np.inf
        return gains

    def result(self) -> Expansion:
        """The model but for the ridges.

        A regression is undersmoothed: its noise averages out in the score, and its bias does not.
        """
        coefficients = self.coefficients
        if not self.probability:
            gram, moments, _ = self._normal_equations()
            looser = solution(gram, self._penalties(gram, self.tuning.undersmoothing), moments)
            coefficients = coefficients if looser is None else looser
        terms = [*zip(coefficients[1:], self.monomials[1:], strict=True)]
        terms += [(1.0, monomial) for monomial in self.random.monomials()]
        return Expansion.weighted(self.shift + coefficients[0], terms)
