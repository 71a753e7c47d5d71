"""The paper's iteration: every step reads only the previous iterate, and z starts from zero."""

from gnn_numba.engine.protocols import Equation, Solver, Workshop
from gnn_numba.engine.stopping import Stopping


class Plain:
    warm, in_order, memory = False, False, 0

    def __init__(self, equation: Equation, workshop: Workshop) -> None:
        self.equation = equation

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping)


SOLVER: type[Solver] = Plain
