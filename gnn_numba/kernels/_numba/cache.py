"""The disk cache of compiled kernels: Numba's own, with a lock between processes and a checksum on each entry."""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.caching import CacheImpl, CompileResultCacheImpl, FunctionCache, IndexDataCacheFile

from gnn_numba.kernels import progress
from gnn_numba.kernels._numba import linking
from gnn_numba.kernels._numba.lowering import Context, Signature
from gnn_numba.kernels._numba.support import announce_compilation, require_attributes, require_methods


def check() -> None:
    """Raise unless Numba has the private names that this module overrides and uses."""
    require_methods(CompileResultCacheImpl, reduce=1, rebuild=2)
    require_methods(IndexDataCacheFile, __init__=3, save=2, load=1, _dump=1)
    require_methods(FunctionCache, __init__=1, _index_key=2, load_overload=2, save_overload=2, flush=0)
    require_attributes(FunctionCache, "_impl_class", "cache_path")
    require_attributes(CacheImpl, "locator", "filename_base")
    require_attributes(numba.njit(lambda: None), "_cache")
    with contextlib.suppress(RuntimeError):  # no folder is writable, so no cache will be made
        require_attributes(FunctionCache(check), "_impl", "_cache_file")


class _Entry(CompileResultCacheImpl):
    """What the cache stores for a kernel: its own machine code, and that of the routines that it calls."""

    def reduce(self, result: Any) -> tuple[linking.Objects, object]:
        """The compiled kernel as data that can be pickled."""
        return linking.needed_by(result.library), super().reduce(result)

    def rebuild(self, target_context: Context, payload: tuple[linking.Objects, object]) -> Any:
        """The reverse of `reduce`."""
        routines, result = payload
        linking.load(routines, target_context.codegen())
        return super().rebuild(target_context, result)


class _CheckedFiles(IndexDataCacheFile):
    """Cache files with a checksum. Damaged machine code would unpickle without complaint, and then crash."""

    def save(self, key: object, data: object) -> None:
        """Store the data with its key and their checksum."""
        content = self._dump((key, data))
        super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: object) -> object:
        """The data under this key, or None. Raises ValueError if it is damaged."""
        stored = super().load(key)
        if stored is None:
            return None
        checksum, content = stored
        if hashlib.sha256(content).digest() != checksum:
            raise ValueError("the entry does not match its checksum")
        saved_under, data = pickle.loads(content)
        if saved_under != key:
            raise ValueError("the index points to another entry")
        return data


class SafeCache(FunctionCache):
    """The cache of one kernel. A damaged entry is compiled again, and a failed write only costs time."""

    _impl_class = _Entry

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._kernel_name = function.__name__
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Signature, codegen: Any) -> object:
        return sig, codegen.magic_tuple()  # the name stands for the code and its closure

    def _lock(self) -> FileLock:
        return FileLock(Path(self.cache_path) / "kernels.lock", timeout=60)

    def load_overload(self, sig: Signature, target_context: Context) -> Any | None:
        """The compiled kernel for this signature, or None if it must be compiled."""
        found = None
        try:
            with self._lock():
                found = super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError), self._lock():
                self.flush()
        if found is None:
            announce_compilation()
            progress.compiling(self._kernel_name)
        return found

    def save_overload(self, sig: Signature, data: Any) -> None:
        """Store a compiled kernel, if that can be done."""
        with contextlib.suppress(OSError), self._lock():
            super().save_overload(sig, data)
