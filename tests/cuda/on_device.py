"""Tests that launch CUDA kernels. `test_cuda.py` runs them in a process of their own, on the emulator or a GPU.

They run in float32, unless the variable CUDA_TEST_DTYPE says otherwise.
"""

import gc
import os
import weakref

import numpy as np
import pytest
from numba import cuda

from gnn_numba import GNN, Graph, MemoryLimitError, reference
from gnn_numba.engine import epoch
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.kernels._numba.gpu_range import ONCE, short_range
from gnn_numba.kernels.cuda import grid
from gnn_numba.kernels.cuda.blocks import divide
from gnn_numba.kernels.cuda.device import CudaDevice
from gnn_numba.kernels.cuda.grid import THREADS
from gnn_numba.kernels.segments import RUN
from gnn_numba.training.optimizers import OPTIMIZERS, Optimizer
from tests.support import REFERENCE, assert_close, assert_same_weights, awkward_graph, check_reference, instruction_of

DTYPE = os.environ.get("CUDA_TEST_DTYPE", "float32")
CLOSE = {"float32": 2e-4, "float64": 1e-9}[DTYPE]
CASES = {
    "nonlinear": {"aggregation": "mean", "hidden": (5, 2), "state_activation": "tanh"},
    "linear": {"hidden": (4,), "readout": "mean"},
    "positional": {"hidden": (5,)},
}


def trace(model, graph, y):
    """Run every instruction, and yield its name with all buffers after it."""
    ops, loss = problem_of(model, graph, y).bind_supervised()
    linear = model.options.kind == "linear"

    def step(name, iterate):
        iterate.apply()
        residual = iterate.residual(ops.stopping_for_x() if name == "transition" else ops.stopping_for_z(loss))
        iterate.advance()
        return np.array([*residual[:2], residual.pending * model.options.tol, *ops.device.extremes(iterate.value)])

    calls = (
        ["linear_setup"] * linear
        + ["transition"] * 2
        + ["output", "loss_gradient", "output_state_gradient", "output_weight_gradient"]
    )
    calls += (
        ["jacobian", "column_norms", "penalty_gradient"] * (not linear)
        + ["adjoint"] * 2
        + ["transition_weight_gradient"]
    )
    for name in calls:
        found = (
            {"residual": step(name, ops.x if name == "transition" else ops.z)}
            if name in ("transition", "adjoint")
            else instruction_of(ops, name)(*[loss] * (name == "loss_gradient")) or {}
        )
        buffers = vars(ops.bound.buffers) | vars(ops.F.own)
        buffers |= {"x": ops.x.value, "x_next": ops.x.spare, "z": ops.z.value, "z_next": ops.z.spare}
        found |= {key: ops.device.host(array) for key, array in buffers.items() if array.size}
        found["sums"] = np.hstack(ops.parameters.collect())
        if "A" in found:
            found["A"] = found["A"].transpose(0, 2, 1).reshape(-1, 9)[: graph.num_arcs]
        yield name, found | {"offending arcs": ops.penalty.offending_arcs}
    assert linear or 0 < ops.penalty.offending_arcs < graph.num_arcs
    for name in OPTIMIZERS:
        Optimizer(name, 0.01, 0.1, ops.parameters).update(1)
        yield name, {"weights": ops.device.host(ops.parameters.weights)}


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("kind", CASES)
def test_each_kernel_matches_its_cpu_twin(kind, shared, monkeypatch):
    """Several tiles to a block and a ragged last one, in shared memory and in global memory."""
    monkeypatch.setattr(grid, "MAX_BLOCKS", 3)
    monkeypatch.setattr(CudaDevice, "shared_bytes", CudaDevice.shared_bytes * shared)
    graph = awkward_graph(3 * THREADS + 5, 4 * THREADS + 3, 2, 1, graphs=3, hub=THREADS + 1)
    y = np.arange(3.0) if kind == "linear" else np.arange(graph.num_nodes) % 3
    model = GNN(kind, state_dim=3, output_hidden=(2,), dtype=DTYPE, schedule="table", **CASES[kind])
    model.gradient(graph, y)
    model = model.with_options(mu=0.8 * float(model.diagnose(graph).worst_nodes["column_norm"][5]))
    for (name, found), (_, expected) in zip(
        trace(model.with_options(backend="cuda"), graph, y), trace(model, graph, y), strict=True
    ):
        for key, array in expected.items():
            assert_close(found[key], array, CLOSE, f"{key} after {name}")


def converging(graph, **options):
    """A bound model on the GPU whose loops take a few steps, its loss, and the same on the CPU."""
    sizes = {"state_dim": 2, "hidden": (2,), "output_hidden": (), "dtype": DTYPE, "solver": "plain", "tol": 0.01}
    model, y = GNN(**sizes | options), np.linspace(-1, 1, graph.num_nodes)
    model.gradient(graph, y)
    return [problem_of(each, graph, y).bind_supervised() for each in (model.with_options(backend="cuda"), model)]


