"""Find the graphs of a set that are copies of each other, in whatever order they list their nodes."""

import numpy as np
import pandas as pd
from pandas.util import hash_array

from gnn_numba._arrays import Matrix
from gnn_numba.graph import Graph

_MOST_ROUNDS = 64


def row_hashes(table: Matrix) -> np.ndarray:
    """A hash of each row of numbers, to single precision."""
    projected = table @ np.cos(np.arange(1.0, 1 + table.shape[1]) ** 2)
    mantissa, exponent = np.frexp(projected)
    return hash_array(np.ldexp(mantissa.astype(np.float32).astype(float), exponent) + 0.0)


def copies(graph: Graph) -> np.ndarray:
    """For each graph, a number that only those share which the Weisfeiler-Leman test cannot tell from it."""
    sources, targets = graph.edge_index
    colours, of_arcs = row_hashes(graph.node_labels), row_hashes(graph.arc_labels)
    count = 0
    for _ in range(_MOST_ROUNDS):
        received = 5 * colours
        np.add.at(received, targets, hash_array(3 * colours[sources] + of_arcs))
        colours = hash_array(received)
        sums = np.zeros(graph.num_graphs, np.uint64)
        np.add.at(sums, graph.graph_index, colours)
        numbers, distinct = pd.factorize(sums)
        count, before = len(pd.unique(colours)), count
        if len(distinct) == graph.num_graphs or count == before:
            break
    return numbers
