"""Doses, shifts, rules and continuous free variables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from exact import Model, exact_study, identified_problems, problem, run
from helpers import PLAIN, assert_near, assert_same, estimate, model_of, plain
from sklearn.linear_model import LinearRegression, LogisticRegression
from test_scores import Wrong

from dowhy_dmlid import (
    NotEstimableError,
    NotIdentifiableError,
    OverlapWarning,
    Rule,
    Shift,
    datasets,
)


def frontdoor(world):
    hidden, c = world.noise(), world.observe("C", world.noise())
    x = world.observe("X", 0.8 * hidden + 0.5 * c + 0.7 * world.noise())
    m = world.observe("M", 0.7 * x + world.noise())
    world.observe("Y", m + 0.3 * m**2 + c + 1.5 * hidden + world.noise())


def napkin(world):
    left, right, c = world.noise(), world.noise(), world.observe("C", world.noise())
    w = world.observe("W", 0.7 * left + right + 0.5 * world.noise())
    r = world.observe("R", np.tanh(w) + world.noise())
    x = world.observe("X", world.coin(1.3 * r + 0.8 * left))
    world.observe("Y", x + 2 * right + 0.3 * c + 0.5 * world.noise())


DOSE = datasets.dose(3000)
FRONTDOOR = datasets.simulate(frontdoor, "X -> M -> Y; X <-> Y; C -> {X Y}", 3000, 0)
NAPKIN = datasets.simulate(napkin, datasets.napkin(1).graph, 5000, 0)
TWO_STAGE = datasets.two_stage(3000)
PLAN = [Rule(lambda rows: rows.C < 0.3, "C"), Rule(lambda rows: rows.Z > rows.X1, ["Z", "X1"])]
CASES = {
    "dose": (DOSE, -0.5, 1),
    "shift": (DOSE, Shift(0), Shift(0.5)),
    "front-door shift": (FRONTDOOR, Shift(0), Shift(0.5)),
    "continuous R": (NAPKIN, 0, 1),
    "rule": (TWO_STAGE, [0, 0], PLAN),
}
every_case = pytest.mark.parametrize("case", CASES)


def true_mean(example, value):
    values = value if isinstance(value, list) else [value]
    return example.intervene(dict(zip(example.treatment, values, strict=True)), 400_000).Y.mean()


def contrast(example, control, treated, params=None, **arguments):
    model = model_of(example)
    return model.estimate_effect(None, "dmlid", control, treated, method_params=params, **arguments)


@every_case
def test_against_the_truth(case):
    example, control, treated = CASES[case]
    result = contrast(example, control, treated)
    truth = true_mean(example, treated) - true_mean(example, control)
    assert_near(result, truth, truth / 6)
    assert not result.diagnostics.flags
    assert result.diagnostics.nuisances.skill.max() > 0.2


@pytest.mark.parametrize("case", ["dose", "shift", "front-door shift", "continuous R"])
def test_the_weights_alone_remove_the_bias(case):
    """With a regression that sees nothing, all rests on the density ratios."""

    class Blind(LinearRegression):
        def fit(self, X, y, sample_weight=None):
            return super().fit(0 * X, y, sample_weight)

    example, control, treated = CASES[case]
    result = contrast(example, control, treated, {"model_regression": Blind()})
    truth = true_mean(example, treated) - true_mean(example, control)
    assert_near(result, truth, truth / 4)


@every_case
def test_refuters(case):
    example, control, treated = CASES[case]
    model = model_of(replace(example, data=example.data[:1500]))
    result = model.estimate_effect(None, "dmlid", control, treated, method_params={"cv": 2})
    error = result.get_standard_error()

    def refuted(name, **options):
        found = model.refute_estimate(
            None, result, name, num_simulations=4, random_state=0, **options
        )
        return (found[0] if isinstance(found, list) else found).new_effect

    for name in ("placebo_treatment_refuter", "dummy_outcome_refuter"):
        assert abs(refuted(name)) < 0.4 * result.value
    for name in ("data_subset_refuter", "bootstrap_refuter", "random_common_cause"):
        assert 0 < abs(refuted(name) - result.value) < 2.5 * error
    strengths = {"effect_strength_on_treatment": 0.4, "effect_strength_on_outcome": 4.0}
    assert abs(refuted("add_unobserved_common_cause", **strengths) - result.value) > 2 * error


@every_case
def test_weights_and_groups(case):
    example, control, treated = CASES[case]
    data = example.data[:1200]
    once = contrast(replace(example, data=data), control, treated)
    thrice = pd.concat([data] * 3).assign(unit=np.tile(np.arange(1200), 3), weight=0.01)
    params = {"fit_params": {"groups": "unit", "sample_weight": "weight"}}
    grouped = contrast(replace(example, data=thrice), control, treated, params)
    assert grouped.get_standard_error() == pytest.approx(once.get_standard_error(), rel=0.25)
    assert abs(grouped.value - once.value) < once.get_standard_error()


def test_weights_change_the_population_of_a_shift():
    rows = DOSE.data.W2 > 0
    params = {"fit_params": {"sample_weight": np.where(rows, 1, 1e-3)}}
    gain = DOSE.intervene({"X": Shift(0.5)}).Y - (seen := DOSE.intervene({})).Y
    assert_near(contrast(DOSE, 0, Shift(0.5), params), gain[seen.W2 > 0].mean(), 0.025)
    chosen = contrast(DOSE, 0, Shift(0.5), target_units=lambda data: data.W2 > 0)
    assert_near(chosen, gain[seen.W2 > 0].mean(), 0.025)


def test_the_curve():
    result = contrast(DOSE, 0, 1)
    curve = result.curve()
    doses = curve.index.to_numpy()
    truth = 1.5 * np.sin(doses) - 0.3 * doses**2 + 0.9
    assert len(curve) == 25
    assert curve.std_error.max() < 0.3
    assert np.all(np.abs(curve["mean"] - truth) < 3 * curve.std_error)
    assert result.curve([0, 1])["mean"].diff()[1] == pytest.approx(result.value)
    assert "more slowly than root-n" in " ".join(str(result).split())
    assert model_of(DOSE).do(1, method_name="dmlid") == pytest.approx(result.means["mean"][1])


def test_a_linear_workflow_with_poor_overlap():
    """As DoWhy's linear_dataset(beta=10, treatment_is_binary=False) draws it."""
    rng = np.random.default_rng(0)
    w = rng.normal(rng.uniform(-1, 1, 5), 1, (5000, 5))
    x = w @ rng.uniform(0, 5, 5) + rng.standard_normal(5000)
    y = 10 * x + w @ rng.uniform(0, 5, 5) + rng.normal(0, 0.01, 5000)
    data = pd.DataFrame(w).add_prefix("W").assign(X=x, Y=y)
    model = CausalModel(data, "X", "Y", common_causes=list(data)[:5])
    with pytest.warns(OverlapWarning, match=r"X=1 given.*%.*rests on the outcome model"):
        result = model.estimate_effect(method_name="dmlid")
    low, high = result.get_confidence_intervals()
    assert low < 9.5 < result.value < 10.5 < high  # a line happens to be right, unknown to the data
    assert "treatment_value=Shift(delta)" in result.diagnostics.flags["overlap"]
    assert_near(model.estimate_effect(method_name="dmlid", treatment_value=Shift(1)), 10, 0.1)


