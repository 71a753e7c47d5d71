"""Sweeps: their exponents, their files, and continuing one."""

import json

import numpy as np
import pandas as pd
import pytest

from gnn_numba import GNN, DataWarning, InputError, MemoryLimitError
from gnn_numba.instrumentation import profile, sweep
from gnn_numba.instrumentation.sweeps import points
from gnn_numba.instrumentation.workloads import family_graph, first_nodes
from tests.support import SAMPLE, awkward_graph

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel


def fitted(exponents, instruction, measure="flops", **others):
    rows = exponents[(exponents["instruction"] == instruction) & (exponents["measure"] == measure)]
    (row,) = (row for row in rows.to_dict("records") if others.items() <= row.items())
    return row


def test_the_command_fits_exponents_and_writes_everything(tmp_path, cli):
    words = ["sweep", "--vary", "state-dim=8,16,32,64", "--vary", "kind=linear,nonlinear", "--nodes", 60]
    status, out, notes = cli(*words, "--out", tmp_path)
    assert status == 0 and "adjoint" in out and "point 8 of 8" in notes
    table, exponents = pd.read_csv(tmp_path / "sweep.csv"), pd.read_csv(tmp_path / "exponents.csv")
    assert {"state_dim", "kind", *profile(GNN(), awkward_graph(5, 9), np.ones(5), 1)} <= set(table)
    assert table["flops"].equals(table["predicted_flops"]) and set(table["E"]) == {240}
    for kind in ("linear", "nonlinear"):
        row = fitted(exponents, "adjoint", kind=kind, variable="state_dim")
        assert 1.9 < row["low"] < row["exponent"] < row["high"] < 2.05 and row["bound_exponent"] == 2
        assert fitted(exponents, "residual", "bytes", kind=kind)["exponent"] > 0.5
    assert set(exponents["measure"]) == {"flops", "bytes", "seconds"}
    assert (tmp_path / "figures" / "flops-state_dim.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (tmp_path / "figures" / "flops-state_dim.svg").read_text()
    assert r"transition\_weight\_gradient" in (tmp_path / "tables" / "exponents.tex").read_text()
    assert 'src="data:image/png' in (tmp_path / "report.html").read_text()


def test_a_sweep_resumes_and_measures_only_what_is_new(tmp_path, monkeypatch):
    measure, calls = points.measure, []

    def interrupted(point):
        calls.append(point.values["nodes"])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return measure(point)

    monkeypatch.setattr(points, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sweep({"nodes": [20, 40, 80]}, out=tmp_path)
    next((tmp_path / ".steps").rglob("*.json")).write_text("[{")  # a damaged point is measured again
    result = sweep({"nodes": [20, 40, 80]}, out=tmp_path)
    assert len(calls) == 5 and fitted(result.exponents, "transition")["exponent"] == pytest.approx(1)
    sweep({"nodes": [20]}, degree=2, out=tmp_path)
    sweep({"nodes": [20]}, out=tmp_path, fresh=True)
    assert calls[5:] == [20, 20]


def test_parts_of_a_users_data(cli):
    rows = pd.DataFrame(json.loads(cli("sweep", "--family", SAMPLE, "--vary", "graphs=2,4,8", "--json")[1])["rows"])
    sizes = pd.read_csv(SAMPLE / "nodes.csv").groupby("graph", sort=False).size().cumsum()
    assert rows["N"].unique().tolist() == sizes.iloc[[1, 3, 7]].tolist()
    grid = family_graph("grid", 900, 0, 2)
    assert grid.subgraph(first_nodes(grid, 100)).num_arcs > 300  # a region, not scattered nodes
    model = GNN(tol=0, max_iter=2)
    model.fit(grid, np.arange(900) % 3, epochs=1)
    table = sweep({"arcs": [1000, 2000]}, model, grid, inference=True).table
    assert table["E"].unique().tolist() == [1000, 2000] and "adjoint" not in set(table["instruction"])


@pytest.mark.parametrize("by_train", [False, True])
def test_targets_that_are_partly_unknown(by_train):
    graph, y = awkward_graph(40, 90), np.ones((40, 2))
    known = np.arange(80).reshape(40, 2) < 25
    given = {"y": y, "train": known} if by_train else {"y": np.ma.masked_where(~known, y)}
    found = sweep({"state_dim": [3]}, graph=graph, **given).table.set_index("instruction")
    expected = profile(GNN(schedule="table", state_dim=3), graph, epochs=1, **given).set_index("instruction")
    assert found.loc["loss_gradient", "flops"] == expected.loc["loss_gradient", "flops"]


def test_options_that_are_not_sizes_and_combinations_that_cannot_be(tmp_path):
    vary = {"kind": ["linear", "nonlinear"], "schedule": ["table", "factored"], "hidden": [4]}
    with pytest.warns(DataWarning, match="1 of the combinations are left out"):
        result = sweep(vary, nodes=50, offending=0.5, out=tmp_path)
    assert result.exponents.empty and result.table["schedule"].equals(result.table["schedule_used"])
    assert result.table.groupby("kind")["t_r"].max().tolist() == [0, pytest.approx(25, abs=2)] and "linear" in repr(
        result
    )


def test_mu_cannot_be_both_varied_and_chosen():
    with pytest.raises(InputError, match="mu cannot be varied"):
        sweep({"mu": [0.5, 0.9]}, offending=0.1)


def test_a_point_that_cannot_fit_is_refused_before_the_first(monkeypatch):
    monkeypatch.setattr(points, "measure", None)
    with pytest.raises(MemoryLimitError):
        sweep({"nodes": [10, 5 * 10**8]}, GNN(state_dim=512))


def test_a_cache_adds_the_traffic_from_main_memory(cli, tmp_path):
    words = ["sweep", "--vary", "nodes=4000,8000,16000", "--max-iter", 2, "--out", tmp_path, "--cache"]
    assert cli(*words, "32K,128K")[0] == 0
    fits = pd.read_csv(tmp_path / "exponents.csv").query("measure == 'memory_bytes' and instruction == 'adjoint'")
    assert fits["exponent"].item() == pytest.approx(1, abs=0.1)
    assert (tmp_path / "figures" / "memory_bytes-nodes.png").exists()
    status, _, error = cli(*words, "large")
    assert status == 2 and "such as 32K,1M" in error
    status, out, _ = cli("profile", SAMPLE, "--cache", "32K")
    assert status == 0 and "from memory" in out and "simulated cache of 32 KB" in out
