"""Batches and dropout."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from gnn_numba import GNN, DataWarning, Graph
from tests.support import assert_close, assert_same_weights, awkward_graph

GRAPH = awkward_graph(120, 300, 3, 1, graphs=12)

Y = np.tanh(GRAPH.node_labels[:, :2])

EXACT = {"dtype": "float64", "tol": 1e-12, "max_iter": 500, "state_dim": 3, "hidden": (4,), "output_hidden": (3,)}


def squared(outputs, y):
    return ((outputs - y) ** 2).sum(), 2 * (outputs - y)


def trained(*args, options=(), **keywords):
    model = GNN(**EXACT | dict(options))
    history = model.fit(*args, **{"epochs": 5, "optimizer": "adam"} | keywords)
    return model.get_weights(), history.drop(columns="seconds")


def test_dropout_uses_one_mask_for_both_loops_and_none_to_predict():
    graph, seen = Graph([], np.ones((400, 1))), []
    probe = GNN(**EXACT | {"output_hidden": (), "dropout": 0.25})
    probe.vjp(graph)
    probe.set_weights({"output.W0": [[0, 0, 0, 1]], "output.b0": [0]})
    probe.fit(graph, loss=lambda o: (seen.append(o[:, 0]) or 0.0, 0 * o), epochs=2)
    assert set(seen[0]) == {0, 4 / 3} and 70 < (seen[0] == 0).sum() < 130 and (seen[0] != seen[1]).any()
    assert (probe.predict(graph) == 1).all()
    # The mask depends on the seed, the epoch and the place alone, so it can be applied by hand.
    arcs, labels = awkward_graph(400, 900).edge_index, np.linspace(1, 2, 400)
    model = GNN(**EXACT, dropout=0.25)
    model.vjp(Graph(arcs, labels))
    before, slopes = model.get_weights(), model.gradient(Graph(arcs, labels * seen[0]), labels).gradient
    model.fit(Graph(arcs, labels), labels, epochs=1, optimizer="sgd", learning_rate=1e-4)
    assert_same_weights({name: (before[name] - w) * 1e4 for name, w in model.get_weights().items()}, slopes, 1e-7)


@pytest.mark.parametrize("options", [{}, {"hidden": ()}, {"kind": "linear"}])
def test_dropout_is_the_same_on_sparse_labels(options, monkeypatch):
    labels = scipy.sparse.random_array((120, 80), density=0.03, rng=0)
    run = {"options": options | {"dropout": 0.5}}
    weights, _ = trained(Graph(GRAPH.edge_index, labels), Y, **run)
    monkeypatch.setattr("gnn_numba.engine.bound_graph.WIDE", 1000)
    assert_same_weights(trained(Graph(GRAPH.edge_index, labels), Y, **run)[0], weights, 1e-8)


def test_batches_cover_each_graph_once_and_add_up():
    seen = []

    def loss(outputs, y, rows):
        seen.append(rows)
        return squared(outputs, y)

    still = {"optimizer": "sgd", "learning_rate": 0.0, "epochs": 2}
    history = trained(GRAPH, Y, loss=loss, batch_size=5, **still)[1]
    assert [len(set(GRAPH.graph_index[rows])) for rows in seen] == [5, 5, 2] * 2
    assert sorted(np.concatenate(seen[:3])) == list(range(120)) and set(seen[0]) != set(seen[3])
    assert_close(history["loss"].to_numpy(), trained(GRAPH, Y, **still)[1]["loss"].to_numpy(), 1e-9)
    assert_same_weights(trained(GRAPH, Y, batch_size=12)[0], trained(GRAPH, Y)[0])
    with pytest.warns(DataWarning, match="no effect"):
        GNN().fit(Graph([[0], [1]], [1, 2]), [1.0, 2.0], epochs=1, batch_size=1)


def test_memory_follows_the_batch():
    graph, peaks = awkward_graph(40_000, 160_000, graphs=400), []
    for batch_size in (10, 10, None):
        tracemalloc.start()
        GNN(hidden=(64,), readout="mean").fit(
            graph, np.arange(400.0) % 2, validation=range(200), epochs=1, batch_size=batch_size
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[2] / 8
