"""Memory and kernel launches on the CPU. `cuda/device.py` offers the same methods."""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from gnn_numba.kernels.cpu import reductions
from gnn_numba.kernels.cpu.simd import LINE
from gnn_numba.kernels.cpu.tiling import MAX_CHUNKS, TILE
from gnn_numba.kernels.layout import PANELS, TOTALS, Array, Segments, Work

Plan = Any
"""How a kernel's rows are shared out."""

_ALIGNMENT = 64
_STRIDE = TILE + LINE.single  # a power of two would map a panel's rows to a few cache sets
# Numba's fallback threading layer aborts the process if two threads launch at once.
_LAUNCH = threading.RLock()


def start_threads() -> int:
    """Start Numba's threading layer, which cached kernels expect, and return the number of threads.

    GNU OpenMP's threads spin for milliseconds between launches. When other processes share the cores, that
    makes short kernels tens of times slower, so unless the user has chosen otherwise they soon sleep.
    """
    with _LAUNCH:
        ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
        if ours:
            os.environ["GOMP_SPINCOUNT"] = "3000"
        try:
            return numba.get_num_threads()
        finally:
            if ours:
                del os.environ["GOMP_SPINCOUNT"]


class CpuDevice:
    tile = TILE

    def __init__(self, dtype: str) -> None:
        start_threads()
        self.dtype = np.dtype(dtype)
        self._peaks, self._peak = self.zeros((MAX_CHUNKS, 2, LINE.single)), self.zeros((2,))

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        kind = np.dtype(dtype or self.dtype)
        size = math.prod(shape) * kind.itemsize
        raw = np.zeros(size + _ALIGNMENT, np.uint8)
        skip = -raw.ctypes.data % _ALIGNMENT
        return raw[skip : skip + size].view(kind).reshape(shape)

    def array(self, values: np.ndarray) -> Array:
        """`values` for kernels to read. They are not copied without need."""
        values = np.ascontiguousarray(values)
        if values.flags.writeable:
            return values
        # Read-only arrays are a type of their own to Numba, and would compile every kernel again.
        return np.asarray(_Unlocked(values))

    def host(self, array: Array) -> np.ndarray:
        return array.copy()

    def upload(self, array: Array, values: np.ndarray) -> None:
        array[...] = values

    def copy(self, array: Array, other: Array) -> None:
        array[...] = other

    def clear(self, array: Array) -> None:
        array.fill(0)

    @staticmethod
    def chunks(rows: int) -> int:
        return min(MAX_CHUNKS, -(-rows // TILE))

    def work(self, weights: Array, panel_rows: int, rows: int) -> Work:
        """Scratch for each thread, and a gradient for each chunk of at most `rows` rows."""
        partial = self.zeros((max(1, self.chunks(rows)), len(weights) + TOTALS), np.float64)
        return Work(weights, partial, self.zeros((numba.config.NUMBA_NUM_THREADS, PANELS * panel_rows, _STRIDE)))

    @classmethod
    def work_bytes(cls, weights: int, panel_rows: int, rows: int, itemsize: int) -> int:
        return (
            8 * cls.chunks(rows) * weights + numba.config.NUMBA_NUM_THREADS * PANELS * panel_rows * _STRIDE * itemsize
        )

    def plan(self, rows: int) -> Plan:
        """Even chunks of whole tiles."""
        chunks = self.chunks(rows)
        return np.minimum(np.arange(chunks + 1) * -(-rows // TILE) // max(chunks, 1) * TILE, rows)

    def balanced_plan(self, first: np.ndarray) -> Plan:
        """Chunks of segments with about equal numbers of members. A segment itself weighs as much as four."""
        rows = len(first) - 1
        edges = np.append(np.arange(0, rows, LINE.single), rows)
        cost = first[edges] + 4 * edges
        return edges[np.searchsorted(cost, np.linspace(0, cost[-1], self.chunks(rows) + 1).round())]

    def compiled(self, kernel: Any) -> Any:
        """What runs in the place of `kernel`. The flop counter overrides this."""
        return kernel

    def run(self, kernel: Any, *args: Any) -> Any:
        with _LAUNCH:
            return self.compiled(kernel)(*args)

    def segment_sum(self, plan: Plan, work: Work, segments: Segments, table: Array, start: Array, out: Array) -> None:
        self.run(reductions.segment_sum, plan, work, segments, table, start, out)

    def residual(self, plan: Plan, work: Work, old: Array, new: Array) -> tuple[float, float]:
        """max|new − old| and max|new|. NaN is kept."""
        self.run(reductions.residual, plan, work, old, new, self._peaks)
        self.run(reductions.take_peaks, self._peaks, len(plan) - 1, self._peak)
        change, size = self._peak.tolist()
        return change, size

    def list_arcs(self, work: Work, flags: Array, leaving: Segments, listed: Array) -> tuple[Plan, int]:
        """Fill `listed` with the arcs that leave flagged nodes. Returns a plan for them, and their number."""
        plan = np.zeros(len(work.partial) + 1, np.int64)
        chunks = self.run(reductions.list_arcs, flags, leaving, listed, plan)
        return plan[: chunks + 1], int(plan[chunks])

    def timed(self, call: Callable[[], Any]) -> tuple[Any, float]:
        """The result of `call`, and the seconds that it took."""
        start = time.perf_counter()
        return call(), time.perf_counter() - start


class _Unlocked:
    """A read-only array's memory, without the flag."""

    def __init__(self, owner: np.ndarray) -> None:
        self.owner = owner
        self.__array_interface__ = {**owner.__array_interface__, "data": (owner.ctypes.data, False)}
