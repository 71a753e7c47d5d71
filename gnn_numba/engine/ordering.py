"""The orders in which kernels go through a graph's arcs and nodes. Each is computed once for each graph."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gnn_numba.graph import Graph, offsets, unchecked_graph
from gnn_numba.kernels.cpu.components import find_components
from gnn_numba.kernels.cpu.device import writable
from gnn_numba.kernels.cpu.rows import AHEAD, RUN, Adjacency
from gnn_numba.kernels.jit import kernel
from gnn_numba.kernels.layout import Array


class SortedArcs(NamedTuple):
    """The arcs as kernels number them: by target. Ties keep their input order, which gives the positional slots."""

    source: np.ndarray
    target: np.ndarray
    arc_labels: np.ndarray
    first_in: np.ndarray
    """The arcs into n are first_in[n] .. first_in[n + 1] - 1."""
    first_out: np.ndarray
    leaving: np.ndarray
    """The arcs that leave u are leaving[first_out[u] : first_out[u + 1]]."""
    given_target: np.ndarray
    """The targets in the graph's own order of arcs."""

    def as_given(self, rows: np.ndarray) -> np.ndarray:
        """A row for each arc, put back in the graph's own order."""
        result = np.empty_like(rows)
        if rows.size:
            result[counting_argsort(self.given_target, self.first_in)] = rows
        return result


@kernel
def _counting_sort(keys: Array, next_free: Array, order: Array) -> None:
    for k in range(len(keys)):
        order[next_free[keys[k]]] = k
        next_free[keys[k]] += 1


