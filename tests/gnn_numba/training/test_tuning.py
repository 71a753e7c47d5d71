"""The search among settings, on trainings whose results are given."""

import numpy as np
import pandas as pd
import pytest

from gnn_numba import ConvergenceError
from gnn_numba.training import tuning
from gnn_numba.training.evaluation import Outcome

ROWS = 200


def searched(wrong_rows):
    """The winner among candidates that get so many validation rows wrong, and the epochs of each training."""
    trainings = []

    def train(_, choices):
        trainings.append((choices["number"], choices["epochs"]))
        wrong = wrong_rows[choices["number"]]
        if wrong is None:
            raise ConvergenceError("the states overflowed")
        losses = 1.0 * (np.arange(ROWS) < wrong)
        history = pd.DataFrame({"validation_loss": [losses.sum()]})
        return Outcome(None, history, {"validation_accuracy": 1 - losses.mean()}, losses)

    candidates = [{"number": k, "epochs": 1000, "patience": 200} for k in range(len(wrong_rows))]
    return tuning.search(candidates, train)[0]["number"], trainings


@pytest.mark.parametrize(("wrong_rows", "winner"), [([40, 38], 0), ([40, 30], 1), ([40, 50], 0), ([None, 90], 1)])
def test_the_default_is_kept_unless_it_is_clearly_beaten(wrong_rows, winner):
    assert searched(wrong_rows)[0] == winner


def test_poor_candidates_get_only_a_short_training():
    winner, trainings = searched([40, 60, 20, None, 25, 70])
    assert winner == 2
    assert trainings == [(0, 1000), *((k, 100) for k in range(1, 6)), (2, 1000), (4, 1000)]


def test_a_search_in_which_all_fail_says_why():
    with pytest.raises(ConvergenceError, match="overflowed"):
        searched([None, None])
