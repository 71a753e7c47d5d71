"""it_f and it_b of a job that is known only by its sizes. They follow from `tol` and the rate of contraction."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from gnn_numba import ConvergenceError, Graph, MemoryLimitError
from gnn_numba.engine import epoch
from gnn_numba.engine.job import Job
from gnn_numba.options import Options
from gnn_numba.training import prediction
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot

from .workloads import family_graph

TYPICAL_RATE = 0.45
"""The factor by which a step shrinks the error. The report's trained models have 0.3 (nonlinear) to 0.55 (linear)."""
SAME_DEGREE = 0.2
"""Two graphs whose mean degrees are within this share are taken to be of one family."""
SMALL_NODES = 4000
SMALL_ARCS = 2**17
"""The most nodes and arcs of the graph on which a trained model's loops are tried."""


class Steps(NamedTuple):
    """The steps of the two loops, which can be means, and what they follow from."""

    itf: float
    itb: float
    basis: str


def at_the_typical_rate(options: Options) -> Steps:
    """The steps that bring the error down to `tol`, and one more that confirms it."""
    if not options.tol:
        return Steps(options.max_iter, options.max_iter, "as tol is 0")
    needed = 1 + math.ceil(math.log(min(options.tol, TYPICAL_RATE)) / math.log(TYPICAL_RATE))
    steps = min(needed, options.max_iter)
    return Steps(steps, steps, f"from tol, at a typical rate of {TYPICAL_RATE} a step")


def at_the_rate_of_its_training(model: Snapshot, job: Job) -> Steps | None:
    """The steps at the rate that `fit` measured. None if it measured none, or on a graph of another mean degree.

    Beside the steps that shrink the error, FORWARD takes one that leaves zero and one that confirms. BACKWARD's floor
    is lower, which costs it about two more.
    """
    options, known = model.options, model.contraction
    if known is None or not math.isclose(job.arcs / job.nodes, known.degree, rel_tol=SAME_DEGREE):
        return None
    shrinking = math.ceil(math.log(min(options.tol, 1)) / math.log(known.rate)) if known.rate < 1 else options.max_iter
    itf, itb = (min(shrinking + more, options.max_iter) for more in (2, 4))
    return Steps(itf, itb, f"from tol, at its rate of {known.rate:.2f} a step on its training data")


def small_graph(job: Job, family: str) -> Graph:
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


def on_a_small_graph(model: Snapshot, graph: Graph, basis: str) -> Steps:
    """The steps of a trained model's loops on a small graph, from a cold start. They hardly grow with its size."""
    if not model.options.tol:
        return at_the_typical_rate(model.options)
    try:
        with warnings.catch_warnings(action="ignore"):
            problem = Problem.supervised(model, graph, likely_targets(model, graph))
        bound_model, loss = problem.bind_supervised()
    except (ConvergenceError, MemoryLimitError):
        return at_the_typical_rate(model.options)
    forward = epoch.forward(bound_model)
    backward = epoch.backward(bound_model, loss)
    return Steps(forward.steps, backward.steps, basis)


def likely_targets(model: Snapshot, graph: Graph) -> np.ndarray:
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
