"""What training does in an epoch that has no stable fixed point.

d does not exist there, so it is left out, and the penalty alone can restore contraction. If the states swing,
the penalty is taken at x = 0, because saturated states hide the nodes that cause the swing.
"""

from gnn_numba.engine.epoch import UNGUARDED, Guard
from gnn_numba.engine.protocols import Schedule
from gnn_numba.engine.stopping import Loop, Status, Stopping


def _swings(loop: Loop) -> bool:
    """Whether the iterate still takes large steps that have stopped shrinking."""
    last, midway = loop.changes[-1], loop.changes[loop.steps // 2]
    return loop.status == Status.STEP_LIMIT and loop.steps >= 10 and last > max(0.9 * midway, 0.01 * loop.size)


class _Repair(Guard):
    def __init__(self, forward: Loop) -> None:
        self.swings = _swings(forward)

    def before_jacobian(self, ops: Schedule) -> None:
        if self.swings:
            ops.x.restart()

    def before_adjoint(self, stopping: Stopping) -> None:
        stopping.gives_up = True

    def trusts(self, adjoint: Loop) -> bool:
        return not (self.swings or adjoint.ran_away)


def guard_after(forward: Loop, ops: Schedule) -> Guard:
    """A repair needs a penalty to do it, and loops that are meant to converge."""
    return _Repair(forward) if ops.penalised and ops.options.penalty_weight > 0 and ops.options.tol > 0 else UNGUARDED
