"""A model's expressions, at the sizes of a real job, equal the counts of its kernels."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from gnn_numba import GNN, Graph
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.instrumentation import formula, profile
from tests.instrumentation.symbolic.support import star_among_isolated_nodes
from tests.support import VARIANTS, cases

pytestmark = pytest.mark.filterwarnings("error::gnn_numba.DataWarning")


def ring_with_chords(nodes, arcs, arc_label_dim=0):
    """A connected graph, in which no component can settle early."""
    rng = np.random.default_rng(0)
    ring = [np.arange(nodes), np.roll(np.arange(nodes), 1)]
    edge_index = np.hstack([ring, rng.integers(nodes, size=(2, arcs - nodes))])
    return Graph(edge_index, rng.normal(size=(nodes, 3)), rng.normal(size=(arcs, arc_label_dim)))


def assert_equal_to_counts(model, graph, y, measure="flops", optimizer="rprop", detailed=False):
    """Compare each instruction, the epoch and a prediction. Returns the epoch's sizes by name."""
    costs = formula(model, measure=measure, optimizer=optimizer, detailed=detailed)
    sizes = costs.sizes_on(graph, y)
    counted = profile(model, graph, y, 1, optimizer=optimizer).set_index("instruction")[measure]

    predicted = dict.fromkeys(counted.index, 0)
    for name, times in costs.executions.items():
        predicted[INSTRUCTIONS[name].part_of or name] += (times * costs[name]).xreplace(sizes)
    assert predicted == counted.to_dict()
    assert costs["epoch"].xreplace(sizes) == counted.sum()

    counted_prediction = profile(model, graph, inference=True)[measure].sum()
    assert costs["prediction"].xreplace(costs.sizes_on(graph)) == counted_prediction
    return {symbol.name: size for symbol, size in sizes.items()}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_each_kind_in_each_schedule(kind, schedule):
    model = GNN(kind, schedule=schedule, state_dim=5, hidden=11, output_hidden=3)
    graph = ring_with_chords(150, 400, arc_label_dim=2)
    y = np.linspace(-1, 1, 150)
    model.fit(graph, y, epochs=0)
    sizes = assert_equal_to_counts(model.with_options(mu=0.01), graph, y)  # which these weights exceed
    assert kind == "linear" or sizes["E_D" if schedule == "factored" else "E_R"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("measure", ["flops", "activations"])
def test_the_default_model_in_the_exponential_form(measure):
    sizes = assert_equal_to_counts(GNN(), ring_with_chords(700, 4200), np.linspace(-1, 1, 700), measure)
    assert sizes["q"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "anderson"},
        {"solver": "plain"},
        {"tol": 0, "max_iter": 3},
        {"penalty_weight": 0},
        {"hidden": (3, 4)},
        {"backward": "unrolled"},
        {"backward": "unrolled", "schedule": "table"},
        {"backward_steps": 2, "solver": "anderson"},
    ],
    ids=str,
)
def test_options_that_change_which_instructions_run(options):
    assert_equal_to_counts(GNN(**options), ring_with_chords(40, 100), np.linspace(-1, 1, 40))


@pytest.mark.slow
def test_detailed_formulas_hold_with_a_hub_and_with_components_that_settle():
    model = GNN(schedule="factored")
    sizes = assert_equal_to_counts(model, star_among_isolated_nodes(), np.linspace(-1, 1, 1000), detailed=True)
    assert sizes["H_in"] == 1
    assert sizes["N_f"] < 1000


@pytest.mark.slow
@settings(max_examples=15)
@given(cases(("float32",)), st.sampled_from(["flops", "activations"]), st.sampled_from(["rprop", "adam", "sgd"]))
def test_any_layers_readout_and_loss(case, measure, optimizer):
    model, graph, y, _ = case
    assert_equal_to_counts(model.with_options(tol=0, max_iter=3), graph, y, measure, optimizer, detailed=True)


def test_the_table_schedule_in_the_symbols_of_the_paper():
    N, E, s, hi, L, La = sympy.symbols("N E s hi L La")
    costs = formula(GNN(schedule="table"))
    assert costs["transition"].expand() == (E * (2 * hi * (2 * s + 2 * L + La) + s)).expand()
    assert costs["residual"] == 2 * N * s


def test_the_packed_schedule_pays_for_the_slots_that_it_reads_and_not_for_all():
    names = {symbol.name for symbol in formula(GNN("positional")).abbreviated["transition"].free_symbols}
    assert names == {"N", "S", "hi", "s", "L", "La"}


def test_padding_follows_the_precision():
    N, s, hi = sympy.symbols("N s hi")
    for dtype, lanes in {"float32": 8, "float64": 4}.items():
        assert formula(GNN(dtype=dtype))["state_projection"] == 2 * N * s * lanes * sympy.ceiling(hi / lanes)


@pytest.mark.parametrize(("outputs", "activations"), [(1, 3), (2, 3), (5, 6)])
def test_cross_entropy_treats_one_output_as_two_logits(outputs, activations):
    costs = formula(GNN(schedule="table", task="classification"), measure="activations")
    assert costs["loss_gradient"].subs({"k": outputs, sympy.Symbol("K"): 1}) == activations
