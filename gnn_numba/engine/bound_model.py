"""A model on one graph: the parts that `epoch.py` puts to work. G and the penalty are the same under every schedule."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import SupportsInt

import numpy as np

from gnn_numba.engine.bound_graph import Allocate, BoundGraph, Job, SegmentSum
from gnn_numba.engine.labels import LabelGradient
from gnn_numba.engine.loops import Equation, Tape
from gnn_numba.engine.ordering import counting_argsort
from gnn_numba.engine.parameters import Metered, Parameters, instruction
from gnn_numba.engine.protocols import Loss
from gnn_numba.engine.schedules import Schedule, schedule_for
from gnn_numba.engine.solvers import Plain, Solver
from gnn_numba.engine.stopping import RESULT, FixedSteps, Stopping
from gnn_numba.graph import Graph, offsets
from gnn_numba.kernels import objective
from gnn_numba.kernels import penalty as kernels
from gnn_numba.kernels.layout import Array, Kernel


class OutputNetwork(Metered):
    """o_n = g([x_n, l_n]), then any readout over each graph's nodes, then any output activation."""

    def __init__(self, bound: BoundGraph) -> None:
        self.bound = bound
        self.parameters = bound.parameters
        self.net = bound.networks.output
        self.readout = bound.options.readout
        self.outputs: Array = bound.buffers.pooled if self.readout else bound.buffers.o
        """The model's outputs: a row for each node or, under a readout, for each graph."""
        if self.readout:
            self._members, self._sizes = _read_nodes(bound)
            scale = 1 / self._sizes if self.readout == "mean" else ()
            self._pool = bound.segment_sum(offsets(self._sizes), self._members, scale)

    @cached_property
    def _unpool(self) -> SegmentSum:
        """The transpose of the sum from nodes to graphs, which carries a gradient back."""
        graph_index = self.bound.graph.graph_index
        is_read = np.zeros(len(graph_index), bool)
        is_read[self._members] = True
        scale = 1 / self._sizes[graph_index] if self.readout == "mean" else ()
        return self.bound.segment_sum(offsets(is_read), graph_index[is_read], scale)

    @instruction
    def output(self) -> None:
        """o = G(x, l)"""
        bound, buffers = self.bound, self.bound.buffers
        bound.run(objective.output, bound.each_node, bound.g, self.net, buffers.x.value, buffers.o)
        if self.readout:
            bound.add_up(self._pool, buffers.o, self.outputs)
        self._run_on_activation(objective.activate)

    @instruction
    def loss_gradient(self, loss: Loss) -> None:
        """∂e/∂o, and e itself"""
        buffers = self.bound.buffers
        slope = buffers.de_dpooled if self.readout else buffers.de_do
        loss.differentiate(self.outputs, slope)
        self._run_on_activation(objective.through_activation, slope)
        if self.readout:
            self.bound.add_up(self._unpool, slope, buffers.de_do)

    @instruction
    def output_state_gradient(self) -> None:
        """b = ∂e/∂o ∂G/∂x"""
        bound, buffers = self.bound, self.bound.buffers
        inputs = bound.g, self.net, buffers.x.value, buffers.de_do
        bound.run(objective.output_state_gradient, bound.each_node, *inputs, buffers.b)

    @instruction
    def output_weight_gradient(self) -> None:
        """c = ∂e/∂o ∂G/∂w"""
        bound, buffers = self.bound, self.bound.buffers
        inputs = bound.g, self.net, buffers.x.value, buffers.de_do
        bound.run(objective.output_weight_gradient, bound.each_node, *inputs, bound.deltas.output)

    def _run_on_activation(self, kernel: Kernel, *more: Array) -> None:
        """Launch a kernel of the output activation, if there is one. It follows the readout, to bound a sum too."""
        activation = self.bound.options.output_activation
        if activation != "linear":
            each_output = self.bound.device.plan(len(self.outputs))
            self.bound.run(kernel, each_output, activation == "sigmoid", self.outputs, *more)


