"""What a user gets back is the fixed point, or a `ConvergenceError` that names the nodes and the cause."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnn_numba import GNN, ConvergenceError, ConvergenceWarning, Graph, reference
from gnn_numba.options import SOLVERS
from tests.support import assert_close

TOL = GNN().options.tol


def affine(W, fused=False, **options):
    """x_n = Σ (W x_u + l_u), or the mean, and o = Σ_j x_j. A `fused` one has a hidden layer that is all but linear."""
    W = np.atleast_2d(W)
    s = len(W)
    first = np.hstack([W, np.zeros((s, s)), np.eye(s)])
    weights = {"transition.W0": first, "transition.b0": np.zeros(s)}
    if fused:
        last = {"transition.W1": 2.0**30 * np.eye(s), "transition.b1": np.zeros(s)}
        weights |= {"transition.W0": first / 2**30} | last
    model = GNN(state_dim=s, hidden=(s,) if fused else (), output_hidden=(), penalty_weight=0, **options)
    model.set_weights(weights | {"output.W0": [[1] * s + [0] * s], "output.b0": [0]})
    return model


def adjacency(graph, mean):
    matrix = np.zeros((graph.num_nodes, graph.num_nodes))
    np.add.at(matrix, tuple(graph.edge_index[::-1]), 1)
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1) if mean else matrix


def dense_solution(W, graph, mean):
    """The states of `affine`, and the gradient of Σ (o + 1)² at its W, by a dense solve in float64."""
    S, s = adjacency(graph, mean), len(W)
    system = np.eye(graph.num_nodes * s) - np.kron(S, W)
    x = np.linalg.solve(system, (S @ graph.node_labels).ravel()).reshape(-1, s)
    z = np.linalg.solve(system.T, np.repeat(2 * (x.sum(1) + 1), s)).reshape(-1, s)
    return x, z.T @ S @ x


def both_ways(graph, labels):
    return Graph(np.array(nx.convert_node_labels_to_integers(graph).to_directed().edges).T, labels)


@st.composite
def contractions(draw):
    """W and a graph. Each mode has its own rate, and the slowest may be driven so weakly that it hides."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rates = np.array(draw(st.lists(st.sampled_from([0.1, 0.5, -0.7, 0.9, 0.99, -0.99, 0.999]), min_size=1, max_size=3)))
    shape = draw(st.sampled_from(["random", "ring", "path", "two-way path"]))
    nodes = draw(st.integers(60, 200) if "path" in shape else st.integers(2, 40))
    ends = np.arange(nodes - 1), np.arange(1, nodes)
    arcs = {
        "random": np.c_[rng.integers(nodes, size=(2, 3 * nodes)), [0, 0]],
        "ring": np.c_[ends, [nodes - 1, 0]],
        "path": np.array(ends),
        "two-way path": np.c_[ends, ends[::-1]],
    }[shape]
    weak = draw(st.sampled_from([None, 1, 0.1, 0.01]))
    drive = np.ones(len(rates)) if weak is None else np.where(rates > 0.95, weak, 1) * (1 - np.abs(rates))
    mixing = np.linalg.qr(rng.normal(size=(len(rates),) * 2))[0] if draw(st.booleans()) else np.eye(len(rates))
    graph = Graph(arcs, (drive * rng.uniform(0.5, 1.5, (nodes, len(rates))) @ mixing.T).astype(np.float32))
    return (mixing * rates @ mixing.T).astype(np.float32).astype(float), graph


@settings(max_examples=120)
@given(contractions(), st.booleans(), st.sampled_from(["float32", "float64"]))
def test_results_are_within_a_few_tol_of_a_dense_solve(case, fused, dtype):
    W, graph = case
    model = affine(W, fused, aggregation="mean", dtype=dtype)
    x, slope = dense_solution(W, graph, mean=True)
    assert_close(model.states(graph), x, 5 * TOL)
    for _ in range(2):  # the second takes the way for small graphs
        assert np.abs(model.predict(graph)[:, 0] - x.sum(1)).max() <= 5 * TOL * np.abs(x).sum(1).max()
    found = model.gradient(graph, -np.ones(graph.num_nodes)).gradient["transition.W0"][:, : len(W)]
    assert_close(found / (2**30 if fused else 1), slope, 20 * TOL)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("max_iter", [None, 5000])
def test_a_mean_over_a_grid(solver, max_iter):
    grid = both_ways(nx.grid_2d_graph(30, 30), np.random.default_rng(0).random(900))
    model = affine(0.99, fused=True, aggregation="mean", solver=solver, max_iter=max_iter)
    assert_close(model.states(grid), dense_solution(np.array([[0.99]]), grid, mean=True)[0], TOL)


@pytest.mark.parametrize("share", [1, 0.1, 0.01])
def test_a_slow_mode_beneath_a_fast_one(share):
    model, loop = affine(np.diag([0.999, 0.0])), Graph([[0], [0]], [[0.001 * share, 1.0]])
    assert_close(model.states(loop), [[share, 1]], TOL)
    copy = reference.Model(vars(model.options), model.get_weights())
    assert_close(reference.outputs(copy, loop.edge_index, loop.node_labels), [[share + 1]], TOL)


