"""The fixed-point loop of an `Equation`, whose steps are launched one by one or queued on a GPU.

`Equation.iterate` is the one loop in Python. `fused_loop.py` hands several steps at a time to compiled code.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from gnn_numba._memory import check_room
from gnn_numba.engine.bound_graph import BoundGraph, SegmentSum
from gnn_numba.engine.instructions import Metered, instruction
from gnn_numba.engine.ordering import AdjacencyOf
from gnn_numba.engine.protocols import own_nodes
from gnn_numba.engine.stopping import Stopping
from gnn_numba.errors import option
from gnn_numba.kernels.layout import Array, Plan, Residual
from gnn_numba.kernels.stopping import Gauge

if TYPE_CHECKING:
    from gnn_numba.kernels.cuda.device import CudaDevice

TakeSteps = Callable[[], Iterable[Residual]]
"""Takes one step or more, and gives the residual of each."""


class Equation(Metered, ABC):
    """v = Φ(v), with a row of v for each node. It is x = F(x, l) or, if `backward`, z = z A + b."""

    def __init__(self, bound: BoundGraph, backward: bool) -> None:
        self.bound = bound
        self.parameters = bound.parameters
        self.backward = backward
        self.name = "BACKWARD" if backward else "FORWARD"
        self._iterate = bound.buffers.z if backward else bound.buffers.x
        self._watchers: list[Callable[[], None]] = []

    @property
    def value(self) -> Array:
        """The current iterate."""
        return self._iterate.value

    @property
    def rows(self) -> Array:
        """The iterate as the steps have it while a loop runs."""
        return self.value

    @property
    def spare(self) -> Array:
        """Room for the next iterate."""
        return self._iterate.spare

    @abstractmethod
    def apply(self) -> None:
        """spare ← Φ(value)"""

    @abstractmethod
    def relax(self, stopping: Stopping, in_order: bool = False, skipping: bool = False) -> None:
        """Repeat value ← Φ(value) until `stopping` is done.

        `in_order` updates the nodes colour by colour, each from the newest values, and also returns if `stopping` is
        stuck. `skipping` allows it to leave out the connected components that have settled.
        """

    def iterate(self, take_steps: TakeSteps, stopping: Stopping, until_stuck: bool = False) -> None:
        """Take steps until `stopping` is done or, if `until_stuck`, until it finds that they make no progress."""
        while not (stopping.done or (until_stuck and stopping.stuck)):
            for residual in take_steps():
                stopping.observe(residual)
            self.tell_watchers()
            if stopping.wants_review:
                stopping.review(self.bound.device.host(self.rows)[: own_nodes(self.bound.graph)])

    @contextmanager
    def watched_by(self, watcher: Callable[[], None]) -> Iterator[None]:
        """Within the block, call `watcher` after every step, when `value` is that step's result."""
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def tell_watchers(self) -> None:
        """Say that `value` is a new iterate."""
        for watcher in self._watchers:
            watcher()

    def advance(self) -> None:
        """Swap `value` and `spare`."""
        self._iterate.value, self._iterate.spare = self.spare, self.value

    def restart(self) -> None:
        """value ← 0"""
        self.bound.device.clear(self.value)

    @instruction
    def residual(self, stopping: Stopping, advanced: bool = False) -> Residual:
        """How far a step has moved: from `value` to `spare` or, if the two have been swapped since, the reverse."""
        bound = self.bound
        old, new = (self.spare, self.value) if advanced else (self.value, self.spare)
        return bound.device.residual(bound.each_node, bound.parameters.work, old, new, stopping.gain, stopping.floor)

    def _exchange(self, rows: Array) -> None:
        """On a share of a graph, complete a step's result with what other processes have."""
        halo = self.bound.halo
        if halo is None:
            return
        if self.backward:
            halo.gather(rows, rows, "adjoint")
        else:
            halo.spread(rows, "transition")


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


class Tape:
    """x(1) … x(k) of the latest FORWARD, for back-propagation through time. Its arrays are made once, on demand."""

    def __init__(self, x: Equation) -> None:
        self._x = x
        self._device = x.bound.device
        self._states: list[Array] = []
        self.steps = 0
        """k"""

    def rewind(self) -> None:
        """Forget the steps, and set x to x(0) = 0."""
        self.steps = 0
        self._x.restart()

    def record(self) -> None:
        """Keep x as the result of the next step."""
        if self.steps == len(self._states):
            self._check_room()
            self._states.append(self._device.zeros(self._x.value.shape))
        self._device.copy(self._states[self.steps], self._x.value)
        self.steps += 1

    def _check_room(self) -> None:
        """Whenever the tape has filled the room that was checked, check that it can double."""
        planned = self._x.bound.job.kept_states
        multiple, rest = divmod(self.steps, planned)
        if not rest and multiple.bit_count() == 1:
            hint = f" Set {option('max_iter')}, or use {option('backward', 'implicit')}"
            check_room(self.steps * self._x.value.nbytes, f"the states of {self.steps:,} more unrolled steps", hint)

    def go_to(self, t: int) -> None:
        """x ← x(t)"""
        if t == 0:
            self._x.restart()
        else:
            self._device.copy(self._x.value, self._states[t - 1])
