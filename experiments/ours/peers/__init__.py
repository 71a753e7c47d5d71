"""A whole epoch beside each form of JAX and PyTorch on the same work. It needs the peers extra."""

import importlib
import importlib.util
import os
import time
from collections.abc import Callable, Mapping

import numpy as np

from gnn_numba import GNN, Graph
from gnn_numba.engine.schedules import candidates
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step
from gnn_numba.experiments.workloads import STILL, with_offenders
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = True
STEPS = 10
# nodes, arcs, s, hi, label size, in-degrees
SHAPES = {
    "small": (3_000, 9_000, 5, 5, 2, "random"),
    "large": (100_000, 800_000, 8, 16, 4, "random"),
    "wide": (20_000, 160_000, 32, 64, 16, "random"),
    "odd": (50_021, 350_003, 7, 13, 3, "power-law"),
}
Peer = Callable[[], Mapping[str, np.ndarray]]
"""Runs one epoch in another library, and returns the gradient."""


def installed() -> bool:
    """Whether both JAX and PyTorch can be imported."""
    return all(importlib.util.find_spec(name) for name in ("jax", "torch"))


def _arrays(graph: Graph, y: np.ndarray, s: int, positional: bool) -> dict[str, np.ndarray]:
    """The task as the peers take it. slots[n] lists the sources of the arcs into n, and N marks an empty slot."""
    source, target = graph.edge_index  # sorted by target
    slot_count = graph.in_degree.max() if positional else 0
    slots = np.full((graph.num_nodes, slot_count), graph.num_nodes, np.int32)
    if positional:
        slot_of_arc = np.arange(len(target)) - np.searchsorted(target, target)
        slots[target, slot_of_arc] = source
    indices = {"source": source, "target": target, "slots": slots}
    floats = {
        "labels": graph.node_labels,
        "y": y[:, None],
        "x": np.zeros((graph.num_nodes, s)),
        "in_degree": graph.in_degree,
        "out_degree": graph.out_degree,
    }
    return indices | {name: array.astype(np.float32) for name, array in floats.items()}


def _peers_of(model: GNN, task: generators.Labelled) -> dict[str, Peer]:
    """Every form of the model in JAX and PyTorch, with the model's weights."""
    options = model.options
    data = _arrays(*task, options.state_dim, options.kind == "positional")
    peers: dict[str, Peer] = {}
    for library in ("jax", "torch"):
        module = importlib.import_module(f".in_{library}", __package__)
        forms = module.prepare(options.kind, STEPS, model.get_weights(), data, options.mu, options.backend)
        peers |= {f"{library} {form}": peer for form, peer in forms.items()}
    return peers


def _check_gradients(peers: dict[str, Peer], expected: Mapping[str, np.ndarray], case: str) -> None:
    """Times can be compared only where the work is the same."""
    for name, peer in peers.items():
        for weight, found in peer().items():
            error = np.abs(np.asarray(found) - expected[weight]).max()
            if not error <= 5e-3 * np.abs(expected[weight]).max():  # so that NaN fails too
                raise RuntimeError(f"{name} and gnn_numba disagree on the gradient of {weight} ({case})")


def _mean_seconds(
    models: dict[str, GNN], peers: dict[str, Peer], task: generators.Labelled, epochs: int
) -> dict[str, float]:
    """Time each implementation in turn, so that all meet the same noise."""
    seconds = {}
    for name, model in models.items():
        history = model.fit(*task, epochs=epochs + 1, progress=False, **STILL)
        seconds[name] = history["seconds"][1:].mean()
    for name, peer in peers.items():
        start = time.perf_counter()
        for _ in range(epochs):
            peer()
        seconds[name] = (time.perf_counter() - start) / epochs
    return seconds


def workload(kind: str, shape: str, backend: str) -> tuple[GNN, generators.Labelled]:
    """A model and its task in one of the `SHAPES`, with `STEPS` steps in each loop and 1% of the nodes above μ."""
    nodes, arcs, s, hi, labels, degrees = SHAPES[shape]
    task = generators.regression(nodes, arcs, labels, degrees)
    model = GNN(kind, state_dim=s, hidden=(hi,), output_hidden=(hi,), tol=0, max_iter=STEPS, backend=backend)
    return with_offenders(model, task, 0.01), task


def measure(kind: str, shape: str, backend: str, repeats: int) -> Rows:
    """A row for each implementation and repeat. It leaves the libraries' thread pools in its process."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of a GPU's memory
    nodes, arcs, s, hi, *_ = SHAPES[shape]
    model, task = workload(kind, shape, backend)
    expected = model.gradient(*task).gradient
    peers = _peers_of(model, task)
    _check_gradients(peers, expected, f"{kind}, {shape}")

    models = {"gnn_numba": model}
    if len(candidates(model.options)) > 1:
        models["gnn_numba table"] = model.with_options(schedule="table")
    epochs = 30 if arcs < 10**5 or backend == "cuda" else 1
    setting = {"model": kind, "shape": shape, "N": nodes, "E": arcs, "s": s, "hi": hi, "backend": backend, "seed": 0}
    rows = []
    for repeat in range(repeats):
        for name, seconds in _mean_seconds(models, peers, task, epochs).items():
            rows.append(setting | {"repeat": repeat, "implementation": name, "seconds": seconds})
    return rows


def steps(run: Run) -> list[Step]:
    if not installed():
        return []
    if run.backend == "cuda":
        cases = [(kind, "large") for kind in ("linear", "positional")] + [("nonlinear", shape) for shape in SHAPES]
    else:
        shapes = run.pick(["small"], ["small", "large"], ["small", "large", "wide"])
        cases = [(kind, shape) for kind in ("nonlinear", "linear", "positional") for shape in shapes]
        if run.mode == "full":
            cases.append(("nonlinear", "odd"))
    repeats = {kind: run.pick(1, 3, 5 if kind == "nonlinear" else 3) for kind, _ in cases}
    return [Step(measure, (kind, shape, run.backend, repeats[kind]), apart=True) for kind, shape in cases]
