"""Each instruction's share of real training epochs as s grows, in the paper's Fig. 5 setting and a larger copy."""

from experiments import generators
from experiments.runner import Rows, Run, Step, main
from gnn_numba import GNN
from instrumentation import profile

TIMED = True


def measure(graphs: int, sizes: tuple[int, ...], epochs: int) -> Rows:
    task, rows = generators.figure_5(graphs), []
    for s in sizes:
        model = GNN(state_dim=s, hidden=(5,), output_hidden=(5,), penalty_weight=1000.0, schedule="table")
        means = (
            profile(model, *task, epochs).groupby("instruction", sort=False)[["executions", "flops", "seconds"]].mean()
        )
        rows += [
            {"graphs": graphs, "s": s, "epochs": epochs, "seed": 0} | row
            for row in means.reset_index().to_dict("records")
        ]
    return rows


def steps(run: Run) -> list[Step]:
    sizes = run.pick((2, 20), (2, 5, 10, 20), (2, 3, 5, 7, 10, 14, 20, 28))
    return [
        Step(measure, (10, sizes, run.pick(3, 200, 1000))),
        Step(measure, (run.pick(12, 200, 500), sizes, run.pick(3, 60, 200))),
    ]


if __name__ == "__main__":
    main("shares")
