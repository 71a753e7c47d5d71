"""Ways to reach a fixed point.

To add one, subclass `Solver`, and name it in `SOLVERS` here and in `gnn_numba/options.py`. It is then an option of
`GNN` and a flag of the commands.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from gnn_numba.engine.loops import Equation
from gnn_numba.engine.parameters import Metered, instruction
from gnn_numba.engine.stopping import Stopping
from gnn_numba.kernels import mixing
from gnn_numba.kernels.layout import TOTALS, Residual
from gnn_numba.options import Options


class Solver(ABC):
    """A way to reach a fixed point. One is made for each equation of each bound graph, so it may keep memory.

    A solver either leaves whole runs of steps to `equation.relax`, or takes them singly, as `Anderson.solve` does.
    """

    warm: ClassVar[bool] = True
    """Whether, in training, z starts from the last epoch's."""
    relaxes: ClassVar[bool] = False
    """Whether it leaves its steps to `equation.relax`. Single steps are not fused, and so have other costs."""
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


class Plain(Solver):
    """Every step reads only the previous iterate, and z starts from zero."""

    warm = False
    relaxes = True
    takes_the_papers_steps = True

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping)


class Settling(Solver):
    """A connected component that has settled takes no more steps, and z starts from the last epoch's."""

    relaxes = True
    takes_the_papers_steps = True

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping, skipping=True)


class GaussSeidel(Solver):
    """Each node reads its neighbours' newest values. Nodes go colour by colour, so threads cannot change the result.

    Where ‖A‖₁ < 1 this converges whenever the paper's iteration does. Elsewhere either may fail alone, so a run that
    stops making progress goes on with the paper's steps.
    """

    relaxes = True
    in_order = True
    memory = 1

    def solve(self, stopping: Stopping) -> None:
        self.equation.relax(stopping, in_order=True, skipping=True)
        if stopping.done:
            return
        if stopping.grew:
            self.equation.restart()
        self.equation.relax(stopping)


DEPTH = 5
"""The number of past steps that a blend draws on. Each has a slot, and the slots are used in turn."""
_RIDGE = {4: 1e-6, 8: 1e-12}  # by the bytes of a float
_WORSE = 2.0  # a step this many times longer than the last clears the history
_LARGEST_WEIGHT = 1e3


class Anderson(Metered, Solver):
    """After each step, go on from the blend of the last steps whose residual is smallest, as a linear model has it.

    The loop stops only on a true step's residual, and ends on that step. A blend that makes things worse clears the
    history, and a run that stops making progress goes on with the paper's steps.
    """

    memory = 2 * DEPTH + 2

    def __init__(self, equation: Equation) -> None:
        super().__init__(equation)
        self.parameters = equation.parameters
        self.device = device = equation.bound.device
        entries = equation.value.size
        self._each_entry = device.plan(entries)
        self._history = device.zeros((self.memory, entries))
        self._work = device.work(device.zeros((2 * DEPTH,)), 2, entries)
        self._sums = device.zeros((2 * DEPTH + TOTALS,), np.float64)
        self._forget()

    def _forget(self) -> None:
        self._steps = 0
        self._last_change = 0.0
        self._slots_in_use: list[int] = []
        self._gram = np.zeros((DEPTH, DEPTH))

    def solve(self, stopping: Stopping) -> None:
        equation = self.equation

        def take_step() -> Iterator[Residual]:
            equation.apply()
            yield equation.residual(stopping)
            if not stopping.done:
                self._mix(stopping.change)
            equation.advance()

        self._forget()
        self.device.clear(self._history)
        equation.iterate(take_step, stopping, until_stuck=True)
        if not stopping.done:
            equation.relax(stopping)

    def _mix(self, change: float) -> None:
        """Remember the step that has just been taken, and replace its result by the best blend."""
        slot = self._steps % DEPTH
        products, overlaps = self.anderson(slot)
        self._gram[slot] = products
        self._gram[:, slot] = products
        if self._steps and change <= _WORSE * self._last_change:
            self._slots_in_use = sorted({*self._slots_in_use, slot})
            weights = self._best_weights(overlaps)
            if weights is not None:
                self.anderson_blend(weights)
        else:
            self._slots_in_use = []
        self._last_change = change
        self._steps += 1

    def _best_weights(self, overlaps: np.ndarray) -> np.ndarray | None:
        """The least-squares weight of each slot, or None where they cannot be trusted."""
        used = self._slots_in_use
        gram = self._gram[np.ix_(used, used)]
        lengths = np.sqrt(gram.diagonal())
        if not (np.isfinite(gram).all() and np.isfinite(overlaps[used]).all() and lengths.all()):
            return None
        cosines = gram / lengths / lengths[:, None] + _RIDGE[self.device.dtype.itemsize] * np.eye(len(used))
        weights = np.zeros(DEPTH)
        weights[used] = np.linalg.lstsq(cosines, overlaps[used] / lengths)[0] / lengths
        return weights if np.abs(weights).max() <= _LARGEST_WEIGHT else None

    @instruction
    def anderson(self, slot: int) -> np.ndarray:
        """Note the step in a slot. Returns each slot's product with that one, and its product with the residual."""
        device, equation = self.device, self.equation
        device.run(mixing.remember, self._each_entry, self._work, equation.value, equation.spare, self._history, slot)
        device.collect(device.plan(len(self._sums)), self._work, self._sums)
        sums = equation.bound.parameters.comm.sum(device.host(self._sums))
        return sums[: 2 * DEPTH].reshape(DEPTH, 2).T

    @instruction
    def anderson_blend(self, weights: np.ndarray) -> None:
        """spare ← spare − Σ weight × the slot's difference of results"""
        self.device.upload(self._work.weights, np.r_[-weights, 0 * weights])
        self.device.run(mixing.blend, self._each_entry, self._work, self._history, self.equation.spare)


SOLVERS: dict[str, type[Solver]] = {
    "plain": Plain,
    "settling": Settling,
    "gauss-seidel": GaussSeidel,
    "anderson": Anderson,
}


def goes_by_colour(options: Options) -> bool:
    """Whether the options ask for a solver that updates the nodes colour by colour. "auto" never chooses one."""
    return options.solver != "auto" and SOLVERS[options.solver].in_order


def steps_singly(options: Options) -> bool:
    """Whether the options ask for a solver that takes its steps one by one. "auto" never chooses one."""
    return options.solver != "auto" and not SOLVERS[options.solver].relaxes
