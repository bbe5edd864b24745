"""What is printed and drawn."""

import io
from html import unescape

import networkx as nx
import numpy as np
import pytest
from dowhy import CausalModel
from helpers import estimate, model_of, plain
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from dowhy_dmlid import DMLIDIdentifier, datasets
from dowhy_dmlid.reports.figures import ORANGE

NAMES = {"W": "_$a_b$ \\frac", "X": "<script>x</script>", "Y": "$y^$ & 5%"}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def drawn_texts(figure):
    """Drawing fails on bad maths, and good maths would not stay as it was typed."""
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    texts = [text for text in figure.findobj(Text) if text.get_visible()]
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
    return " ".join(" ".join(text.get_text() for text in texts).split())


@pytest.mark.parametrize("data", [plain(), datasets.dose(1000).data.rename(columns={"W1": "W"})])
def test_names_stay_text(data):
    graph = nx.relabel_nodes(nx.DiGraph(["WX", "WY", "XY"]), NAMES)
    model = CausalModel(data.rename(columns=NAMES), NAMES["X"], NAMES["Y"], graph=graph)
    estimand = model.identify_effect(method_name="dmlid")
    result = model.estimate_effect(estimand, "dmlid", effect_modifiers=[NAMES["W"]])
    for html in (result._repr_html_(), result.diagnostics._repr_html_()):
        assert "<script>" not in html
        assert "mathjax_ignore" in html
        assert all(name in unescape(html) for name in NAMES.values())
    latex = estimand._repr_latex_()[2:-2]
    assert "<" not in latex
    assert latex.count("$") == latex.count("\\$") > 0
    assert "\\frac" not in latex
    for figure in (estimand.plot(), result.plot()):
        texts = drawn_texts(figure)
        assert all(name in texts for name in NAMES.values())


def test_the_summary_has_all_that_a_paper_needs():
    result = model_of(datasets.frontdoor(continuous=True)).estimate_effect(method_name="dmlid")
    low, high = result.get_confidence_intervals()
    figures = [f"{value:.4g}" for value in (result.value, *result.means["mean"])]
    wanted = [
        "Effect on Y of X=1 against X=0",
        "P(Y | do(X))",
        "'split'",
        f"{low:.4g} to {high:.4g}",
    ]
    for text in (str(result), unescape(result._repr_html_())):
        assert all(part in text for part in wanted + figures)
    assert len(str(result).splitlines()) < 20


def test_the_plot_shows_the_estimate():
    result = estimate(plain())
    panels = {axes.get_title("left").split(",")[0]: axes for axes in result.plot("W").axes}
    assert list(panels) == ["Arms", "Effect", "Effect by subgroup", "Weights and overlap"]
    interval = panels["Effect"].collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(interval, result.get_confidence_intervals())
    np.testing.assert_allclose(panels["Arms"].lines[0].get_xdata(), result.means["mean"])
    assert f"{result.sensitivity().robustness_value:.1%}" in drawn_texts(
        result.sensitivity().plot()
    )


def test_the_hedge_is_highlighted():
    estimand = DMLIDIdentifier().identify_effect("Z -> X -> Y; X <-> Y", "X", "Y")
    arrows = estimand.plot().axes[0].findobj(FancyArrowPatch)
    styles = [(to_hex(a.get_edgecolor()) == ORANGE, a.get_linestyle() == "solid") for a in arrows]
    assert sorted(styles) == [(False, True), (True, False), (True, True)]
