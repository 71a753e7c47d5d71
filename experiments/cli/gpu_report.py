"""`gnn-numba gpu-report`: whether a GPU gives the CPU's results, and how long its epochs take."""

import contextlib
import math
import sys
import warnings
from argparse import Namespace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba import GNN
from gnn_numba.engine.parameters import open_device
from gnn_numba.instrumentation.pages.folders import Rows, check_report_folder, write_csv
from gnn_numba.instrumentation.pages.page import Page, csv_link, literal
from gnn_numba.options import Options

from .. import generators
from ..ours import peers
from ..report import costs
from ..runner import Run, Runner, machine
from ..workloads import STILL, with_offenders
from .common import note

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


def _versions() -> dict[str, str]:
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


def _agreement(small: bool = False) -> Rows:
    """For each case and precision, whether the GPU gives the CPU's results. `small` is for the simulator."""
    names = ["factored", "table"] if small else list(CASES)
    dtypes = ["float64"] if small else list(_TOLERANCE)
    return [_check(name, dtype, small) for name in names for dtype in dtypes]


def _epochs() -> Rows:
    """For each shape, the median milliseconds of an epoch on the GPU and on the CPU."""
    rows = []
    for shape in peers.SHAPES:
        model, task = peers.workload("nonlinear", shape, "cpu")
        row = {"shape": shape, "N": task.graph.num_nodes, "E": task.graph.num_arcs}
        for backend, schedule in (("cuda", "factored"), ("cuda", "table"), ("cpu", "factored")):
            variant = model.with_options(backend=backend, schedule=schedule)
            history = variant.fit(*task, epochs=6, progress=False, **STILL)
            row[f"{backend}, {schedule}"] = 1000 * history["seconds"][1:].median()
        rows.append(row)
    return rows


def _add_speed(page: Page, out: Path) -> None:
    """Time the epochs, and then the peers. The page is written in between, in case the peers crash."""
    epochs = pd.DataFrame(_epochs())
    write_csv(out / "epochs.csv", epochs)
    page.add(f"Milliseconds of an epoch with {peers.STEPS} steps in each loop, as medians. Data: {csv_link('epochs')}.")
    page.table("epochs", epochs.round(2))
    page.add("## Speed against JAX and PyTorch")
    page.write(out)
    if not peers.installed():
        page.add("Not measured: it needs the extra peers-cuda12 or peers-cuda13.")
        return
    runner = Runner(Run("reduced", "cuda"), out)
    runner.experiment("peers")
    runner.finish(["peers"])
    costs.add_peers(page, pd.read_csv(out / "peers.csv"))


def run(args: Namespace) -> None:
    check_report_folder(args.out, "agreement", "result", "epochs", "peers", "environment")
    open_device(Options(backend="cuda"))
    from gnn_numba.kernels.cuda.device import description
    from gnn_numba.kernels.cuda.grid import SIMULATED

    checks = pd.DataFrame(_agreement(small=SIMULATED))
    write_csv(args.out / "agreement.csv", checks)
    failed = checks.loc[checks["result"] != "agrees", "case"].tolist()
    agreeing = f"{len(checks) - len(failed)} of {len(checks)} cases agree"

    page = Page("gnn-numba on a GPU")
    facts = {"device": description()} | machine() | _versions()
    page.add(literal("; ".join(f"{name} {value}" for name, value in facts.items())))
    page.add("## Agreement with the CPU")
    page.add(f"{agreeing}. Data: {csv_link('agreement')}.")
    page.table("agreement", checks.assign(error=checks["error"].map("{:.1e}".format)))
    page.add("## Speed")
    page.write(args.out)  # so that a crash in the benchmarks leaves this much
    if SIMULATED:
        page.add("Not measured, as the simulator says nothing about a GPU.")
    elif failed:
        page.add("Not measured, as some results are wrong.")
    else:
        _add_speed(page, args.out)
    page.write(args.out)

    print(f"{agreeing} with the CPU")
    for case in failed:
        print(f"  fails: {case}")
    note(args, f"wrote {args.out / 'report.html'}, which holds no data of yours and can be sent as it is")
    if failed:
        sys.exit(1)
