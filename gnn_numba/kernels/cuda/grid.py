"""How work is divided among a GPU's threads. The closed forms need these figures too, so CUDA is not imported."""

from numba import config

from gnn_numba.kernels.layout import PANELS, TOTALS

SIMULATED = bool(config.ENABLE_CUDASIM)
THREADS = 8 if SIMULATED else 64  # a simulated thread is a Python thread
"""The rows of a tile, and the threads of most blocks."""
TEAM = 2 * THREADS if SIMULATED else 4 * THREADS
"""The threads of a block that works by entry, or that reduces."""
STRIDE = THREADS + 1  # odd, so that reading down a panel's column hits every bank of shared memory
COLUMNS = 8
"""The sums that a block of `collect` works on at a time. A row of them fills two sectors of memory."""
MAX_BLOCKS = 3 if SIMULATED else 16 * 132
"""Sixteen for each multiprocessor of an H100. It is the same on every GPU, and so is the order of the sums."""
WORK_BYTES = 2**29
"""The most memory for the blocks' own gradients and scratch. Very wide networks get fewer blocks."""


def blocks_for(items: int, each: int = THREADS) -> int:
    """The thread blocks to launch for so many items, if a block takes `each` at a time."""
    return min(MAX_BLOCKS, (items + each - 1) // each)


def work_shape(weights: int, panel_rows: int, rows: int, itemsize: int) -> tuple[int, int]:
    """The number of blocks that have a gradient and scratch of their own, and the bytes of each."""
    each = 8 * (weights + TOTALS) + PANELS * panel_rows * STRIDE * itemsize
    return max(1, min(blocks_for(rows), WORK_BYTES // each)), each
