"""The factored schedule: both forms of tanh, and the bounds on the column norms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnn_numba import GNN, Graph
from gnn_numba.engine import epoch, predictor
from gnn_numba.engine.schedules import factored
from gnn_numba.instrumentation import profile
from gnn_numba.instrumentation.profiling import problem_of
from tests.support import REFERENCE, assert_close, assert_same_weights, awkward_graph, check_reference

LARGE, Y = awkward_graph(900, 5000), np.linspace(-1, 1, 900)


def after_forward(model, graph=LARGE, outputs=1):
    ops = problem_of(model, graph, np.zeros((graph.num_nodes, outputs))).bind()
    epoch.forward(ops)
    return ops


def changed(model, graph=LARGE, **factors):
    """The model with some of its transition network's arrays multiplied."""
    model.fit(graph, np.zeros(graph.num_nodes), epochs=0)
    weights = model.get_weights()
    model.set_weights(
        weights | {f"transition.{name}": weights[f"transition.{name}"] * by for name, by in factors.items()}
    )
    return model


def assert_as_table(model, graph, y, tolerance):
    found = model.gradient(graph, y)
    expected = model.with_options(schedule="table", dtype="float64").gradient(graph, y)
    assert_close(found.states, expected.states, tolerance)
    assert_close(found.penalty, expected.penalty, 10 * tolerance)
    assert_same_weights(found.gradient, expected.gradient, 10 * tolerance)


@pytest.mark.parametrize("path", [path for path in REFERENCE if path.stem in ("nonlinear", "nonlinear-graph-mean")])
def test_exponentials_match_the_reference_cases(path, monkeypatch):
    monkeypatch.setattr(factored, "may_use_exponentials", lambda job: True)
    model, graph, _ = check_reference(path, "float64", schedule="factored")
    assert after_forward(model.with_options(readout=None), graph, 2).F.exponential


def test_the_weights_do_not_depend_on_whether_slopes_are_kept(monkeypatch):
    def trained():
        model = GNN(mu=0.02)
        assert model.fit(LARGE, Y, epochs=5)["t_r"].any()
        return model.get_weights(), len(after_forward(model).F.own.slopes)

    with_kept, rows = trained()
    monkeypatch.setattr(factored, "CACHED_SLOPES", 0)
    with_fresh, no_rows = trained()
    assert (rows, no_rows) == (LARGE.num_arcs, 0)
    assert_same_weights(with_fresh, with_kept, 0)


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize("tol", [0, 1e-14], ids=["exponentials", "tanh"])
@pytest.mark.parametrize(
    ("s", "hi", "arc_labels", "aggregation"),
    [(3, 4, 0, "sum"), (4, 8, 0, "mean"), (9, 21, 0, "sum"), (5, 11, 2, "mean")],
)
@pytest.mark.slow
def test_each_form_gives_the_tables_gradient_at_its_closed_form(s, hi, arc_labels, aggregation, tol, kept, monkeypatch):
    monkeypatch.setattr(factored, "KEPT_SLOPES", kept * factored.KEPT_SLOPES)
    graph = awkward_graph(900, 5000, 2, arc_labels, hub=600)
    model = changed(
        GNN(state_dim=s, hidden=(hi,), aggregation=aggregation, dtype="float64", tol=tol, max_iter=60), graph
    )
    model = model.with_options(mu=min(0.9, 0.7 * float(model.diagnose(graph).worst_nodes["column_norm"].iloc[-1])))
    assert after_forward(model, graph).F.exponential == (tol == 0)
    assert_as_table(model, graph, Y, 1e-11)
    table = profile(model.with_options(max_iter=60 if tol else 2), graph, Y, 2)
    assert table[["flops", "activations"]].to_numpy().tolist() == table.filter(like="predicted").to_numpy().tolist()


@pytest.mark.parametrize(("s", "hi"), [(5, 5), (8, 16), (12, 24)])
@pytest.mark.parametrize(
    ("of_target", "of_source", "exponential"),
    [(1, 1, True), (8, 1e4, True), (1e4, 1e4, False), (1e-5, 1e-5, False)],
)
def test_float32_keeps_its_precision_at_any_size_of_the_terms(s, hi, of_target, of_source, exponential):
    model = GNN(state_dim=s, hidden=(hi,), tol=0, max_iter=20)
    small = min(of_target, 1)
    model = changed(model, W0=np.repeat([1, of_target, of_source], [s, 2, 2]), b0=small, b1=small)
    assert after_forward(model).F.exponential == exponential
    assert_as_table(model, LARGE, Y, 2e-3 if of_target > 100 else 1e-5)  # where huge terms cancel, any float32 rounds


