"""The disk cache of compiled kernels: Numba's own, with a lock between processes and a checksum on each entry."""

import contextlib
import functools
import hashlib
import logging
import pickle
from pathlib import Path

from filelock import FileLock
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.typing import Signature

from gnn_numba.kernels import linking


@functools.cache
def announce_compilation() -> None:
    """Say, once in a process, why nothing seems to happen."""
    logging.getLogger("gnn_numba").warning("gnn-numba: compiling kernels for this machine, which can take a minute")


class _Entry(CompileResultCacheImpl):
    """A kernel together with the routines that it calls."""

    def reduce(self, result: CompileResult) -> tuple[linking.Objects, object]:
        return linking.needed_by(result.library), super().reduce(result)

    def rebuild(self, target_context: BaseContext, payload: tuple[linking.Objects, object]) -> CompileResult:
        routines, result = payload
        linking.load(routines, target_context.codegen())
        return super().rebuild(target_context, result)


class _CheckedFiles(IndexDataCacheFile):
    """Damaged machine code unpickles without complaint and then crashes, so it is checked first."""

    def save(self, key: object, data: object) -> None:
        content = self._dump((key, data))
        super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: object) -> object:
        if (stored := super().load(key)) is None:
            return None
        checksum, content = stored
        if hashlib.sha256(content).digest() != checksum:
            raise ValueError("the entry does not match its checksum")
        saved_under, data = pickle.loads(content)
        if saved_under != key:
            raise ValueError("the index points to another entry")
        return data


class SafeCache(FunctionCache):
    """A damaged entry is compiled again, and a cache that cannot be written only costs time."""

    _impl_class = _Entry

    def __init__(self, function: object) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Signature, codegen: Codegen) -> object:
        return sig, codegen.magic_tuple()  # the name stands for the code and its closure

    def _lock(self) -> FileLock:
        return FileLock(Path(self.cache_path) / "kernels.lock", timeout=60)

    def load_overload(self, sig: Signature, target_context: BaseContext) -> CompileResult | None:
        found = None
        try:
            with self._lock():
                found = super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError), self._lock():
                self.flush()
        if found is None:
            announce_compilation()
        return found

    def save_overload(self, sig: Signature, data: CompileResult) -> None:
        with contextlib.suppress(OSError), self._lock():
            super().save_overload(sig, data)
