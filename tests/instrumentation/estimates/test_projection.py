"""The projection of an epoch onto several ranks."""

import pytest

from gnn_numba import GNN
from gnn_numba.instrumentation import estimate
from gnn_numba.instrumentation.estimates import calibration
from gnn_numba.instrumentation.workloads import family_graph
from tests.support import SAMPLE


@pytest.fixture(autouse=True)
def _short_calibration(monkeypatch):
    monkeypatch.setattr(calibration, "SHAPES", calibration.SHAPES[:2])


def test_a_projection_for_ranks(cli):
    model = GNN(schedule="table")
    grid, scattered = (estimate(model, family_graph(name, 2500, 9800, 2), ranks=4) for name in ("grid", "random"))
    by_sizes = estimate(model, nodes=2500, arcs=9800, node_label_dim=2, ranks=4).projection
    assert 0 < 5 * grid.projection.ghosts < scattered.projection.ghosts < by_sizes.ghosts < 3 * 2500
    assert grid.projection.bytes_per_epoch == grid.projection.ghosts * 8 * 4 * (10 + 10 + 2)
    assert "projection for 2 ranks" in cli("estimate", SAMPLE, "--ranks", 2, "--schedule", "table")[1]
