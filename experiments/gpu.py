"""What `gnn-numba gpu-report` measures: whether a GPU gives the CPU's results, and how long its epochs take."""

import contextlib
import math
import warnings
from importlib import metadata
from typing import Any

import numpy as np

from gnn_numba import GNN
from gnn_numba.instrumentation.pages.folders import Rows

from . import generators
from .ours import peers
from .workloads import STILL, with_offenders

CASES: dict[str, dict[str, Any]] = {
    "factored": {"schedule": "factored"},
    "table": {"schedule": "table", "hidden": (5, 3), "aggregation": "mean", "state_activation": "tanh"},
    "linear": {"kind": "linear"},
    "positional": {"kind": "positional"},
    "gauss-seidel": {"solver": "gauss-seidel"},
    "anderson": {"solver": "anderson"},
    "dropout and a sigmoid": {"dropout": 0.2, "output_activation": "sigmoid"},
}
_TOLERANCE = {"float32": 2e-3, "float64": 1e-8}
_TINY_MODEL = {"state_dim": 2, "hidden": (2,), "output_hidden": (), "max_iter": 1}


def versions() -> dict[str, str]:
    """The versions of those GPU libraries that are installed."""
    found = {}
    for name in ("numba-cuda", "cuda-bindings", "jax", "torch"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _gradient_and_losses(model: GNN, task: generators.Labelled, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    gradient = np.concatenate([array.ravel() for array in model.gradient(*task).gradient.values()])
    history = model.fit(*task, epochs=epochs, optimizer="sgd", progress=False)
    return gradient, history["loss"].to_numpy()


def _error(options: dict[str, Any], nodes: int, epochs: int) -> float:
    """The largest relative difference between GPU and CPU in a gradient, and in the losses of a short training."""
    degrees = "random" if options.get("kind") == "positional" else "power-law"
    task = generators.regression(nodes, 4 * nodes, 2, degrees)
    model = with_offenders(GNN(**options), task, 0.3)
    on_gpu = _gradient_and_losses(model.with_options(backend="cuda"), task, epochs)
    on_cpu = _gradient_and_losses(model, task, epochs)
    errors = [np.abs(gpu - cpu).max() / np.abs(cpu).max() for gpu, cpu in zip(on_gpu, on_cpu, strict=True)]
    return float(np.max(errors))  # which, unlike max, passes a NaN on


def _check(name: str, dtype: str, small: bool) -> dict[str, object]:
    options = CASES[name] | {"dtype": dtype, "tol": 0}
    try:
        with warnings.catch_warnings(action="ignore"):
            if small:
                error = _error(_TINY_MODEL | options, nodes=8, epochs=1)
            else:
                error = _error({"max_iter": 4} | options, nodes=5000, epochs=3)
        result = "agrees" if error <= _TOLERANCE[dtype] else "differs"
    except Exception as failure:  # the report is for finding out what fails
        error = math.nan
        result = f"{type(failure).__name__}: {str(failure)[:300]}"
    return {"case": f"{name}, {dtype}", "error": error, "result": result}


def agreement(small: bool = False) -> Rows:
    """For each case and precision, whether the GPU gives the CPU's results. `small` is for the simulator."""
    names = ["factored", "table"] if small else list(CASES)
    dtypes = ["float64"] if small else list(_TOLERANCE)
    return [_check(name, dtype, small) for name in names for dtype in dtypes]


def epochs() -> Rows:
    """For each shape, the median milliseconds of an epoch on the GPU and on the CPU."""
    rows = []
    for shape, (nodes, arcs, s, hi, labels, degrees) in peers.SHAPES.items():
        task = generators.regression(nodes, arcs, labels, degrees)
        model = GNN(state_dim=s, hidden=(hi,), output_hidden=(hi,), tol=0, max_iter=peers.STEPS)
        model = with_offenders(model, task, 0.01)
        row = {"shape": shape, "N": nodes, "E": arcs}
        for backend, schedule in (("cuda", "factored"), ("cuda", "table"), ("cpu", "factored")):
            variant = model.with_options(backend=backend, schedule=schedule)
            history = variant.fit(*task, epochs=6, progress=False, **STILL)
            row[f"{backend}, {schedule}"] = 1000 * history["seconds"][1:].median()
        rows.append(row)
    return rows
