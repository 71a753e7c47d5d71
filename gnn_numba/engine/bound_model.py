"""A model on one graph: the parts that `epoch.py` puts to work."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import numpy as np

from gnn_numba.engine.buffers import Allocate, BoundGraph, Deltas
from gnn_numba.engine.instructions import Metered, instruction
from gnn_numba.engine.job import Job
from gnn_numba.engine.label_gradient import LabelGradient
from gnn_numba.engine.loops import Equation
from gnn_numba.engine.output import OutputNetwork
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.penalty import Penalty
from gnn_numba.engine.protocols import Loss
from gnn_numba.engine.schedules import Schedule, schedule_for
from gnn_numba.engine.solvers import Solver
from gnn_numba.engine.solvers.plain import Plain
from gnn_numba.engine.stopping import RESULT, FixedSteps, Stopping
from gnn_numba.engine.tape import Tape
from gnn_numba.graph import Graph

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
        self.bound.deltas = Deltas(self.job, self.F.delta_rows(self.job), self.device.zeros)
        self._at_labels = LabelGradient(self.bound)

    def add_d(self) -> None:
        """Add d = z ∂F/∂w to the gradient and, after `keep_deltas`, z ∂F/∂l to that at the labels."""
        self.F.transition_weight_gradient()
        if self._at_labels is not None:
            self.F.add_label_terms(self._at_labels)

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
