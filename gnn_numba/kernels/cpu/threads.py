"""When the CPU's kernels may use threads, and how those wait."""

import os
import threading

import numba

from gnn_numba.kernels._numba import host
from gnn_numba.kernels.jit import CHECKED

lock = threading.RLock()
"""Held during a launch: Numba's fallback threading layer aborts the process if two threads launch at once."""
usable = not CHECKED  # an exception cannot leave a parallel loop
_LEAST_WORK = 2**17
_LEAST_WORK_FOR_WORKQUEUE = 2**24  # its threads sleep between launches, and under load take a time slice to wake
NEVER = 2**62
"""A value of `least_work` that no launch reaches, so that it stays on one thread."""


def _pool_has_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _after_fork() -> None:
    """GNU OpenMP's threads do not survive a fork. The child runs the same chunks on one thread."""
    global lock, usable
    lock = threading.RLock()
    if _pool_has_started():
        usable = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def start_threads() -> int:
    """Start Numba's threading layer, which cached kernels expect, and return the number of threads.

    GNU OpenMP's threads spin for milliseconds between launches. When other processes share the cores, that
    makes short kernels tens of times slower, so unless the user has chosen otherwise they soon sleep.
    """
    with lock:
        if _pool_has_started():
            return numba.get_num_threads()
        shorten_spin = not ("GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ)
        if shorten_spin:
            os.environ["GOMP_SPINCOUNT"] = "3000"
        try:
            with host.settings_kept():
                return numba.get_num_threads()
        finally:
            if shorten_spin:
                del os.environ["GOMP_SPINCOUNT"]


def least_work() -> int:
    """The least work, in rows × weights, for which a launch from this Python thread should wake the pool."""
    if not usable or numba.get_num_threads() == 1:
        return NEVER
    return _LEAST_WORK_FOR_WORKQUEUE if numba.threading_layer() == "workqueue" else _LEAST_WORK
