"""How much memory is free, and the refusal of an array that cannot fit."""

import contextlib
from pathlib import Path

import psutil

from gnn_numba.errors import MemoryLimitError

TRIVIAL = 2**24
"""Bytes that are not worth asking the system about."""


def available_bytes() -> int:
    """Free memory, within the limits of the container and of `ulimit -v`."""
    limits, used = [psutil.virtual_memory().available], psutil.Process().memory_info()
    groups = ["/"]
    with contextlib.suppress(OSError):
        groups += [line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for group in {parent for name in groups for parent in (Path(name), *Path(name).parents)}:
        for file in (f"/sys/fs/cgroup{group}/memory.max", f"/sys/fs/cgroup/memory{group}/memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(Path(file).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit - used.vms)
    return max(0, min(limits))


def readable(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def check_room(size: int, what: str, hint: str = "") -> None:
    """Refuse one allocation that cannot fit."""
    if size > TRIVIAL and size > (free := available_bytes()):
        raise MemoryLimitError(f"{what} need about {readable(size)} of memory, but {readable(free)} is free.{hint}")
