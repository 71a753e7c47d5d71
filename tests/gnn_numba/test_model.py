"""Uses that could go wrong in silence. Each takes effect, or is refused."""

import copy
import json
import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gnn_numba
from gnn_numba import GNN, DataWarning, Graph, InputError, MemoryLimitError, _memory, read
from gnn_numba.instrumentation import Estimate
from tests.support import DATA, SAMPLE, VARIANTS, assert_close, awkward_graph, needs_data, write_files

GRAPH, VALUES, CLASSES = awkward_graph(30, 70), np.linspace(-1, 1, 30), np.arange(30) % 3
EDGES, NODES = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("edges", "nodes"))
LABELS = np.ones((3, 2))
ARCS = [[0, 1, 2], [1, 2, 0]]


def trained(y, **options):
    model = GNN(**options)
    model.fit(GRAPH, y, epochs=5)
    return model


@pytest.mark.parametrize(
    ("y", "change", "message"),
    [
        (VALUES, {"task": "classification"}, "trained for regression"),
        (CLASSES, {"task": "regression"}, "trained for classification"),
        (VALUES, {"loss": "cross_entropy"}, "needs classes"),
        (VALUES, {"outputs": 2}, "give 1 outputs"),
        (VALUES, {"kind": "positional"}, "train a new model"),
    ],
)
def test_options_that_the_weights_cannot_serve(y, change, message):
    with pytest.raises(InputError, match=message):
        trained(y).with_options(**change)


def test_another_loss_changes_nothing_until_it_is_trained(tmp_path):
    model = trained(CLASSES)
    before, squared = model.predict_proba(GRAPH), model.with_options(loss="squared")
    result = squared.gradient(GRAPH, CLASSES)
    assert result.loss == pytest.approx(((result.outputs - (2 * np.eye(3)[CLASSES] - 1)) ** 2).sum(), rel=1e-5)
    squared.save(tmp_path / "model")
    np.testing.assert_array_equal(gnn_numba.load(tmp_path / "model").predict_proba(GRAPH), before)
    # The step is so long that it does harm, and the model keeps the weights that it began with.
    with warnings.catch_warnings(action="ignore"):
        squared.fit(GRAPH, CLASSES, validation=[0], epochs=1, learning_rate=10)
    np.testing.assert_array_equal(squared.predict_proba(GRAPH), before)
    assert model.fit(GRAPH, CLASSES, epochs=1, loss="squared")["loss"][0] == pytest.approx(result.loss)
    assert model.options.loss == "squared" and (model.predict_proba(GRAPH) != before).any()
    with pytest.raises(InputError, match="needs classes"):
        trained(VALUES).fit(GRAPH, VALUES, loss="cross_entropy")
    with pytest.warns(UserWarning, match=r"with_options\(tol="):
        model.tol = 0.1


def test_assigning_a_graphs_arrays():
    model, graph, arcs = trained(VALUES), copy.copy(GRAPH), [[0, 1], [1, 2]]
    before = model.predict(graph)
    with pytest.raises(InputError, match="arc 0 has target 30"):
        graph.edge_index = [[0], [30]]
    np.testing.assert_array_equal(model.predict(graph), before)
    graph.edge_index = arcs
    np.testing.assert_array_equal(model.predict(graph), model.predict(Graph(arcs, GRAPH.node_labels)))
    assert (graph.num_arcs, graph.in_degree.sum(), GRAPH.num_arcs) == (2, 2, 70)
    with pytest.raises(AttributeError, match="follows from"):
        graph.num_nodes = 3
    assert not pickle.loads(pickle.dumps(graph)).edge_index.flags.writeable


def test_a_dataset_is_encoded_as_the_training_data_was():
    one_way = EDGES[EDGES["source"] < EDGES["target"]]
    dataset, model = read(one_way, nodes=NODES, undirected=True), GNN()
    model.fit(dataset, dataset.targets()[0], epochs=5)
    assert isinstance(model.encoding, gnn_numba.Encoding)
    shifted = NODES.assign(weight=NODES["weight"] + 1.5)
    other = read(one_way, nodes=shifted, undirected=True)
    with warnings.catch_warnings(action="error"):
        expected = model.predict_proba(other.graph(model.encoding))
        assert_close(model.predict_proba(read(one_way, nodes=shifted)), expected, 1e-6)
    with pytest.raises(InputError, match="not encoded as the model's.*'weight'"):
        model.predict_proba(other.graph())
    with pytest.raises(InputError, match="read as undirected"):
        model.predict(read(one_way, nodes=NODES).graph(model.encoding))
    with pytest.raises(InputError, match="trained on arrays"):
        trained(VALUES).predict(dataset)
    with pytest.raises(InputError, match="follow its table"):
        dataset.edge_index = dataset.edge_index[:, :5]


