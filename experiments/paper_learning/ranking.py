"""The paper's web ranking experiment: learn a modified PageRank from 50 pages."""

import numpy as np

from gnn_numba import GNN, Graph
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = False
PATIENCE = 500
_PLOTTED = 150
"""The test pages of the first seed whose ranks are written out, for the figure."""


def measure(nodes: int, seed: int, epochs: int) -> Rows:
    """The errors of the linear model, and of a baseline that sees no links. They repeat in the row of each page."""
    graph, y = generators.web_ranking(nodes, seed)
    train, validation, test = np.split(np.random.default_rng(seed).permutation(nodes), [50, 100])
    written = test[:_PLOTTED] if seed == 0 else test[:1]
    rows = []
    for name, seen in (("linear", graph), ("baseline", Graph([], graph.node_labels))):
        model = GNN("linear", state_dim=1, hidden=(5,), output_hidden=(5,), seed=seed)
        model.fit(seen, y, train, validation, epochs, validate_every=20, patience=PATIENCE, progress=False)
        predicted = model.predict(seen)
        errors = np.abs(predicted[test] / y[test] - 1)
        summary = {
            "model": name,
            "nodes": nodes,
            "seed": seed,
            "max_epochs": epochs,
            "relative_error": errors.mean(),
            "within_5_percent": np.mean(errors < 0.05),
        }
        rows += [summary | {"target": y[page], "predicted": predicted[page]} for page in written]
    return rows


def steps(run: Run) -> list[Step]:
    nodes = run.pick(200, 5000, 5000)
    epochs = run.pick(5, 300, 5000)
    return [Step(measure, (nodes, seed, epochs)) for seed in range(run.pick(1, 1, 5))]


if __name__ == "__main__":
    main("ranking")
