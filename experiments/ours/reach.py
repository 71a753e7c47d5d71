"""How far along a chain the model can carry a label, with the default settings and with those that `--tune` tries."""

import numpy as np

from gnn_numba import Status
from gnn_numba.experiments.ours import tasks
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.training import recipes

TIMED = False
MOST_STEPS = 20_000
"""A trained model gets so many steps to reach its fixed point."""
LINEAR_ONLY_FROM = 200
"""Undirected chains of this length try only the linear model, as the others take thousands of dearer steps."""
_LINEAR = 2  # its place among the long-range settings


def measure(length: int, undirected: bool, seed: int, settings: tuple[int, ...], epochs: int | None) -> Rows:
    """A row for the default settings, and one for the best on the validation part of these long-range `settings`.

    Every score is that of the fixed point, however many steps training allowed. A model without one scores nothing.
    """
    task = tasks.chains(length, undirected, seed)

    def row_of(choices: recipes.Choices) -> dict[str, object]:
        model = task.fit(choices, seed, epochs).with_options(max_iter=MOST_STEPS)
        result = model.gradient(task.test.graph, task.test.truth)
        converged = result.forward_status == Status.CONVERGED
        scores = [task.score(result.outputs, part) if converged else np.nan for part in (task.validation, task.test)]
        return {"validation_score": scores[0], "test_score": scores[1], "itf": result.itf, "choices": str(choices)}

    tried = []
    for k in settings:
        tried.append(row_of(recipes.long_range()[k]))
        if tried[-1]["validation_score"] == 100:
            break
    best = tried[int(np.nan_to_num([row["validation_score"] for row in tried]).argmax())]
    setting = {"length": length, "undirected": undirected, "seed": seed}
    return [
        setting | {"settings": "default"} | row_of(recipes.suited(task.shape, {})),
        setting | {"settings": "long-range"} | best,
    ]


def steps(run: Run) -> list[Step]:
    directed = run.pick([10], [30, 100], [10, 30, 100, 200])
    undirected = run.pick([10], [20], [10, 20, 30, 50, 100, 200])
    found = []
    for length, is_undirected in [*((each, False) for each in directed), *((each, True) for each in undirected)]:
        settings = run.pick((0,), (0,), (0, 1, _LINEAR))
        if is_undirected and (length >= LINEAR_ONLY_FROM or run.mode == "reduced"):
            settings = (_LINEAR,)
        for seed in range(run.pick(1, 1, 3)):
            found.append(Step(measure, (length, is_undirected, seed, settings, run.pick(5, 150, None))))
    return found


if __name__ == "__main__":
    main("reach")
