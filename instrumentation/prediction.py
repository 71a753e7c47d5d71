"""Predict a job's flops, memory and time without running it."""

import math
import os
from dataclasses import dataclass

import numpy as np

from gnn_numba import GNN, BackendError, Graph, InputError
from gnn_numba._display import Shown
from gnn_numba._memory import readable
from gnn_numba.engine.architecture import Architecture
from gnn_numba.engine.footprint import job_bytes
from gnn_numba.engine.kinds import KINDS
from gnn_numba.engine.parameters import open_device
from gnn_numba.engine.schedules import Job, schedule_for
from gnn_numba.errors import whole
from gnn_numba.graph import MAX_SIZE
from gnn_numba.model import snapshot_of
from gnn_numba.training.problem import Problem
from gnn_numba.training.targets import loss_for
from instrumentation.calibration import features, rates_for
from instrumentation.formulas import Facts, costs

USUAL_STEPS = 10


@dataclass(frozen=True, repr=False)
class Estimate(Shown):
    """The cost of one training epoch, with every row supervised and no node above μ."""

    flops_per_epoch: int
    peak_bytes: int
    """The graph and all that `fit` allocates. Python and its libraries take about 0.25 GB more."""
    seconds_per_epoch: float
    itf: int
    itb: int
    schedule: str
    max_neighbours: int | None

    def _facts(self) -> dict[str, str]:
        slots = f", {self.max_neighbours} slots a node" if self.max_neighbours else ""
        return {
            "flops per epoch": f"{self.flops_per_epoch:.3g}",
            "seconds per epoch": f"{self.seconds_per_epoch:.3g}",
            "peak memory": readable(self.peak_bytes),
            "assumed": f"it_f = {self.itf}, it_b = {self.itb}, {self.schedule} schedule{slots}",
        }


def likely_largest_degree(nodes: int, arcs: int) -> int:
    """The largest in-degree to expect where arcs choose their targets at random."""
    from scipy.stats import poisson

    return max(1, math.ceil(arcs / nodes), int(poisson.isf(min(1 / nodes, 0.5), arcs / nodes)) if arcs else 1)


def _job(model: GNN, graph: Graph | None, sizes: dict[str, int | None], outputs: int) -> Job:
    options = model.options
    if graph is not None:
        if given := [name for name, size in sizes.items() if size is not None]:
            raise InputError(f"give either a graph or its sizes, not a graph and {given[0]}")
        known = Problem.unsupervised(snapshot_of(model), graph).architecture
        outputs = snapshot_of(model).outputs or outputs
        return Job.of(Architecture(options, known.node_label_dim, known.arc_label_dim, outputs, known.slots), graph)
    if any(sizes[name] is None for name in ("nodes", "arcs", "node_label_dim")):
        raise InputError("give either a graph, or all of nodes, arcs and node_label_dim")
    nodes, arcs = whole("nodes", sizes["nodes"]), whole("arcs", sizes["arcs"], 0)
    if max(nodes, arcs) > MAX_SIZE:
        raise InputError(f"a graph can have at most {MAX_SIZE:,} nodes and as many arcs")
    labels = whole("node_label_dim", sizes["node_label_dim"], 0), whole("arc_label_dim", sizes["arc_label_dim"] or 0, 0)
    slots = KINDS[options.kind].slots(options, likely_largest_degree(nodes, arcs))
    return Job(Architecture(options, *labels, outputs, slots), nodes, arcs, 1)


def peak_bytes(job: Job) -> int:
    architecture = job.architecture
    labels = job.nodes * architecture.node_label_dim + job.arcs * architecture.arc_label_dim
    graph = 8 * job.arcs + 12 * job.nodes + np.dtype(architecture.options.dtype).itemsize * labels
    return graph + job_bytes(job)


def estimate(
    model: GNN,
    graph: Graph | None = None,
    *,
    nodes: int | None = None,
    arcs: int | None = None,
    node_label_dim: int | None = None,
    arc_label_dim: int | None = None,
    outputs: int = 1,
    itf: int | None = None,
    itb: int | None = None,
    recalibrate: bool = False,
) -> Estimate:
    """Estimate an epoch of `model.fit`, on a graph or on one of the given sizes.

    `itf` and `itb` default to 10 steps (to max_iter where tol is 0, or where that is fewer). The first
    call for a kind of model times this machine for some seconds, and caches the result.
    """
    options = model.options
    sizes = {"nodes": nodes, "arcs": arcs, "node_label_dim": node_label_dim, "arc_label_dim": arc_label_dim}
    job = _job(model, graph, sizes, whole("outputs", outputs))
    usual = min(USUAL_STEPS, options.max_iter) if options.tol else options.max_iter
    itf, itb = usual if itf is None else whole("itf", itf), usual if itb is None else whole("itb", itb)
    if options.backend == "cuda":
        open_device(options)
        if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0":
            raise BackendError("the CUDA simulator cannot be calibrated: estimate with backend='cpu', or on a GPU")
    head = snapshot_of(model).head
    loss = loss_for(options, head.task if head else options.task or "regression")
    facts = Facts(job.graphs if options.readout else job.nodes, loss)
    executions = {"transition": itf, "adjoint": itb, "residual": itf + itb}
    rates = rates_for(job, recalibrate)
    flops = sum(executions.get(name, 1) * cost[0] for name, cost in costs(job, facts).items())
    seconds = sum(executions.get(name, 1) * np.dot(rates[name], row) for name, row in features(job, facts).items())
    schedule = schedule_for(job).name
    return Estimate(flops, peak_bytes(job), float(seconds), itf, itb, schedule, job.architecture.slots or None)
