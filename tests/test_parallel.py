"""Threads, clusters, progress bars and interruptions."""

import io
import os
import pickle
import signal
import subprocess
import sys
import time

import joblib
import pytest
from helpers import ROOT, code_blocks, estimate, model_of, plain
from sklearn import config_context, get_config
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_info

from dowhy_dmlid import datasets
from dowhy_dmlid.estimation import dispatch, rows, traces
from dowhy_dmlid.estimation.fitting import Work

EXAMPLE = datasets.frontdoor(1500, continuous=True)


def numbers(**params):
    result = model_of(EXAMPLE).estimate_effect(method_name="dmlid", method_params=params)
    return result.value, result.get_standard_error()


def fatal_once(marker):
    """A learner that kills the first worker process that fits it."""
    home = os.getpid()

    class FatalOnce(LinearRegression):
        def fit(self, X, y, sample_weight=None):
            if os.getpid() != home and not os.path.exists(marker):
                open(marker, "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(X, y, sample_weight)

    return FatalOnce()


@pytest.fixture
def copies_sent(monkeypatch):
    """Counts how often this process serialises the data."""
    sent = []

    def recording(self, protocol):
        sent.append(id(self))
        return Work, tuple(vars(self).values())

    monkeypatch.setattr(Work, "__reduce_ex__", recording, raising=False)
    return sent


@pytest.mark.parametrize("backend", ["dask", "ray"])
def test_a_cluster_as_the_manual_starts_it(backend, tmp_path, copies_sent, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or a busy machine starves the workers
    (block,) = (b for b in code_blocks(ROOT / "docs/scale.md") if f'backend="{backend}"' in b)
    local, linear = numbers(), numbers(model_regression=LinearRegression())
    found, marker = {"model": model_of(EXAMPLE)}, tmp_path / "killed"
    try:
        exec(block, found)
        assert (found["estimate"].value, found["estimate"].get_standard_error()) == local
        assert len(copies_sent) == 1
        with joblib.parallel_config(backend):
            try:
                assert numbers(model_regression=fatal_once(str(marker))) == linear
            except RuntimeError as error:
                assert "A worker died" in str(error)
        assert marker.exists()
    finally:
        found["client" if backend == "dask" else "ray"].shutdown()


@pytest.mark.parametrize("slow", ["model_regression", "model_propensity"])
def test_slow_fits_run_side_by_side(slow):
    running, most = [], []

    class Slow(LinearRegression):
        def fit(self, X, y):
            running.append(self)
            time.sleep(0.15)
            most.append(len(running))
            running.remove(self)
            return super().fit(X, y)

    params = {"model_regression": LinearRegression(), "model_propensity": LinearRegression()}
    in_turn = estimate(plain(), params=params | {"n_jobs": 1})
    assert estimate(plain(), params=params | {slow: Slow(), "n_jobs": 2}).value == in_turn.value
    assert max(most) == 2


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_fits_and_predictions_see_the_callers_settings(n_jobs, monkeypatch):
    class Fussy(LinearRegression):
        def fit(self, X, y):
            seen.add(get_config()["working_memory"])
            return super().fit(X, y)

        def predict(self, X):
            seen.add(get_config()["working_memory"])
            return super().predict(X)

    seen = set()
    for module in (rows, traces):  # so that scoring uses threads too
        monkeypatch.setattr(module, "CHUNK", 100)
    with config_context(working_memory=77):
        estimate(plain(), params={"model_regression": Fussy(), "n_jobs": n_jobs})
    assert seen == {77}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "shown"),
    [(Terminal, 1e-9, True), (Terminal, 60, False), (io.StringIO, 0, False)],
)
def test_progress_shows_only_on_long_work_in_a_terminal(monkeypatch, stream, delay, shown):
    class Slow(LinearRegression):
        def fit(self, X, y):
            time.sleep(0.03)
            return super().fit(X, y)

    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(dispatch, "_SECONDS_BEFORE_A_BAR", delay)
    estimate(plain(), params={"model_regression": Slow()})
    assert ("Fitting" in sys.stderr.getvalue()) == shown


def test_ctrl_c_leaves_the_model_usable(request):
    # A process that was started in the background ignores the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    class Interrupted(LinearRegression):
        armed = True

        def fit(self, X, y, sample_weight=None):
            if Interrupted.armed:
                Interrupted.armed = False
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.2)
            return super().fit(X, y, sample_weight)

    def blas_threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = blas_threads()
    with pytest.raises(KeyboardInterrupt):
        numbers(model_regression=Interrupted())
    time.sleep(0.5)  # for the abandoned fit to end
    assert blas_threads() == before
    assert numbers(model_regression=Interrupted()) == numbers(model_regression=LinearRegression())


def test_a_refuters_twin_carries_no_data_or_models():
    result = model_of(datasets.backdoor(5000)).estimate_effect(method_name="dmlid")
    twin = result.estimator.get_new_estimator_object(result.target_estimand)
    assert len(pickle.dumps(twin)) < 10_000 < len(pickle.dumps(result)) / 10


def test_importing_adds_no_heavy_library():
    code = (
        "import sys, dowhy; before = set(sys.modules); import dowhy_dmlid; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    added = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dowhy_dmlid" in added
    assert not {"econml", "matplotlib", "lightgbm", "ray", "dask"} & set(added)
