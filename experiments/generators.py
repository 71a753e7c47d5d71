"""Seeded synthetic graphs and tasks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnn_numba import Graph
from gnn_numba.instrumentation.workloads import family_graph


class Labelled(NamedTuple):
    """A graph, and a target for each of its nodes."""

    graph: Graph
    y: np.ndarray


def regression(nodes: int, arcs: int, label_dim: int = 2, degrees: str = "regular", seed: int = 0) -> Labelled:
    """A graph of the family `degrees`, with random targets."""
    graph = family_graph(degrees, nodes, arcs, label_dim, seed=seed)
    return Labelled(graph, np.random.default_rng(seed + 1).normal(size=nodes))


def _is_connected(adjacency: np.ndarray) -> bool:
    reach = adjacency | np.eye(len(adjacency), dtype=bool)
    for _ in range(len(adjacency).bit_length()):  # each squaring doubles the length of the paths
        reach = reach @ reach
    return bool(reach[0].all())


def _random_graph(rng: np.random.Generator, size: int, pattern: np.ndarray, edges: int | None = None) -> np.ndarray:
    """The paper's random graph, with `pattern` induced on its first nodes.

    Each other pair is joined with probability 0.2 (or until there are `edges`), and more until it is connected.
    """
    adjacency = np.zeros((size, size), bool)
    adjacency[: len(pattern), : len(pattern)] = pattern
    pairs = np.transpose(np.triu_indices(size, 1))
    pairs = rng.permutation(pairs[pairs[:, 1] >= len(pattern)])
    count = rng.binomial(len(pairs), 0.2) if edges is None else edges - pattern.sum() // 2
    for k, (u, v) in enumerate(pairs):
        if k >= count and _is_connected(adjacency):
            break
        adjacency[u, v] = adjacency[v, u] = True
    return adjacency


def copies(
    adjacency: np.ndarray, labels: np.ndarray, pattern: np.ndarray, pattern_labels: np.ndarray
) -> Iterator[list[int]]:
    """Every induced copy of the pattern with the same labels, as the nodes that match the pattern's, in order.

    It is a depth-first search, which with labels prunes far faster than VF2.
    """
    partial: list[list[int]] = [[]]
    while partial:
        chosen = partial.pop()
        k = len(chosen)
        if k == len(pattern):
            yield chosen
            continue
        fits = (labels == pattern_labels[k]) & (adjacency[:, chosen] == pattern[k, :k]).all(1)
        partial += [[*chosen, int(node)] for node in np.flatnonzero(fits) if node not in chosen]


def subgraph_matching(graphs: int, size: int, pattern_size: int, seed: int, edges: int | None = None) -> Labelled:
    """The paper's task: +1 for nodes in a copy of one random pattern, else −1. Labels are noisy, then rescaled."""
    rng = np.random.default_rng([seed, size, pattern_size])
    pattern = _random_graph(rng, pattern_size, np.zeros((0, 0), bool))
    pattern_labels = rng.integers(11, size=pattern_size)
    labels = rng.integers(11, size=(graphs, size))
    labels[:, :pattern_size] = pattern_labels
    y = np.full((graphs, size), -1.0)
    arcs = []
    for k in range(graphs):
        order = rng.permutation(size)  # so that a node's position says nothing
        adjacency = _random_graph(rng, size, pattern, edges)[np.ix_(order, order)]
        labels[k] = labels[k, order]
        for copy in copies(adjacency, labels[k], pattern, pattern_labels):
            y[k, copy] = 1
        arcs.append(np.array(np.nonzero(adjacency)) + k * size)
    noisy = labels.ravel() + rng.normal(0, 0.25, labels.size)
    standardised = (noisy - 5) / np.sqrt(10)  # by the mean and the deviation of 0 .. 10
    graph_index = np.arange(labels.size) // size
    return Labelled(Graph(np.hstack(arcs), standardised, graph_index=graph_index), y.ravel())


def figure_5(graphs: int = 10, seed: int = 0) -> Labelled:
    """The base case of the paper's Fig. 5: graphs of 20 nodes and 40 edges."""
    return subgraph_matching(graphs, 20, 5, seed, edges=40)


def web_ranking(nodes: int, seed: int) -> Labelled:
    """PageRank (mean 1, damping 0.85), doubled on pages with exactly one of two topics."""
    rng = np.random.default_rng(seed)
    linking = rng.integers(nodes, size=10 * nodes)
    linked = (nodes * rng.random(10 * nodes) ** 1.5).astype(int)  # the first pages are the most popular
    arcs = np.unique([linking, linked], axis=1)
    source, target = arcs
    out_degree = np.bincount(source, minlength=nodes)
    rank = np.ones(nodes)
    for _ in range(200):
        rank = 0.15 + 0.85 * np.bincount(target, rank[source] / out_degree[source], nodes)
    topics = rng.random((nodes, 2)) < 0.5
    boost = np.where(topics.sum(1) == 1, 2, 1)
    return Labelled(Graph(arcs, topics), rank / rank.mean() * boost)


def chains(length: int, undirected: bool = False, count: int = 40) -> Labelled:
    """Chains of two classes, as in Gu et al. (2020). Only the label of a chain's first node shows its class."""
    nodes = np.arange(count * length)
    chain, place = np.divmod(nodes, length)
    y = chain % 2
    labels = np.eye(2)[y] * (place == 0)[:, None]
    later = nodes[place > 0]
    arcs = np.array([later - 1, later])
    return Labelled(Graph(np.hstack([arcs, arcs[::-1]]) if undirected else arcs, labels), y)
