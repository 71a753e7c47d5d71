"""The values of a model's symbols."""

import numpy as np
import pytest
import sympy

from gnn_numba import GNN, DataWarning, Graph, InputError
from gnn_numba.instrumentation import formula
from tests.instrumentation.symbolic.support import star_among_isolated_nodes

CYCLE = Graph([[0, 1, 2], [1, 2, 0]], node_labels=np.eye(3))


def _by_name(sizes):
    return {symbol.name: size for symbol, size in sizes.items()}


def test_a_new_model_fixes_its_options_and_a_trained_one_its_labels_too():
    model = GNN(state_dim=3, hidden=(5, 6), output_hidden=7)
    of_options = {"s": 3, "hi_1": 5, "hi_2": 6, "hg": 7}
    assert _by_name(formula(model).sizes()) == of_options

    model.fit(CYCLE, np.ones((3, 2)), epochs=0)
    costs = formula(model)
    assert _by_name(costs.sizes()) == of_options | {"L": 3, "k": 2}
    assert sympy.Symbol("La") not in costs["epoch"].free_symbols


@pytest.mark.slow
def test_a_broken_assumption_is_reported():
    costs = formula(GNN(schedule="factored"))
    with pytest.warns(DataWarning, match="detailed=True") as caught:
        costs.sizes_on(star_among_isolated_nodes(), np.linspace(-1, 1, 1000))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "more than 256 arcs" in messages
    assert "settles before" in messages


@pytest.mark.parametrize(
    ("graph", "targets", "message"),
    [
        (Graph([[0], [1]], np.eye(9)), {}, "so few arcs that the table schedule runs"),
        (CYCLE, {"y": ["a", "b", "a"]}, "y takes 'cross_entropy': give the model task='classification'"),
        (CYCLE, {"train": [0]}, "there is no y"),
    ],
)
def test_a_job_that_the_formulas_do_not_describe_is_refused(graph, targets, message):
    with pytest.raises(InputError, match=message):
        formula(GNN()).sizes_on(graph, **targets)
