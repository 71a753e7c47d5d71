"""Memory and kernel launches on the GPU: a `Device` of `engine/protocols.py`."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, SupportsInt

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike

from gnn_numba.errors import MemoryLimitError, option
from gnn_numba.kernels import segments as sums
from gnn_numba.kernels import stopping
from gnn_numba.kernels.cuda import grid, reductions
from gnn_numba.kernels.cuda.blocks import INDICES, InShared
from gnn_numba.kernels.cuda.context import Gpu
from gnn_numba.kernels.cuda.grid import (
    COLUMNS,
    MAX_BLOCKS,
    SIMULATED,
    STRIDE,
    TEAM,
    THREADS,
    Threads,
    blocks_for,
    work_shape,
)
from gnn_numba.kernels.cuda.instructions import twin
from gnn_numba.kernels.layout import PANELS, TOTALS, Array, Kernel, Residual, Segments, Work
from gnn_numba.kernels.stopping import Gauge

SHARED_BYTES = 45 * 1024  # every GPU gives a block 48 KiB; the rest holds the indices
_UNTIMED = contextlib.nullcontext()
_LIKELY_COUNT = 20_000  # the rows to plan for where the GPU has counted them. Offending arcs are usually few


class Counted(NamedTuple):
    """A number of rows that the GPU has counted. The host waits for it only if it needs an `int`."""

    device: "CudaDevice"
    cell: Array
    at_most: int

    def __int__(self) -> int:
        return int(self.device.host(self.cell)[0])


class Grid(NamedTuple):
    """The GPU's `Plan`."""

    rows: int
    panel_rows: int = 0
    """The height of the kernels' panels, if that is below the usual. More of them then fit in shared memory."""
    weights: int = 0
    """How many weights the kernels read, from the first on, if that is not all."""
    counted: Array = None
    """If `rows` is only a guess, the cell that holds their number."""


class SegmentPlan(NamedTuple):
    """The `Plan` of a segment sum."""

    listed_runs: Array
    last_run: int
    runs: dict[int, sums.Runs]
    """With room for their sums, by the width of the table."""


class _Timing(NamedTuple):
    """The CUDA events of a block that is being timed."""

    start: Any
    spans: list[tuple[Any, Any]]
    """The first and the last event of each part that counts."""


def _now() -> Any:
    event = cuda.event()
    event.record()
    return event


class _Launch(NamedTuple):
    """How a `@tiled` kernel runs."""

    twin: Kernel
    blocks: int
    threads: tuple[int, int]
    shared_bytes: int


def _launch_of(
    kernel: Kernel, rows: int, panel_rows: int, weights: int, chunks: int, room: int, itemsize: int
) -> _Launch:
    """Choose how a kernel runs over so many rows.

    Its panels go to shared memory if they fit in `room` floats. So do the weights, if they are at most twice as large.
    """
    size = grid.tile_size(rows, kernel.panels * panel_rows, room)
    panels = kernel.panels * panel_rows * (size + 1)
    in_shared = InShared(panels=0 < panels <= room, weights=weights <= min(2 * panels, room - panels))
    shared_bytes = (INDICES + in_shared.panels * panels + in_shared.weights * weights) * itemsize
    blocks = blocks_for(rows, size)
    if panels and not (kernel.by_entry and in_shared.panels):  # each block needs a gradient or scratch of its own
        blocks = min(blocks, chunks)
    threads = size, grid.threads_for(blocks, shared_bytes) // size
    return _Launch(twin(kernel, in_shared), blocks, threads, shared_bytes)


def description() -> str:
    """What runs the kernels, for reports."""
    return Gpu().name


