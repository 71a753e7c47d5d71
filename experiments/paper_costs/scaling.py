"""Sweep N, E, both together, s and hi, and profile every instruction of every model."""

import os

from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.experiments.workloads import VARIANTS, fixed_model
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.instrumentation.sweeps import points
from gnn_numba.instrumentation.sweeps.points import GraphShape, Method, Point
from gnn_numba.model import snapshot_of

TIMED = True
SLOTS = 16
"""M of the positional model. No in-degree exceeds it, so it stays the same throughout."""
STEPS = 3
"""The steps of each loop."""
OFFENDING = 0.1
"""The share of the nodes that exceed μ."""
SWEEPS = {"N": "nodes", "E": "arcs", "NE": "nodes", "s": "state_dim", "hi": "hidden"}
"""The name that each sweep varies. NE holds the degree fixed, so that the arcs grow with the nodes."""


def _powers_of_two(first: int, last: int) -> list[int]:
    return [2**k for k in range(first, last + 1)]


def _sizes(run: Run) -> dict[str, tuple[GraphShape, list[int]]]:
    """For each sweep, the sizes of the graph that stay fixed, and the values that it tries."""
    top = run.pick(8, 20, 20)  # the largest graph has 2**top arcs
    small = GraphShape("regular", nodes=run.pick(8, 256, 1024), degree=4)
    return {
        "N": (GraphShape("regular", arcs=2 ** (top - 4)), _powers_of_two(top - 8, top - run.pick(5, 3, 1))),
        "E": (GraphShape("regular", nodes=2 ** (top - 4)), _powers_of_two(top - run.pick(2, 4, 4), top)),
        "NE": (small, _powers_of_two(run.pick(3, 10, 12), run.pick(5, 13, 16))),
        "s": (small, _powers_of_two(1, run.pick(3, 7, 7))),
        "hi": (small, _powers_of_two(2, run.pick(4, 9, 10))),
    }


def measure(variant: str, sweep: str, point: Point) -> Rows:
    """A row for each instruction."""
    options = point.model.options
    varied = SWEEPS[sweep]
    setting = {
        "model": variant,
        "sweep": sweep,
        "size": point.values[varied],
        "s": options.state_dim,
        "hi": options.hidden[0],
        "seed": point.repeat,
    }
    left_out = (varied, "output_hidden", "epoch", "schedule", "predicted_activations")
    return [setting | {key: row[key] for key in row if key not in left_out} for row in points.measure(point)]


def _repeats_at(run: Run, variant: str, sweep: str, shape: GraphShape, size: int) -> list[Point]:
    hi = size if sweep == "hi" else 8  # set here, so that it is that of the output network too
    model = fixed_model(variant, s=4, hi=hi, steps=STEPS, backend=run.backend, max_neighbours=SLOTS)
    repeats = run.pick(1, 1, 3)
    return points.plan({SWEEPS[sweep]: [size]}, snapshot_of(model), shape, Method(offending=OFFENDING), repeats)


def steps(run: Run) -> list[Step]:
    simulated = run.backend == "cuda" and os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"
    variants = [name for name in VARIANTS if name != "factored" or run.backend == "cpu"]
    planned = []
    for sweep, (shape, sizes) in _sizes(Run("smoke") if simulated else run).items():
        for variant in variants:
            for size in sizes:
                planned += [(variant, sweep, point) for point in _repeats_at(run, variant, sweep, shape, size)]
    planned.sort(key=lambda args: args[2].repeat)  # so that a point's repeats are far apart in time
    return [Step(measure, args) for args in planned]


if __name__ == "__main__":
    main("scaling")