def _read_nodes(bound: BoundGraph) -> tuple[np.ndarray, np.ndarray]:
    """The nodes whose outputs the readout takes, graph by graph, and how many each graph has."""
    graph_index = bound.graph.graph_index
    sizes = np.bincount(graph_index)
    members = counting_argsort(graph_index, offsets(sizes))
    if bound.options.readout == "first":
        return members[offsets(sizes)[:-1]], np.ones_like(sizes)
    return members, sizes


class Penalty(Metered):
    """p = Σ max(0, c_uj − μ)², where c_uj is the norm of a column of A.

    It finds the offending nodes, which have a column above μ, and is differentiated on their arcs.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.bound = bound = schedule.bound
        self.parameters = bound.parameters
        self.is_offending = bound.device.zeros((bound.job.nodes,), np.bool_)
        self._arc_list = bound.device.zeros((bound.job.arcs,), np.int32)
        self._mu = bound.real(bound.options.mu)
        self._slope = bound.real(2 * bound.options.penalty_weight)
        self._listed: SupportsInt = 0
        self.offending_nonzeros = 0
        """The set entries of the sparse labels at the ends of those arcs. It is counted only under a meter."""

    @property
    def offending_arcs(self) -> int:
        """The number of arcs that leave an offending node, in the latest epoch. The closed forms need it."""
        return int(self._listed)

    def norms_above(self, threshold: float) -> Array:
        """c_uj for each node u and column j. One that is at most `threshold` may be given as 0, as is a ghost's."""
        norms, halo = self.bound.buffers.norms, self.bound.halo
        self.schedule.measure_norms(threshold)
        if halo is not None:
            halo.gather(norms, norms, "column_norms")
        return norms

    @instruction
    def column_norms(self) -> None:
        """c_uj, and from it p and t_R"""
        bound, halo = self.bound, self.bound.halo
        norms = self.norms_above(bound.options.mu)
        bound.run(kernels.penalty, bound.each_node, norms, self._mu, self.is_offending)
        if halo is not None:  # the owners have counted the ghosts, but their arcs here take part in the gradient
            halo.spread(norms, "column_norms")
            self.is_offending[halo.owned :] = (norms[halo.owned :] > self._mu).any(1)

    @instruction
    def penalty_gradient(self) -> None:
        """β ∂p/∂w"""
        bound = self.bound
        self._listed = bound.device.list_arcs(self.is_offending, bound.by_source.segments, self._arc_list)
        if self.parameters.meter is not None and bound.job.nonzeros:
            self.offending_nonzeros = self._count_nonzeros()
        if self._listed != 0:
            self.schedule.add_penalty_gradient(self._arc_list, self._listed, self._mu, self._slope)

    def _count_nonzeros(self) -> int:
        g, arcs = self.bound.g, self._arc_list[: self.offending_arcs]
        counts = np.diff(g.sparse.indptr)
        return int(counts[g.source[arcs]].sum() + counts[g.target[arcs]].sum())


_FLOOR = 1 / 8
"""A node below this share of a typical size is held only to the precision of a node of that share."""


