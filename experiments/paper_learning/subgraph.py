"""The paper's subgraph matching experiment."""

from typing import Any

import numpy as np

from gnn_numba import GNN, ConvergenceError, Graph
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = False
# Test accuracy in percent of the nonlinear model, the linear model and the baseline, by (pattern size, graph size),
# from Scarselli et al. (2009).
PAPER = {
    (3, 6): (92.4, 93.3, 81.4), (3, 10): (90.0, 84.5, 78.2), (3, 14): (90.0, 86.7, 79.6), (3, 18): (84.3, 84.7, 82.2),
    (5, 6): (91.3, 90.4, 85.2), (5, 10): (87.7, 85.8, 73.2), (5, 14): (84.9, 85.3, 65.2), (5, 18): (83.3, 80.6, 75.5),
    (7, 10): (89.8, 91.3, 84.2), (7, 14): (84.6, 84.4, 66.9), (7, 18): (79.9, 79.2, 64.6),
    (9, 10): (93.3, 92.2, 91.6), (9, 14): (84.0, 84.0, 73.7), (9, 18): (77.8, 77.7, 67.0),
}  # fmt: skip
MODELS = ("nonlinear", "linear", "baseline", "positional")
PATIENCE = 300


def _options(name: str, graph: Graph) -> dict[str, Any]:
    if name == "baseline":  # without arcs, it is a feed-forward network on a node's label
        return {"state_dim": 1, "hidden": (), "output_hidden": (20,)}
    slots = int(graph.in_degree.max())
    return {"kind": name, "state_dim": 5, "hidden": (5,), "output_hidden": (5,), "max_neighbours": slots}


def _accuracy(model: GNN, graph: Graph, y: np.ndarray) -> float:
    """In percent. All nodes of a graph that has no fixed point count as wrong."""
    nodes = np.ones(graph.num_nodes, bool)
    while nodes.any():
        try:
            return 100 * np.sum(model.predict(graph.subgraph(nodes)) == y[nodes]) / len(y)
        except ConvergenceError as error:
            unsettled = graph.graph_index[nodes][list(error.nodes) or slice(None)]
            nodes &= ~np.isin(graph.graph_index, unsettled)
    return 0.0


def measure(pattern_size: int, size: int, seed: int, graphs: int, epochs: int) -> Rows:
    """A row for each model. A third of the graphs is for training, a third for validation, and a third for the test."""
    whole, y = generators.subgraph_matching(graphs, size, pattern_size, seed)
    third = whole.graph_index * 3 // graphs
    in_the_paper = dict(zip(MODELS[:3], PAPER[pattern_size, size], strict=True))
    rows = []
    for name in MODELS:
        graph = Graph([], whole.node_labels) if name == "baseline" else whole
        train, validation, test = ((graph.subgraph(third == k), y[third == k]) for k in range(3))
        model = GNN(**_options(name, whole), task="classification", loss="squared", seed=seed)
        history = model.fit(
            *train, epochs=epochs, validation_data=validation, validate_every=20, patience=PATIENCE, progress=False
        )
        row = {
            "S": pattern_size,
            "G": size,
            "model": name,
            "seed": seed,
            "graphs": graphs,
            "max_epochs": epochs,
            "epochs": len(history),
            "validation_accuracy": _accuracy(model, *validation),
            "test_accuracy": _accuracy(model, *test),
            "paper": in_the_paper.get(name, np.nan),
        }
        rows.append(row)
    return rows


def steps(run: Run) -> list[Step]:
    sizes = run.pick([(3, 6)], [(3, 6), (5, 10), (7, 14), (9, 18)], list(PAPER))
    graphs = run.pick(12, 600, 600)
    epochs = run.pick(5, 300, 5000)
    seeds = range(run.pick(1, 1, 5))
    return [Step(measure, (pattern_size, size, seed, graphs, epochs)) for pattern_size, size in sizes for seed in seeds]


if __name__ == "__main__":
    main("subgraph")
