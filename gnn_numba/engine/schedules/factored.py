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

import numpy as np

from gnn_numba.engine.architecture import NONLINEAR, mean_fan_out
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, Job, lanes, padded
from gnn_numba.engine.loops import Equation, FusedEquation, PaddedRows, adjacency_indices
from gnn_numba.engine.ordering import AdjacencyOf, sorted_arcs
from gnn_numba.engine.parameters import instruction
from gnn_numba.engine.schedules.base import Schedule, WorkDone
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.errors import option
from gnn_numba.graph import Graph
from gnn_numba.kernels import factored
from gnn_numba.kernels.cpu import factored as over_arcs
from gnn_numba.kernels.cpu import norms, penalty, reductions, steps
from gnn_numba.kernels.cpu.device import CpuDevice, writable
from gnn_numba.kernels.cpu.launches import MAX_CHUNKS
from gnn_numba.kernels.cpu.loops import NodeUpdate
from gnn_numba.kernels.cpu.rows import Adjacency, Terms
from gnn_numba.kernels.jit import inline, kernel
from gnn_numba.kernels.layout import Array, Plan
from gnn_numba.options import Options

KEPT_SLOPES = 2**28
"""Up to this many bytes, tanh′ is kept for each arc. Beyond, each step of BACKWARD computes it again."""
CACHED_SLOPES = 2**20
"""The same in the exponential form without arc labels. There it is quicker to compute than to fetch from beyond L2."""
EXPONENTIALS_FROM = 2**12
"""The arcs that it takes for the exponential form to repay its launches. `predictor.py` takes only smaller graphs."""


def may_use_exponentials(job: Job) -> bool:
    """Whether the exponential form of tanh would save time, and its rounding cannot delay a loop.

    tanh(p + q) = 1 − 2 / (1 + exp(2p) exp(2q)), so an arc takes a division, and the exponentials are taken once a node.
    """
    tol_is_near_rounding = 0 < job.options.tol < 512 * float(np.finfo(job.options.dtype).eps)
    return job.arcs >= max(EXPONENTIALS_FROM, 2 * job.nodes) and not tol_is_near_rounding


def keeps_slopes(job: Job) -> bool:
    """Whether `jacobian` stores tanh′ for each arc."""
    size = job.arcs * padded(job.options.hidden[0], job.options) * job.itemsize
    is_quick_to_compute = may_use_exponentials(job) and not job.labelled_arcs
    limit = min(KEPT_SLOPES, CACHED_SLOPES) if is_quick_to_compute else KEPT_SLOPES
    return job.training and size <= limit


class FactoredBuffers:
    """The terms of this module's equations, and the weights, in rows that are padded to whole vectors."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        options = job.options
        s, hi = options.state_dim, options.hidden[0]
        state_row, hidden_row = padded(s, options), padded(hi, options)
        self.P = zeros((job.nodes, hidden_row))
        self.Q = zeros((job.nodes, hidden_row))
        self.U = zeros((job.nodes, hidden_row))
        self.R = zeros((job.labelled_arcs, hidden_row))
        self.spare = zeros((job.nodes, hidden_row))
        self.slopes = zeros((job.arcs if keeps_slopes(job) else 0, hidden_row))
        """1 − T_a² at the fixed point."""
        self.W1_transposed = zeros((hi, state_row))
        self.W_x_transposed = zeros((s, hidden_row))
        self.W_x = zeros((hi, state_row))
        self.W1 = zeros((s, hidden_row))
        self.b1 = zeros((1, state_row))
        self.zero_row = zeros((1, max(state_row, hidden_row)))
        self.padded = PaddedRows(job, zeros)
        if job.training:
            self.V = zeros((job.nodes, hidden_row))
            """W1ᵀ z_n, which BACKWARD's neighbours read as FORWARD's read P."""
            # For the bounds of `kernels/cpu/norms.py`:
            self.powers = zeros((s, state_row)), zeros((s, state_row))
            self.factors = zeros((2, s, hi + 1))
            self.paths = zeros((state_row // lanes(options), (s + 1) // 2, hi, 2 * lanes(options)))


_LOOK_BACK = 16  # arcs


@inline
def _same_rows(table: Array, first: int, second: int) -> bool:
    k = 0
    while k < table.shape[1] and table[first, k] == table[second, k]:
        k += 1
    return k == table.shape[1]


@kernel
def _merge(first_out: Array, leaving: Array, target: Array, of_node: Array, of_arc: Array, count: Array) -> None:
    """Move each arc's `count` to an arc that leaves the same node shortly before it, and has the same labels."""
    for u in range(len(first_out) - 1):
        for k in range(first_out[u] + 1, first_out[u + 1]):
            a = leaving[k]
            for earlier in range(max(first_out[u], k - _LOOK_BACK), k):
                b = leaving[earlier]
                if count[b] and _same_rows(of_node, target[a], target[b]) and _same_rows(of_arc, a, b):
                    count[b] += 1
                    count[a] = 0
                    break


