"""Every CPU kernel with bounds checks on. `test_kernels.py` runs this in a process with NUMBA_BOUNDSCHECK=1."""

import numpy as np
import pytest
from hypothesis import given, settings

from gnn_numba.kernels import objective
from gnn_numba.training.optimizers import OPTIMIZERS
from instrumentation.profiling import problem_of
from tests.support import GNN, awkward_graph, cases


@settings(max_examples=150)
@given(cases(("float32",), most_nodes=300))
def test_training_and_pullbacks(case):
    model, graph, y, train = case
    outputs, pullback = model.vjp(graph)
    assert all(np.isfinite(array).all() for array in pullback(outputs, penalty=True).values())
    history = model.fit(graph, y, train, train, 2, OPTIMIZERS[graph.num_nodes % 3], 1e-6)
    assert np.isfinite(history["validation_loss"]).all()


def test_the_checks_can_fail():
    (ops,) = problem_of(GNN(schedule="table"), awkward_graph(40, 90), np.ones(40)).bind()
    with pytest.raises(IndexError, match="outside an array"):  # through a block
        ops.run(objective.output, ops.nodes, ops.g, ops.nets["output"], ops.x.value[:-1], ops.buffer["o"])
    ops.flags = ops.flags[:-1]
    with pytest.raises(IndexError):  # through an array
        ops.column_norms()
