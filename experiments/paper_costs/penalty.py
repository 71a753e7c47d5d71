"""t_R, ‖A‖₁ and the iteration counts of each epoch in the paper's Fig. 5 setting, with and without the penalty."""

from gnn_numba import GNN
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.training.loaders import FullBatch
from gnn_numba.training.trainer import Settings, Trainer

TIMED = False
TOOLBOX_WEIGHT = 1000.0
"""The β of the authors' toolbox."""


def measure(beta: float, seed: int, epochs: int) -> Rows:
    """A row for each epoch. The trainer is stepped from here, as a history does not hold ‖A‖₁."""
    model = GNN(state_dim=2, hidden=(5,), output_hidden=(5,), mu=0.9, penalty_weight=beta, schedule="table", seed=seed)
    problem = problem_of(model, *generators.figure_5(seed=seed))
    bound_model = problem.bind()
    trainer = Trainer(Settings(epochs), FullBatch(problem, bound_model))
    rows = []
    while not trainer.done:
        record = trainer.step()
        counts = {name: int(record[name]) for name in ("epoch", "t_r", "itf", "itb", "converged")}
        norm = float(bound_model.bound.buffers.norms.max())
        rows.append({"beta": beta, "seed": seed, **counts, "jacobian_norm": round(norm, 3)})
    return rows


def steps(run: Run) -> list[Step]:
    return [
        Step(measure, (beta, seed, run.pick(20, 1000, 1000)))
        for beta in (0.0, 1.0, TOOLBOX_WEIGHT)
        for seed in range(run.pick(1, 3, 8))
    ]


if __name__ == "__main__":
    main("penalty")
