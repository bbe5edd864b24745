"""Everyday designs: sites and panels, rare events, experiments, targets, gaps and wide tables.

Each function draws a ``Case`` from a generator. Its keywords give relatives that differ in size,
strength and graph.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class Case:
    """``peers`` holds other estimators' errors, or their intervals' widths, on the same rows."""

    data: pd.DataFrame
    graph: str
    truth: float
    arguments: dict = field(default_factory=dict)
    peers: dict = field(default_factory=dict)
    read: object = None  # from the estimate to a row of `effects`, if not the effect itself
    treatment: object = "X"


def _adjusting(data):
    return f"{{{' '.join(c for c in data if c not in ('X', 'Y'))}}} -> {{X Y}}; X -> Y"


def _groups(name):
    return {"method_params": {"fit_params": {"groups": name}}}


def _within_width(data, code, columns):
    """Of the 95% interval of least squares within levels, with errors by level."""
    from scipy.stats import t

    centred = data[[*columns, "Y"]] - data.groupby(code)[[*columns, "Y"]].transform("mean")
    x, y = centred[columns].to_numpy(), centred.Y.to_numpy()
    pull = x @ np.linalg.inv(x.T @ x)
    sums = pd.Series(pull[:, 0] * (y - x @ (y @ pull))).groupby(data[code].to_numpy()).sum()
    return 2 * t.ppf(0.975, len(sums) - 1) * np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))


def levels(rng, count, size, groups="code", units="ate", strength=1.0, covariate=False, text=False):
    """A code confounds an effect of 0.5. ``groups`` is "code", "region" (of two levels) or None."""
    code = np.repeat(np.arange(count), size if np.ndim(size) == 0 else rng.choice(size, count))
    n, (level, own) = len(code), rng.standard_normal((2, count))[:, code]
    w = covariate * (0.5 * level + rng.standard_normal(n))
    x = rng.binomial(1, expit(strength * level + 0.5 * w))
    y = 0.5 * x + strength * level + covariate * (own + w + 0.3 * w**2) + rng.standard_normal(n)
    data = pd.DataFrame({"code": [f"c{k}" for k in code] if text else code, "X": x, "Y": y})
    data = data.assign(W=w, V=w**2) if covariate else data
    peers = {"within width": _within_width(data, "code", ["X", "W", "V"][: 1 + 2 * covariate])}
    data = data.drop(columns="V", errors="ignore")
    arguments = {"target_units": units} | (_groups(groups) if groups else {})
    return Case(data.assign(region=code // 2), _adjusting(data), 0.5, arguments, peers)


def mediated_levels(rng, count, size, units="ate"):
    code = np.repeat(np.arange(count), size)
    level, (hidden, noise, other) = (
        rng.standard_normal(count)[code],
        rng.normal(size=(3, len(code))),
    )
    x = rng.binomial(1, expit(0.7 * level + hidden))
    m = 0.7 * x + level + other
    data = pd.DataFrame({"code": code, "X": x, "M": m, "Y": m + level + hidden + noise})
    graph = "X -> M -> Y; X <-> Y; code -> {X M Y}"
    return Case(data, graph, 0.7, {"target_units": units} | _groups("code"))


def napkin_levels(rng, count, size, units="ate"):
    code = np.repeat(np.arange(count), size)
    level, (left, right, noise) = rng.standard_normal(count)[code], rng.normal(size=(3, len(code)))
    w = 0.6 * left + right
    r = rng.binomial(1, expit(np.tanh(w)))
    x = rng.binomial(1, expit(2 * r - 1 + 0.6 * left + 0.7 * level))
    data = pd.DataFrame({"code": code, "W": w, "R": r, "X": x, "Y": x + right + level + noise})
    graph = "W -> R -> X -> Y; W <-> {X Y}; code -> {X Y}"
    return Case(data, graph, 1.0, {"target_units": units} | _groups("code"))


def subgroup(rng, count):
    site = np.repeat(np.arange(100), 20)
    x, w = rng.integers(2, size=2000), rng.standard_normal(2000)
    y = x * (1 + 0.7 * rng.standard_normal(100)[site]) + w + rng.standard_normal(2000)
    data = pd.DataFrame({"G": 1 * (site < count), "W": w, "X": x, "Y": y})
    read = lambda estimate: estimate.conditional_effects("G").loc[1]  # noqa: E731
    return Case(data.assign(site=site), _adjusting(data), 1.0, _groups("site"), read=read)


def rare(rng, events, treated=0.05, n=2000, ratio=1.0, confounding=0.5, reading=None):
    """``events`` are expected in the smaller arm, near enough."""
    w = rng.uniform(-1.7, 1.7, n)
    base = events / (n * min(treated, 1 - treated)) / ratio
    x = rng.binomial(1, treated * (1 + 0.5 * confounding * w))
    y = rng.binomial(1, base * (1 + confounding * w) * np.where(x, ratio, 1))
    data = pd.DataFrame({"W": w, "X": x, "Y": y})
    truth, read = {
        None: (base * (ratio - 1), None),
        "ratio": (ratio, lambda estimate: estimate.ratio()),
        "arm": (base * ratio, lambda estimate: estimate.means.loc[1]),
    }[reading]
    return Case(data, _adjusting(data), truth, read=read)


def rare_frontdoor(rng, events, n=2000):
    hidden = rng.uniform(-1, 1, n)
    x = rng.binomial(1, 0.2 + 0.15 * hidden)
    m = rng.binomial(1, 0.2 + 0.6 * x)
    y = rng.binomial(1, events / (0.2 * n) * (1 + 0.8 * hidden))
    return Case(pd.DataFrame({"X": x, "M": m, "Y": y}), "X -> M -> Y; X <-> Y", 0.0)


def experiment(rng, shape, treated, n=2000, tail=1.2, idle=4):
    """Revenue with 70% zeros, and last period's. The truth is no effect."""
    taste, others = rng.standard_normal(n), rng.standard_normal((idle, n))

    def revenue(loading):
        buys = loading * taste + np.sqrt(1 - loading**2) * rng.standard_normal(n) > 0.52
        spread = loading * taste + np.sqrt(1 - loading**2) * rng.standard_normal(n)
        return 20 * buys * np.exp(tail * spread)

    before, y = (
        revenue(0.9),
        revenue({"linear": 0.9, "weak": 0.5, "none": 0.0, "curved": 0.0}[shape]),
    )
    if shape == "curved":
        level = np.exp(1.5 * np.cos(2 * others[0])) * (np.abs(others[1]) > 1.04)
        y = 20 * level * np.exp(0.4 * tail * rng.standard_normal(n))
    data = pd.DataFrame(others.T).add_prefix("W").assign(before=before)
    return randomised(rng, data, y, treated)


