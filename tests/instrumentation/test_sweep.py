import json

import numpy as np
import pandas as pd
import pytest

from gnn_numba import GNN, DataWarning, InputError, MemoryLimitError
from instrumentation import compare, points, profile, sweep
from instrumentation.pages import latex
from instrumentation.workloads import FAMILIES, family_graph, first_nodes
from tests.support import SAMPLE, awkward_graph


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


@pytest.mark.parametrize("family", FAMILIES)
def test_families(family):
    graph = family_graph(family, 1000, 6000, 3, 1)
    assert (graph.num_nodes, graph.node_label_dim, graph.arc_label_dim) == (1000, 3, 1)
    assert graph.num_arcs == (2 * (2 * 1000 - 31 - 33) if family == "grid" else 6000)
    least, most = {"regular": (6, 6), "grid": (4, 4), "power-law": (100, 300)}.get(family, (10, 20))
    assert least <= graph.in_degree.max() <= most
    assert (graph.in_degree == graph.out_degree).all() == (family in ("regular", "grid", "geometric"))
    assert family_graph(family, 1, 0, 1).num_arcs == 0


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


def test_options_that_are_not_sizes_and_combinations_that_cannot_be(tmp_path):
    vary = {"kind": ["linear", "nonlinear"], "schedule": ["table", "factored"], "hidden": [4]}
    with pytest.warns(DataWarning, match="1 of the combinations are left out"):
        result = sweep(vary, nodes=50, offending=0.5, out=tmp_path)
    assert result.exponents.empty and result.table["schedule"].equals(result.table["schedule_used"])
    assert result.table.groupby("kind")["t_r"].max().tolist() == [0, pytest.approx(25, abs=2)] and "linear" in repr(
        result
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--vary", "node=1,2"], "Did you mean 'nodes'"),
        (["--vary", "nodes"], "is not NAME=VALUE"),
        (["--vary", "nodes=10,ten"], "nodes must be a whole number"),
        (["--vary", "nodes=10,10"], "distinct"),
        (["--vary", "kind=linear,cubic"], "kind must be one of"),
        (["--vary", "arcs=10,20", "--family", "grid"], "follow from its nodes"),
        (["--vary", "nodes=10", "--family", "ring"], "--family takes random"),
        ([SAMPLE, "--vary", "nodes=10,1000"], "has only 344 nodes"),
        (["--vary", "nodes=10", "--arcs", 5, "--degree", 1], "not both"),
    ],
)
def test_mistakes_come_before_any_work(words, message, cli, tmp_path):
    status, _, error = cli("sweep", *words, "--out", tmp_path / "out")
    assert status == 2 and message in error and not (tmp_path / "out").exists()


def test_a_point_that_cannot_fit_is_refused_before_the_first(monkeypatch):
    monkeypatch.setattr(points, "measure", None)
    with pytest.raises(MemoryLimitError):
        sweep({"nodes": [10, 5 * 10**8]}, GNN(state_dim=512))


def test_compare(tmp_path, cli):
    for name, steps, sizes in (("a", 2, "20,40,80"), ("b", 6, "40,80,160"), ("c", 2, "30")):
        assert cli("sweep", "--vary", f"nodes={sizes}", "--max-iter", steps, "--out", tmp_path / name)[0] == 0
    table = compare(tmp_path / "a", tmp_path / "b").set_index("instruction")
    assert table["flops_ratio"][["adjoint", "output", "penalty_gradient"]].tolist() == [3, 1, 1]
    assert table["flops_a"]["adjoint"] == 2 * 4 * (40 + 80) * (2 * 64 + 8) and set(table["points"]) == {2}
    assert table["flops_b"]["total"] == table["flops_b"].drop("total").sum()
    for schedule in ("table", "factored"):
        cli("profile", SAMPLE, "--schedule", schedule, "--out", tmp_path / schedule)
    status, out, _ = cli("compare", tmp_path / "table", tmp_path / "factored", "--out", tmp_path / "page")
    assert status == 0 and "label_setup" in out and (tmp_path / "page" / "figures" / "comparison.svg").exists()
    for other, message in (("c", "no value of nodes in common"), ("table", "only the first varies"), (".", "none of")):
        with pytest.raises(InputError, match=message):
            compare(tmp_path / "a", tmp_path / other)


def test_text_stays_text_in_latex():
    assert latex.text(r"\input{x} 5% & a_b") == r"\textbackslash{}input\{x\} 5\% \& a\_b"
    assert latex.text("t_R·s²") == r"$\mathit{t}_{R}${}$\cdot$s$^2$"
