"""The seconds of an epoch of the linear and the nonlinear model, over a grid of s and hi."""

from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.experiments.workloads import epoch_seconds, fixed_model
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = True


def measure(s: int, hi: int, nodes: int, repeat: int) -> Rows:
    """One row, with the seconds of each variant in a column of its name."""
    arcs = 4 * nodes
    task = generators.regression(nodes, arcs)
    row: dict[str, float] = {"s": s, "hi": hi, "nodes": nodes, "arcs": arcs, "seed": 0, "repeat": repeat}
    for variant in ("linear", "nonlinear", "factored"):
        row[variant] = epoch_seconds(fixed_model(variant, s, hi), task, epochs=3)
    return [row]


def steps(run: Run) -> list[Step]:
    nodes = run.pick(100, 2_000, 5_000)
    state_sizes = run.pick([2, 4], [2, 4, 8, 16, 32], [1, 2, 4, 8, 16, 32])
    hidden_sizes = [*state_sizes, 2 * state_sizes[-1]]
    repeats = range(run.pick(1, 3, 5))
    return [Step(measure, (s, hi, nodes, repeat)) for repeat in repeats for s in state_sizes for hi in hidden_sizes]


if __name__ == "__main__":
    main("crossover")
