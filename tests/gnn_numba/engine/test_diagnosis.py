"""The norm and the spectral radius of the Jacobian."""

import numpy as np
import pytest

from gnn_numba import GNN, Graph
from tests import naive
from tests.support import VARIANTS, awkward_graph


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
@pytest.mark.parametrize("nodes", [12, 150])
@pytest.mark.slow
def test_diagnose_matches_a_dense_jacobian(kind, schedule, nodes):
    base = awkward_graph(nodes, 3 * nodes)
    graph = Graph(base.edge_index, base.node_labels, node_ids=[f"n{k}" for k in range(nodes)])
    model = GNN(kind, schedule=schedule, state_dim=4, dtype="float64", tol=1e-12, max_iter=300)
    model.fit(graph, np.arange(nodes) / nodes, epochs=15)
    model = model if kind == "linear" else model.with_options(mu=0.01)
    found, w = model.diagnose(graph), model.get_weights()
    x = naive.states(model.options, w, graph)
    norms = naive.column_norms(model.options, w, graph, x).max(1)
    radius = np.abs(np.linalg.eigvals(naive.dense(graph, naive.transition(model.options, w, graph, x)[1]))).max()
    assert (found.jacobian_norm, found.spectral_radius) == pytest.approx((norms.max(), radius), rel=1e-4)
    assert found.observed_rate == pytest.approx(radius, rel=0.35)
    assert found.worst_nodes["node"][0] == f"n{norms.argmax()}"
    assert found.t_r == found.worst_nodes["above_mu"].sum() == (norms > model.options.mu).sum()


@pytest.mark.slow
def test_a_graph_without_cycles_has_spectral_radius_zero():
    assert GNN().diagnose(Graph([np.arange(499), np.arange(1, 500)], np.ones(500))).spectral_radius == 0


@pytest.mark.parametrize("rate", [0.5, 0.999, -1.0])
def test_the_state_error_is_the_distance_from_the_fixed_point(rate):
    model = GNN(state_dim=1, hidden=(), output_hidden=(), max_iter=2000, dtype="float64")
    model.set_weights({"transition.W0": [[rate, 0, 0]], "transition.b0": [1], "output.W0": [[1, 0]], "output.b0": [0]})
    found = model.diagnose(Graph([[0], [0]], [0.0]))
    assert found.state_error == pytest.approx(rate**found.itf if rate > 0 else np.nan, nan_ok=True)
