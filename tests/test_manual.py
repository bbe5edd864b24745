"""The manual's code, the examples, and the flow of imports that the manual promises."""

import ast
import json
import re
import runpy
from pathlib import Path

import networkx as nx
import pytest
from helpers import ROOT, code_blocks
from matplotlib import pyplot

import dowhy_dmlid
from dowhy_dmlid.interventions.protocol import Intervention

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg", "ignore:Poor overlap")


@pytest.mark.parametrize("page", [p for p in PAGES if code_blocks(p)], ids=lambda page: page.name)
def test_code_blocks_run(page, capsys):
    namespace = {}
    for block in code_blocks(page):
        if "parallel_config" not in block:  # test_parallel runs these
            exec(block, namespace)
    pyplot.close("all")
    assert ("Refute: " if page.name == "refuters.md" else "Y") in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


@pytest.mark.parametrize(
    ("name", "result", "low", "high"),
    [
        ("observational_study", "estimate", -0.04, 0.04),  # Hernán and Robins find 0.00
        ("experiment", "local", -0.15, 0),
        ("hidden_confounder", "estimate", 10.7, 14.3),  # DoubleML finds 12.5 ± 1.8
    ],
)
def test_notebooks(name, result, low, high):
    namespace = {}
    for cell in json.loads((ROOT / "examples" / f"{name}.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    pyplot.close("all")
    assert low < namespace[result].value < high


def test_the_reference_has_every_public_name():
    listed = re.findall(
        r"^::: dowhy_dmlid\.(\w+)", (ROOT / "docs/reference.md").read_text("utf-8"), re.M
    )
    assert {*listed, "__version__"} == set(dowhy_dmlid.__all__)


def test_quickstart():
    found = example("quickstart")
    low, high = found["estimate"].get_confidence_intervals()
    assert low < found["example"].true_effect < high < found["example"].naive_effect


def test_migration():
    found = example("migration")
    assert abs(found["after"].value - 6.5) < 0.7 < 5 < abs(found["before"].value - 6.5)


def test_nhefs_curve():
    """Those who cut down gain more weight, as in Hernán and Robins."""
    curve = example("nhefs")["fewer"].curve([-15, 0])
    pyplot.close("all")
    assert curve["mean"][-15] > curve["ci_upper"][0]


def test_paper_experiments():
    """With blind regressions the plug-in stays wrong, and DML does not."""
    found = example("paper_experiments")
    equations, graph, treatments = found["GRAPHS"]["Plan"]
    truth = found["datasets"].simulate(equations, graph, 1, 0, treatments).true_effect
    errors = {row[1:3]: row[-1] for row in found["errors"]("Plan", 10_000, truth, 0)}
    assert errors["Regressions misspecified", "plugin"] > 0.08
    assert max(error for (_, score), error in errors.items() if score == "dml") < 0.06


def test_imports_follow_the_flow():
    flow = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    assert len(flow) == len(list((ROOT / "dowhy_dmlid").glob("*/__init__.py")))
    for rank, package in enumerate(flow):
        for path in Path(ROOT, "dowhy_dmlid", package).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.level != 1:
                    first = (node.module or "").partition(".")[0]
                    assert first not in flow[rank + 1 :], path
                    assert first != "dowhy" or package == "adapter", path


def _trees():
    package = ROOT / "dowhy_dmlid"
    return {path: ast.parse(path.read_text("utf-8")) for path in package.rglob("*.py")}


def test_there_is_no_import_circle():
    imports = nx.DiGraph()
    for path, tree in _trees().items():
        for node in (n for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and n.level):
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in (module, *(module / alias.name for alias in node.names)):
                imports.add_edge(path, target.with_suffix(".py"))
    assert imports.number_of_edges() > 200
    assert next(nx.simple_cycles(imports), None) is None


def test_only_their_own_package_asks_which_kind_an_intervention_is():
    kinds = {kind.__name__ for kind in Intervention.__subclasses__()} | {"Rule", "Shift"}
    assert len(kinds) >= 6
    for path, tree in _trees().items():
        for node in ast.walk(tree) if path.parent.name != "interventions" else ():
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
                assert not kinds & {getattr(n, "id", "") for n in ast.walk(node.args[1])}, path
