"""The Verma test, as one of DoWhy's refutations."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd
from dowhy.causal_refuter import CausalRefutation

from ..analysis.incomplete import open_study
from ..analysis.verma import verma_test
from ..graph.admg import listing
from .estimate import DMLIDEstimate


class VermaRefutation(CausalRefutation):
    """Whether the data agree with the graph that the free variables do not matter.

    ``refutation_result`` holds ``p_value``, ``is_statistically_significant``, ``statistic`` and
    ``degrees_of_freedom``. ``effects_by_level`` has the effect at each level alone, and
    ``new_effect`` their range.
    """

    def __init__(self, estimate: DMLIDEstimate, significance_level: float = 0.05) -> None:
        effect = estimate.estimator.effect
        result, study = effect.result, effect.study
        if study.options.score != "dml":  # the test needs an influence function
            options = replace(study.options, score="dml")
            result = effect.under(open_study(study.query, study.given, options)).result
        test = verma_test(result)
        self.effects_by_level = pd.Series(test.effects, name="effect")
        spread = min(test.effects.values()), max(test.effects.values())
        super().__init__(estimate.value, spread, "Refute: Verma constraint")
        rejected = test.p_value <= significance_level
        self.add_significance_test_results(
            {
                "p_value": test.p_value,
                "is_statistically_significant": rejected,
                "statistic": test.statistic,
                "degrees_of_freedom": test.degrees_of_freedom,
            }
        )
        free, level = listing(test.free), f"{100 * significance_level:g}%"
        self.null_hypothesis = (
            f"each arm's mean is the same at every level of {free}, as the graph implies."
        )
        self.verdict = (
            f"rejected at the {level} level. The data contradict the graph: look "
            f"for a missing edge or hidden common cause that involves {free}."
            if rejected
            else f"not rejected at the {level} level. This does not prove the graph."
        )

    def interpret(self, method_name: Any = None, **kwargs: Any) -> None:
        print(self)

    def __str__(self) -> str:
        result = self.refutation_result
        by_level = listing(
            f"{value:.4g} at {cell}" for cell, value in self.effects_by_level.items()
        )
        return (
            f"{self.refutation_type}\nNull hypothesis: {self.null_hypothesis}\n"
            f"Effect by level: {by_level}\nWald statistic: {result['statistic']:.3g} on "
            f"{result['degrees_of_freedom']} degrees of freedom\np value: {result['p_value']:.3g}\n"
            f"Verdict: {self.verdict}\n"
        )
