"""The closed forms equal the counts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnn_numba.instrumentation import profile
from tests.support import cases

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel


@settings(max_examples=50)
@given(cases(("float32", "float64"), most_nodes=300), st.sampled_from(["rprop", "adam", "sgd"]))
def test_counts_equal_the_closed_form(case, optimizer):
    model, graph, y, train = case
    table = profile(
        model.with_options(tol=0, max_iter=3), graph, y, 2, train=train, optimizer=optimizer, learning_rate=1e-6
    )
    assert table["flops"].tolist() == table["predicted_flops"].tolist()
    assert table["activations"].tolist() == table["predicted_activations"].tolist()
    assert table["flops"].sum() > 0
