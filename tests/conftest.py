import logging
import math
import os

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # test workers already fill the cores
logging.getLogger("dowhy").setLevel(logging.CRITICAL)


@pytest.fixture(autouse=True)
def no_worker_processes(monkeypatch):
    """Test workers already fill the cores. test_workers.py starts its own."""
    monkeypatch.setattr("dowhy_dmlid.learners.workers._SECONDS_BEFORE_WORKERS", math.inf)
