"""When a fixed-point loop has converged, judged so that no part of the data can hide another.

With Δ_n the largest change among node n's entries and |v_n| the largest of those entries, a loop stops when

    max Δ_n ≤ tol max |v_n|,    and at every node    Δ_n ≤ tol max(|v_n|, floor).

The first test alone would let a hub set the scale for everyone. The floor spares nodes whose entries happen to
cancel, and those that z has barely reached. No hub can raise it: see `BoundGraph.stopping_for_x` and `_for_z`.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from gnn_numba.engine.team import Team
from gnn_numba.kernels.layout import Residual
from gnn_numba.options import Options

RUNAWAY = 1e4
"""A step this many times longer than the first shows that the loop diverges."""
_ROUNDING = 8  # units in the last place of the largest entry
_STALLED = 4  # steps without progress
_LIMITS = {name: (float(np.finfo(name).eps), float(np.finfo(name).tiny)) for name in ("float32", "float64")}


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
    def ran_away(self) -> bool:
        return self.changes[-1] > RUNAWAY * self.changes[0]


class Stopping:
    """The judge of one run of a loop. With tol = 0 it asks for exactly max_iter steps."""

    def __init__(self, options: Options, floor: float, team: Team) -> None:
        self.tol, self.max_iter, self.team = options.tol, options.max_iter, team
        self.eps, self.tiny = _LIMITS[options.dtype]
        self.gain = 1 / max(self.tol, self.eps**2) if self.tol else 0.0
        self.floor = max(floor, self.gain * self.tiny)  # below `tiny`, numbers have too few digits for a test
        self.gives_up = False
        """Whether to stop as soon as the loop runs away."""
        self.done, self._status = False, Status.STEP_LIMIT
        self._steps: list[Residual] = []

    def observe(self, residual: Residual) -> None:
        """Take note of one step. This rank's residual is combined with the others'."""
        self._steps.append(step := Residual(*self.team.max(*residual)))
        if not (math.isfinite(step.change) and math.isfinite(step.size)):
            self.done, self._status = True, Status.NON_FINITE
            return
        settled = (step.change <= self.tol * step.size or step.change < self.tiny) and self._no_node_moves()
        self._status = Status.CONVERGED if settled else Status.STEP_LIMIT
        lost = self.gives_up and step.change > RUNAWAY * self._steps[0].change
        self.done = (settled and self.tol > 0) or lost or len(self._steps) == self.max_iter

    def _no_node_moves(self) -> bool:
        """Rounding in large neighbours can stir a small node for ever. That is as settled as it can be."""
        last = self._steps[-1]
        stalled = len(self._steps) > _STALLED and last.pending >= self._steps[-1 - _STALLED].pending
        noise = min(_ROUNDING * self.eps * last.size, self.floor / 10)  # a huge state must not pass for rounding
        return not last.pending or (stalled and last.pending <= self.gain * noise)

    @property
    def loop(self) -> Loop:
        return Loop(self._status, [step.change for step in self._steps], self._steps[-1].size)
