"""`gnn-numba train`: its rules, folds, `--tune` and `--resume`."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import gnn_numba
from gnn_numba import load, read
from tests.experiments.support import folder, result
from tests.support import COMMAND, DATA, ROOT, SAMPLE, assert_same_weights, needs_data


def test_folds_on_a_graph_regression(tmp_path, cli):
    folder = shutil.copytree(SAMPLE, tmp_path / "data")
    pd.read_csv(SAMPLE / "nodes.csv").groupby("graph")["weight"].mean().rename("mass").to_csv(folder / "graphs.csv")
    result = json.loads(
        cli("train", folder, "--target", "mass", "--folds", 3, "--epochs", 30, "--json", "--out", tmp_path / "m")[1]
    )
    assert result["test_rmse"] == pytest.approx(sum(fold["test_rmse"] for fold in result["folds"]) / 3)
    assert cli("predict", tmp_path / "m", SAMPLE)[1].startswith("graph,prediction\n")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
@pytest.mark.slow
def test_resume_after_the_process_is_killed(name, tmp_path, cli):
    how = signal.Signals[name]
    words = ["train", str(SAMPLE), "--epochs", "1200", "--patience", "0", "--optimizer", "adam", "--out"]
    assert cli(*words, tmp_path / "unbroken")[0] == 0
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN
    with subprocess.Popen(
        [*COMMAND, *words, tmp_path / "m"], cwd=ROOT, preexec_fn=listen, stderr=subprocess.PIPE, text=True
    ) as process:
        while not (tmp_path / "m.checkpoint").exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1] and process.returncode in (-how, 130)
    assert not (tmp_path / "m").exists()
    kept = (tmp_path / "m.checkpoint").read_bytes()
    status, _, error = cli(*words, tmp_path / "m")
    assert status == 2 and "--resume" in error and (tmp_path / "m.checkpoint").read_bytes() == kept
    status, _, notes = cli(*words, tmp_path / "m", "--resume")
    assert status == 0 and "no checkpoint" not in notes
    assert_same_weights(*(gnn_numba.load(tmp_path / name).get_weights() for name in ("m", "unbroken")))


@pytest.mark.slow
def test_wide_labels_are_regularised_and_stay_sparse(tmp_path, cli):
    rng = np.random.default_rng(0)
    y, x = np.arange(150) % 2, rng.random((150, 300)) < 0.02
    x[:, :4] = y[:, None]
    np.savez_compressed(tmp_path / "g.npz", edge_index=rng.integers(150, size=(2, 400)), x=x, y=y)
    info, scores = (
        result(cli, "info", tmp_path / "g.npz"),
        result(cli, "train", tmp_path / "g.npz", "--out", tmp_path / "m"),
    )
    assert "regularised" in info["training"] and "--dropout" in info["flags"] and info["flags"] == scores["flags"]
    assert scores["test_accuracy"] > 0.9 and "--dropout" not in result(cli, "info", SAMPLE)["flags"]
    assert (read(tmp_path / "g.npz").graph().node_labels.toarray() == x).all()
    for flags, expected in ((["--dropout", 0], 0), (["--kind", "linear"], 0.6)):
        result(cli, "train", tmp_path / "g.npz", "--epochs", 2, "--out", tmp_path / "m", *flags)
        assert load(tmp_path / "m").options.dropout == expected


def test_indicators_are_not_standardised_in_training(tmp_path, cli):
    data = folder(tmp_path, flag=np.arange(40) % 8 // 7, y=np.arange(40) % 2)
    result(cli, "train", data, "--epochs", 2, "--out", tmp_path / "m")
    assert set(read(data).graph(load(tmp_path / "m").encoding).node_labels.ravel()) == {0, 1}
    assert set(read(data).graph().node_labels.ravel()) == {0, 1}


def test_the_flags_of_tune_repeat_its_choice_and_ignore_the_test_part(tmp_path, cli):
    tune = "--tune", "--trials", 3, "--epochs", 30
    found = result(cli, "train", SAMPLE, *tune, "--out", tmp_path / "a")
    chosen = [each for each in found["trials"] if each["flags"] == found["flags"]]
    assert len(found["trials"]) == 3 and [each["validation"] for each in chosen] == [found["validation_accuracy"]]
    result(cli, "train", SAMPLE, *shlex.split(found["flags"]), "--out", tmp_path / "b")
    assert_same_weights(load(tmp_path / "a").get_weights(), load(tmp_path / "b").get_weights())
    assert not list(tmp_path.glob("*checkpoint"))
    assert len(result(cli, "train", SAMPLE, *tune, "--budget", 1e-9)["trials"]) == 1
    f, split = np.linspace(-1, 1, 60), ["train", "val", "test"] * 20
    runs = [folder(tmp_path / str(sign), f=f, split=split, y=f * np.tile([1, 1, sign], 20)) for sign in (1, -1)]
    assert result(cli, "train", runs[0], *tune)["trials"] == result(cli, "train", runs[1], *tune)["trials"]


def test_the_score_has_an_interval(cli):
    found = result(cli, "train", SAMPLE, "--epochs", 5)
    low, high = found["test_accuracy_interval"]
    assert 0 <= low < found["test_accuracy"] <= high <= 1
    assert f"{low:.2%} to {high:.2%}" in cli("train", SAMPLE, "--epochs", 5)[1]


def test_all_splits_gives_the_mean_of_each_split_alone(tmp_path, cli):
    rng, path = np.random.default_rng(0), tmp_path / "g.npz"
    part = rng.integers(3, size=(60, 4))
    masks = {f"{name}_mask": part == k for k, name in enumerate(("train", "val", "test"))}
    np.savez(path, edge_index=rng.integers(60, size=(2, 90)), x=rng.normal(size=(60, 2)), y=np.arange(60) % 2, **masks)
    alone = [result(cli, "train", path, "--epochs", 5, "--split-index", k)["test_accuracy"] for k in range(4)]
    found = result(cli, "train", path, "--epochs", 5, "--all-splits")
    assert [each["test_accuracy"] for each in found["folds"]] == alone
    overlap = np.mean((part == 2).sum(0) / (part < 2).sum(0))
    expected = scipy.stats.t.interval(0.95, 3, np.mean(alone), np.std(alone, ddof=1) * np.sqrt(1 / 4 + overlap))
    assert found["test_accuracy_interval"] == pytest.approx(list(expected))
    text = cli("train", path, "--epochs", 5, "--all-splits")[1]
    assert "over 4 splits" in text and "no clear difference" in text  # the classes are noise
    for words, message in (([path, "--folds", 2], "do not apply"), ([SAMPLE], "use --folds K")):
        status, _, error = cli("train", *words, "--all-splits")
        assert status == 2 and message in error


@needs_data
@pytest.mark.parametrize(("name", "least"), [("cora", 0.75), ("texas", 0.78)])
@pytest.mark.slow
def test_plain_training_on_public_data(name, least, cli):
    assert result(cli, "train", DATA / f"{name}.npz")["test_accuracy"] >= least


@pytest.mark.slow
def test_info_and_estimate_give_the_settings_of_train(tmp_path, cli):
    rng, nodes = np.random.default_rng(0), np.arange(12_000)
    arcs = np.array([np.repeat(nodes, 5), np.repeat(nodes // 20 * 20, 5) + rng.integers(20, size=60_000)])
    np.savez(tmp_path / "g.npz", edge_index=arcs, x=rng.normal(size=(12_000, 2)), batch=nodes // 20, y=nodes[:600] % 2)
    info, estimate = (result(cli, command, tmp_path / "g.npz") for command in ("info", "estimate"))
    trained = result(cli, "train", tmp_path / "g.npz", "--epochs", 1)["flags"].replace("--epochs 1", "--epochs 3000")
    assert info["flags"] == estimate["flags"] == trained and "--weight-decay 0.59" in trained
    narrow = result(cli, "estimate", tmp_path / "g.npz", "--output-hidden", 8)
    assert narrow["flops_per_epoch"] < estimate["flops_per_epoch"]
