"""Model and checkpoint files: a NumPy .npz archive with a JSON header, and no pickle. See docs/files.md."""

import glob
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from gnn_numba import migrations
from gnn_numba.errors import InputError
from gnn_numba.migrations import FORMAT_VERSION

PathLike = str | os.PathLike[str]
Json = dict[str, Any]
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    KeyError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
)
"""What reading a file of the wrong form can raise."""


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, which takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            with open(path, "wb") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "wb") as file:
                if target.exists():  # before anything is written that others may not be allowed to read
                    _copy_permissions(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _copy_permissions(original: Path, draft: Path) -> None:
    status = original.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # only root can give a file away, and only a member can give it to a group
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        shutil.copymode(original, draft)


@contextmanager
def locked(lock_file: Path, wait: bool = True) -> Iterator[None]:
    """Hold the system's lock on a file. Where the file system has none, as on some clusters, go on without.

    A lock that is only a file's existence would outlive a process that was killed.
    """
    lock = FileLock(lock_file, blocking=wait, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise
    except (OSError, NotImplementedError):
        check_writable(lock_file)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def reserved(path: PathLike) -> Iterator[None]:
    """Keep other runs from writing to a file or folder, where the file system has locks.

    The system ends the reservation of a process that dies.
    """
    target = Path(path).resolve()
    if target.is_dir():
        lock_file = target / ".lock"
    elif target.exists() and not target.is_file():  # a device or a pipe, in which nothing can be lost
        yield
        return
    else:
        lock_file = target.with_name(f".{target.name}.lock")
    with ExitStack() as held:
        try:
            held.enter_context(locked(lock_file, wait=False))
        except Timeout:
            raise InputError(f"another run is writing to {path}: wait for it, or choose another name") from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it on release
                lock_file.unlink()


def drafts(path: Path) -> list[Path]:
    """The temporary files that a process left behind, if it was killed while it wrote `path`."""
    return list(path.parent.glob(f".{glob.escape(path.name)}.*.tmp"))


def write(path: PathLike, kind: str, header: Json, arrays: dict[str, np.ndarray]) -> None:
    """Save a header and arrays. `kind` is what the file is, such as "model", which `reading` checks."""
    text = json.dumps({"format": f"gnn-numba {kind}", "version": FORMAT_VERSION, **header})
    check_same_kind(path, kind)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def holds_something(path: PathLike) -> bool:
    """Whether there is a file whose content would be lost. An empty one has none, nor has a device or a pipe."""
    return os.path.isfile(path) and os.path.getsize(path) > 0


def first_line(path: Path) -> str:
    """The start of a file, by which to tell its kind. It is empty where there is no file."""
    if not holds_something(path):
        return ""
    with open(path, encoding="latin-1") as file:
        return file.readline(2**12).rstrip("\n")


def refusal_to_replace(path: PathLike, kind: str) -> InputError:
    return InputError(f"{path} exists, and is not {kind}: choose another name, or delete that file first")


def check_same_kind(path: PathLike, kind: str) -> None:
    """Refuse to let a model or a checkpoint replace a file of another kind."""
    if not holds_something(path):
        return
    found = None
    with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive, archive.open("header.npy") as header:
        found = json.loads(np.lib.format.read_array(header).tobytes())["format"]
    if found != f"gnn-numba {kind}":
        raise refusal_to_replace(path, f"a gnn-numba {kind}")


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[tuple[Json, dict[str, np.ndarray]]]:
    """Yield the header and arrays of a "model" or a "checkpoint", in today's form.

    A missing key or a bad value within the block is reported as damage.
    """
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] != f"gnn-numba {kind}":
                raise InputError(f"{path} is a {header['format']} file, not a gnn-numba {kind}")
            migrations.check_version(header["version"], FORMAT_VERSION, f"{path} has the newer format")
            arrays = {name: archive[name] for name in archive.files if name != "header"}
        yield (migrations.model if kind == "model" else migrations.checkpoint)(header, arrays), arrays
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated, damaged or not a gnn-numba {kind} file ({error})") from None


def check_writable(path: Path) -> None:
    """Refuse an output file before the work, not after it."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")
