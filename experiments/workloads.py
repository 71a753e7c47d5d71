"""Models for measurements that fix the work: the number of steps, and the share of nodes above μ."""

from typing import Any

import numpy as np
import pandas as pd

from experiments.generators import Task
from gnn_numba import GNN
from gnn_numba.engine import epoch
from gnn_numba.engine.diagnosis import node_norms
from instrumentation import profile
from instrumentation.profiling import problem_of

VARIANTS: dict[str, dict[str, object]] = {
    "positional": {"kind": "positional", "schedule": "table"},
    "nonlinear": {"kind": "nonlinear", "schedule": "table"},
    "linear": {"kind": "linear", "schedule": "table"},
    "factored": {"kind": "nonlinear", "schedule": "factored"},
}
STILL: dict[str, Any] = {"optimizer": "sgd", "learning_rate": 0.0}
"""Arguments of `fit` and `profile` under which every epoch does the same work."""


def fixed_model(variant: str, s: int, hi: int, steps: int = 10, **options: object) -> GNN:
    return GNN(state_dim=s, hidden=(hi,), output_hidden=(hi,), tol=0, max_iter=steps).with_options(
        **VARIANTS[variant], **options
    )


def with_offenders(model: GNN, task: Task, share: float) -> GNN:
    """The model with its initial weights, and μ lowered until `share` of the nodes with outgoing arcs exceed it."""
    problem = problem_of(model, *task)
    (ops,) = problem.bind()
    model.set_weights(problem.weights())
    if not ops.penalised:
        return model
    epoch.forward(ops)
    norms = node_norms(ops)
    return model.with_options(mu=float(np.quantile(norms[norms > 0], 1 - share)))


def typical_epoch(model: GNN, task: Task, epochs: int) -> pd.DataFrame:
    """The profile of the first of some identical epochs, with the median of their seconds."""
    table = profile(model, *task, epochs, **STILL)
    seconds = table.groupby("instruction")["seconds"].median()
    first = table[table["epoch"] == 1].drop(columns="epoch")
    return first.assign(seconds=first["instruction"].map(seconds))


def epoch_seconds(model: GNN, task: Task, epochs: int) -> float:
    """The median over some epochs of `fit`, after one that warms up."""
    return float(model.fit(*task, epochs=epochs + 1, progress=False, **STILL)["seconds"][1:].median())
