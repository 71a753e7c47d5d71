"""The plain NumPy model: against automatic differentiation, and as the oracle of every schedule."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gnn_numba
from gnn_numba import GNN, reference
from gnn_numba.engine.instructions import TABLE
from tests.fixtures.generate import GRAPH
from tests.support import REFERENCE, ROOT, assert_close, assert_same_weights, awkward_graph, cases


def plain(model):
    weights = {name: array.astype(float) for name, array in model.get_weights().items()}
    return reference.Model(vars(model.options), weights)


def arrays_of(graph):
    return {name: getattr(graph, name) for name in ("edge_index", "node_labels", "arc_labels", "graph_index")}


@pytest.mark.parametrize("path", REFERENCE, ids=lambda path: path.stem)
def test_it_agrees_with_automatic_differentiation(path):
    case = json.loads(path.read_text())
    model = GNN(**case["options"], dtype="float64", tol=1e-12, max_iter=500)
    model.set_weights(case["weights"])
    graph = {name: case[name] for name in ("edge_index", "node_labels", "arc_labels", "graph_index")}
    outputs = reference.outputs(plain(model), **graph)
    assert_close(outputs, case["expected"]["outputs"], 1e-9)
    y = outputs.copy()  # so that the rows outside `train` have no error
    y[case["train"]] = np.reshape(case["y"], y.shape)[case["train"]]
    assert_same_weights(reference.gradient(plain(model), y=y, **graph), case["expected"]["gradient"], 1e-9)


@pytest.mark.slow
@given(cases(), st.sampled_from(["linear", "sigmoid", "tanh"]))
def test_every_schedule_agrees_with_it(case, activation):
    trained, graph, _, _ = case
    model = GNN(**vars(trained.options) | {"output_activation": activation, "loss": None})
    model.set_weights(trained.get_weights())
    outputs = model.vjp(graph)[0]
    assert_close(outputs, reference.outputs(plain(model), **arrays_of(graph)), 1e-9)
    y = np.cos(np.arange(outputs.size)).reshape(outputs.shape)
    expected = reference.gradient(plain(model), y=y, **arrays_of(graph))
    assert_same_weights(model.gradient(graph, y).gradient, expected, 1e-8)


@pytest.mark.parametrize("stopping", [{}, {"tol": 0, "max_iter": 3}])
def test_it_stops_where_the_kernels_do(stopping):
    graph, model = awkward_graph(60, 200), GNN(solver="plain", **stopping)
    y = graph.node_labels[:, 0]
    found = model.gradient(graph, y).gradient
    assert_same_weights(found, reference.gradient(plain(model), y=y, **arrays_of(graph)), 2e-5)


def test_main_is_gradient_descent():
    graph, model = awkward_graph(20, 50), GNN(tol=0, max_iter=30)
    y = graph.node_labels[:, 0]
    model.fit(graph, y, epochs=0)
    by_hand = plain(model)
    reference.main(by_hand, reference.make_graph(**arrays_of(graph)), y, epochs=3, learning_rate=0.01)
    model.fit(graph, y, epochs=3, optimizer="sgd", learning_rate=0.01)
    assert_same_weights(model.get_weights(), by_hand.weights, 1e-4)


@pytest.mark.parametrize("release", ["release-0.1", "release-0.2"])
def test_a_copy_runs_a_saved_model_with_numpy_alone(release, tmp_path):
    folder = ROOT / "tests" / "fixtures" / release
    shutil.copy(reference.__file__, tmp_path)
    np.savez(tmp_path / "graph.npz", **arrays_of(GRAPH))
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["gnn_numba", "numba", "scipy", "pandas"]))
import numpy, reference
print(reference.outputs(reference.load({str(folder / "values.gnn")!r}), **numpy.load("graph.npz")).tolist())
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    expected = json.loads((folder / "expected.json").read_text())["values"]["predicted"]
    assert_close(json.loads(done.stdout), expected, 1e-9)


def test_what_it_cannot_run_is_refused():
    folder = ROOT / "tests" / "fixtures" / "release-0.3"
    with pytest.raises(ValueError, match="checkpoint"):
        reference.load(folder / "signs.checkpoint")
    positional = reference.load(folder / "signs.gnn")
    assert positional.options == json.loads(json.dumps(vars(gnn_numba.load(folder / "signs.gnn").options)))
    with pytest.raises(ValueError, match="node 0 has more neighbours"):
        reference.outputs(positional, [[1, 2, 3], [0, 0, 0]], np.ones((4, 2)), np.ones(3))
    with pytest.raises(ValueError, match="from 0 to 3"):
        reference.outputs(positional, [[-1], [0]], np.ones((4, 2)), np.ones(1))


def test_each_row_of_the_table_is_marked():
    lines = (ROOT / "gnn_numba" / "reference.py").read_text(encoding="utf-8").splitlines()
    marks = " ".join(line.partition("# Table 5.2: ")[2] for line in lines).replace(",", "")
    assert set(TABLE) <= set(marks.split())
