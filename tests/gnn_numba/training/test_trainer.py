import gc
import tracemalloc
import warnings

import numpy as np
import pytest

from gnn_numba import GNN, ConvergenceError, ConvergenceWarning, Graph, InputError, Status
from gnn_numba.training.trainer import History
from tests.support import VARIANTS, assert_close, assert_same_weights, awkward_graph

GRAPH = awkward_graph(60, 150)
Y = np.bincount(GRAPH.edge_index[1], GRAPH.node_labels[GRAPH.edge_index[0], 0], 60)  # needs the arcs


def exact_model(**options):
    model = GNN(dtype="float64", tol=1e-13, max_iter=500, **options)
    model.fit(GRAPH, Y, epochs=0)
    return model


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rprop"])
def test_optimisers_follow_their_textbook_rules(optimizer):
    model, rate, decay = exact_model(), 1e-3, 0.3
    mine, w = model.with_options(), model.get_weights()
    first, second = ({name: np.zeros_like(array) for name, array in w.items()} for _ in range(2))
    for t in range(1, 13):
        for name, g in mine.gradient(GRAPH, Y).gradient.items():
            g = g + decay * w[name]
            if optimizer == "adam":
                first[name], second[name] = 0.9 * first[name] + 0.1 * g, 0.999 * second[name] + 0.001 * g**2
                w[name] -= rate * first[name] / (1 - 0.9**t) / (np.sqrt(second[name] / (1 - 0.999**t)) + 1e-8)
            elif optimizer == "rprop":
                agree = g * first[name]
                second[name] = (second[name] if t > 1 else rate) * np.select([agree > 0, agree < 0], [1.2, 0.5], 1)
                first[name] = np.where(agree < 0, 0, g)
                w[name] -= np.sign(first[name]) * second[name]
            else:
                w[name] -= rate * g
        mine.set_weights(w)
    model.fit(GRAPH, Y, epochs=12, optimizer=optimizer, learning_rate=rate, weight_decay=decay)
    assert_same_weights(model.get_weights(), w, 1e-8)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rprop"])
def test_a_rate_of_zero_moves_nothing_and_epochs_start_warm(optimizer):
    model = GNN()
    cold, before = model.gradient(GRAPH, Y), model.get_weights()
    history = model.fit(GRAPH, Y, epochs=3, optimizer=optimizer, learning_rate=0)
    assert_same_weights(model.get_weights(), before)
    assert history["itf"][1:].tolist() == [1, 1] and 2 < history["itf"][0] <= cold.itf


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_every_model_learns_from_the_arcs(kind, schedule):
    history = GNN(kind, schedule=schedule, max_iter=200).fit(GRAPH, Y, epochs=200)
    assert len(history) == 200 and history["loss"].iloc[-1] < 0.1 * history["loss"][0]


