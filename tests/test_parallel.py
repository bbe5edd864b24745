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
from helpers import estimate, model_of, plain
from sklearn.linear_model import LinearRegression

from dowhy_dmlid import datasets
from dowhy_dmlid.estimation import dispatch
from dowhy_dmlid.estimation.fold import Shared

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
        return Shared, tuple(vars(self).values())

    monkeypatch.setattr(Shared, "__reduce_ex__", recording, raising=False)
    return sent


def test_dask(tmp_path, copies_sent):
    from dask.distributed import Client

    local, linear = numbers(), numbers(model_regression=LinearRegression())
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with Client(n_workers=2, threads_per_worker=1, **settings), joblib.parallel_config("dask"):
        assert numbers() == local
        assert len(copies_sent) == 1
        check_a_killed_worker(tmp_path / "killed", linear)


def test_ray(tmp_path, copies_sent, monkeypatch):
    import ray
    from ray.util.joblib import register_ray

    local, linear = numbers(), numbers(model_regression=LinearRegression())
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        register_ray()
        with joblib.parallel_config("ray"):
            assert numbers() == local
            assert len(copies_sent) == 1
            check_a_killed_worker(tmp_path / "killed", linear)
    finally:
        ray.shutdown()


def check_a_killed_worker(marker, expected):
    try:
        assert numbers(model_regression=fatal_once(str(marker))) == expected
    except RuntimeError as error:
        assert "A worker died" in str(error)
    assert marker.exists()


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


def test_ctrl_c_leaves_the_model_usable():
    class Interrupted(LinearRegression):
        armed = True

        def fit(self, X, y, sample_weight=None):
            if Interrupted.armed:
                Interrupted.armed = False
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.2)
            return super().fit(X, y, sample_weight)

    with pytest.raises(KeyboardInterrupt):
        numbers(model_regression=Interrupted())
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
