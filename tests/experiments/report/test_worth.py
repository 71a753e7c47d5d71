"""The verdicts on the fixed point beside networks of a fixed depth."""

import numpy as np
import pandas as pd
import pytest

from gnn_numba.experiments.ours import tasks
from gnn_numba.experiments.ours.worth import FIXED_POINT, _row_of_ours
from gnn_numba.experiments.report import worth


def rows_of(*peers):
    """A fixed point that scores 90 for 1,000 flops, and peers of a validation score, test scores and flops."""
    points = [(FIXED_POINT, 20, 90, [89.9, 90, 90.1], 1000), *(("GCN", k + 1, *peer) for k, peer in enumerate(peers))]
    rows = pd.DataFrame(points, columns=["family", "depth", "validation_score", "test_score", "flops"])
    return rows.explode("test_score").astype({"test_score": float}).assign(task="a task", nodes=1, activations=0)


@pytest.mark.parametrize(
    ("peers", "best", "cheapest", "score"),
    [
        ([(70, [99] * 3, 10), (80, [80] * 3, 100)], 2, None, "higher"),  # a test score chooses nothing
        ([(80, [54, 97, 79], 100)], 1, None, "not clearly different"),  # a peer that fails in some seeds is not beaten
        ([(89.5, [89] * 3, 100), (95, [95] * 3, 500)], 2, 1, "lower"),
    ],
)
def test_the_rivals_and_the_verdict(peers, best, cheapest, score):
    (found,) = worth.comparisons(rows_of(*peers))
    assert found.best["depth"] == best and (None if found.cheapest is None else found.cheapest["depth"]) == cheapest
    assert f"is {score} on a task" in worth.answers([found])[0]


def test_a_win_names_the_families_that_it_does_not_cover():
    unsteady = rows_of((79, [54, 97, 79], 100)).query("family == 'GCN'").assign(family="MPNN")
    found = worth.comparisons(pd.concat([rows_of((80, [80] * 3, 100)), unsteady]))
    assert worth.answers(found)[1] == "But on a task it has no clear lead over MPNN."


def test_a_model_without_a_fixed_point_scores_as_a_guess():
    task = tasks.named("chains", 4, None)
    model = task.fit({}, 0, 1)
    model.set_weights({"transition.W1": np.full_like(model.get_weights()["transition.W1"], 3e38)})
    row = _row_of_ours(task, model, FIXED_POINT)
    assert row["test_score"] == task.constant_score(task.test) and "flops" not in row
