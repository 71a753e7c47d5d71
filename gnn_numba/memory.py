"""How much memory a job takes, and the refusal of one that cannot fit."""

import contextlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from gnn_numba.errors import MemoryLimitError
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.schedules import Job, schedule_for

_TRIVIAL = 2**24  # bytes that are not worth asking the system about


def job_bytes(job: Job, device: Any = CpuDevice) -> int:
    """What a run allocates beyond the `Graph` itself: buffers, sorted arcs, targets and weights."""
    architecture, options = job.architecture, job.architecture.options
    itemsize, weights = np.dtype(options.dtype).itemsize, architecture.weight_count()
    floats = sum(map(math.prod, schedule_for(job).buffers(job, device.tile).values()))
    floats += job.nodes * (architecture.node_label_dim + architecture.outputs + 2)
    floats += job.arcs * architecture.arc_label_dim + 8 * weights
    # Sources, targets, the order by source and the offenders' list; the factored schedule adds both ends by source.
    indices = job.arcs * (3 + job.training * (1 + 2 * job.factored)) + 5 * job.nodes
    return (
        itemsize * floats + 4 * indices + device.work_bytes(weights, job.panel_rows, max(job.nodes, job.arcs), itemsize)
    )


def available_bytes() -> int:
    """Free memory, within the limits of the container and of `ulimit -v`."""
    limits, used = [psutil.virtual_memory().available], psutil.Process().memory_info()
    groups = ["/"]
    with contextlib.suppress(OSError):
        groups += [line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for group in {parent for name in groups for parent in (Path(name), *Path(name).parents)}:
        for file in (f"/sys/fs/cgroup{group}/memory.max", f"/sys/fs/cgroup/memory{group}/memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(Path(file).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit - used.vms)
    return max(0, min(limits))


def readable(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def check_room(size: int, what: str, hint: str = "") -> None:
    """Refuse one allocation that cannot fit."""
    if size > _TRIVIAL and size > (free := available_bytes()):
        raise MemoryLimitError(f"{what} need about {readable(size)} of memory, but {readable(free)} is free.{hint}")


def _alternatives(job: Job) -> dict[str, dict[str, Any]]:
    options = job.architecture.options
    halved = tuple(max(1, size // 2) for size in options.hidden)
    return {
        "schedule='auto'": {"schedule": "auto"},
        "kind='nonlinear'": {"kind": "nonlinear", "schedule": "auto"},
        f"state_dim={max(1, options.state_dim // 2)}": {"state_dim": max(1, options.state_dim // 2)},
        f"hidden={halved}": {"hidden": halved},
        "dtype='float32'": {"dtype": "float32"},
    }


def check_fits(jobs: list[Job], device: Any = None) -> None:
    """Refuse jobs on one model that are together too large for the host's memory, or for the given GPU's."""
    job, kind = jobs[0], device or CpuDevice
    needed = sum(job_bytes(each, kind) for each in jobs)
    if needed < _TRIVIAL and device is None:
        return
    free = device.free_bytes() if device else available_bytes()
    if needed <= free:
        return
    architecture = job.architecture
    smaller: dict[int, str] = {}
    for label, change in _alternatives(job).items():
        options = replace(architecture.options, **change)
        other = replace(architecture, options=options, slots=architecture.slots * (options.kind == "positional"))
        if (size := sum(job_bytes(replace(each, architecture=other), kind) for each in jobs)) < 0.9 * needed:
            smaller.setdefault(size, label)
    slots = f" and {architecture.slots:,} slots a node" if architecture.slots else ""
    advice = "; ".join(f"{label} would need {readable(size)}" for size, label in sorted(smaller.items()))
    raise MemoryLimitError(
        f"{job.nodes:,} nodes, {job.arcs:,} arcs{slots} need about {readable(needed)} of "
        f"{'GPU ' if device else ''}memory, but {readable(free)} is free. "
        f"{advice or 'Use fewer labels, outputs or graphs'}"
    )