@pytest.mark.parametrize("loss", ["cross_entropy", "squared"])
@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [7, -1, 3]])
def test_classes_keep_their_names(loss, names):
    y, model = np.array(names)[np.argsort(np.argsort(Y)) * len(names) // 60], GNN(loss=loss, max_iter=200)
    history = model.fit(GRAPH, y, train=range(60), validation=range(60), epochs=150)
    predicted, probabilities = model.predict(GRAPH), model.predict_proba(GRAPH)
    assert (predicted == y).mean() == history["validation_accuracy"][history["validation_loss"].idxmin()] > 0.9
    assert (model.classes[probabilities.argmax(1)] == predicted).all() and predicted.dtype == y.dtype
    assert_close(probabilities.sum(1), np.ones(60), 1e-6)


def test_validation_keeps_the_best_weights_and_stops_early():
    noise, model = np.random.default_rng(0).normal(size=60), GNN(max_iter=200)
    history = model.fit(GRAPH, noise, validation=np.arange(30), epochs=500, patience=25)
    assert len(history) == history["validation_loss"].idxmin() + 26
    assert model.gradient(GRAPH, noise, np.arange(30)).loss == pytest.approx(history["validation_loss"].min(), rel=1e-6)


def test_tol_zero_runs_every_step_without_a_warning():
    history = GNN(tol=0, max_iter=37).fit(GRAPH, Y, epochs=2)
    assert (history[["itf", "itb"]] == 37).all(axis=None)


def test_settled_nodes_do_not_hide_a_slow_cycle():
    model = GNN(state_dim=1, hidden=(), output_hidden=(), max_iter=500, mu=0.95)
    model.set_weights({"transition.W0": [[0.9, 0, 0]], "transition.b0": [1], "output.W0": [[1, 0]], "output.b0": [0]})
    assert model.predict(Graph([[0, 1], [1, 0]], np.ones(10_000)))[0, 0] == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize(
    ("kind", "aggregation"), [("nonlinear", "sum"), ("nonlinear", "mean"), ("positional", "sum"), ("linear", "sum")]
)
def test_initial_weights_contract_on_dense_graphs(kind, aggregation):
    diagnosis = GNN(kind, aggregation=aggregation).diagnose(awkward_graph(100, 6000, hub=200))
    assert 0 < diagnosis.jacobian_norm <= 0.9 and diagnosis.status == Status.CONVERGED


def unstable_star(seed):
    leaves = np.arange(1, 51)
    arcs = [np.r_[leaves, 0 * leaves], np.r_[0 * leaves, leaves]]
    graph, model = (
        Graph(arcs, np.random.default_rng(seed).normal(size=(51, 2)), node_ids=["hub", *leaves]),
        GNN(seed=seed),
    )
    model.fit(graph, graph.node_labels[:, 0], epochs=0)
    rng = np.random.default_rng(seed)
    model.set_weights({name: 10 * rng.uniform(-0.1, 0.1, array.shape) for name, array in model.get_weights().items()})
    return model, graph, graph.node_labels[:, 0]


@pytest.mark.parametrize("seed", range(3))
def test_a_star_with_large_weights_is_explained_and_repaired(seed):
    model, graph, y = unstable_star(seed)
    with pytest.warns(ConvergenceWarning, match=r"step limit.*‖A‖₁ = \d.*node 'hub' with 100 arcs") as caught:
        history = model.fit(graph, y, epochs=150)
    assert len(caught) == 1 and len(history) == 150 and not history["converged"][0]
    assert history["penalty"].iloc[-1] < 1e-2 * history["penalty"][0] and history["converged"][-50:].any()


def test_overflow_is_never_converged():
    model, graph = GNN(state_dim=1, hidden=(), output_hidden=()), Graph([[0], [0]], [[1.0]])
    model.set_weights({"transition.W0": [[1e6, 0, 0]], "transition.b0": [1], "output.W0": [[1, 0]], "output.b0": [0]})
    with pytest.warns(ConvergenceWarning, match="FORWARD reached a non-finite value"):
        assert model.with_options(max_iter=50).gradient(graph, [1.0]).forward_status == Status.NON_FINITE
    for call in (model.predict, model.with_options(max_iter=50).predict, lambda graph: model.gradient(graph, [1.0])):
        with pytest.raises(ConvergenceError, match="non-finite"):
            call(graph)


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.1), ("sgd", 1e4), ("adam", 3.0)])
def test_a_rate_far_too_high_is_diagnosed_and_the_best_weights_are_kept(optimizer, rate):
    model = GNN()
    with pytest.warns(ConvergenceWarning) as caught:
        history = model.fit(GRAPH, Y, epochs=40, optimizer=optimizer, learning_rate=rate)
    assert "Lower learning_rate" in str(caught[-1].message) and "best weights" in str(caught[-1].message)
    with warnings.catch_warnings(action="ignore"):
        assert model.gradient(GRAPH, Y).loss <= 1.001 * history["loss"][0]


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_memory_does_not_grow_with_the_steps(kind, schedule):
    graph, peaks = awkward_graph(3000, 9000), []
    for steps in (1, 2, 200):
        tracemalloc.start()
        GNN(kind, schedule=schedule, tol=0, max_iter=steps).fit(graph, np.ones(3000), epochs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 3000 * 8 * 4  # less than one more copy of the states


def test_buffers_are_freed_without_the_garbage_collector():
    graph, model = awkward_graph(30_000, 90_000), GNN()
    model.gradient(graph, np.ones(30_000))
    gc.disable()
    tracemalloc.start()
    try:
        model.fit(graph, np.ones(30_000), validation=[0], epochs=1)
        model.predict(graph)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < 0.02 * peak


def test_the_last_weights_compete_for_the_best():
    graph = awkward_graph(30, 60)
    y, rows = np.ones(30), {"train": range(20), "validation": range(20, 30)}
    validated, unvalidated = GNN(), GNN()
    history = validated.fit(graph, y, **rows, epochs=1)
    unvalidated.fit(graph, y, rows["train"], epochs=1)
    assert_same_weights(validated.get_weights(), unvalidated.get_weights())
    assert validated.gradient(graph, y, rows["validation"]).loss < history["validation_loss"].item()
    # A last step that makes things worse still loses.
    start, misled = GNN(), GNN()
    y[20:] = -1
    start.fit(graph, y, **rows, epochs=0)
    misled.fit(graph, y, **rows, epochs=1)
    assert_same_weights(misled.get_weights(), start.get_weights())


def test_a_callback_does_not_read_the_whole_history_in_each_epoch(monkeypatch):
    reads = []
    real = History.row
    monkeypatch.setattr(History, "row", lambda self, record: reads.append(record) or real(self, record))
    GNN().fit(Graph([[0], [1]], [1.0, 2.0]), [0.0, 1.0], epochs=400, callback=lambda row: None)
    assert len(reads) == 2 * 400  # for the callback, and for the table


def test_parameters_of_a_loss_that_default_to_none_are_filled():
    graph, y, seen = awkward_graph(8, 12), np.arange(8.0), []

    def loss(outputs, scale=2, y=None, /, other=None, *, rows=None, graph=None):
        seen.append((len(outputs), scale, other, None if y is None else y.ravel().tolist(), rows.tolist(), graph))
        return 0.0, np.zeros_like(outputs)

    GNN().fit(graph, y, train=[1, 4], loss=loss, epochs=1)
    GNN().fit(graph, train=[1, 4], loss=loss, epochs=1)
    assert seen == [(2, 2, None, [1.0, 4.0], [1, 4], graph), (2, 2, None, None, [1, 4], graph)]


def test_training_stops_once_the_patience_brings_too_little(tmp_path):
    graph = awkward_graph(60, 120)
    run = {"graph": graph, "y": graph.node_labels[:, 0], "validation": range(20), "optimizer": "sgd", "patience": 10}
    best = GNN().fit(**run, epochs=300)["validation_loss"].cummin()
    expected = (best > 0.9 * best.shift(10)).idxmax() + 1
    assert 11 < expected < len(best)
    assert len(GNN().fit(**run, epochs=300, min_improvement=0.1)) == expected

    run |= {"min_improvement": 0.1, "checkpoint": tmp_path / "checkpoint"}
    GNN().fit(**run, epochs=expected - 3)
    assert len(GNN().fit(**run, epochs=300, resume=True)) == expected
    for changes, message in (({"patience": None}, "needs patience"), ({"min_improvement": 5}, "must be below 1")):
        with pytest.raises(InputError, match=message):
            GNN().fit(**run | changes)
