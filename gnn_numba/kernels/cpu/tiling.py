"""The loops around every kernel: chunks, which `launches.py` shares among threads, and tiles within a chunk.

Chunks depend on the graph alone and their partial sums are added in a fixed order, so results do
not depend on the number of threads.
"""

from collections.abc import Callable

from numba import get_thread_id

from gnn_numba.kernels.cpu.frames import keep, pack, unpack
from gnn_numba.kernels.cpu.memory import at, stack_indices, view
from gnn_numba.kernels.jit import Function, inline, launcher, named, routine
from gnn_numba.kernels.layout import INDEX_ROWS, PANELS, TOTALS, Array, Block, Kernel, Tile, Work

TILE = 128
"""The most rows in a tile."""
MAX_CHUNKS = 64
"""The most chunks into which a kernel's rows are cut, and so the most threads that it can use."""
_CACHED = "gnn_numba.kernels.", "gnn_numba.training."  # the cache would not see an edit elsewhere


@inline
def _tile(work: Work, chunk: int, start: int, size: int, indices: Block) -> Tile:
    """The `Tile` of so many rows from `start` on, with this chunk's gradient and this thread's panels."""
    rows = work.scratch.shape[1]
    gradient = at(view(work.partial), chunk, 0)
    totals = at(gradient, 0, work.partial.shape[1] - TOTALS)
    scratch = at(view(work.scratch), get_thread_id() * rows, 0)
    return Tile(chunk, start, size, view(work.weights), gradient, totals, scratch, rows // PANELS, indices)


def tiled(panels: int, by_entry: bool = False) -> Callable[[Function], Kernel]:
    """Make a kernel of a function `body(tile, *args)` that uses `panels` panels.

    A kernel that works `by_entry` shares most of its work `together`, and adds to no gradient. A GPU runs more at once.

    `kernel(kept, plan, work, *args)` stores that call in the array `kept`, for `launches.run_kept` to share among the
    threads. If `kept` is empty, it runs on the calling thread. Chunk c covers the rows plan[c] .. plan[c + 1] - 1.

    The kernel keeps `panels` and `by_entry` as attributes, beside its `body` and the routine `chunk(number, frame)`, by
    which compiled code can run one chunk. That frame is `pack((plan, work, args))`.
    """

    def decorate(function: Function) -> Kernel:
        name = function.__name__
        body = inline(function)

        @routine
        @named(f"{name}_chunk")
        def run_chunk(chunk: int, frame: object) -> None:
            plan, work, args = unpack(frame)
            indices = stack_indices(INDEX_ROWS, TILE)
            for start in range(plan[chunk], plan[chunk + 1], TILE):
                size = min(TILE, plan[chunk + 1] - start)
                body(_tile(work, chunk, start, size, indices), *args)

        @named(f"{function.__module__.rpartition('.')[2]}_{name}")
        def run(kept: Array, plan: Array, work: Work, *args: object) -> None:
            frame = pack((plan, work, args))
            if len(kept):
                keep(kept, run_chunk, frame)
            else:
                for chunk in range(len(plan) - 1):
                    run_chunk(chunk, frame)

        compiled = launcher(run, cache=function.__module__.startswith(_CACHED))
        compiled.body = body
        compiled.chunk = run_chunk
        compiled.panels = panels
        compiled.by_entry = by_entry
        compiled.__doc__ = function.__doc__
        return compiled

    return decorate