@pytest.mark.parametrize("gain", [1, -1, 1.001])
def test_a_wave_down_a_long_path_is_no_swing(gain):
    path = Graph([np.arange(2999), np.arange(1, 3000)], np.arange(3000) == 0)
    assert_close(affine(gain, fused=True).states(path)[1:, 0], float(gain) ** np.arange(2999), TOL)


def test_a_model_of_short_chains_carries_its_label_down_long_ones():
    def chains(length):
        nodes = np.arange(10 * length)
        sign = np.where(nodes // length % 2, 1, -1)
        inner = nodes[nodes % length > 0]
        return Graph([inner - 1, inner], sign * (nodes % length == 0)), sign > 0

    model = GNN(state_activation="tanh", hidden=(), output_hidden=(), penalty_weight=0)
    model.fit(*chains(8), epochs=300)
    graph, y = chains(200)
    assert (model.predict(graph) == model.with_options(tol=0, max_iter=200).predict(graph)).all()
    assert (model.predict(graph) != model.with_options(tol=0, max_iter=50).predict(graph)).any()


CLIQUE = both_ways(nx.disjoint_union(nx.path_graph(2), nx.complete_graph(7)), np.ones(9))
CLIQUE.node_ids = list("abcdefghi")


def saturating(gain, **options):
    """x_n = Σ tanh(gain x_u + l_u): stable on a pair of nodes, and not on a clique."""
    model = GNN(state_dim=1, hidden=(), output_hidden=(), state_activation="tanh", **options)
    model.set_weights({"transition.W0": [[gain, 0, 1]], "transition.b0": [0], "output.W0": [[1, 0]], "output.b0": [0]})
    return model


@pytest.mark.parametrize("solver", ["auto", "anderson"])
@pytest.mark.parametrize(
    ("model", "cause"),
    [(saturating(-0.8), "oscillate"), (affine(0.5), "grow without end"), (affine(-0.5), "grow without end")],
)
def test_without_a_stable_fixed_point_there_is_no_result(model, cause, solver):
    model = model.with_options(solver=solver)
    for call in (model.predict, model.states, model.vjp, lambda graph: model.gradient(graph, np.ones(9))):
        with pytest.raises(
            ConvergenceError, match=f"FORWARD .* at nodes 'c', 'd'.* and 2 more: the values {cause}"
        ) as it:
            call(CLIQUE)
        assert sorted(it.value.nodes) == list(range(2, 9))


def test_a_state_that_grows_by_a_constant_is_not_converged():
    with pytest.raises(ConvergenceError, match="100,000 steps at node 0: the values grow without end"):
        affine(1, fused=True).states(Graph([[0], [0]], [1.0]))


def test_an_unstable_point_at_the_start_has_no_gradient():
    _, pullback = affine(1.5).vjp(Graph([[0], [0]], [0.0]))
    with pytest.raises(ConvergenceError, match="BACKWARD .* grow without end"):
        pullback([1.0])


@pytest.mark.parametrize(
    ("model", "graph", "cause"),
    [
        (saturating(-0.8), CLIQUE, "The values oscillate"),
        (affine(0.999), Graph([[0], [0]], [1.0]), "F contracts, but slowly, by 0.99[89]"),
        (affine(1), Graph([np.arange(99), np.arange(1, 100)], np.ones(100)), "A change is still on its way"),
    ],
)
def test_a_max_iter_of_the_users_cuts_the_loop_and_names_the_cause(model, graph, cause):
    with pytest.warns(ConvergenceWarning, match=f"max_iter=50.*{cause}"):
        cut = model.with_options(max_iter=50).states(graph)
    assert_close(cut, model.with_options(tol=0).states(graph), 1e-6)


def test_a_cut_that_leaves_the_result_within_tol_needs_no_warning():
    assert_close(affine(0.85, max_iter=50).states(Graph([[0], [0]], [0.15])), [[1]], TOL)


@pytest.mark.parametrize("tol", [1e-6, 1e-9])
@pytest.mark.parametrize("rate", [0.5, -0.8, 0.99])
def test_a_tol_beyond_float32_gives_what_float32_can(rate, tol):
    graph = both_ways(nx.grid_2d_graph(9, 9), np.random.default_rng(0).random(81))
    found = affine(rate, aggregation="mean", tol=tol, dtype="float32").states(graph)
    assert_close(found, dense_solution(np.array([[rate]]), graph, mean=True)[0], 1e-6 / (1 - abs(rate)))


@pytest.mark.parametrize("fused", [False, True])
def test_a_tol_beyond_the_precision_acts_as_the_nearest_within_it(fused):
    ring = Graph([[0, 1, 2], [1, 2, 0]], [0.3, 0.7, 1.1])
    steps = [affine(0.7, fused, tol=tol).diagnose(ring).itf for tol in (1e-30, 4 * 2.0**-23, 1e6, 1e46)]
    assert steps[0] == steps[1] > 30 and steps[2] == steps[3] == 1