def loops_of(model, loss):
    model.restart()
    results = epoch.forward(model), epoch.backward(model, loss, penalty=False)
    return results, model.device.host(model.x.value), model.device.host(model.z.value)


@pytest.mark.parametrize(
    "options",
    [{"schedule": "factored"}, {"schedule": "factored", "tol": 1e-4}, {"kind": "linear", "schedule": "table"}],
    ids=str,
)
def test_queued_steps_end_on_the_step_that_converged(options):
    on_gpu, on_cpu = converging(awkward_graph(THREADS + 2, 20), **options)
    loops, x, z = loops_of(*on_gpu)
    assert all(each.status == "converged" for each in loops)
    model, loss = on_gpu
    with model.x.watched_by(lambda: None), model.z.watched_by(lambda: None):  # so the host looks at every step
        one_by_one = loops_of(model, loss)
    assert one_by_one[0] == loops and (one_by_one[1] == x).all() and (one_by_one[2] == z).all()
    expected_loops, expected_x, expected_z = loops_of(*on_cpu)
    assert [each.steps for each in loops] == [each.steps for each in expected_loops]
    assert_close(x, expected_x, CLOSE)
    assert_close(z, expected_z, CLOSE)


def test_a_queue_ends_on_a_value_that_is_not_finite_and_after_ctrl_c(monkeypatch):
    (model, _), _ = converging(awkward_graph(5, 12), schedule="factored", tol=0, max_iter=3)
    expected = epoch.forward(model)
    queue_step = model.x.queue_step

    def interrupted(number, *args):
        queue_step(number, *args)
        raise KeyboardInterrupt

    model.device.upload(model.x.value, np.full((5, 2), 1e9))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(model.x, "queue_step", interrupted)
        epoch.forward(model)
    model.restart()
    assert epoch.forward(model) == expected
    model.device.upload(model.x.value, np.full((5, 2), np.nan))
    assert epoch.forward(model).status == "non-finite"
    model.restart()
    assert epoch.forward(model) == expected


def test_hubs_are_summed_in_runs():
    others = np.arange(2 * RUN + 9) % 4 + 1
    edge_index = np.hstack([[[1, 0], [0, 2]], [others, np.full_like(others, 3)], [np.full_like(others, 2), others]])
    graph = Graph(edge_index, np.arange(5.0), np.sin(np.arange(edge_index.shape[1])))
    on_gpu, on_cpu = converging(graph, schedule="factored", tol=0, max_iter=2)
    assert len(on_gpu[0].bound.by_source.plan.listed_runs) and len(on_gpu[0].bound.by_target.plan.listed_runs)
    for found, expected in zip(loops_of(*on_gpu)[1:], loops_of(*on_cpu)[1:], strict=True):
        assert_close(found, expected, CLOSE)
    assert_close(on_gpu[0].parameters.collect().gradient, on_cpu[0].parameters.collect().gradient, CLOSE)


@pytest.mark.parametrize("path", REFERENCE, ids=lambda path: path.stem)
def test_a_whole_gradient_matches_the_reference(path):
    check_reference(path, DTYPE, backend="cuda")


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "factored"},
        {"schedule": "factored", "aggregation": "mean", "output_hidden": ()},
        {"schedule": "factored", "backward": "unrolled", "tol": 0, "max_iter": 4},
        {"schedule": "table", "hidden": (5, 2), "state_activation": "tanh", "output_activation": "sigmoid"},
        {"schedule": "table", "solver": "anderson", "readout": "mean"},
        {"kind": "linear", "solver": "gauss-seidel"},
        {"kind": "positional"},
    ],
    ids=str,
)
def test_outputs_and_gradient_match_the_plain_numpy_reference(options):
    """On several tiles, with nodes above μ, and with a hub that is summed in runs where it needs no slots."""
    hub = 0 if options.get("kind") == "positional" else 2 * RUN
    graph = awkward_graph(2 * THREADS + 5, 3 * THREADS + 3, 2, 1, graphs=2, hub=hub)
    arrays = {name: getattr(graph, name) for name in ("edge_index", "node_labels", "arc_labels", "graph_index")}
    y = np.random.default_rng(0).random((2 if "readout" in options else graph.num_nodes, 2))
    model = GNN(**{"state_dim": 3, "hidden": (5,), "tol": CLOSE / 100, "dtype": DTYPE} | options)
    model.gradient(graph, y)
    model = model.with_options(backend="cuda", mu=0.6 * model.diagnose(graph).jacobian_norm)
    plain = reference.Model(vars(model.options), model.get_weights())
    found = model.gradient(graph, y)
    assert found.t_r or model.options.kind == "linear"
    assert_close(found.outputs, reference.outputs(plain, **arrays), CLOSE)
    assert_same_weights(found.gradient, reference.gradient(plain, y=y, **arrays), CLOSE)


