"""How much memory a job takes, and the refusal of one that cannot fit."""

import math
from collections.abc import Callable
from dataclasses import replace

from gnn_numba import _memory
from gnn_numba._memory import readable
from gnn_numba.engine.architecture import Architecture
from gnn_numba.engine.bound_graph import Allocate, Buffers, Deltas, Job
from gnn_numba.engine.protocols import Device
from gnn_numba.engine.schedules import schedule_for
from gnn_numba.errors import MemoryLimitError, option

_MANY_OUTPUTS = 100


def _floats_of(allocate: Callable[[Allocate], object]) -> int:
    """The floats that some buffers would take, found by building them with an allocator that only counts."""
    shapes: list[tuple[int, ...]] = []
    allocate(shapes.append)
    return sum(map(math.prod, shapes))


def _graph_bytes(job: Job, tile: int) -> int:
    """What binding a graph allocates: buffers, sorted arcs, labels and targets."""
    architecture, options = job.architecture, job.options
    schedule = schedule_for(job)
    solver = schedule.solver_for(options)
    equations = 2 if job.training else 1

    node_labels = job.nodes * architecture.node_label_dim if job.nonzeros is None else 2 * job.nonzeros.nodes
    if job.training and options.dropout > 0:
        node_labels *= 2
    floats = _floats_of(lambda zeros: Buffers(job, zeros))
    floats += _floats_of(lambda zeros: schedule.buffers(job, tile, zeros))
    floats += node_labels + job.arcs * architecture.arc_label_dim
    floats += 3 * job.nodes  # scales, degrees and targets
    solved_equations = 2 if job.training and options.solves_for_z else 1
    floats += (solved_equations * solver.memory + job.kept_states) * job.nodes * options.state_dim

    indices = 3 * job.arcs + 5 * job.nodes  # the arcs' ends, their order by source, and where each node's start
    indices += schedule.index_count(job)
    if job.training:
        indices += job.arcs  # the list of offending arcs
    if solver.in_order:
        indices += equations * 2 * (job.nodes + job.arcs)
    return job.itemsize * floats + 4 * indices


def delta_bytes(job: Job) -> int:
    """What keeping the deltas for the gradient at the labels adds to a job."""
    return job.itemsize * _floats_of(lambda zeros: Deltas(job, schedule_for(job).by_ends, zeros))


def job_bytes(*jobs: Job, device: Device) -> int:
    """What jobs on one model allocate beyond their `Graph`s."""
    itemsize = jobs[0].itemsize
    weights = jobs[0].architecture.weight_count()
    rows = max(max(job.nodes, job.arcs) for job in jobs)
    scratch = device.work_bytes(weights, max(job.panel_rows for job in jobs), rows, itemsize)
    return sum(_graph_bytes(job, device.tile) for job in jobs) + 8 * itemsize * weights + scratch


def limit_chunks(device: Device, job: Job) -> Device:
    """The device, with the number of chunks that suits a model whose first job this is."""
    if job.nonzeros:
        device.most_chunks = job.most_chunks
    return device


def _smaller_models(architecture: Architecture) -> dict[str, Architecture]:
    """Changes that might save memory, each by the option that makes it."""
    options = architecture.options
    changes: dict[str, object] = {
        "schedule": "auto",
        "state_dim": max(1, options.state_dim // 2),
        "hidden": tuple(max(1, size // 2) for size in options.hidden),
        "dtype": "float32",
        "backward": "implicit",
        "max_iter": max(1, options.fixed_steps // 2),
    }
    found = {
        option(name, value): replace(architecture, options=options.changed({name: value}))
        for name, value in changes.items()
    }
    nonlinear = replace(options, kind="nonlinear", schedule="auto")
    found[option("kind", "nonlinear")] = replace(architecture, options=nonlinear, slots=0)
    if architecture.outputs >= _MANY_OUTPUTS and options.task != "regression":
        label = f"{option('task', 'regression')} (if the {architecture.outputs:,} classes are amounts)"
        found[label] = replace(architecture, outputs=1)
    return found


def check_fits(jobs: list[Job], device: Device, more: int = 0) -> None:
    """Refuse jobs on one model that, with `more` bytes, are together too large for the device's memory."""
    needed = job_bytes(*jobs, device=device) + more
    free = device.free_bytes()
    on_gpu = free is not None
    if free is None:
        if needed < _memory.TRIVIAL:
            return
        free = _memory.available_bytes()
    if needed <= free:
        return
    job = jobs[0]
    savings: dict[int, str] = {}
    for label, smaller in _smaller_models(job.architecture).items():
        size = job_bytes(*(replace(each, architecture=smaller) for each in jobs), device=device) + more
        if size < 0.9 * needed:
            savings.setdefault(size, label)
    slots = f" and {job.architecture.slots:,} slots a node" if job.architecture.slots else ""
    advice = "; ".join(f"{label} would need {readable(size)}" for size, label in sorted(savings.items()))
    raise MemoryLimitError(
        f"{job.nodes:,} nodes, {job.arcs:,} arcs{slots} need about {readable(needed)} of "
        f"{'GPU ' if on_gpu else ''}memory, but {readable(free)} is free. "
        f"{advice or 'Use fewer labels, outputs or graphs'}"
    )