def counting_argsort(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A stable argsort of small integers, in whose result key k starts at starts[k]."""
    order = np.empty(len(keys), np.int32)
    _counting_sort(writable(keys), starts.copy(), order)
    return order


def _sort_arcs(graph: Graph) -> SortedArcs:
    source, target = graph.edge_index
    arc_labels = graph.arc_labels
    first_in = offsets(graph.in_degree)
    first_out = offsets(graph.out_degree)
    if (target[1:] < target[:-1]).any():
        order = counting_argsort(target, first_in)
        source, target = source[order], target[order]
        if arc_labels.size:
            arc_labels = arc_labels[order]
    leaving = counting_argsort(source, first_out)
    return SortedArcs(source, target, arc_labels, first_in, first_out, leaving, graph.edge_index[1])


def sorted_arcs(graph: Graph) -> SortedArcs:
    """The graph's arcs, sorted by target."""
    return graph.derived(_sort_arcs)


def components(graph: Graph) -> np.ndarray:
    """For each node, the first node of its connected component."""
    arcs = sorted_arcs(graph)
    first_node = np.empty(graph.num_nodes, np.int32)
    find_components(writable(arcs.source), writable(arcs.target), first_node)
    return first_node


_NEAR = 2**14
"""Rows up to so far apart are likely to be in the cache together."""
LEAST_TO_RENUMBER = 8 * _NEAR
"""The rows of fewer nodes fit the caches in any order."""


@kernel
def _breadth_first(source: Array, target: Array, by_node: tuple, order: Array, place: Array) -> None:
    """List the nodes as a search finds them, along arcs in either direction. The inverse, `place`, starts at −1."""
    first_in, first_out, leaving = by_node
    found = 0
    unseen = 0
    for k in range(len(order)):
        if k == found:  # the next component
            while place[unseen] >= 0:
                unseen += 1
            order[k], place[unseen] = unseen, k
            found += 1
        n = order[k]
        for a in range(first_in[n], first_in[n + 1]):
            if place[source[a]] < 0:
                order[found], place[source[a]] = source[a], found
                found += 1
        for j in range(first_out[n], first_out[n + 1]):
            if place[target[leaving[j]]] < 0:
                order[found], place[target[leaving[j]]] = target[leaving[j]], found
                found += 1


def renumbered(graph: Graph) -> tuple[Graph, np.ndarray] | None:
    """The graph with neighbours near each other in memory, and each node's old number. None where that gains little.

    The new graph keeps the order of the arcs into each node, and names its nodes as the old one does.
    """
    if graph.num_nodes < LEAST_TO_RENUMBER or graph.num_arcs < graph.num_nodes:
        return None
    sample = graph.edge_index[:, :: graph.num_arcs // 4096 + 1]
    near_before = _share_near(sample)
    if near_before > 0.5:
        return None
    arcs = _sort_arcs(graph)  # which the old graph is not to keep
    order, place = np.full((2, graph.num_nodes), -1, np.int32)
    _breadth_first(
        writable(arcs.source), writable(arcs.target), (arcs.first_in, arcs.first_out, arcs.leaving), order, place
    )
    del arcs
    if _share_near(place[sample]) < near_before + 0.4:  # as in a random graph
        return None
    ends = place[graph.edge_index]
    by_target = counting_argsort(ends[1], offsets(graph.in_degree[order]))
    ids = order if graph.node_ids is None else graph.node_ids[order]
    labels = graph.node_labels[order], graph.arc_labels[by_target]
    return unchecked_graph(ends.take(by_target, axis=1), *labels, graph.graph_index[order], ids), order


def _share_near(edge_index: np.ndarray) -> float:
    return float(np.mean(np.abs(edge_index[0] - edge_index[1]) < _NEAR))


@kernel
def _colour(source: Array, target: Array, by_node: tuple, colour: Array, taken_for: Array) -> None:
    """Give each node in turn the lowest colour that no earlier neighbour has."""
    first_in, first_out, leaving = by_node
    for n in range(len(colour)):
        for a in range(first_in[n], first_in[n + 1]):
            if source[a] < n:
                taken_for[colour[source[a]]] = n
        for k in range(first_out[n], first_out[n + 1]):
            if target[leaving[k]] < n:
                taken_for[colour[target[leaving[k]]]] = n
        while taken_for[colour[n]] == n:
            colour[n] += 1


def colours(graph: Graph) -> np.ndarray:
    """A greedy colouring. No arc joins two nodes of one colour, so those can be updated in any order."""
    arcs = sorted_arcs(graph)
    colour = np.zeros(graph.num_nodes, np.int32)
    taken_for = np.full(graph.num_nodes + 1, -1, np.int32)
    by_node = arcs.first_in, arcs.first_out, arcs.leaving
    _colour(writable(arcs.source), writable(arcs.target), by_node, colour, taken_for)
    return colour


@kernel
def _list_neighbours(nodes: Array, indptr: Array, indices: Array, far_end: Array, neighbour: Array, arc: Array) -> None:
    """For the nodes in turn, list the far end of each one's arcs and, if `arc` has room, those arcs' numbers."""
    filled = 0
    for n in nodes:
        for k in range(indptr[n], indptr[n + 1]):
            a = indices[k] if len(indices) else k
            neighbour[filled] = far_end[a]
            if len(arc):
                arc[filled] = a
            filled += 1


@dataclass(frozen=True)
class AdjacencyOf:
    """Builds one of a graph's adjacency lists. It is a key for `Graph.derived`, which keeps the result."""

    outgoing: bool
    """Whether it lists the arcs that leave each node, or those that enter it."""
    by_colour: bool
    """Whether the nodes are in order of colour, or in their own order."""
    with_arc_numbers: bool

    def __call__(self, graph: Graph) -> tuple[Adjacency, np.ndarray]:
        """The list, and where each colour starts among its nodes. Without `by_colour`, all have one colour."""
        arcs = sorted_arcs(graph)
        if self.by_colour:
            colour = graph.derived(colours)
            nodes = np.argsort(colour, kind="stable").astype(np.int32)
        else:
            colour = np.zeros(graph.num_nodes, np.int32)
            nodes = np.arange(graph.num_nodes, dtype=np.int32)
        if self.outgoing:
            degree = graph.out_degree
            by_node = arcs.first_out, arcs.leaving, arcs.target
        else:
            degree = graph.in_degree
            by_node = arcs.first_in, np.zeros(0, np.int32), arcs.source
        neighbour = np.zeros(graph.num_arcs + AHEAD, np.int32)
        arc = np.empty(graph.num_arcs if self.with_arc_numbers else 0, np.int32)
        _list_neighbours(nodes, *map(writable, by_node), neighbour, arc)
        has_hubs = bool(degree.max(initial=0) > RUN)
        adjacency = Adjacency(nodes, offsets(degree[nodes]), neighbour, arc, has_hubs)
        return adjacency, offsets(np.bincount(colour, minlength=1))
