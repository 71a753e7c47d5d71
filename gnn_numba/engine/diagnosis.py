"""Why the loops converge, or why they do not."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gnn_numba._display import Shown
from gnn_numba.engine import epoch
from gnn_numba.engine.schedules import BoundGraph
from gnn_numba.engine.stopping import Loop, Status

_DENSE_UP_TO = 400


@dataclass(frozen=True, repr=False)
class Diagnosis(Shown):
    """The Jacobian A = ∂F/∂x at the states that a cold start reaches."""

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
    status: Status

    def _facts(self) -> dict[str, str]:
        return {
            "FORWARD": f"{self.status} after {self.itf} steps, at an observed rate of {self.observed_rate:.3g}",
            "‖A‖₁": f"{self.jacobian_norm:.3g}",
            "spectral radius": f"{self.spectral_radius:.3g}",
            "nodes above mu": f"{self.t_r:,}",
        }

    def _table(self) -> pd.DataFrame:
        return self.worst_nodes.head(10)


def node_norms(ops: BoundGraph) -> np.ndarray:
    """The exact max_j c_uj of each node, at the current states."""
    meter, ops.parameters.meter = ops.parameters.meter, None  # this is no part of an epoch
    try:
        ops.jacobian()
        norms = ops.whole_norms(0.0)
    finally:
        ops.parameters.meter = meter
    return ops.device.host(norms).max(1)


def observed_rate(loop: Loop) -> float:
    if loop.steps < 2 or not loop.changes[0] > 0:
        return math.nan
    # An even number of steps, since the change alternates on bipartite graphs.
    span = max(1, min(6, loop.steps // 4 * 2))
    return (loop.changes[-1] / loop.changes[-1 - span]) ** (1 / span) if loop.changes[-1 - span] else 0.0


def spectral_radius(ops: BoundGraph) -> float:
    """The largest |eigenvalue| of A, from products z A."""
    from scipy.sparse import linalg

    graph, device, s = ops.graph, ops.device, ops.options.state_dim
    # Nodes on no cycle add only zero eigenvalues, which rounding would scatter.
    component = graph.components("strong")
    cyclic = np.bincount(component)[component] > 1
    cyclic[graph.edge_index[0][graph.edge_index[0] == graph.edge_index[1]]] = True
    size, z = int(cyclic.sum()) * s, np.zeros((graph.num_nodes, s), ops.options.dtype)
    device.clear(ops.buffer["b"])

    def times_a(vector: np.ndarray) -> np.ndarray:
        z[cyclic] = vector.reshape(-1, s)
        device.upload(ops.z.value, z)
        ops.z.apply()
        return device.host(ops.z.spare)[cyclic].ravel().astype(float)

    start = times_a(np.random.default_rng(0).normal(size=size))
    if not start.any():
        return 0.0
    if size <= _DENSE_UP_TO:
        return float(np.abs(np.linalg.eigvals([times_a(row) for row in np.eye(size)])).max())
    try:
        operator = linalg.LinearOperator((size, size), times_a, dtype=float)
        return float(
            np.abs(linalg.eigs(operator, 4, v0=start, ncv=24, tol=1e-5, maxiter=40, return_eigenvectors=False)).max()
        )
    except linalg.ArpackError:  # many eigenvalues of one size, as on a ring: measure the growth instead
        growth = []
        for _ in range(400):
            start = times_a(start / np.linalg.norm(start))
            if not start.any():
                return 0.0
            growth.append(math.log(np.linalg.norm(start)))
        return math.exp(np.mean(growth[200:]))


def diagnose(ops: BoundGraph) -> Diagnosis:
    loop, graph = epoch.forward(ops), ops.graph
    norms = node_norms(ops)
    above = norms > ops.real(ops.options.mu) if ops.penalised else np.zeros(len(norms), bool)
    worst = np.argsort(-np.nan_to_num(norms, nan=np.inf), kind="stable")[: max(10, above.sum())]
    table = pd.DataFrame({"node": worst if graph.node_ids is None else graph.node_ids[worst]})
    table = table.assign(column_norm=norms[worst], out_degree=graph.out_degree[worst], above_mu=above[worst])
    radius = spectral_radius(ops) if np.isfinite(norms).all() and loop.status != Status.NON_FINITE else math.nan
    return Diagnosis(float(norms.max()), radius, observed_rate(loop), int(above.sum()), table, loop.steps, loop.status)


def step_limit_message(name: str, ops: BoundGraph) -> str:
    """Say that loop `name` did not settle, where contraction is weakest, and what to change."""
    options, norms, team = ops.options, node_norms(ops), ops.parameters.team
    graph, degrees = ops.graph, ops.graph.in_degree + ops.graph.out_degree

    def largest(values: np.ndarray) -> tuple[float, str]:
        mine = [(values.max(), graph.node_name(int(values.argmax())))] if len(values) else []
        return max(found for share in team.share(mine) for found in share)

    # Saturation can hide a hub from the norms at the very states where it makes the loop swing.
    (norm, worst), (degree, hub) = largest(norms), largest(degrees)
    if norm < 1:
        advice = "F contracts, but slowly: raise max_iter or tol, or lower mu"
    else:
        advice = (
            "F may not be a contraction: train with a larger penalty_weight or a lower learning_rate, or raise max_iter"
        )
        advice += (
            ", or use aggregation='mean'" if "mean" in ops.kind.aggregations and options.aggregation == "sum" else ""
        )
    return (
        f"{name} did not converge to tol={options.tol:g} within the step limit (max_iter={options.max_iter}). "
        f"‖A‖₁ = {norm:.3g} (mu={options.mu:g}), largest at node {worst}; "
        f"the biggest hub is node {hub} with {degree} arcs. {advice}"
    )


NON_FINITE_ADVICE = (
    "Lower learning_rate, rescale the labels, targets or weights, raise penalty_weight, or use dtype='float64'"
)
