"""Every question, with every option, on every family of graphs: near the truth, or refused."""

from functools import cache, partial

import numpy as np
import pytest
from dowhy import CausalModel
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor

from dowhy_dmlid import NotEstimableError, NotIdentifiableError, Shift, datasets

pytestmark = pytest.mark.filterwarnings("ignore:Poor overlap")
N = 2500
SHARED = "V -> {X Y}; Z -> X; X -> M -> Y; "
GRAPHS = {
    "back-door": SHARED + "W -> {X Y}; X -> Y",
    "front-door": SHARED + "X <-> Y",
    "napkin": SHARED + "W -> Z; W <-> X; W <-> Y; X -> Y",
}
REFUSED = {("shift", "napkin"): "values of X|shifting X", ("mediation", "napkin"): "values of M"}


def equations(family, is_dose, world):
    left, right = world.noise(), world.noise()
    v = world.observe("V", world.coin())
    w = world.observe("W", (left + right) / 2 if family != "front-door" else world.noise())
    if family == "napkin":
        w = world.observe("W", w + 0.5 * world.noise())
    z = world.observe("Z", world.coin(w * (family == "napkin")))
    pull, push = {"back-door": (w, w), "front-door": (left, left), "napkin": (left, right)}[family]
    signal = 1.6 * z + 0.6 * pull + 0.4 * v - 1
    x = world.observe("X", signal / 2 + world.noise() if is_dose else world.coin(signal))
    m = world.observe("M", 0.7 * world.do.get("carried", x) + world.noise())
    y = 0.5 * x * (family != "front-door") + m * (0.5 + v) + push + 0.7 * world.noise()
    world.observe("Y", y)
    world.observe("T", np.exp(1 - y / 3) * world.rng.weibull(2, len(y)))


@cache
def example_of(family, is_dose):
    return datasets.simulate(partial(equations, family, is_dose), GRAPHS[family], N, 0)


@cache
def truth_of(question, family, is_weighted):
    under = partial(example_of(family, question == "shift").intervene, n=200_000)
    seen, control, treated = under({}), under({"X": 0}), under({"X": 1})
    weights = 1.0 + 4 * seen.V * is_weighted
    mean, gains = partial(np.average, weights=weights), treated.Y - control.Y
    median = partial(np.quantile, q=0.5, weights=weights, method="inverted_cdf")
    among = {"att": lambda: seen.X, "subgroup": lambda: seen.V, "mean": lambda: 1}
    among["compliers"] = lambda: under({"Z": 1}).X - under({"Z": 0}).X
    if question in among:
        return np.average(gains, weights=weights * among[question]())
    return {
        "shift": lambda: mean(under({"X": Shift(0.5)}).Y - seen.Y),
        "quantile": lambda: median(treated.Y) - median(control.Y),
        "survival": lambda: mean(treated["T"] <= 2) - mean(control["T"] <= 2),
        "mediation": lambda: mean(treated.Y - under({"X": 1, "carried": 0}).Y),
    }[question]()


def answer(question, model, params):
    ask = partial(model.estimate_effect, method_name="dmlid", method_params=params)
    return {
        "mean": lambda: ask().effects,
        "att": lambda: ask(target_units="att").effects,
        "subgroup": lambda: ask().conditional_effects("V")[1:],
        "shift": lambda: ask(treatment_value=Shift(0.5)).effects,
        "quantile": lambda: ask().quantiles(0.5),
        "survival": lambda: ask(method_params=params | {"event": "event", "horizon": 2}).effects,
        "mediation": lambda: ask().mediation("M")[2:3],
        "compliers": lambda: ask(target_units="compliers").effects,
    }[question]().iloc[0]


@cache
def cell(question, option, family):
    data, rng, params = example_of(family, question == "shift").data, np.random.default_rng(0), {}
    if question == "survival":
        leaving = rng.exponential(8 * np.exp(-data.M / 3))
        data = data.assign(Y=np.fmin(data["T"], leaving), event=data["T"] <= leaving)
    if option == "weights":
        params = {"fit_params": {"sample_weight": 1 + 4 * data.V}}
    elif option == "groups":  # each row twice, which must not halve the variance
        data = data.loc[data.index.repeat(2)]
        params = {"fit_params": {"groups": data.index.to_numpy()}}
    elif option == "missing":
        data = data.assign(V=data.V.mask(rng.random(N) < expit(data.Y / 2 - 2.5)))
        params = {"missing": "at_random"}
    elif option == "learner":
        trees = HistGradientBoostingRegressor(max_iter=25, max_depth=3, learning_rate=0.25)
        params = {"model_regression": trees, "cv": 2}
    return answer(question, CausalModel(data, "X", "Y", graph=GRAPHS[family]), params)


@pytest.mark.parametrize("family", GRAPHS)
@pytest.mark.parametrize(
    "question",
    ["mean", "att", "subgroup", "shift", "quantile", "survival", "mediation", "compliers"],
)
def test_cell(question, family):
    for option in ("none", "weights", "groups", "missing", "learner"):
        if (question, family) in REFUSED:
            with pytest.raises(
                (NotIdentifiableError, NotEstimableError), match=REFUSED[question, family]
            ):
                cell(question, option, family)
            continue
        row, usual = cell(question, option, family), cell(question, "none", family)
        truth = truth_of(question, family, option == "weights")
        assert abs(row.effect - truth) < 3.5 * row.std_error < max(2, abs(truth)), option
        assert option in ("none", "groups") or not row.equals(usual), option
        assert option != "groups" or row.std_error > 0.8 * usual.std_error
