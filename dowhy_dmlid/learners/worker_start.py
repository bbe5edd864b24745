"""The script that a worker runs first. It loads the learner alone, in a sixth of DoWhy's time."""

import signal
import sys
from importlib import import_module, machinery, util
from pathlib import Path

from threadpoolctl import threadpool_limits

if __name__ == "worker":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the process that asked
    package = machinery.ModuleSpec("dowhy_dmlid", None)
    package.submodule_search_locations = [str(Path(__file__).parents[1])]
    sys.modules[package.name] = util.module_from_spec(package)  # its __init__ would import DoWhy
    sys.modules.update(dict.fromkeys(["sklearn", "pandas"]))  # type: ignore[arg-type]
    import_module("lightgbm")  # which takes those two as optional
    import_module("dowhy_dmlid.learners.auto")
    threadpool_limits(1)
