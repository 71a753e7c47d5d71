"""The three models with the arithmetic of Table 5.2, in which A is stored. The kernels are in `kernels/table.py`."""

from typing import ClassVar

from gnn_numba.engine.architecture import LINEAR, NONLINEAR, POSITIONAL
from gnn_numba.engine.bound_graph import Allocate, Job
from gnn_numba.engine.parameters import instruction
from gnn_numba.engine.schedules.base import Schedule
from gnn_numba.engine.stepwise import Stage
from gnn_numba.kernels import table
from gnn_numba.kernels.layout import Array, Plan


class TableBuffers:
    """An s×s block of A for each arc, and a row for each arc's result, which a segment sum then adds up by node."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        s = job.options.state_dim
        is_linear = job.architecture.kind is LINEAR
        self.per_arc = zeros((job.arcs, s))
        if job.training or is_linear:
            tiles = -(-job.arcs // tile)
            self.A = zeros((tiles, s * s, tile))
        if is_linear:
            self.rho = zeros((job.nodes, s))


class TableSchedule(Schedule):
    """The instructions of BACKWARD, which are the same for the networks h and f."""

    buffers: ClassVar[type] = TableBuffers

    @property
    def _each_run(self) -> Plan:
        """The network h runs once for each arc, and f once for each node."""
        return self.bound.each_node if self.kind is POSITIONAL else self.bound.each_arc

    @instruction
    def jacobian(self) -> None:
        bound = self.bound
        bound.run(table.jacobian, self._each_run, bound.g, self.net, bound.buffers.x.value, self.own.A)

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        bound, own = self.bound, self.own
        for stage in stages:
            bound.run(table.adjoint, stage.each_arc, bound.g, own.A, z, stage.arcs, own.per_arc)
            self._add_up_arcs(stage, z_next, bound.buffers.b)

    def measure_norms(self, threshold: float) -> None:
        """c_uj = Σ_{a leaving u} Σ_i |A_a[i, j]|"""
        bound, own = self.bound, self.own
        bound.run(table.column_norms, bound.each_arc, own.A, own.per_arc)
        bound.add_up(bound.by_source, own.per_arc, bound.buffers.norms)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound = self.bound
        x, z = bound.buffers.x.value, bound.buffers.z.value
        bound.run(table.transition_weight_gradient, self._each_run, bound.g, self.net, x, z, bound.deltas.transition)

    def _add_up_arcs(self, stage: Stage, out: Array, start: Array = None) -> None:
        """out[n] = start[n] + the sum of `per_arc` over n's arcs, for the nodes of a stage."""
        bound, per_arc = self.bound, self.own.per_arc
        if not len(stage.nodes):
            bound.add_up(stage.by_node, per_arc, out, start)
            return
        if start is not None:
            bound.run(table.move_rows, stage.each_node, stage.rows, start, stage.nodes, False)
        bound.add_up(stage.by_node, per_arc, stage.rows, None if start is None else stage.rows)
        bound.run(table.move_rows, stage.each_node, stage.rows, out, stage.nodes, True)


class NonlinearSchedule(TableSchedule):
    """x_n = Σ_{u→n} h([x_u, l_n, l_u, l_a]), with the whole network h on each arc."""

    kind = NONLINEAR

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = F(x, l)"""
        bound = self.bound
        for stage in stages:
            bound.run(table.transition, stage.each_arc, bound.g, self.net, x, stage.arcs, self.own.per_arc)
            self._add_up_arcs(stage, x_next)


class PositionalSchedule(TableSchedule):
    """x_n = f([l_n, slot_1 … slot_M]), with a slot [x_u, l_u, l_a] for each arc into n. f reads the empty slots too."""

    kind = POSITIONAL

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = F(x, l)"""
        bound = self.bound
        for stage in stages:
            is_one_colour = len(stage.nodes) > 0
            out = stage.rows if is_one_colour else x_next
            bound.run(table.transition, stage.each_node, bound.g, self.net, x, stage.nodes, out)
            if is_one_colour:
                bound.run(table.move_rows, stage.each_node, out, x_next, stage.nodes, True)


class LinearSchedule(TableSchedule):
    """x = A x + ρ, where A and ρ depend only on the labels."""

    kind = LINEAR

    def setup(self) -> None:
        self.linear_setup()

    @instruction
    def linear_setup(self) -> None:
        self._build()

    def _build(self) -> None:
        """A_a = μ / (s outdegree(u)) φ([l_n, l_u, l_a]) for each arc, and ρ(l_n) for each node."""
        bound = self.bound
        bound.run(table.linear_setup, bound.each_arc, bound.g, self.net, self.own.A)
        bound.run(table.forcing, bound.each_node, bound.g, bound.networks.forcing, self.own.rho)

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = A x + ρ"""
        bound, own = self.bound, self.own
        for stage in stages:
            bound.run(table.linear_transition, stage.each_arc, bound.g, own.A, x, stage.arcs, own.per_arc)
            self._add_up_arcs(stage, x_next, own.rho)

    def jacobian(self) -> None:
        """Nothing is left to do: `linear_setup` has built A."""

    @instruction
    def transition_weight_gradient(self) -> None:
        """d = z ∂F/∂w, through φ and through ρ."""
        bound, deltas = self.bound, self.bound.deltas
        x, z = bound.buffers.x.value, bound.buffers.z.value
        bound.run(table.linear_weight_gradient, bound.each_arc, bound.g, self.net, self.own.A, x, z, deltas.transition)
        bound.run(table.forcing_weight_gradient, bound.each_node, bound.g, bound.networks.forcing, z, deltas.forcing)
