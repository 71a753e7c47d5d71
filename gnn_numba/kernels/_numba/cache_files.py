"""What the CPU's cache and the GPU's add to Numba's: a lock between processes, and a check of each entry."""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core.caching import IndexDataCacheFile

from gnn_numba.kernels import progress
from gnn_numba.kernels._numba.support import announce_compilation, require_methods


def check() -> None:
    """Raise unless Numba has the private names that this module overrides and uses."""
    require_methods(IndexDataCacheFile, __init__=3, save=2, load=1, _dump=1)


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


def guarded(cache_class: Any) -> Any:
    """A subclass of a kernel's cache, in which a damaged entry is compiled again and a failed write only costs time."""

    class Guarded(cache_class):
        def __init__(self, function: Any) -> None:
            super().__init__(function)
            self._kernel_name = function.__name__
            stamp = self._impl.locator.get_source_stamp()
            self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

        def _lock(self) -> FileLock:
            return FileLock(Path(self.cache_path) / "kernels.lock", timeout=60)

        def load_overload(self, signature: object, context: object) -> Any | None:
            """The compiled kernel for this signature, or None if it must be compiled."""
            found = None
            try:
                with self._lock():
                    found = super().load_overload(signature, context)
            except Exception:  # unpickling a damaged file can raise anything
                with contextlib.suppress(OSError), self._lock():
                    self.flush()
            if found is None:
                announce_compilation()
                progress.compiling(self._kernel_name)
            return found

        def save_overload(self, signature: object, data: object) -> None:
            """Store a compiled kernel, if that can be done."""
            with contextlib.suppress(OSError), self._lock():
                super().save_overload(signature, data)

    return Guarded
