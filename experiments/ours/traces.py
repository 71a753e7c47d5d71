"""What trained models' loops do: their error against the step, and the influence of a label against its distance."""

from pathlib import Path

from gnn_numba.experiments.ours import tasks
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation import influence, trace
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.training import recipes

TIMED = False
_SAMPLES = 20


def measure(name: str, long_range: bool, graphs: int, epochs: int | None, data: Path | None) -> Rows:
    """The points of three curves: "forward", "backward" and "influence"."""
    task = tasks.named(name, graphs, data)
    choices = recipes.long_range()[0] if long_range else recipes.suited(task.shape, {})
    model = task.fit(choices, 0, epochs)
    graph, rows, y = task.test
    to_the_end = model.with_options(tol=1e-5, max_iter=500)
    steps = trace(to_the_end, graph, y, train=rows).table
    points = [*steps[["loop", "step", "error"]].itertuples(index=False)]
    points += [("influence", row.hops, row.influence) for row in influence(model, graph, samples=_SAMPLES).itertuples()]
    label = f"{name}, long-range settings" if long_range else name
    return [{"task": label, "curve": curve, "x": x, "y": value, "seed": 0} for curve, x, value in points]


def steps(run: Run) -> list[Step]:
    names = [name for name in tasks.at_hand(run.data) if name != "power control"]
    models = [*((name, False) for name in names), ("chains", True)]
    return [Step(measure, (*model, run.pick(4, 100, 200), run.pick(5, 200, 1000), run.data)) for model in models]


if __name__ == "__main__":
    main("traces")
