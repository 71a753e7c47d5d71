"""The paper's iteration, without the steps that would change nothing."""

from gnn_numba.engine.solvers import Solver
from gnn_numba.engine.stopping import Stopping


class Settling(Solver):
    """A connected component that has settled takes no more steps, and z starts from the last epoch's."""

    warm = True
    takes_the_papers_steps = True

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping, skipping=True)


SOLVER: type[Solver] = Settling
