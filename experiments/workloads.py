"""Models for measurements that fix the work: the number of steps, and the share of nodes above μ."""

from typing import Any

from gnn_numba import GNN, InputError
from gnn_numba.engine import epoch
from gnn_numba.engine.stopping import EPOCH, LoopResult
from gnn_numba.instrumentation import Cache, workloads
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.model import model_of

from .generators import Labelled

VARIANTS: dict[str, dict[str, object]] = {
    "positional": {"kind": "positional", "schedule": "table"},
    "nonlinear": {"kind": "nonlinear", "schedule": "table"},
    "linear": {"kind": "linear", "schedule": "table"},
    "factored": {"kind": "nonlinear", "schedule": "factored"},
}
STILL: dict[str, Any] = {"optimizer": "sgd", "learning_rate": 0.0}
"""Arguments of `fit` and `profile` under which every epoch does the same work."""


def fixed_model(variant: str, s: int, hi: int, steps: int = 10, **options: object) -> GNN:
    """One of the VARIANTS, with hi hidden units in both networks, whose loops take exactly so many steps."""
    model = GNN(state_dim=s, hidden=(hi,), output_hidden=(hi,), tol=0, max_iter=steps)
    return model.with_options(**VARIANTS[variant], **options)


def with_offenders(model: GNN, task: Labelled, share: float) -> GNN:
    """A copy of the model, with μ lowered until this share of the nodes exceeds it."""
    return model_of(workloads.with_offenders(problem_of(model, *task), share))


def epoch_seconds(model: GNN, task: Labelled, epochs: int) -> float:
    """The fastest of some identical epochs of `fit`, after one that warms up."""
    history = model.fit(*task, epochs=epochs + 1, progress=False, **STILL)
    return float(history["seconds"][1:].min())


def own_cache() -> Cache:
    """This machine's caches or, where the system does not describe them, usual ones."""
    try:
        return Cache()
    except InputError:
        return Cache(sizes=(2**15, 2**20, 2**25))


def cold_loops(model: GNN, task: Labelled) -> tuple[LoopResult, LoopResult]:
    """FORWARD and BACKWARD from zero, stopped by the paper's rule."""
    bound_model, loss = problem_of(model, *task).bind_supervised()
    bound_model.aim_of_x = bound_model.aim_of_z = EPOCH
    return epoch.forward(bound_model), epoch.backward(bound_model, loss)
