"""The memory that batches share."""

import numpy as np

from gnn_numba.engine.bound_graph import Arena
from gnn_numba.kernels.cpu.device import CpuDevice


def test_each_batch_gets_separate_zeros_in_the_memory_of_the_last():
    arena = Arena(CpuDevice("float32"))
    batches = []
    for rows in (5, 5, 3, 40, 40, 7):
        arena.start_again()
        arrays = [arena.zeros(shape) for shape in ((rows, 3), (0, 1), (rows,))]
        assert not any(each.any() for each in arrays) and not np.shares_memory(arrays[0], arrays[2])
        assert arrays[2].ctypes.data % 64 == 0
        for each in arrays:
            each.fill(1)
        batches.append(arrays[0])
    assert np.shares_memory(batches[1], batches[2]) and np.shares_memory(batches[4], batches[5])
