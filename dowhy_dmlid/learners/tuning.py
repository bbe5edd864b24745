"""The default learner's settings. ``benchmarks/ablation.py`` measures what each part is worth."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Gains and prices are chi-squares."""

    omitted: frozenset[str] = frozenset()  # names of proposers, "ridges", "scores" or "trees"

    rounds: int = 4  # of proposals
    joint_round: int = 1  # interactions are also tried whenever nothing simpler is left
    new_per_round: int = 12
    most_factors: int = 100  # screening of products is quadratic in this
    most_joined_inputs: int = 16  # the strongest, that surfaces and ridges may read
    idle_freedom: float = 0.03  # a proposed family that uses less is dropped
    undersmoothing: float = 5.0  # by which a regression is shrunk less than would predict best

    new_ridges: tuple[int, ...] = (2, 4, 6)  # in each round after the first
    ridge_gain: float = 11.0  # of the best random unit, for a network to be tried at all
    score_gain: float = 20.0  # of a unit on a sum of curves, for that sum to be an input
    ridge_prices: tuple[float, float] = (1.7, 4.0)  # of a degree of freedom, and a strict one
    ridge_turns: int = 10

    search_rows: int = 10_000  # or more, as the root of the rows; trees see all the rows
    prediction_rows: int = 2000  # likewise, for a target with none of an outcome's noise
    trial_rows: int = 10_000  # on which trees must improve a prediction, before they see all
    fewest_tree_rows: int = 4000
    trees_t_value: float = 1.75  # of their gain on rows that they have not seen
    rows_per_cell: tuple[int, int] = (50, 1000)  # for a table; more if neighbours inform each other
