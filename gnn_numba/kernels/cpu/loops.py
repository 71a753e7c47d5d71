"""What the fused loops share. One pass over a tile computes its nodes' values, measures their change and notes which
components still move, and steps follow each other without a return to Python. `steps.py` has each model's arithmetic.

A connected component is awake as long as some node in it still moves, and a step visits only the nodes of those.
Rows are padded with zeros to whole vectors.
"""

from typing import NamedTuple

from numba import prange

from gnn_numba.kernels.cpu.frames import pack
from gnn_numba.kernels.cpu.launches import tiled
from gnn_numba.kernels.cpu.memory import at, get, put, strided, view
from gnn_numba.kernels.cpu.rows import RUN, Adjacency
from gnn_numba.kernels.cpu.simd import (
    FOUR,
    HALF,
    ONE,
    both_largest,
    fma,
    lane_count,
    larger,
    largest,
    like,
    load,
    store,
)
from gnn_numba.kernels.jit import inline, launcher, named, routine
from gnn_numba.kernels.layout import Array, Block, Kernel, Lanes, Tile, Work
from gnn_numba.kernels.stopping import FLOOR, GAIN, SIZE, may_be_last

_WORK_OF_A_LANE = 4  # for each node and arc of a step, in the units of `launches.least_work`


class NodeUpdate(NamedTuple):
    """How a node's sum over its arcs becomes its value: value = scale × (sum + factor × constant).

    BACKWARD applies the scale only to what it passes on.
    """

    constant: Array  # a row for each node, or one for all
    factor: Array  # for each node, or empty
    scale: Array  # for each node, or empty
    backward: bool


class LoopRecord(NamedTuple):
    """What a fused loop keeps between its steps: which components are awake, the residuals and the work done."""

    component: Array  # of each node
    awake_until: Array  # for each component, the last step that must visit it; empty if all are visited
    peaks: Array  # (chunks, 16): the figures of a `Residual`, a cache line apart
    visits: Array  # (chunks, 8): the nodes, the arcs, and the partial sums that nodes of over RUN arcs add up
    log: Array  # (steps, 3): the residual of each step of a call


class StepArguments(NamedTuple):
    """What changes from one step of a loop to the next."""

    old: Array  # the nodes' values before the step
    new: Array  # and after it
    table: Array  # what the nodes read from their neighbours
    spare: Array  # where they write it for the next step
    number: int
    gain: float  # see `Residual.pending`; 0 if no node is tested
    floor: float
    rest_floor: float  # a node is at rest if gain × its change is at most this, or its own size


@inline
def per_node(array: Array) -> Block:
    """A table as a block with a row for each node. If it has only one row, that is repeated."""
    return view(array) if len(array) > 1 else strided(view(array), 0)


@routine
def list_awake(tile: Tile, adjacency: Adjacency, record: LoopRecord, number: int) -> int:
    """List the places and the nodes that step `number` visits, in index rows 0 and 1. Returns how many."""
    first = view(adjacency.indptr)
    nodes = view(adjacency.nodes)
    end = tile.start + tile.size
    if len(record.awake_until) and number:
        until = view(record.awake_until)
        component = view(record.component)
        count = 0
        arcs = 0
        for k in range(tile.start, end):
            # There is no branch here: each node is written down, and overwritten unless it is counted.
            n = get(nodes, 0, k)
            put(tile.indices, 0, count, k)
            put(tile.indices, 1, count, n)
            visited = get(until, 0, get(component, 0, n)) >= number
            count += visited
            arcs += visited * (get(first, 0, k + 1) - get(first, 0, k))
    else:
        for k in range(tile.size):
            put(tile.indices, 0, k, tile.start + k)
        for k in range(tile.size):
            put(tile.indices, 1, k, get(nodes, 0, tile.start + k))
        count = tile.size
        arcs = get(first, 0, end) - get(first, 0, tile.start)
    runs = 0
    if adjacency.hubs:
        for i in range(count):
            degree = get(first, 0, get(tile.indices, 0, i) + 1) - get(first, 0, get(tile.indices, 0, i))
            runs += max(degree - 1, 0) // RUN
    record.visits[tile.chunk, 0] += count
    record.visits[tile.chunk, 1] += arcs
    record.visits[tile.chunk, 2] += runs
    return count


@inline
def _update_rows(operands: tuple, padded: int, has_factor: bool, has_scale: bool) -> tuple[Lanes, Lanes]:
    """The body of `_update`. Returns the largest change and the largest size in each lane."""
    tile, values, update, old, new, count = operands
    nodes = at(tile.indices, 1, 0)
    constant = per_node(update.constant)
    lanes = lane_count(HALF, values)
    values = strided(values, padded)
    before = strided(view(old), padded)
    after = strided(view(new), padded)
    most_change = most_size = like(load(HALF, values, 0, 0), 0)
    noted = strided(tile.scratch, 2 * lanes)
    for j in range(0, padded, lanes):
        for i in range(count):
            n = get(nodes, 0, i)
            value = load(HALF, values, i, j)
            term = load(HALF, constant, n, j)
            value = fma(like(term, get(view(update.factor), 0, n)), term, value) if has_factor else value + term
            scaled = value * like(value, get(view(update.scale), 0, n)) if has_scale else value
            value = value if update.backward else scaled
            change = abs(value - load(HALF, before, n, j))
            size = abs(value)
            most_change = larger(most_change, change)
            most_size = larger(most_size, size)
            store(after, n, j, value)
            store(values, i, j, scaled)
            if j:
                change = larger(change, load(HALF, noted, i, 0))
                size = larger(size, load(HALF, noted, i, lanes))
            store(noted, i, 0, change)
            store(noted, i, lanes, size)
    return most_change, most_size


