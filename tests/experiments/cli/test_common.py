"""What the commands share: their options, and users' text in the files that they write."""

import csv

import networkx as nx
import pytest

from tests.support import SAMPLE, write_files


@pytest.mark.parametrize("command", [["train", "--epochs", 2], ["estimate", "--inference"]])
@pytest.mark.slow
def test_a_schedule_that_has_no_hidden_layer_needs_no_flag_to_say_so(command, cli):
    status, _, error = cli(command[0], SAMPLE, *command[1:], "--schedule", "affine")
    assert status == 0, error


def test_an_id_with_a_carriage_return_stays_one_cell(tmp_path, cli):
    ids = ["n0\r=1+1", "n1\n=2", "n2", "n3"]
    graph = nx.path_graph(ids)
    nx.set_node_attributes(graph, dict(zip(ids, "abab", strict=True)), "y")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    assert cli("train", tmp_path / "g.graphml", "--epochs", 1, "--out", tmp_path / "m")[0] == 0
    assert cli("predict", tmp_path / "m", tmp_path / "g.graphml", "--out", tmp_path / "p.csv")[0] == 0
    for name in ("p.csv", "m.split.csv"):
        with open(tmp_path / name, newline="") as file:
            assert [row[0] for row in csv.reader(file)] == ["id", *ids]


@pytest.mark.slow
def test_users_text_stays_text(tmp_path, cli):
    ids = ["=1+1", "<b>", "@x", "-1", "[a](b)|*c*"]
    nodes = "id,y\n" + "".join(f"{name},{'=yes' if k % 2 else '-no'}\n" for k, name in enumerate(ids))
    folder = write_files(tmp_path / "<i>", edges="source,target\n<b>,=1+1\n", nodes=nodes)
    assert cli("train", folder, "--epochs", 2, "--out", tmp_path / "m")[0] == 0
    rows = [line.split(",") for line in cli("predict", tmp_path / "m", folder)[1].splitlines()[1:]]
    assert [row[0] for row in rows] == ["'=1+1", "<b>", "'@x", "-1", ids[4]] and {row[1] for row in rows} <= {
        "'=yes",
        "'-no",
    }
    assert cli("profile", folder, "--out", tmp_path / "page")[0] == 0
    page = (tmp_path / "page" / "report.html").read_text()
    assert "<td>&lt;b&gt;</td>" in page and f"<td>{ids[4]}</td>" in page and "&lt;i&gt;" in page
    assert page.count("<i>") == page.count("</i>")  # only the symbols' own italics
