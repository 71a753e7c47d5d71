"""Why the loops converge, or why they do not."""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from gnn_numba._display import Shown
from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.cold_start import cold_forward
from gnn_numba.engine.limit import NEAR_ROUNDING, limit_of, on_a_cycle, relative_error, spectral_radius
from gnn_numba.engine.loops import Equation
from gnn_numba.engine.stopping import LoopResult, Status
from gnn_numba.errors import ConvergenceError, option

_NAMED = 5  # nodes in a message
_FEW_STEPS = 4
_LEAST_PROGRESS = 1e-6  # the share by which a step must shrink, on average, for the loop to count as a contraction
_GROWING = 1.5  # in the later half of the steps. Steady growth from zero gives 2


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
    find no fixed point."""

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
    with model.parameters.metered_by(None):
        model.F.jacobian()
        norms = model.penalty.norms_above(0.0)
    return model.device.host(norms).max(1)


def diagnose(model: BoundModel) -> Diagnosis:
    """Run FORWARD, and examine A at the states that it reaches."""
    graph = model.bound.graph
    loop = cold_forward(model)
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
    return Diagnosis(float(norms.max()), radius, loop.rate, t_r, worst_nodes, loop.steps, loop.status, error)


def _largest(model: BoundModel, values: np.ndarray) -> tuple[float, str]:
    """The largest of the nodes' values, and the name of that node."""
    own = [(values.max(), model.bound.graph.node_name(int(values.argmax())))] if len(values) else []
    return max(chain.from_iterable(model.parameters.comm.allgather(own)))


def _moving_nodes(equation: Equation) -> np.ndarray:
    """The nodes that one more step would change by over `tol` of the largest change, the largest first."""
    bound = equation.bound
    with bound.parameters.metered_by(None):
        equation.apply()
    now, then = bound.device.release(equation.value), bound.device.release(equation.spare)
    with np.errstate(invalid="ignore", over="ignore"):
        change = np.nan_to_num(np.abs(then - now).max(1), nan=np.inf, posinf=np.inf)
    least = bound.options.tol * min(change.max(initial=0), np.finfo(now.dtype).max)
    order = np.argsort(-change, kind="stable")
    return order[change[order] > least]


def _cause(model: BoundModel, loop: LoopResult, moving: np.ndarray) -> str:
    """Why a loop has not converged, and what to change, as the end of a sentence."""
    options = model.options
    more_steps = f"raise {option('max_iter')}" + (" or leave it out" if options.max_iter else f" above {loop.steps:,}")
    contract = f"Train with a larger {option('penalty_weight')} or a lower {option('learning_rate')}"
    if "mean" in model.F.kind.aggregations and options.aggregation == "sum":
        contract += f", on graphs as dense as this one, or with {option('aggregation', 'mean')}"
    growing = f"the values grow without end, so there is no stable fixed point. {contract}"
    is_in_a_cycle = model.bound.halo is not None or model.bound.graph.derived(on_a_cycle)[moving].any()
    if loop.status == Status.NON_FINITE:
        return growing if is_in_a_cycle and loop.steps > 2 else f"the values overflow. {non_finite_advice()}"
    if len(moving) and not is_in_a_cycle:
        return f"a change is still on its way along a path: {more_steps}"
    if loop.steps < _FEW_STEPS:
        return f"these are too few steps to tell why: {more_steps}"
    midway, later, last = (loop.amplitude(loop.steps * quarters // 4) for quarters in (2, 3, 4))
    rate = (last / midway) ** (8 / (3 * loop.steps)) if last < midway else 1  # the two are 3/8 of the steps apart
    if midway > later > last and rate < 1 - _LEAST_PROGRESS:
        return f"F contracts, but slowly, by {rate:.5g} a step: {more_steps}, or raise {option('tol')}"
    if last <= NEAR_ROUNDING * np.finfo(options.dtype).eps * loop.size and loop.growth <= 1 + options.tol:
        return f"rounding keeps the values from settling: raise {option('tol')}, or use {option('dtype', 'float64')}"
    if loop.growth > _GROWING:
        return growing
    return f"the values oscillate, so there is no stable fixed point. {contract}"


def failure(model: BoundModel, equation: Equation, loop: LoopResult) -> ConvergenceError:
    """The error of a loop that has found no fixed point. It names the nodes that still move, and the cause."""
    graph = model.bound.graph
    moving = _moving_nodes(equation)
    names = ", ".join(map(graph.node_name, moving[:_NAMED].tolist()))
    more = f" and {len(moving) - _NAMED:,} more" if len(moving) > _NAMED else ""
    place = f" at node{'s' * (len(moving) > 1)} {names}{more}" if len(moving) else ""
    if loop.status == Status.NON_FINITE:
        event = f"reached a non-finite value in step {loop.steps:,}"
    else:
        event = f"did not converge in {loop.steps:,} steps"
    error = ConvergenceError(f"{equation.name} {event}{place}: {_cause(model, loop, moving)}")
    error.nodes = moving.tolist()
    return error


def step_limit_message(model: BoundModel, equation: Equation, loop: LoopResult) -> str:
    """Say that a loop was cut short, where contraction is weakest, why, and what to change."""
    options, graph = model.options, model.bound.graph
    norm, worst = _largest(model, node_norms(model))
    # Saturation can hide a hub from the norms at the very states where it makes the loop swing.
    degree, hub = _largest(model, graph.in_degree + graph.out_degree)
    limit = option("max_iter", options.max_iter) if options.max_iter else f"{loop.steps:,} steps"
    cause = _cause(model, loop, _moving_nodes(equation))
    return (
        f"{equation.name} did not converge to {option('tol', options.tol)} within the step limit ({limit}). "
        f"‖A‖₁ = {norm:.3g} ({option('mu', options.mu)}), largest at node {worst}; the biggest hub is node {hub} with "
        f"{degree} arcs. {cause[0].upper()}{cause[1:]}"
    )


def non_finite_advice() -> str:
    """What to try after a value that is not finite."""
    return (
        f"Lower {option('learning_rate')}, rescale the labels, targets or weights, raise {option('penalty_weight')}, "
        f"or use {option('dtype', 'float64')}"
    )
