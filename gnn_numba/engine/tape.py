"""The states of every step of FORWARD, which back-propagation through time goes back through."""

from gnn_numba._memory import check_room
from gnn_numba.engine.loops import Equation
from gnn_numba.kernels.layout import Array
from gnn_numba.spelling import option


class Tape:
    """x(1) … x(k) of the latest FORWARD. Its arrays are made when first needed, and then used again."""

    def __init__(self, x: Equation) -> None:
        self._x = x
        self._device = x.bound.device
        self._states: list[Array] = []
        self.steps = 0
        """k"""

    def rewind(self) -> None:
        """Forget the steps, and set x to x(0) = 0."""
        self.steps = 0
        self._x.restart()

    def record(self) -> None:
        """Keep x as the result of the next step."""
        if self.steps == len(self._states):
            self._check_room()
            self._states.append(self._device.zeros(self._x.value.shape))
        self._device.copy(self._states[self.steps], self._x.value)
        self.steps += 1

    def _check_room(self) -> None:
        """Whenever the tape has filled the room that was checked, check that it can double."""
        planned = self._x.bound.job.kept_states
        multiple, rest = divmod(self.steps, planned)
        if not rest and multiple.bit_count() == 1:
            hint = f" Set {option('max_iter')}, or use {option('backward', 'implicit')}"
            check_room(self.steps * self._x.value.nbytes, f"the states of {self.steps:,} more unrolled steps", hint)

    def go_to(self, t: int) -> None:
        """x ← x(t)"""
        if t == 0:
            self._x.restart()
        else:
            self._device.copy(self._x.value, self._states[t - 1])
