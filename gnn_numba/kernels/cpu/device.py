"""Memory and kernel launches on the CPU: a `Device` of `engine/protocols.py`."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import SupportsInt

import numba
import numpy as np
from numpy.typing import DTypeLike

from gnn_numba.errors import BackendError
from gnn_numba.kernels import jit, progress
from gnn_numba.kernels.cpu import launches, reductions
from gnn_numba.kernels.cpu.launches import MAX_CHUNKS, TILE, Chunks
from gnn_numba.kernels.cpu.simd import LINE
from gnn_numba.kernels.layout import PANELS, TOTALS, Array, Kernel, Plan, Residual, Segments, Work

_ALIGNMENT = 64
_LINE = LINE.single
_STRIDE = TILE + _LINE  # a power of two would map a panel's rows to a few cache sets


def _tiles(rows: int) -> int:
    return (rows + TILE - 1) // TILE


@jit.kernel
def _cut_evenly(indptr: Array, bounds: Array) -> None:
    """Fill the bounds of chunks of equal cost. A member costs 1 and a segment 4, and a chunk starts on a cache line."""
    rows = len(indptr) - 1
    chunks = len(bounds) - 1
    row = 0
    for chunk in range(1, chunks + 1):
        share = (indptr[rows] - indptr[0] + 4 * rows) * chunk // chunks
        while indptr[row] - indptr[0] + 4 * row < share:
            row = min(row + _LINE, rows)
        bounds[chunk] = row


class CpuDevice:
    """The CPU as a `Device`, for one floating-point type. Its arrays are NumPy's."""

    tile = TILE
    most_chunks = MAX_CHUNKS

    def __init__(self, dtype: str) -> None:
        if numba.config.DISABLE_JIT:
            raise BackendError("the kernels cannot run as plain Python: unset NUMBA_DISABLE_JIT")
        launches.start_threads()
        self.dtype = np.dtype(dtype)
        self._peaks = self.zeros((MAX_CHUNKS, 3, LINE.single))
        self._peak = self.zeros((3,))

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        """A new array of zeros that starts on a cache line."""
        kind = np.dtype(dtype or self.dtype)
        size = math.prod(shape) * kind.itemsize
        raw = np.zeros(size + _ALIGNMENT, np.uint8)
        skip = -raw.__array_interface__["data"][0] % _ALIGNMENT
        return raw[skip : skip + size].view(kind).reshape(shape)

    def array(self, values: np.ndarray) -> Array:
        """`values` for kernels to read. They are not copied without need."""
        return writable(values)

    def host(self, array: Array) -> np.ndarray:
        """A copy of an array."""
        return array.copy()

    def release(self, array: Array) -> np.ndarray:
        """An array that kernels no longer need, for the caller to keep. It is not copied."""
        return array

    def upload(self, array: Array, values: np.ndarray) -> None:
        """Overwrite `array` with `values`."""
        array[...] = values

    def copy(self, array: Array, other: Array) -> None:
        """Overwrite `array` with `other`."""
        array[...] = other

    def clear(self, array: Array) -> None:
        """Fill an array with zeros."""
        array.view(np.uint8).fill(0)  # NumPy fills bytes several times as fast as floats

    def chunks(self, rows: int) -> int:
        """Into how many chunks so many rows are cut."""
        return min(self.most_chunks, _tiles(rows))

    def work(self, weights: Array, panel_rows: int, rows: int) -> Work:
        """Allocate the partial gradients and the scratch panels, for kernels of at most `rows` rows."""
        partial = self.zeros((max(1, self.chunks(rows)), len(weights) + TOTALS), np.float64)
        scratch = self.zeros((numba.config.NUMBA_NUM_THREADS, PANELS * panel_rows, _STRIDE))
        return Work(weights, partial, scratch)

    def free_bytes(self) -> None:
        """None: the CPU has no memory of its own, apart from the host's."""
        return None

    def work_bytes(self, weights: int, panel_rows: int, rows: int, itemsize: int) -> int:
        """About how many bytes `work` allocates."""
        partial = 8 * self.chunks(rows) * weights
        scratch = numba.config.NUMBA_NUM_THREADS * PANELS * panel_rows * _STRIDE * itemsize
        return partial + scratch

    def plan(self, rows: SupportsInt, panel_rows: int = 0) -> Plan:
        """Cut the rows into even chunks of whole tiles."""
        rows = int(rows)
        chunks = self.chunks(rows)
        first_tiles = np.arange(chunks + 1) * _tiles(rows) // max(chunks, 1)
        return Chunks(np.minimum(first_tiles * TILE, rows))

    def balanced_plan(self, first: np.ndarray) -> Plan:
        """Cut segments into chunks with about equal numbers of members. `first` is their `indptr`."""
        bounds = np.zeros(self.chunks(len(first) - 1) + 1, np.int64)
        _cut_evenly(writable(first), bounds)
        return Chunks(bounds)

    def call(self, kernel: Kernel, *args: object) -> int:
        """Launch a kernel that is not `@tiled`. The flop counter overrides this and `run`."""
        with launches.lock:
            return kernel(*args)

    def run(self, kernel: Kernel, plan: Plan, work: Work, *args: object) -> None:
        """Launch a `@tiled` kernel over the rows of `plan`."""
        plan.launch(kernel, work, args)

    def segment_sum(self, plan: Plan, work: Work, segments: Segments, table: Array, start: Array, out: Array) -> None:
        """Set out[n] to scale[n] (start[n] + the sum of segment n's rows of `table`)."""
        self.run(reductions.segment_sum, plan, work, segments, table, start, out)

    def collect(self, plan: Plan, work: Work, sums: Array) -> None:
        """Set `sums` to the sum of the chunks' gradients, and clear those."""
        self.run(reductions.collect, plan, work, work.partial, sums)

    def residual(self, plan: Plan, work: Work, old: Array, new: Array, gain: float, floor: float) -> Residual:
        """Measure the step from `old` to `new`. `Residual` says how `gain` and `floor` enter."""
        self.run(reductions.residual, plan, work, old, new, self.dtype.type(gain), self.dtype.type(floor), self._peaks)
        self.call(reductions.take_peaks, self._peaks, plan.count, self._peak)
        return Residual(*self._peak.tolist())

    def extremes(self, values: Array) -> tuple[float, float]:
        """The size of the smallest row that is not zero (0 if all are), and that of the largest."""
        self.call(reductions.extremes, values, self._peak)
        least, most, _ = self._peak.tolist()
        return least, most

    def list_arcs(self, flags: Array, leaving: Segments, listed: Array) -> int:
        """Fill `listed` with the arcs that leave the flagged nodes, and return their number."""
        return self.call(reductions.list_arcs, flags, leaving, listed)

    @contextlib.contextmanager
    def timing(self, note: Callable[[float], object]) -> Iterator[None]:
        """Give `note` the seconds that the block takes, without any compilation."""
        start = progress.clock()
        yield
        note(progress.clock() - start)


class _Unlocked:
    """A read-only array's memory, without the flag."""

    def __init__(self, owner: np.ndarray) -> None:
        self.owner = owner
        self.__array_interface__ = {**owner.__array_interface__, "data": (owner.ctypes.data, False)}


def writable(values: np.ndarray) -> np.ndarray:
    """`values` as a contiguous array without the read-only flag.

    Read-only arrays are a type of their own to Numba, and would compile every kernel again.
    """
    values = np.ascontiguousarray(values)
    return values if values.flags.writeable else np.asarray(_Unlocked(values))
