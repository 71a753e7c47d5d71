"""Ways to reach a fixed point.

To add one, write NAME.py here with `SOLVER: type[Solver]` (see `plain.py`), and add NAME to `SOLVERS` in
`gnn_numba/options.py`. It is then an option of `GNN` and a flag of the commands.
"""

import functools
import importlib
from abc import ABC, abstractmethod
from typing import ClassVar

from gnn_numba.engine.loops import Equation
from gnn_numba.engine.stopping import Stopping
from gnn_numba.options import Options


class Solver(ABC):
    """A way to reach a fixed point. One is made for each equation of each bound graph, so it may keep memory."""

    warm: ClassVar[bool] = False
    """Whether, in training, z starts from the last epoch's."""
    takes_the_papers_steps: ClassVar[bool] = False
    """Whether each step is v ← Φ(v). Others can end at a fixed point that is unstable, which is then checked."""
    in_order: ClassVar[bool] = False
    """Whether it updates the nodes colour by colour."""
    memory: ClassVar[int] = 0
    """How many arrays of the iterate's size it allocates."""

    def __init__(self, equation: Equation) -> None:
        self.equation = equation

    @abstractmethod
    def solve(self, stopping: Stopping) -> None:
        """Improve the equation's `value`, and show each step's residual to `stopping`, until that is `done`."""


@functools.cache
def solver_named(name: str) -> type[Solver]:
    """The solver that the option `solver` names."""
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").SOLVER


def goes_by_colour(options: Options) -> bool:
    """Whether the options ask for a solver that updates the nodes colour by colour. "auto" never chooses one."""
    return options.solver != "auto" and solver_named(options.solver).in_order
