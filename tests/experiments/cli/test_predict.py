"""`gnn-numba predict`"""

import json

import pandas as pd

from tests.support import COMMAND, SAMPLE, python, write_files


def test_predict_in_another_process_reproduces_the_score(tmp_path, cli):
    status, out, _ = cli("train", SAMPLE, "--epochs", 200, "--hidden", 6, 5, "--out", tmp_path / "m", "--json")
    result = json.loads(out)
    assert status == 0 and result["test_accuracy"] > result["baseline_test_accuracy"] + 0.1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m.history.csv", "m.history.png", "m.split.csv"]
    python(*COMMAND[1:], "predict", tmp_path / "m", SAMPLE, "--out", tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == cli("predict", tmp_path / "m", SAMPLE)[1]
    rows = (
        pd.read_csv(tmp_path / "p.csv")
        .merge(pd.read_csv(tmp_path / "m.split.csv"))
        .merge(pd.read_csv(SAMPLE / "nodes.csv"))
    )
    assert (rows["prediction"] == rows["y"])[rows["split"] == "test"].mean() == result["test_accuracy"]


def test_predict_reads_numbers_as_training_did(tmp_path, cli):
    nodes = "id;size;y\n" + "".join(f"{k};{k + 1}.100;{'ab'[k > 9]}\n" for k in range(20))
    folder = write_files(tmp_path / "data", edges="source;target\n", nodes=nodes)
    assert cli("train", folder, "--decimal", ",", "--epochs", 50, "--out", tmp_path / "m")[0] == 0
    assert cli("predict", tmp_path / "m", folder)[1] == cli("predict", tmp_path / "m", folder, "--decimal", ",")[1]


def test_predict_leaves_out_the_doubts_about_targets(tmp_path, cli):
    nodes = "id,size,y\n" + "".join(f"{k},{k / 7},{k % 3 - 1}\n" for k in range(30))
    folder = write_files(tmp_path / "data", edges="source,target\n0,1\n", nodes=nodes)
    assert "-1 is read as a class" in cli("train", folder, "--epochs", 1, "--out", tmp_path / "m")[2]
    status, _, said = cli("predict", tmp_path / "m", folder)
    assert status == 0 and "read as a class" not in said