def test_counts_are_doses_and_can_be_shifted():
    def equations(world):
        w = world.observe("W", world.noise())
        x = world.observe("X", world.rng.poisson(np.exp(2.5 + 0.15 * w)))
        world.observe("Y", np.sqrt(x) + 2 * w + 0.5 * world.noise())

    example = datasets.simulate(equations, PLAIN, 2000, 0)
    for control, treated in ((10, 16), (Shift(0), Shift(1))):
        truth = true_mean(example, treated) - true_mean(example, control)
        assert_near(contrast(example, control, treated), truth, truth / 10)


def test_two_treatments_shifted_together():
    def equations(world):
        w = world.observe("W", world.noise())
        a, b = (world.observe(name, 0.6 * w + world.noise()) for name in "AB")
        world.observe("Y", a * b + a + 2 * w + world.noise())

    example = datasets.simulate(equations, "W -> {A B Y}; {A B} -> Y", 3000, 0, ("A", "B"))
    params = {"model_regression": LinearRegression(), "model_propensity": LogisticRegression()}
    assert_near(contrast(example, 0, [Shift(0.5), Shift(0.5)], params), 0.75, 0.05)
    assert_near(contrast(example, 0, [Shift(0.5), Shift(0)]), 0.5, 0.02)
    with pytest.raises(NotEstimableError, match="What can work here: treatment_value=Shift"):
        contrast(example, 0, 1)
    with pytest.raises(NotEstimableError, match="B is continuous"):
        contrast(example, 0, [Shift(1), 1])


