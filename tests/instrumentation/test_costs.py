"""The cost of a training, of a trained model, and of a prediction."""

import json
import time

import pandas as pd
import pytest

from gnn_numba import GNN, InputError, read
from gnn_numba.kernels.cpu.device import CpuDevice
from instrumentation import calibration, estimate, plot_history, profile
from instrumentation.workloads import family_graph
from tests.support import SAMPLE, VARIANTS, assert_same_weights, awkward_graph

GRAPH = awkward_graph(200, 700)
Y = GRAPH.node_labels[:, 0]


@pytest.fixture(autouse=True)
def _short_calibration(monkeypatch):
    monkeypatch.setattr(calibration, "SHAPES", calibration.SHAPES[:2])


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_fit_counts_what_a_profile_counts_and_trains_the_same(kind, schedule):
    counted, plain = GNN(kind, schedule=schedule), GNN(kind, schedule=schedule)
    table, history = profile(plain, GRAPH, Y, 4), counted.fit(GRAPH, Y, epochs=4, costs=True)
    assert "flops" not in plain.fit(GRAPH, Y, epochs=4)
    assert_same_weights(counted.get_weights(), plain.get_weights())
    sums = table.groupby("epoch").sum(numeric_only=True)
    assert history["flops"].tolist() == sums["flops"].tolist() == history.filter(like="flops_").sum(axis=1).tolist()
    assert history["bytes"].tolist() == (sums["bytes_read"] + sums["bytes_written"]).tolist()


def test_validation_costs_checkpoints_and_the_figure(tmp_path):
    run = {"validation": range(50), "validate_every": 3, "costs": True}
    whole = GNN().fit(GRAPH, Y, epochs=6, **run)
    assert (whole["flops_validation"] > 0).tolist() == [True, False, True, False, False, True]
    assert whole["flops"].equals(whole.filter(like="flops_").sum(axis=1))
    GNN().fit(GRAPH, Y, epochs=3, checkpoint=tmp_path / "run", **run)
    resumed = GNN().fit(GRAPH, Y, epochs=6, checkpoint=tmp_path / "run", resume=True, **run)
    pd.testing.assert_frame_equal(resumed.drop(columns="seconds"), whole.drop(columns="seconds"))
    plot_history(whole, tmp_path / "history.svg")
    assert all(text in (tmp_path / "history.svg").read_text() for text in ("loss for each row", "t_R", ">adjoint<"))
    with pytest.raises(InputError, match="CPU only"):
        GNN(backend="cuda").fit(GRAPH, Y, costs=True)


def test_bytes_follow_the_arrays():
    """The adjoint of the table schedule reads all of A and writes all of z in each step."""
    row = (
        profile(GNN(schedule="table", state_dim=32, tol=0, max_iter=1), GRAPH, Y, 1)
        .set_index("instruction")
        .loc["adjoint"]
    )
    assert 1 < row["bytes_read"] / (4 * 32**2 * 700) < 4 and row["bytes_written"] > 4 * 32 * 200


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


def test_one_stall_does_not_distort_a_profile(monkeypatch):
    call, launches = CpuDevice.call, iter(range(10**9))

    def stalling(self, kernel, *args):
        time.sleep(0.5 * (next(launches) == 7))
        return call(self, kernel, *args)

    monkeypatch.setattr(CpuDevice, "call", stalling)
    assert profile(GNN(), GRAPH, Y)["seconds"].sum() < 0.4 and next(launches) > 7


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


def test_a_projection_for_ranks(cli):
    model = GNN(schedule="table")
    grid, scattered = (estimate(model, family_graph(name, 2500, 9800, 2), ranks=4) for name in ("grid", "random"))
    by_sizes = estimate(model, nodes=2500, arcs=9800, node_label_dim=2, ranks=4).projection
    assert 0 < 5 * grid.projection.ghosts < scattered.projection.ghosts < by_sizes.ghosts < 3 * 2500
    assert grid.projection.bytes_per_epoch == grid.projection.ghosts * 8 * 4 * (10 + 10 + 2)
    assert "projection for 2 ranks" in cli("estimate", SAMPLE, "--ranks", 2, "--schedule", "table")[1]
