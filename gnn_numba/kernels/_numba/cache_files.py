"""Where the CPU's cache and the GPU's keep their entries, and in what form.

Each entry is one file with a checksum, named after its key and put in place by a rename. So there is no index, no
process waits for another, and a folder that cannot be written to can still be read.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from gnn_numba.kernels import progress
from gnn_numba.kernels._numba.support import announce_compilation, require_attributes, require_methods
from gnn_numba.kernels.sources import digest_of_file, text_digest


def check() -> None:
    """Raise unless Numba has the private names that this module overrides and uses."""
    require_methods(caching.IndexDataCacheFile, save=2, load=1, flush=0)
    require_attributes(caching.CacheImpl, "_locator_classes", "locator", "filename_base")
    require_attributes(caching._CacheLocator, "get_suitable_cache_subpath")


@functools.cache
def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class _Locator(caching._CacheLocator):
    """The folders that Numba would try for a function, up to the first that is writable. Entries are read from all."""

    def __init__(self, function: Callable, file: str) -> None:
        self._function = function
        self._py_file = file
        own = self.get_suitable_cache_subpath(file)
        candidates = [Path(numba.config.CACHE_DIR, own)] if numba.config.CACHE_DIR else []
        candidates.append(Path(file).parent / "__pycache__")
        candidates.append(Path(caching.AppDirs(appname="numba", appauthor=False).user_cache_dir, own))
        last = next((k for k, folder in enumerate(candidates) if _is_writable(folder)), len(candidates))
        self.folders = candidates[: last + 1]

    @classmethod
    def from_function(cls, function: Callable, file: str) -> "_Locator":
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(self.folders[-1])

    def get_source_stamp(self) -> str:
        return digest_of_file(self._function)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


class _Entries:
    """One function's entries. It stands in for Numba's `IndexDataCacheFile`."""

    def __init__(self, folders: list[Path], name: str, source_stamp: object) -> None:
        self._folders = folders
        self._name = name
        self._versions = numba.__version__, source_stamp

    def _file_name(self, key: object) -> str:
        return f"{self._name}.{text_digest(repr((key, self._versions)))}.nbc"

    def save(self, key: object, data: object) -> None:
        """Store the data with its key, after their checksum. Damaged machine code would unpickle, and then crash."""
        content = serialize.dumps((key, data))
        folder = self._folders[-1]
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(draft, folder / self._file_name(key))
        finally:
            draft.unlink(missing_ok=True)

    def load(self, key: object) -> object:
        """The data under this key, or None if no folder has it whole."""
        for folder in self._folders:
            with contextlib.suppress(OSError):
                stored = (folder / self._file_name(key)).read_bytes()
                checksum, content = stored[:32], stored[32:]
                if hashlib.sha256(content).digest() == checksum:
                    saved_under, data = pickle.loads(content)
                    return data if saved_under == key else None
        return None

    def flush(self) -> None:
        """Nothing to do: an entry of other code has another name."""


def guarded(cache_class: Any, entry_class: Any) -> Any:
    """A subclass of a kernel's cache, in which a damaged entry is compiled again and a failed write only costs time."""

    class Guarded(cache_class):
        _impl_class = type(entry_class.__name__, (entry_class,), {"_locator_classes": [_Locator]})

        def __init__(self, function: Any) -> None:
            super().__init__(function)
            self._kernel_name = function.__name__
            locator = self._impl.locator  # one of Numba's, under NUMBA_CACHE_LOCATOR_CLASSES
            folders = locator.folders if isinstance(locator, _Locator) else [Path(self.cache_path)]
            self._cache_file = _Entries(folders, self._impl.filename_base, locator.get_source_stamp())

        def load_overload(self, signature: object, context: object) -> Any | None:
            """The compiled kernel for this signature, or None if it must be compiled."""
            found = None
            with contextlib.suppress(Exception):  # which an entry from other libraries' versions can raise
                found = super().load_overload(signature, context)
            if found is None:
                announce_compilation()
                progress.compiling(self._kernel_name)
            return found

        def save_overload(self, signature: object, data: object) -> None:
            """Store a compiled kernel, if that can be done."""
            with contextlib.suppress(OSError):
                super().save_overload(signature, data)

    return Guarded
