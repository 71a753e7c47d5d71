"""Training trains the model that `predict` runs, and the history is true of it."""

import json

import numpy as np
import pandas as pd
import pytest

from gnn_numba import GNN, ConvergenceWarning, Graph
from tests.support import DATA, assert_same_weights, needs_data, write_files

LOOPS = Graph([[0, 1], [0, 1]], np.zeros(2))


def one_state(gain, bias, **options):
    """x = gain·x + bias, perhaps through a tanh, and o = x."""
    model = GNN(state_dim=1, hidden=(), output_hidden=(), **options)
    transition = {"transition.W0": [[gain, 0, 0]], "transition.b0": [bias]}
    model.set_weights(transition | {"output.W0": [[1, 0]], "output.b0": [0]})
    return model


@pytest.mark.parametrize("penalty_weight", [0, 1])
@pytest.mark.parametrize("validation", [None, [1]])
@pytest.mark.parametrize("epochs", [8, 11, 30])
def test_warm_states_do_not_stay_at_a_fixed_point_that_a_cold_start_has_lost(epochs, validation, penalty_weight):
    """x = tanh(3x + b) has a fixed point at each end. The sign of b decides for a cold start, and training turns it."""
    model, y = one_state(3, 0.01, state_activation="tanh", penalty_weight=penalty_weight), np.full(2, 0.3)
    last = model.fit(LOOPS, y, [0], validation, epochs=epochs).iloc[-1]
    cold = model.gradient(LOOPS, y, [0]).loss if validation is None else last["validation_loss"]
    assert last["loss"] == pytest.approx(cold, rel=0.25, abs=0.02)


def test_a_run_that_has_drifted_resumes_exactly(tmp_path):
    whole, first, second = (one_state(3, 0.01, state_activation="tanh") for _ in range(3))
    run = {"graph": LOOPS, "y": np.full(2, 0.3), "validation": [1]}
    whole.fit(**run, epochs=40)
    first.fit(**run, epochs=25, checkpoint=tmp_path / "run")
    assert json.loads(np.load(tmp_path / "run")["header"].tobytes())["progress"]["penalises_zero"]
    second.fit(**run, epochs=40, checkpoint=tmp_path / "run", resume=True)
    assert_same_weights(second.get_weights(), whole.get_weights())


@pytest.mark.filterwarnings("ignore::gnn_numba.ConvergenceWarning")
@pytest.mark.parametrize("options", [{"tol": 0, "max_iter": 3}, {"max_iter": 3}])
def test_a_model_that_is_cut_short_is_trained_as_it_is_cut(options):
    model, y = one_state(0.9, 0.1, mu=0.99, **options), np.full(2, 2.0)
    history = model.fit(LOOPS, y, epochs=25, learning_rate=0)
    assert history["loss"].iloc[-1] == pytest.approx(model.gradient(LOOPS, y).loss, rel=1e-5)


def test_slow_states_do_not_lag_behind_those_of_predict():
    model, y = one_state(0.995, 0.005, mu=0.999), np.full(2, 2.0)
    history = model.fit(LOOPS, y, epochs=25, learning_rate=0)
    assert history["loss"].iloc[-1] == pytest.approx(2, rel=0.01)


def test_last_weights_without_a_fixed_point_give_way_to_earlier_ones():
    slopes = iter([0, 0, 0, 0, 1, *[0] * 5])

    def loss(outputs):
        """Only the fifth update moves: a step of Rprop, to a gain of −3, at which x swings."""
        return 0.0, np.full_like(outputs, next(slopes))

    model = one_state(-0.5, 3, penalty_weight=0, state_activation="tanh")
    before = model.predict(LOOPS)
    model.fit(LOOPS, loss=loss, epochs=5, learning_rate=2.5)
    np.testing.assert_array_equal(model.predict(LOOPS), before)
    model.set_weights({"transition.W0": [[-3, 0, 0]], "transition.b0": [0.5]})
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(LOOPS, loss=loss, epochs=5)
    assert "no fixed point in any epoch" in str(caught[-1].message)


@pytest.mark.slow
@pytest.mark.parametrize("rings", [2730, 2731])
def test_no_default_truncates_the_gradient(rings, tmp_path, cli):
    """y is the bit 5 hops back. The two sets lie on either side of 32,768 arcs."""
    nodes = np.arange(12 * rings).reshape(rings, 12)
    bits = np.random.default_rng(0).integers(2, size=nodes.shape)
    edges = pd.DataFrame({"source": nodes.ravel(), "target": np.roll(nodes, -1, 1).ravel()})
    table = pd.DataFrame({"id": nodes.ravel(), "bit": bits.ravel(), "y": np.roll(bits, 5, 1).ravel()})
    folder = write_files(tmp_path / "rings", edges=edges.to_csv(index=False), nodes=table.to_csv(index=False))
    status, out, _ = cli("train", folder, "--epochs", 250, "--json")
    assert status == 0 and json.loads(out)["test_accuracy"] > 0.995


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_validation_does_not_collapse_on_a_graph_with_hubs(seed, tmp_path, cli):
    status, _, _ = cli("train", DATA / "tolokers.npz", "--seed", seed, "--epochs", 180, "--out", tmp_path / "m")
    accuracy = pd.read_csv(tmp_path / "m.history.csv")["validation_accuracy"][1:].dropna()
    assert status == 0 and accuracy.min() > 0.75