def _bits(labels: np.ndarray) -> np.ndarray:
    """Labels of either precision as rows of 32-bit words, which one kernel can compare."""
    return writable(labels).view(np.int32)


def _counts(graph: Graph, of_node: np.ndarray) -> np.ndarray:
    arcs = sorted_arcs(graph)
    count = np.ones(graph.num_arcs, np.uint8)
    _merge(arcs.first_out, arcs.leaving, writable(arcs.target), of_node, _bits(arcs.arc_labels), count)
    return count


def _under_a_sum(graph: Graph) -> np.ndarray:
    return _counts(graph, _bits(graph.node_labels))


def _under_a_mean(graph: Graph) -> np.ndarray:
    """A mean also divides the block by the target's in-degree."""
    return _counts(graph, np.column_stack([graph.in_degree, _bits(graph.node_labels)]))


def arc_multiplicity(bound: BoundGraph) -> np.ndarray:
    """For each arc, how many it stands for. That is 0 if another stands for it.

    An arc's block of A depends on its source, on its own label, and on its target's label. Where labels are categories,
    many of the arcs that leave a node agree in both, and the penalty takes one for all. Under dropout or with sparse
    labels, each arc stands for itself.
    """
    graph, options = bound.graph, bound.options
    if options.dropout or bound.job.nonzeros or not isinstance(graph.node_labels, np.ndarray):
        return np.ones(graph.num_arcs, np.uint8)
    return graph.derived(_under_a_mean if options.aggregation == "mean" else _under_a_sum)


_MARGIN = 1e-4
"""By this share a bound on a column's norm must clear μ, so that rounding cannot decide."""


class FactoredPenalty:
    """Launches the kernels of `kernels/cpu/norms.py` and `kernels/cpu/penalty.py`. Both come after `jacobian`."""

    def __init__(self, bound: BoundGraph, own: FactoredBuffers, z: FusedEquation) -> None:
        self.bound = bound
        self.own = own
        self.cpu = cast(CpuDevice, bound.device)
        self._traversal = z.traversal()
        self._leaving = self._arcs_leaving()
        ranking = np.arange(3 * bound.options.state_dim, dtype=np.int32).reshape(3, -1) % bound.options.state_dim
        self._columns = norms.Columns(own.factors, ranking, own.paths, np.zeros(2, bound.real))
        self._matrices = penalty.Matrices(own.W_x_transposed, own.W1, own.W1_transposed, own.zero_row)
        self._sums_of_powers = own.spare, own.V
        self._norm_work = np.zeros((MAX_CHUNKS, 8), np.int64)
        self._gradient_work = np.zeros((MAX_CHUNKS, 8), np.int64)

    def _arcs_leaving(self) -> norms.Leaving:
        bound, halo = self.bound, self.bound.halo
        mean = bound.options.aggregation == "mean"
        fan_out = (mean_fan_out(bound.graph) if mean else bound.graph.out_degree).astype(bound.real)
        if halo is not None:  # a bound on a part of a node's arcs rules nothing out
            fan_out[halo.border] = np.inf
            fan_out[halo.owned :] = np.inf
        adjacency = self._traversal.adjacency
        multiplicity = arc_multiplicity(bound)
        return norms.Leaving(adjacency, bound.by_source.segments, multiplicity, fan_out[adjacency.nodes])

    def measure_norms(self, outgoing: Terms, threshold: float) -> None:
        """Cheap bounds rule out most columns, and only the rest are computed exactly."""
        bound, own, columns = self.bound, self.own, self._columns
        self.cpu.call(norms.describe_columns, bound.parameters.weights, bound.networks.transition, columns)
        gain = self.cpu.call(norms.spectral_bound, own.W1, own.W1_transposed, own.powers, own.zero_row, columns)
        columns.limits[:] = threshold * (1 - _MARGIN), gain
        inputs = self._leaving, outgoing, self._sums_of_powers, columns
        bound.run(norms.column_norms, self._traversal.plan, *inputs, bound.buffers.norms, self._norm_work)

    def add_gradient(self, incoming: Terms, listed: Array, count: int, mu: float, slope: float) -> None:
        """`Schedule.add_penalty_gradient`. It overwrites the list."""
        bound, buffers = self.bound, self.bound.buffers
        multiplicity = self._leaving.multiplicity
        each_distinct_arc = self.cpu.plan(self.cpu.call(penalty.keep_distinct, listed, count, multiplicity))
        model = bound.g, bound.networks.transition, incoming, self._matrices
        data = buffers.x.value, buffers.norms, listed, multiplicity
        bound.run(penalty.gradient_by_columns, each_distinct_arc, *model, *data, mu, slope, self._gradient_work)

    def take_work_done(self) -> WorkDone:
        """The kernels' tallies since the last call."""
        tallies = {"column_norms": self._norm_work, "penalty_gradient": self._gradient_work}
        done = {name: tuple(tally.sum(0)[:3].tolist()) for name, tally in tallies.items()}
        for tally in tallies.values():
            tally.fill(0)
        return done


