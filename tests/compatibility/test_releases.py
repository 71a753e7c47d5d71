"""What earlier releases promised. `tests/fixtures/generate.py` wrote each release's folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gnn_numba
from gnn_numba import GNN, InputError, read, storage
from gnn_numba.experiments.runner import NAMES
from gnn_numba.training.checkpoint import rules_of
from tests.fixtures.generate import COMMAND, EXACT, GRAPH, RUNS, TABLES
from tests.support import ROOT, SAMPLE, assert_close, python, write_files

RELEASES = sorted((ROOT / "tests" / "fixtures").glob("release-*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def stored(release, name):
    return json.loads((release / f"{name}.json").read_text())


def test_every_format_version_has_fixtures():
    versions = {json.loads(np.load(release / "values.gnn")["header"].tobytes())["version"] for release in RELEASES}
    assert versions == set(range(1, storage.FORMAT_VERSION + 1))


@each_release
@pytest.mark.parametrize("name", [*RUNS, "encoded"])
def test_models_predict_as_they_did_and_can_be_saved_again(release, name, tmp_path):
    gnn_numba.load(release / f"{name}.gnn").save(tmp_path / "again")
    for model in map(gnn_numba.load, (release / f"{name}.gnn", tmp_path / "again")):
        data = gnn_numba.read(TABLES) if name == "encoded" else GRAPH
        found = model.predict(data) if model.classes is None else model.predict_proba(data)
        assert_close(found, stored(release, "expected")[name]["predicted"], 1e-9)


@each_release
@pytest.mark.parametrize("name", RUNS)
def test_checkpoints_resume(release, name, tmp_path):
    (options, y, more), expected = RUNS[name], stored(release, "expected")[name]
    run = more | {"checkpoint": shutil.copy(release / f"{name}.checkpoint", tmp_path), "resume": True}
    with pytest.raises(InputError, match="other data"):
        GNN(**EXACT, **options).fit(GRAPH, y[::-1], epochs=10, **run)
    GNN(**EXACT, **options).fit(GRAPH, y, epochs=7, **run)  # which rewrites the file in the current format
    history = GNN(**EXACT, **options).fit(GRAPH, y, epochs=10, **run)
    assert history["seconds"][:5].tolist() == expected["seconds"]  # these epochs came from the fixture
    assert_close(history["loss"].to_numpy(), expected["losses"], 1e-8)


def test_a_command_of_release_0_1_resumes_under_its_rules(tmp_path, cli, monkeypatch):
    folder = ROOT / "tests" / "fixtures" / "interrupted-0.1"
    shutil.copy(folder / "m.checkpoint", tmp_path)
    monkeypatch.setattr(Path, "unlink", lambda *_, **__: None)  # so that the second run finds a rewritten checkpoint
    for epochs in (15, 20):
        status, out, error = cli("train", folder, *COMMAND, "--epochs", epochs, "--out", tmp_path / "m", "--resume")
        assert status == 0 and "no checkpoint" not in error, error
    assert json.loads(out)["train_loss"] == pytest.approx(stored(folder, "expected")["train_loss"], rel=1e-7)


def test_checkpoints_that_an_old_command_begins_keep_its_split_and_encoding(tmp_path, cli, monkeypatch):
    """Its first fold has a checkpoint of release 0.1, and the others have none yet."""
    old = rules_of(ROOT / "tests" / "fixtures" / "interrupted-0.1" / "m.checkpoint")
    monkeypatch.setattr("gnn_numba.experiments.cli.train.rules_of", lambda _: old._replace(choices={}))
    monkeypatch.setattr(Path, "unlink", lambda *_, **__: None)
    assert cli("train", SAMPLE, "--folds", 2, "--epochs", 1, "--out", tmp_path / "m", "--resume")[0] == 0
    new = rules_of(tmp_path / "m.checkpoint")
    assert not (new.keeps_copies_together or new.keeps_indicators or new.reads_graph_size)


def test_an_old_fit_on_a_dataset_goes_on_without_its_split(tmp_path):
    rows = np.arange(6)
    nodes = pd.DataFrame({"id": rows, "x": rows % 3, "y": rows / 2 + 0.1, "split": ["train", "test"] * 3})
    dataset = read(write_files(tmp_path, edges="source,target\n0,1\n", nodes=nodes.to_csv(index=False)))
    y, path = dataset.targets()[0], tmp_path / "run"
    GNN().fit(dataset, y, rows, epochs=2, checkpoint=path)  # on all rows, as release 0.3 did without `train`
    with storage.reading(path, "checkpoint") as (header, arrays):
        header, arrays = header | {"first_version": 3}, dict(arrays)
    del header["rules"]
    storage.write(path, "checkpoint", header, arrays)
    history = GNN().fit(dataset, y, epochs=4, checkpoint=path, resume=True)
    assert history.attrs["rows"] == {"training": 6}


def test_every_experiment_is_a_program():
    code = f"""
import contextlib, runpy, sys
for name in {NAMES}:
    sys.argv[1:] = ["--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_module("gnn_numba.experiments." + name, run_name="__main__", alter_sys=True)
"""
    assert python("-c", code).count("usage: gnn-numba reproduce") == len(NAMES)