@pytest.mark.parametrize(("tile", "threads"), [(64, 64), (64, 256), (32, 128), (16, 64)])
@pytest.mark.parametrize(
    "options", [{"schedule": "factored", "aggregation": "mean"}, {"schedule": "table"}, {"kind": "linear"}], ids=str
)
def test_every_shape_of_block_gives_the_gradient(options, tile, threads, monkeypatch):
    """The small graphs of the other tests get the shortest tiles and the most threads."""
    tile_size = grid.tile_size
    monkeypatch.setattr(grid, "tile_size", lambda rows, *panels_and_room: min(tile, tile_size(10**9, *panels_and_room)))
    monkeypatch.setattr(grid, "threads_for", lambda *_: threads)
    graph, y = awkward_graph(THREADS + 9, 2 * THREADS + 3, 2, 1), np.linspace(-1, 1, THREADS + 9)
    model = GNN(state_dim=5, hidden=(9,), dtype=DTYPE, tol=0, max_iter=2, solver="plain", **options)
    model.gradient(graph, y)
    model = model.with_options(mu=0.6 * model.diagnose(graph).jacobian_norm)
    found, expected = model.with_options(backend="cuda").gradient(graph, y), model.gradient(graph, y)
    assert found.t_r == expected.t_r
    assert_same_weights(found.gradient, expected.gradient, CLOSE)


def test_loops_and_divisions_are_those_of_python():
    @cuda.jit
    def probe(cases, found):
        for k in short_range(len(cases)):
            found[k, 0], found[k, 1] = divide(cases[k, 0], cases[k, 1])
            for i in short_range(cases[k, 2], cases[k, 3], cases[k, 4]):
                found[k, 2] += i + 100

    divisions = [(0, 1), (7, 7), (2**31 - 1, 1), (2**31 - 1, 3), (2**31 - 2, 2**31 - 1), (65_535 * 32_767, 65_535)]
    loops = [(0, 5, 1), (5, 5, 1), (6, 2, 3), (9, -3, -4), (3, 9, ONCE), (9, 3, ONCE)]
    found = cuda.to_device(np.zeros((6, 3), np.int64))
    with pytest.warns(match="Grid size"):
        probe[1, 1](cuda.to_device(np.hstack([divisions, loops])), found)
    assert [tuple(row) for row in found.copy_to_host()[:, :2]] == [divmod(*pair) for pair in divisions]
    sums = [510, 0, 0, 315, 103, 0]
    assert found.copy_to_host()[:, 2].tolist() == sums == [sum(i + 100 for i in short_range(*loop)) for loop in loops]


def test_kept_launches_do_not_hold_on_to_memory():
    device = CudaDevice(DTYPE)
    array = weakref.ref(device.zeros((5,)))
    device.zeros((5,))
    gc.collect()  # loading a kernel leaves its arguments in a cycle
    assert array() is None


def test_a_timing_covers_its_launches_and_what_the_gpu_waits_for():
    device, seconds = CudaDevice(DTYPE), []
    array = device.zeros((5,))
    with device.timing(seconds.append):
        with device.timing(seconds.append):
            device.clear(array)
        with device.timing(seconds.append):
            device.host(array)
        device.clear(array)
    with device.timing(seconds.append):
        device.upload(array, device.host(array) + 1)
    one_launch, a_read, both, a_round_trip = seconds
    assert 0 == a_read < one_launch < both and a_round_trip > 0


def test_the_gradient_at_the_labels_matches_the_cpu():
    graph, y = awkward_graph(THREADS + 3, 2 * THREADS + 1, 2, 1), np.ones(THREADS + 3)
    for options in ({"schedule": "factored"}, {"schedule": "table"}, {"kind": "linear"}, {"kind": "positional"}):
        found = []
        for backend in ("cuda", "cpu"):
            model = GNN(backend=backend, dtype=DTYPE, tol=0, max_iter=3, solver="plain", **options)
            bound_model, loss = problem_of(model, graph, y).bind_supervised()
            bound_model.keep_deltas()
            epoch.forward(bound_model)
            epoch.backward(bound_model, loss)
            found.append(bound_model.label_gradient())
        for on_gpu, on_cpu in zip(*found, strict=True):
            assert_close(on_gpu, on_cpu, CLOSE, options)


