"""The disk cache of CUDA kernels: numba-cuda's own, keyed by the kernels' sources."""

import contextlib
from pathlib import Path

from numba import config, cuda

from gnn_numba.kernels import jit
from gnn_numba.kernels.layout import Kernel

_SOURCES = jit.SOURCES + jit.digest(*sorted(Path(__file__).parent.glob("*.py")))


def cached(kernel: Kernel) -> Kernel:
    """A cache that is damaged, or cannot be written, only costs time."""
    if config.ENABLE_CUDASIM:
        return kernel
    from importlib.metadata import version

    class Cache(cuda.dispatcher.CUDACache):
        def _index_key(self, signature: object, codegen: Kernel) -> object:
            # numba-cuda would hash the closure, whose pickle differs in each process, and miss edits to callees.
            return signature, codegen.magic_tuple(), version("numba-cuda"), _SOURCES, self._launch_config_key

        def load_overload(self, signature: object, context: object) -> object:
            with contextlib.suppress(Exception):  # unpickling a damaged file can raise anything
                return super().load_overload(signature, context)
            with contextlib.suppress(OSError):
                self.flush()
            return None

        def save_overload(self, signature: object, data: object) -> None:
            with contextlib.suppress(Exception):
                super().save_overload(signature, data)

    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel._cache = Cache(kernel.py_func)
    return kernel