def randomised(rng, covariates, y, treated):
    x = rng.binomial(1, treated, len(y))
    design = np.column_stack([x, np.ones(len(y)), pd.get_dummies(covariates, dtype=float)])
    peers = {
        "plain": y[x == 1].mean() - y[x == 0].mean(),
        "linear": np.linalg.lstsq(design, y)[0][0],
    }
    graph = f"{{X {' '.join(covariates)}}} -> Y"
    return Case(covariates.assign(X=x, Y=y), graph, 0.0, peers=peers)


def target(rng, kind, n=2000, m=500, frontdoor=False):
    def draw(size):
        a, b = rng.standard_normal((2, size))
        return pd.DataFrame({"A": a, "B": b})

    def gain(rows):
        return 2.0 * ((rows.A > 0) & (rows.B > 0)) if kind != "shifted" else 1 + rows.A**2 + rows.B

    data, hidden = draw(n), frontdoor * rng.standard_normal(n)
    x = rng.binomial(1, expit(0.5 * data.A - 0.4 * data.B + hidden))
    m_value = x + frontdoor * rng.standard_normal(n)
    y = gain(data) * m_value + data.A + data.B + hidden + rng.standard_normal(n)
    frame, truth = {
        "own rows": (data[(data.A > 0) & (data.B > 0)], 2.0),
        "corner": (draw(m).abs(), 2.0),
        "shifted": (0.7 * draw(m) + 0.5, 2.24),
    }[kind]
    data = data.assign(X=x, Y=y)
    if frontdoor:
        graph = "X -> M -> Y; X <-> Y; {A B} -> {X Y}"
        return Case(data.assign(M=m_value), graph, truth, {"target_units": frame})
    return Case(data, _adjusting(data), truth, {"target_units": frame})


