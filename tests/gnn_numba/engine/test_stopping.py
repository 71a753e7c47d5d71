"""No part of a graph hides another from the stopping test."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnn_numba import GNN, Graph
from gnn_numba.kernels.cpu.device import CpuDevice
from tests.support import VARIANTS, assert_close, awkward_graph

NODES = np.arange(20)
RING = Graph([[*NODES, *(NODES + 1) % 20], [*(NODES + 1) % 20, *NODES]], np.random.default_rng(0).normal(size=20))
LEAVES = np.arange(21, 2021)


def with_star(link, leaf_label=1.0):
    """The ring, and 2,000 leaves with an arc to node 20."""
    arcs = np.hstack([RING.edge_index, [LEAVES, 20 + 0 * LEAVES], np.reshape(link, (2, -1))])
    return Graph(arcs, np.r_[RING.node_labels[:, 0], np.full(2001, leaf_label)])


@pytest.mark.parametrize("link", [[], [[0], [20]]], ids=["apart", "ring to star"])
@pytest.mark.parametrize("schedule", ["table", "factored"])
def test_a_hub_does_not_move_a_trained_ring(link, schedule):
    model, labels = GNN(schedule=schedule), RING.node_labels[:, 0]
    model.fit(RING, sum(np.roll(labels, k) for k in (-2, -1, 1, 2)), epochs=500)
    assert_close(model.predict(with_star(link))[:20], model.predict(RING), 5 * model.options.tol)


def slow_model(**options):
    """x_n = Σ (0.45 x_u + l_u) and o = x, which contracts by 0.9 on the ring."""
    model = GNN(state_dim=1, hidden=(), output_hidden=(), max_iter=500, **options)
    model.set_weights({"transition.W0": [[0.45, 0, 1]], "transition.b0": [0], "output.W0": [[1, 0]], "output.b0": [0]})
    return model


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [1.0, 1e4])
def test_large_states_do_not_hide_small_ones(dtype, size):
    model = slow_model(dtype=dtype)
    assert_close(model.states(with_star([[0], [20]], size))[:20], model.states(RING), 0.02)


@pytest.mark.parametrize("link", [[], [[20], [0]]], ids=["apart", "star to ring"])
@pytest.mark.parametrize(("on_ring", "on_star"), [(1, 1), (1, 1e6), (1e-6, 1)])
def test_the_same_for_z(link, on_ring, on_star):
    model, arcs = (
        slow_model(dtype="float64"),
        np.hstack([with_star(link).edge_index[:, :40], [20 + 0 * LEAVES, LEAVES]]),
    )
    graph = Graph(np.hstack([arcs, np.reshape(link, (2, -1))]), np.ones(2021))
    found = model.vjp(graph)[1](np.r_[np.full(20, on_ring), np.full(2001, on_star)])["node_labels"]
    assert_close(found[:20] / on_ring, np.full((20, 1), 20.0), 0.02)


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_z_need_not_reach_the_end_of_a_long_path(kind, schedule):
    path = np.arange(2999)
    graph = Graph([[*path, *path + 1], [*path + 1, *path]], np.ones(3000))
    result = GNN(kind, schedule=schedule).gradient(graph, np.full(3000, 5.0), train=[0])
    assert result.converged and result.itb < 20


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_nodes_that_cancel_do_not_keep_float32_from_converging(kind, schedule):
    graph = awkward_graph(30_000, 90_000)
    model = GNN(kind, schedule=schedule, state_dim=1, tol=1e-6)
    assert model.gradient(graph, graph.node_labels[:, 0]).converged


@given(st.integers(1, 3000), st.integers(1, 20), st.sampled_from([0.0, 1e-3, 1.0]), st.integers(0, 99))
def test_the_residual_kernel_follows_its_definition(nodes, s, floor, seed):
    rng, device = np.random.default_rng(seed), CpuDevice("float64")
    new = rng.normal(size=(nodes, s)) * 10.0 ** rng.integers(-4, 4, (nodes, 1))
    old = new * (1 + 1e-3 * rng.normal(size=new.shape) * rng.random((nodes, 1)))
    change, size = np.abs(new - old).max(1), np.abs(new).max(1)
    pending = (512 * change)[512 * change > np.maximum(size, floor)].max(initial=0)
    work = device.work(device.zeros((99,)), 2 * s, nodes)
    assert device.residual(device.plan(nodes), work, old, new, 512, floor) == (change.max(), size.max(), pending)
    assert device.extremes(np.vstack([new, 0 * new])) == (size.min(), size.max())


def test_a_small_graph_does_not_hide_the_z_of_a_large_one_under_a_mean():
    nodes = np.arange(2000)
    graph = Graph(
        [[*nodes, *(nodes + 1) % 2000], [*(nodes + 1) % 2000, *nodes]],
        np.full(2001, 0.01),
        None,
        np.arange(2001) // 2000,
    )
    model = slow_model(readout="mean", task="classification", penalty_weight=0)
    found, exact = (each.gradient(graph, [0, 1]).gradient for each in (model, model.with_options(tol=0)))
    assert_close(found["transition.b0"], exact["transition.b0"], 0.02)


def test_a_huge_state_does_not_pass_a_moving_one_off_as_rounding():
    model = slow_model()
    model.set_weights({"transition.W0": [[1, 0, 1]]})
    graph = Graph([[*range(29), 30], [*range(1, 30), 31]], [1] * 30 + [2e6] * 2)
    assert model.states(graph)[29, 0] == 29


def affine_ring(nodes, rate, **options):
    """x_n = rate x_u + l_u around a ring."""
    model = GNN(state_dim=1, hidden=(), output_hidden=(), **options)
    weights = {"transition.W0": [[rate, 0, 1]], "transition.b0": [0], "output.W0": [[1, 0]], "output.b0": [0]}
    model.set_weights(weights)
    return model, Graph([np.arange(nodes), np.roll(np.arange(nodes), -1)], np.ones(nodes))


def test_a_long_ring_is_diagnosed_in_few_products(monkeypatch):
    model, ring = affine_ring(200_000, 0.5)
    launches, call = [], CpuDevice.call
    monkeypatch.setattr(CpuDevice, "call", lambda *args: launches.append(None) or call(*args))
    model.states(ring)
    of_a_solve = len(launches)
    assert model.diagnose(ring).spectral_radius == pytest.approx(0.5, rel=1e-3)
    assert len(launches) - of_a_solve < 5 * of_a_solve
