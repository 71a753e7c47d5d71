"""The default schedule of the nonlinear model, for an h with one hidden layer and a linear last layer.

h's first layer is linear in each end of an arc, and its last layer commutes with the sum over the arcs. So both are
applied once a node, and only the tanh is left on each arc:

    P_u = W_x x_u + U_u         U_u, Q_n and R_a are the first layer's terms for l_u, l_n and l_a
    T_a = tanh(P_u + Q_n + R_a)
    x_n = W1 Σ_{a→n} T_a + indegree(n) b1

W_x is the columns of the first layer's matrix that multiply x_u, and W1 and b1 are the last layer.

The transition kernel is `factored_step` in `kernels/cpu/steps.py`, and `kernels/factored.py` has the other equations.
"""

import math
from typing import SupportsInt, cast

from gnn_numba.engine.buffers import Allocate, BoundGraph, DeltaRows
from gnn_numba.engine.fused_step import FusedStep, adjacency_indices
from gnn_numba.engine.instructions import instruction
from gnn_numba.engine.job import Job
from gnn_numba.engine.kinds import NONLINEAR
from gnn_numba.engine.label_gradient import LabelGradient
from gnn_numba.engine.loops import Equation, FusedEquation
from gnn_numba.engine.ordering import AdjacencyOf
from gnn_numba.engine.schedules.base import Schedule, WorkDone
from gnn_numba.engine.schedules.factored_buffers import FactoredBuffers, may_use_exponentials
from gnn_numba.engine.schedules.factored_penalty import FactoredPenalty
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.kernels import factored
from gnn_numba.kernels.cpu import factored as over_arcs
from gnn_numba.kernels.cpu import reductions, steps
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.loops import NodeUpdate
from gnn_numba.kernels.cpu.rows import Adjacency, Terms
from gnn_numba.kernels.layout import Array, Plan
from gnn_numba.options import Options
from gnn_numba.spelling import option

_EXPONENTIALS_BETWEEN = 2**-5, 30.0
"""The range of the largest |Q_n + R_a| in which the exponential form is accurate.

It gives T_a to an absolute error of about eps, which would drown smaller terms. Up to the upper limit, a P_u whose
exponential saturates also saturates T_a.
"""


def deltas_by_ends(job: Job) -> DeltaRows:
    """The deltas of a schedule that applies h's first layer to each end of the arcs apart."""
    return DeltaRows(output=job.nodes, by_target=job.nodes, by_source=job.nodes, by_arc=job.labelled_arcs)


def _project(step: FusedStep, value: Array) -> None:
    """Fill the step's `table`, which neighbours read, from the iterate: P = W_x x + U or, in BACKWARD, V = W1ᵀ z."""
    step.bound.run(steps.project, step.bound.each_node, step.model, step.update, value, step.table)


