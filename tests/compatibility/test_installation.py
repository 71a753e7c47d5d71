"""Installing the package does no harm to a project that has folders with the names of ours."""

import contextlib
import os
import shutil
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.cuda.toolkit import extra_for
from tests.support import ROOT, SAMPLE, python, require_extra

pytestmark = pytest.mark.slow
FOLDERS = ("gnn_numba", "instrumentation", "experiments")
FLOPS_TEST = """
import numpy as np
from numba import njit
from instrumentation.probe import NAME

def test_theirs_and_ours(flops):
    assert NAME == "theirs" and flops(njit(lambda x: x.sum()), np.ones(3)).flops == 3
"""


class Installation:
    """A virtual environment with this project in it, which borrows the other packages of the one that is running."""

    def __init__(self, folder, how):
        venv.create(folder / "env")
        paths = {"base": folder / "env", "platbase": folder / "env"}
        self.scripts = Path(sysconfig.get_path("scripts", "venv", paths))
        self.site = Path(sysconfig.get_path("purelib", "venv", paths))
        borrowed = folder / "borrowed"
        borrowed.mkdir()
        for entry in (entry for packages in site.getsitepackages() for entry in Path(packages).glob("*")):
            if "gnn_numba" not in entry.name and not (borrowed / entry.name).exists():
                (borrowed / entry.name).symlink_to(entry)
        (self.site / "borrowed.pth").write_text(str(borrowed))
        source = self._source(folder, how)
        self.run("python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-compile", *source)
        if how != "editable":
            self._borrow_compiled_kernels()

    def _source(self, folder, how):
        if how == "editable":
            return ["--editable", ROOT]
        if how == "wheel":
            python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
            return list(folder.glob("*.whl"))
        repository = folder / "repository"
        for name in FOLDERS:
            shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, repository)
        author = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"]
        for words in (["init"], ["add", "."], [*author, "commit", "--message", "A copy"]):
            subprocess.run(["git", *words], cwd=repository, check=True, capture_output=True)
        return [f"git+{repository.as_uri()}"]

    def _borrow_compiled_kernels(self):
        """They carry over to files of the same age, which saves minutes."""
        for source in (ROOT / "gnn_numba").rglob("*.py"):
            if (installed := self.site / source.relative_to(ROOT)).exists():
                shutil.copystat(source, installed)
        for cache in (ROOT / "gnn_numba").rglob("__pycache__"):
            with contextlib.suppress(shutil.Error):  # another test may be writing there
                shutil.copytree(cache, self.site / cache.relative_to(ROOT), ignore=shutil.ignore_patterns("*.pyc"))

    def run(self, program, *words, cwd=None, path=""):
        """What a program printed. `path` is its PYTHONPATH."""
        done = subprocess.run(
            [self.scripts / program, *map(str, words)],
            cwd=cwd or self.scripts,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout


@pytest.fixture(scope="module")
def installations(tmp_path_factory):
    require_extra("hatchling", "lint")
    made = {}

    def install(how):
        if how not in made:
            made[how] = Installation(tmp_path_factory.mktemp(how), how)
        return made[how]

    return install


@pytest.fixture(params=["wheel", "git", "editable"])
def installed(request, installations):
    return installations(request.param)


def project(folder, packages):
    """A user's folders, with modules that also have the names of ours."""
    for name in ("experiments", "instrumentation"):
        (folder / name).mkdir(parents=True)
        for module in ("probe", "runner", "cli", "counter", "profile", *["__init__"] * packages):
            (folder / name / f"{module}.py").write_text("NAME = 'theirs'\nif __name__ == '__main__': print(NAME)\n")
    return folder


def test_folders_without_init_show_through(installed, tmp_path):
    folder = project(tmp_path, packages=False)
    for module in ("experiments.probe", "experiments.cli", "instrumentation.counter"):
        assert installed.run("python", "-m", module, cwd=folder) == "theirs\n"
    ours = installed.run("python", "-m", "gnn_numba.experiments.paper_learning.ranking", "--help", cwd=folder)
    assert ours.startswith("usage: gnn-numba")


def test_the_wheel_has_one_package_and_the_licence(installations):
    site = installations("wheel").site
    assert {path.stem for path in site.iterdir() if path.suffix in ("", ".py")} == {"gnn_numba"}
    assert "MIT License" in next(site.glob("*.dist-info/licenses/LICENSE")).read_text()


def test_packages_keep_their_names_and_ours_still_work(installed, tmp_path):
    folder = project(tmp_path, packages=True)
    (folder / "test_theirs.py").write_text(FLOPS_TEST)
    plain_pytest = "import sys, pytest; sys.path.remove(''); sys.exit(pytest.console_main())"
    assert "1 passed" in installed.run("python", "-c", plain_pytest, cwd=folder)
    assert "344" in installed.run("gnn-numba", "info", SAMPLE, cwd=folder, path=".")


def test_whole_jobs_run_beside_such_packages(installations, tmp_path):
    wheel, folder = installations("wheel"), project(tmp_path, packages=True)
    (folder / "test_theirs.py").write_text(FLOPS_TEST)
    assert "1 passed" in wheel.run("python", "-m", "pytest", cwd=folder)
    fit = (
        "from gnn_numba import *; print(GNN().fit(Graph([[0], [1]], [1, 2]), [0.0, 1.0], epochs=1, "
        "costs=True).flops[0])"
    )
    assert int(wheel.run("python", "-c", fit, cwd=folder)) > 1000
    wheel.run("gnn-numba", "reproduce", "--only", "degrees", "--out", "out", cwd=folder, path=".")
    assert (folder / "out" / "degrees.csv").stat().st_size


def test_no_module_needs_posix_to_load():
    code = """
import importlib, pkgutil, sys
import numba, pandas, psutil, filelock, matplotlib.pyplot, scipy.sparse  # which choose by the platform
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
from gnn_numba.experiments.runner import NAMES
for name in (*NAMES, "cli.reproduce", "cli.train", "cli.gpu_report"):
    importlib.import_module(f"gnn_numba.experiments.{name}")
print(len(NAMES))
"""
    assert int(python("-c", code)) > 10


def test_the_tests_take_the_cuda_toolkit_of_pytorch():
    assert [extra_for(version) for version in (None, "12.8", "13.0")] == ["cuda", "cuda12", "cuda13"]
