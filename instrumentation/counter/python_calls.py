"""Notice the calls of Python functions that have a declared cost, through the interpreter's profiling hook.

The hook is set only in a thread that has an open block, and only if there is such a function.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

import numpy as np

from . import blocks, tally
from .blocks import Entry


class _Watched(NamedTuple):
    function: Callable  # which keeps its code alive
    row_of: Callable[[tuple], np.ndarray]  # the cost of a call with these arguments


class _Thread(threading.local):
    open_blocks = 0


WATCHED: dict[int, _Watched] = {}
"""By the id of a function's code."""
_thread = _Thread()


def watch(function: Callable, row_of: Callable[[tuple], np.ndarray]) -> None:
    """From now on, charge `row_of(args)` for each call of a Python function."""
    WATCHED[id(function.__code__)] = _Watched(function, row_of)
    resume()


def _notice(frame: FrameType, event: str, _: object) -> None:
    if event != "call" or id(frame.f_code) not in WATCHED:
        return
    function, row_of = WATCHED[id(frame.f_code)]
    names, rest, _, values = inspect.getargvalues(frame)
    args = (*(values[name] for name in names[: frame.f_code.co_argcount]), *(values[rest] if rest else ()))
    charge = functools.partial(tally.charge, row_of(args))
    with blocks.lock:
        if tally.current[0] == tally.IDLE_ADDRESS:
            blocks.run(Entry.of(function), charge)
        else:  # in an objmode block
            charge()
            tally.declared_python_calls[0] += 1


def resume() -> None:
    """Set this thread's hook, if it is needed."""
    if not (WATCHED and _thread.open_blocks):
        return
    if sys.getprofile() in (None, _notice):
        sys.setprofile(_notice)
    else:
        function, _ = next(iter(WATCHED.values()))
        site = Entry.of(function, "declared Python functions, whose calls a running profiler hides").site
        for block in blocks.owners():
            block.by_site[site] = tally.ONE_UNKNOWN.copy()


def suspend() -> None:
    """Remove this thread's hook, if it is set."""
    if sys.getprofile() is _notice:
        sys.setprofile(None)


@contextmanager
def watched() -> Iterator[None]:
    """Watch this thread's calls for the length of a block."""
    _thread.open_blocks += 1
    try:
        resume()
        yield
    finally:
        _thread.open_blocks -= 1
        if not _thread.open_blocks:
            suspend()