def test_masked_arrays():
    masked = np.ma.masked_array(VALUES, np.arange(30) == 4)
    for labels in (masked, list(masked[:, None])):
        with pytest.raises(InputError, match="node_labels is masked at row 4"):
            Graph(GRAPH.edge_index, labels)
    with pytest.raises(InputError, match="y is masked at row 4"):
        GNN().fit(GRAPH, masked, range(30))
    assert GNN().gradient(GRAPH, masked).loss == GNN().gradient(GRAPH, VALUES, ~masked.mask).loss


def test_very_many_classes_are_refused_before_any_large_array(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 2 * 10**9)
    graph = awkward_graph(30_000, 30_000)
    tracemalloc.start()
    with pytest.raises(MemoryLimitError, match="task='regression' .if the 30,000 classes are amounts. would need"):
        GNN().fit(graph, np.arange(30_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e7


@pytest.mark.parametrize("size", [1e40, 1e-50])
def test_targets_of_extreme_size(size, tmp_path, cli):
    with pytest.raises(InputError, match=r"\by\b"):
        GNN().fit(GRAPH, size * VALUES)
    losses = GNN(dtype="float64").fit(GRAPH, size * VALUES, epochs=100)["loss"]
    assert losses.iloc[-1] < 0.5 * losses[0]
    nodes = NODES.drop(columns="y").assign(mass=size * NODES["weight"])
    folder = write_files(tmp_path, edges=EDGES.to_csv(index=False), nodes=nodes.to_csv(index=False))
    words = ["train", folder, "--target", "mass", "--task", "regression", "--epochs", 100, "--json"]
    status, _, error = cli(*words)
    assert status == 2 and "the target 'mass' is of size" in error and "--dtype float64" in error
    assert json.loads(cli(*words, "--dtype", "float64")[1])["test_rmse"] < 0.2 * nodes["mass"].std()


@pytest.mark.parametrize("y", [1e8 * VALUES, 1e-5 * VALUES, 1e-2 * VALUES + 1e3, np.c_[VALUES, 1e-9 * VALUES]])
def test_targets_that_are_hard_to_reach_from_given_weights_warn(y):
    model = GNN()
    model.fit(GRAPH, np.zeros_like(y), epochs=0)
    with pytest.warns(DataWarning, match="Standardise y"):
        model.fit(GRAPH, y, epochs=1)


@pytest.mark.parametrize("source", ["frame", "networkx", "scipy", "graphml", "folder"])
def test_datasets_pickle(source, tmp_path):
    karate = nx.karate_club_graph()
    nx.write_graphml(karate, tmp_path / "g.graphml")
    given = {"frame": EDGES, "networkx": karate, "scipy": scipy.sparse.eye(3) * 2, "graphml": tmp_path / "g.graphml"}
    dataset = read(given.get(source, SAMPLE))
    copied = pickle.loads(pickle.dumps(dataset))
    np.testing.assert_array_equal(copied.graph().arc_labels, dataset.graph().arc_labels)
    assert copied.tables["arcs"].source.where(1) == dataset.tables["arcs"].source.where(1)
    assert copied.notes == dataset.notes and repr(copied) == repr(dataset)


def test_another_librarys_graph_names_read():
    with pytest.raises(InputError, match=r"got networkx.Graph.*gnn_numba.read"):
        GNN().fit(nx.path_graph(3), [0.0, 1.0, 2.0])


def test_results_show_themselves():
    dataset = read(EDGES, nodes=NODES.rename(columns={"weight": "<b>"}))
    diagnosis = GNN().diagnose(Graph([[0], [1]], [1, 2], node_ids=["<b>", "x"]))
    for result, text in (
        (dataset, "344, with"),
        (diagnosis, "spectral radius"),
        (Estimate(5, 2 * 10**9, 1, 3, 4, "<b>", None), "2.0 GB"),
    ):
        page = result._repr_html_()
        assert text in repr(result) and "<b>" in repr(result) and text in page and "&lt;b&gt;" in page


def test_predictions_do_not_depend_on_what_was_predicted_before():
    model, graphs = trained(VALUES), [awkward_graph(nodes, 3 * nodes) for nodes in (10, 300, 10, 5000)]
    expected = [model.with_options().predict(graph) for graph in graphs]
    found = [model.predict(graph) for graph in graphs for _ in range(2)]
    for k, predictions in enumerate(found):
        np.testing.assert_array_equal(predictions, expected[k // 2])
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda k: (model.predict(graphs[k % 3]) == expected[k % 3]).all(), range(60)))
    with pytest.raises(InputError, match="takes 2 node labels"):
        model.predict(awkward_graph(10, 30, 3))
    model.set_weights({"output.b1": model.get_weights()["output.b1"] + 1})
    assert_close(model.predict(graphs[0]), expected[0] + 1, 1e-6)


def test_a_label_beyond_float32():
    graph = Graph(ARCS, [[0, 0], [0, 0], [1e39, 0]])
    with pytest.raises(InputError, match="row 2, column 0, beyond float32"):
        GNN().gradient(graph, np.ones(3))
    assert np.isfinite(GNN(dtype="float64").gradient(graph, np.ones(3)).loss)


def test_bad_weights_change_nothing():
    model = GNN(state_dim=2, hidden=(3,))
    with pytest.raises(InputError, match="no weights yet"):
        model.predict(Graph(ARCS, LABELS))
    loss = model.gradient(Graph(ARCS, LABELS), np.ones(3)).loss
    for weights, message in [
        ({"transition.W1": [[0, 0, 0], [0, 0, np.inf]]}, "transition.W1 has inf at row 1, column 2"),
        ({"transition.W1": np.zeros((3, 2))}, r"shape \(3, 2\).*\(2, 3\)"),
        ({"transition.W0": np.zeros((3, 5))}, r"need \(3, 6\)"),
        ({"transition.w0": 0}, "unknown weights 'transition.w0'"),
    ]:
        with pytest.raises(InputError, match=message):
            model.set_weights({"output.b1": [9.0]} | weights)
    assert model.gradient(Graph(ARCS, LABELS), np.ones(3)).loss == loss


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
@pytest.mark.parametrize(
    "graph", [Graph([], LABELS), Graph([[], []], [[1.0]]), Graph([[0], [0]], [[1.0]]), Graph(ARCS, LABELS)], ids=repr
)
def test_degenerate_graphs_and_zero_weights_converge(kind, schedule, graph):
    model, y = GNN(kind, schedule=schedule), np.full(graph.num_nodes, 2.0)
    result = model.gradient(graph, y)
    assert result.converged and all(np.isfinite(array).all() for array in result.gradient.values())
    model.set_weights({name: 0 * array for name, array in model.get_weights().items()})
    result = model.gradient(graph, y)
    assert (result.itf, result.itb, result.converged, result.loss) == (1, 1, True, 4 * len(y))
    assert result.gradient["output.b1"] == -4 * len(y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"train": []}, "train selects no supervised row"),
        ({"validation": [False] * 3}, "validation selects no supervised row"),
        ({"train": [0, 0]}, "node 0 twice"),
        ({"train": [3]}, r"train\[0\] is 3"),
        ({"train": [True]}, "mask of 1 entries"),
        ({"y": [1.0, np.nan, 2.0]}, "NaN at row 1"),
        ({"y": ["a", np.nan, "b"]}, "missing .* at row 1"),
        ({"y": [1.0]}, "each of the 3 nodes"),
        ({"y": [1, 1, 1]}, "only the class 1"),
        ({"optimizer": "lbfgs"}, "'rprop', 'adam', 'sgd'"),
        ({"learning_rate": -1}, "learning_rate must be"),
        ({"patience": 5}, "patience needs validation"),
    ],
)
def test_bad_arguments_of_fit(arguments, message):
    with pytest.raises(InputError, match=message):
        GNN().fit(Graph(ARCS, LABELS), **{"y": [1.0, 2.0, 3.0]} | arguments)