class FactoredSchedule(Schedule):
    """The factored equations on the CPU, with fused steps. A is never formed."""

    name = "factored"
    kind = NONLINEAR
    backends = ("cpu",)

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        if len(options.hidden) != 1:
            return f"{option('hidden', options.hidden)} (it needs exactly one hidden layer)"
        return option("state_activation", "tanh") if options.state_activation == "tanh" else None

    @classmethod
    def pays(cls, job: Job) -> bool:
        """It works on every node, so it loses where there are very few arcs."""
        return job.arcs * (24 + job.options.state_dim) >= 24 * job.nodes

    @classmethod
    def allocate(cls, job: Job, tile: int, zeros: Allocate) -> FactoredBuffers:
        return FactoredBuffers(job, zeros)

    @classmethod
    def index_count(cls, job: Job) -> int:
        multiplicities = job.arcs // 4 if job.training else 0
        return adjacency_indices(job, with_arc_numbers=job.architecture.arc_label_dim > 0) + multiplicities

    @classmethod
    def delta_rows(cls, job: Job) -> DeltaRows:
        return deltas_by_ends(job)

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self.cpu = cast(CpuDevice, bound.device)
        self.own = own = self.allocate(bound.job, bound.device.tile, bound.zeros)
        self._set_form(exponential=False)
        self._in_degree = bound.graph.in_degree.astype(bound.real)
        self.forward_step = self._step(
            steps.Layers(own.W1_transposed, own.W_x_transposed, own.U, own.zero_row),
            NodeUpdate(own.b1, self._in_degree, bound.g.scale, False),
        )
        if bound.job.training:
            self.backward_step = self._step(
                steps.Layers(own.W_x, own.W1, own.zero_row, own.zero_row),
                NodeUpdate(own.padded.in_place_of(bound.buffers.b), bound.g.scale[:0], bound.g.scale, True),
            )
            self._penalty = FactoredPenalty(bound, own, self.backward_step)

    def _step(self, layers: steps.Layers, update: NodeUpdate) -> FusedStep:
        """The fused step of FORWARD or, if `update.backward`, of BACKWARD. Both run `factored_loop`."""
        bound, own = self.bound, self.own
        backward = update.backward
        return FusedStep(
            bound,
            loop=steps.factored_loop,
            model=(self._outgoing if backward else self._incoming, layers),
            update=update,
            constant=bound.buffers.b if backward else None,
            table=own.V if backward else own.P,
            spare_table=own.spare,
            fill_table=_project,
            rows=own.padded,
            order=AdjacencyOf(backward, goes_by_colour(bound.options), bound.job.architecture.arc_label_dim > 0),
        )

    def _set_form(self, exponential: bool) -> None:
        """Set what sums over arcs read, given whether P, Q and R hold exp(2 × their terms) in this epoch."""
        own = self.own
        self.exponential = exponential
        self._incoming = Terms(own.Q, own.P, own.R, own.slopes, own.P, exponential)
        if self.bound.job.training:
            self._outgoing = Terms(own.P, own.Q, own.R, own.slopes, own.V, exponential)
            self._outgoing_with_scales = self._outgoing._replace(extra=self.bound.g.scale.reshape(-1, 1))

    def _over_arcs(self, outgoing: bool) -> tuple[Plan, Adjacency]:
        """The plan and the adjacency list of a sum over the arcs into each node, or over those that leave it."""
        traversal = (self.backward_step if outgoing else self.forward_step).traversal()
        return traversal.plan, traversal.adjacency

    def setup(self) -> None:
        self.label_setup()

    @instruction
    def label_setup(self) -> None:
        """U, Q and R, and the padded copies of the weights. They stay the same for an epoch."""
        bound, own = self.bound, self.own
        self._copy_weights()
        bound.run(factored.label_setup, bound.each_node, bound.g, self.net, own.U, own.Q)
        if len(own.R):
            bound.run(factored.arc_label_setup, bound.each_arc, bound.g, self.net, own.R)
        self._choose_form()
        if self.exponential:
            hi = bound.options.hidden[0]
            bound.run(over_arcs.exponentiate, bound.each_node, own.Q, hi)
            if len(own.R):
                bound.run(over_arcs.exponentiate, bound.each_arc, own.R, hi)

    def _copy_weights(self) -> None:
        own, parameters = self.own, self.bound.parameters
        s, hi = self.bound.options.state_dim, self.bound.options.hidden[0]
        W_x = parameters.architecture.part(parameters.weights, "transition.W0")[:, :s]
        W1 = parameters.architecture.part(parameters.weights, "transition.W1")
        own.W_x[:, :s] = W_x
        own.W_x_transposed[:, :hi] = W_x.T
        own.W1[:, :hi] = W1
        own.W1_transposed[:, :s] = W1.T
        own.b1[0, :s] = parameters.architecture.part(parameters.weights, "transition.b1")

    def _choose_form(self) -> None:
        """Decide from the sizes of Q and R whether this epoch uses the exponential form."""
        bound, own = self.bound, self.own
        size = math.inf
        if may_use_exponentials(bound.job):
            size = sum(self.cpu.call(reductions.magnitude, terms) for terms in (own.Q, own.R) if len(terms))
        if bound.halo is not None:  # processes that exchange P must agree on its form
            (size,) = bound.parameters.comm.max(size)
        lowest, highest = _EXPONENTIALS_BETWEEN
        exponential = lowest <= size <= highest
        if exponential == self.exponential:
            return
        self._set_form(exponential)
        for step in (self.forward_step, self.backward_step) if bound.job.training else (self.forward_step,):
            _, layers = step.model
            step.model = self._outgoing if step.backward else self._incoming, layers

    def equation(self, backward: bool) -> Equation:
        return FusedEquation(self.backward_step if backward else self.forward_step)

    @instruction
    def jacobian(self) -> None:
        """P at the fixed point, any kept slopes, and Σ T_a² and Σ T_a⁴ by source, which bound the column norms."""
        bound, own = self.bound, self.own
        _project(self.forward_step, bound.buffers.x.value)
        bound.run(over_arcs.squares, *self._over_arcs(outgoing=True), self._outgoing_with_scales, own.spare, own.V)

    def measure_norms(self, threshold: float) -> None:
        self._penalty.measure_norms(self._outgoing_with_scales, threshold)

    def add_penalty_gradient(self, listed: Array, count: SupportsInt, mu: float, slope: float) -> None:
        self._penalty.add_gradient(self._incoming, listed, int(count), mu, slope)

    @instruction
    def transition_weight_gradient(self) -> None:
        bound, own = self.bound, self.own
        g, net = bound.g, self.net
        deltas = bound.deltas
        x, z = bound.buffers.x.value, bound.buffers.z.value
        incoming, outgoing = self._incoming, self._outgoing
        sums = own.spare
        _project(self.backward_step, z)
        bound.run(over_arcs.source_sums, *self._over_arcs(outgoing=True), outgoing, sums)
        bound.run(factored.source_gradient, bound.each_node, g, net, x, sums, deltas.by_source)
        if len(own.R):
            bound.run(over_arcs.arc_gradient, bound.each_arc, g, net, incoming, own.V, deltas.by_arc)
        bound.run(over_arcs.target_sums, *self._over_arcs(outgoing=False), incoming, sums, own.V)
        bound.run(factored.target_gradient, bound.each_node, g, net, self._in_degree, z, sums, own.V, deltas.by_target)

    def add_label_terms(self, gradient: LabelGradient) -> None:
        gradient.add_from_ends()

    def take_work_done(self) -> WorkDone:
        done = {"label_setup": (int(self.exponential),), "transition": self.forward_step.take_visits()}
        if self.bound.job.training:
            done["adjoint"] = self.backward_step.take_visits()
            done |= self._penalty.take_work_done()
        return done
