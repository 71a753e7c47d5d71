import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from gnn_numba import GNN, Graph, InputError
from gnn_numba.engine import bound_graph
from gnn_numba.instrumentation import profile
from tests.support import VARIANTS, assert_close, assert_same_weights, awkward_graph


def sparse_graph(nodes, width, filled, arc_labels=0, seed=0):
    base = awkward_graph(nodes, 3 * nodes, 0, arc_labels, graphs=2, seed=seed)
    entries = np.random.default_rng(seed).integers(0, [[nodes], [width]], (2, round(filled * nodes)))
    matrix = scipy.sparse.coo_array(
        (np.random.default_rng(seed).normal(size=entries.shape[1]), tuple(entries)), (nodes, width)
    )
    return Graph(base.edge_index, matrix, base.arc_labels, base.graph_index)


@given(
    st.sampled_from(VARIANTS),
    st.integers(4, 300),
    st.sampled_from([0, 3]),
    st.sampled_from([(), (5,), (4, 3)]),
    st.integers(0, 99),
)
@pytest.mark.slow
def test_entries_give_what_rows_give(variant, nodes, arc_labels, hidden, seed):
    (kind, schedule), graph, y = variant, sparse_graph(nodes, 70, 2, arc_labels, seed), np.linspace(0, 1, nodes)
    options = {"hidden": (5,) if schedule == "factored" else hidden, "output_hidden": hidden, "tol": 0, "max_iter": 4}
    model = GNN(kind, schedule=schedule, state_dim=3, dtype="float64", **options)
    model.gradient(graph, y)
    model = model.with_options(mu=0.05)
    found, table = model.gradient(graph, y), profile(model, graph, y, 1)
    assert table["flops"].equals(table["predicted_flops"])
    zeros_and_all = Graph(graph.edge_index, graph.node_labels.toarray(), graph.arc_labels)
    assert_same_weights(model.gradient(zeros_and_all, y).gradient, found.gradient)  # which takes the same path
    outputs, pullback = model.vjp(graph)  # which does not
    expected = pullback(2 * (outputs[:, 0] - y), penalty=True)
    assert_same_weights(found.gradient, {name: expected[name] for name in found.gradient}, 1e-10)
    assert_close(model.predict(graph), outputs[:, 0], 1e-12)


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS[:3])
@pytest.mark.slow
def test_flops_and_memory_follow_the_entries(kind, schedule):
    graph, y = sparse_graph(20_000, 10_000, 3), np.ones(20_000)
    model = GNN(kind, schedule=schedule, hidden=(4,), output_hidden=(4,))
    narrow = profile(model, awkward_graph(20_000, 60_000, 3), y, 1)["flops"].sum()
    assert profile(model, graph, y, 1)["flops"].sum() < 1.5 * narrow
    tracemalloc.start()
    model.fit(graph, y, validation=[0], epochs=2)
    model.predict(graph)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 4 * 20_000 * 10_000


def test_a_sparse_graph_is_a_graph(tmp_path):
    graph, y = sparse_graph(50, 100, 2), np.ones(50)
    assert scipy.sparse.issparse(pickle.loads(pickle.dumps(graph.subgraph(graph.graph_index == 0))).node_labels)
    assert (
        bound_graph.sparse_entries(sparse_graph(50, 100, 20)) is None
        and bound_graph.sparse_entries(sparse_graph(50, 10, 0.1)) is None
    )
    GNN().fit(graph, y, epochs=2, checkpoint=tmp_path / "run")
    assert len(GNN().fit(graph, y, epochs=3, checkpoint=tmp_path / "run", resume=True)) == 3
    with pytest.raises(InputError, match="other data"):
        GNN().fit(sparse_graph(50, 100, 1), y, epochs=3, checkpoint=tmp_path / "run", resume=True)
    with pytest.raises(InputError, match="node_labels has NaN at row 2, column 7"):
        Graph([], scipy.sparse.coo_array(([1, np.nan], ([0, 2], [1, 7])), (3, 9)))
    twice = scipy.sparse.coo_matrix(([1, 2], ([0, 0], [1, 1])), (1, 2))
    assert Graph([], twice).node_labels.toarray().tolist() == [[0, 3]]
