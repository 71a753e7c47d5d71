"""How far along a chain the model can carry a label, with the default settings and with those that `--tune` tries."""

import numpy as np
from gnn_numba.instrumentation.steps import Rows

from gnn_numba import Status
from gnn_numba.training import recipes

from . import tasks
from .runner import Run, Step, main

TIMED = False
MOST_STEPS = 20_000
"""A trained model gets so many steps to reach its fixed point."""


def measure(length: int, undirected: bool, seed: int, trials: int, epochs: int | None) -> Rows:
    """A row for the default settings, and one for the best on the validation part of the long-range ones.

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
    for choices in recipes.long_range(length - 1)[:trials]:
        tried.append(row_of(choices))
        if tried[-1]["validation_score"] == 100:
            break
    best = tried[int(np.nan_to_num([row["validation_score"] for row in tried]).argmax())]
    setting = {"length": length, "undirected": undirected, "seed": seed}
    return [setting | {"settings": "default"} | row_of(recipes.USUAL), setting | {"settings": "long-range"} | best]


def steps(run: Run) -> list[Step]:
    lengths = {
        False: run.pick([10], [10, 30, 100], [10, 30, 100, 200]),
        True: run.pick([10], [10, 20], [10, 20, 30, 50, 100]),
    }
    return [
        Step(measure, (length, undirected, seed, run.pick(1, 3, 3), run.pick(5, 200, None)))
        for undirected in lengths
        for length in lengths[undirected]
        for seed in range(run.pick(1, 1, 3))
    ]


if __name__ == "__main__":
    main("reach")
