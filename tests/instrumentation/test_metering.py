"""The cost of a whole training, from `fit(costs=True)`."""

import pandas as pd
import pytest

from gnn_numba import GNN, InputError
from gnn_numba.instrumentation import plot_history, profile
from tests.support import VARIANTS, assert_same_weights, awkward_graph

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel

GRAPH = awkward_graph(200, 700)
Y = GRAPH.node_labels[:, 0]


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_fit_counts_what_a_profile_counts_and_trains_the_same(kind, schedule):
    counted, plain = GNN(kind, schedule=schedule), GNN(kind, schedule=schedule)
    table, history = profile(plain, GRAPH, Y, 4), counted.fit(GRAPH, Y, epochs=4, costs=True)
    assert "flops" not in plain.fit(GRAPH, Y, epochs=4)
    assert_same_weights(counted.get_weights(), plain.get_weights())
    sums = table.groupby("epoch").sum(numeric_only=True)
    assert history["flops"].tolist() == sums["flops"].tolist() == history.filter(like="flops_").sum(axis=1).tolist()
    assert history["bytes"].tolist() == (sums["bytes_read"] + sums["bytes_written"]).tolist()


def test_validation_costs_checkpoints_and_the_figure(tmp_path):
    run = {"validation": range(50), "validate_every": 3, "costs": True}
    whole = GNN().fit(GRAPH, Y, epochs=6, **run)
    assert (whole["flops_validation"] > 0).tolist() == [True, False, True, False, False, True]
    assert whole["flops"].equals(whole.filter(like="flops_").sum(axis=1))
    GNN().fit(GRAPH, Y, epochs=3, checkpoint=tmp_path / "run", **run)
    resumed = GNN().fit(GRAPH, Y, epochs=6, checkpoint=tmp_path / "run", resume=True, **run)
    pd.testing.assert_frame_equal(resumed.drop(columns="seconds"), whole.drop(columns="seconds"))
    plot_history(whole, tmp_path / "history.svg")
    figure = (tmp_path / "history.svg").read_text(encoding="utf-8")
    assert all(text in figure for text in ("loss for each row", "nodes above μ", ">adjoint<"))
    with pytest.raises(InputError, match="CPU only"):
        GNN(backend="cuda").fit(GRAPH, Y, costs=True)