class BoundModel(Metered):
    """Some parameters, bound to one graph.

    Attributes:
        bound: the graph on the device, and the buffers.
        F: the schedule, which has the instructions of the transition function.
        G: the output network.
        x, z: the equations x = F(x, l) and z = z A + b.
        penalty: the contraction penalty. Like z, it exists only in training.
        tape: the states of each step, which only an unrolled model keeps, and only in training.
        solver_type: the class of x's solver, and of z's unless that is truncated. `Schedule.solver_for` resolves
            "auto".
        aim_of_x, aim_of_z: what each loop is run for, which decides when it stops. Training changes them.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.bound = bound = schedule.bound
        self.job = bound.job
        self.options = bound.options
        self.parameters = bound.parameters
        self.device = bound.device
        self.F = schedule
        self.G = OutputNetwork(bound)
        self.x = schedule.equation(backward=False)
        if self.job.training:
            self.z = schedule.equation(backward=True)
            self.penalty = Penalty(schedule)
        self.tape = Tape(self.x)
        self.is_penalised = schedule.kind.penalised
        self.solver_type = schedule.solver_for(self.options)
        self.aim_of_x = self.aim_of_z = RESULT
        self._solvers: dict[Equation, Solver] = {}
        self._at_labels: LabelGradient | None = None

    def solver(self, equation: Equation) -> Solver:
        """The solver of x or of z. It is made on first use and then kept, with any memory that it has."""
        if equation not in self._solvers:
            is_truncated = equation.backward and not self.options.solves_for_z
            self._solvers[equation] = Plain(equation) if is_truncated else self.solver_type(equation)
        return self._solvers[equation]

    def recording(self) -> AbstractContextManager[None]:
        """The block in which FORWARD takes its steps. If BACKWARD is to unroll them, they start from 0 and are kept."""
        if not (self.job.training and self.options.is_unrolled):
            return nullcontext()
        self.tape.rewind()
        return self.x.watched_by(self.tape.record)

    def restart(self) -> None:
        """Forget x and z, and all that the solvers remember."""
        self.x.restart()
        if self.job.training:
            self.z.restart()
        self._solvers.clear()

    def stopping_for_x(self) -> Stopping:
        """A new stopping test for FORWARD. Its floor comes from the weights, so no part of the data can raise it."""
        floor = _FLOOR * self.parameters.state_unit() if self.options.tol else 0.0
        return Stopping(self.options, floor, self.parameters.comm, aim=self.aim_of_x)

    def stopping_for_z(self, loss: Loss) -> Stopping:
        """A new stopping test for BACKWARD, once b is known.

        Its floor is the smallest row of b, which more data can only lower. Where the loss bounds b, degrees and targets
        cannot inflate its largest row, and the floor comes from that row, as it would be in the largest graph.
        """
        comm = self.parameters.comm
        if self.options.backward_steps:
            return FixedSteps(self.options, self.options.backward_steps, comm)
        if not self.options.tol:
            return Stopping(self.options, 0.0, comm)
        least, most = self.device.extremes(self.bound.buffers.b)
        minus_least = -least if least else -math.inf
        minus_least, most, of_smallest, largest = comm.max(minus_least, most, *self._graph_sizes)
        floor = _FLOOR * most / (of_smallest * largest) if loss.bounded else min(-minus_least, most)
        return Stopping(self.options, floor, comm, b_size=most, aim=self.aim_of_z)

    @cached_property
    def _graph_sizes(self) -> tuple[float, float]:
        """A mean readout divides b by a graph's size. These are 1 ÷ the smallest such divisor, and the largest."""
        sizes = np.bincount(self.bound.graph.graph_index) if self.options.readout == "mean" else np.ones(1)
        return float((1 / sizes).max(initial=0)), float(sizes.max(initial=0))

    def keep_deltas(self) -> None:
        """Let the next BACKWARD keep what `label_gradient` needs."""
        self._at_labels = LabelGradient(self.bound, self.F.by_ends)

    def add_d(self) -> None:
        """Add d = z ∂F/∂w to the gradient and, after `keep_deltas`, z ∂F/∂l to that at the labels."""
        self.F.transition_weight_gradient()
        if self._at_labels is not None:
            self._at_labels.add_terms_of_F()

    @instruction
    def label_gradient(self) -> tuple[np.ndarray, np.ndarray]:
        """∂e/∂l after BACKWARD: for the nodes, and for the arcs in the order in which they were given."""
        gradient = self._at_labels
        assert gradient is not None, "keep_deltas comes first"
        gradient.add(self.G.net, self.options.state_dim, self.bound.deltas.output, gradient.of_nodes)
        of_arcs = self.device.release(gradient.of_arcs)
        return self.device.release(gradient.of_nodes), self.bound.sorted_arcs.as_given(of_arcs)


def bind(
    parameters: Parameters, graph: Graph, training: bool = True, dense: bool = False, zeros: Allocate | None = None
) -> BoundModel:
    """Bind parameters to a graph, under the schedule that suits it. Without `training`, only FORWARD can run.

    Its buffers come from `zeros`, or else straight from the device.
    """
    job = Job.of(parameters.architecture, graph, training, dense)
    return BoundModel(schedule_for(job)(BoundGraph(job, graph, parameters, zeros)))
