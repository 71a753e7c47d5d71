"""Each node reads its neighbours' newest values. Nodes go colour by colour, so threads cannot change the result.

Where ‖A‖₁ < 1 this converges whenever the paper's iteration does. Elsewhere either may fail alone, so a run that
stops making progress goes on with the paper's steps.
"""

from gnn_numba.engine.protocols import Solver
from gnn_numba.engine.solvers.plain import Plain
from gnn_numba.engine.stopping import Stopping


class GaussSeidel(Plain):
    warm, in_order, memory = True, True, 1

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping, in_order=True, skipping=True)
        if not stopping.done:
            if stopping.grew:
                self.equation.restart()
            self.equation.relax(stopping)


SOLVER: type[Solver] = GaussSeidel
