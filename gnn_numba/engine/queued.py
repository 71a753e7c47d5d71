"""The fixed-point loop on a GPU, where the host queues several steps before it waits for any.

The GPU tests each step, and skips those that follow one that may be the last. So the result is that of the step which
converged, as if the host had looked at every one.
"""

from typing import TYPE_CHECKING, cast

from gnn_numba.engine.buffers import BoundGraph
from gnn_numba.engine.loops import Equation, Step, StepwiseEquation
from gnn_numba.engine.stopping import Stopping
from gnn_numba.kernels.layout import Residual
from gnn_numba.kernels.stopping import Gauge

if TYPE_CHECKING:
    from gnn_numba.kernels.cuda.device import CudaDevice

_FEW = 4
"""The steps that are queued beyond those that the last run of the loop took."""


def stepwise(bound: BoundGraph, backward: bool, step: Step) -> Equation:
    """The equation with this step, as the graph's device runs it best."""
    return (QueuedEquation if bound.options.backend == "cuda" else StepwiseEquation)(bound, backward, step)


class QueuedEquation(StepwiseEquation):
    """An equation on a GPU. Under a meter or MPI, it takes one step at a time."""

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
