"""The unrolled gradient and the truncated one."""

import numpy as np
import pytest

from gnn_numba import GNN, Graph, InputError, MemoryLimitError, load, reference
from tests.support import VARIANTS, assert_close, assert_same_weights, awkward_graph

GRAPH = awkward_graph(20, 50, 2, 1)
Y = np.linspace(-1, 1, 20)
ALL_SCHEDULES = pytest.mark.parametrize(("kind", "schedule"), [*VARIANTS, ("nonlinear", "affine")])
OTHER_GRADIENTS = pytest.mark.parametrize("options", [{"backward": "unrolled"}, {"backward_steps": 2}], ids=str)


def model_of(kind="nonlinear", schedule="auto", **options):
    """A model whose states depend strongly on each other, with some nodes above μ."""
    hidden = () if schedule == "affine" else (4,)
    usual = {"state_dim": 3, "hidden": hidden, "output_hidden": (3,), "dtype": "float64", "tol": 1e-13, "max_iter": 300}
    model = GNN(kind, schedule=schedule, **usual | options)
    model.fit(GRAPH, Y, epochs=0)
    return model if kind == "linear" else model.with_options(mu=0.05)


def by_reference(model):
    plain = reference.Model(vars(model.options), model.get_weights())
    return reference.gradient(plain, GRAPH.edge_index, GRAPH.node_labels, Y, GRAPH.arc_labels)


@ALL_SCHEDULES
@pytest.mark.parametrize("steps", [1, 3])
def test_the_unrolled_gradient_of_weights_and_labels_matches_finite_differences(kind, schedule, steps):
    model = model_of(kind, schedule, backward="unrolled", tol=0, max_iter=steps)
    rng = np.random.default_rng(0)
    cotangent = rng.normal(size=(20, 1))
    pullback = model.vjp(GRAPH)[1]
    gradient = pullback(cotangent)
    assert_same_weights(pullback(cotangent), gradient)

    inputs = model.get_weights() | {"node_labels": GRAPH.node_labels, "arc_labels": GRAPH.arc_labels}

    def value_with(name, change):
        moved = inputs | {name: inputs[name] + change}
        graph = Graph(GRAPH.edge_index, moved.pop("node_labels"), moved.pop("arc_labels"))
        model.set_weights(moved)
        return (model.predict(graph) * cotangent.ravel()).sum()

    for name, array in inputs.items():
        direction = rng.normal(size=array.shape)
        expected = (value_with(name, 1e-6 * direction) - value_with(name, -1e-6 * direction)) / 2e-6
        assert (gradient[name] * direction).sum() == pytest.approx(expected, rel=1e-6, abs=1e-8), name


@ALL_SCHEDULES
@pytest.mark.parametrize(
    "options",
    [{"backward": "unrolled", "tol": 0, "max_iter": 2}, {"backward_steps": 1}, {"backward_steps": 3}],
    ids=str,
)
def test_gradients_with_the_penalty_match_the_reference(kind, schedule, options):
    model = model_of(kind, schedule, **options)
    result = model.gradient(GRAPH, Y)
    assert_same_weights(result.gradient, by_reference(model), 1e-9)
    assert result.itb == options.get("backward_steps", 2)
    assert_close(result.states, model.states(GRAPH), 1e-12)
    assert kind == "linear" or result.t_r > 0


@ALL_SCHEDULES
def test_with_enough_steps_both_become_the_implicit_gradient(kind, schedule):
    model = model_of(kind, schedule)
    exact = model.gradient(GRAPH, Y).gradient
    for options in ({"backward": "unrolled"}, {"backward_steps": 400}):
        result = model.with_options(**options).gradient(GRAPH, Y)
        assert_same_weights(result.gradient, exact, 1e-9)
        assert result.converged
        assert result.itb == options.get("backward_steps", result.itf)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["gauss-seidel", "anderson"])
def test_a_truncated_z_takes_the_papers_steps_under_any_solver(solver):
    model = model_of(backward_steps=2, solver=solver)
    assert_same_weights(model.gradient(GRAPH, Y).gradient, by_reference(model), 1e-9)


@pytest.mark.parametrize("options", [{"backward": "unrolled", "tol": 0, "max_iter": 3}, {"backward_steps": 2}], ids=str)
def test_no_epoch_of_training_starts_from_what_the_last_left(options):
    trained, stepped = model_of(**options), model_of(**options)
    trained.fit(GRAPH, Y, epochs=3, optimizer="sgd", learning_rate=0.01)
    for _ in range(3):
        gradient = stepped.gradient(GRAPH, Y).gradient
        stepped.set_weights({name: w - 0.01 * gradient[name] for name, w in stepped.get_weights().items()})
    assert_same_weights(trained.get_weights(), stepped.get_weights(), 1e-9)


@OTHER_GRADIENTS
def test_checkpoints_and_files_keep_the_gradient(options, tmp_path):
    whole, resumed = GNN(**options), GNN(**options)
    assert whole.fit(GRAPH, Y, epochs=6)["converged"].all()
    run = {"checkpoint": tmp_path / "run", "resume": True}
    GNN(**options).fit(GRAPH, Y, epochs=3, **run)
    with pytest.raises(InputError, match="from a run with .*backward"):
        GNN().fit(GRAPH, Y, epochs=6, **run)
    resumed.fit(GRAPH, Y, epochs=6, **run)
    assert_same_weights(resumed.get_weights(), whole.get_weights())
    resumed.save(tmp_path / "model")
    assert load(tmp_path / "model").options == whole.options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backward": "unrolled", "backward_steps": 2}, "for fewer steps, lower max_iter"),
        ({"backward": "unrolled", "solver": "anderson"}, "use solver='plain'"),
        ({"backward_steps": 0}, "backward_steps"),
        ({"backward": "truncated"}, "implicit"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(InputError, match=message):
        GNN(**options)


def test_a_tape_that_cannot_fit_is_refused_with_the_way_out():
    with pytest.raises(MemoryLimitError, match="backward='implicit' would need"):
        GNN(backward="unrolled", max_iter=10**12).fit(GRAPH, Y)