@pytest.mark.slow
def test_exponentials_leave_no_tanh_on_the_arcs_in_any_epoch():
    table = profile(GNN(hidden=(5,), tol=0, max_iter=3), LARGE, Y, 4)
    assert table.query("instruction == 'transition'")["activations"].tolist() == [(1 + 3) * 900 * 8] * 4


def test_the_form_follows_the_weights_from_epoch_to_epoch():
    ops = after_forward(changed(GNN(hidden=(5,), tol=0, max_iter=20)))
    weights, first = ops.parameters.weights.copy(), ops.x.value.copy()
    for factor, exponential in ((1e3, False), (1, True)):
        ops.parameters.weights[:] = factor * weights
        ops.restart()
        epoch.forward(ops)
        assert ops.F.exponential == exponential
    np.testing.assert_array_equal(ops.x.value, first)


def test_a_tight_tolerance_and_the_small_graph_predictor_keep_to_tanh():
    assert after_forward(GNN()).F.exponential and not after_forward(GNN(tol=1e-6)).F.exponential
    assert predictor.MOST_ARCS < factored.EXPONENTIALS_FROM


@given(st.integers(1, 20), st.integers(1, 40), st.floats(-3, 1.5), st.floats(-8, 4), st.floats(0.02, 0.98))
def test_no_bound_hides_a_norm_above_the_limit(s, hi, saturation, balance, share):
    """`balance` moves size between the two layers, and leaves A as it is for nearly linear units."""
    graph, model = (
        awkward_graph(150, 400, hub=30),
        GNN(state_dim=s, hidden=(hi,), schedule="factored", tol=0, max_iter=2),
    )
    first = np.repeat([10**-balance, 10**saturation], [s, 4])
    ops = after_forward(changed(model, graph, W0=first, b0=10**saturation, W1=10**balance, b1=10**balance), graph)
    ops.F.jacobian()
    exact = ops.penalty.norms_above(-1.0).copy()
    limit = float(np.quantile(exact[exact > 0], share))
    np.testing.assert_array_equal(ops.penalty.norms_above(limit)[exact > limit], exact[exact > limit])


@pytest.mark.parametrize("bias", [0.0, 300.0], ids=["nearly linear", "saturated"])
def test_bounds_rule_nodes_out(bias):
    around = np.arange(200)
    graph = Graph([around, (around + 1) % 200], np.zeros(200))
    ops = after_forward(changed(GNN(schedule="factored", tol=0, max_iter=2), graph, b0=bias, b1=0), graph)
    ops.F.jacobian()
    exact = ops.penalty.norms_above(-1.0).copy()
    assert exact.all() and not ops.penalty.norms_above(8 * exact.max() if bias else 1.1 * exact.max()).any()


def with_categories(arc_labels):
    """A graph in which many of a node's arcs have the same block: its labels take three values, and any arcs' two."""
    rng = np.random.default_rng(0)
    arcs = awkward_graph(300, 4500, hub=400).edge_index
    return Graph(arcs, np.eye(3)[rng.integers(3, size=300)], rng.integers(2, size=(arcs.shape[1], arc_labels)))


def half_offending(graph, **options):
    model = changed(GNN(state_dim=5, hidden=(11,), dtype="float64", tol=0, max_iter=30, **options), graph)
    ops = after_forward(model, graph)
    ops.F.jacobian()
    return model.with_options(mu=float(np.median(ops.penalty.norms_above(-1.0).max(1))))


@pytest.mark.parametrize("aggregation", ["sum", "mean"])
@pytest.mark.parametrize("arc_labels", [0, 1])
def test_one_arc_stands_for_those_with_the_same_block(aggregation, arc_labels):
    graph = with_categories(arc_labels)
    model = half_offending(graph, aggregation=aggregation)
    counts = factored.arc_multiplicity(after_forward(model, graph).bound)
    assert counts.sum() == graph.num_arcs > np.count_nonzero(counts)
    assert_as_table(model, graph, Y[:300], 1e-11)
    masked = model.with_options(dropout=0.5)  # which makes equal labels differ
    factored_run, table_run = (
        masked.with_options(schedule=name).fit(graph, Y[:300], epochs=3) for name in ("factored", "table")
    )
    assert_close(factored_run["penalty"].to_numpy(), table_run["penalty"].to_numpy(), 1e-9)


@pytest.mark.slow
def test_the_penalty_costs_its_closed_form_and_a_fraction_of_the_tables():
    graph = with_categories(0)
    model = half_offending(graph)
    ours, table = (profile(model.with_options(schedule=name), graph, Y[:300], 1) for name in ("factored", "table"))
    assert ours["flops"].tolist() == ours["predicted_flops"].tolist()
    flops = [each.set_index("instruction").at["penalty_gradient", "flops"] for each in (ours, table)]
    assert 0 < 3 * flops[0] < flops[1]