@routine
def _update(tile: Tile, values: Block, update: NodeUpdate, old: Array, new: Array, count: int, peaks: Block) -> None:
    """Apply the `NodeUpdate` to each listed node, store its value in `new`, and raise the first two `peaks`.

    Each node's changes and sizes, lane by lane, go to panel 0.
    """
    operands = (tile, values, update, old, new, count)
    padded = new.shape[1]
    lanes = lane_count(HALF, values)
    if padded > lanes or len(update.scale):
        found = _update_rows(operands, padded, len(update.factor) > 0, len(update.scale) > 0)
    elif len(update.factor):  # the usual cases, with constants as in `rows.py`
        found = _update_rows(operands, lanes, True, False)
    else:
        found = _update_rows(operands, lanes, False, False)
    for which, most in enumerate(found):
        peak = load(ONE, peaks, 0, which)
        store(peaks, 0, which, larger(peak, like(peak, largest(most))))


@routine
def _test_nodes(tile: Tile, record: LoopRecord, count: int, number: int, limits: tuple, peaks: Block) -> None:
    """Raise the third of the `peaks` for the nodes that still move, and keep their components awake."""
    gain, floor, rest_floor = limits
    lanes = lane_count(HALF, peaks)
    pending = get(peaks, 0, 2)
    until = view(record.awake_until)
    zero = like(pending, 0)
    noted = strided(tile.scratch, 2 * lanes)
    last_woken = -1
    for i in range(count):
        change, size = both_largest(load(HALF, noted, i, 0), load(HALF, noted, i, lanes))
        moved = gain * change
        moves = moved > max(size, rest_floor)
        pending = max(pending, moved if moves & (moved > floor) else zero)
        if len(record.awake_until):
            component = get(view(record.component), 0, get(tile.indices, 1, i))
            if moves & (component != last_woken):
                last_woken = component + 0  # the sum widens it to 64 bits
                if get(until, 0, component) <= number:
                    put(until, 0, component, number + 1)  # any thread would write the same
    put(peaks, 0, 2, pending)


@inline
def update_nodes(
    tile: Tile, values: Block, update: NodeUpdate, record: LoopRecord, step: StepArguments, count: int
) -> None:
    """Turn the sums of the listed nodes into their values, and measure the change. It overwrites panel 0.

    `values` has a row for each of those nodes: its sum on entry, and on return what it passes on.
    """
    peaks = at(view(record.peaks), tile.chunk, 0)
    _update(tile, values, update, step.old, step.new, count, peaks)
    if step.gain:
        _test_nodes(tile, record, count, step.number, (step.gain, step.floor, step.rest_floor), peaks)


@routine
def log_peaks(record: LoopRecord, row: int) -> None:
    """Write a step's `Residual`, the largest of the chunks' peaks, into a row of the log, and clear the peaks."""
    peaks = view(record.peaks)
    for which in range(3):
        peak = like(load(ONE, peaks, 0, 0), 0)
        for chunk in range(len(record.peaks)):
            peak = larger(peak, load(ONE, peaks, chunk, which))
            put(peaks, chunk, which, 0)
        store(view(record.log), row, which, peak)


def looped(step: Kernel) -> Kernel:
    """Make the compiled loop of a `@tiled` kernel `step(tile, adjacency, model, update, record, this_step)`.

    The loop takes up to `most_steps` steps, numbered from `first`, and returns how many. It stops after any that could
    be the last. `arrays` are the old and the new values, then the table that neighbours read and its spare, which swap
    after each step. Either pair may be one array. Stage k is the chunks stages[k] .. stages[k + 1] - 1.
    """
    run_chunk = step.chunk

    @named(f"{step.__name__}_loop")
    def loop(
        least_work: int,
        plan: Array,
        stages: Array,
        work: Work,
        adjacency: Adjacency,
        model: tuple,
        update: NodeUpdate,
        record: LoopRecord,
        arrays: tuple,
        first: int,
        most_steps: int,
        limits: Array,
    ) -> int:
        old, new, table, spare = arrays
        gain = limits[GAIN]
        floor = limits[FLOOR]
        size = limits[SIZE]
        for taken in range(most_steps):
            now = StepArguments(old, new, table, spare, first + taken, gain, floor, min(floor, size))
            frame = pack((plan, work, (adjacency, model, update, record, now)))
            for stage in range(len(stages) - 1):
                start = stages[stage]
                chunks = stages[stage + 1] - stages[stage]
                low, high = plan[start], plan[start + chunks]
                visits = high - low + adjacency.indptr[high] - adjacency.indptr[low]
                if chunks > 1 and visits * spare.shape[1] * _WORK_OF_A_LANE >= least_work:
                    for chunk in prange(chunks):
                        run_chunk(start + chunk, frame)
                else:
                    for serial_chunk in range(chunks):
                        run_chunk(start + serial_chunk, frame)
            log_peaks(record, taken)
            change = record.log[taken, 0]
            size = record.log[taken, 1]
            table, spare = spare, table
            if taken + 1 == most_steps or may_be_last(change, size, record.log[taken, 2], limits):
                return taken + 1
        return 0

    return launcher(loop, parallel=True)


@tiled(panels=0)
def copy_rows(tile: Tile, out: Array, rows: Array) -> None:
    """Copy `rows` into `out`, where one has rows of s entries and the other padded ones."""
    width = min(out.shape[1], rows.shape[1])
    step = lane_count(FOUR, view(out))
    for n in range(tile.start, tile.start + tile.size):
        if width >= step:
            for j in range(0, width, step):  # the last four may overlap those before
                column = min(j, width - step)
                store(view(out), n, column, load(FOUR, view(rows), n, column))
        else:
            for j in range(width):
                put(view(out), n, j, get(view(rows), n, j))
