"""No command, and no `save`, replaces an input or a file of another kind."""

import errno
import shutil

import pytest

from gnn_numba import GNN, Graph, InputError
from tests.support import SAMPLE

THEIRS = "name,answer\nann,yes\n"
PAIR = Graph([[0], [1]], [1.0, 2.0]), [0.0, 1.0]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path, cli, monkeypatch):
    """A folder with data under unusual names, a model, its predictions, and some files of the user's."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLE / "edges.csv", "links.csv")
    shutil.copy(SAMPLE / "nodes.csv", "my_nodes.csv")
    assert cli("train", ".", "--epochs", 1, "--out", "best.gnn")[0] == 0
    assert cli("predict", "best.gnn", ".", "--out", "predicted.csv")[0] == 0
    shutil.copy("best.gnn", "other.gnn")
    (tmp_path / "paper").mkdir()
    for name in ("survey.csv", "new.history.csv", "paper/report.md", "half.checkpoint"):
        (tmp_path / name).write_text(THEIRS)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train . --out my_nodes.csv", "overwrite an input"),
        ("train links.csv --nodes-file my_nodes.csv --out my_nodes.csv", "overwrite an input"),
        ("train links.csv --nodes-file predicted.csv --target prediction --out predicted.csv", "overwrite an input"),
        ("predict best.gnn . --out links.csv", "overwrite an input"),
        ("train . --out survey.csv", "survey.csv exists, and is not a gnn-numba model"),
        ("train . --out new", "new.history.csv exists, and is not a history"),
        ("train . --out half --resume", "is not a gnn-numba checkpoint"),
        ("predict best.gnn . --out other.gnn", "other.gnn exists, and is not a table of predictions"),
        ("predict best.gnn . --out survey.csv", "is not a table of predictions"),
        ("profile . --out paper", "report.md is not from an earlier run"),
        ("sweep --vary nodes=20 --out paper", "report.md is not from an earlier run"),
        ("reproduce --only degrees --out paper", "report.md is not from an earlier run"),
    ],
)
def test_an_output_that_would_lose_a_file_is_refused(command, message, project, cli):
    before = contents(project)
    status, _, error = cli(*command.split())
    assert status == 2 and message in error and contents(project) == before


def test_a_file_of_the_same_kind_is_replaced(project, cli):
    before = contents(project)
    assert cli("train", ".", "--epochs", 9, "--out", "best.gnn")[0] == 0
    assert cli("predict", "best.gnn", ".", "--out", "predicted.csv")[0] == 0
    assert (project / "predicted.csv").read_bytes() != before[project / "predicted.csv"]


def test_python_keeps_files_of_other_kinds_and_unfinished_runs(tmp_path):
    def interrupt(row):
        if row["epoch"] == 3:
            raise KeyboardInterrupt

    model, run = GNN(), tmp_path / "run"
    for _ in range(2):  # a finished run may be repeated
        model.fit(*PAIR, epochs=2, checkpoint=run)
    model.save(tmp_path / "model")
    with pytest.raises(KeyboardInterrupt):
        GNN().fit(*PAIR, checkpoint=run, callback=interrupt)
    before = contents(tmp_path)
    for call, message in (
        (lambda: model.save(run), "is not a gnn-numba model"),
        (lambda: GNN().fit(*PAIR, checkpoint=tmp_path / "model"), "is not a gnn-numba checkpoint"),
        (lambda: GNN().fit(*PAIR, checkpoint=run), "go on with resume=True"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, 524])
def test_a_file_system_without_locks_and_a_stale_lock_file(number, tmp_path, cli, monkeypatch):
    def no_locks(*_):
        raise OSError(number, "no locks here")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    (tmp_path / ".m.lock").touch()
    assert cli("train", SAMPLE, "--epochs", 1, "--out", tmp_path / "m")[0] == 0 and (tmp_path / "m").exists()
