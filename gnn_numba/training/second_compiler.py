"""A first fit compiles on two cores: while it compiles FORWARD, another process puts BACKWARD in the disk cache.

The fit never waits for that process. Whatever it does not find in the cache, it compiles itself.
"""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from subprocess import DEVNULL, Popen

import numpy as np

from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.bound_model import bind
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.schedules import schedule_for
from gnn_numba.graph import Graph
from gnn_numba.kernels import progress
from gnn_numba.kernels.cpu import factored, steps
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.frames import FRAME_WORDS
from gnn_numba.kernels.cpu.launches import start_threads
from gnn_numba.kernels.layout import Kernel, Plan, Work
from gnn_numba.options import Options
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot

_CHEAP_AFTER_THE_LOOP = steps.project, factored.source_sums
"""These consist of routines that the fit compiles for its loops anyway."""
_PROGRAM = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as it; it.main(*sys.argv[2:])"


@contextlib.contextmanager
def on_a_cold_cache(job: Job) -> Iterator[None]:
    """Start the process when a kernel first has to compile within the block, and end it with the block."""
    processes: list[Popen] = []

    def start() -> None:
        has_a_spare_core = job.options.backend == "cpu" and start_threads() > 1
        if processes or not has_a_spare_core or not _is_python(sys.executable):
            return
        options = asdict(job.options) | {"schedule": schedule_for(job).name}
        arguments = json.dumps(list(map(str, sys.path))), json.dumps(options), str(job.architecture.arc_label_dim)
        command = [sys.executable, "-P", "-c", _PROGRAM, *arguments]
        with contextlib.suppress(OSError):
            processes.append(Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL))

    try:
        with progress.heard_by(start):
            yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _is_python(executable: str | None) -> bool:
    """Where Python is embedded or frozen, the executable is another program, which must not be started again."""
    return os.path.basename(executable or "").lower().startswith("python")


class _Recorder(CpuDevice):
    """A device that notes its launches instead of making them."""

    def __init__(self, dtype: str) -> None:
        super().__init__(dtype)
        self.launches: list[tuple[Kernel, tuple]] = []

    def call(self, kernel: Kernel, *args: object) -> int:
        self.launches.append((kernel, args))
        return 1

    def run(self, kernel: Kernel, plan: Plan, work: Work, *args: object) -> None:
        self.call(kernel, np.empty(FRAME_WORDS, np.int64), plan.bounds, work, *args)


def backward_launches(options: Options, arc_label_dim: int) -> list[tuple[Kernel, tuple]]:
    """The kernels of an epoch that follow the loss, without z's loop, and arguments of the right types for each."""
    graph = Graph([[0], [0]], np.zeros(1), np.zeros((1, arc_label_dim)))
    problem = Problem.unsupervised(Snapshot(options), graph)
    device = _Recorder(options.dtype)
    model = bind(Parameters(problem.architecture, problem.weights(), device), graph)
    model.G.output_state_gradient()
    model.G.output_weight_gradient()
    if model.is_penalised:
        model.F.jacobian()
        model.penalty.column_norms()
        model.penalty.penalty_gradient()
    model.F.transition_weight_gradient()
    model.parameters.collect()
    return device.launches


def main(options: str, arc_label_dim: str) -> None:
    """Compile those kernels from the last to the first, so as to meet the fit on its way."""
    for kernel, args in reversed(backward_launches(Options(**json.loads(options)), int(arc_label_dim))):
        if kernel not in _CHEAP_AFTER_THE_LOOP:
            kernel(*args)
