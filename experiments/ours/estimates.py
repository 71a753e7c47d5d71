"""`estimate` against real runs, on shapes that its calibration does not use."""

import numpy as np
import psutil

from gnn_numba import Graph
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, in_new_process, main, peak_resident_bytes
from gnn_numba.experiments.workloads import VARIANTS, epoch_seconds, fixed_model
from gnn_numba.instrumentation import estimate
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = True
# nodes, arcs, s, hi, label size
SHAPES = (
    (100_000, 800_000, 8, 16, 4),
    (20_000, 160_000, 32, 64, 16),
    (300_000, 1_500_000, 5, 5, 2),
    (50_000, 250_000, 16, 32, 10),
)


def _run(variant: str, shape: tuple[int, ...]) -> tuple[float, int, int]:
    """The seconds of an epoch, the growth of the process's resident memory, and the largest in-degree."""
    nodes, arcs, s, hi, labels = shape
    epoch_seconds(fixed_model(variant, 1, 1), generators.regression(2, 2), 1)  # loads the kernels
    rng = np.random.default_rng(0)
    edge_index = rng.integers(nodes, size=(2, arcs), dtype=np.int32)
    node_labels = rng.standard_normal((nodes, labels), np.float32)
    y = rng.standard_normal(nodes, np.float32)
    bytes_before = psutil.Process().memory_info().rss
    task = generators.Labelled(Graph(edge_index, node_labels), y)
    seconds = epoch_seconds(fixed_model(variant, s, hi), task, epochs=3)
    growth = peak_resident_bytes() - bytes_before
    return seconds, growth, int(task.graph.in_degree.max())


def measure(variant: str, shapes: tuple[tuple[int, ...], ...]) -> Rows:
    """A row for each shape. The machine is calibrated afresh for the first."""
    rows: Rows = []
    for k, shape in enumerate(shapes):
        nodes, arcs, s, hi, labels = shape
        seconds, growth, slots = in_new_process(_run, variant, shape)
        model = fixed_model(variant, s, hi, max_neighbours=slots)
        predicted = estimate(model, nodes=nodes, arcs=arcs, node_label_dim=labels, recalibrate=k == 0)
        row = {
            "model": variant,
            "N": nodes,
            "E": arcs,
            "s": s,
            "hi": hi,
            "L": labels,
            "seed": 0,
            "seconds": seconds,
            "predicted_seconds": predicted.seconds_per_epoch,
            "bytes": growth,
            "predicted_bytes": predicted.peak_bytes,
        }
        rows.append(row)
    return rows


def steps(run: Run) -> list[Step]:
    if run.mode == "full":
        return [Step(measure, (variant, SHAPES)) for variant in VARIANTS]
    return [Step(measure, ("factored", SHAPES[:1]))]


if __name__ == "__main__":
    main("estimates")
