"""While a kernel compiles: the user's terminal and any `listener` are told, and the `clock` stands still."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm


class Bar(tqdm):
    """A progress bar that starts no thread, and whose lock does not fix the start method of `multiprocessing`."""

    monitor_interval = 0


Bar.set_lock(threading.RLock())
_numbers = itertools.count(1)


class _Audience(threading.local):
    """Those that hear of one thread's compilations."""

    listener: Callable[[], None] | None = None
    line: Bar | None = None


_AUDIENCE = _Audience()


def compiling(name: str) -> None:
    """Say that a kernel is not in the disk cache. On a terminal, a line shows it until `erasing` ends."""
    _erase()
    text = f"compiling kernel {next(_numbers)}: {name}"
    _AUDIENCE.line = Bar(desc=text, bar_format="{desc}", leave=False, disable=None)
    if _AUDIENCE.listener is not None:
        _AUDIENCE.listener()


def _erase() -> None:
    if _AUDIENCE.line is not None:
        _AUDIENCE.line.close()
        _AUDIENCE.line = None


@contextlib.contextmanager
def erasing() -> Iterator[None]:
    """The block in which a kernel is loaded or compiled."""
    try:
        yield
    finally:
        _erase()


@contextlib.contextmanager
def heard_by(listener: Callable[[], None]) -> Iterator[None]:
    """Within the block, call `listener` before each compilation whose result will go to the disk cache."""
    before, _AUDIENCE.listener = _AUDIENCE.listener, listener
    try:
        yield
    finally:
        _AUDIENCE.listener = before


class _Pauses(threading.local):
    """How long each thread's clock has stood still."""

    seconds = 0.0


_PAUSES = _Pauses()


def clock() -> float:
    """This thread's time in seconds, without those in which it compiled or loaded kernels."""
    return time.perf_counter() - _PAUSES.seconds


@contextlib.contextmanager
def clock_stopped() -> Iterator[None]:
    """Leave the time of a block out of `clock`."""
    start = clock()
    try:
        yield
    finally:
        _PAUSES.seconds += clock() - start
