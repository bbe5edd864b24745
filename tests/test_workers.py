"""The default learner's worker processes."""

import enum
import os
import subprocess
import sys
import time

import joblib
import pytest
from helpers import model_of

from dowhy_dmlid import datasets
from dowhy_dmlid.estimation import dispatch
from dowhy_dmlid.learners import auto, workers


def numbers(example, **params):
    result = model_of(example).estimate_effect(method_name="dmlid", method_params=params)
    return result.value, result.get_standard_error()


def wait_for_a_worker(cores):
    deadline = time.monotonic() + 120
    while cores.free.qsize() < 2:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cores(monkeypatch):
    """Two of them, with no worker yet."""
    fresh = workers._Cores()
    monkeypatch.setattr(workers, "_cores_of", lambda process: fresh)
    monkeypatch.setattr(workers, "_SECONDS_BEFORE_WORKERS", 0)
    monkeypatch.setattr(dispatch, "cpu_count", lambda: 2)
    monkeypatch.setattr(dispatch, "_n_workers", lambda n_jobs: n_jobs or 2)
    return fresh


@pytest.fixture
def worker(cores):
    numbers(SMALL)
    wait_for_a_worker(cores)
    free = [cores.free.get(), cores.free.get()]
    for core in free:
        cores.free.put(core)
    return next(filter(None, free))


@pytest.fixture
def fits_here(monkeypatch):
    made, fit_basis = [], auto.fit_basis
    monkeypatch.setattr(auto, "fit_basis", lambda *given: made.append(1) or fit_basis(*given))
    return made


SMALL = datasets.backdoor(600)


def test_a_worker_takes_a_share_of_the_fits_and_changes_no_digit(worker, fits_here):
    labelled = datasets.backdoor(600)
    kinds = list(enum.StrEnum("Kind", "low high"))  # a class that a worker could not import
    name = labelled.data.columns[0]
    labelled.data[name] = [kinds[int(v > 0)] for v in labelled.data[name]]
    for example in (labelled, datasets.frontdoor(1500, continuous=True), datasets.backdoor(60_000)):
        fits_here.clear()
        in_turn, n_fits = numbers(example, n_jobs=1), len(fits_here)
        assert numbers(example) == in_turn
        assert n_fits < len(fits_here) < 2 * n_fits


def test_a_worker_loads_no_dowhy_and_is_out_of_reach_of_ctrl_c(worker):
    loaded = worker.call(eval, "[k for k, v in __import__('sys').modules.items() if v]")
    assert "lightgbm" in loaded
    assert not {"dowhy", "sklearn", "pandas"} & set(loaded)
    assert os.getpgid(worker.process.pid) != os.getpgid(0)


def test_a_worker_may_print_and_leaves_when_its_parent_does(worker):
    assert worker.call(os.system, "echo noise") == 0
    worker.process.stdin.close()
    assert worker.process.wait(60) is not None


def test_an_idle_worker_leaves(monkeypatch):
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0.01)
    idle = workers._Worker()
    assert idle.process.wait(60) == 0


def test_a_killed_worker_costs_no_estimate_and_is_replaced(worker, cores):
    worker.process.kill()
    assert numbers(SMALL) == numbers(SMALL, n_jobs=1)
    wait_for_a_worker(cores)
    assert worker not in [cores.free.get(), cores.free.get()]


def test_where_no_process_may_start_the_fits_run_here(cores, monkeypatch):
    def refused(*given, **settings):
        raise PermissionError

    monkeypatch.setattr(workers, "Popen", refused)
    assert numbers(SMALL) == numbers(SMALL, n_jobs=1)
    assert cores._n_started == 1


def test_no_worker_starts_where_it_is_not_wanted(cores, monkeypatch):
    numbers(SMALL, n_jobs=1)
    with joblib.parallel_config("threading"):
        numbers(SMALL, n_jobs=2)
    with monkeypatch.context() as patch:
        patch.setattr(workers, "parent_process", object)
        numbers(SMALL)
    monkeypatch.setattr(workers, "_SECONDS_BEFORE_WORKERS", 1e6)
    numbers(SMALL)
    assert cores._n_started == 0


def test_a_script_needs_no_main_guard_and_ends_in_silence(tmp_path):
    (script := tmp_path / "script.py").write_text("""
from dowhy import CausalModel
from dowhy_dmlid import datasets
from dowhy_dmlid.learners import workers

workers._SECONDS_BEFORE_WORKERS = 0
example = datasets.backdoor(600)
model = CausalModel(example.data, "X", "Y", graph=example.graph)
model.estimate_effect(method_name="dmlid", method_params={"n_jobs": 2})
print("once")
""")
    command = [
        sys.executable,
        "-W",
        "ignore::SyntaxWarning",
        "-W",
        "error::ResourceWarning",
        script,
    ]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    assert (ended.stdout, ended.stderr) == ("once\n", "")
