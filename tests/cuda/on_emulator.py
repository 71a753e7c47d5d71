"""What only the emulator can tell: which kernels ran, and their flops. These follow the tests of `on_device.py`."""

import contextlib
import functools
import math

import numpy as np
import pytest
from numba import cuda

from gnn_numba import GNN
from gnn_numba.instrumentation import profile
from gnn_numba.kernels.cuda.device import CudaDevice
from tests.cuda import builds, emulator
from tests.support import awkward_graph


@functools.cache
def flops_within(function):
    """The arithmetic inside one call of a function such as tanh, which the closed forms count as an activation."""

    @cuda.jit
    def probe(x):
        x[0] = function(x[0])

    before = emulator.variable("flops").value
    with pytest.warns(match="Grid size"):
        probe[1, 1](cuda.to_device(np.ones(1, np.float32)))
    return emulator.variable("flops").value - before


def executed(counter, *args, **settings):
    """A profile whose `seconds` are the rise of one of the emulator's counters."""

    @contextlib.contextmanager
    def counting(device, note):
        before = emulator.variable(counter).value
        yield
        note(emulator.variable(counter).value - before)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CudaDevice, "timing", counting)
        patch.setattr("gnn_numba.instrumentation.metering.TIMED_RUNS", 1)
        return profile(*args, epochs=1, **settings).set_index("instruction")


@pytest.mark.parametrize(
    ("options", "optimizer"),
    [
        ({"schedule": "table"}, "rprop"),
        ({"schedule": "table", "aggregation": "mean", "hidden": (5, 2), "state_activation": "tanh", "tol": 0}, "sgd"),
        ({"schedule": "table", "solver": "anderson", "readout": "mean", "dropout": 0.2}, "adam"),
        ({"schedule": "factored", "loss": "cross_entropy"}, "rprop"),
        ({"schedule": "factored", "aggregation": "mean", "tol": 0, "readout": "sum"}, "rprop"),
        ({"schedule": "factored", "backward": "unrolled", "output_activation": "tanh"}, "rprop"),
        ({"kind": "linear"}, "rprop"),
        ({"kind": "linear", "solver": "gauss-seidel", "readout": "first"}, "rprop"),
        ({"kind": "positional"}, "rprop"),
    ],
    ids=str,
)
@pytest.mark.parametrize(("nodes", "arcs", "arc_labels", "s"), [(150, 400, 2, 3), (70, 60, 0, 5)])
@pytest.mark.filterwarnings("ignore::gnn_numba.ConvergenceWarning")
def test_each_instruction_executes_the_flops_of_its_closed_form(options, optimizer, nodes, arcs, arc_labels, s):
    hub = 0 if options.get("kind") == "positional" else nodes
    graph = awkward_graph(nodes, arcs, 2, arc_labels, graphs=3, hub=hub)
    classes = options.get("loss") == "cross_entropy"
    y = np.arange(3 if "readout" in options else nodes) % 3
    y = y if classes else y / 3
    model = GNN(**{"state_dim": s, "hidden": (6,), "max_iter": 6} | options)
    model.fit(graph, y, epochs=0)
    model = model.with_options(backend="cuda", mu=0.6 * model.diagnose(graph).jacobian_norm)

    table = executed("flops", model, graph, y, optimizer=optimizer)
    exponentials = executed("exponentials", model, graph, y, optimizer=optimizer)["seconds"]
    assert table["t_r"].all() or model.options.kind == "linear"
    for name, row in table.iterrows():
        with_exponential, without = {"loss_gradient": (math.exp, math.log), "update": (math.exp, math.sqrt)}.get(
            name, (math.tanh, None)
        )
        others = row["activations"] - exponentials[name]
        assert others == 0 or (others > 0 and without), name
        within = exponentials[name] * flops_within(with_exponential) + (others and others * flops_within(without))
        assert row["seconds"] - within == row["flops"], name


def test_every_kernel_has_been_executed():
    assert builds.kernel_names() - emulator.executed_kernels() == set()
