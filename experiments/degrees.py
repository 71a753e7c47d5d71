"""The positional against the nonlinear model, on graphs whose in-degrees vary more and more."""

from experiments import generators
from experiments.runner import Rows, Run, Step, main
from experiments.workloads import fixed_model, typical_epoch

TIMED = True
DEGREES = ("regular", "random", "power-law")


def measure(degrees: str, nodes: int, seed: int) -> Rows:
    task, rows = generators.regression(nodes, 8 * nodes, 2, degrees, seed), []
    for variant in ("positional", "nonlinear"):
        totals = typical_epoch(fixed_model(variant, 5, 10, seed=seed), task, 3)[["flops", "seconds"]].sum()
        known = {"degrees": degrees, "model": variant, "nodes": nodes, "arcs": 8 * nodes, "seed": seed}
        rows.append(
            known
            | {"max_in_degree": task.graph.in_degree.max(), "flops": int(totals["flops"]), "seconds": totals["seconds"]}
        )
    return rows


def steps(run: Run) -> list[Step]:
    return [
        Step(measure, (degrees, run.pick(100, 3_000, 10_000), seed))
        for seed in range(run.pick(1, 1, 3))
        for degrees in DEGREES
    ]


if __name__ == "__main__":
    main("degrees")
