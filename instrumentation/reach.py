"""How far information travels: the effect of a label on the outputs of the nodes around it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gnn_numba import GNN, Dataset, Graph
from gnn_numba.errors import whole
from gnn_numba.model import snapshot_of
from gnn_numba.options import Options
from gnn_numba.training.gradients import Pullback
from gnn_numba.training.problem import Problem

_TIGHT = {"float32": 1e-6, "float64": 1e-12}


def _exact_derivative(options: Options) -> dict[str, object]:
    """The options under which a pullback is the derivative of the nodes' outputs, however the model was trained."""
    changes: dict[str, object] = {"readout": None, "backward_steps": None, "solver": "plain"}
    if options.is_unrolled or not options.tol:
        return changes | {"backward": "unrolled"}
    tol = min(options.tol, _TIGHT[options.dtype])
    return changes | {"tol": tol, "max_iter": None}


def _samples(component: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Up to `count` sets of random nodes. Each has one from every component that has any left."""
    shuffled = np.random.default_rng(0).permutation(len(component))
    turn = pd.Series(shuffled).groupby(component[shuffled]).cumcount().to_numpy()
    for k in range(min(count, turn.max() + 1)):
        yield shuffled[turn == k]


def _sizes_of_derivatives(pullback: Pullback, nodes: np.ndarray) -> np.ndarray:
    """For each node u, the Frobenius norm of ∂o_n/∂l_u, where n is the one of `nodes` that u can reach."""
    shape = pullback.outputs.shape
    squares = np.zeros(shape[0])
    for output in range(shape[1]):
        cotangent = np.zeros(shape)
        cotangent[nodes, output] = 1
        squares += np.square(pullback(cotangent)["node_labels"], dtype=float).sum(axis=1)
    return np.sqrt(squares)


def influence(model: GNN, graph: Graph | Dataset, *, samples: int = 200) -> pd.DataFrame:
    """Measure how much the label of a node u moves the output of a node n, against the distance from u to n.

    It is the derivative of the fixed point, to the precision of the model's `dtype`. With `tol=0`, or in an unrolled
    model, it is that of the steps that are taken, and so is 0 beyond them. A readout is left out.

    Args:
        model: new or trained. It is left as it is.
        graph: the graph, or the set of graphs.
        samples: the most nodes n to take from each connected component. Each costs one BACKWARD for each output.

    Returns:
        A row for each number of `hops`: the arcs on a shortest path from u to n. `influence` is the mean Frobenius norm
            of ∂o_n/∂l_u over the `pairs` that were measured at that distance.

    Examples:
        On the chain 0→1→2→3, with x_n = x_u / 2 + l_u and o_n = x_n:

        >>> from gnn_numba import GNN, Graph
        >>> model = GNN(state_dim=1, hidden=(), output_hidden=())
        >>> transition = {"transition.W0": [[0.5, 0, 1]], "transition.b0": [0]}
        >>> model.set_weights(transition | {"output.W0": [[1, 0]], "output.b0": [0]})
        >>> influence(model, Graph([[0, 1, 2], [1, 2, 3]], [1.0, 0.0, 0.0, 0.0]))
           hops  influence  pairs
        0     0       0.00      4
        1     1       1.00      3
        2     2       0.50      2
        3     3       0.25      1
    """
    from scipy.sparse import csgraph, csr_array

    snapshot = snapshot_of(model)
    count = whole("samples", samples)
    problem = Problem.unsupervised(snapshot.with_options(_exact_derivative(snapshot.options)), graph)
    graph = problem.parts[0].graph
    pullback = Pullback(problem)

    source, target = graph.edge_index
    against_the_arcs = csr_array((np.ones(graph.num_arcs), (target, source)), (graph.num_nodes, graph.num_nodes))
    component = graph.components()
    component_size = np.bincount(component)[component]
    stands_for = component_size / np.minimum(component_size, count)  # the pairs for which each measured one stands

    sums, weights, pairs = np.zeros((3, graph.num_nodes))
    for nodes in _samples(component, count):
        distance = csgraph.dijkstra(against_the_arcs, indices=nodes, unweighted=True, min_only=True)
        reaches = np.isfinite(distance)
        hops = distance[reaches].astype(int)
        np.add.at(sums, hops, (stands_for * _sizes_of_derivatives(pullback, nodes))[reaches])
        np.add.at(weights, hops, stands_for[reaches])
        np.add.at(pairs, hops, 1)
    (found,) = pairs.nonzero()
    return pd.DataFrame({"hops": found, "influence": sums[found] / weights[found], "pairs": pairs[found].astype(int)})
