"""Predict a job's flops, memory and time without running it in full."""

import math
import os
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba import GNN, BackendError, Dataset, Graph, InputError
from gnn_numba._display import Shown
from gnn_numba._memory import readable
from gnn_numba.engine.architecture import KINDS, Architecture
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.footprint import job_bytes, limit_chunks
from gnn_numba.engine.parameters import open_device
from gnn_numba.engine.schedules import schedule_for
from gnn_numba.errors import choice, option, whole
from gnn_numba.graph import MAX_SIZE
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.model import snapshot_of
from gnn_numba.options import Options
from gnn_numba.training.problem import Problem, graph_for
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import loss_for

from ..formulas import costs, executions
from ..formulas.sizes import Facts
from ..metering import EpochMeter, with_mean_work
from ..profiling import facts_of
from ..workloads import FAMILIES
from .calibration import seconds_of
from .projection import Projection, project
from .steps import at_the_typical_rate, on_a_small_graph, steps_in, trial

TRIAL_EPOCHS = 8


@dataclass(frozen=True, repr=False)
class Estimate(Shown):
    """The cost of one training epoch or, under `inference`, of one prediction. `estimate` returns it.

    Examples:
        >>> from gnn_numba import GNN
        >>> estimate(GNN(schedule="table"), nodes=1000, arcs=4000, node_label_dim=2)
        Estimate
          flops per epoch    ...
          seconds per epoch  ...
          peak memory        ...
          assumed            it_f = 10, it_b = 10, t_R = 0 (from tol, at a typical rate of 0.45 a step)
          schedule           table
    """

    flops_per_epoch: int
    """The closed forms' total, at the steps and offending nodes below."""
    peak_bytes: int
    """The graph and all that the job allocates. Python and its libraries take about 0.25 GB more."""
    seconds_per_epoch: float
    """On this machine. On a GPU it is too high, up to three times on an H100."""
    itf: int
    """The steps of FORWARD."""
    itb: int
    """The steps of BACKWARD."""
    schedule: str
    """The name of the schedule that would run."""
    max_neighbours: int | None
    """The slots of a node in the positional model, and otherwise None."""
    t_r: int = 0
    """The nodes that have a column norm above μ."""
    inference: bool = False
    """Whether the figures are those of one prediction."""
    tried: bool = False
    """Whether the steps and t_R are the means of a short trial with the model's weights. Else they are assumed."""
    projection: Projection | None = None
    """The cost on several MPI ranks, if `estimate` was given `ranks`."""
    basis: str = ""
    """What assumed steps follow from, in words."""

    def _facts(self) -> dict[str, str]:
        unit = "prediction" if self.inference else "epoch"
        steps = f"it_f = {self.itf}"
        if not self.inference:
            steps += f", it_b = {self.itb}, t_R = {self.t_r:,}"
        if self.basis:
            steps += f" ({self.basis})"
        schedule = self.schedule
        if self.max_neighbours:
            schedule += f", with {self.max_neighbours} slots a node"
        facts = {
            f"flops per {unit}": f"{self.flops_per_epoch:.3g}",
            f"seconds per {unit}": f"{self.seconds_per_epoch:.3g}",
            "peak memory": readable(self.peak_bytes),
            "in a trial" if self.tried else "assumed": steps,
            "schedule": schedule,
        }
        if self.projection:
            facts[f"projection for {self.projection.ranks} ranks"] = str(self.projection)
        return facts


