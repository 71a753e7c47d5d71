"""The fixed-point loop, and the two kinds of `Equation` that it can run.

`Equation.iterate` is the one loop in Python. A `StepwiseEquation` launches each step's kernels from there. A
`FusedEquation` hands several steps at a time to the one compiled loop, in `kernels/cpu/loops.py`. The GPU's way to do
that is in `queued.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gnn_numba.engine.buffers import BoundGraph, SegmentSum
from gnn_numba.engine.fused_step import STEPS_AT_ONCE, FusedStep, Traversal
from gnn_numba.engine.instructions import Metered, instruction
from gnn_numba.engine.ordering import AdjacencyOf
from gnn_numba.engine.stopping import Stopping
from gnn_numba.kernels.layout import Array, Plan, Residual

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
                halo = self.bound.halo
                stopping.review(self.bound.device.host(self.rows)[: halo.owned if halo else None])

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
        each_arc = bound.device.plan(bound.job.arcs, 2 * bound.options.state_dim) if backward else bound.each_arc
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


class FusedEquation(Equation):
    """An equation whose steps also test for convergence, and follow each other in compiled code. It needs the CPU."""

    def __init__(self, step: FusedStep) -> None:
        super().__init__(step.bound, step.backward)
        self.step = step

    @property
    def rows(self) -> Array:
        """A copy with rows of whole vectors, unless the iterate's own rows are."""
        return self.step.padded if len(self.step.padded) else self.value

    def apply(self) -> None:
        step = self.step
        self._begin()
        gain = float(self.bound.options.tol > 0)  # so that this step costs what one of a loop does
        new = step.padded if len(step.padded) else self.spare
        self.launch(step.traversal(), (self.rows, new, step.table, step.spare_table), 0, 1, [gain, 0, 0, 0, 0, 0])
        self._end(self.spare)
        self._exchange(self.spare)

    def relax(self, stopping: Stopping, in_order: bool = False, skipping: bool = False) -> None:
        halo = self.bound.halo
        self._begin()
        take_steps = self._own_steps(stopping, in_order, skipping) if halo is None else halo.fused_steps(self, stopping)

        def take_step_and_complete() -> Iterable[Residual]:
            residuals = take_steps()
            self._complete()
            return residuals

        if self._watchers:
            self.iterate(take_step_and_complete, stopping, until_stuck=in_order)
        else:
            self.iterate(take_steps, stopping, until_stuck=in_order)
            self._complete()

    def _complete(self) -> None:
        """Make `value` the result of the steps so far."""
        self._end(self.value)
        if not self.backward:
            self._exchange(self.value)

    def _own_steps(self, stopping: Stopping, in_order: bool, skipping: bool) -> TakeSteps:
        """The steps on a graph that is not split among processes. Each call is one launch of the compiled loop."""
        traversal = self.step.traversal(in_order, skipping and stopping.tol > 0)
        traversal.record.awake_until.fill(0)
        table = self.step.table
        spare_table = table if in_order else self.step.spare_table
        every_step_is_seen = self._watchers or self.parameters.meter is not None or stopping.comm.size > 1
        at_once = 1 if every_step_is_seen else STEPS_AT_ONCE
        taken = 0

        def take_steps() -> list[Residual]:
            nonlocal taken
            tables = (spare_table, table) if taken % 2 else (table, spare_table)
            most_steps = min(at_once, stopping.steps_left(until_stuck=in_order))
            count = self.launch(traversal, (self.rows, self.rows, *tables), taken, most_steps, stopping.limits())
            taken += count
            return self.fused_residual(traversal, count)

        return take_steps

    def launch(self, traversal: Traversal, arrays: tuple, first: int, most_steps: int, limits: list[float]) -> int:
        """`FusedStep.launch`, as the instruction `transition` or `adjoint`."""
        with self.executing("adjoint" if self.backward else "transition"):
            return self.step.launch(traversal, arrays, first, most_steps, limits)

    @instruction
    def fused_residual(self, traversal: Traversal, steps: int) -> list[Residual]:
        """The residuals that the steps of the last launch have measured."""
        return list(map(Residual._make, traversal.record.log[:steps].tolist()))

    def _begin(self) -> None:
        """Fill the table and any padded copies that the first step reads."""
        with self.executing("adjoint_projection" if self.backward else "state_projection"):
            self.step.prepare(self.value)

    def _end(self, out: Array) -> None:
        """Copy the result to `out`, if the steps worked on a padded copy."""
        if len(self.step.padded):
            with self.executing("adjoint_copy" if self.backward else "state_copy"):
                self.step.copy_rows(out, self.step.padded)
