"""Keep the compiled CUDA kernels on disk."""

from numba import config

from gnn_numba.kernels import jit, progress
from gnn_numba.kernels._numba import host, patches
from gnn_numba.kernels.layout import Kernel


def cached(kernel: Kernel) -> Kernel:
    """Give a `@cuda.jit` kernel a disk cache. One that is damaged, or cannot be written, only costs time."""
    if not config.ENABLE_CUDASIM:
        patches.cache_cuda_kernel(kernel, jit.SOURCES)
        patches.wrap_compilation(kernel, host.interrupts_between_passes())
        patches.wrap_compilation(kernel, jit.clock_stopped())
        patches.wrap_compilation(kernel, progress.erasing())
    return kernel
