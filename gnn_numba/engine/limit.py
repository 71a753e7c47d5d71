"""The fixed point itself, as far as the precision allows. Errors are measured from it."""

import math
from dataclasses import replace

import numpy as np

from gnn_numba.engine.loops import Equation
from gnn_numba.engine.stopping import Status, Stopping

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