_EXPONENTIALS_BETWEEN = 2**-5, 30.0
"""The range of the largest |Q_n + R_a| in which the exponential form is accurate.

It gives T_a to an absolute error of about eps, which would drown smaller terms. Up to the upper limit, a P_u whose
exponential saturates also saturates T_a.
"""


def _project(equation: FusedEquation, value: Array) -> None:
    """Fill the `table`, which neighbours read, from the iterate: P = W_x x + U or, in BACKWARD, V = W1ᵀ z."""
    equation.bound.run(steps.project, equation.bound.each_node, equation.model, equation.update, value, equation.table)


class FactoredSchedule(Schedule):
    """The factored equations on the CPU, with fused steps. A is never formed."""

    name = "factored"
    kind = NONLINEAR
    backends = ("cpu",)
    buffers = FactoredBuffers
    by_ends = True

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
    def index_count(cls, job: Job) -> int:
        multiplicities = job.arcs // 4 if job.training else 0
        return adjacency_indices(job, with_arc_numbers=job.architecture.arc_label_dim > 0) + multiplicities

    def __init__(self, bound: BoundGraph) -> None:
        super().__init__(bound)
        self.cpu = cast(CpuDevice, bound.device)
        own = self.own
        self._set_form(exponential=False)
        self._in_degree = bound.graph.in_degree.astype(bound.real)
        self.x = self._equation(
            steps.Layers(own.W1_transposed, own.W_x_transposed, own.U, own.zero_row),
            NodeUpdate(own.b1, self._in_degree, bound.g.scale, False),
        )
        if bound.job.training:
            self.z = self._equation(
                steps.Layers(own.W_x, own.W1, own.zero_row, own.zero_row),
                NodeUpdate(own.padded.in_place_of(bound.buffers.b), bound.g.scale[:0], bound.g.scale, True),
            )
            self._penalty = FactoredPenalty(bound, own, self.z)

    def _equation(self, layers: steps.Layers, update: NodeUpdate) -> FusedEquation:
        """The equation of FORWARD or, if `update.backward`, of BACKWARD. Both run `factored_loop`."""
        bound, own = self.bound, self.own
        backward = update.backward
        return FusedEquation(
            bound,
            loop=steps.factored_loop,
            model=(self._outgoing if backward else self._incoming, layers),
            update=update,
            constant=bound.buffers.b if backward else None,
            table=own.V if backward else own.P,
            spare_table=own.spare,
            fill_table=_project,
            padded=own.padded,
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
        traversal = (self.z if outgoing else self.x).traversal()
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
        for equation in (self.x, self.z) if bound.job.training else (self.x,):
            _, layers = equation.model
            equation.model = self._outgoing if equation.backward else self._incoming, layers

    def equation(self, backward: bool) -> Equation:
        return self.z if backward else self.x

    @instruction
    def jacobian(self) -> None:
        """P at the fixed point, any kept slopes, and Σ T_a² and Σ T_a⁴ by source, which bound the column norms."""
        bound, own = self.bound, self.own
        _project(self.x, bound.buffers.x.value)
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
        _project(self.z, z)
        bound.run(over_arcs.source_sums, *self._over_arcs(outgoing=True), outgoing, sums)
        bound.run(factored.source_gradient, bound.each_node, g, net, x, sums, deltas.by_source)
        if len(own.R):
            bound.run(over_arcs.arc_gradient, bound.each_arc, g, net, incoming, own.V, deltas.by_arc)
        bound.run(over_arcs.target_sums, *self._over_arcs(outgoing=False), incoming, sums, own.V)
        bound.run(factored.target_gradient, bound.each_node, g, net, self._in_degree, z, sums, own.V, deltas.by_target)

    def take_work_done(self) -> WorkDone:
        done = {"label_setup": (int(self.exponential),), "transition": self.x.take_visits()}
        if self.bound.job.training:
            done["adjoint"] = self.z.take_visits()
            done |= self._penalty.take_work_done()
        return done
