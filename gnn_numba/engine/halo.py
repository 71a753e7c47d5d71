"""One rank's share of a graph that is split across ranks.

A rank owns some nodes, and has all arcs into them. The other sources of those arcs are its ghosts, which come last.
States flow from owners to ghosts. What is summed by source (z, and the column norms) flows back.
"""

from typing import Protocol

import numpy as np

from gnn_numba.graph import Graph


class Halo(Protocol):
    """Every rank makes the same calls in the same order. `name` is the instruction that the traffic counts under."""

    owned: int
    border: np.ndarray
    """The own nodes that are ghosts elsewhere."""

    def spread(self, rows: np.ndarray, name: str) -> None:
        """Give each ghost its owner's row."""

    def gather(self, rows: np.ndarray, into: np.ndarray, name: str) -> None:
        """Add each ghost's row to its owner's row of `into`, and clear it."""

    def close(self) -> None: ...


class Share(Graph):
    halo: Halo
    whole: tuple[int, int]
    """The nodes and the arcs of the whole graph."""
    fan_out: np.ndarray
    """For each node in the whole graph: its out-degree, and Σ 1 / in-degree of its arcs' targets."""


def halo_of(graph: Graph) -> Halo | None:
    return graph.halo if isinstance(graph, Share) else None
