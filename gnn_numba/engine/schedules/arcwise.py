"""The equations of `factored.py` for a GPU. See `kernels/arcwise.py` for the steps, and `kernels/factored.py`."""

from gnn_numba.engine.architecture import NONLINEAR
from gnn_numba.engine.bound_graph import Allocate, BoundGraph
from gnn_numba.engine.instructions import instruction
from gnn_numba.engine.job import Job
from gnn_numba.engine.loops import Equation, QueuedEquation, Stage, Step
from gnn_numba.engine.schedules.base import Schedule
from gnn_numba.engine.schedules.factored import FactoredSchedule
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.errors import option
from gnn_numba.kernels import arcwise, factored, segments
from gnn_numba.kernels.layout import Array
from gnn_numba.kernels.stopping import Gauge
from gnn_numba.options import Options


class ArcwiseBuffers:
    """The terms of the factored equations, with a row for each node or for each arc."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        hi = job.options.hidden[0]
        self.U = zeros((job.nodes, hi))
        self.Q = zeros((job.nodes, hi))
        self.R = zeros((job.labelled_arcs, hi))
        self.P = zeros((job.nodes, hi))
        """In BACKWARD it holds V = W1ᵀ z."""
        self.T = zeros((job.arcs, hi))
        self.sums = zeros((job.nodes, hi))
        """Within a loop, it takes turns with P."""
        self.run_sums = zeros((job.arcs // segments.RUN, hi))
        if job.training:
            self.D = zeros((job.arcs, hi))
            """(1 − T_a²) V_n, the gradient at h's hidden layer."""
            self.per_arc = zeros((job.arcs, job.options.state_dim))


class ArcwiseStep:
    """The step of x or, if `backward`, of z. Nodes read their neighbours' rows in a table, which is P or V."""

    def __init__(self, bound: BoundGraph, own: ArcwiseBuffers, in_degree: Array, backward: bool) -> None:
        g, arcs = bound.g, bound.sorted_arcs
        self.bound = bound
        self.own = own
        self.backward = backward
        self._net = bound.networks.transition
        if backward:
            self._sum_runs, self._kernel, self._given = arcwise.runs_of_deltas, arcwise.adjoint_step, bound.buffers.b
            terms = arcwise.ArcTerms(bound.by_source.segments, g.target, own.P, own.T, own.R)
        else:
            self._sum_runs, self._kernel = arcwise.runs_of_activations, arcwise.transition_step
            self._given = in_degree, own.U
            terms = arcwise.ArcTerms(bound.by_target.segments, g.source, own.P, own.Q, own.R)
        self._terms = terms, terms._replace(table=own.sums)
        listed = segments.list_runs(arcs.first_out if backward else arcs.first_in)
        self._runs = segments.Runs(bound.device.array(listed), own.run_sums)
        self._each_run = bound.device.plan(len(listed))
        panel_rows = max(bound.options.state_dim, own.P.shape[1], arcwise.PANEL_ROWS_AT_LEAST)
        self._each_node = bound.device.plan(bound.job.nodes, panel_rows)
        self._nothing_next = arcwise.Next(bound.nothing, Gauge(bound.nothing, bound.real(0), bound.real(0)))

    def project(self, value: Array) -> None:
        """Fill the first table from an iterate."""
        bound, own = self.bound, self.own
        if self.backward:
            bound.run(factored.project_back, self._each_node, bound.g, self._net, value, own.P)
        else:
            bound.run(factored.project, self._each_node, self._net, value, own.U, own.P)

    def launch(self, old: Array, new: Array, number: int = 0, gauge: Gauge | None = None) -> None:
        """Take step `number` of a sequence. With a gauge, it is measured and fills the table of the next."""
        bound = self.bound
        if number == 0:
            self.project(old)
        terms, next_terms = self._terms[number % 2], self._terms[1 - number % 2]
        then = self._nothing_next if gauge is None else arcwise.Next(next_terms.table, gauge)
        bound.run(self._sum_runs, self._each_run, terms, self._runs)
        bound.run(self._kernel, self._each_node, bound.g, self._net, terms, self._runs, old, new, then, self._given)


class ArcwiseEquation(QueuedEquation):
    """An equation whose queued steps measure themselves."""

    def __init__(self, alone: Step, step: ArcwiseStep) -> None:
        super().__init__(step.bound, step.backward, alone)
        self._fused_step = step

    def queue_step(self, number: int, gauge: Gauge, in_order: bool) -> None:
        self._fused_step.launch(self.value, self.spare, number, gauge)
        self.advance()


class ArcwiseSchedule(Schedule):
    """The factored schedule on a GPU. T is stored for each arc, and A is never formed."""

    name = "factored"
    kind = NONLINEAR
    backends = ("cuda",)
    buffers = ArcwiseBuffers
    by_ends = True

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        if goes_by_colour(options):
            return f"{option('solver', options.solver)} under {option('backend', options.backend)}"
        return FactoredSchedule.obstacle(options)

    @classmethod
    def pays(cls, job: Job) -> bool:
        return FactoredSchedule.pays(job)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self._in_degree = bound.device.array(bound.graph.in_degree.astype(bound.real))
        self._forward = ArcwiseStep(bound, self.own, self._in_degree, backward=False)
        if bound.job.training:
            self._backward = ArcwiseStep(bound, self.own, self._in_degree, backward=True)
        self._each_arc = bound.device.plan(bound.job.arcs, max(bound.options.state_dim, self.own.P.shape[1]) + 1)

    def setup(self) -> None:
        self.label_setup()

    @instruction
    def label_setup(self) -> None:
        """U, Q and R, which stay the same for an epoch."""
        bound, own = self.bound, self.own
        bound.run(factored.label_setup, bound.each_node, bound.g, self.net, own.U, own.Q)
        if len(own.R):
            bound.run(factored.arc_label_setup, bound.each_arc, bound.g, self.net, own.R)

    def equation(self, backward: bool) -> Equation:
        alone = self.adjoint if backward else self.transition
        return ArcwiseEquation(alone, self._backward if backward else self._forward)

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = F(x, l)"""
        self._forward.launch(x, x_next)

    @instruction
    def jacobian(self) -> None:
        """T_a = tanh(P_u + Q_n + R_a) at the fixed point, which is all that it takes to apply A."""
        bound, own = self.bound, self.own
        self._forward.project(bound.buffers.x.value)
        bound.run(factored.activations, self._each_arc, bound.g, own.P, own.Q, own.R, own.T)

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        self._backward.launch(z, z_next)

    def measure_norms(self, threshold: float) -> None:
        bound, own = self.bound, self.own
        bound.run(factored.arc_norms, self._each_arc, bound.g, self.net, own.T, own.per_arc)
        bound.add_up(bound.by_source, own.per_arc, bound.buffers.norms)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound, own = self.bound, self.own
        g, net = bound.g, self.net
        deltas = bound.deltas
        x, z = bound.buffers.x.value, bound.buffers.z.value
        self._backward.project(z)
        bound.run(factored.arc_deltas, self._each_arc, g, own.T, own.P, own.D)
        bound.add_up(bound.by_source, own.D, own.sums)
        bound.run(factored.source_gradient, bound.each_node, g, net, x, own.sums, deltas.by_source)
        bound.add_up(bound.by_target, own.T, own.sums)
        bound.add_up(bound.by_target, own.D, own.P)
        by_target = self._in_degree, z, own.sums, own.P
        bound.run(factored.target_gradient, bound.each_node, g, net, *by_target, deltas.by_target)
        if len(own.R):
            bound.run(factored.arc_label_gradient, bound.each_arc, g, net, own.D, deltas.by_arc)
