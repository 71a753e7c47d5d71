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

from . import blocks, tally
from .blocks import Entry
from .declarations import Declaration


class _Thread(threading.local):
    open_blocks = 0


_watched: dict[int, dict[Callable, Declaration]] = {}
"""By the id of their code, which all closures of one factory and all wrappers of one decorator share."""
_thread = _Thread()


def watch(function: Callable, declaration: Declaration) -> None:
    """From now on, charge this cost for each call of a Python function."""
    _watched.setdefault(id(function.__code__), {})[function] = declaration
    resume()


def declared_function(frame: FrameType) -> Callable | None:
    """The watched function that a frame runs, if it runs one."""
    for function in _watched.get(id(frame.f_code), ()):
        closure = zip(frame.f_code.co_freevars, function.__closure__ or (), strict=True)
        if all(name not in frame.f_locals or frame.f_locals[name] is cell.cell_contents for name, cell in closure):
            return function
    return None


def _notice(frame: FrameType, event: str, _: object) -> None:
    if event != "call" or id(frame.f_code) not in _watched or not (function := declared_function(frame)):
        return
    names, rest, _, values = inspect.getargvalues(frame)
    args = (*(values[name] for name in names[: frame.f_code.co_argcount]), *(values[rest] if rest else ()))
    charge = functools.partial(tally.charge, _watched[id(frame.f_code)][function].row(args))
    with blocks.lock:
        if tally.current[0] == tally.IDLE_ADDRESS:
            blocks.run(Entry.of(function), charge)
        else:  # in an objmode block
            charge()
            tally.declared_python_calls[0] += 1


def resume() -> None:
    """Set this thread's hook, if it is needed."""
    if not (_watched and _thread.open_blocks):
        return
    if sys.getprofile() in (None, _notice):
        sys.setprofile(_notice)
    else:
        function, *_ = next(iter(_watched.values()))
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
