"""How many hops it takes to cross each connected component of a graph."""

from dataclasses import replace

import numpy as np

from gnn_numba.graph import Graph
from gnn_numba.training.recipes import THIN, Shape


def with_hops(shape: Shape, graph: Graph, nodes: np.ndarray) -> Shape:
    """The shape with the hops across the components of a mask of nodes, if the graph is `THIN`."""
    if graph.num_arcs > THIN * graph.num_nodes:
        return shape
    return replace(shape, hops=int(np.median(hops_across(graph)[nodes])))


def hops_across(graph: Graph) -> np.ndarray:
    """For each node, the diameter of its component, whichever way the arcs point. It is exact on trees.

    A search from any node finds one that is far away, and a search from that one gives a lower bound.
    """
    from scipy.sparse import csgraph, csr_array

    shape = graph.num_nodes, graph.num_nodes
    adjacency = csr_array((np.ones(graph.num_arcs), tuple(graph.edge_index)), shape)
    component = graph.components()
    last_of_each = np.cumsum(np.bincount(component)) - 1
    distance = np.zeros(graph.num_nodes)
    for _ in range(2):
        farthest = np.lexsort((distance, component))[last_of_each]
        distance = csgraph.dijkstra(adjacency, directed=False, indices=farthest, unweighted=True, min_only=True)
    farthest = np.lexsort((distance, component))[last_of_each]
    return distance[farthest].astype(int)[component]
