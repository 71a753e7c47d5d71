"""What a profile reports."""

import time

import numpy as np
import pytest

from gnn_numba import GNN
from gnn_numba.instrumentation import profile
from gnn_numba.kernels.cpu.device import CpuDevice
from tests.support import VARIANTS, assert_same_weights, awkward_graph

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel

GRAPH = awkward_graph(200, 700)
Y = GRAPH.node_labels[:, 0]


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_a_profile_follows_real_training_and_leaves_the_model_alone(kind, schedule):
    graph, model = awkward_graph(200, 700), GNN(kind, schedule=schedule, state_dim=3)
    y = graph.node_labels[:, 0]
    model.gradient(graph, y)
    before, table = model.get_weights(), profile(model, graph, y, epochs=4)
    assert_same_weights(model.get_weights(), before)
    history, rows = model.fit(graph, y, epochs=4), table.set_index("instruction")
    assert rows.loc["transition", "executions"].tolist() == history["itf"].tolist()
    assert rows.loc["adjoint", "bound"].tolist() == (9 * 700 * history["itb"]).tolist()
    assert rows.loc["residual", "bound"].isna().all() and (table["seconds"] > 0).all()
    assert ("label_setup" in rows.index, "jacobian" in rows.index) == (schedule == "factored", kind != "linear")


def test_the_penalty_gradient_touches_only_offending_nodes():
    graph, model = awkward_graph(300, 900, hub=40), GNN(schedule="table")
    model.gradient(graph, np.ones(300))
    norms = model.diagnose(graph).worst_nodes["column_norm"]
    rows = [
        profile(model.with_options(mu=mu), graph, np.ones(300), 1).set_index("instruction").loc["penalty_gradient"]
        for mu in (0.99, float(norms[:2].mean()), 1e-9)
    ]
    assert [row["offending_arcs"] for row in rows] == [0, graph.out_degree[0], graph.num_arcs]
    assert rows[0]["flops"] == 0 and rows[1]["flops"] * graph.num_arcs == rows[2]["flops"] * graph.out_degree[0] > 0


@pytest.mark.parametrize(("arcs", "schedule"), [(20, "table"), (200, "factored")])
def test_auto_picks_the_schedule_from_the_shape(arcs, schedule):
    assert set(profile(GNN(), awkward_graph(100, arcs), np.ones(100), 1)["schedule"]) == {schedule}


def test_bytes_follow_the_arrays():
    """The adjoint of the table schedule reads all of A and writes all of z in each step."""
    row = (
        profile(GNN(schedule="table", state_dim=32, tol=0, max_iter=1), GRAPH, Y, 1)
        .set_index("instruction")
        .loc["adjoint"]
    )
    assert 1 < row["bytes_read"] / (4 * 32**2 * 700) < 4 and row["bytes_written"] > 4 * 32 * 200


def test_one_stall_does_not_distort_a_profile(monkeypatch):
    call, launches = CpuDevice.call, iter(range(10**9))

    def stalling(self, kernel, *args):
        time.sleep(0.5 * (next(launches) == 7))
        return call(self, kernel, *args)

    monkeypatch.setattr(CpuDevice, "call", stalling)
    assert profile(GNN(), GRAPH, Y)["seconds"].sum() < 0.4 and next(launches) > 7


def test_a_loss_of_ones_own_costs_what_the_built_in_one_does_but_for_its_own_flops():
    model = GNN(tol=0, max_iter=3)
    own = profile(model, GRAPH, loss=lambda o: (((o[:, 0] - Y) ** 2).sum(), 2 * (o[:, 0] - Y))).set_index("instruction")
    built_in = profile(model, GRAPH, Y).set_index("instruction")
    assert own["flops"].drop("loss_gradient").equals(built_in["flops"].drop("loss_gradient"))
    assert own["flops"].equals(own["predicted_flops"])
