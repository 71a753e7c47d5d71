"""The paper's steps, but none for a connected component that has settled, and z starts from the last epoch's."""

from gnn_numba.engine.protocols import Solver
from gnn_numba.engine.solvers.plain import Plain
from gnn_numba.engine.stopping import Stopping


class Settling(Plain):
    warm = True

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping, skipping=True)


SOLVER: type[Solver] = Settling
