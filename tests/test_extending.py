"""Each seam takes a new part as its documentation says."""

import inspect

import numpy as np
import pytest

import gnn_numba
from gnn_numba import GNN, options
from gnn_numba.data import readers
from gnn_numba.data.columns import Source
from gnn_numba.data.raw import join, listed_ends
from gnn_numba.data.readers.files import Format
from gnn_numba.data.readers.objects import table_of_records
from gnn_numba.engine import epoch
from gnn_numba.engine.architecture import KINDS
from gnn_numba.engine.bound_model import bind
from gnn_numba.engine.parameters import instruction
from gnn_numba.engine.solvers import SOLVERS, Plain, Solver
from gnn_numba.instrumentation import estimate, profile
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.kernels.blocks import get, like, put
from gnn_numba.kernels.objective import row_loss
from gnn_numba.training.losses import CRITERIA, Criterion, Supervised
from tests.support import assert_close, assert_same_weights, awkward_graph, python

GRAPH, Y = awkward_graph(50, 120), np.linspace(-1, 1, 50)


def test_a_new_solver(monkeypatch):
    class TestsEveryOtherStep(Plain):
        def solve(self, stopping):
            while not stopping.done:
                self.equation.apply()
                self.equation.advance()
                self.equation.apply()
                stopping.observe(self.equation.residual(stopping))
                self.equation.advance()

    monkeypatch.setitem(SOLVERS, "double", TestsEveryOtherStep)
    monkeypatch.setitem(options.CHOICES, "solver", ("auto", "plain", "double"))
    found, expected = (
        GNN(solver=name, tol=0, max_iter=steps).gradient(GRAPH, Y) for name, steps in (("double", 3), ("plain", 6))
    )
    assert_same_weights(found.gradient, expected.gradient)


@pytest.mark.slow
def test_the_estimate_follows_a_solver_that_takes_single_steps(monkeypatch):
    class Single(Solver):
        def solve(self, stopping):
            def take_step():
                self.equation.apply()
                yield self.equation.residual(stopping)
                self.equation.advance()

            self.equation.iterate(take_step, stopping)

    monkeypatch.setitem(SOLVERS, "single", Single)
    monkeypatch.setitem(options.CHOICES, "solver", ("auto", "single"))
    model = GNN(solver="single", schedule="factored", tol=0, max_iter=10, penalty_weight=0)
    counted = profile(model, GRAPH, Y, 1)["flops"].sum()
    assert estimate(model, GRAPH, y=Y).flops_per_epoch == pytest.approx(counted, rel=0.02)


def quartic(o, y, slope, width):
    loss = like(get(o, 0, 0), 0)
    for k in range(width):
        error = get(o, k, 0) - get(y, k, 0)
        cube = error * error * error
        loss += cube * error
        put(slope, k, 0, like(cube, 4) * cube)
    return loss


@pytest.mark.slow
def test_a_new_loss(monkeypatch):
    criterion = Criterion(row_loss(quartic), lambda width: (6 * width, 0))
    monkeypatch.setitem(CRITERIA, "quartic", criterion)
    monkeypatch.setitem(options.CHOICES, "loss", (None, "quartic"))
    model = GNN(loss="quartic")
    result, (outputs, pullback) = model.gradient(GRAPH, Y), model.vjp(GRAPH)
    errors = outputs[:, 0] - Y
    assert result.loss == pytest.approx((errors**4).sum(), rel=1e-5)
    assert_close(result.gradient["transition.W0"], pullback(4 * errors**3)["transition.W0"], 1e-4)
    table = profile(model, GRAPH, Y, 1)
    assert table["flops"].equals(table["predicted_flops"])
    first = model.fit(GRAPH, Y, validation=range(50), train=range(50), epochs=1).iloc[0]
    assert first["validation_rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-5)
    with pytest.raises(gnn_numba.InputError, match="needs values"):
        GNN(loss="quartic").fit(GRAPH, Y > 0)


@pytest.mark.slow
def test_a_new_loss_is_counted_in_a_second_process(monkeypatch):
    test_a_new_loss(monkeypatch)
    assert "1 passed" in python("-m", "pytest", "-q", f"{__file__}::test_a_new_loss")


def test_a_new_format(monkeypatch, tmp_path):
    def read(file):
        """Each line has a node, its label, its target and its neighbours."""
        lines = [line.split() for line in file.text.decode().splitlines()]
        arcs = [(number, words[0], other) for number, words in enumerate(lines, 1) for other in words[3:]]
        records = [{"size": float(words[1]), "y": words[2]} for words in lines]
        nodes = table_of_records(records, {"id": [words[0] for words in lines]}, Source(file.name))
        return join(listed_ends(file.path, arcs, []), nodes, None, file.notes)

    tiny = Format(lambda file: file.name.endswith(".tiny"), read)
    monkeypatch.setattr(readers, "FORMATS", (tiny, *readers.FORMATS))
    (tmp_path / "three.tiny").write_text("a 0.5 red b c\nb 1.5 blue c\nc 2.5 red\n")
    dataset = gnn_numba.read(tmp_path / "three.tiny")
    assert dataset.graph().num_arcs == 3 and dataset.graph().node_labels.shape == (3, 1)
    assert dataset.targets()[0].tolist() == ["red", "blue", "red"]


def test_an_instruction_needs_a_record():
    def smoothing(self):
        pass

    with pytest.raises(LookupError, match="smoothing is not a registered instruction"):
        instruction(smoothing)


def test_one_set_of_parameters_adds_up_the_gradients_of_many_graphs():
    model, data = GNN(dtype="float64"), [(GRAPH, Y), (awkward_graph(900, 2000), np.ones(900))]
    expected = [model.gradient(*pair) for pair in data]
    parameters = problem_of(model, GRAPH, Y).bind().parameters
    for graph, y in data:
        ops = bind(parameters, graph)
        epoch.forward(ops)
        epoch.backward(ops, Supervised(problem_of(model, graph, y).targets[0], parameters))
    totals = parameters.collect()
    assert totals.loss == pytest.approx(sum(result.loss for result in expected))
    assert_close(totals.gradient, sum(parameters.architecture.flatten(each.gradient) for each in expected), 1e-12)


def test_every_option_is_a_documented_argument_and_every_kind_an_object():
    parameters = inspect.signature(GNN).parameters
    assert {name: each.default for name, each in parameters.items()} == vars(options.Options())
    assert all(f"\n    {name}: " in inspect.getdoc(GNN) for name in parameters)
    assert (tuple(KINDS), tuple(SOLVERS), tuple(CRITERIA)) == (options.KINDS, options.SOLVERS, options.LOSSES)
