"""Launch a `@tiled` kernel: bind its arguments once, and then run its chunks as often as they stay the same."""

import contextlib
import operator
from collections import deque
from collections.abc import Iterator

import numpy as np
from numba import prange

from gnn_numba.kernels.cpu import threads
from gnn_numba.kernels.cpu.frames import FRAME_WORDS, call_kept
from gnn_numba.kernels.jit import CHECKED, launcher
from gnn_numba.kernels.layout import Array, Kernel, Work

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
        with threads.lock:
            if CHECKED or _observers:  # an exception cannot leave a kept call
                kernel(AT_ONCE, self.bounds, work, *args)
            else:
                kept = self._kept_call(kernel, work, args)
                run_kept(kept, self.count, self._in_parallel and threads.usable)

    def _kept_call(self, kernel: Kernel, work: Work, args: tuple) -> np.ndarray:
        """The call with these very objects as its arguments. Holding on to them keeps its addresses valid."""
        if work is not self._work:
            self._work = work
            self._calls = {}
            self._in_parallel = self.count > 1 and int(self.bounds[-1]) * len(work.weights) >= threads.least_work()
        if kernel not in self._calls:
            self._calls[kernel] = deque(maxlen=_KEPT)
        for bound_to, kept in self._calls[kernel]:
            if all(map(operator.is_, args, bound_to)):
                return kept
        kept = np.empty(FRAME_WORDS, np.int64)
        kernel(kept, self.bounds, work, *args)
        self._calls[kernel].appendleft((args, kept))
        return kept
