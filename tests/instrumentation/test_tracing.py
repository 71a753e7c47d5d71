"""The steps of both loops."""

import numpy as np
import pytest

from gnn_numba import GNN, ConvergenceWarning, Graph
from gnn_numba.instrumentation import profile, trace
from tests.support import assert_close, awkward_graph

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel

GRAPH = awkward_graph(60, 200)
Y = GRAPH.node_labels[:, 0]


def on_a_loop(rate, **options):
    """One node with x = rate × x + 1 and o = x."""
    model = GNN(state_dim=1, hidden=(), output_hidden=(), **options)
    model.set_weights({"transition.W0": [[rate, 0, 0]], "transition.b0": [1], "output.W0": [[1, 0]], "output.b0": [0]})
    return model, Graph([[0], [0]], [0.0])


@pytest.mark.parametrize("backward", ["implicit", "unrolled"])
def test_errors_fall_at_the_known_rate(backward):
    steps = trace(*on_a_loop(0.5, tol=0, max_iter=8, backward=backward), y=[0.0])
    for _, rows in steps.table.groupby("loop"):
        assert_close(rows["error"].to_numpy(), 0.5 ** np.arange(1, 9), 1e-5)
        assert_close(rows["change"].to_numpy(), 0.5 ** np.arange(1, 9), 1e-5)
    assert steps.adjoints[0].item() == 2 * steps.states[-1].item()  # b = ∂(x − y)²/∂x


@pytest.mark.parametrize("options", [{}, {"state_dim": 3, "solver": "anderson"}, {"kind": "linear"}], ids=str)
def test_a_trace_has_the_steps_of_gradient_and_the_flops_of_an_epoch(options):
    model = GNN(**options)
    model.fit(GRAPH, Y, epochs=20)
    steps, result = trace(model, GRAPH, Y), model.gradient(GRAPH, Y)
    assert (len(steps.states), len(steps.adjoints)) == (result.itf, result.itb)
    np.testing.assert_array_equal(steps.states[-1], result.states)
    last = steps.table.groupby("loop").last()
    assert last.loc["forward", "error"] == pytest.approx(model.diagnose(GRAPH).state_error, abs=1e-6)
    assert last.loc["backward", "error"] < 0.01
    assert steps.plot().legends

    fixed = model.with_options(tol=0, max_iter=5)  # an epoch of training stops by another rule
    flops = profile(fixed, GRAPH, Y, 1).set_index("instruction")["flops"]
    assert trace(fixed, GRAPH, Y).table["flops"].iloc[-1] == flops.drop(["transition_weight_gradient", "update"]).sum()


def test_without_targets_or_a_fixed_point():
    with pytest.warns(ConvergenceWarning):
        steps = trace(*on_a_loop(-1.0, max_iter=4))
    assert steps.table["loop"].tolist() == ["forward"] * 4 and steps.adjoints.shape == (0, 1, 1)
    assert steps.table["error"].isna().all()
