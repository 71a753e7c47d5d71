"""Memory that one mini-batch after another uses for its buffers. The system takes longer to hand out fresh pages."""

import math

import numpy as np

from gnn_numba.engine.protocols import Device
from gnn_numba.kernels.layout import Array

_ALIGNMENT = 16  # floats: each array starts on a cache line


class Arena:
    """One block of a device's memory, which grows to the most that any batch has asked for."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._block: np.ndarray = device.zeros((0,))
        self._asked = 0

    def start_again(self) -> None:
        """Take back all arrays. They must be out of use."""
        if self._asked > len(self._block):
            del self._block  # before its successor takes memory
            self._block = self._device.zeros((self._asked,))
        else:
            self._device.clear(self._block[: self._asked])
        self._asked = 0

    def zeros(self, shape: tuple[int, ...]) -> Array:
        """An array of zeros, from the block as long as that has room."""
        size = math.prod(shape)
        start = self._asked
        self._asked += size + -size % _ALIGNMENT
        if self._asked > len(self._block):
            return self._device.zeros(shape)
        return self._block[start : start + size].reshape(shape)
