"""it_f and it_b of a job that is not run in full: from a short trial, or from `tol` and a typical rate."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from gnn_numba import ConvergenceError, Dataset, Graph, MemoryLimitError
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.stopping import HORIZON
from gnn_numba.training import prediction
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Settings

from ..metering import EpochMeter, Replay
from ..workloads import family_graph

TYPICAL_RATE = 0.45
"""The factor by which a step shrinks the error. The report's medians are about 0.4 (nonlinear) and 0.5 (linear)."""
SMALL_NODES = 4000
SMALL_ARCS = 2**17
"""The most nodes and arcs of the graph on which a trained model's loops are tried."""


class Steps(NamedTuple):
    """The steps of the two loops, which can be means, and what they follow from."""

    itf: float
    itb: float
    basis: str


def at_the_typical_rate(job: Job) -> Steps:
    """The steps that shrink a change to where a loop of this job stops, and one more that confirms it."""
    options = job.options
    if not options.tol:
        return Steps(options.fixed_steps, options.fixed_steps, "as tol is 0")
    share = min(options.tol if job.training else options.tol / HORIZON, TYPICAL_RATE)
    steps = min(math.ceil(math.log(share, TYPICAL_RATE)) + 1, options.max_iter or math.inf)
    return Steps(steps, steps, f"from tol, at a typical rate of {TYPICAL_RATE} a step")


def _small_graph(job: Job, family: str) -> Graph:
    """A small graph of a family, with the job's mean degree and the sizes of its labels."""
    architecture = job.architecture
    share = min(1, SMALL_NODES / job.nodes, SMALL_ARCS / max(job.arcs, 1))
    nodes = max(1, round(share * job.nodes))
    arcs = round(share * job.arcs)
    if family == "geometric":
        arcs = min(arcs, nodes * (nodes - 1))
    graph = family_graph(family, nodes, arcs, architecture.node_label_dim, architecture.arc_label_dim)
    if not architecture.slots:
        return graph
    _, target = graph.edge_index  # in rising order
    has_slot = np.arange(graph.num_arcs) - np.searchsorted(target, target) < architecture.slots
    return Graph(graph.edge_index[:, has_slot], graph.node_labels, graph.arc_labels[has_slot])


def trial(problem: Problem, epochs: int) -> list[EpochMeter]:
    """What a copy of the model measures in so many epochs of training, or in one prediction if `epochs` is 0.

    The list is empty if the job does not fit in memory, or has no fixed point.
    """
    model, graph = problem.model, problem.parts[0].graph
    try:
        with warnings.catch_warnings(action="ignore"):
            if not epochs:
                return Replay(Problem.unsupervised(model, graph, training=False), None).epochs()
            if not problem.targets:
                problem = Problem.supervised(model, graph, _likely_targets(model, graph))
            return Replay(problem, Settings(epochs, "rprop")).epochs()
    except (MemoryLimitError, ConvergenceError):
        return []


def steps_in(epochs: list[EpochMeter], basis: str = "") -> Steps:
    """The mean steps of a trial's epochs."""
    itf, itb = (np.mean([meter.executions.get(name, 0) for meter in epochs]) for name in ("transition", "adjoint"))
    return Steps(float(itf), float(itb), basis)


def on_a_small_graph(model: Snapshot, job: Job, family: str | Graph | Dataset) -> Steps:
    """The steps of a trained model's loops on a small graph, from a cold start. They hardly grow with its size."""
    graph = _small_graph(job, family) if isinstance(family, str) else family
    where = f"a small {family} graph" if isinstance(family, str) else "the family's graph"
    first = trial(Problem.unsupervised(model, graph), epochs=1 if job.training else 0)
    return steps_in(first, f"as from a cold start on {where}") if first else at_the_typical_rate(job)


def _likely_targets(model: Snapshot, graph: Graph) -> np.ndarray:
    """Classes drawn by the model's own probabilities, or its values with noise: real targets are much like that."""
    head, outputs = prediction.outputs(model, graph)
    rng = np.random.default_rng(0)
    if head.classes is None:
        predicted = head.decode(outputs)
        noise = 0.3 * predicted.std(axis=0) + 1e-3
        return predicted + rng.normal(size=predicted.shape) * noise
    cumulative = head.probabilities(outputs)[:, :-1].cumsum(axis=1)
    draws = rng.random((len(outputs), 1))
    return head.classes[(cumulative < draws).sum(axis=1)]
