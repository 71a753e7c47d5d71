"""A graph's arcs sorted by target and by source, computed once for each graph."""

from typing import NamedTuple

import numpy as np

from gnn_numba.graph import Graph, offsets
from gnn_numba.kernels.cpu.device import writable
from gnn_numba.kernels.jit import kernel
from gnn_numba.kernels.layout import Array


class Ordering(NamedTuple):
    """Kernels number the arcs by target. Ties keep their input order, which gives the positional slots."""

    source: np.ndarray
    target: np.ndarray
    arc_labels: np.ndarray
    first_in: np.ndarray
    first_out: np.ndarray
    leaving: np.ndarray  # the arcs that leave u are leaving[first_out[u] : first_out[u + 1]]
    given_target: np.ndarray  # in the graph's own order

    def as_given(self, rows: np.ndarray) -> np.ndarray:
        """A row for each arc, back in the graph's own order."""
        result = np.empty_like(rows)
        if rows.size:
            result[grouped(self.given_target, self.first_in)] = rows
        return result


@kernel
def _counting_sort(keys: Array, free: Array, order: Array) -> None:
    for k in range(len(keys)):
        order[free[keys[k]]] = k
        free[keys[k]] += 1


def grouped(keys: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A stable argsort of small integers, where key k starts at first[k]."""
    order = np.empty(len(keys), np.int32)
    _counting_sort(writable(keys), first.copy(), order)
    return order


def _sorted(graph: Graph) -> Ordering:
    (source, target), arc_labels = graph.edge_index, graph.arc_labels
    first_in, first_out = offsets(graph.in_degree), offsets(graph.out_degree)
    if (target[1:] < target[:-1]).any():
        order = grouped(target, first_in)
        source, target, arc_labels = source[order], target[order], arc_labels[order] if arc_labels.size else arc_labels
    return Ordering(source, target, arc_labels, first_in, first_out, grouped(source, first_out), graph.edge_index[1])


def ordering(graph: Graph) -> Ordering:
    return graph.derived(_sorted)
