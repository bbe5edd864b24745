"""Columns mean the same in every dtype, and text that is unclear is refused."""

import pickle

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from causaldata import nhefs_complete
from dowhy import CausalModel
from econml.cate_interpreter import SingleTreeCateInterpreter, SingleTreePolicyInterpreter
from helpers import PLAIN, assert_near, assert_same, estimate, plain
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from dowhy_dmlid import DMLIDEstimator, DMLIDIdentifier, NotEstimableError

DATA = plain()
DAYS = pd.Timestamp("2020-06-01") + pd.to_timedelta((100 * DATA.W).round(), "D")
AMOUNTS = (5000 + 1000 * DATA.W).round().astype(int)


@pytest.mark.parametrize(
    "dates",
    [
        DAYS.astype(str),
        DAYS.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        DAYS.astype(str).astype("category"),
        DAYS.astype("timestamp[us][pyarrow]"),
        DAYS.astype("date32[pyarrow]"),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        (DAYS - pd.Timestamp(0)).astype(str),
    ],
    ids=lambda dates: f"{dates.dtype} {dates[0]}",
)
def test_dates_in_any_form(dates):
    result = estimate(DATA.assign(W=dates))
    assert_same(result, estimate(DATA.assign(W=DAYS)))
    assert_near(result, 2, 0.1)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("W", AMOUNTS.map("{:,}".format), r"'\d,\d{3}'.*thousands="),
        ("W", (AMOUNTS / 10).astype(str).str.replace(".", ","), r"'\d+,\d'.*decimal="),
        ("W", AMOUNTS.astype(str).mask(DATA.index == 7, "."), r"'\.'.*errors='coerce'"),
        ("W", AMOUNTS.astype(object).mask(DATA.index == 7, "unknown"), "'unknown'.*to_numeric"),
        ("W", (AMOUNTS % 3).astype(str).mask(DATA.index == 7, "?"), r"'\?'.*to_numeric"),
        ("W", AMOUNTS.map("${}".format).astype("category"), r"'\$\d+'.*to_numeric"),
        ("W", AMOUNTS.map("{} kg".format), r"'\d+ kg'.*to_numeric"),
        ("W", (AMOUNTS // 100).map("{}%".format), r"'\d+%'.*to_numeric"),
        ("W", DAYS.dt.strftime("%d/%m/%Y"), r"'\d+/\d+/20\d+'.*to_datetime"),
        ("W", DAYS.dt.strftime("%b %d, %Y"), r"'\w+ \d+, 20\d+'.*to_datetime"),
        ("W", DAYS.astype(str).mask(DATA.index == 7, "soon"), "'soon'.*to_datetime"),
        ("Y", DATA.Y.round(1).astype(str).str.replace(".", ","), r"'-?\d,\d'.*decimal="),
        ("Y", (AMOUNTS % 3).map("{},5".format), r"'\d,5'.*decimal="),
        ("Y", np.array(["yes", "Yes", "no"])[AMOUNTS % 3], "only in case or spaces"),
        ("W", np.array(["a", "a ", "b"])[AMOUNTS % 3], "only in case or spaces"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unclear_text_is_refused_with_a_cell_and_a_remedy(name, values, message):
    with pytest.raises(ValueError, match=f"column '{name}'.*{message}.*variable_types"):
        estimate(DATA.assign(**{name: values}))


def test_labels_that_only_resemble_numbers():
    percent = (DATA.W * 6).round().map("{:.0f}%".format).replace("-0%", "0%")
    declared = {"variable_types": {"W": "discrete"}}
    assert_near(estimate(DATA.assign(W=percent), params=declared), 2, 0.3)
    arms = DATA.assign(X=DATA.X.map({0: "10%", 1: "20%"}))
    assert_same(estimate(arms, control_value="10%", treatment_value="20%"), estimate(DATA))
    grades = DATA.assign(Y=DATA.Y.round().clip(-2, 4))
    assert_same(estimate(grades.astype({"Y": str})), estimate(grades))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("labels", [("no", "Yes"), ("No", "yes"), ("false", "TRUE")])
def test_letter_case_never_picks_the_event(labels, dtype):
    event = 1 * (DATA.Y > 1)
    spelled = event.map(labels.__getitem__).astype(dtype)
    assert_same(estimate(DATA.assign(Y=spelled)), estimate(DATA.assign(Y=event)))


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.Table.from_pandas])
def test_other_kinds_of_table(convert):
    assert_same(estimate(convert(DATA)), estimate(DATA))
    estimator = DMLIDEstimator(DMLIDIdentifier().identify_effect(PLAIN, "X", "Y"))
    assert_same(estimator.fit(convert(DATA)).estimate_effect(), estimate(DATA))


def test_later_edits_change_nothing():
    data = DATA.assign(V=np.random.default_rng(1).random(1000), w=1.0 + DATA.index % 2)
    graph, params = PLAIN + "; W -> V", {"fit_params": {"sample_weight": "w"}}
    untouched, result = (estimate(rows, graph, params=params) for rows in (data.copy(), data))
    data.loc[:, ["V", "W", "Y", "w"]] = 7.0
    pd.testing.assert_frame_equal(*(e.conditional_effects("V") for e in (result, untouched)))


def test_a_pickle_holds_only_the_graphs_columns():
    data = nhefs_complete.load_pandas().data
    model = CausalModel(data, "qsmk", "wt82_71", common_causes=["age", "sex"])
    for target_units in ("ate", data[data.age > 40], data[["age", "seqn"]]):
        result = model.estimate_effect(method_name="dmlid", target_units=target_units)
        stored = pickle.dumps(result)
        assert b"seqn" not in stored
        assert data.seqn.to_numpy()[data.age > 40][:3].tobytes() not in stored
        assert set(pickle.loads(stored)._data) == {"age", "sex", "qsmk", "wt82_71"}


@pytest.mark.parametrize("levels", [(1, 2), (2, 1), ("1", "2"), ("a", "b"), (0, 1), (1, 2, 3)])
def test_new_rows_are_never_guessed_to_be_encoded(levels):
    codes = np.arange(1000) % len(levels)
    data = DATA.assign(G=pd.Categorical.from_codes(codes, levels), Y=DATA.Y + 3 * DATA.X * codes)
    cate = estimate(data, PLAIN + "; G -> Y").cate("G")
    for code, level in enumerate(levels):
        rows = pd.DataFrame({"G": [level] * 2})
        features = cate.features(rows)
        for form in (rows, rows.to_numpy(), features, features.to_numpy()):
            np.testing.assert_allclose(cate.effect(form), 2 + 3 * code, atol=0.4)
    for unseen in (pd.DataFrame({"G": [7]}), np.array([[7.0]])):
        with pytest.raises((NotEstimableError, ValueError), match=r"G=7|indicators of a level"):
            cate.effect(unseen)
    features = cate.features(data)
    SingleTreeCateInterpreter(include_model_uncertainty=True).interpret(cate, features)
    policy = SingleTreePolicyInterpreter().interpret(cate, features, sample_treatment_costs=3.5)
    assert list(policy.treat(features.to_numpy())) == list(1 * (codes > 0))


def _in_units(*templates):
    return [template.format(unit) for template in templates for unit in ("s", "ms", "us", "ns")]


START = pd.Timestamp("2021-03-04")
KINDS = {
    "float": (lambda w: w, ["float64", "Float64", "double[pyarrow]", "object"]),
    "count": (lambda w: (5 * w).round(), ["int64", "int16", "Int32", "int64[pyarrow]", "float32"]),
    "grade": (lambda w: w.round().clip(-1, 1) + 1, ["int64", "UInt8", "uint8[pyarrow]", "Float64"]),
    "flag": (lambda w: w > 0, ["bool", "boolean", "bool[pyarrow]", "object"]),
    "label": (
        lambda w: (w > 0).map({True: "b", False: "a"}) + (w.abs() > 1).astype(str),
        ["object", "string", "string[pyarrow]", "category", pd.ArrowDtype(pyarrow.large_string())],
    ),
    "time": (
        lambda w: START + pd.to_timedelta((1e6 * w).round(), "s"),
        _in_units("datetime64[{}]", "timestamp[{}][pyarrow]"),
    ),
    "duration": (
        lambda w: pd.to_timedelta((1e3 * w).round(), "s"),
        _in_units("timedelta64[{}]", "duration[{}][pyarrow]"),
    ),
}


@pytest.mark.filterwarnings("ignore:Poor overlap")
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_dtypes_and_order_do_not_matter(choices):
    rng = np.random.default_rng(choices.draw(st.integers(0, 1000)))
    a, b, noise = (pd.Series(values) for values in rng.standard_normal((3, 400)))
    x = pd.Series(rng.random(400) < expit(0.6 * a - 0.4 * b))
    m = (x + rng.standard_normal(400)).astype(float)
    raw = {"A": a, "B": b, "M": m, "X": x - 0.5, "Y": (a + b + m + noise) / 2}
    options = dict.fromkeys("AB", tuple(KINDS)) | {"M": ("float", "flag"), "X": ("flag",)}
    options["Y"] = ("float", "count", "flag", "duration")
    kinds = {name: KINDS[choices.draw(st.sampled_from(options[name]))] for name in raw}
    first = pd.DataFrame({k: make(raw[k]).astype(dtypes[0]) for k, (make, dtypes) in kinds.items()})
    second = first.astype({k: choices.draw(st.sampled_from(v[1])) for k, v in kinds.items()})
    second = second.iloc[rng.permutation(400), rng.permutation(5)]
    edges = ["A -> X", "A -> Y", "B -> X", "B -> Y", "X -> M", "M -> Y"]
    edges += choices.draw(st.sampled_from([[], ["X <-> Y"]]))
    params = choices.draw(st.sampled_from([{}, {"model_regression": LinearRegression()}]))
    expected = estimate(first, "; ".join(edges), params=params)
    assert_same(estimate(second, "; ".join(rng.permutation(edges)), params=params), expected, 1e-12)
