"""How much memory is free, and the refusal of an array that cannot fit."""

import contextlib
import functools
from pathlib import Path

import psutil

from gnn_numba.errors import MemoryLimitError

TRIVIAL = 2**24
"""An allocation of up to this many bytes is allowed without asking the system how much is free."""


@functools.cache
def _cgroup_limits() -> list[int]:
    """The memory limits of this process's Linux control groups and their ancestors, which a container sets."""
    names = ["/"]
    with contextlib.suppress(OSError):
        names += [line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    groups = {group for name in names for group in (Path(name), *Path(name).parents)}
    limits = []
    for group in groups:
        for file in (f"/sys/fs/cgroup{group}/memory.max", f"/sys/fs/cgroup/memory{group}/memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(Path(file).read_text()))
    return limits


def available_bytes() -> int:
    """Free memory, within the limits of the container and of `ulimit -v`."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    free += [limit - used.rss for limit in _cgroup_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        address_space = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space > 0:
            free.append(address_space - used.vms)
    return max(0, min(free))


def readable(size: float) -> str:
    """A number of bytes as text, in MB or GB."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def check_room(size: int, what: str, hint: str = "") -> None:
    """Raise `MemoryLimitError` if `size` bytes are not free. The message starts with `what` and ends with `hint`."""
    if size <= TRIVIAL:
        return
    free = available_bytes()
    if size > free:
        raise MemoryLimitError(f"{what} need about {readable(size)} of memory, but {readable(free)} is free.{hint}")
