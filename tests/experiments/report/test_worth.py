"""The verdicts on the fixed point beside networks of a fixed depth."""

import pandas as pd
import pytest

from gnn_numba.experiments.ours.worth import FIXED_POINT
from gnn_numba.experiments.report import worth


def rows_of(*peers):
    """A fixed point that scores 90 for 1,000 flops, and peers of the given validation score, test score and flops."""
    points = [(FIXED_POINT, 20, 90, 90, 1000), *(("GCN", k + 1, *peer) for k, peer in enumerate(peers))]
    rows = pd.DataFrame(points, columns=["family", "depth", "validation_score", "test_score", "flops"])
    return rows.assign(task="a task", nodes=1, activations=0, seed=0)


@pytest.mark.parametrize(
    ("peers", "depth", "verdict"),
    [
        ([(70, 99, 10), (80, 80, 100)], 2, "wins on score"),  # a test score chooses nothing
        ([(89.5, 90.5, 100), (95, 95, 500)], 1, "loses on flops"),
        ([(80, 80, 100), (90, 90, 5000)], 2, "wins on flops"),
        ([(95, 95, 5000)], 1, "loses on score"),
    ],
)
def test_the_rival_and_the_verdict(peers, depth, verdict):
    (found,) = worth.comparisons(rows_of(*peers))
    assert (found.rival["depth"], found.verdict) == (depth, verdict)
    assert ("It loses on a task" in " ".join(worth.answers(rows_of(*peers)))) == verdict.startswith("loses")
