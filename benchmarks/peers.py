"""Other tools on a back-door table with the treatment X and the outcome Y.

Each returns the average effect and its standard error.
"""

import numpy as np
import pandas as pd
from backdoor_models import BACKDOOR_MODELS
from common import quiet
from doubleml import DoubleMLData, DoubleMLIRM
from econml.dr import LinearDRLearner
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def _arrays(data):
    covariates = pd.get_dummies(data.drop(columns=["X", "Y"]), drop_first=True)
    return covariates.to_numpy(dtype=float), data.Y.to_numpy(), data.X.to_numpy()


def doubleml(data, regression, propensity, folds=None, jobs=None):
    np.random.seed(0)  # noqa: NPY002 - its splitter has no seed
    model = DoubleMLIRM(DoubleMLData.from_arrays(*_arrays(data)), regression, propensity, n_folds=5)
    if folds is not None:
        model.set_sample_splitting(folds)
    model.fit(n_jobs_cv=jobs)
    return model.coef[0], model.se[0]


def doubleml_linear(data):
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return doubleml(data, logistic if data.Y.nunique() == 2 else LinearRegression(), logistic)


def doubleml_lightgbm(data, outcome_trees=100, threads=1, jobs=None, **settings):
    settings |= {"verbose": -1, "n_jobs": threads}
    kind = LGBMClassifier if data.Y.nunique() == 2 else LGBMRegressor
    regression = kind(n_estimators=outcome_trees, **settings)
    return doubleml(data, regression, LGBMClassifier(**settings), jobs=jobs)


def doubleml_tuned(data):
    return doubleml_lightgbm(data, 400, num_leaves=8, learning_rate=0.06)


def econml(data):
    covariates, outcome, treatment = _arrays(data)
    result = LinearDRLearner(random_state=0).fit(outcome, treatment, W=covariates).ate_inference()
    return float(result.mean_point), float(result.stderr_mean)


def bart(data):
    """Each row's effect in each draw, with BART's own propensity as one more covariate."""
    from stochtree import BARTModel, OutcomeModel

    covariates, outcome, treatment = _arrays(data)
    settings = {"random_seed": 0, "num_threads": 1}
    first, second = BARTModel(), BARTModel()
    probit = settings | {
        "outcome_model": OutcomeModel("binary", "probit"),
        "sample_sigma2_global": False,
    }
    first.sample(covariates, treatment, general_params=probit, mean_forest_params={"num_trees": 50})
    covariates = np.column_stack([covariates, first.y_hat_train.mean(axis=1)])
    seen, other = (np.column_stack([covariates, x]) for x in (treatment, 1 - treatment))
    second.sample(seen, 1.0 * outcome, X_test=other, num_mcmc=200, general_params=settings)
    return (2 * treatment - 1)[:, None] * (second.y_hat_train - second.y_hat_test)


PEERS = {
    "DoubleML linear": doubleml_linear,
    "DoubleML stock": doubleml_lightgbm,
    "DoubleML tuned": doubleml_tuned,
    "EconML": econml,
}


def run_peer(peer, name, n, seed):
    """The error, and the standard error."""
    quiet()
    draw = BACKDOOR_MODELS[name](n, seed)
    value, error = PEERS[peer](draw.data)
    return value - draw.truth, error
