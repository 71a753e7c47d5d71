"""How work is divided among a GPU's threads. The closed forms need these figures too, so CUDA is not imported.

The figures suit an H100. They are the same on every GPU, and so is the order of the sums.
"""

from numba import config

from gnn_numba.kernels.layout import PANELS, TOTALS

Threads = int | tuple[int, int]
"""The threads of a block, along one axis or two."""

SIMULATED = bool(config.ENABLE_CUDASIM)
THREADS = 8 if SIMULATED else 64  # a simulated thread is a Python thread
"""The most rows in a tile, and the fewest threads in a block."""
TEAM = 2 * THREADS if SIMULATED else 4 * THREADS
"""The most threads in a block. Reductions have that many."""
WARP = THREADS // 2
SHORTEST_TILE = THREADS // 4
STRIDE = SHORTEST_TILE + 1
"""The row stride of panels in global memory. They go there only if the shortest tile's do not fit in shared memory."""
COLUMNS = THREADS // 4
"""The sums that a block of `collect` works on at a time."""
MULTIPROCESSORS = 132
_SHARED_BYTES = 228 * 1024  # of a multiprocessor
_BUSY = 1280  # the threads that keep a multiprocessor busy
MAX_BLOCKS = 3 if SIMULATED else 16 * MULTIPROCESSORS
WORK_BYTES = 2**29
"""The most memory for the blocks' own gradients and scratch. Very wide networks get fewer blocks."""


def blocks_for(items: int, each: int = THREADS) -> int:
    """The thread blocks to launch for so many items, if a block takes `each` at a time."""
    return min(MAX_BLOCKS, (items + each - 1) // each)


def tile_size(rows: int, panel_rows: int, room: int) -> int:
    """The most rows for which a tile's panels fit in `room` floats, and each multiprocessor has four tiles."""
    size = THREADS
    while size > SHORTEST_TILE and (panel_rows * (size + 1) > room or rows < 4 * MULTIPROCESSORS * size):
        size //= 2
    return size


def threads_for(blocks: int, shared_bytes: int) -> int:
    """The threads of a block: the fewest that keep the GPU busy, as each thread repeats the set-up of every loop."""
    blocks_at_once = min(blocks / MULTIPROCESSORS, _SHARED_BYTES // shared_bytes)  # on a multiprocessor
    threads = THREADS
    while threads < TEAM and threads * blocks_at_once < _BUSY:
        threads *= 2
    return threads


def work_shape(weights: int, panel_rows: int, rows: int, itemsize: int) -> tuple[int, int]:
    """The number of blocks that have a gradient and scratch of their own, and the bytes of each."""
    each = 8 * (weights + TOTALS) + PANELS * panel_rows * STRIDE * itemsize
    return max(1, min(blocks_for(rows), WORK_BYTES // each)), each
