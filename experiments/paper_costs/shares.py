"""Each instruction's share of real training epochs as s grows, in the paper's Fig. 5 setting and a larger copy."""

from gnn_numba import GNN
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation import profile
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = True


def measure(graphs: int, sizes: tuple[int, ...], epochs: int, seed: int) -> Rows:
    """For each state size, a row for each instruction with its means over the epochs."""
    task = generators.figure_5(graphs, seed)
    rows = []
    for s in sizes:
        model = GNN(state_dim=s, hidden=(5,), output_hidden=(5,), penalty_weight=1000.0, schedule="table", seed=seed)
        table = profile(model, *task, epochs)
        means = table.groupby("instruction", sort=False)[["executions", "flops", "seconds"]].mean()
        setting = {"graphs": graphs, "s": s, "epochs": epochs, "seed": seed}
        rows += [setting | row for row in means.reset_index().to_dict("records")]
    return rows


def steps(run: Run) -> list[Step]:
    sizes = run.pick((2, 20), (2, 5, 10, 20), (2, 3, 5, 10, 20, 28))
    as_in_the_paper = Step(measure, (10, sizes, run.pick(3, 100, 1000), 0))
    graphs = run.pick(12, 100, 500)
    epochs = run.pick(3, 40, 100)
    larger = [Step(measure, (graphs, sizes, epochs, seed)) for seed in range(run.pick(1, 3, 5))]
    return [as_in_the_paper, *larger]


if __name__ == "__main__":
    main("shares")
