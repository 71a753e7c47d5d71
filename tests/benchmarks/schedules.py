"""Time each faster schedule beside its table schedule: `python -m tests.benchmarks.schedules`.

A figure is the table's processor time for an epoch ÷ the faster one's, on one thread, as the median (range) of turns.
"""

import time
import warnings

import numba
import numpy as np

from gnn_numba import GNN, Graph

SHAPES = {  # nodes, arcs, s, hi, label size, epochs
    "small": (3_000, 9_000, 5, 5, 2, 20),
    "large": (100_000, 800_000, 8, 16, 4, 2),
    "wide": (20_000, 160_000, 32, 64, 16, 1),
}
TURNS = 5


def seconds(graph, epochs, **options):
    ends = []
    model = GNN(tol=0, max_iter=10, **options)
    model.fit(graph, graph.node_labels[:, 0], epochs=epochs + 1, callback=lambda row: ends.append(time.process_time()))
    return np.diff(ends).min()


def main():
    warnings.simplefilter("ignore")
    numba.set_num_threads(1)
    for shape, (nodes, arcs, s, hi, labels, epochs) in SHAPES.items():
        rng = np.random.default_rng(0)
        graph = Graph(rng.integers(nodes, size=(2, arcs)), rng.normal(size=(nodes, labels)))
        sizes = {"state_dim": s, "hidden": (hi,), "output_hidden": (hi,)}
        cases = {"factored": sizes, "affine": sizes | {"hidden": ()}, "packed": sizes | {"kind": "positional"}}
        if s <= 8:
            cases["streamed"] = sizes | {"kind": "linear"}
        for name, options in cases.items():
            ratios = [
                seconds(graph, epochs, schedule="table", **options) / seconds(graph, epochs, **options)
                for _ in range(TURNS)
            ]
            print(f"{shape} {name}: {np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


if __name__ == "__main__":
    main()
