"""`train`'s rules, `--tune`, `evaluate`, `--log`, and the power-control task."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

from experiments.power_control import graph_of, local_wmmse, networks, sum_rate, wmmse
from gnn_numba import load, read
from tests.support import DATA, ROOT, SAMPLE, assert_close, assert_same_weights, needs_data, python


def folder(path, **columns):
    path.mkdir(exist_ok=True)
    nodes = pd.DataFrame(columns).rename_axis("id")
    nodes.to_csv(path / "nodes.csv")
    pd.DataFrame({"source": nodes.index[1:], "target": nodes.index[:-1]}).to_csv(path / "edges.csv", index=False)
    return path


def result(cli, *words):
    status, out, error = cli(*words, "--json")
    assert status == 0, error
    return json.loads(out)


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
    assert read(data).graph().node_labels.mean() == pytest.approx(0)


def test_the_flags_of_tune_repeat_its_choice_and_ignore_the_test_part(tmp_path, cli):
    tune = "--tune", "--trials", 3, "--epochs", 30
    found = result(cli, "train", SAMPLE, *tune, "--out", tmp_path / "a")
    assert len(found["trials"]) == 3 and found["validation_accuracy"] == max(
        each["validation"] for each in found["trials"]
    )
    result(cli, "train", SAMPLE, *shlex.split(found["flags"]), "--out", tmp_path / "b")
    assert_same_weights(load(tmp_path / "a").get_weights(), load(tmp_path / "b").get_weights())
    assert not list(tmp_path.glob("*checkpoint"))
    assert len(result(cli, "train", SAMPLE, *tune, "--budget", 1e-9)["trials"]) == 1
    f, split = np.linspace(-1, 1, 60), ["train", "val", "test"] * 20
    runs = [folder(tmp_path / str(sign), f=f, split=split, y=f * np.tile([1, 1, sign], 20)) for sign in (1, -1)]
    assert result(cli, "train", runs[0], *tune)["trials"] == result(cli, "train", runs[1], *tune)["trials"]


def test_unbalanced_classes_and_evaluate(tmp_path, cli):
    rare, split = np.arange(300) % 20 == 0, ["train", "val", "test"] * 100
    data = folder(
        tmp_path,
        f=rare + np.random.default_rng(0).normal(size=300) / 2,
        kind=np.where(rare, "rare", "usual"),
        split=split,
    )
    train = "train", data, "--target", "kind", "--epochs", 50, "--out", tmp_path / "m"
    text = cli(*train)[1]
    assert all(word in text for word in ("recall", "macro F1", "AUC", "--class-weight"))
    plain, weighted = result(cli, *train), result(cli, *train, "--class-weight", "balanced")
    assert weighted["test_recall"]["rare"] > plain["test_recall"]["rare"]
    scores = result(cli, "evaluate", tmp_path / "m", data)
    assert all(scores[name] == weighted[f"test_{name}"] for name in ("accuracy", "macro_f1", "auc", "confusion"))
    assert result(cli, "evaluate", tmp_path / "m", data, "--part", "all")["rows"] == 300
    other = folder(tmp_path / "other", f=[0.0, 0.1], kind=["usual", "new"])
    assert "never saw the class(es) new" in cli("evaluate", tmp_path / "m", other)[2]
    assert "needs a split" in cli("evaluate", tmp_path / "m", other, "--part", "test")[2]


def test_columns_that_span_decades(tmp_path, cli):
    level = np.random.default_rng(0).uniform(-12, -1, 300)
    data = folder(tmp_path / "linear", gain=10**level, y=10 ** (level / 2))
    assert "try --log gain" in cli("info", data)[2]
    logs = "--log", "gain", "--log", "y"
    assert "--log" not in cli("train", data, *logs, "--epochs", 200, "--out", tmp_path / "m")[2]
    assert_close(np.log10(load(tmp_path / "m").predict(read(data))), level / 2, 0.03)
    assert result(cli, "evaluate", tmp_path / "m", data)["r2"] > 0.95
    assert (
        "line 3, column 'gain': -1 has no logarithm"
        in cli("predict", tmp_path / "m", folder(tmp_path / "bad", gain=[1, -1]))[2]
    )
    for shift in (0, 60):  # linear gains lie outside the decibels, or on one spot among them
        decibels = folder(tmp_path / "decibels", gain=10 * level + shift, y=level)
        cli("train", decibels, "--epochs", 2, "--out", tmp_path / "m")
        assert "training range" not in cli("predict", tmp_path / "m", decibels)[2]
        assert "training range" in cli("predict", tmp_path / "m", folder(tmp_path / "new", gain=10 ** (level - 3)))[2]


@needs_data
@pytest.mark.parametrize(("name", "least"), [("cora", 0.75), ("texas", 0.78)])
def test_plain_training_on_public_data(name, least, cli):
    assert result(cli, "train", DATA / f"{name}.npz")["test_accuracy"] >= least


def test_the_sum_rate_and_wmmse():
    gains, powers = networks(2, 7, 0), np.random.default_rng(0).random(14)
    slope = [(sum_rate(gains, powers + h)[0] - sum_rate(gains, powers - h)[0]) / 2e-7 for h in 1e-7 * np.eye(14)]
    assert_close(sum_rate(gains, powers)[1], slope, 1e-5)
    rates = [sum_rate(gains[:1], wmmse(gains[0], steps))[0] for steps in range(20)]
    assert (np.diff(rates) > -1e-9).all() and rates[-1] > rates[0] and (graph_of(gains).in_degree == 6).all()
    others = np.array([np.delete(np.arange(7), k) for k in range(7)])
    assert_close(
        local_wmmse(gains[0].diagonal().copy(), others, np.take_along_axis(gains[0], others, 1), 9),
        wmmse(gains[0], 9),
        1e-6,
    )


def test_the_example_carries_over_to_larger_networks():
    assert float(python(ROOT / "examples" / "power_control.py", PYTHONPATH=str(ROOT)).split()[0]) >= 0.95
