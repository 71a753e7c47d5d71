"""The Pareto front, and scores of a regression."""

import networkx as nx
import numpy as np
import pytest

from gnn_numba import InputError, read
from gnn_numba.instrumentation import sweep
from gnn_numba.instrumentation.sweeps.scores import on_the_front
from tests.support import awkward_graph


def test_the_front_keeps_ties_and_drops_what_is_beaten_or_failed():
    costs = [1, 2, 2, 2, 3, np.nan, 0]
    merits = [0.5, 0.8, 0.8, 0.7, 0.8, 0.9, np.nan]
    assert on_the_front(costs, merits).tolist() == [True, True, True, False, False, False, False]


@pytest.mark.slow
def test_in_a_regression_the_lower_score_is_the_better():
    ring = nx.cycle_graph(60, nx.DiGraph)
    charge = np.random.default_rng(0).normal(size=60)
    nx.set_node_attributes(ring, {n: {"charge": charge[n], "y": charge[n - 2]} for n in ring})
    fixed = {"backward": "unrolled", "tol": 0, "hidden": (), "output_hidden": (), "penalty_weight": 0, "epochs": 200}
    scores = sweep({"max_iter": [1, 2]}, graph=read(ring), score=fixed, repeats=2).scores
    assert scores["test_score"][1] < 0.2 < scores["test_score"][0]
    assert scores["pareto"].all() and set(scores["measure"]) == {"rmse"}


def test_a_score_needs_a_dataset():
    with pytest.raises(InputError, match="needs data with targets"):
        sweep({"max_iter": [1, 2]}, graph=awkward_graph(5, 6), score=True)
