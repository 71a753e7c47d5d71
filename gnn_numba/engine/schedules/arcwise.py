"""The equations of `factored.py` for a GPU: a thread for each arc, then segment sums. See `kernels/factored.py`."""

from gnn_numba.engine.buffers import Allocate, BoundGraph, DeltaRows
from gnn_numba.engine.instructions import instruction
from gnn_numba.engine.job import Job
from gnn_numba.engine.kinds import NONLINEAR
from gnn_numba.engine.label_gradient import LabelGradient
from gnn_numba.engine.loops import Equation, Stage, StepwiseEquation
from gnn_numba.engine.schedules.base import Schedule
from gnn_numba.engine.schedules.factored import FactoredSchedule, deltas_by_ends
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.kernels import factored
from gnn_numba.kernels.layout import Array
from gnn_numba.options import Options
from gnn_numba.spelling import option


class ArcwiseBuffers:
    """The terms of the factored equations, with a row for each node or for each arc."""

    def __init__(self, job: Job, zeros: Allocate) -> None:
        hi = job.options.hidden[0]
        self.U = zeros((job.nodes, hi))
        self.Q = zeros((job.nodes, hi))
        self.R = zeros((job.labelled_arcs, hi))
        self.P = zeros((job.nodes, hi))
        """In BACKWARD it holds V = W1ᵀ z."""
        self.T = zeros((job.arcs, hi))
        self.sums = zeros((job.nodes, hi))
        if job.training:
            self.D = zeros((job.arcs, hi))
            """(1 − T_a²) V_n, the gradient at h's hidden layer."""
            self.per_arc = zeros((job.arcs, job.options.state_dim))


class ArcwiseSchedule(Schedule):
    """The factored schedule on a GPU. T is stored for each arc, and A is never formed."""

    name = "factored"
    kind = NONLINEAR
    backends = ("cuda",)

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        if goes_by_colour(options):
            return f"{option('solver', options.solver)} under {option('backend', options.backend)}"
        return FactoredSchedule.obstacle(options)

    @classmethod
    def pays(cls, job: Job) -> bool:
        return FactoredSchedule.pays(job)

    @classmethod
    def allocate(cls, job: Job, tile: int, zeros: Allocate) -> ArcwiseBuffers:
        return ArcwiseBuffers(job, zeros)

    @classmethod
    def delta_rows(cls, job: Job) -> DeltaRows:
        return deltas_by_ends(job)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self.own = self.allocate(bound.job, bound.device.tile, bound.zeros)
        self._in_degree = bound.device.array(bound.graph.in_degree.astype(bound.real))

    def setup(self) -> None:
        self.label_setup()

    @instruction
    def label_setup(self) -> None:
        """U, Q and R, which stay the same for an epoch."""
        bound, own = self.bound, self.own
        bound.run(factored.label_setup, bound.each_node, bound.g, self.net, own.U, own.Q)
        if len(own.R):
            bound.run(factored.arc_label_setup, bound.each_arc, bound.g, self.net, own.R)

    def _activate(self, x: Array) -> None:
        """T_a = tanh(P_u + Q_n + R_a)"""
        bound, own = self.bound, self.own
        bound.run(factored.project, bound.each_node, self.net, x, own.U, own.P)
        bound.run(factored.activations, bound.each_arc, bound.g, own.P, own.Q, own.R, own.T)

    def _pull_back(self, z: Array) -> None:
        """D_a = (1 − T_a²) V_n, and its sums by source."""
        bound, own = self.bound, self.own
        bound.run(factored.project_back, bound.each_node, bound.g, self.net, z, own.P)
        bound.run(factored.arc_deltas, bound.each_arc, bound.g, own.T, own.P, own.D)
        bound.add_up(bound.by_source, own.D, own.sums)

    def equation(self, backward: bool) -> Equation:
        return StepwiseEquation(self.bound, backward, self.adjoint if backward else self.transition)

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = F(x, l)"""
        bound, own = self.bound, self.own
        self._activate(x)
        bound.add_up(bound.by_target, own.T, own.sums)
        bound.run(factored.states, bound.each_node, bound.g, self.net, self._in_degree, own.sums, x_next)

    @instruction
    def jacobian(self) -> None:
        """T at the fixed point, which is all that it takes to apply A."""
        self._activate(self.bound.buffers.x.value)

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        bound = self.bound
        self._pull_back(z)
        bound.run(factored.adjoints, bound.each_node, self.net, self.own.sums, bound.buffers.b, z_next)

    def measure_norms(self, threshold: float) -> None:
        bound, own = self.bound, self.own
        bound.run(factored.arc_norms, bound.each_arc, bound.g, self.net, own.T, own.per_arc)
        bound.add_up(bound.by_source, own.per_arc, bound.buffers.norms)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound, own = self.bound, self.own
        g, net = bound.g, self.net
        deltas = bound.deltas
        x, z = bound.buffers.x.value, bound.buffers.z.value
        self._pull_back(z)
        bound.run(factored.source_gradient, bound.each_node, g, net, x, own.sums, deltas.by_source)
        bound.add_up(bound.by_target, own.T, own.sums)
        bound.add_up(bound.by_target, own.D, own.P)
        by_target = self._in_degree, z, own.sums, own.P
        bound.run(factored.target_gradient, bound.each_node, g, net, *by_target, deltas.by_target)
        if len(own.R):
            bound.run(factored.arc_label_gradient, bound.each_arc, g, net, own.D, deltas.by_arc)

    def add_label_terms(self, gradient: LabelGradient) -> None:
        gradient.add_from_ends()