def estimate(
    model: GNN,
    graph: Graph | Dataset | None = None,
    *,
    nodes: int | None = None,
    arcs: int | None = None,
    node_label_dim: int | None = None,
    arc_label_dim: int | None = None,
    outputs: int = 1,
    itf: int | None = None,
    itb: int | None = None,
    recalibrate: bool = False,
    y: ArrayLike | None = None,
    train: ArrayLike | None = None,
    inference: bool = False,
    ranks: int | None = None,
    family: str | Graph | Dataset | None = None,
) -> Estimate:
    """Estimate the flops, memory and seconds of an epoch of `model.fit`, on a graph or on one of the given sizes.

    The steps of the loops and the nodes above μ depend on the weights. Given a model with weights and a graph that
    fits in memory, they come from a trial of eight epochs on a copy. Otherwise t_R is 0, and the steps are those that
    `tol` needs from a cold start: a trained model's on a small graph of the `family`, and a new one's at a typical
    rate of 0.45 a step. The later epochs of a full-batch fit start warm, and can take fewer.

    The first call for a kind of model times this machine for some seconds, and caches the result.

    Args:
        model: new or trained. It is left as it is.
        graph: the graph, or the set of graphs. Without one, give `nodes`, `arcs` and `node_label_dim`.
        nodes: N.
        arcs: E. An undirected edge is two arcs.
        node_label_dim: the size of a node's label. A model with weights knows it.
        arc_label_dim: the size of an arc's label. By default the model's, or 0.
        outputs: of the output network, where neither the model's weights nor `y` decide that.
        itf: the steps of FORWARD, in place of those tried or assumed.
        itb: the same for BACKWARD.
        recalibrate: time this machine again.
        y: the targets on `graph`, of shape (rows,) or (rows, outputs). Without them, a trial trains on targets like
            the model's own predictions.
        train: the supervised rows of `y`, as numbers or as a mask.
        inference: estimate one `predict` instead.
        ranks: add a projection for so many MPI ranks, on the graph's own cut or on a random one.
        family: with sizes, what the graph is like: "random", "regular", "power-law", "grid", "geometric", or a small
            graph of your own of the same kind. By default it is random.

    Returns:
        An `Estimate`.

    Examples:
        In the linear model, each further step of FORWARD costs E·(2s² + s) flops, and 2N·s for its stopping test.

        >>> from gnn_numba import GNN
        >>> model = GNN("linear", state_dim=4, schedule="table")
        >>> sizes = {"nodes": 1000, "arcs": 4000, "node_label_dim": 2}
        >>> usual = estimate(model, **sizes)
        >>> usual.itf, usual.itb, usual.tried
        (10, 10, False)
        >>> estimate(model, **sizes, itf=11).flops_per_epoch - usual.flops_per_epoch
        152000
    """
    snapshot = snapshot_of(model)
    outputs = snapshot.outputs or whole("outputs", outputs)
    itf = None if itf is None else whole("itf", itf)
    itb = None if itb is None else whole("itb", itb)
    ranks = None if ranks is None else whole("ranks", ranks)
    _check_backend(model.options)
    if not isinstance(family, Graph | Dataset):
        choice("family", family, (None, *FAMILIES))
    if ranks and inference:
        raise InputError(f"only training runs on several ranks: leave out {option('ranks')} or {option('inference')}")
    if itb and model.options.is_unrolled:
        raise InputError(f"an unrolled BACKWARD goes back through the steps of FORWARD: give {option('itf')} alone")

    sizes = {"nodes": nodes, "arcs": arcs, "node_label_dim": node_label_dim, "arc_label_dim": arc_label_dim}
    tried: list[EpochMeter] = []
    if graph is None:
        job = _job_of_sizes(snapshot, sizes, outputs)
        facts = _assumed_facts(snapshot, job)
    elif family is not None:
        raise InputError(f"{option('family')} says what a graph of given sizes is like, and does not go with a graph")
    elif given := [name for name, size in sizes.items() if size is not None]:
        raise InputError(f"give either a graph or its sizes, not a graph and {option(given[0])}")
    else:
        graph = graph_for(snapshot, graph)
        problem = Problem.unsupervised(snapshot, graph) if y is None else Problem.supervised(snapshot, graph, y, train)
        job, facts = _job_and_facts(snapshot, problem, graph, outputs)
        if snapshot.weights is not None:
            tried = trial(problem, 0 if inference else TRIAL_EPOCHS)
    job = replace(job, training=not inference)

    has_steps = itf and (itb or inference)
    if tried:
        facts, likely = with_mean_work(facts, tried), steps_in(tried)
    elif graph is None and snapshot.weights is not None and model.options.tol and not has_steps:
        likely = on_a_small_graph(snapshot, job, "random" if family is None else family)
    else:
        likely = at_the_typical_rate(job)
    forward_steps = itf or likely.itf
    backward_steps = forward_steps if model.options.is_unrolled else itb or model.options.backward_steps or likely.itb
    if inference:
        backward_steps = 0
    job = replace(job, forward_steps=math.ceil(forward_steps))
    each = costs(job, facts)
    counts = executions(job.options, "fused_residual" in each, forward_steps, backward_steps, job.training)
    runs = {name: max(counts.get(name, 1), 0) for name in each}
    flops = sum(runs[name] * cost.flops for name, cost in each.items())
    seconds = sum(runs[name] * once for name, once in seconds_of(job, facts, recalibrate).items())
    itf = round(forward_steps)
    itb = round(backward_steps)
    return Estimate(
        flops_per_epoch=round(flops),
        peak_bytes=peak_bytes(job),
        seconds_per_epoch=seconds,
        itf=itf,
        itb=itb,
        schedule=schedule_for(job).name,
        max_neighbours=job.architecture.slots or None,
        t_r=round(float(np.mean([meter.t_r for meter in tried]))) if tried else 0,
        inference=inference,
        tried=bool(tried),
        basis="" if has_steps else likely.basis,
        projection=project(job, graph, ranks, itf, itb, seconds) if ranks else None,
    )


