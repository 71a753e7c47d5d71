"""The paper's iteration."""

from gnn_numba.engine.solvers import Solver
from gnn_numba.engine.stopping import Stopping


class Plain(Solver):
    """Every step reads only the previous iterate, and z starts from zero."""

    takes_the_papers_steps = True

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping)


SOLVER: type[Solver] = Plain
