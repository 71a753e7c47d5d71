"""Every instruction of every model, and whole epochs. Without `make bench` each runs once, untimed.

The counts in flops.json are compared exactly. After a deliberate change, rewrite the file with
`python -m tests.benchmarks.test_speed`.
"""

import functools
import json
from pathlib import Path

import numba
import numpy as np
import pytest

from gnn_numba import Graph
from gnn_numba.engine import epoch
from gnn_numba.experiments import generators, workloads
from gnn_numba.experiments.workloads import STILL, fixed_model
from gnn_numba.instrumentation import profile
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.training.loaders import FullBatch
from gnn_numba.training.optimizers import Optimizer
from gnn_numba.training.trainer import Settings, Trainer
from tests.support import instruction_of

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel

COUNTS = Path(__file__).with_name("flops.json")
EXPECTED = json.loads(COUNTS.read_text())
NODES, ARCS = 10_000, 60_000
MODELS = {"packed": "positional", "streamed": "linear"}
VARIANTS = [*workloads.VARIANTS, *MODELS]


@functools.cache
def workload(variant):
    """Eight hubs are far above μ and the other nodes far below, so that rounding cannot move a count."""
    task, arcs = generators.regression(NODES, ARCS, 4), np.arange(ARCS)
    graph = Graph(
        [np.where(arcs % 15 == 0, arcs // 15 % 8, arcs * 7919 % NODES), task.graph.edge_index[1]],
        task.graph.node_labels,
    )
    model = fixed_model(MODELS.get(variant, variant), 8, 16, 5)
    model = model.with_options(schedule=variant) if variant in MODELS else model
    model.fit(graph, task.y, epochs=0)
    return (
        model.with_options(mu=0.9 if model.options.kind == "linear" else model.diagnose(graph).jacobian_norm / 5),
        graph,
        task.y,
    )


@functools.cache
def counts(variant):
    table = profile(*workload(variant), 1, **STILL)
    each = {row.instruction: row.flops // row.executions for row in table.itertuples() if row.flops}
    return each | {"epoch": int(table["flops"].sum())}


def calls(variant, backend="cpu"):
    """A bound graph after one epoch, and a call for each of its benchmarks."""
    model, graph, y = workload(variant)
    problem = problem_of(model.with_options(backend=backend), graph, y)
    ops, loss = problem.bind_supervised()
    epoch.forward(ops)
    epoch.backward(ops, loss)
    optimizer, stopping = Optimizer("sgd", 0.0, 0.0, ops.parameters), ops.stopping_for_x()
    special = {
        "transition": ops.x.apply,
        "adjoint": ops.z.apply,
        "residual": lambda: ops.x.residual(stopping),
        "loss_gradient": lambda: ops.G.loss_gradient(loss),
        "update": lambda: (ops.parameters.collect(), optimizer.update(1)),
        "epoch": Trainer(Settings(**STILL), FullBatch(problem, ops)).step,
    }
    return ops, {name: special.get(name) or instruction_of(ops, name) for name in EXPECTED[variant]}


@pytest.mark.parametrize(("variant", "name"), [(variant, name) for variant in EXPECTED for name in EXPECTED[variant]])
def test_speed(variant, name, benchmark, request):
    backend = "cuda" if request.config.getoption("--gpu") else "cpu"
    if backend == "cuda" and workload(variant)[0].options.schedule not in ("table", "factored"):
        pytest.skip("CUDA has only the table and factored schedules")
    ops, every = calls(variant, backend)
    call = every[name]
    call()
    benchmark.group = f"{variant} ({backend})"
    benchmark.extra_info["flops"] = counts(variant)[name]

    @benchmark
    def call_and_wait_for_a_gpu():
        call()
        if backend == "cuda":
            numba.cuda.synchronize()

    assert counts(variant)[name] == EXPECTED[variant][name] > 0
    assert all(np.isfinite(ops.device.host(array)).all() for array in (ops.x.value, ops.z.value, ops.parameters.sums))


def test_every_instruction_has_a_benchmark():
    assert {variant: list(counts(variant)) for variant in VARIANTS} == {
        variant: list(names) for variant, names in EXPECTED.items()
    }


if __name__ == "__main__":
    COUNTS.write_text(json.dumps({variant: counts(variant) for variant in VARIANTS}, indent=2) + "\n")
