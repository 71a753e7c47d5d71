"""The disk cache of the CPU's kernels, which also holds the routines that they link to."""

import contextlib
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

from gnn_numba.kernels._numba import cache_files, linking
from gnn_numba.kernels._numba.lowering import Context, Signature
from gnn_numba.kernels._numba.support import require_attributes, require_methods


def check() -> None:
    """Raise unless Numba has the private names that this module overrides and uses."""
    cache_files.check()
    require_methods(CompileResultCacheImpl, reduce=1, rebuild=2)
    require_methods(FunctionCache, __init__=1, _index_key=2, load_overload=2, save_overload=2)
    require_attributes(FunctionCache, "_impl_class", "cache_path")
    require_attributes(numba.njit(lambda: None), "_cache")
    with contextlib.suppress(RuntimeError):  # no folder is writable, so no cache will be made
        require_attributes(FunctionCache(check), "_impl", "_cache_file")


class _CacheEntry(CompileResultCacheImpl):
    """What the cache stores for a kernel: its own machine code, and that of the routines that it calls."""

    def reduce(self, result: Any) -> tuple[linking.Objects, object]:
        """The compiled kernel as data that can be pickled."""
        return linking.needed_by(result.library), super().reduce(result)

    def rebuild(self, target_context: Context, payload: tuple[linking.Objects, object]) -> Any:
        """The reverse of `reduce`."""
        routines, result = payload
        linking.load(routines, target_context.codegen())
        return super().rebuild(target_context, result)


class SafeCache(cache_files.guarded(FunctionCache, _CacheEntry)):  # type: ignore[misc]
    """The cache of one kernel."""

    def _index_key(self, sig: Signature, codegen: Any) -> object:
        return sig, codegen.magic_tuple()  # the name stands for the code and its closure
