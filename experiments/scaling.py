"""Sweep N, E, s and hi one at a time, and profile every instruction of every model."""

import os

from experiments import generators
from experiments.runner import Rows, Run, Step, main
from experiments.workloads import VARIANTS, fixed_model, typical_epoch, with_offenders
from instrumentation.profiling import problem_of

TIMED = True
SLOTS, STEPS, OFFENDING = 16, 3, 0.1
SWEEPS = ("N", "E", "s", "hi")


def _powers(first: int, last: int) -> list[int]:
    return [2**k for k in range(first, last + 1)]


def _points(run: Run) -> dict[str, list[dict[str, int]]]:
    """The in-degree never exceeds SLOTS, so the positional model keeps one M throughout."""
    top, small = run.pick(8, 20, 20), {"N": run.pick(8, 256, 1024), "E": run.pick(24, 1024, 4096), "s": 4, "hi": 8}
    return {
        "N": [small | {"N": N, "E": 2 ** (top - 4)} for N in _powers(top - 8, top - run.pick(5, 3, 1))],
        "E": [small | {"N": 2 ** (top - 4), "E": E} for E in _powers(top - run.pick(2, 4, 4), top)],
        "s": [small | {"s": s} for s in _powers(1, run.pick(3, 7, 7))],
        "hi": [small | {"hi": hi} for hi in _powers(2, run.pick(4, 9, 10))],
    }


def measure(backend: str, variant: str, sweep: str, point: dict[str, int], repeat: int) -> Rows:
    task = generators.regression(point["N"], point["E"])
    model = fixed_model(variant, point["s"], point["hi"], STEPS, backend=backend, max_neighbours=SLOTS)
    model = with_offenders(model, task, OFFENDING)
    table = typical_epoch(model, task, 2 if point["E"] > 10_000 or point["s"] > 16 else 5)
    weights = problem_of(model, *task).architecture.weight_count("transition")
    known = {"model": variant, "sweep": sweep, "size": point[sweep], **point, "C": weights, "seed": 0, "repeat": repeat}
    return [known | row for row in table.drop(columns=["schedule", "predicted_activations"]).to_dict("records")]


def steps(run: Run) -> list[Step]:
    simulated = run.backend == "cuda" and os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"
    return [
        Step(measure, (run.backend, variant, sweep, point, repeat))
        for repeat in range(run.pick(1, 1, 3))
        for sweep, points in _points(Run("smoke") if simulated else run).items()
        for point in points
        for variant in VARIANTS
        if variant != "factored" or run.backend == "cpu"
    ]


if __name__ == "__main__":
    main("scaling")
