"""The score on exact distributions, where sampling noise hides nothing."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
from exact import Model, exact_study, identified_problems, problem, ratio_problems, run
from helpers import estimate
from literature import LITERATURE

from dowhy_dmlid import NotEstimableError, NotIdentifiableError
from dowhy_dmlid.learners.auto import AutoLearner
from dowhy_dmlid.learners.base import cell_codes

ROUTES = ["msbd", "formula", "split", "context"]


@dataclass(frozen=True)
class Wrong:
    """The true tables, each cell moved by an arbitrary amount in proportion to ``size``."""

    size: float
    is_auto = fits_arms_apart = False

    def fits_classes_apart(self, n_classes):
        return False

    def _errors(self, task, *shape):
        n_cells = int(np.prod([feature.n_levels for feature in task.features]))
        return self.size * np.random.default_rng(n_cells).uniform(-1, 1, (*shape, n_cells))

    def regress(self, task, probability):
        true, errors = AutoLearner().regress(task, probability), self._errors(task)
        return lambda columns: true(columns) + errors[cell_codes(task.features, columns)]

    def classify(self, task, n_classes):
        true = AutoLearner().classify(task, n_classes)
        values = true.values * np.exp(self._errors(task, n_classes))
        return replace(true, values=values / values.sum(axis=0))


def cases(count):
    """As many with a ratio, beyond one term, and of any kind."""
    literature = [case for case, identifiable in LITERATURE.values() if identifiable]
    others = [*identified_problems(count, 1, True), *identified_problems(count, 2)]
    return [*literature, *ratio_problems(count, 1), *others]


def error_of(model, route="auto", learners=None):
    """The largest error of any mean, or None if the route does not apply."""
    try:
        answer = run(exact_study(model, route, learners), model.regimes())
    except NotEstimableError as error:
        assert "does not apply" in str(error) or "too many" in str(error)
        return None
    truth = [model.mean(do, y) for do in model.regimes() for y in model.problem.outcomes]
    return np.abs(answer.influences[0].value - truth).max()


@pytest.mark.parametrize(("route", "at_least"), [*zip(ROUTES, [30, 110, 60, 110], strict=True)])
def test_every_route_that_applies_gives_the_truth(route, at_least):
    errors = [error_of(Model(case, seed), route) for seed, case in enumerate(cases(40))]
    errors = [error for error in errors if error is not None]
    assert len(errors) >= at_least
    assert max(errors) < 1e-9


@pytest.mark.parametrize("route", ROUTES)
def test_joint_laws_are_true(route):
    checked = 0
    for seed, case in enumerate(cases(25)):
        model = Model(case, seed)
        do = model.regimes()[1]
        with contextlib.suppress(NotEstimableError):
            answer = run(exact_study(model, route), [do], joint_law=True)
            law = model.law(case.outcomes, do)
            truth = [law[output.values] for output in answer.means.outputs]
            np.testing.assert_allclose(answer.influences[0].value, truth, atol=1e-9)
            checked += 1
    assert checked >= 20


@pytest.mark.parametrize("route", ["msbd", "formula", "split"])
def test_scores_are_doubly_robust(route):
    moved_by_both = 0
    for seed, case in enumerate(cases(20)):
        model = Model(case, seed)
        both = error_of(model, route, {"regression": Wrong(0.02), "propensity": Wrong(0.2)})
        if both is not None:
            moved_by_both += both > 1e-5
            assert error_of(model, route, {"regression": Wrong(0.3)}) < 1e-9
            assert error_of(model, route, {"propensity": Wrong(0.5)}) < 1e-9
    assert moved_by_both >= 10


def test_the_context_score_is_orthogonal():
    """Errors ten times smaller in every model leave a bias a hundred times smaller."""
    visible = 0
    for seed, case in enumerate(cases(25)):
        model = Model(case, seed)
        large, small = (
            error_of(model, "context", dict.fromkeys(["regression", "propensity"], Wrong(size)))
            for size in (1e-3, 1e-4)
        )
        if large is not None:
            assert small < large / 50 + 1e-11
            visible += large > 1e-8
    assert visible >= 30


@pytest.mark.parametrize("route", ROUTES)
def test_the_influence_function_is_the_derivative_of_the_estimand(route):
    rng = np.random.default_rng(0)
    checked = 0
    for seed, case in enumerate(cases(15)):
        model = Model(case, seed)
        direction = model.joint * rng.standard_normal(model.joint.shape)
        direction -= model.joint * direction.sum()

        def scores(step, model=model, direction=direction):
            study = exact_study(model, route, joint=model.joint + step * direction)
            return run(study, model.regimes()).influences[0]

        with contextlib.suppress(NotEstimableError):
            derivative = (scores(1e-4).value - scores(-1e-4).value) / 2e-4
            np.testing.assert_allclose(direction.ravel() @ scores(0).scores, derivative, atol=1e-7)
            checked += 1
    assert checked >= 15


def test_counts_through_estimate_effect_give_the_truth():
    for seed, case in enumerate([*ratio_problems(15, 1), *identified_problems(25, 3, True)]):
        model = Model(case, seed)
        control, treated = model.regimes()
        result = estimate(
            model.counts(1e9),
            case.dag,
            list(case.treatments),
            list(case.outcomes),
            {"fit_params": {"freq_weight": "n"}},
            control_value=control,
            treatment_value=treated,
        )
        truth = [model.mean(treated, y) - model.mean(control, y) for y in case.outcomes]
        np.testing.assert_allclose(result.value, truth, atol=1e-3, rtol=0)


def test_every_conditional_effect_returned_is_true():
    routes, refused = [], 0
    for seed, case in enumerate(cases(60)):
        model, graph = Model(case, seed), case.query.graph
        baseline = graph.nodes - graph.descendants(case.treatments) - set(case.outcomes)
        do, study = model.regimes()[1], exact_study(model)
        for modifier in graph.sorted(baseline)[-2:]:
            try:
                answer = run(study, [do], given=frozenset([modifier]))
            except (NotIdentifiableError, NotEstimableError):
                refused += 1
                continue
            routes += [plan.route for plan in answer.program.plans]
            values = answer.influences[0].times(study.table[modifier].data == 1).value
            laws = [model.law([modifier, y], do)[1] for y in case.outcomes]
            truth = [law @ np.arange(len(law)) / law.sum() for law in laws]
            np.testing.assert_allclose(values, truth, atol=1e-9)
    assert refused >= 20
    assert min(routes.count(route) for route in ("msbd", "split", "context")) >= 10


def test_a_modifier_gets_its_own_plan():
    """The average's scores would be wrong here, since V is confounded with both X and Y."""
    model = Model(problem("X-M M-Y", "X-V V-Y"), seed=3, share_ternary=0)
    study, do = exact_study(model), {"X": 1}
    law = model.law(["V", "Y"], do)[1]
    rows = study.table["V"].data == 1
    own, average = (
        run(study, [do], given=frozenset(keep)).influences[0].times(rows).value[0]
        for keep in ("V", "")
    )
    assert own == pytest.approx(law[1] / law.sum(), abs=1e-9)
    assert abs(average - own) > 1e-3


def test_effects_among_the_treated_are_true():
    answered = {1: 0, 2: 0, 3: 0}
    for seed, case in enumerate(cases(80)):
        model, graph = Model(case, seed, share_ternary=0.35), case.query.graph
        if any(graph.descendants([x]) & set(case.treatments) != {x} for x in case.treatments):
            continue  # natural values under intervention are then not the observed ones
        control, treated = model.regimes()
        try:
            answer = run(exact_study(model), [control, treated], observed=treated)
        except NotIdentifiableError:
            assert [model.size[x] for x in case.treatments] != [2]
            continue
        truth = []
        for do in (control, treated):
            for y in case.outcomes:
                law = model.law([*case.treatments, y], do, natural=True)[tuple(treated.values())]
                truth.append(law @ np.arange(len(law)) / law.sum())
        np.testing.assert_allclose(answer.influences[0].value, truth, atol=1e-9)
        answered[len(case.treatments)] += 1
    assert answered[1] >= 50
    assert answered[2] >= 3
