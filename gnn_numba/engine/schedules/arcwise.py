"""The equations of `factored.py` for a GPU. See `kernels/arcwise.py` for the steps, and `kernels/factored.py`."""

from typing import TYPE_CHECKING, cast

from gnn_numba.engine.architecture import NONLINEAR
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, Job
from gnn_numba.engine.loops import Equation
from gnn_numba.engine.parameters import instruction
from gnn_numba.engine.schedules.base import Schedule
from gnn_numba.engine.schedules.factored import FactoredSchedule
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.engine.stepwise import QueuedEquation, Stage, Step
from gnn_numba.errors import option
from gnn_numba.kernels import arcwise, factored, segments
from gnn_numba.kernels.layout import Array, Kernel, Plan
from gnn_numba.kernels.stopping import FIGURES, Gauge
from gnn_numba.options import Options

if TYPE_CHECKING:
    from gnn_numba.kernels.cuda.device import CudaDevice


class ArcwiseBuffers:
    """The terms of the factored equations, with a row for each node or for each arc."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        hi = job.options.hidden[0]
        self.U = zeros((job.nodes, hi))
        self.Q = zeros((job.nodes, hi))
        self.R = zeros((job.labelled_arcs, hi))
        self.P = zeros((job.nodes, hi))
        self.spare = zeros((job.nodes, hi))
        """Within a loop, it takes turns with P or V."""
        self.run_sums = zeros((job.arcs // segments.RUN, hi))
        self.V = zeros((job.nodes if job.training else 0, hi))
        """W1ᵀ z_n"""
        if job.training:
            self.sums = zeros((job.nodes, hi))
            """Σ (1 − T_a²) V_n over the arcs into each node."""
            self.per_arc = zeros((job.arcs, job.options.state_dim))


class ArcwiseStep:
    """The step of x or, if `backward`, of z. Nodes read their neighbours' rows in a table, which is P or V.

    Steps alternate between two turns. A turn is the terms to read, and the table to fill for the next step.
    """

    def __init__(self, bound: BoundGraph, own: ArcwiseBuffers, in_degree: Array, backward: bool) -> None:
        g, arcs = bound.g, bound.sorted_arcs
        self.bound = bound
        self.own = own
        self.backward = backward
        self._net = bound.networks.transition
        if backward:
            self._sum_runs, self._kernel, self._given = arcwise.runs_of_deltas, arcwise.adjoint_step, bound.buffers.b
            targets = bound.device.array(arcs.target[arcs.leaving])
            self.terms = arcwise.ArcTerms(bound.by_source.segments, targets, targets, own.P, own.Q, own.R, own.V)
            self._turns = (self.terms, own.spare), (self.terms._replace(V=own.spare), own.V)
        else:
            self._sum_runs, self._kernel = arcwise.runs_of_activations, arcwise.transition_step
            self._given = in_degree, own.U
            self.terms = arcwise.ArcTerms(bound.by_target.segments, g.source, g.target, own.Q, own.P, own.R, own.V)
            self._turns = (self.terms, own.spare), (self.terms._replace(far=own.spare), own.P)
        listed = segments.list_runs(arcs.first_out if backward else arcs.first_in)
        self._runs = segments.Runs(bound.device.array(listed), own.run_sums)
        self._each_run = bound.device.plan(len(listed))
        self._each_node = _plan(bound, bound.job.nodes)
        self._nothing_next = arcwise.Next(bound.nothing, Gauge(bound.nothing, bound.real(0), bound.real(0)))

    def project(self, value: Array) -> None:
        """Fill the first table from an iterate."""
        bound, own = self.bound, self.own
        if self.backward:
            bound.run(factored.project_back, self._each_node, bound.g, self._net, value, own.V)
        else:
            bound.run(factored.project, self._each_node, self._net, value, own.U, own.P)

    def launch(self, old: Array, new: Array, number: int = 0, gauge: Gauge | None = None) -> None:
        """Take step `number` of a sequence. With a gauge, it is measured and fills the table of the next."""
        bound = self.bound
        if number == 0:
            self.project(old)
        terms, next_table = self._turns[number % 2]
        then = self._nothing_next if gauge is None else arcwise.Next(next_table, gauge)
        bound.run(self._sum_runs, self._each_run, terms, self._runs)
        bound.run(self._kernel, self._each_node, bound.g, self._net, terms, self._runs, old, new, then, self._given)

    def add_up(self, sum_runs: Kernel, sums: Kernel, out: Array) -> None:
        """Sum a term over this step's arcs, by that term's two kernels."""
        self.bound.run(sum_runs, self._each_run, self.terms, self._runs)
        self.bound.run(sums, self._each_node, self.terms, self._runs, out)


def _plan(bound: BoundGraph, rows: int) -> Plan:
    """A plan for kernels whose panels hold a state or the hidden units, and which read only h's weights."""
    options = bound.options
    panel_rows = max(options.state_dim, options.hidden[0], FIGURES)
    weights = bound.job.architecture.last_layer("transition").stop
    return cast("CudaDevice", bound.device).plan(rows, panel_rows, weights)


class ArcwiseEquation(QueuedEquation):
    """An equation whose queued steps measure themselves."""

    def __init__(self, alone: Step, step: ArcwiseStep) -> None:
        super().__init__(step.bound, step.backward, alone)
        self._fused_step = step

    def queue_step(self, number: int, gauge: Gauge, in_order: bool) -> None:
        self._fused_step.launch(self.value, self.spare, number, gauge)
        self.advance()


class ArcwiseSchedule(Schedule):
    """The factored schedule on a GPU. T is computed again wherever it is needed, and A is never formed."""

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

    @classmethod
    def index_count(cls, job: Job) -> int:
        return job.arcs if job.training else 0  # the targets of the arcs that leave each node

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self._in_degree = bound.device.array(bound.graph.in_degree.astype(bound.real))
        self._forward = ArcwiseStep(bound, self.own, self._in_degree, backward=False)
        if bound.job.training:
            self._backward = ArcwiseStep(bound, self.own, self._in_degree, backward=True)
        self._each_arc = _plan(bound, bound.job.arcs)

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
        """P at the fixed point, which is all that it takes to apply A."""
        self._forward.project(self.bound.buffers.x.value)

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        self._backward.launch(z, z_next)

    def measure_norms(self, threshold: float) -> None:
        bound, own = self.bound, self.own
        bound.run(arcwise.arc_norms, self._each_arc, bound.g, self.net, self._forward.terms, own.per_arc)
        bound.add_up(bound.by_source, own.per_arc, bound.buffers.norms)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound, own = self.bound, self.own
        g, net = bound.g, self.net
        deltas = bound.deltas
        x, z = bound.buffers.x.value, bound.buffers.z.value
        self._backward.project(z)
        self._backward.add_up(arcwise.runs_of_deltas, arcwise.sums_of_deltas, own.spare)
        bound.run(factored.source_gradient, bound.each_node, g, net, x, own.spare, deltas.by_source)
        self._forward.add_up(arcwise.runs_of_activations, arcwise.sums_of_activations, own.spare)
        self._forward.add_up(arcwise.runs_of_deltas, arcwise.sums_of_deltas, own.sums)
        by_target = self._in_degree, z, own.spare, own.sums
        bound.run(factored.target_gradient, bound.each_node, g, net, *by_target, deltas.by_target)
        if len(own.R):
            bound.run(arcwise.arc_label_gradient, bound.each_arc, g, net, self._forward.terms, deltas.by_arc)
