"""Any scikit-learn estimator, as its own contract says that it may be used."""

import numpy as np
import pandas as pd
import pytest
from helpers import PLAIN, assert_near, estimate, plain
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn import config_context
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import (
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
)
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
TREE = {"min_samples_leaf": 60, "splitter": "random"}
BOOST = {"n_estimators": 25, "num_leaves": 4, "subsample": 0.7, "subsample_freq": 1, "verbose": -1}
REGRESSORS = [("line", Ridge()), ("tree", DecisionTreeRegressor(**TREE))]
CLASSIFIERS = [("line", LogisticRegression()), ("tree", DecisionTreeClassifier(**TREE))]


def searched(*candidates, **settings):
    steps = [("scale", StandardScaler()), ("model", candidates[0])]
    return GridSearchCV(Pipeline(steps), {"model": candidates}, **{"cv": 2} | settings)


LEARNERS = {
    "plain": (LinearRegression(), LogisticRegression()),
    "CV": (LassoCV(cv=3), LogisticRegressionCV(Cs=3, cv=3, scoring="neg_log_loss")),
    "search": (
        searched(RandomForestRegressor(3, min_samples_leaf=60), cv=KFold(2, shuffle=True)),
        searched(
            LogisticRegression(),
            RandomForestClassifier(3, min_samples_leaf=60),
            scoring="neg_log_loss",
        ),
    ),
    "default scoring": (
        RidgeCV(),
        make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=2, cv=2)),
    ),
    "pipeline": tuple(make_pipeline(StandardScaler(), m) for m in (Ridge(), LogisticRegression())),
    "stacking": (StackingRegressor(REGRESSORS, cv=2), StackingClassifier(CLASSIFIERS, cv=2)),
    "voting": (VotingRegressor(REGRESSORS), VotingClassifier(CLASSIFIERS, voting="soft")),
    "transformed": (TransformedTargetRegressor(transformer=StandardScaler()), LogisticRegression()),
    "no routing": (make_pipeline(StandardScaler(), AdaBoostRegressor(n_estimators=3)), "auto"),
    "LightGBM": (LGBMRegressor(**BOOST), LGBMClassifier(**BOOST)),
}


def table(is_discrete, n=3000):
    """The effect is 0.1 at a weight of 1, and 0.4 at a weight of 5: 0.25 by rows, 0.35 weighted."""
    rng = np.random.default_rng(0)
    w = rng.integers(2, size=n) if is_discrete else rng.random(n)
    x, heavy = 1 * (rng.random(n) < expit(3 * w - 1.5)), rng.integers(2, size=n)
    mean = 0.05 + 0.5 * w + x * (0.1 + 0.3 * heavy)
    y = 1 * (rng.random(n) < mean) if is_discrete else mean + 0.4 * rng.standard_normal(n)
    return pd.DataFrame(
        {"W": w, "X": x, "Y": y, "weight": 1 + 4 * heavy, "site": np.arange(n) // 6}
    )


@pytest.mark.parametrize("is_discrete", [False, True], ids=["continuous", "discrete"])
@pytest.mark.parametrize("given", ["", "sample_weight", "groups", "sample_weight groups"])
@pytest.mark.parametrize("name", LEARNERS)
def test_the_contract(name, given, is_discrete):
    columns = {"sample_weight": "weight", "groups": "site"}
    params = dict(zip(["model_regression", "model_propensity"], LEARNERS[name], strict=True))
    params |= {"cv": 2, "fit_params": {option: columns[option] for option in given.split()}}
    first, second = (estimate(table(is_discrete), params=params) for _ in range(2))
    assert_near(first, 0.35 if "weight" in given else 0.25, 0.027)
    assert first.value == second.value


def test_inner_folds_are_not_sorted_blocks():
    data = table(is_discrete=True).sort_values(["W", "Y"])
    params = {"model_regression": LassoCV(), "model_propensity": LogisticRegressionCV()}
    for cv in (5, list(KFold(3, shuffle=True, random_state=0).split(data))):
        assert_near(estimate(data, params=params | {"cv": cv}), 0.25, 0.025)


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_is_tuned_with_weights_and_groups(routing):
    seen = []

    def loss(y, predicted, sample_weight=None):
        seen.append(sample_weight)
        return mean_squared_error(y, predicted, sample_weight=sample_weight)

    search = searched(Ridge(), scoring=make_scorer(loss, greater_is_better=False), cv=GroupKFold(2))
    fit_params = {"sample_weight": "weight", "groups": "site"}
    with config_context(enable_metadata_routing=routing):
        result = estimate(
            table(False), params={"model_regression": search, "fit_params": fit_params}
        )
    assert_near(result, 0.35, 0.025)
    assert len(seen) == 20
    assert all(weights.max() == pytest.approx(5 * weights.min()) for weights in seen)


def test_weights_are_never_dropped():
    model = make_pipeline(StandardScaler(), KNeighborsRegressor())
    params = {"model_regression": model, "fit_params": {"sample_weight": "weight"}}
    with pytest.raises(ValueError, match=r"KNeighborsRegressor\.fit takes no sample_weight"):
        estimate(table(False), params=params)


def test_learners_get_named_columns():
    class Watched(HistGradientBoostingRegressor):
        def fit(self, X, y):
            seen.add(tuple(X.dtypes.astype(str).items()))
            return super().fit(X, y)

    bins = pd.cut(np.arange(1000) % 3, [-1, 0, 1, 2]).astype(str)
    data, graph = plain().assign(G=bins), PLAIN + "; G -> Y"
    indicators = ("G_(0, 1]", "float64"), ("G_(1, 2]", "float64")
    for encode, columns in ((True, indicators), (False, [("G", "category")])):
        seen, params = set(), {"model_regression": Watched(max_iter=20), "encode_labels": encode}
        assert_near(estimate(data, graph, params=params), 2, 0.15)
        assert seen == {(*columns, ("W", "float64"))}
    by_name = ColumnTransformer([("scale", StandardScaler(), ["W"])], remainder="passthrough")
    for model in (make_pipeline(by_name, Ridge()), LGBMRegressor(verbose=-1, n_estimators=20)):
        assert_near(estimate(data, graph, params={"model_regression": model}), 2, 0.15)


def test_a_fold_that_lacks_a_level_gives_labels_without_gaps():
    class Watched(LogisticRegression):
        def fit(self, X, y):
            seen.add(tuple(np.unique(y)))
            return super().fit(X, y)

    data, seen = plain().assign(X=lambda rows: 2 * rows.X), set()
    data.loc[0, "X"] = 1
    assert_near(estimate(data, treatment_value=2, params={"model_propensity": Watched()}), 2, 0.1)
    assert seen == {(0, 1), (0, 1, 2)}
