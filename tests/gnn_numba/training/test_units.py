"""Numbers far from unit size are learned as standardised ones are, and the weights read them as they come."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import gnn_numba
from gnn_numba import GNN, Graph, InputError, reference
from gnn_numba.options import KINDS
from tests.support import assert_close, assert_same_weights

RNG = np.random.default_rng(0)
NODES = 600
ARCS = np.array([RNG.integers(NODES, size=2 * NODES), np.arange(2 * NODES) // 2])
STANDARD = RNG.normal(size=(NODES, 3))
STANDARD = (STANDARD - STANDARD.mean(0)) / STANDARD.std(0)
ON_ARCS = RNG.normal(size=(2 * NODES, 1))
RAW = STANDARD * [20_000, 12, 1e-5] + [50_000, 40, 0]  # incomes, ages, and something tiny
SIGNAL = STANDARD.sum(1) + np.bincount(ARCS[1], STANDARD[ARCS[0], 0] + ON_ARCS[:, 0]) / 2
SIGNAL = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()
TRAIN = np.arange(NODES) < 400


def graph_of(labels):
    return Graph(ARCS, labels, ON_ARCS if labels is STANDARD else 2020 + 5 * ON_ARCS)


@pytest.mark.parametrize("kind", KINDS)
def test_raw_labels_are_learned_as_well_as_standardised_ones(kind):
    scores = []
    for labels in (STANDARD, RAW):
        graph = Graph(ARCS, labels, ON_ARCS) if kind == "positional" else graph_of(labels)
        model = GNN(kind)
        model.fit(graph, SIGNAL > 0, TRAIN, epochs=200, weight_decay=0.1)
        scores.append((model.predict(graph) == (SIGNAL > 0))[~TRAIN].mean())
    assert scores[1] > scores[0] - 0.03 > 0.8


@pytest.mark.parametrize(("shift", "scale"), [(2000, 420), (0, 1e-6), ([2000, -3], [420, 1e-3])])
def test_raw_targets_are_too_and_the_history_is_in_their_units(shift, scale):
    graph, errors = graph_of(RAW), []
    unit = np.c_[SIGNAL, -SIGNAL] if np.ndim(scale) else SIGNAL
    for y, size in ((unit, 1), (unit * scale + shift, scale)):
        model = GNN()
        history = model.fit(graph, y, TRAIN, ~TRAIN, epochs=200)
        missed = (model.predict(graph) - y)[~TRAIN]
        errors.append(np.sqrt(np.mean((missed / size) ** 2)))
        assert history["validation_loss"].min() == pytest.approx((missed**2).sum(), rel=0.05)
        assert history["validation_rmse"].min() == pytest.approx(np.sqrt((missed**2).mean()), rel=0.05)
    assert errors[1] < 1.5 * errors[0] < 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_the_weights_read_the_users_numbers(kind):
    graph, y = graph_of(RAW), 2000 + 420 * SIGNAL
    model, copy = GNN(kind, dtype="float64"), GNN(kind, dtype="float64")
    history = model.fit(graph, y, epochs=30)
    copy.set_weights(model.get_weights())
    by_hand = reference.outputs(reference.Model(vars(model.options), model.get_weights()), ARCS, RAW, graph.arc_labels)
    assert_close(copy.predict(graph), by_hand, 1e-5)
    assert model.gradient(graph, y).loss == pytest.approx(history["loss"].iloc[-1], rel=0.3)


def test_training_goes_on_in_the_same_units_after_saving_and_from_a_checkpoint(tmp_path):
    run = {"graph": graph_of(RAW), "y": 2000 + 420 * SIGNAL}
    model, resumed = GNN(), GNN()
    first = model.fit(**run, epochs=40)["loss"]
    GNN().fit(**run, epochs=15, checkpoint=tmp_path / "run")
    resumed.fit(**run, epochs=40, checkpoint=tmp_path / "run", resume=True)
    assert_same_weights(resumed.get_weights(), model.get_weights())
    model.save(tmp_path / "model")
    for each in (gnn_numba.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        each.fit(**run, epochs=0)
        assert_same_weights(each.get_weights(), model.get_weights())
        assert each.fit(**run, epochs=20)["loss"].max() < 1.5 * first.iloc[-1]


def test_weights_that_a_user_has_set_are_trained_as_they_are():
    graph, y, start = Graph(ARCS, 10 * STANDARD), 20 * SIGNAL, GNN()
    start.fit(Graph(ARCS, STANDARD), SIGNAL, epochs=0)
    model = GNN(dtype="float64", tol=1e-12)
    model.set_weights(start.get_weights())
    before, slopes = model.get_weights(), model.gradient(graph, y).gradient
    model.fit(graph, y, epochs=1, optimizer="sgd", learning_rate=1e-6)
    assert_same_weights({name: 1e6 * (before[name] - w) for name, w in model.get_weights().items()}, slopes, 1e-6)


def test_sparse_labels_give_what_dense_ones_do():
    counts = np.c_[RAW[:, 1], 500 * (RNG.random((NODES, 80)) < 0.02)]
    models = [GNN(dtype="float64") for _ in range(2)]
    for model, labels in zip(models, (counts, scipy.sparse.csr_array(counts)), strict=True):
        model.fit(Graph(ARCS, labels), SIGNAL, epochs=3)
    assert_same_weights(models[1].get_weights(), models[0].get_weights(), 1e-9)
    assert np.abs(models[0].get_weights()["output.W0"][:, 9:]).max() < 1e-3


def test_a_sum_readout_and_a_loss_of_the_users_keep_their_meaning():
    nodes = np.arange(NODES)
    graph = Graph([nodes, nodes ^ 1], RAW, graph_index=nodes // 4)
    y = np.bincount(nodes // 4, RAW[:, 0])
    model = GNN(readout="sum")
    model.fit(graph, y, epochs=300)
    assert np.std(model.predict(graph) - y) < 0.1 * np.std(y)

    seen = []
    GNN().fit(graph, RAW[:, 1], loss=lambda o, y, graph: seen.append((y, graph)) or (0, 0 * o), epochs=1)
    assert seen[0][1] is graph and np.allclose(seen[0][0].ravel(), RAW[:, 1])


def test_a_column_that_float32_cannot_resolve_is_refused():
    graph = Graph(ARCS, 1.7e9 + STANDARD)
    with pytest.raises(InputError, match="column 0 of node_labels is 1.7e.09 ± 1, .*dtype='float64'"):
        GNN().fit(graph, SIGNAL)
    assert GNN(dtype="float64").fit(graph, STANDARD[:, 0], epochs=50)["loss"].iloc[-1] < 0.05 * NODES