@pytest.mark.parametrize("tol", [1e-9, 1e-30, 1e46])
def test_a_tol_beyond_the_precision_converges(tol):
    graph = awkward_graph(2 * THREADS, 6 * THREADS)
    result = GNN(backend="cuda", dtype=DTYPE, tol=tol, max_iter=100).gradient(graph, np.ones(graph.num_nodes))
    assert result.converged and (result.itf == 1) == (tol > 1)


@pytest.mark.parametrize("kind", CASES)
def test_vjp_matches_the_cpu(kind):
    graph = awkward_graph(THREADS + 3, 2 * THREADS + 1, 2, 1, graphs=2)
    model = GNN(kind, state_dim=2, output_hidden=(2,), outputs=2, dtype=DTYPE, tol=0, max_iter=2, **CASES[kind])
    outputs, pullback = model.vjp(graph)
    found, on_device = model.with_options(backend="cuda").vjp(graph)
    assert_close(found, outputs, CLOSE)
    assert_same_weights(on_device(outputs, penalty=True), pullback(outputs, penalty=True), CLOSE)


@pytest.mark.parametrize(
    ("kind", "solver"), [("nonlinear", "anderson"), ("linear", "gauss-seidel"), ("positional", "gauss-seidel")]
)
def test_solvers_match_the_cpu(kind, solver):
    graph, y = awkward_graph(12, 20), np.ones(12)
    model = GNN(kind, state_dim=2, hidden=(2,), dtype=DTYPE, tol=0, max_iter=3, solver=solver, schedule="table")
    found, expected = model.with_options(backend="cuda").gradient(graph, y), model.gradient(graph, y)
    assert_same_weights(found.gradient, expected.gradient, CLOSE)


@pytest.mark.parametrize("options", [{"backward": "unrolled"}, {"backward_steps": 1}], ids=str)
def test_other_gradients_match_the_cpu(options):
    graph = awkward_graph(6, 12)
    model = GNN(state_dim=2, hidden=(2,), output_hidden=(), outputs=1, dtype=DTYPE, tol=0, max_iter=2, **options)
    outputs, pullback = model.vjp(graph)
    assert_same_weights(model.with_options(backend="cuda").vjp(graph)[1](outputs), pullback(outputs), CLOSE)


def test_training_keeps_arrays_on_the_device(monkeypatch):
    graph, y, sizes = awkward_graph(50, 30), np.linspace(0, 1, 50), []
    host, upload = CudaDevice.host, CudaDevice.upload
    monkeypatch.setattr(CudaDevice, "host", lambda self, array: sizes.append(array.size) or host(self, array))
    monkeypatch.setattr(CudaDevice, "release", CudaDevice.host)
    monkeypatch.setattr(
        CudaDevice, "upload", lambda self, array, values: sizes.append(array.size) or upload(self, array, values)
    )
    options = {"state_dim": 2, "hidden": (2,), "output_hidden": (), "tol": 0, "max_iter": 2, "dtype": DTYPE}
    large = []
    for epochs in (1, 3):
        sizes.clear()
        model, twin = GNN(backend="cuda", **options), GNN(**options)
        for each in (model, twin):
            each.fit(graph, y, validation=[0, 1], epochs=epochs)
        large.append(sum(size >= graph.num_arcs for size in sizes))  # the gradient has 25 + 4 entries
    assert large[0] == large[1]
    assert_same_weights(model.get_weights(), twin.get_weights(), CLOSE)
    assert_close(model.predict(graph), twin.predict(graph), CLOSE)


def test_a_job_too_large_for_the_device(monkeypatch):
    monkeypatch.setattr(CudaDevice, "free_bytes", lambda self: 1000)
    with pytest.raises(MemoryLimitError, match="of GPU memory.*state_dim=4 would need"):
        GNN(backend="cuda").fit(awkward_graph(500, 6000), np.ones(500))


def test_newer_options_match_the_cpu():
    graph, options = awkward_graph(8, 12, graphs=2), {"state_dim": 2, "hidden": (2,), "output_hidden": (), "tol": 0}
    options |= {"max_iter": 1, "dtype": DTYPE, "dropout": 0.3}
    values = np.ma.masked_greater(np.random.default_rng(0).random((8, 2)), 0.7)
    for more, run in (
        ({"output_activation": "sigmoid"}, {"y": values}),
        ({}, {"y": np.arange(8) % 3, "class_weight": "balanced", "batch_size": 1}),
        ({"output_activation": "tanh"}, {"loss": lambda outputs: (outputs.sum(), np.ones_like(outputs))}),
    ):
        model, twin = GNN(backend="cuda", **options, **more), GNN(**options, **more)
        for each in (model, twin):
            each.fit(graph, epochs=1, optimizer="sgd", **run)
        assert_same_weights(model.get_weights(), twin.get_weights(), CLOSE)