def gap(rng, edge=1.0, n=2000, units="ate", floor=None, frontdoor=False):
    """Everyone beyond the edge is treated, and there the untreated outcome bends."""
    from scipy.stats import norm

    w, v, hidden = rng.standard_normal((3, n)) * np.array([[1], [1], [frontdoor]])
    x = np.where(w > edge, 1, rng.binomial(1, expit(0.5 * w + 0.3 * v + hidden)))
    m = x + frontdoor * 0.8 * rng.standard_normal(n)
    y = m + w + v - 4 * (1 - m) * np.maximum(w - edge, 0) + hidden + rng.standard_normal(n)
    data = pd.DataFrame({"W": w, "V": v, "X": x, "Y": y})
    truth = 1 + 4 * (norm.pdf(edge) - edge * norm.sf(edge)) * (units == "ate")
    arguments = {"target_units": units, "method_params": {"min_propensity": floor}}
    if frontdoor:
        return Case(data.assign(M=m), "X -> M -> Y; X <-> Y; {W V} -> {X Y}", truth, arguments)
    return Case(data, _adjusting(data), truth, arguments)


def thin_overlap(rng, slope, n=2000, bend=0.0):
    w, v = rng.standard_normal((2, n))
    x = rng.binomial(1, expit(slope * w))
    y = x + w + np.sin(v) - bend * (1 - x) * np.maximum(w - 1, 0) + rng.standard_normal(n)
    data = pd.DataFrame({"W": w, "V": v, "X": x, "Y": y})
    return Case(data, _adjusting(data), 1 + bend * 0.083315)


def wild_modifier(rng, value):
    w, v = rng.standard_normal((2, 2000))
    x = rng.binomial(1, expit(0.5 * v))
    y = x * (1 + w) + v + rng.standard_normal(2000)
    data = pd.DataFrame({"W": np.r_[value, w[1:]], "V": v, "X": x, "Y": y})

    def read(estimate):
        cate = estimate.cate("W")
        (low,), (high,) = cate.effect_interval([[1.0]])
        return pd.Series({"effect": cate.effect([[1.0]])[0], "ci_lower": low, "ci_upper": high})

    return Case(data, _adjusting(data), 2.0, read=read)


def wide(rng, n, count, active, strength=1.0):
    w = rng.standard_normal((count, n))
    index = w[:active].sum(axis=0) / np.sqrt(active)
    x = rng.binomial(1, expit(strength * index))
    data = pd.DataFrame(w.T).add_prefix("W").assign(X=x, Y=x + index + rng.standard_normal(n))
    return Case(data, _adjusting(data), 1.0)


def dropout(rng, chances, n=2000):
    """A treatment, then stages at which units stay with the given chances. All are set to 1."""
    w = rng.standard_normal((3, n))
    data = pd.DataFrame(w.T).add_prefix("W").assign(X=rng.binomial(1, expit(0.6 * w[0])))
    stays = np.ones(n, bool)
    for k, chance in enumerate(chances):
        stays &= rng.random(n) < expit(np.log(chance / (1 - chance)) + 0.5 * w[1])
        data[f"C{k}"] = 1 * stays
    data["Y"] = stays * (data.X + w[0] + w[1] + rng.standard_normal(n))
    names = list(data)
    graph = "; ".join(f"{a} -> {b}" for k, b in enumerate(names[3:], 3) for a in names[:k])
    kept = [1] * len(chances)
    arguments = {"control_value": [0, *kept], "treatment_value": [1, *kept]}
    return Case(data, graph, 1.0, arguments, treatment=names[3:-1])


def _family(function, **relatives):
    name = function.__name__.replace("_", " ")
    return {f"{name}: {k.replace('_', ' ')}": partial(function, **v) for k, v in relatives.items()}


