"""The verdicts on the public benchmarks."""

import numpy as np
import pandas as pd
import pytest

from gnn_numba.experiments.report import tasks
from gnn_numba.instrumentation.pages.page import Page


@pytest.mark.parametrize(
    ("lead", "overlap", "verdict"),
    [(1.0, 0, "wins"), (1.0, 0.25, "no clear difference"), (0.2, 0, "no clear difference"), (-1.5, 0.25, "loses")],
)
def test_a_lead_counts_only_if_its_paired_interval_excludes_zero(lead, overlap, verdict):
    peer = np.linspace(60, 90, 10)  # the parts differ far more than the models
    ours = peer + lead + np.tile([-1, 1], 5)
    scores = {"GCN": peer, "GraphSAGE": peer + 9, "PyG, tuned": peer, "gnn-numba": ours, "gnn-numba, tuned": ours}
    rows = pd.DataFrame(scores).rename_axis("part").reset_index().melt("part", None, "model", "test_accuracy")
    rows = rows.assign(
        data="set", seed=0, trials=6, seconds=1.0, search_seconds=1.0, bytes=1.0, overlap=overlap, test_auc=np.nan
    )
    rows["validation_accuracy"] = 50.0 + (rows["model"] == "GCN")
    page = Page("title")
    tasks.add_benchmarks(page, rows)
    plain, tuned = next(block for block in page.blocks if "verdict" in block).splitlines()[2:]
    assert "| GCN |" in plain and plain.endswith(f"| {verdict} |") and tuned.endswith(f"| {verdict} |")
