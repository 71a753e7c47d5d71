import importlib.util

import numpy as np
import pytest

from gnn_numba import GNN, BackendError, Graph
from gnn_numba.kernels.cuda import CHOICE, chosen_gpu
from tests.support import SAMPLE, python, require_extra

pytestmark = pytest.mark.slow  # it needs the cuda extra


def assert_all_pass(*command, **environment):
    summary = python("-m", *command, "-q", "-p", "no:xdist", **environment).splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


def test_on_the_emulator():
    """One process runs them all, so that each kernel is loaded once. It also fails on any of the driver's findings."""
    require_extra("numba_cuda", "cuda")
    files = ("on_device", "on_emulator", "on_idle_device")
    assert_all_pass("tests.cuda.emulator", "pytest", *(f"tests/cuda/{name}.py" for name in files))


def test_on_a_real_gpu(request):
    if not request.config.getoption("--gpu"):
        pytest.skip("it needs a GPU: give --gpu")
    for dtype in ("float32", "float64"):
        assert_all_pass("pytest", "tests/cuda/on_device.py", NUMBA_ENABLE_CUDASIM="0", CUDA_TEST_DTYPE=dtype)


def test_on_the_simulator():
    require_extra("numba_cuda", "cuda")
    assert_all_pass("pytest", "tests/cuda/on_simulator.py", NUMBA_ENABLE_CUDASIM="1")


def test_a_missing_extra(monkeypatch, cli):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    status, _, error = cli("train", SAMPLE, "--backend", "cuda")
    assert status == 2 and "needs the cuda extra" in error and error.count("\n") == 1


def test_a_numpy_that_cannot_compile(monkeypatch):
    require_extra("numba_cuda", "cuda")
    monkeypatch.setattr(np, "__version__", "2.5.1")
    with pytest.raises(BackendError, match="needs numpy<2.5"):
        GNN(backend="cuda").fit(Graph([], [1.0]), [1.0])


def test_no_gpu():
    require_extra("numba_cuda", "cuda")
    code = (
        "import sys; from gnn_numba.experiments.cli import main; sys.stderr = sys.stdout; print(main(['reproduce', "
        "'--backend', 'cuda']))"
    )
    message, status = python("-c", code, CUDA_VISIBLE_DEVICES="", NUMBA_ENABLE_CUDASIM="0").splitlines()
    assert status == "2" and "cannot run" in message


def test_each_rank_takes_its_own_gpu(monkeypatch):
    assert chosen_gpu(4) is None
    monkeypatch.setenv("SLURM_LOCALID", "5")
    assert chosen_gpu(4) == 1
    assert chosen_gpu(4, selected=2) == 2
    monkeypatch.setenv(CHOICE, "3")
    assert chosen_gpu(4) == 3
    with pytest.raises(BackendError, match="asks for GPU 3, but this process sees 2"):
        chosen_gpu(2)
