"""The positional against the nonlinear model, on graphs whose in-degrees vary more and more."""

import pandas as pd

from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.experiments.workloads import fixed_model
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.instrumentation.sweeps import points
from gnn_numba.instrumentation.sweeps.points import GraphShape, Method, Point
from gnn_numba.model import snapshot_of

TIMED = True
VARY = {"family": ("regular", "random", "power-law"), "kind": ("positional", "nonlinear")}


def measure(point: Point) -> Rows:
    """The flops and the seconds of a whole epoch."""
    table = pd.DataFrame(points.measure(point))
    row = {
        "degrees": point.values["family"],
        "model": point.values["kind"],
        "seed": point.repeat,
        "nodes": table["N"][0],
        "arcs": table["E"][0],
        "slots": table["M"][0],
        "flops": table["flops"].sum(),
        "seconds": table["seconds"].sum(),
    }
    return [row]


def steps(run: Run) -> list[Step]:
    model = snapshot_of(fixed_model("nonlinear", s=5, hi=10))
    shape = GraphShape(nodes=run.pick(100, 3_000, 10_000), degree=8)
    repeats = run.pick(1, 3, 7)
    return [Step(measure, (point,)) for point in points.plan(VARY, model, shape, Method(), repeats)]


if __name__ == "__main__":
    main("degrees")
