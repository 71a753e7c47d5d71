"""A schedule is the set of instructions that `epoch.py` calls, bound to a graph and to its buffers."""

from typing import Any

from gnn_numba.options import Options
from gnn_numba.schedules.base import Job, Schedule
from gnn_numba.schedules.factored import FactoredSchedule
from gnn_numba.schedules.table import LinearSchedule, TableSchedule

__all__ = ["Job", "Schedule", "open_device", "schedule_for"]


def schedule_for(job: Job) -> type[Schedule]:
    if job.architecture.options.kind == "linear":
        return LinearSchedule
    return FactoredSchedule if job.factored else TableSchedule


def open_device(options: Options) -> Any:
    if options.backend == "cuda":
        from gnn_numba.kernels.cuda import open_cuda

        return open_cuda(options.dtype)
    from gnn_numba.kernels.cpu.device import CpuDevice

    return CpuDevice(options.dtype)