_PAIRS = {"count": 1500, "size": 2, "groups": None}
_PANEL = {"count": 300, "size": 8}
CODES = _family(
    levels,
    sites={"count": 30, "size": 60},
    sites_as_text={"count": 30, "size": 60, "text": True, "covariate": True},
    sites_in_regions={"count": 60, "size": 30, "groups": "region"},
    few_sites={"count": 8, "size": 200, "covariate": True},
    uneven_sites={"count": 40, "size": [10, 30, 120], "strength": 0.5},
    panel=_PANEL,
    panel_overlap=_PANEL | {"units": "overlap"},
    panel_overlap_covariate=_PANEL | {"units": "overlap", "covariate": True},
    panel_no_groups=_PANEL | {"groups": None, "covariate": True},
    pairs=_PAIRS,
    pairs_overlap=_PAIRS | {"units": "overlap"},
    pairs_overlap_covariate=_PAIRS | {"units": "overlap", "covariate": True, "text": True},
    weak_pairs_overlap=_PAIRS | {"units": "overlap", "strength": 0.5},
    families={"count": 700, "size": [2, 3, 4, 5, 6], "groups": None},
    families_overlap={"count": 700, "size": [2, 3, 4, 5, 6], "groups": None, "units": "overlap"},
)
CODES |= _family(
    mediated_levels, sites={"count": 30, "size": 60}, panel_overlap=_PANEL | {"units": "overlap"}
)
CODES |= _family(
    napkin_levels, sites={"count": 30, "size": 100}, panel_overlap=_PANEL | {"units": "overlap"}
)
CODES |= _family(subgroup, six_sites={"count": 6}, twenty_sites={"count": 20})
EVENTS = {f"rare: {k} events": partial(rare, events=k) for k in (0.5, 1, 2, 3, 5, 10)}
EVENTS |= _family(
    rare,
    even_arms={"events": 3, "treated": 0.5},
    tripled={"events": 3, "ratio": 3},
    a_third={"events": 2.5, "ratio": 1 / 3},
    ratio={"events": 2, "ratio": 2, "reading": "ratio"},
    arm={"events": 1, "reading": "arm"},
    larger_arm={"events": 4, "reading": "arm"},
)
EVENTS |= _family(rare_frontdoor, one={"events": 1}, five={"events": 5})
EXPERIMENTS = {
    f"experiment: {shape}, {treated:.0%}": partial(experiment, shape=shape, treated=treated)
    for shape in ("linear", "weak", "none", "curved")
    for treated in (0.5, 0.1)
}
TARGETS = _family(
    target,
    own_rows={"kind": "own rows"},
    corner={"kind": "corner", "n": 5000},
    shifted={"kind": "shifted"},
    small={"kind": "shifted", "m": 40},
    frontdoor={"kind": "corner", "frontdoor": True},
)
GAPS = _family(
    gap,
    a_sixth={},
    a_twentieth={"edge": 1.65},
    small={"n": 500},
    with_a_floor={"floor": 0.02},
    frontdoor={"frontdoor": True},
    overlap={"units": "overlap"},
    atc={"units": "atc"},
)
GAPS |= _family(
    thin_overlap,
    mild={"slope": 1.5},
    strong={"slope": 2.5},
    steep={"slope": 4, "bend": 2},
    sheer={"slope": 6, "bend": 4},
)
OTHERS = _family(wild_modifier, far={"value": 9999}, nearer={"value": -99})
OTHERS |= _family(
    wide,
    dense={"n": 200, "count": 300, "active": 50},
    sparse={"n": 200, "count": 300, "active": 3},
    half={"n": 400, "count": 200, "active": 50},
    third={"n": 300, "count": 100, "active": 50},
    quarter={"n": 400, "count": 100, "active": 50},
    tenth={"n": 1000, "count": 100, "active": 50},
    random={"n": 200, "count": 300, "active": 50, "strength": 0},
)
OTHERS |= _family(
    dropout, nearly_certain={"chances": [0.999, 0.998, 0.995, 0.9]}, steep={"chances": [0.3, 0.5]}
)
SUITES = {
    "codes": CODES,
    "events": EVENTS,
    "experiments": EXPERIMENTS,
    "targets": TARGETS,
    "gaps": GAPS,
    "others": OTHERS,
}
