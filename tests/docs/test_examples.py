"""The examples of the README and the guides run as written.

A page's `python` blocks run in one namespace, and its `gnn-numba` commands run between them, in the page's order. A
`text` block shows output, which the page must really print.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gnn_numba
from gnn_numba.instrumentation.estimates import calibration
from tests.support import ROOT, SAMPLE, require_extra

slow = pytest.mark.slow

# The commands of these pages need a GPU or run the experiments. The snippets of "development" are parts of other files.
NOT_RUN = {"cuda", "development", "experiments"}
RUN_BY_A_TEST_OF_THEIR_OWN = {"counting", "measuring", "mpi", "recipes"}
QUICK = {"data", "model", "tables"}


def blocks_of(page):
    """The language and the text of each fenced block."""
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"))


def python_of(name):
    """All the Python of a guide, as one script."""
    return "\n".join(text for language, text in blocks_of(ROOT / "docs" / f"{name}.md") if language == "python")


def run_program(*words):
    """Run a program in the current folder, with this checkout on its Python path."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


def commands_in(script):
    """The arguments of each `gnn-numba` command."""
    return [shlex.split(line, comments=True)[1:] for line in re.findall(r"(?m)^gnn-numba .*", script)]


def other_guides():
    """The name of each page that has examples and no test of its own, so that a new page is run without being asked."""
    for page in sorted((ROOT / "docs").glob("*.md")):
        if page.stem in NOT_RUN | RUN_BY_A_TEST_OF_THEIR_OWN:
            continue
        if any(language == "python" or commands_in(text) for language, text in blocks_of(page)):
            yield page.stem if page.stem in QUICK else pytest.param(page.stem, marks=slow)


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_examples(tmp_path, monkeypatch):
    shutil.copytree(SAMPLE.parent, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_page(cli, capsys):
    """Run a page, given its path in the repository. Returns the names that its Python defined."""

    def run(path):
        names = {}
        printed = ""
        for language, text in blocks_of(ROOT / path):
            if language == "python":
                exec(text, names)
                printed += capsys.readouterr().out
            elif language == "sh":
                for words in commands_in(text):
                    status, out, error = cli(*words)
                    assert status == 0, (words, error)
                    printed += out
            elif language == "text":
                assert text in printed
        return names

    return run


@slow
def test_the_readme(run_page):
    require_extra("quantecon", "test-libraries")
    commands = commands_in((ROOT / "README.md").read_text(encoding="utf-8"))
    assert {"train", "predict"} <= {words[0] for words in commands}

    names = run_page("README.md")

    right = pd.read_csv("predictions.csv")["prediction"] == pd.read_csv(SAMPLE / "nodes.csv")["y"]
    assert right.mean() > 0.95
    np.testing.assert_allclose(names["model"].predict(names["graph"]), [-1, 1, 0], atol=0.1)
    assert f"# {names['cost'].flops:,} flops" in (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", list(other_guides()))
def test_a_guide(name, run_page):
    run_page(f"docs/{name}.md")


@slow
@pytest.mark.usefixtures("without_declarations")
def test_counting(run_page):
    names = run_page("docs/counting.md")
    assert names["cost"].misses == (2**20, 2**20)

    Path("test_page.py").write_text(python_of("counting"), encoding="utf-8")
    run_program(sys.executable, "-m", "pytest", "--benchmark-disable", "test_page.py")
    assert Path(".flops").is_dir()


@slow
def test_measuring(run_page, monkeypatch):
    monkeypatch.setattr(calibration, "SHAPES", calibration.SHAPES[:2])
    run_page("docs/measuring.md")
    assert Path("history.pdf").exists()


@slow
def test_recipes(run_page):
    require_extra("torch", "torch")
    require_extra("sklearn", "sklearn")

    names = run_page("docs/recipes.md")

    assert names["embeddings"].shape == (400, 4)
    from_the_kernels = gnn_numba.load("model.gnn").predict(names["graph"])
    np.testing.assert_allclose(names["raw_outputs"][:, 0], from_the_kernels, atol=0.05)
    assert names["loss"].isfinite()


@slow
def test_mpi():
    require_extra("mpi4py", "mpi")
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert launcher, "mpiexec is missing: pip install mpich"
    Path("script.py").write_text(python_of("mpi"), encoding="utf-8")
    run_program(launcher, "-n", "2", sys.executable, "-m", "mpi4py", "script.py")


def test_the_pages_that_are_not_run_have_no_python():
    for name in NOT_RUN - {"development"}:
        assert not python_of(name)
