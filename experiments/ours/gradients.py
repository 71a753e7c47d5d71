"""The exact, the truncated and the unrolled gradient: their error, flops and memory, and the accuracy they train to."""

import tracemalloc

import numpy as np

from gnn_numba import GNN, Graph
from gnn_numba.experiments.ours import tasks
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation import profile
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.training import recipes
from gnn_numba.training.recipes import Choices

TIMED = False
EXACT, TRUNCATED, UNROLLED, CUT_SHORT = "exact", "truncated", "unrolled", "implicit, both loops cut short"


def options_of(gradient: str, depth: int) -> Choices:
    """The options for one kind of gradient, with so many steps where it takes a number."""
    options: dict[str, Choices] = {
        EXACT: {},
        TRUNCATED: {"backward_steps": depth},
        UNROLLED: {"backward": "unrolled", "tol": 0.0, "max_iter": depth},
        CUT_SHORT: {"tol": 0.0, "max_iter": depth},
    }
    return options[gradient]


def _as_vector(model: GNN, graph: Graph, y: np.ndarray) -> np.ndarray:
    """The gradient of the transition network's weights, which is the part that the loops decide."""
    gradient = model.gradient(graph, y).gradient
    return np.concatenate([array.ravel() for name, array in gradient.items() if name.startswith("transition")])


def _peak_bytes(model: GNN, graph: Graph, y: np.ndarray) -> int:
    tracemalloc.start()
    try:
        model.gradient(graph, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure_cost(graphs: int, depths: tuple[int, ...], epochs: int) -> Rows:
    """One cold epoch of each gradient, at the weights of a model that was trained with the exact one.

    It is taken on the validation graphs, where the gradient is not yet nearly zero, and without the penalty.
    """
    task = tasks.named("subgraph matching", graphs)
    graph, _, y = task.validation
    trained = task.fit(recipes.USUAL, 0, epochs).with_options(penalty_weight=0)
    truth = _as_vector(trained.with_options(tol=1e-6, max_iter=1000), graph, y)
    rows = []
    for gradient, depth in [(EXACT, 0), *((each, k) for each in (TRUNCATED, UNROLLED, CUT_SHORT) for k in depths)]:
        model = trained.with_options(**options_of(gradient, depth))
        costs = profile(model, graph, y, 1).set_index("instruction")
        row = {
            "depth": depth or costs.loc["transition", "executions"],
            "error": np.linalg.norm(_as_vector(model, graph, y) - truth) / np.linalg.norm(truth),
            "flops": costs["flops"].sum(),
            "predicted_flops": costs["predicted_flops"].sum(),
            "bytes": _peak_bytes(model, graph, y),
        }
        rows.append({"measure": "cost", "task": "subgraph matching", "gradient": gradient, "seed": 0} | row)
    return rows


def measure_accuracy(name: str, graphs: int, gradient: str, depth: int, seeds: int, epochs: int | None) -> Rows:
    """Train with one gradient and otherwise the same settings: the default ones or, on chains, the long-range ones."""
    task = tasks.named(name, graphs)
    choices = recipes.candidates(task.shape, task.options)[1 if task.shape.is_deep else 0]
    rows = []
    for seed in range(seeds):
        model = task.fit(choices | options_of(gradient, depth), seed, epochs)
        setting = {"measure": "accuracy", "task": name, "gradient": gradient, "depth": depth, "seed": seed}
        rows.append(setting | {"test_score": task.score_of(model, task.test)})
    return rows


def steps(run: Run) -> list[Step]:
    graphs = run.pick(4, 100, 200)
    epochs = run.pick(5, 200, 1000)
    seeds = run.pick(1, 1, 5)
    found = [Step(measure_cost, (graphs, run.pick((1, 2), (1, 2, 4, 8, 16, 32), (1, 2, 4, 8, 16, 32, 64)), epochs))]
    for name in run.pick(["chains"], ["subgraph matching", "chains"], tasks.GENERATED):
        depths = run.pick((1,), (1, 4), (1, 2, 4))
        for gradient, depth in [(EXACT, 0), *((each, k) for each in (TRUNCATED, UNROLLED) for k in depths)]:
            found.append(Step(measure_accuracy, (name, graphs, gradient, depth, seeds, epochs)))
    return found


if __name__ == "__main__":
    main("gradients")
