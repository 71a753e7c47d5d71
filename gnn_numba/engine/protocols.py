"""What an epoch needs of a device, of a loss and of other processes.

The devices are in `kernels/cpu/device.py` and `kernels/cuda/device.py`, the losses in `training/losses.py`, and the
ranks of MPI in `parallel/`.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Protocol, SupportsInt, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.kernels.layout import Array, Kernel, Plan, Residual, Segments, Work

if TYPE_CHECKING:
    from gnn_numba.parallel.halo import Halo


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


T = TypeVar("T")


class Communicator:
    """The processes that work on one job. This is that of one, for which every collective operation is trivial."""

    rank = 0
    size = 1
    """The number of processes."""

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The sum of every process's array."""
        return values

    def max(self, *values: float) -> tuple[float, ...]:
        """The largest of each value over the processes."""
        return values

    def allgather(self, value: T) -> list[T]:
        """Every process's value."""
        return [value]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and nothing on the others."""
        return [value]

    def take_traffic(self) -> dict[str, int]:
        """The messages and bytes of this rank's halo exchanges since the last call, as columns of the history."""
        return {}

    def abort(self, status: int) -> None:
        """End all ranks, which may be waiting for this one."""

    def sleep_until_all_arrive(self) -> None:
        """A barrier that leaves the cores to those who still work. MPI's own keeps them busy."""

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """Around work without messages: an error on any rank is raised on all."""
        yield

    @contextmanager
    def aborting_on_error(self) -> Iterator[None]:
        """Around work with messages: an error that the other ranks cannot know of ends the job."""
        yield

    @contextmanager
    def own_cores(self) -> Iterator[None]:
        """Within this, use only this rank's share of the cores that several ranks may run on."""
        yield

    def check_agreed(self, value: object, otherwise: str) -> None:
        """Raise an `InputError` on every process, unless all have this value."""
        values = self.allgather(value)
        with self.sharing_errors():
            if any(theirs != values[0] for theirs in values[1:]):
                raise InputError(otherwise)


ONE_PROCESS = Communicator()


class Share(Graph):
    """One process's share of a graph."""

    halo: "Halo"
    whole: tuple[int, int]
    """The nodes and the arcs of the whole graph."""
    fan_out: np.ndarray
    """For each node, in the whole graph: its out-degree, and Σ 1 / in-degree of its arcs' targets."""


def own_nodes(graph: Graph) -> int:
    """The number of nodes that are not ghosts. They come first."""
    return graph.halo.owned if isinstance(graph, Share) else graph.num_nodes
