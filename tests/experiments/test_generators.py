"""The synthetic graphs and tasks."""

import networkx as nx
import numpy as np

from gnn_numba.experiments import generators


def test_subgraph_search_agrees_with_networkx():
    rng, found = np.random.default_rng(0), 0
    for seed in range(20):
        graphs = nx.gnp_random_graph(10, 0.4, seed), nx.gnp_random_graph(3, 0.7, seed)
        labels = [rng.integers(2, size=len(graph)) for graph in graphs]
        for graph, values in zip(graphs, labels, strict=True):
            nx.set_node_attributes(graph, dict(enumerate(values)), "label")
        matches = nx.isomorphism.GraphMatcher(*graphs, node_match=lambda a, b: a == b).subgraph_isomorphisms_iter()
        expected = sorted(sorted(match, key=match.get) for match in matches)
        assert (
            sorted(generators.copies(nx.to_numpy_array(graphs[0]), labels[0], nx.to_numpy_array(graphs[1]), labels[1]))
            == expected
        )
        found += len(expected)
    assert found > 50


def test_generated_graphs_are_connected_and_hold_the_pattern():
    graph, y = generators.subgraph_matching(40, 14, 5, seed=1)
    assert graph.components().max() == 39 and ((y.reshape(40, 14) > 0).sum(1) >= 5).all()
