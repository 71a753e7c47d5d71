"""`@tiled` kernels: the loops over their chunks and tiles, and how a launch shares the chunks among threads.

Chunks depend on the graph alone and their partial sums are added in a fixed order, so results do not depend on the
number of threads. A launch binds its arguments once, and then runs its chunks as often as those stay the same.
"""

import contextlib
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator

import numba
import numpy as np
from numba import get_thread_id, prange

from gnn_numba.kernels._numba import host
from gnn_numba.kernels.cpu.frames import FRAME_WORDS, call_kept, keep, pack, unpack
from gnn_numba.kernels.cpu.memory import at, stack_indices, view
from gnn_numba.kernels.jit import CHECKED, Function, inline, launcher, named, routine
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

    A kernel that works `by_entry` shares most of its work `together`, and adds to no gradient. So a GPU can run
    more of its tiles at once.

    `kernel(kept, plan, work, *args)` stores that call in the array `kept`, for `run_kept` to share among the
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


lock = threading.RLock()
"""Held during a launch: Numba's fallback threading layer aborts the process if two threads launch at once."""
usable = not CHECKED  # an exception cannot leave a parallel loop
_LEAST_WORK = 2**17
_LEAST_WORK_FOR_WORKQUEUE = 2**24  # its threads sleep between launches, and under load take a time slice to wake
NEVER = 2**62
"""A value of `least_work` that no launch reaches, so that it stays on one thread."""


def _pool_has_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _after_fork() -> None:
    """GNU OpenMP's threads do not survive a fork. The child runs the same chunks on one thread."""
    global lock, usable
    lock = threading.RLock()
    if _pool_has_started():
        usable = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def start_threads() -> int:
    """Start Numba's threading layer, which cached kernels expect, and return the number of threads.

    GNU OpenMP's threads spin for milliseconds between launches. When other processes share the cores, that
    makes short kernels tens of times slower, so unless the user has chosen otherwise they soon sleep.
    """
    with lock:
        if _pool_has_started():
            return numba.get_num_threads()
        shorten_spin = not ("GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ)
        if shorten_spin:
            os.environ["GOMP_SPINCOUNT"] = "3000"
        try:
            with host.settings_kept():
                return numba.get_num_threads()
        finally:
            if shorten_spin:
                del os.environ["GOMP_SPINCOUNT"]


def least_work() -> int:
    """The least work, in rows × weights, for which a launch from this Python thread should wake the pool."""
    if not usable or numba.get_num_threads() == 1:
        return NEVER
    return _LEAST_WORK_FOR_WORKQUEUE if numba.threading_layer() == "workqueue" else _LEAST_WORK


AT_ONCE = np.zeros(0, np.int64)
"""In the place of a frame to fill, this makes a `@tiled` kernel run all its chunks itself, on one thread."""
_KEPT = 4  # calls of one kernel over one plan
_observers: list[object] = []


def _run_kept(kept: Array, chunks: int, in_parallel: bool) -> None:
    """Run the chunks of a kept call. This is the one parallel loop of all `@tiled` kernels."""
    if in_parallel:
        for chunk in prange(chunks):
            call_kept(kept, chunk)
    else:
        for serial_chunk in range(chunks):
            call_kept(kept, serial_chunk)


run_kept = launcher(_run_kept, parallel=True)


@contextlib.contextmanager
def observed() -> Iterator[None]:
    """Within the block, each launch is an ordinary call of its own kernel, which a counter can catch."""
    _observers.append(None)
    try:
        yield
    finally:
        _observers.pop()


class Chunks:
    """The CPU's `Plan`: chunk c is the rows bounds[c] .. bounds[c + 1] - 1. It keeps the latest calls over them."""

    def __init__(self, bounds: np.ndarray) -> None:
        self.bounds = bounds
        self.count = len(bounds) - 1
        self._work: Work | None = None
        self._in_parallel = False
        self._calls: dict[Kernel, deque[tuple[tuple, np.ndarray]]] = {}

    def launch(self, kernel: Kernel, work: Work, args: tuple) -> None:
        """Run the kernel over all chunks."""
        with lock:
            if CHECKED or _observers:  # an exception cannot leave a kept call
                kernel(AT_ONCE, self.bounds, work, *args)
            else:
                kept = self._kept_call(kernel, work, args)
                run_kept(kept, self.count, self._in_parallel and usable)

    def _kept_call(self, kernel: Kernel, work: Work, args: tuple) -> np.ndarray:
        """The call with these very objects as its arguments. Holding on to them keeps its addresses valid."""
        if work is not self._work:
            self._work = work
            self._calls = {}
            self._in_parallel = self.count > 1 and int(self.bounds[-1]) * len(work.weights) >= least_work()
        if kernel not in self._calls:
            self._calls[kernel] = deque(maxlen=_KEPT)
        for bound_to, kept in self._calls[kernel]:
            if all(map(operator.is_, args, bound_to)):
                return kept
        kept = np.empty(FRAME_WORDS, np.int64)
        kernel(kept, self.bounds, work, *args)
        self._calls[kernel].appendleft((args, kept))
        return kept
