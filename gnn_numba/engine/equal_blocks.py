"""Arcs that have the same block of A, so that the penalty can take one for all.

In the nonlinear model, an arc's block depends on its source, on its own label, and on its target's label. Where labels
are categories, many of the arcs that leave a node agree in both.
"""

import numpy as np

from gnn_numba.engine.buffers import BoundGraph
from gnn_numba.engine.ordering import sorted_arcs
from gnn_numba.graph import Graph
from gnn_numba.kernels.cpu.device import writable
from gnn_numba.kernels.jit import inline, kernel
from gnn_numba.kernels.layout import Array

_LOOK_BACK = 16  # arcs


@inline
def _same_rows(table: Array, first: int, second: int) -> bool:
    k = 0
    while k < table.shape[1] and table[first, k] == table[second, k]:
        k += 1
    return k == table.shape[1]


@kernel
def _merge(first_out: Array, leaving: Array, target: Array, of_node: Array, of_arc: Array, count: Array) -> None:
    """Move each arc's `count` to an arc that leaves the same node shortly before it, and has the same labels."""
    for u in range(len(first_out) - 1):
        for k in range(first_out[u] + 1, first_out[u + 1]):
            a = leaving[k]
            for earlier in range(max(first_out[u], k - _LOOK_BACK), k):
                b = leaving[earlier]
                if count[b] and _same_rows(of_node, target[a], target[b]) and _same_rows(of_arc, a, b):
                    count[b] += 1
                    count[a] = 0
                    break


def _bits(labels: np.ndarray) -> np.ndarray:
    """Labels of either precision as rows of 32-bit words, which one kernel can compare."""
    return writable(labels).view(np.int32)


def _counts(graph: Graph, of_node: np.ndarray) -> np.ndarray:
    arcs = sorted_arcs(graph)
    count = np.ones(graph.num_arcs, np.uint8)
    _merge(arcs.first_out, arcs.leaving, writable(arcs.target), of_node, _bits(arcs.arc_labels), count)
    return count


def _under_a_sum(graph: Graph) -> np.ndarray:
    return _counts(graph, _bits(graph.node_labels))


def _under_a_mean(graph: Graph) -> np.ndarray:
    """A mean also divides the block by the target's in-degree."""
    return _counts(graph, np.column_stack([graph.in_degree, _bits(graph.node_labels)]))


def multiplicity(bound: BoundGraph) -> np.ndarray:
    """For each arc, how many it stands for. That is 0 if another stands for it.

    Under dropout or with sparse labels, each arc stands for itself.
    """
    graph, options = bound.graph, bound.options
    if options.dropout or bound.job.nonzeros or not isinstance(graph.node_labels, np.ndarray):
        return np.ones(graph.num_arcs, np.uint8)
    return graph.derived(_under_a_mean if options.aggregation == "mean" else _under_a_sum)
