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

    @property
    def steps(self) -> int:
        return len(self.changes)


def forward(ops: Any, team: Team = ALONE) -> Loop:
    """Repeat x ← F(x, l) from the current states, then compute the outputs."""
    if ops.options.kind == "linear":
        ops.linear_setup()
    if ops.options.factored:
        ops.label_setup()
    loop = _iterate(ops, ops.transition, ops.x, team, give_up=False)
    ops.output()
    return loop


def backward(ops: Any, team: Team = ALONE, *, training: bool = False) -> tuple[Loop, np.ndarray]:
    """Return c + d + β ∂p/∂w, followed by the totals of `kernels.layout`.

    Where z runs away, d does not exist. Training then leaves it out, so that the penalty can pull the
    weights back to a contraction instead of being drowned.
    """
    ops.loss_gradient()
    ops.output_state_gradient()  # b
    ops.output_weight_gradient()  # c
    if ops.options.kind != "linear":
        ops.jacobian()  # A
        ops.column_norms()  # t_R
        if ops.options.penalty_weight > 0:
            ops.penalty_gradient()
    ops.device.clear(ops.z.value)
    give_up = training and ops.options.tol > 0
    loop = _iterate(ops, ops.adjoint, ops.z, team, give_up)  # z ← z A + b
    if not (give_up and _runs_away(loop.changes)):
        ops.transition_weight_gradient()  # d
    return loop, team.sum(ops.collect())


def _runs_away(changes: list[float]) -> bool:
    return changes[-1] > RUNAWAY * changes[0]


def _iterate(ops: Any, step: Callable[[Any, Any], None], iterate: Any, team: Team, give_up: bool) -> Loop:
    """Step until max|Δ| ≤ tol max|new iterate|. With tol = 0, take exactly max_iter steps."""
    tol, changes, settled = ops.options.tol, [], False
    for _ in range(ops.options.max_iter):
        step(iterate.value, iterate.spare)
        iterate.advance()
        change, size = team.max(*ops.residual(iterate))
        changes.append(change)
        if not (math.isfinite(change) and math.isfinite(size)):
            return Loop(Status.NON_FINITE, changes)
        settled = change <= tol * size
        if (settled and tol > 0) or (give_up and _runs_away(changes)):
            break
    return Loop(Status.CONVERGED if settled else Status.STEP_LIMIT, changes)
