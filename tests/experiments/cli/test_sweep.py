"""`gnn-numba sweep`"""

import json

import numpy as np
import pandas as pd
import pytest

from tests.experiments.support import folder, result
from tests.support import SAMPLE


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
        ([SAMPLE, "--vary", "nodes=300,30", "--arcs", 400], "nodes of the data have only"),
        ([SAMPLE, "--vary", "state_dim=4,200000"], "memory"),
        (["--vary", "nodes=10", "--arcs", 5, "--degree", 1], "not both"),
    ],
)
def test_mistakes_come_before_any_work(words, message, cli, tmp_path):
    status, _, error = cli("sweep", *words, "--out", tmp_path / "out")
    assert status == 2 and message in error and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--vary", "max_iter=1,2", "--score"], "--score needs DATA"),
        ([SAMPLE, "--vary", "graphs=2,4", "--score"], "on the same data"),
        ([SAMPLE, "--vary", "max_iter=1,2", "--patience", 5], "--patience goes with --score"),
    ],
)
def test_mistakes_with_scores(words, message, cli, tmp_path):
    status, _, error = cli("sweep", *words, "--out", tmp_path / "out")
    assert status == 2 and message in error and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_score_is_that_of_train_and_a_saved_model_only_predicts(cli, tmp_path):
    flags = ["--backward", "unrolled", "--epochs", 40]
    words = ["sweep", SAMPLE, "--score", "--vary", "max_iter=1,3", "--out", tmp_path / "out"]
    assert cli(*words, *flags)[0] == 0
    scores = pd.read_csv(tmp_path / "out" / "scores.csv").set_index("max_iter")
    model = tmp_path / "model"
    trained = json.loads(cli("train", SAMPLE, *flags, "--max-iter", 3, "--costs", "--out", model, "--json")[1])
    expected = trained["validation_accuracy"], trained["test_accuracy"], trained["flops"]
    assert tuple(scores.loc[3, ["validation_score", "test_score", "training_flops"]]) == pytest.approx(expected)
    assert scores.loc[1, "pareto"] and scores.loc[1, "peak_bytes"] < scores.loc[3, "peak_bytes"]
    assert "figures/scores.png" in (tmp_path / "out" / "report.md").read_text()
    assert "2 of 2 scores are kept" in cli(*words, *flags)[2]

    predicted = pd.DataFrame(json.loads(cli(*words, "--model", model, "--json")[1])["scores"]).set_index("max_iter")
    assert predicted.loc[3, "test_score"] == pytest.approx(trained["test_accuracy"])
    assert predicted["inference_flops"].equals(scores["inference_flops"])
    assert predicted["training_flops"].isna().all()


def test_a_prediction_has_the_outputs_of_the_data_and_equal_repeats_narrow_no_interval(cli, tmp_path):
    data = folder(tmp_path, f=np.arange(40) % 7, y=np.arange(40) % 5)
    swept = result(cli, "sweep", data, "--inference", "--vary", "nodes=20,40", "--repeats", 2)
    profiled = result(cli, "profile", data, "--inference")
    outputs = [[row["flops"] for row in each["rows"] if row["instruction"] == "output"] for each in (swept, profiled)]
    assert max(outputs[0]) == outputs[1][0]
    assert {row["low"] for row in swept["exponents"] if row["measure"] == "flops"} == {None}
