"""The two places where an epoch lets other processes in. One process needs neither; `parallel/` supplies both."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import numpy as np

from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.kernels.layout import Residual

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


class Halo(Protocol):
    """The border of one process's share of a graph.

    A process owns some nodes, and has all arcs into them. The other sources of those arcs are its ghosts, which come
    last. States flow from owners to ghosts. What is summed by source (z, and the column norms) flows back.

    Every process makes the same calls in the same order. `name` is the instruction that the traffic counts under.
    """

    owned: int
    """The number of nodes that are not ghosts."""
    border: np.ndarray
    """The own nodes that are ghosts elsewhere."""

    def spread(self, rows: np.ndarray, name: str) -> None:
        """Give each ghost its owner's row."""

    def gather(self, rows: np.ndarray, into: np.ndarray, name: str) -> None:
        """Add each ghost's row to its owner's row of `into`, and clear it."""

    def fused_steps(self, equation: Any, stopping: Any) -> Callable[[], Iterable[Residual]]:
        """The steps of a `FusedEquation`, with an exchange in each."""


class Share(Graph):
    """One process's share of a graph."""

    halo: Halo
    whole: tuple[int, int]
    """The nodes and the arcs of the whole graph."""
    fan_out: np.ndarray
    """For each node, in the whole graph: its out-degree, and Σ 1 / in-degree of its arcs' targets."""
