"""`gnn-numba evaluate`"""

import numpy as np
import pytest

from gnn_numba import GNN, InputError, load, read
from tests.experiments.support import folder, result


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


SPELLINGS = [(0, 1, 0), (0.0, 1.0, np.nan), (False, True, False), ("false", "TRUE", "")]


@pytest.mark.parametrize("flags", [(), ("--task", "classification")])
@pytest.mark.parametrize(("spelling", "other"), [(0, 1), (1, 0), (2, 3), (3, 2)])
def test_a_class_is_the_same_however_a_file_spells_it(spelling, other, flags, tmp_path, cli):
    def data(name, no, yes, first):
        y = [first, *(yes if k % 2 else no for k in range(1, 60))]
        return folder(tmp_path / name, f=np.arange(60) % 2, y=y)

    own, respelled = data("own", *SPELLINGS[spelling]), data("other", *SPELLINGS[other])
    trained = result(cli, "train", own, "--epochs", 30, "--out", tmp_path / "m", *flags)
    for each in (own, respelled):
        scores = result(cli, "evaluate", tmp_path / "m", each)
        assert (scores["part"], scores["accuracy"], len(scores["classes"])) == ("test", 1, 2)
        assert scores["rows"] < 15 and trained["test_accuracy"] == 1
        assert load(tmp_path / "m").fit(read(each), epochs=1)["loss"][0] < 10


def test_a_class_that_is_new_to_a_model_is_the_one_named(tmp_path):
    model = GNN()
    model.fit(read(folder(tmp_path / "old", f=[0, 1, 0], y=[0, 1, 0])), epochs=1)
    with pytest.raises(InputError, match=r"y is '2' at row 2, but the model's classes are \[0, 1\]"):
        model.fit(read(folder(tmp_path / "new", f=[0, 1, 0], y=[0, 1, 2])), epochs=1)
