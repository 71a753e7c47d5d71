"""The peak memory that `fit` allocates, against N, E, s and the number of steps."""

import tracemalloc

from gnn_numba import Graph
from gnn_numba.engine.bound_graph import Job
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.experiments.workloads import VARIANTS, fixed_model
from gnn_numba.instrumentation.estimates import peak_bytes
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.instrumentation.profiling import problem_of

TIMED = False


def measure(variant: str, sweep: str, point: dict[str, int]) -> Rows:
    """The peak that tracemalloc sees while a graph is built and fitted, beside the predicted one."""
    task = generators.regression(point["N"], point["E"])
    model = fixed_model(variant, point["s"], hi=16, steps=point["steps"], max_neighbours=16)
    model.with_options().fit(*generators.regression(2, 2), epochs=1, progress=False)  # loads the kernels
    tracemalloc.start()
    try:
        graph = Graph(task.graph.edge_index, task.graph.node_labels)
        model.fit(graph, task.y, epochs=1, progress=False)
        _, measured = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    predicted = peak_bytes(Job.of(problem_of(model, *task).architecture, graph))
    setting = {"model": variant, "sweep": sweep, "size": point[sweep], **point, "seed": 0}
    return [setting | {"bytes": measured, "predicted_bytes": predicted}]


def steps(run: Run) -> list[Step]:
    base = {"N": run.pick(64, 2**13, 2**15), "E": run.pick(256, 2**15, 2**17), "s": 8, "steps": 2}
    factors = run.pick([1.0, 2.0], [0.25, 1.0, 4.0], [0.25, 0.5, 1.0, 2.0, 4.0])
    points = [(sweep, base | {sweep: int(base[sweep] * factor)}) for sweep in ("N", "E", "s") for factor in factors]
    points += [("steps", base | {"steps": count}) for count in run.pick([2, 4], [2, 8, 32], [2, 8, 32, 128])]
    return [Step(measure, (variant, sweep, point)) for sweep, point in points for variant in VARIANTS]


if __name__ == "__main__":
    main("memory")
