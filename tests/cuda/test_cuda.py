import importlib.util

import numpy as np
import pytest

from gnn_numba import GNN, BackendError, Graph
from gnn_numba.engine import schedules
from gnn_numba.engine.schedules.arcwise import ArcwiseSchedule
from gnn_numba.instrumentation import profile
from gnn_numba.kernels.cuda import CHOICE, chosen_gpu
from tests.cuda import stand_in
from tests.support import SAMPLE, assert_same_weights, awkward_graph, python, require_extra

pytestmark = pytest.mark.slow  # it needs the cuda extra


def test_kernels_on_the_device(request):
    require_extra("numba_cuda", "cuda")
    simulated = "0" if request.config.getoption("--gpu") else "1"
    summary = python("-m", "pytest", "-q", "tests/cuda/on_device.py", NUMBA_ENABLE_CUDASIM=simulated).splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


def test_the_host_and_the_machine_code_on_a_stand_in_driver(tmp_path):
    require_extra("numba_cuda", "cuda")
    summary = python("-m", "pytest", "-q", "tests/cuda/on_stand_in.py", **stand_in.build(tmp_path)).splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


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


@pytest.mark.parametrize(("aggregation", "arc_labels"), [("sum", 0), ("mean", 2)])
def test_the_gpus_factored_schedule_counts_as_its_closed_form(aggregation, arc_labels, monkeypatch):
    """Its kernels are shared, so the CPU can run and count them."""
    graph, y = awkward_graph(300, 900, 3, arc_labels, hub=150), np.linspace(0, 1, 300)
    model = GNN(state_dim=3, hidden=(5,), aggregation=aggregation, mu=0.2, dtype="float64", tol=1e-12, solver="plain")
    model.fit(graph, y, epochs=3)
    expected = model.with_options(mu=0.01).gradient(graph, y)
    monkeypatch.setattr(schedules, "SCHEDULES", (ArcwiseSchedule,))
    monkeypatch.setattr(ArcwiseSchedule, "backends", ("cpu",))
    assert_same_weights(model.with_options(mu=0.01).gradient(graph, y).gradient, expected.gradient, 1e-9)
    table = profile(model.with_options(mu=0.01), graph, y, 1)
    assert table[["flops", "activations"]].to_numpy().tolist() == table.filter(like="predicted").to_numpy().tolist()
    assert expected.t_r > 0


def test_each_rank_takes_its_own_gpu(monkeypatch):
    assert chosen_gpu(4) is None
    monkeypatch.setenv("SLURM_LOCALID", "5")
    assert chosen_gpu(4) == 1
    assert chosen_gpu(4, selected=2) == 2
    monkeypatch.setenv(CHOICE, "3")
    assert chosen_gpu(4) == 3
    with pytest.raises(BackendError, match="asks for GPU 3, but this process sees 2"):
        chosen_gpu(2)
