"""The fixed-point loop. `Equation.iterate` is the one loop in Python.

By default it hands several steps at a time to compiled code, where they make their own stopping test. For that a
schedule gives a `FusedEquation` the arrays of its step, which runs in `kernels/cpu/loops.py`. `stepwise.py` has the
other equations.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from gnn_numba._memory import check_room
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, Job, padded
from gnn_numba.engine.ordering import AdjacencyOf, components
from gnn_numba.engine.parameters import Metered, instruction
from gnn_numba.engine.protocols import own_nodes
from gnn_numba.engine.stopping import Stopping
from gnn_numba.errors import option
from gnn_numba.kernels.cpu import launches, loops
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.launches import Chunks
from gnn_numba.kernels.cpu.loops import LoopRecord, NodeUpdate
from gnn_numba.kernels.cpu.rows import Adjacency
from gnn_numba.kernels.layout import Array, Kernel, Residual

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


STEPS_AT_ONCE = 64
"""The most steps of one launch."""


class PaddedRows:
    """Copies of the iterate and of the constant term with rows of whole vectors. They are empty if s is such a size."""

    def __init__(self, job: Job, zeros: Allocate) -> None:
        s = job.options.state_dim
        width = padded(s, job.options)
        shape = (job.nodes if width > s else 0), width
        self.iterate = zeros(shape)
        self.constant = zeros(shape)

    def in_place_of(self, constant: Array) -> Array:
        """Where a step finds a constant term, such as b."""
        return self.constant if len(self.constant) else constant


class Traversal(NamedTuple):
    """How a step goes through the nodes: in stages, each made of chunks that threads can share."""

    adjacency: Adjacency
    plan: Chunks
    """Its rows are the adjacency's nodes."""
    stages: np.ndarray
    """Stage k is the chunks stages[k] .. stages[k + 1] - 1."""
    record: LoopRecord


def adjacency_indices(job: Job, with_arc_numbers: bool) -> int:
    """The 32-bit integers of the adjacency lists that a job's fused steps follow: one list for each equation."""
    each = (2 if with_arc_numbers else 1) * job.arcs + 3 * job.nodes
    return 2 * each if job.training else each


@dataclass(eq=False)
class FusedEquation(Equation):
    """The equation of x or, if `update.backward`, of z, with steps that also test for convergence. It needs the CPU."""

    bound: BoundGraph
    loop: Kernel
    """The compiled loop: `factored_loop` or `streamed_loop` in `kernels/cpu/steps.py`."""
    model: tuple
    """What the step reads of the weights, in the form that its kernel takes."""
    update: NodeUpdate
    constant: Array | None
    """The term with a row for each node that the step adds, b or ρ, if there is one."""
    table: Array
    """What a node's neighbours read of its value."""
    spare_table: Array
    fill_table: Callable[["FusedEquation", Array], None]
    """Computes `table` from a value. A step then keeps it up to date."""
    padded: PaddedRows
    order: AdjacencyOf
    """All traversals follow one adjacency list, since a schedule may store figures in its order."""
    _traversals: dict[tuple[object, ...], Traversal] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__init__(self.bound, self.update.backward)

    @property
    def rows(self) -> Array:
        """A copy with rows of whole vectors, unless the iterate's own rows are."""
        return self.padded.iterate if len(self.padded.iterate) else self.value

    def apply(self) -> None:
        self._begin()
        gain = float(self.bound.options.tol > 0)  # so that this step costs what one of a loop does
        new = self.rows if len(self.padded.iterate) else self.spare
        limits = [gain, 0, 0, 0, 0, 0]  # the others say when a run of steps should pause, and this is one step
        self.launch(self.traversal(), (self.rows, new, self.table, self.spare_table), 0, 1, limits)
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
        traversal = self.traversal(in_order, skipping and stopping.tol > 0)
        traversal.record.awake_until.fill(0)
        table = self.table
        spare_table = table if in_order else self.spare_table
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
        """Run the compiled loop, and return its number of steps. `kernels.cpu.loops.looped` describes the arguments."""
        bound = self.bound
        adjacency, plan, stages, record = traversal
        fixed = plan.bounds, stages, bound.parameters.work, adjacency, self.model, self.update, record
        this_launch = arrays, first, most_steps, np.array(limits, bound.real)
        with self.executing("adjoint" if self.backward else "transition"):
            return cast(CpuDevice, bound.device).call(self.loop, launches.least_work(), *fixed, *this_launch)

    @instruction
    def fused_residual(self, traversal: Traversal, steps: int) -> list[Residual]:
        """The residuals that the steps of the last launch have measured."""
        return list(map(Residual._make, traversal.record.log[:steps].tolist()))

    def _begin(self) -> None:
        """Fill the table and any padded copies that the first step reads."""
        with self.executing("adjoint_projection" if self.backward else "state_projection"):
            self.fill_table(self, self.value)
            self.copy_rows(self.padded.iterate, self.value)
            if self.constant is not None:
                self.copy_rows(self.padded.constant, self.constant)

    def _end(self, out: Array) -> None:
        """Copy the result to `out`, if the steps worked on a padded copy."""
        if len(self.padded.iterate):
            with self.executing("adjoint_copy" if self.backward else "state_copy"):
                self.copy_rows(out, self.padded.iterate)

    def traversal(
        self, in_order: bool = False, skipping: bool = False, span: tuple[int, int] | None = None
    ) -> Traversal:
        """One with a stage for each colour if `in_order`, or over only a `span` of the nodes.

        With `skipping`, its steps leave out the connected components that have settled.
        """
        key = in_order, skipping, span
        if key not in self._traversals:
            self._traversals[key] = self._new_traversal(in_order, skipping, span)
        return self._traversals[key]

    def _new_traversal(self, in_order: bool, skipping: bool, span: tuple[int, int] | None) -> Traversal:
        graph, device = self.bound.graph, self.bound.device
        adjacency, colour_starts = graph.derived(self.order)
        starts = colour_starts if in_order else span or (0, graph.num_nodes)
        plan, stages = [np.array([starts[0]], np.int64)], [0]
        for start, end in pairwise(starts):
            plan.append(start + device.balanced_plan(adjacency.indptr[start : end + 1]).bounds[1:])
            stages.append(stages[-1] + len(plan[-1]))
        chunks = stages[-1] + 1
        component = graph.derived(components) if skipping else adjacency.nodes[:0]
        record = LoopRecord(
            component=component,
            awake_until=np.zeros_like(component),
            peaks=device.zeros((chunks, 16)),
            visits=device.zeros((chunks, 8), np.int64),
            log=device.zeros((STEPS_AT_ONCE, 3)),
        )
        return Traversal(adjacency, Chunks(np.concatenate(plan)), np.array(stages, np.int64), record)

    def copy_rows(self, out: Array, rows: Array) -> None:
        """Copy between rows of s entries and padded ones, either way. An empty `out` needs no copy."""
        if len(out):
            self.bound.run(loops.copy_rows, self.bound.each_node, out, rows)

    def take_visits(self) -> tuple[int, ...]:
        """The nodes, the arcs and the hubs' further runs that steps have visited since the last call."""
        counts = np.zeros(3, np.int64)
        for traversal in self._traversals.values():
            counts += traversal.record.visits.sum(0)[:3]
            traversal.record.visits.fill(0)
        return tuple(counts.tolist())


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
