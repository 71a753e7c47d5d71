"""Awkward input through the Python API."""

import numpy as np
import pandas as pd
import pytest

from gnn_numba import GNN, Graph, InputError, MemoryLimitError, _memory, read
from tests.support import DATA, VARIANTS, awkward_graph, needs_data

LABELS, ARCS = np.ones((3, 2)), [[0, 1, 2], [1, 2, 0]]


@pytest.mark.parametrize("bad", [-1, 3, 10**12, 10**30, 0.5, np.nan])
def test_a_bad_node_number_names_the_arc(bad):
    with pytest.raises(InputError, match="arc 2 has target"):
        Graph([[0, 1, 2], [1, 2, bad]], LABELS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.transpose(ARCS), LABELS), r"\(3, 2\): transpose"),
        (([[0, 1], [1]], LABELS), "edge_index is not a rectangular"),
        ((ARCS, [[0, 0], [0, np.nan], [0, 0]]), "NaN at row 1, column 1"),
        ((ARCS, [[0], ["x"], [0]]), "row 1, column 0 is 'x'"),
        ((ARCS, LABELS, [[0], [0], [-np.inf]]), "arc_labels has -inf at row 2, column 0"),
        ((ARCS, LABELS, [[0]]), "1 rows, but there are 3 arcs"),
        (
            (ARCS, LABELS, None, [0, 0, 1], "abc".replace("", " ").split()),
            "arc 1 joins node 'b' of graph 0 to node 'c'",
        ),
        (([], LABELS, None, [1, 1, 2]), "graph 0 no node"),
    ],
)
def test_bad_graphs(arguments, message):
    with pytest.raises(InputError, match=message):
        Graph(*arguments)


def test_a_graph_does_not_follow_its_arrays():
    arcs, labels = np.array(ARCS, np.int32), LABELS.copy()
    graph = Graph(arcs, labels)
    arcs[0, 0], labels[0, 0] = 99, np.nan
    assert graph.edge_index[0, 0] == 0 and graph.node_labels[0, 0] == 1 and not graph.edge_index.flags.writeable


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
    ("options", "message"),
    [
        ({"max_iter": 0}, "max_iter must be a whole number of at least 1"),
        ({"state_dim": 0}, "state_dim must be"),
        ({"state_dim": 2.5}, "state_dim must be"),
        ({"mu": 1}, "mu must be a number between 0 and 1"),
        ({"mu": np.nan}, "mu must be"),
        ({"tol": -1}, "tol must be"),
        ({"hidden": (4, 0)}, "each size in hidden"),
        ({"kind": "nonlinaer"}, "kind must be one of 'nonlinear', 'linear', 'positional'"),
        ({"dtype": "float16"}, "dtype must be one of"),
        ({"state_dims": 3}, "Did you mean 'state_dim'"),
        ({"kind": "linear", "aggregation": "mean"}, "needs kind='nonlinear'"),
        ({"schedule": "factored", "hidden": (4, 4)}, "exactly one hidden layer"),
        ({"kind": "positional", "schedule": "packed", "backend": "cuda"}, "does not apply to backend='cuda'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        GNN(**options)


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
