"""When a fixed-point loop has converged, judged so that no part of the data can hide another.

With Δ_n the largest change among node n's entries and |v_n| the largest of those entries, a loop stops when

    max Δ_n ≤ tol max |v_n|,    and at every node    Δ_n ≤ tol max(|v_n|, floor).

The first test alone would let a hub set the scale for everyone. The floor spares nodes whose entries happen to
cancel, and those that z has barely reached. No hub can raise it: see `BoundModel.stopping_for_x` and `stopping_for_z`.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from gnn_numba.engine.hooks import Reducer
from gnn_numba.kernels.layout import Residual
from gnn_numba.options import Options

RUNAWAY = 1e4
"""A step this many times longer than the first shows that the loop diverges."""
_ROUNDING = 8  # units in the last place of the largest entry
_STALLED = 4  # steps without progress
_REVIEW = 6  # steps between looks at a solver's progress
_FLOAT_LIMITS = {
    name: (float(np.finfo(name).eps), float(np.finfo(name).tiny), float(np.finfo(name).max))
    for name in ("float32", "float64")
}


class Status(StrEnum):
    """How a fixed-point loop ended. Each member is also its own text.

    Examples:
        >>> Status.STEP_LIMIT == "step limit"
        True
    """

    CONVERGED = "converged"
    STEP_LIMIT = "step limit"
    NON_FINITE = "non-finite"
    FIXED_STEPS = "fixed steps"
    """BACKWARD took the steps that `backward` or `backward_steps` asks for, and was not meant to converge."""

    @property
    def is_success(self) -> bool:
        """Whether the loop did what it was meant to."""
        return self in (Status.CONVERGED, Status.FIXED_STEPS)


@dataclass(frozen=True)
class LoopResult:
    """How one run of a fixed-point loop went."""

    status: Status
    steps: int
    changes: list[float] = field(default_factory=list)
    """max|Δ| of each step. An unrolled BACKWARD measures none."""
    size: float = 0.0
    """The largest entry of the last iterate."""
    b_size: float = 0.0
    """max|b|, in BACKWARD."""

    @property
    def ran_away(self) -> bool:
        """Whether the steps grew so much that the loop plainly diverges."""
        return self.changes[-1] > RUNAWAY * self.changes[0]


class Stopping:
    """The stopping test of one run of a loop. With tol = 0 it asks for exactly max_iter steps."""

    def __init__(self, options: Options, floor: float, reducer: Reducer, b_size: float = 0.0) -> None:
        self.tol = options.tol
        self.max_iter = options.max_iter
        self.reducer = reducer
        self.b_size = b_size
        self._eps, self._tiny, self._huge = _FLOAT_LIMITS[options.dtype]
        self.gain = 1 / max(self.tol, self._eps**2) if self.tol else 0.0
        """1 / tol. A node still moves while gain × its change exceeds its size."""
        self.floor = max(floor, self.gain * self._tiny)  # smaller numbers have too few digits for a test
        self.ends_on_runaway = False
        """Whether to stop as soon as the loop plainly diverges."""
        self.done = False
        self._status = Status.STEP_LIMIT
        self._steps: list[Residual] = []

    def observe(self, residual: Residual) -> None:
        """Take note of one step, and decide whether the loop is `done`."""
        step = Residual(*self.reducer.max(*residual))
        self._steps.append(step)
        if not (math.isfinite(step.change) and math.isfinite(step.size)):
            self._status = Status.NON_FINITE
            self.done = True
            return
        is_small = step.change <= self.tol * step.size or step.change < self._tiny
        settled = is_small and self._no_node_moves()
        self._status = Status.CONVERGED if settled else Status.STEP_LIMIT
        ran_away = self.ends_on_runaway and step.change > RUNAWAY * self._steps[0].change
        self.done = (settled and self.tol > 0) or ran_away or len(self._steps) == self.max_iter

    def _no_node_moves(self) -> bool:
        """Whether each node has settled, or is stirred only by rounding in large neighbours, which never ends."""
        last = self._steps[-1]
        if not last.pending:
            return True
        stalled = len(self._steps) > _STALLED and last.pending >= self._steps[-1 - _STALLED].pending
        noise = min(_ROUNDING * self._eps * last.size, self.floor / 10)  # a huge state must not pass for rounding
        return stalled and last.pending <= self.gain * noise

    @property
    def change(self) -> float:
        """max|Δ| of the last step."""
        return self._steps[-1].change

    @property
    def grew(self) -> bool:
        """Whether the last step was longer than the first."""
        return self.change > self._steps[0].change

    @property
    def stuck(self) -> bool:
        """Whether this step is one of the regular reviews, and the loop has made no progress since the last.

        A solver that takes other steps than the paper's should then fall back on those.
        """
        if len(self._steps) <= _REVIEW or len(self._steps) % _REVIEW:
            return False
        now, then = self._steps[-1], self._steps[-1 - _REVIEW]
        return now.change >= then.change and now.pending >= then.pending

    def steps_left(self, until_review: bool = False) -> int:
        """The steps up to the limit or, with `until_review`, until `stuck` can next be true."""
        if self.ends_on_runaway and not self._steps:  # the first step sets the limit for the others
            return 1
        left = self.max_iter - len(self._steps)
        return min(left, _REVIEW - len(self._steps) % _REVIEW) if until_review else left

    def limits(self) -> list[float]:
        """What a device needs to take several steps, and to pause after any that could be the last.

        These are the gain, the floor, the size of the last iterate, a change above which the loop may have run away,
        a change below which it has settled in any case, and the relative size of rounding.
        """
        size = self._steps[-1].size if self._steps else 0.0
        runaway = self._huge
        if self.ends_on_runaway:
            first_change = self._steps[0].change if self._steps else 0.0
            runaway = min(RUNAWAY / 2 * first_change, self._huge)
        return [self.gain, min(self.floor, self._huge), size, runaway, self._tiny, _ROUNDING * self._eps]

    @property
    def result(self) -> LoopResult:
        """How the loop has gone so far."""
        changes = [step.change for step in self._steps]
        return LoopResult(self._status, len(changes), changes, self._steps[-1].size, self.b_size)


class FixedSteps(Stopping):
    """Asks for exactly so many steps, unless a value is not finite."""

    def __init__(self, options: Options, steps: int, reducer: Reducer) -> None:
        super().__init__(options, 0.0, reducer)
        self.max_iter = steps

    def observe(self, residual: Residual) -> None:
        super().observe(residual)
        if self._status != Status.NON_FINITE:
            self._status = Status.FIXED_STEPS
            self.done = len(self._steps) == self.max_iter
