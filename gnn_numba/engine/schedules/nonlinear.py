"""The nonlinear model as Table 5.2 has it: x_n = Σ_{u→n} h([x_u, l_n, l_u, l_a]). See `kernels/table.py`."""

from gnn_numba.engine.architecture import NONLINEAR
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, DeltaRows
from gnn_numba.engine.instructions import instruction
from gnn_numba.engine.job import Job
from gnn_numba.engine.labels import LabelGradient
from gnn_numba.engine.loops import Equation, Stage, stepwise
from gnn_numba.engine.schedules.base import Schedule, StoredJacobian, measure_block_norms
from gnn_numba.kernels import table
from gnn_numba.kernels.layout import Array


class NonlinearSchedule(Schedule):
    """The whole network h runs on each arc, and A is stored."""

    kind = NONLINEAR

    @classmethod
    def allocate(cls, job: Job, tile: int, zeros: Allocate) -> StoredJacobian:
        return StoredJacobian(job, tile, zeros)

    @classmethod
    def delta_rows(cls, job: Job) -> DeltaRows:
        return DeltaRows(output=job.nodes, transition=job.arcs)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self.own = self.allocate(bound.job, bound.device.tile, bound.zeros)

    def equation(self, backward: bool) -> Equation:
        return stepwise(self.bound, backward, self.adjoint if backward else self.transition)

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = F(x, l)"""
        bound = self.bound
        for stage in stages:
            bound.run(table.transition, stage.each_arc, bound.g, self.net, x, stage.arcs, self.own.per_arc)
            self.own.add_up_arcs(bound, stage, x_next)

    @instruction
    def jacobian(self) -> None:
        bound = self.bound
        bound.run(table.jacobian, bound.each_arc, bound.g, self.net, bound.buffers.x.value, self.own.A)

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        self.own.adjoint(self.bound, z, z_next, stages)

    def measure_norms(self, threshold: float) -> None:
        measure_block_norms(self.bound, self.own.A, self.own.per_arc)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound = self.bound
        x, z = bound.buffers.x.value, bound.buffers.z.value
        bound.run(table.transition_weight_gradient, bound.each_arc, bound.g, self.net, x, z, bound.deltas.transition)

    def add_label_terms(self, gradient: LabelGradient) -> None:
        gradient.add_from_arcs(column=self.bound.options.state_dim)
