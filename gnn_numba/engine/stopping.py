"""When a fixed-point loop stops. docs/convergence.md gives the reasons.

Let Δ_n be the largest change among node n's entries, and |v_n| the largest of those entries. A step is *small* when

    max Δ_n ≤ ε max |v_n|,    and at every node    Δ_n ≤ ε max(|v_n|, floor).

The first test alone would let a hub set the scale for everyone. The floor spares nodes whose entries happen to
cancel, and those that z has barely reached. No hub can raise it: see `BoundModel.stopping_for_x` and `stopping_for_z`.

The paper stops at ε = tol, and so do the epochs of training. But at a rate ρ, the fixed point is still 1 ÷ (1 − ρ) such
steps away: that number is the *horizon*. A loop whose result a user gets stops at ε = tol ÷ horizon. A slow mode can
lie unseen beneath a fast one, so the horizon is not taken from the rate that the first steps show.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from gnn_numba.engine.protocols import Communicator
from gnn_numba.kernels.layout import Residual
from gnn_numba.options import Options

RUNAWAY = 1e4
"""A step this many times longer than the first shows that the loop diverges."""
HORIZON = 250
"""The least horizon. It leaves even an unseen mode of rate 0.999 within 4 tol. A longer loop's is its own length."""
_FIRST_REVIEW = 25  # the step at which the iterate is first reviewed. Each later review comes after twice as many
UNREVIEWED = 2 * _FIRST_REVIEW
"""Up to this step no review has an effect. It is the step limit of the authors' toolbox."""
_ROUNDING = 8  # units in the last place of the largest entry
_STALLED = 4  # steps without progress
_TRIAL = 6  # steps between looks at the progress of a solver that takes other steps than the paper's
_FLOAT_LIMITS = {
    name: (float(np.finfo(name).eps), float(np.finfo(name).tiny), float(np.finfo(name).max))
    for name in ("float32", "float64")
}


class Status(StrEnum):
    """How a fixed-point loop ended. Each member is also its own text, such as "step limit".

    Examples:
        >>> from gnn_numba import GNN, Graph
        >>> GNN(max_iter=1).diagnose(Graph([[0, 1], [1, 0]], [1.0, -1.0])).status.is_success
        False
    """

    CONVERGED = "converged"
    STEP_LIMIT = "step limit"
    """It reached its limit, or was given up because more steps would not help."""
    NON_FINITE = "non-finite"
    FIXED_STEPS = "fixed steps"
    """BACKWARD took the steps that `backward` or `backward_steps` asks for, and was not meant to converge."""

    @property
    def is_success(self) -> bool:
        """Whether the loop did what it was meant to."""
        return self in (Status.CONVERGED, Status.FIXED_STEPS)


class Aim(NamedTuple):
    """What a loop is run for. A `max_iter` of the user's replaces all but the first field."""

    bounds_error: bool
    """Whether `tol` bounds the distance from the fixed point, or only the last step."""
    most_steps: int
    patience: int
    """The steps after which a loop that swings is given up."""
    must_halve: bool = False
    """Whether it is also given up if its steps have not halved from one review to the next."""


