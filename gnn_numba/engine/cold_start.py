"""FORWARD as `predict` runs it: from x = 0 to a stable fixed point."""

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