def peak_bytes(job: Job) -> int:
    """The memory of the graph and of all that the job allocates."""
    architecture = job.architecture
    node_labels = job.nodes * architecture.node_label_dim
    if job.nonzeros is not None:
        node_labels = 2 * job.nonzeros.nodes  # a value and a column for each
    arc_labels = job.arcs * architecture.arc_label_dim
    indices = 8 * job.arcs + 12 * job.nodes
    graph = indices + job.itemsize * (node_labels + arc_labels)
    return graph + job_bytes(job, device=limit_chunks(CpuDevice(job.options.dtype), job))


def _check_backend(options: Options) -> None:
    """Refuse a GPU that is missing, or only simulated."""
    if options.backend != "cuda":
        return
    open_device(options)
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0":
        raise BackendError(
            f"the CUDA simulator cannot be calibrated: estimate with {option('backend', 'cpu')}, or on a GPU"
        )


def _job_of_sizes(model: Snapshot, given: dict[str, int | None], outputs: int) -> Job:
    """The job on one graph of these sizes. A model with weights supplies the sizes of the labels."""
    sizes = dict(given)
    if model.architecture is not None:
        for name in ("node_label_dim", "arc_label_dim"):
            taken = getattr(model.architecture, name)
            if sizes[name] not in (None, taken):
                raise InputError(f"{option(name)} is {sizes[name]}, but the model's weights take {taken}")
            sizes[name] = taken
    if any(sizes[name] is None for name in ("nodes", "arcs", "node_label_dim")):
        raise InputError(
            f"give either a graph, or all of {option('nodes')}, {option('arcs')} and {option('node_label_dim')}"
        )
    nodes = whole("nodes", sizes["nodes"])
    arcs = whole("arcs", sizes["arcs"], 0)
    if max(nodes, arcs) > MAX_SIZE:
        raise InputError(f"a graph can have at most {MAX_SIZE:,} nodes and as many arcs")
    node_label_dim = whole("node_label_dim", sizes["node_label_dim"], 0)
    arc_label_dim = whole("arc_label_dim", sizes["arc_label_dim"] or 0, 0)
    slots = KINDS[model.options.kind].slots(model.options, _likely_largest_degree(nodes, arcs))
    architecture = model.architecture or Architecture(model.options, node_label_dim, arc_label_dim, outputs, slots)
    return Job(architecture, nodes, arcs, graphs=1)


def _likely_largest_degree(nodes: int, arcs: int) -> int:
    """The largest in-degree to expect where arcs choose their targets at random."""
    from scipy.stats import poisson

    if not arcs:
        return 1
    mean_degree = arcs / nodes
    reached_by_one_node = int(poisson.isf(min(1 / nodes, 0.5), mean_degree))
    return max(math.ceil(mean_degree), reached_by_one_node)


def _assumed_facts(model: Snapshot, job: Job) -> Facts:
    """The facts where no targets are given: every row is supervised, under the loss of the model's task."""
    options = model.options
    task = model.head.task if model.head else options.task or "regression"
    return Facts(supervised=job.graphs if options.readout else job.nodes, loss=loss_for(options, task))


def _job_and_facts(model: Snapshot, problem: Problem, graph: Graph, outputs: int) -> tuple[Job, Facts]:
    """The job on a given graph, and what is known of it before a trial. Targets overrule `outputs`."""
    facts = facts_of(problem)
    if problem.targets:
        job = Job.of(replace(problem.architecture, outputs=problem.head.outputs), graph)
        return job, replace(facts, loss=loss_for(model.options, problem.head.task))
    job = Job.of(replace(problem.architecture, outputs=outputs), graph)
    assumed = _assumed_facts(model, job)
    return job, replace(facts, supervised=assumed.supervised, loss=assumed.loss)
