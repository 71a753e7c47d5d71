"""`gnn-numba profile`, and `info` and `estimate` on the same input."""

import json

import pytest

from gnn_numba.instrumentation.estimates import calibration
from tests.support import DATA, needs_data, write_files


@pytest.mark.slow
def test_info_profile_and_estimate_on_a_bare_edge_list(tmp_path, cli, monkeypatch):
    path = write_files(tmp_path, g__txt="0 1\n1 0\n0 1\n2 2\n") / "g.txt"
    expected = {
        "nodes": 3,
        "arcs": 4,
        "graphs": 1,
        "node_label_dim": 1,
        "arc_label_dim": 0,
        "isolated_nodes": 0,
        "self_loops": 1,
        "parallel_arcs": 1,
        "max_in_degree": 2,
    }
    assert expected.items() <= json.loads(cli("info", path, "--json")[1]).items()
    status, out, notes = cli("profile", path)
    assert status == 0 and "equal the closed form" in out and "made up" in notes and "constant label 1" in notes
    monkeypatch.setattr(calibration, "SHAPES", calibration.SHAPES[:2])
    found = [
        json.loads(cli("estimate", *words, "--itf", 3, "--json")[1])
        for words in ([path], ["--nodes", 3, "--arcs", 4, "--node-label-dim", 1])
    ]
    assert found[0] == found[1] and (found[0]["itf"], found[0]["itb"]) == (3, 10)


@needs_data
@pytest.mark.parametrize("kind", ["nonlinear", "linear", "positional"])
@pytest.mark.parametrize("words", [["MUTAG"], ["mutagenesis", "--undirected"]])
@pytest.mark.slow
def test_profile_on_real_data(kind, words, cli):
    rows = json.loads(cli("profile", DATA / words[0], *words[1:], "--kind", kind, "--json")[1])["rows"]
    assert len(rows) == 3 * (10 if kind == "linear" else 12) and all(
        row["flops"] == row["predicted_flops"] for row in rows
    )
