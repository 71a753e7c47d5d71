"""Influence against hops."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gnn_numba import GNN, Graph
from gnn_numba.instrumentation import influence
from tests.support import assert_close, awkward_graph


@pytest.mark.parametrize("options", [{"tol": 1e-13, "backward_steps": 1}, {"tol": 0, "max_iter": 2}], ids=str)
def test_influence_matches_finite_differences(options):
    graph = awkward_graph(14, 22, graphs=2, seed=1)
    model = GNN(state_dim=3, dtype="float64", **{"max_iter": 200} | options)
    model.fit(graph, graph.node_labels, epochs=10)
    squares = np.zeros((14, 14))
    for u, j in np.ndindex(graph.node_labels.shape):
        step = np.zeros((14, 2))
        step[u, j] = 1e-6
        up, down = (model.predict(Graph(graph.edge_index, graph.node_labels + sign * step)) for sign in (1, -1))
        squares[u] += (((up - down) / 2e-6) ** 2).sum(axis=1)
    arcs = nx.DiGraph(graph.edge_index.T.tolist())
    arcs.add_nodes_from(range(14))
    pairs = [(hops, squares[u, n] ** 0.5) for u, to in nx.shortest_path_length(arcs) for n, hops in to.items()]
    expected = pd.DataFrame(pairs).groupby(0)[1]

    found = influence(model, graph)
    assert found["pairs"].tolist() == expected.size().tolist() and len(found) > 3
    assert_close(found["influence"].to_numpy(), expected.mean().to_numpy(), 1e-7)
    assert (found["influence"].iloc[3] > 0) == (options["tol"] > 0)
    assert influence(model, graph, samples=1)["pairs"][0] == graph.components().max() + 1
