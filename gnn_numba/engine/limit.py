"""What further steps show of a loop: the fixed point as far as the precision allows, and the spectral radius of A."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.loops import Equation
from gnn_numba.engine.stopping import Status, Stopping
from gnn_numba.graph import Graph

_ROUND = 32  # steps between looks at the progress
NEAR_ROUNDING = 1000  # units in the last place of the largest entry
_BUDGET = 2**30  # nodes and arcs × steps
_FEWEST_STEPS = 256
_MOST_STEPS = 2**16


def limit_of(equation: Equation) -> np.ndarray | None:
    """Go on with the paper's steps until only rounding moves the iterate, and return it. None if it does not settle."""
    bound = equation.bound
    job = bound.job
    one_round = replace(bound.options, tol=0.0, max_iter=_ROUND)
    eps = float(np.finfo(job.options.dtype).eps)
    most_steps = min(max(_BUDGET // (job.nodes + job.arcs), _FEWEST_STEPS), _MOST_STEPS)
    patience = job.nodes + 2 * _ROUND  # a change can keep its size while it runs down a path through every node

    least_change = math.inf
    steps_without_progress = 0
    for _ in range(most_steps // _ROUND):
        stopping = Stopping(one_round, 0.0, bound.parameters.comm)
        equation.relax(stopping)
        loop = stopping.result
        if loop.status == Status.NON_FINITE:
            return None
        change = loop.changes[-1]
        steps_without_progress = 0 if change < least_change else steps_without_progress + _ROUND
        least_change = min(least_change, change)
        is_rounding = steps_without_progress > 0 and change <= NEAR_ROUNDING * eps * loop.size
        if is_rounding or change <= eps * loop.size:
            return bound.device.host(equation.value)
        if steps_without_progress > patience:
            break
    return None


def relative_error(found: np.ndarray, limit: np.ndarray | None) -> float:
    """max|found − limit| ÷ max|limit|, or NaN without a limit."""
    if limit is None:
        return math.nan
    error = float(np.abs(found - limit).max(initial=0))
    size = float(np.abs(limit).max(initial=0))
    return error / size if size else error


_DENSE_UP_TO = 400  # entries of z
_ARNOLDI_BUDGET = 2**17  # entries of z × restarts
_PRODUCT_BUDGET = 2**24  # entries of z × products


def on_a_cycle(graph: Graph) -> np.ndarray:
    """A mask of the nodes that lie on a cycle."""
    source, target = graph.edge_index
    component = graph.components("strong")
    cyclic = np.bincount(component)[component] > 1
    cyclic[source[source == target]] = True
    return cyclic


class _CyclicPart:
    """A on the nodes that lie on a cycle. The others add only zero eigenvalues, which rounding would scatter."""

    def __init__(self, model: BoundModel) -> None:
        self.model = model
        cyclic = model.bound.graph.derived(on_a_cycle)
        self.nodes = slice(None) if cyclic.all() else np.flatnonzero(cyclic)
        self.size = int(cyclic.sum()) * model.options.state_dim
        self._z = np.zeros((model.bound.graph.num_nodes, model.options.state_dim), model.options.dtype)
        model.device.clear(model.bound.buffers.b)

    def times(self, vector: np.ndarray) -> np.ndarray:
        """vector × A"""
        model = self.model
        self._z[self.nodes] = vector.reshape(-1, model.options.state_dim)
        model.device.upload(model.z.value, self._z)
        model.z.apply()
        return model.device.release(model.z.spare)[self.nodes].astype(vector.dtype).ravel()


def _mean_growth(A: _CyclicPart, vector: np.ndarray) -> float:
    """The factor by which repeated products grow, over the later half of them. It ends once that stops changing."""
    most_steps = min(max(_PRODUCT_BUDGET // A.size, 32), 512)
    growth: list[float] = []
    length = float(np.linalg.norm(vector))
    estimate = math.inf
    for step in range(1, most_steps + 1):
        vector /= length
        vector = A.times(vector)
        length = float(np.linalg.norm(vector))
        if length == 0:
            return 0.0
        growth.append(math.log(length))
        if step % 16 == 0:
            before = estimate
            estimate = math.exp(np.mean(growth[step // 2 :]))
            if abs(estimate - before) <= 1e-4 * estimate:
                break
    return estimate


def spectral_radius(model: BoundModel) -> float:
    """The spectral radius at the current states. The work is bounded, so on a large graph it is an estimate."""
    from scipy.sparse import linalg

    A = _CyclicPart(model)
    start = A.times(np.random.default_rng(0).random(A.size) - 0.5)
    if not start.any():
        return 0.0
    if A.size <= _DENSE_UP_TO:
        return float(np.abs(np.linalg.eigvals([A.times(row) for row in np.eye(A.size)])).max())
    if restarts := min(_ARNOLDI_BUDGET // A.size, 40):
        operator = linalg.LinearOperator((A.size, A.size), A.times, dtype=float)
        with contextlib.suppress(linalg.ArpackError):  # as with many eigenvalues of one size, on a ring
            values = linalg.eigs(operator, 4, v0=start, ncv=24, tol=1e-5, maxiter=restarts, return_eigenvectors=False)
            return float(np.abs(values).max())
    return _mean_growth(A, (start / np.abs(start).max()).astype(model.options.dtype))
