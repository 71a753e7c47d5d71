"""FORWARD and BACKWARD of Scarselli et al. (2009), Table I, for every model, schedule and backend.

`ops` is a `Schedule`, or the instrumentation's wrapper around one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from gnn_numba.team import ALONE, Team

RUNAWAY = 1e4
"""A step this many times longer than the first shows that the loop diverges."""


class Status(StrEnum):
    """How a fixed-point loop ended."""

    CONVERGED = "converged"
    STEP_LIMIT = "step limit"
    NON_FINITE = "non-finite"


@dataclass(frozen=True)
class Loop:
    status: Status
    changes: list[float]  # max|Δ| of each step
    size: float  # max|last iterate|

    @property
    def steps(self) -> int:
        return len(self.changes)

    @property
    def swings(self) -> bool:
        """Whether the iterate still takes large steps that have stopped shrinking."""
        last, midway = self.changes[-1], self.changes[self.steps // 2]
        return self.status == Status.STEP_LIMIT and self.steps >= 10 and last > max(0.9 * midway, 0.01 * self.size)


def forward(ops: Any, team: Team = ALONE) -> Loop:
    """Repeat x ← F(x, l) from the current states, then compute the outputs."""
    if ops.options.kind == "linear":
        ops.linear_setup()
    if ops.job.factored:
        ops.label_setup()
    loop = _iterate(ops, ops.transition, ops.x, team, give_up=False)
    ops.output()
    return loop


def backward(ops: Any, team: Team = ALONE, *, training_after: Loop | None = None) -> tuple[Loop, np.ndarray]:
    """Return c + d + β ∂p/∂w, followed by the totals of `kernels.layout`.

    Without a stable fixed point, d does not exist. Training, which passes its FORWARD loop, then leaves d
    out so that the penalty can restore contraction. If the states swing, it also takes the penalty at
    x = 0, because saturated states hide the nodes that cause the swing.
    """
    options = ops.options
    repairs = training_after is not None and options.tol > 0 and options.kind != "linear" and options.penalty_weight > 0
    swings = repairs and training_after is not None and training_after.swings
    ops.loss_gradient()
    ops.output_state_gradient()  # b
    ops.output_weight_gradient()  # c
    if swings:
        ops.device.clear(ops.x.value)
    if options.kind != "linear":
        ops.jacobian()  # A
        ops.column_norms()  # t_R
        if options.penalty_weight > 0:
            ops.penalty_gradient()
    ops.device.clear(ops.z.value)
    loop = _iterate(ops, ops.adjoint, ops.z, team, give_up=repairs)  # z ← z A + b
    if not (swings or (repairs and _runs_away(loop.changes))):
        ops.transition_weight_gradient()  # d
    return loop, team.sum(ops.collect())


def _runs_away(changes: list[float]) -> bool:
    return changes[-1] > RUNAWAY * changes[0]


def _iterate(ops: Any, step: Callable[[Any, Any], None], iterate: Any, team: Team, give_up: bool) -> Loop:
    """Step until max|Δ| ≤ tol max|new iterate|. With tol = 0, take exactly max_iter steps."""
    tol, changes, settled = ops.options.tol, [], False
    smallest = np.finfo(ops.options.dtype).tiny  # below it, numbers have too few digits to meet a relative test
    for _ in range(ops.options.max_iter):
        step(iterate.value, iterate.spare)
        iterate.advance()
        change, size = team.max(*ops.residual(iterate))
        changes.append(change)
        if not (math.isfinite(change) and math.isfinite(size)):
            return Loop(Status.NON_FINITE, changes, size)
        settled = change <= tol * size or change < smallest
        if (settled and tol > 0) or (give_up and _runs_away(changes)):
            break
    return Loop(Status.CONVERGED if settled else Status.STEP_LIMIT, changes, size)
