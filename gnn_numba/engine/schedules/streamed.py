"""The linear model's faster schedule. See `streamed_step` in `kernels/cpu/steps.py`."""

from gnn_numba.engine.bound_graph import Allocate, BoundGraph, Job, padded
from gnn_numba.engine.loops import Equation, FusedEquation, PaddedRows, adjacency_indices
from gnn_numba.engine.ordering import AdjacencyOf
from gnn_numba.engine.schedules.base import WorkDone
from gnn_numba.engine.schedules.table import LinearSchedule
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.errors import option
from gnn_numba.kernels.cpu import steps
from gnn_numba.kernels.cpu.loops import NodeUpdate
from gnn_numba.kernels.layout import Array
from gnn_numba.options import Options


class StreamedBuffers:
    """A block by block, in the order of each loop, and the padded rows that a step reads of its neighbours."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        s = job.options.state_dim
        blocks = job.arcs + 2 * steps.WIDEST, s * s, 1  # a step reads a little past the last block
        rows = job.nodes, padded(s, job.options)
        self.A = zeros(blocks)
        self.rho = zeros((job.nodes, s))
        self.table = zeros(rows)
        self.spare_table = zeros(rows)
        self.padded = PaddedRows(job, zeros)
        if job.training:
            self.A_by_source = zeros(blocks)


def _copy_into_table(equation: FusedEquation, value: Array) -> None:
    """In the linear model, neighbours read a node's value itself."""
    equation.copy_rows(equation.table, value)


class StreamedSchedule(LinearSchedule):
    """Fused steps that read each block once, in order, and write nothing for its arc."""

    name = "streamed"
    backends = ("cpu",)
    buffers = StreamedBuffers

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        """With larger blocks, the table schedule too does little but wait for memory."""
        return f"{option('state_dim')} above {steps.WIDEST}" if options.state_dim > steps.WIDEST else None

    @classmethod
    def index_count(cls, job: Job) -> int:
        return adjacency_indices(job, with_arc_numbers=True)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self.x = self._equation(self.own.A, self.own.rho, backward=False)
        if bound.job.training:
            self.z = self._equation(self.own.A_by_source, bound.buffers.b, backward=True)

    def _equation(self, A: Array, constant: Array, backward: bool) -> FusedEquation:
        bound, own = self.bound, self.own
        no_factors = bound.g.scale[:0]
        return FusedEquation(
            bound,
            loop=steps.streamed_loop,
            model=(A, bound.options.state_dim),
            update=NodeUpdate(own.padded.in_place_of(constant), no_factors, no_factors, backward),
            constant=constant,
            table=own.table,
            spare_table=own.spare_table,
            fill_table=_copy_into_table,
            padded=own.padded,
            order=AdjacencyOf(backward, goes_by_colour(bound.options), with_arc_numbers=True),
        )

    def _build(self) -> None:
        """In training, also copy A into the order in which BACKWARD reads it."""
        super()._build()
        bound, own = self.bound, self.own
        if bound.job.training:
            outgoing = self.z.traversal().adjacency
            bound.run(steps.follow_blocks, bound.each_arc, outgoing, own.A, own.A_by_source)

    def equation(self, backward: bool) -> Equation:
        return self.z if backward else self.x

    def measure_norms(self, threshold: float) -> None:
        """Only a diagnosis asks for the norms, so their room is made here."""
        self.own.per_arc = self.bound.device.zeros((self.bound.job.arcs, self.bound.options.state_dim))
        super().measure_norms(threshold)

    def take_work_done(self) -> WorkDone:
        done = {"transition": self.x.take_visits()}
        if self.bound.job.training:
            done["adjoint"] = self.z.take_visits()
        return done
