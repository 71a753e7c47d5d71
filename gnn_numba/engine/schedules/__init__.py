"""A schedule is a set of kernels for the transition function of one kind of model.

`table.py` does the arithmetic of Table 5.2 for each kind. The other schedules reach the same result faster:

    nonlinear     `factored.py` (the default), `arcwise.py` (the same on a GPU) and `affine.py`
    linear        `streamed.py`
    positional    `packed.py`
"""

from dataclasses import replace

from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.schedules.affine import AffineSchedule
from gnn_numba.engine.schedules.arcwise import ArcwiseSchedule
from gnn_numba.engine.schedules.base import Schedule
from gnn_numba.engine.schedules.factored import FactoredSchedule
from gnn_numba.engine.schedules.packed import PackedSchedule
from gnn_numba.engine.schedules.streamed import StreamedSchedule
from gnn_numba.engine.schedules.table import LinearSchedule, NonlinearSchedule, PositionalSchedule
from gnn_numba.errors import InputError, option
from gnn_numba.options import Options

SCHEDULES: tuple[type[Schedule], ...] = (
    FactoredSchedule,
    ArcwiseSchedule,
    AffineSchedule,
    NonlinearSchedule,
    PackedSchedule,
    PositionalSchedule,
    StreamedSchedule,
    LinearSchedule,
)
"""In the order in which `schedule="auto"` tries them."""


def candidates(options: Options) -> list[type[Schedule]]:
    """The schedules that can run these options. Having none is an error, which names what stands in the way."""
    named = [each for each in SCHEDULES if each.kind.name == options.kind and options.schedule in ("auto", each.name)]
    on_backend = [each for each in named if options.backend in each.backends]
    able = [each for each in on_backend if each.obstacle(options) is None]
    if able:
        return able
    if on_backend:
        obstacle = on_backend[0].obstacle(options)
    else:
        obstacle = option("backend", options.backend) if named else option("kind", options.kind)
    raise InputError(
        f"{option('schedule', options.schedule)} does not apply to {obstacle}; use {option('schedule', 'auto')} or "
        "'table'"
    )


def schedule_for(job: Job) -> type[Schedule]:
    """The first candidate that pays on a job of this size, or else the last."""
    able = candidates(job.options)
    if job.whole:  # processes that share a graph exchange their schedule's rows, so they must all choose alike
        job = replace(job, nodes=job.whole[0], arcs=job.whole[1])
    return next((each for each in able if each.pays(job)), able[-1])
