"""Each symbol's definition equals the size that `JobSizes` gives a job, also of sizes that no test could run."""

import itertools

import pytest

from gnn_numba import GNN
from gnn_numba.engine.architecture import Architecture
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.schedules import candidates
from gnn_numba.instrumentation.formulas.sizes import Facts, JobSizes
from gnn_numba.instrumentation.symbolic.symbols import Glossary, SymbolicSizes, values_of
from gnn_numba.model import snapshot_of

# On both sides of the limits for the exponential form, for the kept slopes, and for the chunks.
NODES_AND_ARCS = [(3, 5), (129, 4095), (129, 4096), (3000, 5999), (3000, 6000)]
NODES_AND_ARCS += [(nodes, 2**power + more) for nodes in (1000, 2**22) for power in (13, 14, 21, 22) for more in (0, 1)]


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "factored", "state_dim": 9, "hidden": 13},
        {"schedule": "factored", "state_dim": 5, "hidden": 15, "dtype": "float64"},
        {"schedule": "factored", "tol": 1e-6},
        {"schedule": "factored", "backend": "cuda"},
        {"kind": "linear", "state_dim": 3, "hidden": (3, 4)},
        {"kind": "positional", "hidden": (), "output_hidden": (2, 3)},
    ],
    ids=str,
)
def test_definitions_equal_the_sizes_of_a_job(options):
    model = snapshot_of(GNN(**options))
    glossary = Glossary()
    symbolic = SymbolicSizes(model, candidates(model.options)[0], "squared", "rprop", glossary)
    definitions = glossary.values_of_symbols(with_assumptions=True)
    if options.get("schedule") != "factored" or "backend" in options:
        definitions = {symbol: value for symbol, value in definitions.items() if symbol.name != "r"}  # which is unused

    slots = 3 if model.options.kind == "positional" else 0
    for (nodes, arcs), arc_labels in itertools.product(NODES_AND_ARCS, (0, 2)):
        architecture = Architecture(model.options, 2, arc_labels, 4, slots)
        values = values_of(symbolic, JobSizes(Job(architecture, nodes, arcs, graphs=1), Facts(supervised=nodes)))
        for symbol, definition in definitions.items():
            assert definition.xreplace(values) == values[symbol], (symbol, nodes, arcs)
