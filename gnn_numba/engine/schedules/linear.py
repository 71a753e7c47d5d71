"""The linear model: x = A x + ρ, where A and ρ depend only on the labels. Its two schedules lay A out differently."""

from gnn_numba.engine.architecture import LINEAR
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, DeltaRows
from gnn_numba.engine.fused_loop import FusedEquation, FusedStep, PaddedRows, adjacency_indices
from gnn_numba.engine.instructions import instruction
from gnn_numba.engine.job import Job, padded
from gnn_numba.engine.labels import LabelGradient
from gnn_numba.engine.loops import Equation, Stage, stepwise
from gnn_numba.engine.ordering import AdjacencyOf
from gnn_numba.engine.schedules.base import Schedule, StoredJacobian, WorkDone, measure_block_norms
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.errors import option
from gnn_numba.kernels import table
from gnn_numba.kernels.cpu import steps
from gnn_numba.kernels.cpu.loops import NodeUpdate
from gnn_numba.kernels.layout import Array
from gnn_numba.options import Options


def _build(bound: BoundGraph, A: Array, rho: Array) -> None:
    """A_a = μ / (s outdegree(u)) φ([l_n, l_u, l_a]) for each arc, and ρ(l_n) for each node."""
    bound.run(table.linear_setup, bound.each_arc, bound.g, bound.networks.transition, A)
    bound.run(table.forcing, bound.each_node, bound.g, bound.networks.forcing, rho)


def _add_weight_gradient(bound: BoundGraph, A: Array) -> None:
    """d = z ∂F/∂w, through φ and through ρ."""
    g, networks = bound.g, bound.networks
    deltas = bound.deltas
    x, z = bound.buffers.x.value, bound.buffers.z.value
    bound.run(table.linear_weight_gradient, bound.each_arc, g, networks.transition, A, x, z, deltas.transition)
    bound.run(table.forcing_weight_gradient, bound.each_node, g, networks.forcing, z, deltas.forcing)


def _add_label_terms(bound: BoundGraph, gradient: LabelGradient) -> None:
    """z ∂F/∂l, through φ and through ρ."""
    assert bound.networks.forcing is not None
    gradient.add_from_arcs(column=0)
    gradient.add(bound.networks.forcing, 0, bound.deltas.forcing, gradient.of_nodes)


class LinearBuffers(StoredJacobian):
    """A, and ρ(l_n) for each node."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        super().__init__(job, tile, zeros)
        self.rho = zeros((job.nodes, job.options.state_dim))


class LinearSchedule(Schedule):
    """The table schedule: a step multiplies each arc's block, and then adds up the arcs of each node."""

    kind = LINEAR

    @classmethod
    def allocate(cls, job: Job, tile: int, zeros: Allocate) -> LinearBuffers:
        return LinearBuffers(job, tile, zeros)

    @classmethod
    def delta_rows(cls, job: Job) -> DeltaRows:
        return DeltaRows(output=job.nodes, transition=job.arcs, forcing=job.nodes)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self.own = self.allocate(bound.job, bound.device.tile, bound.zeros)

    def setup(self) -> None:
        self.linear_setup()

    @instruction
    def linear_setup(self) -> None:
        """Build A and ρ."""
        _build(self.bound, self.own.A, self.own.rho)

    def equation(self, backward: bool) -> Equation:
        return stepwise(self.bound, backward, self.adjoint if backward else self.transition)

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = A x + ρ"""
        bound, own = self.bound, self.own
        for stage in stages:
            bound.run(table.linear_transition, stage.each_arc, bound.g, own.A, x, stage.arcs, own.per_arc)
            own.add_up_arcs(bound, stage, x_next, own.rho)

    def jacobian(self) -> None:
        """Nothing is left to do: `linear_setup` has built A."""

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        self.own.adjoint(self.bound, z, z_next, stages)

    def measure_norms(self, threshold: float) -> None:
        measure_block_norms(self.bound, self.own.A, self.own.per_arc)

    @instruction
    def transition_weight_gradient(self) -> None:
        _add_weight_gradient(self.bound, self.own.A)

    def add_label_terms(self, gradient: LabelGradient) -> None:
        _add_label_terms(self.bound, gradient)


class StreamedBuffers:
    """A block by block, in the order of each loop, and the padded rows that a step reads of its neighbours."""

    def __init__(self, job: Job, zeros: Allocate) -> None:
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


def _copy_into_table(step: FusedStep, value: Array) -> None:
    """In the linear model, neighbours read a node's value itself."""
    step.copy_rows(step.table, value)


class StreamedSchedule(Schedule):
    """Fused steps that read each block once, in order, and write nothing for its arc. See `kernels/cpu/steps.py`."""

    name = "streamed"
    kind = LINEAR
    backends = ("cpu",)

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        """With larger blocks, the table schedule too does little but wait for memory."""
        return f"{option('state_dim')} above {steps.WIDEST}" if options.state_dim > steps.WIDEST else None

    @classmethod
    def allocate(cls, job: Job, tile: int, zeros: Allocate) -> StreamedBuffers:
        return StreamedBuffers(job, zeros)

    @classmethod
    def index_count(cls, job: Job) -> int:
        return adjacency_indices(job, with_arc_numbers=True)

    @classmethod
    def delta_rows(cls, job: Job) -> DeltaRows:
        return LinearSchedule.delta_rows(job)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self.own = self.allocate(bound.job, bound.device.tile, bound.zeros)
        self.forward_step = self._step(self.own.A, self.own.rho, backward=False)
        if bound.job.training:
            self.backward_step = self._step(self.own.A_by_source, bound.buffers.b, backward=True)

    def _step(self, A: Array, constant: Array, backward: bool) -> FusedStep:
        bound, own = self.bound, self.own
        no_factors = bound.g.scale[:0]
        return FusedStep(
            bound,
            loop=steps.streamed_loop,
            model=(A, bound.options.state_dim),
            update=NodeUpdate(own.padded.in_place_of(constant), no_factors, no_factors, backward),
            constant=constant,
            table=own.table,
            spare_table=own.spare_table,
            fill_table=_copy_into_table,
            rows=own.padded,
            order=AdjacencyOf(backward, goes_by_colour(bound.options), with_arc_numbers=True),
        )

    def setup(self) -> None:
        self.linear_setup()

    @instruction
    def linear_setup(self) -> None:
        """Build A and ρ, and in training copy A into the order in which BACKWARD reads it."""
        bound, own = self.bound, self.own
        _build(bound, own.A, own.rho)
        if bound.job.training:
            outgoing = self.backward_step.traversal().adjacency
            bound.run(steps.follow_blocks, bound.each_arc, outgoing, own.A, own.A_by_source)

    def equation(self, backward: bool) -> Equation:
        return FusedEquation(self.backward_step if backward else self.forward_step)

    def jacobian(self) -> None:
        """Nothing is left to do: `linear_setup` has built A."""

    def measure_norms(self, threshold: float) -> None:
        """Only a diagnosis asks for the norms, so there is no buffer for them."""
        per_arc = self.bound.device.zeros((self.bound.job.arcs, self.bound.options.state_dim))
        measure_block_norms(self.bound, self.own.A, per_arc)

    @instruction
    def transition_weight_gradient(self) -> None:
        _add_weight_gradient(self.bound, self.own.A)

    def add_label_terms(self, gradient: LabelGradient) -> None:
        _add_label_terms(self.bound, gradient)

    def take_work_done(self) -> WorkDone:
        done = {"transition": self.forward_step.take_visits()}
        if self.bound.job.training:
            done["adjoint"] = self.backward_step.take_visits()
        return done
