"""What users see under Numba's simulator, which runs the kernels' Python. `test_cuda.py` runs these tests."""

import numpy as np
import pytest

from gnn_numba import GNN
from gnn_numba.instrumentation import profile
from gnn_numba.kernels.cuda.device import CudaDevice
from tests.support import awkward_graph


def test_the_report_checks_and_claims_no_speed(tmp_path, cli, monkeypatch):
    assert cli("gpu-report", "--out", tmp_path)[:2] == (0, "2 of 2 cases agree with the CPU\n")
    assert "Not measured, as the simulator" in (tmp_path / "report.html").read_text()
    monkeypatch.setattr(CudaDevice, "segment_sum", lambda *_: None)
    with pytest.raises(SystemExit):
        cli("gpu-report", "--out", tmp_path)
    assert "differs" in (tmp_path / "report.md").read_text()


def test_profile_says_where_its_figures_come_from():
    table = profile(
        GNN(backend="cuda", state_dim=2, hidden=(2,), tol=0, max_iter=1), awkward_graph(5, 6), np.ones(5), 1
    )
    assert set(table["flops_source"]) == {"closed form"} and set(table["schedule"]) == {"factored"}
    assert table["seconds"].isna().all()
