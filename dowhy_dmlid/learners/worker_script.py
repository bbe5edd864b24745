"""What a worker runs: it answers pickled calls until its input closes or it has long been idle.

On any error it ends, and the process that asked makes the call itself.
"""

import os
import pickle
import sys
from importlib import import_module, machinery, util
from pathlib import Path
from threading import Timer
from typing import Any

from threadpoolctl import threadpool_limits


def load_the_learner_alone() -> None:
    """The package's ``__init__`` would import DoWhy, which takes six times as long."""
    package = machinery.ModuleSpec("dowhy_dmlid", None)
    package.submodule_search_locations = [str(Path(__file__).parents[1])]
    optional_to_lightgbm: dict[str, Any] = {"sklearn": None, "pandas": None}
    sys.modules.update(optional_to_lightgbm, dowhy_dmlid=util.module_from_spec(package))
    import_module("lightgbm")
    import_module("dowhy_dmlid.learners.auto")
    threadpool_limits(1)


def serve(idle_seconds: float) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints is no answer
    load_the_learner_alone()
    answer = "ready"
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        leaving = Timer(idle_seconds, os._exit, [0])
        leaving.daemon = True
        leaving.start()
        function, argument = pickle.load(sys.stdin.buffer)
        leaving.cancel()
        answer = function(argument)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
