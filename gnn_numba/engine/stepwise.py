"""Equations whose steps are launched one by one, as in the table schedules, or queued on a GPU."""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from gnn_numba.engine.bound_graph import BoundGraph, SegmentSum
from gnn_numba.engine.loops import Equation
from gnn_numba.engine.ordering import AdjacencyOf
from gnn_numba.engine.stopping import Stopping
from gnn_numba.kernels.layout import Array, Plan, Residual
from gnn_numba.kernels.stopping import Gauge

if TYPE_CHECKING:
    from gnn_numba.kernels.cuda.device import CudaDevice


class Stage(NamedTuple):
    """The nodes that one pass of a step updates, and their arcs: all of them, or those of one colour."""

    nodes: Array
    """Empty for all nodes. So are the `arcs`."""
    arcs: Array
    each_node: Plan
    each_arc: Plan
    by_node: SegmentSum
    rows: Array
    """Room for the result of a colour."""


Step = Callable[[Array, Array, list[Stage]], None]
"""A schedule's `transition` or `adjoint`: it reads the first array, and writes the second."""


class StepwiseEquation(Equation):
    """An equation whose steps are launched one by one. It runs on any device."""

    def __init__(self, bound: BoundGraph, backward: bool, step: Step) -> None:
        super().__init__(bound, backward)
        self._step = step
        every = bound.device.zeros((0,), np.int32)
        by_node = bound.by_source if backward else bound.by_target
        each_arc = bound.each_arc
        if backward or bound.options.kind == "linear":  # a product with A needs two states, and no network
            each_arc = bound.device.plan(bound.job.arcs, 2 * bound.options.state_dim)
        self._all_nodes = [Stage(every, every, bound.each_node, each_arc, by_node, bound.nothing)]
        self._colours: list[Stage] = []

    def apply(self) -> None:
        self._step(self.value, self.spare, self._all_nodes)
        self._exchange(self.spare)

    def relax(self, stopping: Stopping, in_order: bool = False, skipping: bool = False) -> None:
        def take_step() -> list[Residual]:
            self.take_step(in_order)
            return [self.residual(stopping, advanced=True)]

        self.iterate(take_step, stopping, until_stuck=in_order)

    def take_step(self, in_order: bool) -> None:
        """value ← Φ(value), or a Gauss-Seidel step if `in_order`. The old value is left in `spare`."""
        if not in_order:
            self.apply()
            self.advance()
            return
        if not self._colours:
            self._colours = self._stage_of_each_colour()
        self.bound.device.copy(self.spare, self.value)
        self._step(self.value, self.value, self._colours)

    def _stage_of_each_colour(self) -> list[Stage]:
        bound, device = self.bound, self.bound.device
        adjacency, starts = bound.graph.derived(AdjacencyOf(self.backward, by_colour=True, with_arc_numbers=True))
        stages = []
        for start, end in pairwise(starts.tolist()):
            indptr = adjacency.indptr[start : end + 1]
            nodes = device.array(adjacency.nodes[start:end])
            arcs = device.array(adjacency.arc[indptr[0] : indptr[-1]])
            by_node = bound.segment_sum(indptr - indptr[0])
            rows = device.zeros((end - start, bound.options.state_dim))
            stages.append(Stage(nodes, arcs, device.plan(len(nodes)), device.plan(len(arcs)), by_node, rows))
        return stages


_FEW = 4
"""The steps that are queued beyond those that the last run of the loop took."""


def stepwise(bound: BoundGraph, backward: bool, step: Step) -> Equation:
    """The equation with this step, as the graph's device runs it best."""
    return (QueuedEquation if bound.options.backend == "cuda" else StepwiseEquation)(bound, backward, step)


class QueuedEquation(StepwiseEquation):
    """An equation on a GPU, where the host queues several steps before it waits for any.

    The GPU tests each step, and skips those that follow one that may be the last. So the result is that of the step
    which converged, as if the host had looked at every one. Under a meter or MPI, it takes one step at a time.
    """

    def __init__(self, bound: BoundGraph, backward: bool, step: Step) -> None:
        super().__init__(bound, backward, step)
        self.gpu = cast("CudaDevice", bound.device)
        self._steps_last_time = _FEW

    def relax(self, stopping: Stopping, in_order: bool = False, skipping: bool = False) -> None:
        may_skip_a_watched_step = self._watchers and stopping.tol > 0
        if may_skip_a_watched_step or self.parameters.meter is not None or stopping.comm.size > 1:
            super().relax(stopping, in_order, skipping)
            return
        taken = 0

        def take_steps() -> list[Residual]:
            nonlocal taken
            count = stopping.steps_left(until_stuck=in_order)
            if stopping.tol > 0:
                count = min(count, max(self._steps_last_time - taken, taken // 4) + _FEW)
            residuals = self._take(count, stopping, in_order)
            taken += len(residuals)
            return residuals

        self.iterate(take_steps, stopping, until_stuck=in_order)
        self._steps_last_time = taken

    def _take(self, count: int, stopping: Stopping, in_order: bool) -> list[Residual]:
        """Queue so many steps, and give the residuals of those that the GPU took."""
        gauge = self.gpu.gauge(stopping.gain, stopping.floor)

        def queue_step(number: int) -> None:
            if number:
                self.tell_watchers()
            self.queue_step(number, gauge, in_order)

        residuals = self.gpu.take_steps(queue_step, count, stopping.limits())
        if (count - len(residuals)) % 2 and not in_order:  # each skipped step has swapped the iterates too
            self.advance()
        return residuals

    def queue_step(self, number: int, gauge: Gauge, in_order: bool) -> None:
        """Launch the step that has this number in the queue, and measure it."""
        self.take_step(in_order)
        self.gpu.measure(self.bound.each_node, self.bound.parameters.work, self.spare, self.value, gauge)
