"""FORWARD and BACKWARD of Scarselli et al. (2009), Table I, for every model, schedule, solver and backend.

`gnn_numba/reference.py` has the same two procedures in plain NumPy. Here each line launches kernels, which leave their
results in the model's buffers. The kernels of F are chosen in `schedules/`, and the loops run in `loops.py`.

The paper's gradient is the implicit one. `_through_time` is the alternative that the paper was designed to avoid.
"""

from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.protocols import Loss
from gnn_numba.engine.stopping import LoopResult, Status

_MOST_SHRINKAGE = 2
"""The last z is a worse start than zero once b has shrunk by more than this factor."""


def forward(model: BoundModel) -> LoopResult:
    """Find the states, starting from the current ones, and compute the outputs."""
    model.F.setup()  # the parts of F that do not depend on x
    stopping = model.stopping_for_x()
    with model.recording():
        model.solver(model.x).solve(stopping)  # repeat x ← F(x, l)
    model.G.output()  # o = G(x, l)
    return stopping.result


def backward(
    model: BoundModel,
    loss: Loss,
    *,
    penalty: bool = True,
    last_b_size: float = 0.0,
    repair_after: LoopResult | None = None,
) -> LoopResult:
    """Add c + d + β ∂p/∂w to the gradient of the parameters, and e, p and t_R to their totals.

    Args:
        penalty: whether to include the penalty.
        last_b_size: max|b| of the equation that the current z solves, if z may start from there and not from zero.
        repair_after: in training, how FORWARD ended. Where there is no stable fixed point, d does not exist and is
            left out, so that the penalty alone can restore contraction.
    """
    F, G = model.F, model.G
    options = model.options
    penalising = model.is_penalised and options.penalty_weight > 0
    repairing = repair_after is not None and penalising and options.tol > 0 and not options.is_unrolled
    swinging = repairing and repair_after is not None and _swings(repair_after)

    G.loss_gradient(loss)  # ∂e/∂o
    G.output_state_gradient()  # b = ∂e/∂o ∂G/∂x
    G.output_weight_gradient()  # c = ∂e/∂o ∂G/∂w
    if swinging:
        model.x.restart()  # saturated states would hide from the penalty the nodes that cause the swing
    if model.is_penalised:
        F.jacobian()  # A = ∂F/∂x
    if model.is_penalised and penalty:
        model.penalty.column_norms()  # p and t_R
    if penalising and penalty:
        model.penalty.penalty_gradient()  # β ∂p/∂w
    if options.is_unrolled:
        return _through_time(model)

    stopping = model.stopping_for_z(loss)
    stopping.ends_on_runaway = repairing
    if not 0 < last_b_size <= _MOST_SHRINKAGE * stopping.b_size:
        model.z.restart()
    model.solver(model.z).solve(stopping)  # repeat z ← z A + b
    result = stopping.result
    if not (swinging or (repairing and result.ran_away)):
        model.add_d()  # d = z ∂F/∂w
    return result


def _through_time(model: BoundModel) -> LoopResult:
    """Add d = Σ_t z(t) ∂F/∂w at x(t − 1), where z(k) = b and z(t − 1) = z(t) A at x(t − 1)."""
    tape, z, b = model.tape, model.z, model.bound.buffers.b
    model.device.copy(z.value, b)
    model.device.clear(b)  # so that a step of z is z A alone
    try:
        for t in range(tape.steps, 0, -1):
            z.tell_watchers()
            tape.go_to(t - 1)
            model.F.jacobian()
            model.add_d()
            if t > 1:
                z.apply()
                z.advance()
    finally:  # also after Ctrl-C, as a pullback may be called again
        tape.go_to(tape.steps)
    return LoopResult(Status.FIXED_STEPS, tape.steps)


def _swings(loop: LoopResult) -> bool:
    """Whether the iterate still takes large steps that have stopped shrinking."""
    if loop.status != Status.STEP_LIMIT or loop.steps < 10:
        return False
    midway = loop.changes[loop.steps // 2]
    return loop.changes[-1] > max(0.9 * midway, 0.01 * loop.size)
