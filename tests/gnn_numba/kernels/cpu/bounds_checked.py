"""Every CPU kernel with bounds checks on. `test_memory.py` runs this in a process with NUMBA_BOUNDSCHECK=1."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings

from gnn_numba.engine.schedules import factored
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.kernels import objective
from gnn_numba.options import SOLVERS
from gnn_numba.training.optimizers import OPTIMIZERS
from tests.support import GNN, awkward_graph, cases


@settings(max_examples=70)
@given(cases(("float32",), most_nodes=300))
def test_training_and_pullbacks(case):
    model, graph, y, train = case
    solver = SOLVERS[graph.num_arcs % len(SOLVERS)]
    model = model if model.options.schedule in ("packed", "affine") else model.with_options(solver=solver)
    model = model.with_options(dropout=0.3 * (graph.num_nodes % 2))
    outputs, pullback = model.vjp(graph)
    assert all(np.isfinite(array).all() for array in pullback(outputs, penalty=True).values())
    history = model.fit(graph, y, train, train, 2, OPTIMIZERS[graph.num_nodes % 3], 1e-6)
    assert np.isfinite(history["validation_loss"]).all()
    np.testing.assert_array_equal(model.predict(graph), model.predict(graph))  # the second time, by a single call


@pytest.mark.parametrize("kind", ["nonlinear", "linear"])
def test_sparse_labels(kind):
    graph = awkward_graph(300, 900, 0, 1)
    graph.node_labels = scipy.sparse.random_array((300, 200), density=0.02, rng=0)
    assert np.isfinite(GNN(kind, hidden=(7,), mu=0.5, dropout=0.2).fit(graph, np.ones(300), epochs=9)["loss"]).all()


@pytest.mark.parametrize(("s", "hi", "arc_labels"), [(5, 5, 0), (8, 16, 0), (9, 21, 0), (3, 9, 2)])
@pytest.mark.parametrize("kept", [0, 2**28])
def test_exponential_form(s, hi, arc_labels, kept, monkeypatch):
    monkeypatch.setattr(factored, "KEPT_SLOPES", kept)
    graph, model = awkward_graph(701, 4500, 2, arc_labels, hub=300), GNN(state_dim=s, hidden=(hi,), tol=0, max_iter=3)
    model.fit(graph, np.ones(701), epochs=0)
    assert model.with_options(mu=1e-3).gradient(graph, np.ones(701)).t_r > 300


def test_the_checks_can_fail():
    model = problem_of(GNN(schedule="table"), awkward_graph(40, 90), np.ones(40)).bind()
    bound = model.bound
    x = bound.buffers.x.value
    with pytest.raises(IndexError, match="outside an array"):  # through a block
        bound.run(objective.output, bound.each_node, bound.g, bound.networks.output, x[:-1], bound.buffers.o)
    model.penalty.is_offending = model.penalty.is_offending[:-1]
    with pytest.raises(IndexError):  # through an array
        model.penalty.column_norms()