@pytest.mark.parametrize(
    ("example", "treated", "error", "message"),
    [
        (DOSE, 9, NotEstimableError, r"X=9 is outside the data's support, which is -\d\.\d+ to \d"),
        (DOSE, "high", ValueError, "give a number or a Shift"),
        (DOSE, Shift(5), NotEstimableError, "out of the range of X"),
        (DOSE, Rule(lambda rows: 1, "W1"), NotEstimableError, "must read its own value"),
        (FRONTDOOR, 1, NotEstimableError, "What can work here: treatment_value=Shift"),
        (NAPKIN, Shift(1), NotEstimableError, "binary or holds labels"),
        (NAPKIN, Rule(lambda rows: rows.W > 0, "W"), NotIdentifiableError, "given W"),
        (NAPKIN, Rule(lambda rows: rows.Y > 0, "Y"), NotIdentifiableError, "own treatment affects"),
        (NAPKIN, Rule(lambda rows: 1, "V"), ValueError, "'V' must be an observed node"),
        (TWO_STAGE, Rule(lambda rows: rows.C, "C"), ValueError, "never takes the value"),
        (TWO_STAGE, Rule(lambda rows: [0, 1], "C"), ValueError, "one level for each"),
    ],
)
def test_refusals(example, treated, error, message):
    with pytest.raises(error, match=message):
        contrast(example, 0, treated)


def test_a_shift_has_its_own_identification_condition():
    data = NAPKIN.data.assign(X=NAPKIN.data.X + (NAPKIN.data.W > 0) + (NAPKIN.data.R > 0))
    with pytest.raises(NotIdentifiableError, match="natural value of X"):
        estimate(data, NAPKIN.graph, treatment_value=Shift(0.01))


def test_a_continuous_treatment_with_no_effect():
    data = plain().assign(V=np.random.default_rng(1).random(1000))
    for treated in (1, Shift(0.1)):
        assert estimate(data, PLAIN + "; Y -> V", "V", treatment_value=treated).value == 0


def test_a_continuous_free_variable_within_a_context_and_in_the_verma_test():
    result = estimate(NAPKIN.data, NAPKIN.graph + "; C -> {W R X Y}")
    assert "fixed density: R" in str(result.plan)
    assert_near(result, 1, 0.2)
    assert result.diagnostics.verma.p_value > 0.01
    leaky = estimate(NAPKIN.data.assign(Y=NAPKIN.data.Y + NAPKIN.data.R), NAPKIN.graph)
    assert "verma" in leaky.diagnostics.flags


def test_a_constant_rule_is_a_constant():
    always = Rule(lambda rows: np.ones(len(rows)), "W")
    assert_same(estimate(plain(), treatment_value=always), estimate(plain()))


def law_under_rules(model, reads, tables):
    ruled = Model(model.problem)
    ruled.size, ruled.tables = model.size, dict(model.tables)
    for x, inputs in reads.items():
        ruled.tables[x] = [*inputs, x], np.eye(model.size[x])[tables[x]]
    return ruled.mean({})


def test_every_rule_that_is_answered_has_its_true_value():
    """Random rules on any earlier variables. The answers are doubly robust too."""
    rng, routes, refused = np.random.default_rng(0), [], 0
    cases = [*identified_problems(250, 7, n_outcomes=1, n_treatments=2)]
    cases += identified_problems(80, 8, True, n_outcomes=1, n_treatments=1)
    cases += [problem("A-Z Z-B B-Y A-Y Z-Y", "Z-Y", "A B")]
    for seed, case in enumerate(cases):
        model = Model(case, seed)
        reads = {
            x: [v for v in case.nodes[: case.nodes.index(x)] if rng.random() < 0.5]
            for x in case.treatments
        }
        tables = {
            x: rng.integers(model.size[x], size=[model.size[v] for v in reads[x]]) for x in reads
        }
        rules = {
            x: Rule(lambda rows, t=tables[x]: t[tuple(rows.to_numpy().T)], reads[x]) for x in reads
        }
        truth = law_under_rules(model, reads, tables)
        try:
            study = exact_study(model)
            answer = run(study, [study.regime(rules)])
        except (NotIdentifiableError, NotEstimableError):
            refused += 1
            continue
        assert answer.influences[0].value == pytest.approx([truth], abs=1e-9), seed
        routes.append(
            "time-varying" if answer.program.plans[0].goal.reads else answer.program.plans[0].route
        )
        if routes[-1] == "time-varying":
            for role in ("regression", "propensity"):
                study = exact_study(model, learners={role: Wrong(0.3)})
                scores = run(study, [study.regime(rules)]).influences[0]
                assert scores.value == pytest.approx([truth], abs=1e-9)
    assert refused >= 5
    assert min(routes.count(route) for route in ("time-varying", "msbd", "split")) >= 10