@pytest.mark.parametrize("y", [[1.0, np.nan, 2.0], ["a", None, "b"], pd.Series([4, None, 7], dtype="Int64")])
def test_unsupervised_rows_may_be_missing(y):
    model, graph = GNN(), Graph(ARCS, [[1.0], [0.0], [-1.0]])
    model.fit(graph, y, train=[0, 2], epochs=80)
    assert model.predict(graph)[[0, 2]].tolist() == pytest.approx([y[0], y[2]], abs=0.05)


def test_too_many_neighbours_name_the_node():
    model = GNN("positional")
    model.fit(Graph(ARCS, LABELS), np.ones(3), epochs=1)
    with pytest.raises(InputError, match="node 'hub' has 2 neighbours.*max_neighbours=1"):
        model.predict(Graph([[0, 2], [1, 1]], LABELS, node_ids=["a", "hub", "c"]))
    with pytest.raises(InputError, match="takes 2 node labels.*has 1"):
        model.predict(Graph(ARCS, np.ones(3)))


def test_a_job_that_cannot_fit_is_refused_with_a_way_out(monkeypatch):
    graph = awkward_graph(1000, 50_000)
    with pytest.raises(MemoryLimitError, match=r"need about [\d,.]+ GB.*schedule='auto' would need"):
        GNN(state_dim=3000, schedule="table").fit(graph, np.ones(1000))
    monkeypatch.setattr(_memory, "available_bytes", lambda: 10**7)
    with pytest.raises(MemoryLimitError, match="4,000 slots a node.*kind='nonlinear'"):
        GNN("positional", max_neighbours=4000).fit(graph, np.ones(1000))


@needs_data
def test_the_positional_model_runs_on_a_hub_of_1459():
    graph = read(DATA / "formats" / "as20graph.txt").graph()
    assert GNN("positional").gradient(graph, np.ones(graph.num_nodes)).converged
