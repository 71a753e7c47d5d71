"""The nonlinear model's schedule for an h without a hidden layer or a tanh. See `kernels/cpu/affine.py`."""

from gnn_numba.engine.architecture import NONLINEAR, mean_fan_out
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, Job
from gnn_numba.engine.parameters import instruction
from gnn_numba.engine.schedules.base import Schedule
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.engine.stepwise import Stage
from gnn_numba.errors import option
from gnn_numba.kernels import factored
from gnn_numba.kernels.cpu import affine
from gnn_numba.kernels.layout import Array
from gnn_numba.options import Options


class AffineBuffers:
    """h's terms for a source (U, and P = W_x x + U), for an arc (R), and all that is constant at a target (C)."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        s = job.options.state_dim
        self.U = zeros((job.nodes, s))
        self.P = zeros((job.nodes, s))
        self.R = zeros((job.labelled_arcs, s))
        self.C = zeros((job.nodes, s))


class AffineSchedule(Schedule):
    """Every arc has the same block W_x, so a step applies it once a node, and the arcs only add."""

    name = "affine"
    kind = NONLINEAR
    backends = ("cpu",)
    buffers = AffineBuffers
    by_ends = True

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        if options.hidden:
            return option("hidden", options.hidden)
        if options.state_activation == "tanh":
            return option("state_activation", "tanh")
        return option("solver", options.solver) if goes_by_colour(options) else None

    @classmethod
    def pays(cls, job: Job) -> bool:
        return job.arcs >= job.nodes

    @classmethod
    def index_count(cls, job: Job) -> int:
        return 3 * job.nodes + (job.arcs if job.training else 0)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        graph, arcs = bound.graph, bound.sorted_arcs
        self._mean = bound.options.aggregation == "mean"
        self._in_degree = graph.in_degree.astype(bound.real)
        self._over_sources = bound.segment_sum(arcs.first_in, arcs.source, bound.g.scale)
        if bound.job.training:
            self._fan_out = (mean_fan_out(graph) if self._mean else graph.out_degree).astype(bound.real)
            self._over_targets = bound.segment_sum(arcs.first_out, arcs.target[arcs.leaving])

    def setup(self) -> None:
        self.label_setup()

    @instruction
    def label_setup(self) -> None:
        """U, R and C, which stay the same for an epoch."""
        bound, own = self.bound, self.own
        bound.run(factored.label_setup, bound.each_node, bound.g, self.net, own.U, own.C)
        bound.run(affine.scale_rows, bound.each_node, own.C, own.C, self._in_degree)
        if len(own.R):
            bound.run(factored.arc_label_setup, bound.each_arc, bound.g, self.net, own.R)
            bound.add_up(bound.by_target, own.R, own.C, own.C)

    @instruction
    def transition(self, x: Array, x_next: Array, stages: list[Stage]) -> None:
        """x_next = F(x, l)"""
        bound, own = self.bound, self.own
        bound.run(factored.project, bound.each_node, self.net, x, own.U, own.P)
        bound.add_up(self._over_sources, own.P, x_next, own.C)

    @instruction
    def jacobian(self) -> None:
        """Nothing is left to do: A's one block is among the weights."""

    @instruction
    def adjoint(self, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        bound, V = self.bound, self.own.P
        bound.run(factored.project_back, bound.each_node, bound.g, self.net, z, V)
        bound.add_up(self._over_targets, V, z_next, bound.buffers.b)

    def measure_norms(self, threshold: float) -> None:
        bound = self.bound
        bound.run(affine.column_norms, bound.each_node, self.net, self._fan_out, bound.buffers.norms)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound = self.bound
        g, net = bound.g, self.net
        deltas = bound.deltas
        x, z = bound.buffers.x.value, bound.buffers.z.value
        sums = self.own.P
        if self._mean:
            bound.run(affine.scale_rows, bound.each_node, bound.buffers.z.spare, z, g.scale)
            z = bound.buffers.z.spare
        bound.add_up(self._over_targets, z, sums)
        bound.run(factored.source_gradient, bound.each_node, g, net, x, sums, deltas.by_source)
        bound.run(affine.scale_rows, bound.each_node, sums, z, self._in_degree)
        bound.run(affine.target_gradient, bound.each_node, g, net, sums, deltas.by_target)
        if len(self.own.R):
            bound.run(affine.arc_gradient, bound.each_arc, g, net, z, deltas.by_arc)