def test_a_small_shift_at_the_edge_of_the_support_needs_no_right_regression():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"W": rng.standard_normal(5000), "X": rng.exponential(size=5000)})
    data["Y"] = data.X**2 + rng.standard_normal(5000)
    params = {"model_regression": LinearRegression()}
    assert_near(estimate(data, params=params, treatment_value=Shift(0.1)), 0.21, 0.015)


def test_a_rule_must_be_a_function_of_its_inputs():
    data, rng = plain(), np.random.default_rng(0)
    for function in (lambda rows: rng.integers(2, size=len(rows)), lambda rows: data.Y > 0):
        with pytest.raises(ValueError, match="must depend on its inputs alone"):
            estimate(data, treatment_value=Rule(function, "W"))


def test_a_continuous_treatment_that_acts_only_through_another():
    data, policy = plain(), [1.0, Rule(lambda rows: rows.W > 0, "W")]
    arguments = {"control_value": [0.0, 0], "treatment_value": policy}
    assert_near(estimate(data, "W -> X -> Y; W <-> Y", ["W", "X"], **arguments), 2, 0.1)


def dosed(draw, response, n=2000):
    rng = np.random.default_rng(0)
    w = rng.standard_normal(n)
    x = draw(rng, w)
    return pd.DataFrame({"W": w, "X": x, "Y": response(x) + w + rng.standard_normal(n)})


@pytest.mark.parametrize(
    ("draw", "treated"),
    [
        (lambda rng, w: rng.poisson(np.exp(1.5 + 0.4 * w) * rng.gamma(1, 1, len(w))), 1),
        (lambda rng, w: (rng.random(len(w)) < 0.7) * rng.gamma(2, np.exp(0.2 * w)), 0.7),
    ],
    ids=["count", "zero-inflated"],
)
def test_a_jump_from_no_dose_is_not_smoothed_away(draw, treated):
    data = dosed(draw, lambda x: 2 * (x > 0) + 0.1 * x)
    assert_near(estimate(data, treatment_value=treated), 2 + 0.1 * treated, 0.12)


def test_a_skewed_dose():
    data = dosed(lambda rng, w: np.exp(3 + 0.5 * w + rng.standard_normal(len(w))), np.log)
    assert_near(estimate(data, control_value=3, treatment_value=100), np.log(100 / 3), 0.2)
    with pytest.raises(NotEstimableError, match="X=0 is outside"):
        estimate(data)


def test_copies_of_rows_are_not_learned_by_heart():
    data = dosed(lambda rng, w: 0.5 * w + rng.standard_normal(len(w)), lambda x: x, 1000)
    once, twice = estimate(data), estimate(pd.concat([data, data]))
    assert_same(twice, estimate(data.assign(n=2), params={"fit_params": {"freq_weight": "n"}}))
    assert abs(twice.value - once.value) < 1.5 * once.get_standard_error()
    assert twice.get_standard_error() < 1.2 * once.get_standard_error()


def test_a_dose_given_to_whole_clusters():
    sites = dosed(lambda rng, w: 0.5 * w + rng.standard_normal(len(w)), lambda x: x, 150)
    data = sites.loc[sites.index.repeat(15)].reset_index(names="site")
    data["Y"] += np.random.default_rng(1).standard_normal(len(data))
    params = {"fit_params": {"groups": "site"}}
    assert_near(estimate(data, params=params, treatment_value=Shift(0.3)), 0.3, 0.08)


def test_a_duration_has_no_unit():
    data = DOSE.data.assign(X=pd.to_timedelta(DOSE.data.X, unit="D"))
    with pytest.raises(ValueError, match="Convert it to a number"):
        estimate(data, DOSE.graph, treatment_value=Shift(1))
