"""The GPU that a model uses, in whichever thread the model is called."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from numba import cuda

from gnn_numba.kernels.cuda import chosen_gpu
from gnn_numba.kernels.cuda.grid import SIMULATED, Threads
from gnn_numba.kernels.layout import Kernel


def _callers_gpu() -> int | None:
    """The GPU that is current in this thread or, failing that, the only one that Numba has started in any thread."""
    if cuda.gpus.current is not None:
        return cuda.gpus.current.id
    started = [gpu.id for gpu in cuda.gpus if gpu.primary_context is not None]
    return started[0] if len(started) == 1 else None


class _Current:
    """A `with` block in which a context is current. After it, the thread has the one that it had before."""

    def __init__(self, context: Any) -> None:
        from cuda.bindings import driver

        self._driver = driver
        self._handle = context.handle

    def __enter__(self) -> None:
        self._driver.cuCtxPushCurrent(self._handle)

    def __exit__(self, *_: object) -> None:
        self._driver.cuCtxPopCurrent()


class Gpu:
    """The chosen GPU. A CUDA context is current in one thread only, so all work on it is done `with gpu.current`."""

    current: AbstractContextManager[None]
    launch: Callable[[Kernel, int, Threads, int, tuple], None]
    """Launches a kernel on so many blocks of so many threads, with so many bytes of shared memory."""
    forget_launches: Callable[[], None]
    """Lets go of the arrays of earlier launches, which are kept so that they can be repeated."""

    def __init__(self) -> None:
        if SIMULATED:
            chosen_gpu(len(cuda.gpus))
            self.name = "CUDA simulator"
            self.current = nullcontext()
            self.launch = _simulate
            self.forget_launches = lambda: None
            return
        from gnn_numba.kernels._numba.gpu_launch import Launcher

        number = chosen_gpu(len(cuda.gpus), _callers_gpu()) or 0
        if cuda.gpus.current is None:  # so that other libraries in this thread follow
            cuda.select_device(number)
        name = cuda.gpus[number].name
        self.name = f"CUDA, {os.fsdecode(name)}"
        self.current = _Current(cuda.gpus[number].get_primary_context())
        self.launch = launcher = Launcher()
        self.forget_launches = launcher.forget


def _simulate(kernel: Kernel, blocks: int, threads: Threads, shared: int, args: tuple) -> None:
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # the simulator polls its barriers, and would hold the interpreter for 5 ms at each
    try:
        kernel[blocks, threads, 0, shared](*args)
    finally:
        sys.setswitchinterval(interval)
