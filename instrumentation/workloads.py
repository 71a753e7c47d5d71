"""Inputs for measurements: families of graphs, parts of a user's graph, targets, and models with offending nodes."""

import math
from collections.abc import Callable

import numpy as np

from gnn_numba import Graph, InputError
from gnn_numba.engine import epoch
from gnn_numba.engine.diagnosis import node_norms
from gnn_numba.graph import adjacency_matrix
from gnn_numba.training.losses import CRITERIA
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot

Rng = np.random.Generator


def _random(nodes: int, arcs: int, rng: Rng) -> np.ndarray:
    """Both ends of each arc are drawn uniformly."""
    return rng.integers(nodes, size=(2, arcs))


def _regular(nodes: int, arcs: int, rng: Rng) -> np.ndarray:
    """In-degrees differ by at most one, and so do out-degrees."""
    targets = np.arange(arcs) * nodes // max(arcs, 1)
    renumbering = rng.permutation(nodes)
    sources = renumbering[rng.permutation(targets)]
    return np.stack([sources, targets])


def _power_law(nodes: int, arcs: int, rng: Rng) -> np.ndarray:
    """Squaring gives the node of rank k an expected in-degree ∝ 1/√k, so P(in-degree) ∝ in-degree⁻³."""
    sources = rng.integers(nodes, size=arcs)
    targets = (nodes * rng.random(arcs) ** 2).astype(int)
    return np.stack([sources, targets])


def _both_ways(edges: np.ndarray) -> np.ndarray:
    """Two arcs for each edge."""
    return np.hstack([edges, edges[::-1]])


def _grid(nodes: int, arcs: int, rng: Rng) -> np.ndarray:
    """Each cell and its four neighbours. The last row may be short, and `arcs` is ignored."""
    width = math.isqrt(nodes)
    cells = np.arange(nodes)
    with_right = cells[(cells % width < width - 1) & (cells < nodes - 1)]
    with_below = cells[:-width]
    across = np.stack([with_right, with_right + 1])
    down = np.stack([with_below, with_below + width])
    return _both_ways(np.hstack([across, down]))


def _geometric(nodes: int, arcs: int, rng: Rng) -> np.ndarray:
    """The closest pairs of random points in a square, numbered along strips so that neighbours are near in memory."""
    from scipy.spatial import KDTree

    points = rng.random((nodes, 2))
    strips = (points[:, 1] * math.sqrt(nodes) / 4).astype(int)
    points = points[np.lexsort((points[:, 0], strips))]

    edges = (arcs + 1) // 2
    tree = KDTree(points)
    radius = 1.1 * math.sqrt((arcs + 1) / math.pi) / nodes  # a little more than that many edges should need
    pairs = tree.query_pairs(radius, output_type="ndarray")
    while len(pairs) < edges:
        radius *= 1.2
        pairs = tree.query_pairs(radius, output_type="ndarray")

    distances = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    closest = pairs[np.argsort(distances, kind="stable")[:edges]]
    return _both_ways(closest.T)[:, :arcs]


FAMILIES: dict[str, Callable[[int, int, Rng], np.ndarray]] = {
    "random": _random,
    "regular": _regular,
    "power-law": _power_law,
    "grid": _grid,
    "geometric": _geometric,
}
"""Each takes the numbers of nodes and arcs, and returns an `edge_index` of shape (2, arcs)."""


def family_graph(
    family: str, nodes: int, arcs: int, node_label_dim: int, arc_label_dim: int = 0, seed: int = 0
) -> Graph:
    """A seeded graph with normally distributed labels, and its arcs sorted by target."""
    rng = np.random.default_rng(seed)
    edge_index = FAMILIES[family](nodes, arcs, rng)
    node_labels = rng.standard_normal((nodes, node_label_dim), np.float32)
    arc_labels = rng.standard_normal((edge_index.shape[1], arc_label_dim), np.float32)
    by_target = np.argsort(edge_index[1], kind="stable")
    return Graph(edge_index[:, by_target], node_labels, arc_labels)


def first_nodes(graph: Graph, count: int) -> np.ndarray:
    """A mask of about `count` nodes that keep their neighbours: whole graphs of a set, or else a region of one."""
    from scipy.sparse import csgraph

    if graph.num_graphs > 1:
        nodes_so_far = np.cumsum(np.bincount(graph.graph_index))
        last_graph = np.abs(nodes_so_far - count).argmin()
        return graph.graph_index <= last_graph
    breadth_first = csgraph.reverse_cuthill_mckee(adjacency_matrix(graph))[::-1]
    return np.isin(np.arange(graph.num_nodes), breadth_first[:count])


def some_arcs(graph: Graph, count: int, seed: int) -> Graph:
    """The same nodes with a random choice of the arcs."""
    shuffled = np.random.default_rng(seed).permutation(graph.num_arcs)
    arcs = np.sort(shuffled[:count])
    return Graph(graph.edge_index[:, arcs], graph.node_labels, graph.arc_labels[arcs], graph.graph_index)


def made_up_targets(model: Snapshot, graph: Graph) -> np.ndarray:
    """Random targets of the kind that the model predicts."""
    options, head = model.options, model.head
    rng = np.random.default_rng(options.seed)
    rows = graph.num_graphs if options.readout else graph.num_nodes
    outputs = model.outputs or 1
    if head is not None and head.classes is not None:
        return rng.choice(head.classes, rows)
    if head is None and (
        options.task == "classification" or (options.loss and not CRITERIA[options.loss].takes_values)
    ):
        return rng.permutation(np.arange(rows) % max(outputs, 2))
    return rng.normal(size=(rows, outputs) if outputs > 1 else rows)


def with_offenders(problem: Problem, share: float) -> Snapshot:
    """The problem's model with its weights, and μ lowered until `share` of the nodes with outgoing arcs exceed it."""
    if not 0 < share <= 1:
        raise InputError(f"offending must be a share above 0 and at most 1; got {share!r}")
    bound_model = problem.bind()
    model = problem.result(problem.weights())
    if not (bound_model.is_penalised and bound_model.job.arcs):
        return model
    epoch.forward(bound_model)
    norms = node_norms(bound_model)
    mu = float(np.quantile(norms[norms > 0], 1 - share))
    return model.with_options({"mu": min(mu, 0.999)})
