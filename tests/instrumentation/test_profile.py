import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnn_numba import GNN, InputError
from instrumentation import calibration, estimate, profile
from instrumentation.fits import exponent
from tests.support import VARIANTS, assert_same_weights, awkward_graph, cases


@settings(max_examples=50)
@given(cases(("float32", "float64"), most_nodes=300), st.sampled_from(["rprop", "adam", "sgd"]))
def test_counts_equal_the_closed_form(case, optimizer):
    model, graph, y, train = case
    table = profile(
        model.with_options(tol=0, max_iter=3), graph, y, 2, train=train, optimizer=optimizer, learning_rate=1e-6
    )
    assert table["flops"].tolist() == table["predicted_flops"].tolist()
    assert table["activations"].tolist() == table["predicted_activations"].tolist()
    assert table["flops"].sum() > 0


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


def test_exponents_ignore_the_small_sizes():
    sizes = 2.0 ** np.arange(1, 12)
    assert exponent(sizes, sizes**2 + 10 * sizes).value == pytest.approx(2, abs=0.03)
    noisy = exponent(sizes, sizes * np.exp(np.random.default_rng(0).normal(0, 0.1, 11)))
    assert 0 < abs(noisy.value - 1) < noisy.margin


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_estimate_gives_the_counted_flops_and_calibrates_once(kind, schedule, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(calibration, "SHAPES", calibration.SHAPES[:2])
    graph, model = awkward_graph(500, 2000, 3, 1), GNN(kind, schedule=schedule, tol=0, max_iter=4, max_neighbours=20)
    found = estimate(model, graph)
    assert found.flops_per_epoch == profile(model, graph, np.ones(500), 1)["flops"].sum() and found.itf == 4
    monkeypatch.setattr(calibration, "SHAPES", None)
    by_sizes = estimate(model, nodes=500, arcs=2000, node_label_dim=3, arc_label_dim=1)
    # Without the degrees, the empty slots that the packed schedule's tiles read are not known.
    assert 0.7 < by_sizes.flops_per_epoch / found.flops_per_epoch < 1 if schedule == "packed" else by_sizes == found
    assert estimate(model, graph, itf=40).seconds_per_epoch > found.seconds_per_epoch > 0
    with pytest.raises(InputError, match="all of nodes, arcs and node_label_dim"):
        estimate(model, nodes=5)


@pytest.mark.parametrize(("arcs", "schedule"), [(20, "table"), (200, "factored")])
def test_auto_picks_the_schedule_from_the_shape(arcs, schedule):
    assert set(profile(GNN(), awkward_graph(100, arcs), np.ones(100), 1)["schedule"]) == {schedule}
