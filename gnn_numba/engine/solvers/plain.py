"""The paper's iteration: every step reads only the previous iterate."""

from gnn_numba.engine.protocols import Device, Equation, Solver
from gnn_numba.engine.stopping import Stopping


class Plain:
    def __init__(self, equation: Equation, device: Device) -> None:
        self.equation = equation

    def solve(self, stopping: Stopping) -> None:
        while not stopping.done:
            self.equation.apply()
            stopping.observe(self.equation.residual(stopping))
            self.equation.advance()


SOLVER: type[Solver] = Plain
