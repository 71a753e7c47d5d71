"""How the command starts and ends: mistakes, exit statuses and Ctrl-C."""

import subprocess

import pytest

from gnn_numba import storage
from tests.support import COMMAND, ROOT, SAMPLE, python


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["info", "nowhere"], "nowhere does not exist"),
        (["info", SAMPLE, "--ignore", "wieght"], "no column 'wieght'"),
        (["train", SAMPLE, "--state-dim", "0"], "--state-dim must be"),
        (["train", SAMPLE, "--kind", "cubic"], "invalid choice"),
        (["train", SAMPLE, "--folds", "1"], "folds must be between 2"),
        (["train", SAMPLE, "--resume"], "needs the --out"),
        (["train", SAMPLE, "--readout", "sum"], "needs targets on graphs"),
        (["train", SAMPLE, "--out", SAMPLE / "nodes.csv"], "overwrite an input"),
        (["train", SAMPLE, "--out", SAMPLE], "it is a folder"),
        (["predict", SAMPLE / "nodes.csv", SAMPLE], "not a gnn-numba model"),
        (["estimate", "--nodes", "5"], "give either DATA"),
        (["reproduce", "--rebuild", "--out", "nowhere"], "no run to rebuild"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(words, message, cli):
    status, out, error = cli(*words)
    assert (status, out, error.count("\n")) == (2, "", 1) and message in error


@pytest.mark.parametrize(
    "command", [["train", SAMPLE, "--epochs", 1], ["sweep", "--vary", "nodes=20"], ["reproduce", "--only", "degrees"]]
)
def test_a_second_run_with_the_same_out_is_refused(command, tmp_path, cli):
    out = tmp_path / "out"
    if command[0] != "train":
        out.mkdir()
    with storage.reserved(out):
        status, _, error = cli(*command, "--out", out)
    assert status == 2 and "another run is writing" in error
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_paths_in_messages_stay_as_typed(cli):
    assert all(f" {path} does not exist" in cli("info", path)[2] for path in ("learning_rate_sweep", "seed=0/x"))


def test_without_the_jit_reading_works_and_training_says_why_not():
    code = "import sys; from gnn_numba.experiments.cli import main; sys.stderr = sys.stdout; print(main(sys.argv[1:]))"
    assert python("-c", code, "info", SAMPLE, NUMBA_DISABLE_JIT="1").endswith("\n0\n")
    assert python("-c", code, "train", SAMPLE, NUMBA_DISABLE_JIT="1").endswith("unset NUMBA_DISABLE_JIT\n2\n")


INTERRUPTED = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == "pandas" and signal.raise_signal(signal.SIGINT))
from gnn_numba.experiments.cli import main
main(["info", "nowhere"])
"""


def test_ctrl_c_during_the_imports():
    done = subprocess.run([COMMAND[0], "-c", INTERRUPTED], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "gnn-numba: interrupted\n")


def test_the_checkpoint_of_a_live_run_is_not_taken_for_a_stopped_one(tmp_path, cli):
    (tmp_path / "m.checkpoint").touch()
    with storage.reserved(tmp_path / "m"):
        assert "another run is writing" in cli("train", SAMPLE, "--out", tmp_path / "m")[2]
