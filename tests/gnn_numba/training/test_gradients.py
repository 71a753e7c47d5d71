import numpy as np
import pytest
from hypothesis import given, settings

from gnn_numba import GNN, Graph, InputError
from tests import naive
from tests.support import VARIANTS, assert_close, assert_same_weights, awkward_graph, cases


@settings(max_examples=35)
@given(cases())
def test_vjp_agrees_with_finite_differences(case):
    model, graph, *_ = case
    rng, w = np.random.default_rng(0), model.get_weights()
    outputs, pullback = model.vjp(graph)
    cotangent = rng.normal(size=outputs.shape)
    found, values = pullback(cotangent), w | {"node_labels": graph.node_labels, "arc_labels": graph.arc_labels}
    assert {name: array.shape for name, array in found.items()} == {name: each.shape for name, each in values.items()}
    assert_close(model.states(graph), naive.states(model.options, w, graph), 1e-10)

    def at(moved):
        other = model.with_options()
        other.set_weights({name: moved[name] for name in w})
        changed = Graph(graph.edge_index, moved["node_labels"], moved["arc_labels"], graph.graph_index)
        return (cotangent * other.vjp(changed)[0]).sum()

    for name, array in values.items():
        direction = rng.normal(size=array.shape)
        far, near = (
            at(values | {name: array + h * direction}) - at(values | {name: array - h * direction})
            for h in (2e-5, 1e-5)
        )
        assert (found[name] * direction).sum() == pytest.approx((8 * near - far) / 12e-5, rel=1e-6, abs=1e-7), name


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_fit_gradient_and_vjp_are_one_path(kind, schedule):
    graph, y = awkward_graph(700, 2000, 3, 2), np.linspace(-1, 1, 700)
    model = GNN(kind, schedule=schedule, dtype="float64", tol=1e-14)
    model.vjp(graph)
    model = model.with_options(mu=0.05)
    expected, (outputs, pullback), before = model.gradient(graph, y), model.vjp(graph), model.get_weights()
    model.fit(graph, y, epochs=1, optimizer="sgd", learning_rate=1.0)  # which the pullback must not notice
    assert_same_weights({name: before[name] - w for name, w in model.get_weights().items()}, expected.gradient, 1e-12)
    plain, found, again = (pullback(2 * (outputs[:, 0] - y), penalty=each) for each in (False, True, False))
    assert_same_weights({name: found[name] for name in before}, expected.gradient)
    assert_same_weights(again, plain)
    assert (plain["transition.W0"] != found["transition.W0"]).any() == (kind != "linear")
    np.testing.assert_array_equal(plain["node_labels"], found["node_labels"])


def test_a_new_model_and_bad_cotangents():
    graph, model = awkward_graph(6, 9), GNN(outputs=3)
    states = model.states(graph)
    outputs, pullback = model.vjp(graph)
    assert outputs.shape == model.predict(graph).shape == (6, 3) and (model.states(graph) == states).all()
    for cotangent, message in ((np.ones(6), r"shape of the outputs, \(6, 3\)"), (outputs * np.nan, "NaN at row 0")):
        with pytest.raises(InputError, match=message):
            pullback(cotangent)
    with pytest.raises(InputError, match="y needs 1 outputs, but the model's outputs=3"):
        GNN(outputs=3).fit(graph, np.ones(6))