class CudaDevice:
    """The GPU as a `Device`, for one floating-point type. Its arrays are numba-cuda's device arrays."""

    tile = THREADS
    most_chunks = MAX_BLOCKS
    shared_bytes = SHARED_BYTES

    def __init__(self, dtype: str) -> None:
        self.dtype = np.dtype(dtype)
        self._gpu = Gpu()
        self._launch_of = functools.lru_cache(1024)(_launch_of)
        self._timings: list[_Timing] = []
        self._largest = float(np.finfo(dtype).max)
        self._halted = self.zeros((1,), np.int64)
        self._peaks = self.zeros((MAX_BLOCKS, stopping.FIGURES))
        self._log = self.zeros((1, 4))
        self._counts = self.zeros((MAX_BLOCKS,), np.int64)
        self._total = self.zeros((1,), np.int64)
        self._no_cell = self.zeros((0,), np.int64)

    # Memory

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """A new array that is not filled. Raises MemoryLimitError if the GPU has no room."""
        self._gpu.forget_launches()
        try:
            with self._gpu.current:
                return cuda.device_array(shape, dtype)
        except Exception as error:
            if "OUT_OF_MEMORY" not in str(error):
                raise
            raise MemoryLimitError(
                f"the GPU has no room for an array of shape {shape}: lower {option('state_dim')} or use "
                f"{option('backend', 'cpu')}"
            ) from None

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        """A new array of zeros."""
        array = self.empty(shape, np.dtype(dtype or self.dtype))
        self.clear(array)
        return array

    def array(self, values: np.ndarray) -> Array:
        """A copy of `values` on the GPU."""
        array = self.empty(values.shape, values.dtype)
        self.upload(array, values)
        return array

    def host(self, array: Array) -> np.ndarray:
        """A copy of an array on the host. It waits for all that has been launched."""
        with self._gpu.current:
            return array.copy_to_host()

    release = host

    def upload(self, array: Array, values: np.ndarray) -> None:
        """Overwrite `array` with `values` from the host."""
        if values.size:
            with self._gpu.current:
                array.copy_to_device(np.array(values, array.dtype, order="C"))
                for timing in self._timings:  # the GPU has waited for all that led to these values
                    timing.spans[:] = [(timing.start, _now())]

    def copy(self, array: Array, other: Array) -> None:
        """Overwrite `array` with `other`, within the GPU."""
        with self._gpu.current:
            array.copy_to_device(other)

    def clear(self, array: Array) -> None:
        """Fill an array with zeros."""
        self.launch(reductions.clear, blocks_for(array.size, TEAM), TEAM, 0, array)

    def free_bytes(self) -> float:
        """How much of the GPU's memory is free."""
        with self._gpu.current:
            return cuda.current_context().get_memory_info().free

    def work_bytes(self, weights: int, panel_rows: int, rows: int, itemsize: int) -> int:
        """How many bytes `work` allocates."""
        return math.prod(work_shape(weights, panel_rows, rows, itemsize))

    def work(self, weights: Array, panel_rows: int, rows: int) -> Work:
        """Allocate each thread block's partial gradient and scratch panels, for kernels of at most `rows` rows."""
        blocks, _ = work_shape(len(weights), panel_rows, rows, self.dtype.itemsize)
        partial = self.zeros((blocks, len(weights) + TOTALS), np.float64)
        return Work(weights, partial, self.zeros((blocks * PANELS * panel_rows * STRIDE,)))

    # Launches

    def launch(self, kernel: Kernel, blocks: int, threads: Threads, shared: int, *args: object) -> None:
        """Launch a `@cuda.jit` kernel on so many thread blocks, each with `shared` bytes of shared memory."""
        if blocks:
            with self._gpu.current, self._between_events() if self._timings else _UNTIMED:
                self._gpu.launch(kernel, blocks, threads, shared, args)

    def _reduce(self, kernel: Kernel, blocks: int, *args: object) -> None:
        self.launch(kernel, blocks, TEAM, reductions.CELL_BYTES, *args)

    def plan(self, rows: SupportsInt, panel_rows: int = 0, weights: int = 0) -> Grid:
        """Plan a grid-stride loop over the rows."""
        if isinstance(rows, Counted):
            return Grid(min(rows.at_most, _LIKELY_COUNT), panel_rows, weights, rows.cell)
        return Grid(int(rows), panel_rows, weights)

    def balanced_plan(self, first: np.ndarray) -> SegmentPlan:
        """Plan a sum over the segments whose `indptr` is `first`."""
        listed = sums.list_runs(first)
        return SegmentPlan(self.array(listed), int(listed[:, 0].max(initial=-1)), {})

    def run(self, kernel: Kernel, plan: Grid, work: Work, *args: object) -> None:
        """Launch the twin of a `@tiled` kernel."""
        if not plan.rows:
            return
        chunks = work.partial.shape[0]
        panel_rows = plan.panel_rows or work.scratch.size // (chunks * PANELS * STRIDE)
        weights = plan.weights or work.weights.size
        itemsize = self.dtype.itemsize
        how = self._launch_of(kernel, plan.rows, panel_rows, weights, chunks, self.shared_bytes // itemsize, itemsize)
        rows = plan.rows, self._no_cell if plan.counted is None else plan.counted
        self.launch(*how, self._halted, *rows, work, (panel_rows, weights), args)

    def segment_sum(
        self, plan: SegmentPlan, work: Work, segments: Segments, table: Array, start: Array, out: Array
    ) -> None:
        """Set out[n] to scale[n] (start[n] + the sum of segment n's rows of `table`)."""
        rows, width = out.shape
        if width not in plan.runs:
            plan.runs[width] = sums.Runs(plan.listed_runs, self.zeros((plan.last_run + 1, width), np.float64))
        runs = plan.runs[width]
        self.run(sums.runs_of_rows, Grid(len(runs.listed)), work, (segments.indices, table), runs)
        self.run(sums.segment_sum, Grid(rows), work, segments, runs, table, start, out)

    def collect(self, plan: Grid, work: Work, totals: Array) -> None:
        """Set `totals` to the sum of the thread blocks' gradients, and clear those."""
        self._reduce(reductions.collect, blocks_for(plan.rows, COLUMNS), work.partial, totals)

    def list_arcs(self, flags: Array, leaving: Segments, listed: Array) -> Counted:
        """Fill `listed` with the arcs that leave the flagged nodes, and return their number."""
        blocks = max(1, blocks_for(len(flags)))
        share = -(-len(flags) // blocks)
        self._reduce(reductions.count_arcs, blocks, flags, share, leaving, self._counts)
        self._reduce(reductions.list_arcs, blocks, flags, share, leaving, self._counts, listed, self._total)
        return Counted(self, self._total, len(listed))

    @contextlib.contextmanager
    def timing(self, note: Callable[[float], object]) -> Iterator[None]:
        """Give `note` the seconds of the block's launches. Under the simulator they are NaN.

        The host's work between them is left out: in a fit it overlaps with the kernels, and most reads are not made.
        But work that ends in an upload is included, as that of a user's loss is.
        """
        if SIMULATED:
            yield
            note(math.nan)
            return
        with self._gpu.current:
            timing = _Timing(_now(), [])
        self._timings.append(timing)
        try:
            yield
        finally:
            self._timings.pop()
        with self._gpu.current:
            cuda.synchronize()
            note(sum(start.elapsed_time(end) for start, end in timing.spans) / 1000)

    @contextlib.contextmanager
    def _between_events(self) -> Iterator[None]:
        """Time a launch. Both events are made beforehand, so that making them is not timed."""
        start, end = cuda.event(), cuda.event()
        start.record()
        yield
        end.record()
        for timing in self._timings:
            timing.spans.append((start, end))

    # The stopping test

    def gauge(self, gain: float, floor: float) -> Gauge:
        """What measures the steps of `take_steps`. `Residual` says how `gain` and `floor` enter."""
        return Gauge(self._peaks, self.dtype.type(gain), self.dtype.type(min(floor, self._largest)))

    def measure(self, plan: Grid, work: Work, old: Array, new: Array, gauge: Gauge) -> None:
        """Leave the step from `old` to `new` in the gauge."""
        self.run(stopping.measure, Grid(plan.rows, max(new.shape[1], stopping.FIGURES)), work, old, new, gauge)

    def take_steps(self, launch_step: Callable[[int], None], count: int, limits: list[float]) -> list[Residual]:
        """Queue the steps 0 .. count - 1, each of which measures itself, and wait for their residuals.

        The GPU skips all that follow a step which, by the `limits` of `Stopping`, may be the last.
        """
        if len(self._log) < count:
            self._log = self.zeros((2 * count, 4))
        on_device = tuple(map(self.dtype.type, limits))
        try:
            for number in range(count):
                launch_step(number)
                place = number, number == count - 1
                self._reduce(reductions.judge, 1, self._halted, self._peaks, on_device, self._log, *place)
        except BaseException:  # such as Ctrl-C between a step and its test
            self.clear(self._peaks)
            self.clear(self._halted)
            raise
        residuals = []
        for change, size, pending, halts in self.host(self._log)[:count].tolist():
            residuals.append(Residual(change, size, pending))
            if halts:
                break
        return residuals

    def _peaks_after(self, launch: Callable[[], None]) -> Residual:
        """The three maxima that a launch leaves in the peaks."""
        return self.take_steps(lambda _: launch(), 1, [0.0] * 6)[0]

    def residual(self, plan: Grid, work: Work, old: Array, new: Array, gain: float, floor: float) -> Residual:
        """Measure the step from `old` to `new`. `Residual` says how `gain` and `floor` enter."""
        return self._peaks_after(lambda: self.measure(plan, work, old, new, self.gauge(gain, floor)))

    def extremes(self, values: Array) -> tuple[float, float]:
        """The size of the smallest row that is not zero (0 if all are), and that of the largest."""
        blocks = blocks_for(len(values), TEAM)
        most, inverse, _ = self._peaks_after(lambda: self._reduce(reductions.extremes, blocks, values, self._peaks))
        least = 1 / inverse if inverse else 0.0
        return least, most
