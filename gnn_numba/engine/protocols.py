"""What an epoch needs of a device and of a loss.

The devices are in `kernels/cpu/device.py` and `kernels/cuda/device.py`, and the losses in `training/objectives.py`
and `training/own_loss.py`.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol, SupportsInt

import numpy as np
from numpy.typing import DTypeLike

from gnn_numba.kernels.layout import Array, Kernel, Plan, Residual, Segments, Work


class Device(Protocol):
    """Memory and kernel launches, in one precision."""

    tile: int
    """The rows that one kernel body works on."""
    dtype: np.dtype
    most_chunks: int
    """The most parts that a plan cuts rows into. It can be lowered before any is made."""

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Array:
        """A new array of zeros, by default in the device's precision."""

    def array(self, values: np.ndarray) -> Array:
        """`values` on the device, where they may share the host's memory."""

    def host(self, array: Array) -> np.ndarray:
        """A copy on the host."""

    def release(self, array: Array) -> np.ndarray:
        """The array on the host, without a copy where none is needed. Later kernels may change it."""

    def upload(self, array: Array, values: np.ndarray) -> None:
        """array ← values, which are on the host."""

    def copy(self, array: Array, other: Array) -> None:
        """array ← other"""

    def clear(self, array: Array) -> None:
        """array ← 0"""

    def free_bytes(self) -> float | None:
        """The free memory of a device that has its own."""

    def work(self, weights: Array, panel_rows: int, rows: int) -> Work:
        """Scratch, and a gradient for each chunk, for kernels over at most `rows` rows."""

    def work_bytes(self, weights: int, panel_rows: int, rows: int, itemsize: int) -> int:
        """The memory that `work` would take."""

    def plan(self, rows: SupportsInt, panel_rows: int = 0) -> Plan:
        """Share out rows of equal cost among the device's threads. `panel_rows` says that lower panels will do."""

    def balanced_plan(self, indptr: np.ndarray, /) -> Plan:
        """Share out the segments of a CSR index by their numbers of members."""

    def run(self, kernel: Kernel, plan: Plan, work: Work, *args: object) -> None:
        """Launch a `@tiled` kernel."""

    def segment_sum(self, plan: Plan, work: Work, segments: Segments, table: Array, start: Array, out: Array) -> None:
        """out[n] = scale[n] (start[n] + Σ table[members of n]). An empty `start` is zero."""

    def collect(self, plan: Plan, work: Work, sums: Array) -> None:
        """sums ← the sum of the chunks' gradients, in a fixed order. Those start again from 0."""

    def residual(self, plan: Plan, work: Work, old: Array, new: Array, gain: float, floor: float) -> Residual:
        """How far `new` is from `old`. `Stopping` describes the gain and the floor."""

    def extremes(self, values: Array) -> tuple[float, float]:
        """The size of the smallest row that is not zero (0 if all are), and that of the largest."""

    def list_arcs(self, flags: Array, leaving: Segments, listed: Array) -> SupportsInt:
        """Fill `listed` with the arcs that leave flagged nodes, and return their number. A GPU keeps it to itself."""

    def timing(self, note: Callable[[float], object]) -> AbstractContextManager[None]:
        """A block, at whose end `note` is given the seconds that its kernels took."""


class Loss(Protocol):
    """e, as a function of the outputs of one bound graph."""

    @property
    def bounded(self) -> bool:
        """Whether ∂e/∂o is at most about 1 on any data, so that a row with a far smaller one needs no precision."""

    def differentiate(self, outputs: Array, slope: Array) -> None:
        """Set slope = ∂e/∂o. A loss that has a value adds it to the parameters' totals."""
