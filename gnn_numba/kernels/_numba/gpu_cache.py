"""The disk cache of CUDA kernels: numba-cuda's own, keyed by the kernels' sources.

The module's name must not start with "cuda": numba-cuda takes over the import of any name that contains "numba.cuda".
"""

from importlib.metadata import version
from typing import Any

from numba import cuda

from gnn_numba.kernels._numba import cache_files
from gnn_numba.kernels._numba.support import require_attributes, require_methods

_CUDACache: Any = cuda.dispatcher.CUDACache
cache_files.check()
require_methods(_CUDACache, _index_key=2, load_overload=2, save_overload=2)


class SourceKeyedCache(cache_files.guarded(_CUDACache, _CUDACache._impl_class)):  # type: ignore[misc]
    """The cache of one kernel, whose sources have the hash `sources`."""

    def __init__(self, function: object, sources: str) -> None:
        super().__init__(function)
        require_attributes(self, "_launch_config_key")
        self._sources = sources

    def _index_key(self, signature: object, codegen: Any) -> object:
        # numba-cuda would hash the closure, whose pickle differs in each process, and miss edits to callees.
        return signature, codegen.magic_tuple(), version("numba-cuda"), self._sources, self._launch_config_key
