"""Discrete models whose observed and interventional laws are computed exactly."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations

import networkx as nx
import numpy as np
import opt_einsum
import pandas as pd

from dowhy_dmlid.analysis.study import Study
from dowhy_dmlid.data.sample import whole_table
from dowhy_dmlid.data.table import Table
from dowhy_dmlid.estimands.estimand import Estimand
from dowhy_dmlid.estimands.outcomes import Law
from dowhy_dmlid.estimands.population import Population
from dowhy_dmlid.identification.algorithm import Hedge
from dowhy_dmlid.identification.formula import Pool, Product, Ratio, Sum, Term, parts
from dowhy_dmlid.identification.query import Query
from dowhy_dmlid.interventions.level import Level
from dowhy_dmlid.options import Options


@dataclass(frozen=True)
class Problem:
    nodes: tuple  # in topological order
    directed: frozenset
    bidirected: frozenset
    treatments: tuple
    outcomes: tuple

    @cached_property
    def dag(self):
        dag = nx.DiGraph()
        dag.add_nodes_from(self.nodes)
        dag.add_edges_from(sorted(self.directed))
        for a, b in sorted(self.bidirected):
            dag.add_node(f"u_{a}_{b}", latent=True)
            dag.add_edges_from([(f"u_{a}_{b}", a), (f"u_{a}_{b}", b)])
        return dag

    @cached_property
    def query(self):
        return Query(self.dag, self.nodes, self.treatments, self.outcomes)

    @property
    def identified(self):
        return not isinstance(self.query.joint, Hedge)

    @property
    def has_ratio(self):
        return self.identified and any(isinstance(p, Ratio) for p in parts(self.query.joint))


def problem(directed, bidirected="", treatments="X", outcomes="Y"):
    """The front-door graph is problem("X-M M-Y", "X-Y")."""
    directed, bidirected = (
        frozenset(tuple(edge.split("-")) for edge in edges.split())
        for edges in (directed, bidirected)
    )
    dag = nx.DiGraph(sorted(directed))
    dag.add_nodes_from(node for edge in sorted(bidirected) for node in edge)
    nodes = tuple(nx.lexicographical_topological_sort(dag))
    return Problem(nodes, directed, bidirected, tuple(treatments.split()), tuple(outcomes.split()))


def random_problem(rng, n_treatments=None, n_outcomes=None, sizes=(4, 10)):
    nodes = tuple(f"V{k}" for k in range(rng.integers(*sizes)))
    pairs = list(combinations(nodes, 2))
    p_directed, p_bidirected = rng.uniform(0.2, 0.6), rng.uniform(0.05, 0.35)
    outcomes = (nodes[-1], str(rng.choice(nodes[1:-1])))[: n_outcomes or rng.integers(1, 3)]
    others = [node for node in nodes if node not in outcomes]
    size = min(n_treatments or rng.integers(1, 4), len(others))
    return Problem(
        nodes,
        frozenset(pair for pair in pairs if rng.random() < p_directed),
        frozenset(pair for pair in pairs if rng.random() < p_bidirected),
        tuple(rng.choice(others, size, replace=False).tolist()),
        outcomes,
    )


def _mutated(rng, start):
    nodes = list(start.nodes)
    move = rng.random()
    if move < 0.1 and len(nodes) < 9:
        nodes.insert(rng.integers(len(nodes) + 1), f"N{len(nodes)}")
        return replace(start, nodes=tuple(nodes))
    if move < 0.25:
        role, most = ("treatments", 3) if move < 0.2 else ("outcomes", 2)
        node = str(rng.choice(nodes))
        changed = tuple(sorted(set(getattr(start, role)) ^ {node}))
        other = start.outcomes if role == "treatments" else start.treatments
        valid = 0 < len(changed) <= most and node not in other
        return replace(start, **{role: changed}) if valid else start
    pair = tuple(nodes[k] for k in sorted(rng.choice(len(nodes), 2, replace=False)))
    kind = "directed" if move < 0.65 else "bidirected"
    return replace(start, **{kind: getattr(start, kind) ^ {pair}})


@cache
def _walks(seed):
    return np.random.default_rng(seed), []


def ratio_problems(count, seed=0):
    """Ratios are rare among random graphs, so these come from random walks that keep one."""
    rng, found = _walks(seed)
    while len(found) < count:
        current = problem("W-R R-X X-Y", "W-X W-Y")
        for _ in range(rng.integers(10, 150)):
            candidate = _mutated(rng, current)
            current = candidate if candidate.has_ratio else current
        found.append(current)
    return found[:count]


@cache
def identified_problems(count, seed=0, beyond_one_term=False, **shape):
    rng = np.random.default_rng(seed)
    found = []
    while len(found) < count:
        candidate = random_problem(rng, **shape)
        if candidate.identified and not (
            beyond_one_term and isinstance(candidate.query.joint, Term)
        ):
            found.append(candidate)
    return found


class Model:
    """Random tables for every node, and a binary cause for each bidirected edge."""

    def __init__(self, problem, seed=0, share_ternary=0.2):
        rng = np.random.default_rng(seed)
        self.problem, self.nodes, dag = problem, problem.nodes, problem.dag
        self.size = {v: 2 + int(v in self.nodes and rng.random() < share_ternary) for v in dag}
        self.tables = {}
        for node in dag:
            axes = [*dag.predecessors(node), node]
            # Main effects keep the confounding strong where a node has many parents.
            logits = 0.5 * rng.standard_normal([self.size[v] for v in axes])
            for k, parent in enumerate(axes[:-1]):
                shape = (
                    [1] * k + [self.size[parent]] + [1] * (len(axes) - k - 2) + [self.size[node]]
                )
                logits = logits + rng.standard_normal(shape) / np.sqrt(len(axes) - 1)
            table = np.exp(np.clip(logits, -1.5, 1.5))
            self.tables[node] = axes, table / table.sum(-1, keepdims=True)
        self.joint = self.law(self.nodes)

    def law(self, of, do=None, natural=False):
        """The law of the nodes ``of``. With ``natural``, intervened nodes keep their own values."""
        do, operands = do or {}, []
        for node, (axes, table) in self.tables.items():
            if natural or node not in do:
                held = [v in do and v != node for v in axes]
                where = tuple(do[v] if h else slice(None) for v, h in zip(axes, held, strict=True))
                operands += [table[where], [v for v, h in zip(axes, held, strict=True) if not h]]
        return opt_einsum.contract(*operands, list(of), optimize="greedy")

    def mean(self, do, outcome=None):
        law = self.law([outcome or self.problem.outcomes[0]], do)
        return law @ np.arange(len(law))

    def nested(self, direct, mediated, mediators):
        """E[Y(direct, M(mediated))] in a twin network, whose worlds share the hidden causes.

        A node that is needed in both worlds must agree in them, or tables cannot tell the answer.
        """
        (x,), (y,), dag = self.problem.treatments, self.problem.outcomes, self.problem.dag
        affected, operands, seen, pending = nx.descendants(dag, x), [], set(), []

        direct_too = nx.descendants(dag.subgraph(set(dag) - set(mediators)), x)

        def copy(node, world):
            return node, int(node in affected and (world or node not in direct_too))

        pending.append(copy(y, 0))
        while pending:
            node, world = own = pending.pop()
            if own not in seen:
                seen.add(own)
                axes, table = self.tables[node]
                parents = [copy(v, world) for v in axes[:-1] if v != x]
                where = tuple((direct, mediated)[world] if v == x else slice(None) for v in axes)
                operands += [table[where], [*map(str, parents), str(own)]]
                pending += parents
        law = opt_einsum.contract(*operands, [str(copy(y, 0))], optimize="greedy")
        doubled = {node for node, world in seen if world and (node, 0) in seen}
        return law @ np.arange(len(law)), doubled

    def regimes(self):
        treatments = self.problem.treatments
        return [dict.fromkeys(treatments, 0), {x: self.size[x] - 1 for x in treatments}]

    def counts(self, total=1e15, joint=None):
        joint = self.joint if joint is None else joint
        frame = pd.DataFrame(list(np.ndindex(*joint.shape)), columns=list(self.nodes))
        return frame.assign(n=np.round(joint.ravel() * total))


def evaluate(formula, model):
    """A plain second reading of a formula, as an array with one axis for each node."""
    nodes, joint = model.nodes, model.joint

    def total(values, over):
        return values.sum(tuple(nodes.index(v) for v in over), keepdims=True)

    def marginal(kept):
        return total(joint, [v for v in nodes if v not in kept])

    @cache
    def visit(part):
        if isinstance(part, Term):
            values, seen = 1.0, set()
            for stage in part.stages:
                given = seen | set(stage.sets)
                seen = given | {*stage.pinned, *stage.summed}
                values = values * marginal(seen) / marginal(given)
            return total(values, part.summed)
        if isinstance(part, Product):
            return np.prod(np.broadcast_arrays(*map(visit, part.factors)), axis=0)
        if isinstance(part, Ratio):
            return visit(part.numerator) / visit(part.denominator)
        if isinstance(part, Sum):
            return total(visit(part.body), part.over)
        assert isinstance(part, Pool)
        body = visit(part.body)
        first = body[tuple(slice(1 if v in part.over else None) for v in nodes)]
        assert np.abs(body - first).max() < 1e-9, "a free variable matters"
        return first

    return visit(formula)


def exact_study(model, route="auto", learners=None, joint=None, score="dml"):
    """A study on the whole distribution, which trains and tests on every cell."""
    options, rows = Options(route=route, n_jobs=1, score=score), np.arange(model.joint.size)
    table = Table.of(model.counts(joint=joint), model.nodes, (), {}, {"freq_weight": "n"})
    sample = replace(whole_table(table, model.nodes), folds=((rows, rows),))
    learners = options.learners() | (learners or {})
    return Study(model.problem.query, table, options, learners, [sample])


def run(study, regimes, given=(), observed=None, joint_law=False):
    """Regimes hold levels' codes, or interventions."""
    regimes, query = [_regime(do) for do in regimes], study.query
    law = [Law.of(query.outcomes, query.graph.order, study.table)] if joint_law else None
    population = Population("", observed=_regime(observed or {}))
    return study.run(Estimand(regimes, law or study.outcomes, population, frozenset(given)))


def _regime(do):
    return {x: Level(value) if isinstance(value, int) else value for x, value in do.items()}
