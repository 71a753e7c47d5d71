"""it_f and it_b of trained models against the tolerance, μ and the graph's size, from cold and warm starts."""

import numpy as np

from gnn_numba import GNN
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.experiments.workloads import cold_loops
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = False
BASE = {"tol": 1e-3, "mu": 0.9, "graphs": 10}
"""The point from which each sweep changes one value."""


def _straightness(changes: list[float]) -> float:
    """R² of log max|Δ| against the step: 1 where convergence is exactly exponential."""
    logs = np.log([change for change in changes if change > 0])
    return float(np.corrcoef(np.arange(len(logs)), logs)[0, 1] ** 2) if len(logs) > 2 else np.nan


def measure(kind: str, sweep: str, point: dict[str, float], seed: int, epochs: int) -> Rows:
    """Train a model, and then run both of its loops from zero, under the paper's stopping rule."""
    task = generators.figure_5(int(point["graphs"]), seed)
    model = GNN(
        kind,
        state_dim=2,
        hidden=(5,),
        output_hidden=(5,),
        mu=point["mu"],
        tol=point["tol"],
        max_iter=200,
        penalty_weight=1000.0,
        seed=seed,
        schedule="table",
    )
    history = model.fit(*task, epochs=epochs, progress=False)
    cold_forward, cold_backward = cold_loops(model, task)
    diagnosis = model.diagnose(task.graph)
    forward, backward = cold_loops(model.with_options(tol=1e-5), task)
    row = {
        "model": kind,
        "sweep": sweep,
        **point,
        "nodes": task.graph.num_nodes,
        "seed": seed,
        "epochs": epochs,
        "itf_cold": cold_forward.steps,
        "itb": cold_backward.steps,
        "itf_warm": history["itf"][1:].mean(),
        "itb_training": history["itb"].mean(),
        "converged": history["converged"].mean(),
        "jacobian_norm": diagnosis.jacobian_norm,
        "spectral_radius": diagnosis.spectral_radius,
        "observed_rate": diagnosis.observed_rate,
        "forward_r2": _straightness(forward.changes),
        "backward_r2": _straightness(backward.changes),
    }
    return [row]


def steps(run: Run) -> list[Step]:
    sweeps: dict[str, list[float]] = {
        "tol": run.pick([1e-2, 1e-3], [1e-1, 1e-2, 1e-3, 1e-4, 1e-5], [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]),
        "mu": run.pick([0.5, 0.9], [0.3, 0.6, 0.9], [0.1, 0.3, 0.5, 0.7, 0.9, 0.97]),
        "graphs": run.pick([3, 10], [3, 10, 30], [3, 10, 30, 100, 300, 1000]),
    }
    return [
        Step(measure, (kind, sweep, BASE | {sweep: value}, seed, run.pick(10, 150, 500)))
        for sweep, values in sweeps.items()
        for value in values
        for kind in ("nonlinear", "linear")
        for seed in range(run.pick(1, 3, 5))
    ]


if __name__ == "__main__":
    main("convergence")
