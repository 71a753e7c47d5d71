"""Score against the flops of a prediction: the fixed point beside unrolled networks and networks of a fixed depth.

Each family of models gets the same number of trainings to choose its settings, on the validation part with seed 0.
The test scores play no part in that. The chosen settings then run with every seed.
"""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnn_numba import GNN, ConvergenceError
from gnn_numba.experiments.ours import benchmarks, tasks
from gnn_numba.experiments.ours.tasks import Task
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation.metering import cost_of_prediction
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.model import snapshot_of
from gnn_numba.training import recipes
from gnn_numba.training.recipes import Choices

TIMED = False
FIXED_POINT = "fixed point"
STOPPED = "fixed point, stopped early"
UNROLLED = "unrolled"
PEERS = ("GCN", "GraphSAGE", "MPNN")
Row = dict[str, Any]


class Budget(NamedTuple):
    """How much is spent on each family of models."""

    graphs: int  # in each part of a generated set
    trials: int  # for each of three depths. The fixed point, which has none to choose, gets three times as many.
    seeds: int
    most_epochs: int | None


def depths(name: str) -> tuple[int, ...]:
    """The depths that are tried on a task. On chains, the largest is enough to reach every node."""
    return (2, 8, tasks.CHAIN_LENGTH) if name == "chains" else (2, 4, 8)


def _chosen(candidates: list[Choices], run: Callable[[int, int], Rows], seeds: int) -> Rows:
    """The rows of the candidate whose first row has the best validation score, with every seed."""
    run = functools.cache(run)
    best = int(np.nan_to_num([run(k, 0)[0]["validation_score"] for k in range(len(candidates))]).argmax())
    setting = {"trials": len(candidates), "choices": str(candidates[best])}
    return [setting | row | {"seed": seed} for seed in range(seeds) for row in run(best, seed)]


def _row_of_ours(task: Task, model: GNN, family: str) -> Row:
    row: Row = {"family": family, "validation_score": task.score_of(model, task.validation)}
    row["test_score"] = task.score_of(model, task.test)
    try:
        steps, cost = cost_of_prediction(snapshot_of(model), task.test.graph)
    except ConvergenceError:
        return row | {"depth": model.options.max_iter}
    return row | {"depth": steps, "flops": cost.flops, "activations": cost.activations}


def _fixed_point(task: Task, name: str, budget: Budget) -> Rows:
    """The first settings of `--tune`. The chosen model is also stopped before it has converged."""
    candidates = recipes.candidates(task.shape, task.options)[: budget.trials * len(depths(name))]

    def run(k: int, seed: int) -> Rows:
        model = task.fit(candidates[k], seed, budget.most_epochs)
        stopped = (model.with_options(tol=0, max_iter=depth) for depth in depths(name))
        return [_row_of_ours(task, model, FIXED_POINT), *(_row_of_ours(task, each, STOPPED) for each in stopped)]

    return _chosen(candidates, run, budget.seeds)


def _unrolled(task: Task, depth: int, budget: Budget) -> Rows:
    """The default settings, and a wider or a long-range model. A fixed number of steps needs no penalty."""
    layers = {"backward": "unrolled", "tol": 0.0, "max_iter": depth, "penalty_weight": 0.0}
    default = recipes.suited(task.shape, task.options | layers)
    if task.shape.is_deep:
        candidates = [recipes.long_range()[0] | layers, default]
    else:
        candidates = [default, default | {"state_dim": 16, "hidden": (32,)}]

    def run(k: int, seed: int) -> Rows:
        return [_row_of_ours(task, task.fit(candidates[k], seed, budget.most_epochs), UNROLLED)]

    return _chosen(candidates[: budget.trials], run, budget.seeds)


def _peer(task: Task, family: str, depth: int, budget: Budget) -> Rows:
    """A narrow network and a wide one. Where labels outnumber the training nodes, the choice is of regularisation."""
    from gnn_numba.experiments.ours.peers import fixed_depth

    usual: Choices = {"depth": depth, "rate": 0.01 if depth <= 8 else 0.003}
    if task.shape.overfits:
        usual |= {"width": 64, "dropout": 0.5, "decay": 5e-4, "aggregation": "mean"}
        other = usual | {"dropout": 0.8, "decay": 5e-3}
    else:
        usual |= {"width": 8, "dropout": 0.0, "decay": 0.0, "aggregation": "sum"}
        other = usual | {"width": 32}
    candidates = [usual, other][: budget.trials]

    def run(k: int, seed: int) -> Rows:
        for rate in usual["rate"] / np.array([1, 3, 10]):  # the lower ones only if it has learned nothing
            choices = candidates[k] | {"rate": float(rate)}
            network = fixed_depth.train(family, task, choices, seed, budget.most_epochs)
            validation, test = (task.score(network.predict(part.graph), part) for part in (task.validation, task.test))
            if validation > task.constant_score(task.validation) + 0.5:
                break
        flops, activations = network.cost(task.test.graph)
        scores = {"validation_score": validation, "test_score": test, "choices": str(choices)}
        return [{"family": family, **scores, "depth": depth, "flops": flops, "activations": activations}]

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")  # PyTorch calls its sparse tensors a beta
        return _chosen(candidates, run, budget.seeds)


def measure(name: str, family: str, depth: int, budget: Budget, data: Path | None) -> Rows:
    """A row for each seed of one family on one task. `flops` are those of a prediction on the test part's `nodes`."""
    task = tasks.named(name, budget.graphs, data)
    if family == FIXED_POINT:
        rows = _fixed_point(task, name, budget)
    else:
        rows = _unrolled(task, depth, budget) if family == UNROLLED else _peer(task, family, depth, budget)
    facts = {"task": name, "nodes": task.test.graph.num_nodes, "constant_score": task.constant_score(task.test)}
    return [facts | row for row in rows]


def steps(run: Run) -> list[Step]:
    budget = run.pick(Budget(4, 1, 1, 5), Budget(100, 1, 1, 250), Budget(200, 2, 5, None))
    with_peers = run.mode == "full" and benchmarks.installed()
    found = []
    for name in tasks.at_hand(run.data):
        found.append(Step(measure, (name, FIXED_POINT, 0, budget, run.data)))
        for family in (UNROLLED, *PEERS) if with_peers else (UNROLLED,):
            found += [Step(measure, (name, family, depth, budget, run.data)) for depth in depths(name)]
    return found


if __name__ == "__main__":
    main("worth")
