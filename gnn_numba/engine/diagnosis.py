"""Why the loops converge, or why they do not."""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from gnn_numba._display import Shown
from gnn_numba.engine import epoch
from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.limit import limit_of, relative_error
from gnn_numba.engine.spectral_radius import spectral_radius
from gnn_numba.engine.stopping import LoopResult, Status
from gnn_numba.spelling import option


@dataclass(frozen=True, repr=False)
class Diagnosis(Shown):
    """The result of `GNN.diagnose`: the Jacobian A = ∂F/∂x at the states that a cold start reaches.

    Examples:
        >>> from gnn_numba import GNN, Graph
        >>> diagnosis = GNN().diagnose(Graph([[0, 1, 2], [1, 2, 0]], [1.0, 0.0, -1.0]))
        >>> diagnosis.spectral_radius <= diagnosis.jacobian_norm < 0.9, diagnosis.t_r
        (True, 0)
    """

    jacobian_norm: float
    """max c_uj: ‖A‖₁, or an upper bound on it where arcs are parallel. Below 1 suffices for convergence."""
    spectral_radius: float
    """The factor by which the error shrinks in the long run. Convergence needs it below 1."""
    observed_rate: float
    """The factor by which max|Δx| did shrink in each of the last steps; NaN after a single step."""
    t_r: int
    """The number of nodes with a column norm above μ."""
    worst_nodes: pd.DataFrame
    """Those nodes (and at least ten), worst first: `node` (the user's id), `column_norm`, `out_degree`, `above_mu`."""
    itf: int
    """The steps that FORWARD took."""
    status: Status
    """How FORWARD ended."""
    state_error: float = math.nan
    """How far the states at which it stopped are from the fixed point: max|x − x*| ÷ max|x*|. NaN where further steps
    find no fixed point. A slow contraction leaves an error of many times `tol`."""

    def _facts(self) -> dict[str, str]:
        return {
            "FORWARD": f"{self.status} after {self.itf} steps, at an observed rate of {self.observed_rate:.3g}",
            "state error": f"{self.state_error:.2g}",
            "‖A‖₁": f"{self.jacobian_norm:.3g}",
            "spectral radius": f"{self.spectral_radius:.3g}",
            "nodes above mu": f"{self.t_r:,}",
        }

    def _table(self) -> pd.DataFrame:
        return self.worst_nodes.head(10)


def node_norms(model: BoundModel) -> np.ndarray:
    """The exact max_j c_uj of each node, at the current states."""
    meter = model.parameters.meter
    model.parameters.meter = None  # this is no part of an epoch
    try:
        model.F.jacobian()
        norms = model.penalty.norms_above(0.0)
    finally:
        model.parameters.meter = meter
    return model.device.host(norms).max(1)


def observed_rate(loop: LoopResult) -> float:
    """The mean factor by which the change shrank in each of a loop's last steps."""
    if loop.steps < 2 or not loop.changes[0] > 0:
        return math.nan
    span = max(1, min(6, loop.steps // 4 * 2))  # even, since the change alternates on bipartite graphs
    before = loop.changes[-1 - span]
    return (loop.changes[-1] / before) ** (1 / span) if before else 0.0


def diagnose(model: BoundModel) -> Diagnosis:
    """Run FORWARD, and examine A at the states that it reaches."""
    graph = model.bound.graph
    loop = epoch.forward(model)
    norms = node_norms(model)
    above_mu = norms > model.bound.real(model.options.mu) if model.is_penalised else np.zeros(len(norms), bool)
    t_r = int(above_mu.sum())
    worst = np.argsort(-np.nan_to_num(norms, nan=np.inf), kind="stable")[: max(10, t_r)]
    worst_nodes = pd.DataFrame(
        {
            "node": worst if graph.node_ids is None else graph.node_ids[worst],
            "column_norm": norms[worst],
            "out_degree": graph.out_degree[worst],
            "above_mu": above_mu[worst],
        }
    )
    is_finite = np.isfinite(norms).all() and loop.status != Status.NON_FINITE
    radius = spectral_radius(model) if is_finite else math.nan
    states = model.device.host(model.x.value)
    error = relative_error(states, limit_of(model.x)) if is_finite else math.nan
    return Diagnosis(float(norms.max()), radius, observed_rate(loop), t_r, worst_nodes, loop.steps, loop.status, error)


def _largest(model: BoundModel, values: np.ndarray) -> tuple[float, str]:
    """The largest of the nodes' values, and the name of that node."""
    own = [(values.max(), model.bound.graph.node_name(int(values.argmax())))] if len(values) else []
    return max(chain.from_iterable(model.parameters.reducer.allgather(own)))


def step_limit_message(name: str, model: BoundModel) -> str:
    """Say that loop `name` did not settle, where contraction is weakest, and what to change."""
    options, graph = model.options, model.bound.graph
    norm, worst = _largest(model, node_norms(model))
    # Saturation can hide a hub from the norms at the very states where it makes the loop swing.
    degree, hub = _largest(model, graph.in_degree + graph.out_degree)
    if norm < 1:
        advice = f"F contracts, but slowly: raise {option('max_iter')} or {option('tol')}, or lower {option('mu')}"
    else:
        advice = (
            f"F may not be a contraction: train with a larger {option('penalty_weight')} or a lower "
            f"{option('learning_rate')}, or raise {option('max_iter')}"
        )
        if "mean" in model.F.kind.aggregations and options.aggregation == "sum":
            advice += f", or use {option('aggregation', 'mean')}"
    return (
        f"{name} did not converge to {option('tol', options.tol)} within the step limit "
        f"({option('max_iter', options.max_iter)}). ‖A‖₁ = {norm:.3g} ({option('mu', options.mu)}), largest at node "
        f"{worst}; the biggest hub is node {hub} with {degree} arcs. {advice}"
    )


def non_finite_advice() -> str:
    """What to try after a value that is not finite."""
    return (
        f"Lower {option('learning_rate')}, rescale the labels, targets or weights, raise {option('penalty_weight')}, "
        f"or use {option('dtype', 'float64')}"
    )
