"""What each solver does to it_f, it_b and the flops, on the paper's subgraph task and on one connected graph."""

from gnn_numba import GNN
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.experiments.workloads import cold_loops
from gnn_numba.instrumentation import profile
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.options import SOLVERS

TIMED = False


def measure(data: str, size: int, seed: int, epochs: int) -> Rows:
    """For each solver, the means over a training of its own, and a cold start on weights that all share."""
    task = generators.figure_5(size // 20, seed) if data == "set of graphs" else generators.web_ranking(size, seed)
    trained = GNN(schedule="factored", solver="plain", seed=seed)
    trained.fit(*task, epochs=epochs, progress=False)
    rows = []
    for solver in SOLVERS:
        model = GNN(schedule="factored", solver=solver, seed=seed)
        history = model.fit(*task, epochs=epochs, costs=True, progress=False)
        cold = trained.with_options(solver=solver)
        forward, backward = cold_loops(cold, task)
        row = {
            "data": data,
            "solver": solver,
            "nodes": size,
            "seed": seed,
            "epochs": epochs,
            "itf_cold": forward.steps,
            "itb_cold": backward.steps,
            "flops_cold": profile(cold, *task, 1)["flops"].sum(),
            **history[["itf", "itb", "flops", "converged"]].mean(),
            "loss": history["loss"].min(),
        }
        rows.append(row)
    return rows


def steps(run: Run) -> list[Step]:
    return [
        Step(measure, (data, run.pick(60, 1000, 4000), seed, run.pick(3, 100, 300)))
        for data in ("set of graphs", "one graph")
        for seed in range(run.pick(1, 1, 3))
    ]


if __name__ == "__main__":
    main("solvers")
