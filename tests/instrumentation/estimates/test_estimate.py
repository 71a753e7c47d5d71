"""Estimates, against what training and prediction then cost."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gnn_numba import GNN, InputError, read
from gnn_numba.instrumentation import estimate, profile
from gnn_numba.instrumentation.estimates import calibration
from gnn_numba.instrumentation.workloads import family_graph
from tests.support import SAMPLE, VARIANTS, awkward_graph

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel

GRAPH = awkward_graph(200, 700)
Y = GRAPH.node_labels[:, 0]


@pytest.fixture(autouse=True)
def _short_calibration(monkeypatch):
    monkeypatch.setattr(calibration, "SHAPES", calibration.SHAPES[:2])


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_estimate_gives_the_counted_flops_and_calibrates_once(kind, schedule, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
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


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_inference(kind, schedule):
    model = GNN(kind, schedule=schedule)
    model.fit(GRAPH, Y, epochs=10)
    table, guess = (
        profile(model, GRAPH, inference=True).set_index("instruction"),
        estimate(model, GRAPH, inference=True),
    )
    assert set(table.index) - {"linear_setup", "label_setup"} == {"transition", "residual", "output"}
    assert table["executions"]["transition"] == model.gradient(GRAPH, Y).itf == guess.itf and guess.itb == 0
    assert table["flops"].sum() == table["predicted_flops"].sum() == guess.flops_per_epoch
    assert guess.peak_bytes < estimate(model, GRAPH).peak_bytes and "per prediction" in repr(guess)


@pytest.mark.parametrize("options", [{}, {"schedule": "table"}, {"kind": "positional"}, {"kind": "linear"}])
def test_the_estimate_of_a_trained_model_is_within_half_of_further_training(options):
    dataset, model = read(SAMPLE), GNN(**options)
    y, _ = dataset.targets()
    model.fit(dataset, y, epochs=100)
    guesses = estimate(model, dataset), estimate(model, dataset, y=y)
    spent = model.fit(dataset, y, epochs=20, costs=True)
    for guess in guesses:
        assert 1 / 1.5 < guess.flops_per_epoch / spent["flops"].mean() < 1.5 and guess.tried
        assert (guess.t_r > 0) == spent["t_r"].any()


def test_the_commands_take_a_saved_model(tmp_path, cli):
    trained = json.loads(
        cli("train", SAMPLE, "--epochs", 100, "--state-dim", 3, "--costs", "--out", tmp_path / "m", "--json")[1]
    )
    assert trained["flops"] == pd.read_csv(tmp_path / "m.history.csv")["flops"].sum() > 0
    for more in ([], ["--inference"]):
        found = json.loads(cli("profile", SAMPLE, "--model", tmp_path / "m", "--json", *more)[1])
        guess = json.loads(cli("estimate", SAMPLE, "--model", tmp_path / "m", "--json", *more)[1])
        counted = pd.DataFrame(found["rows"]).groupby("epoch")["flops"].sum().mean()
        assert "s = 3" in found["summary"] and 1 / 1.5 < guess["flops_per_epoch"] / counted < 1.5
    assert "table schedule" in cli("profile", SAMPLE, "--model", tmp_path / "m", "--schedule", "table")[1]
    assert "assumed" in cli("estimate", "--model", tmp_path / "m", "--nodes", 10**6, "--arcs", 10**7)[1]


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
@pytest.mark.parametrize("options", [{"backward": "unrolled"}, {"backward_steps": 2}], ids=str)
def test_other_gradients_cost_what_their_closed_forms_say(kind, schedule, options):
    for steps in (1, 3):
        model = GNN(kind, schedule=schedule, state_dim=3, tol=0, max_iter=steps, **options)
        table, guess = profile(model, GRAPH, Y, 1), estimate(model, GRAPH)
        assert table["flops"].equals(table["predicted_flops"])
        assert guess.flops_per_epoch == table["flops"].sum()
        assert (guess.itf, guess.itb) == (steps, options.get("backward_steps", steps))


def test_an_unrolled_model_takes_one_more_copy_of_the_states_for_each_step():
    graph, y = awkward_graph(5000, 10_000), np.ones(5000)
    peaks, guesses = [], []
    for steps in (2, 2, 22):  # the first run loads the kernels
        model = GNN(backward="unrolled", tol=0, max_iter=steps)
        guesses.append(estimate(model, graph).peak_bytes)
        tracemalloc.start()
        model.fit(graph, y, epochs=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert guesses[2] - guesses[1] == 20 * 5000 * 8 * 4 == pytest.approx(peaks[2] - peaks[1], rel=0.05)


def test_steps_from_sizes_alone_follow_the_tolerance():
    sizes = {"nodes": 30_000, "arcs": 90_000, "node_label_dim": 2}
    assert [estimate(GNN(tol=tol), **sizes).itf for tol in (2, 0.1, 1e-3, 1e-5, 1e-30)] == [2, 4, 10, 16, 88]
    small, large = (family_graph("regular", nodes, 3 * nodes, 2, seed=nodes) for nodes in (300, 30_000))
    model = GNN(max_iter=200)
    model.fit(small, np.bincount(small.edge_index[1], small.node_labels[small.edge_index[0], 0]), epochs=100)
    for tol in (0.1, 1e-5):
        real = model.with_options(tol=tol).fit(large, large.node_labels[:, 0], epochs=1).iloc[0]
        for family in (None, "regular", small):
            guess = estimate(model.with_options(tol=tol), **sizes, family=family)
            assert (guess.itf, guess.itb) == pytest.approx((real.itf, real.itb), rel=0.3, abs=2)
    assert "small random graph" in estimate(model, **sizes).basis
    with pytest.raises(InputError, match="does not go with a graph"):
        estimate(model, small, family="grid")
