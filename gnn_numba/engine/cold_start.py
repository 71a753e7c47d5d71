"""FORWARD as `predict` runs it, from x = 0 to a stable fixed point, and whether training's warm states are still those.

An epoch starts from the last one's states. Where F has several fixed points, they can follow one that a start from
zero no longer reaches. Where F is slow, or `max_iter` cuts it short, they can lag behind such a start, or get further.
"""

from enum import Enum, auto

import numpy as np

from gnn_numba.engine import epoch
from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.stopping import LoopResult, Status, Stopping

_NUDGE = 1e-3  # of the largest state
_STEPS_AFTER_THE_NUDGE = 32


def cold_forward(model: BoundModel) -> LoopResult:
    """Find the states from zero, and compute the outputs.

    Other steps than the paper's can end at an unstable fixed point. The paper's then start again.
    """
    model.x.restart()
    loop = epoch.forward(model)
    may_be_unstable = not model.solver_type.takes_the_papers_steps and model.options.tol > 0
    if loop.status != Status.CONVERGED or not may_be_unstable or _returns_after_a_nudge(model, loop.size):
        return loop
    model.x.restart()
    stopping = model.stopping_for_x()
    model.x.relax(stopping)
    model.G.output()
    return stopping.result


def _returns_after_a_nudge(model: BoundModel, size: float) -> bool:
    """Whether the paper's steps shrink, from a random point near the states. The states stay as they are."""
    device, options = model.device, model.options
    states = device.host(model.x.value)
    nudge = np.random.default_rng(0).uniform(-_NUDGE * size, _NUDGE * size, states.shape)
    device.upload(model.x.value, (states + nudge).astype(states.dtype))
    until_it_is_back = options.changed({"tol": _NUDGE**2, "max_iter": _STEPS_AFTER_THE_NUDGE})
    stopping = Stopping(until_it_is_back, size, model.parameters.comm)
    model.x.relax(stopping)
    device.upload(model.x.value, states)
    loop = stopping.result
    if loop.status != Status.STEP_LIMIT:
        return loop.status == Status.CONVERGED
    return loop.amplitude(loop.steps) < loop.amplitude(loop.steps // 2)


_APART = 0.05
"""Two states differ if they are further apart than this share of their size, and than five times `tol`."""
_ROWS_AT_ONCE = 2**14


class Drift(Enum):
    """How the states of an epoch compare with those of a cold start."""

    NONE = auto()
    OUT_OF_STEP = auto()
    """They are on the way to the same fixed point, but elsewhere on that way."""
    LOST = auto()
    """They are at a fixed point that a cold start does not find."""


def forward_as_in_predict(model: BoundModel, from_zero: bool = True) -> LoopResult:
    """FORWARD in training, stopped where `predict` would stop it."""
    aim = model.aim_of_x
    model.aim_of_x = aim._replace(bounds_error=True)
    loop = cold_forward(model) if from_zero else epoch.forward(model)
    model.aim_of_x = aim
    return loop


def audit(model: BoundModel) -> tuple[Drift, LoopResult]:
    """Compare the next epoch's states with a cold start, whose loop is returned too. The states stay as they are."""
    device = model.device
    start, cold_states = model.bound.buffers.b, model.bound.buffers.norms  # which are idle between epochs
    device.copy(start, model.x.value)
    cold = forward_as_in_predict(model)
    device.copy(cold_states, model.x.value)
    device.copy(model.x.value, start)
    states = device.release(cold_states)

    def arrives_there(warm: LoopResult) -> bool:
        if model.options.seeks_fixed_point and not (warm.status.is_success and cold.status.is_success):
            return warm.status.is_success == cold.status.is_success
        found = device.release(model.x.value)
        least_size = min(model.parameters.state_unit(), cold.size)
        share = max(_APART, 5 * model.options.tol)
        pieces = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(states), _ROWS_AT_ONCE))
        is_far = any(_differ(found[rows], states[rows], least_size, share) for rows in pieces)
        return not model.parameters.comm.max(float(is_far))[0]

    drift = Drift.NONE
    if not arrives_there(epoch.forward(model)):
        warm = forward_as_in_predict(model, from_zero=False)
        is_lost = model.options.seeks_fixed_point and warm.status.is_success and not arrives_there(warm)
        drift = Drift.LOST if is_lost else Drift.OUT_OF_STEP
    device.copy(model.x.value, start)
    return drift, cold


def _differ(found: np.ndarray, states: np.ndarray, least_size: float, share: float) -> bool:
    """Whether any row is further from its state than this share of that state's size."""
    with np.errstate(invalid="ignore"):
        distances = np.abs(found - states)
        suspects = np.unique(np.flatnonzero(distances > share * least_size) // states.shape[1])
        return bool((distances[suspects].max(1) > share * np.abs(states[suspects]).max(1)).any())


def penalty_gradient_at_zero(model: BoundModel) -> np.ndarray:
    """β ∂p/∂w at x = 0, where a cold start begins. Saturated units hide from the penalty how steep F is there."""
    model.x.restart()
    model.F.setup()
    model.F.jacobian()
    model.penalty.column_norms()
    model.penalty.penalty_gradient()
    return model.parameters.collect().gradient
