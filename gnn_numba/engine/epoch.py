"""FORWARD and BACKWARD of Scarselli et al. (2009), Table I, for every model, schedule, solver and backend."""

from gnn_numba.engine.protocols import Loss, Schedule
from gnn_numba.engine.stopping import Loop, Stopping


class Guard:
    """Where BACKWARD lets training step in when there is no stable fixed point. This one never does."""

    def before_jacobian(self, ops: Schedule) -> None:
        pass

    def before_adjoint(self, stopping: Stopping) -> None:
        pass

    def trusts(self, adjoint: Loop) -> bool:
        return True


UNGUARDED = Guard()
_SHRUNK = 2


def forward(ops: Schedule) -> Loop:
    """Find the states, starting from the current ones, and compute the outputs."""
    ops.setup()
    stopping = ops.stopping_for_x()
    ops.solver(ops.x).solve(stopping)  # repeat x ← F(x, l)
    ops.output()  # o = G(x, l)
    return stopping.loop


def backward(ops: Schedule, loss: Loss, *, penalty: bool = True, warm: float = 0.0, guard: Guard = UNGUARDED) -> Loop:
    """Add c + d + β ∂p/∂w to the gradient of the parameters, and e, p and t_R to their totals.

    z starts from zero, or from where it is if it solved the equation of a b of size `warm`, and b has not shrunk
    much since: a z that is far too large is a worse start than zero.
    """
    ops.loss_gradient(loss)  # ∂e/∂o
    ops.output_state_gradient()  # b = ∂e/∂o ∂G/∂x
    ops.output_weight_gradient()  # c = ∂e/∂o ∂G/∂w
    if ops.penalised:
        guard.before_jacobian(ops)
        ops.jacobian()  # A = ∂F/∂x
        if penalty:
            ops.column_norms()  # p and t_R
        if penalty and ops.options.penalty_weight > 0:
            ops.penalty_gradient()  # β ∂p/∂w
    stopping = ops.stopping_for_z(loss)
    guard.before_adjoint(stopping)
    if not 0 < warm <= _SHRUNK * stopping.drive:
        ops.z.restart()
    ops.solver(ops.z).solve(stopping)  # repeat z ← z A + b
    adjoint = stopping.loop
    if guard.trusts(adjoint):
        ops.transition_weight_gradient()  # d = z ∂F/∂w
    return adjoint