RESULT = Aim(bounds_error=True, most_steps=100_000, patience=800)
VALIDATION = Aim(bounds_error=True, most_steps=10_000, patience=100)
EPOCH = Aim(bounds_error=False, most_steps=2000, patience=100)
PENALISED_EPOCH = EPOCH._replace(must_halve=True)
"""Under the penalty, a slow loop is a fault that the next updates mend. It is not worth many steps."""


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
    growth: float = 1.0
    """The factor by which the largest entry grew in the later half of the steps."""

    @property
    def ran_away(self) -> bool:
        """Whether the steps grew so much that the loop plainly diverges."""
        return self.changes[-1] > RUNAWAY * self.changes[0]

    @property
    def rate(self) -> float:
        """The mean factor by which the change shrank in each of the last steps. NaN after a single step."""
        if self.steps < 2 or not self.changes[0] > 0:
            return math.nan
        span = max(1, min(6, self.steps // 4 * 2))  # even, since the change alternates on bipartite graphs
        before = self.changes[-1 - span]
        return (self.changes[-1] / before) ** (1 / span) if before else 0.0

    def amplitude(self, step: int) -> float:
        """The longest step among the last quarter of those up to this one."""
        return max(self.changes[3 * step // 4 : step])


class _Review(NamedTuple):
    """What a loop remembers of its iterate until the next review."""

    step: int
    rows: np.ndarray
    have_moved: np.ndarray
    """A mask of the nodes that moved far since the review before."""


class Stopping:
    """The stopping test of one run of a loop. With tol = 0 it asks for a fixed number of steps."""

    def __init__(
        self, options: Options, floor: float, comm: Communicator, b_size: float = 0.0, aim: Aim = EPOCH
    ) -> None:
        self._eps, self._tiny, self._huge = _FLOAT_LIMITS[options.dtype]
        finest = _ROUNDING / 2 * self._eps
        self.tol = min(max(options.tol, finest), 1 / finest) if options.tol else 0.0
        """The user's, within what the precision can tell apart."""
        self.max_iter = (options.max_iter or aim.most_steps) if self.tol else options.fixed_steps
        self.comm = comm
        self.b_size = b_size
        self.ends_on_runaway = False
        """Whether to stop as soon as the loop plainly diverges."""
        self.done = False
        self._aim = aim
        self._bounds_error = aim.bounds_error and self.tol > 0
        self._may_give_up = options.seeks_fixed_point
        self._given_floor = floor
        self._status = Status.STEP_LIMIT
        self._steps: list[Residual] = []
        self._last_review: _Review | None = None
        self._plan_review()
        self._set_horizon(HORIZON if self._bounds_error else 1, least=min(self.tol, finest))

    def _set_horizon(self, horizon: float, least: float) -> None:
        """Let ε be tol ÷ horizon, but at least `least`, as the precision has its limit."""
        self.epsilon = max(self.tol / horizon, least)
        self.gain = 1 / self.epsilon if self.tol else 0.0
        """1 ÷ ε. A node still moves while gain × its change exceeds its size."""
        raised = self._given_floor * (1 if self._steps else self.tol * self.gain)
        self.floor = max(raised, self.gain * self._tiny)  # smaller numbers have too few digits for a test

    # After each step

    def observe(self, residual: Residual) -> None:
        """Take note of one step, and decide whether the loop is `done`."""
        step = Residual(*self.comm.max(*residual))
        self._steps.append(step)
        if not (math.isfinite(step.change) and math.isfinite(step.size)):
            self._status = Status.NON_FINITE
            self.done = True
            return
        is_small = step.change <= self.epsilon * step.size or step.change < self._tiny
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
        return stalled and last.pending <= self.gain * self._noise

    @property
    def _noise(self) -> float:
        """The change that rounding can cause at any node. A huge state must not let a true change pass for that."""
        floor = max(self._given_floor, self.gain * self._tiny)
        return min(_ROUNDING * self._eps * self._steps[-1].size, floor / 10)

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
        """Whether this step ends a trial, and the loop has made no progress in it.

        A solver that takes other steps than the paper's should then fall back on those.
        """
        if len(self._steps) <= _TRIAL or len(self._steps) % _TRIAL:
            return False
        now, then = self._steps[-1], self._steps[-1 - _TRIAL]
        return now.change >= then.change and now.pending >= then.pending

    @property
    def result(self) -> LoopResult:
        """How the loop has gone so far."""
        changes = [step.change for step in self._steps]
        size, midway = self._steps[-1].size, self._steps[(len(changes) - 1) // 2].size
        return LoopResult(self._status, len(changes), changes, size, self.b_size, size / midway if midway else 1.0)

    # For a device that takes several steps at once

    def steps_left(self, until_stuck: bool = False) -> int:
        """The steps up to the next review or the limit or, with `until_stuck`, until `stuck` can next be true."""
        if self.ends_on_runaway and not self._steps:  # the first step sets the limit for the others
            return 1
        left = min(self._next_review, self.max_iter) - len(self._steps)
        return min(left, _TRIAL - len(self._steps) % _TRIAL) if until_stuck else left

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

    # Reviews of a long loop. Single steps cannot tell a slow drift from rounding, or a swing from a passing wave.

    def _plan_review(self) -> None:
        steps = len(self._steps)
        self._next_review = max(2 * steps, _FIRST_REVIEW) if self._bounds_error or self._may_give_up else self.max_iter
        if self._bounds_error and steps < self.max_iter - 1:
            self._next_review = min(self._next_review, self.max_iter - 1)

    @property
    def wants_review(self) -> bool:
        return not self.done and len(self._steps) >= self._next_review

    def review(self, rows: np.ndarray) -> None:
        """Compare a copy of the iterate with that of the last review. It may change ε, or give the loop up."""
        loop, last = self.result, self._last_review
        shift = np.abs(rows if last is None else rows - last.rows).max(1, initial=0)
        self._last_review = _Review(loop.steps, rows, shift > loop.changes[-1] / 10)
        self._plan_review()
        if last is not None:
            window = loop.steps - last.step
            sizes = np.maximum(np.abs(rows).max(1, initial=0), min(self.floor, loop.size))
            stands = shift <= window * self.epsilon * sizes + self._noise  # so the node's mean step is small
            farthest, any_drifts, any_has_stopped = self.comm.max(
                float(shift.max(initial=0)), float(not stands.all()), float((stands & last.have_moved).any())
            )
            goes_nowhere = farthest <= window / 4 * loop.amplitude(loop.steps)
            only_trembles = goes_nowhere and not any_drifts and loop.changes[-1] <= loop.amplitude(last.step)
            if self._bounds_error and only_trembles:  # then the fixed point is within one step
                self._set_horizon(1, least=_ROUNDING * self._eps)
            elif self._bounds_error:
                self._set_horizon(max(HORIZON, loop.steps), least=self._eps)
            if self._may_give_up:
                self._give_up_if_hopeless(loop, is_in_a_rut=goes_nowhere and not any_has_stopped)
        if self._bounds_error and loop.steps == self.max_iter - 1 and loop.rate < 1:
            # No step is left to look for an unseen mode, so the last is judged by the rate that shows.
            horizon = max(1, loop.rate / (1 - loop.rate))
            if self.tol / horizon > self.epsilon:
                self._set_horizon(horizon, least=0)

    def _give_up_if_hopeless(self, loop: LoopResult, is_in_a_rut: bool) -> None:
        amplitudes = [loop.amplitude(loop.steps // parts) for parts in (4, 2, 1)]
        is_steady = max(amplitudes) <= 1.15 * min(amplitudes)
        if is_in_a_rut and is_steady and loop.steps >= self._aim.patience:
            self.done = True
            if amplitudes[-1] <= _ROUNDING * self._eps * loop.size:
                self._status = Status.CONVERGED
        if self._aim.must_halve and amplitudes[-1] > amplitudes[-2] / 2:
            self.done = True


class FixedSteps(Stopping):
    """Asks for exactly so many steps, unless a value is not finite."""

    def __init__(self, options: Options, steps: int, comm: Communicator) -> None:
        super().__init__(options.changed({"max_iter": steps}), 0.0, comm)

    def observe(self, residual: Residual) -> None:
        super().observe(residual)
        if self._status != Status.NON_FINITE:
            self._status = Status.FIXED_STEPS
            self.done = len(self._steps) == self.max_iter
