"""Keep Numba's start-up and its compiler from disturbing the program that we are a guest in."""

import contextlib
import ctypes
import multiprocessing
import signal
import threading
from collections.abc import Iterator

from numba.core import event


def _openmp_libraries() -> list[ctypes.CDLL]:
    """The copies of OpenMP that Numba may call: its own, and any that another library has made global."""
    found = []
    with contextlib.suppress(ImportError, OSError, TypeError):  # where Numba has no OpenMP, or on Windows
        from numba.np.ufunc import omppool

        found = [ctypes.CDLL(omppool.__file__), ctypes.CDLL(None)]
    return [library for library in found if hasattr(library, "omp_set_num_threads")]


@contextlib.contextmanager
def settings_kept() -> Iterator[None]:
    """Undo two side effects of starting Numba's threads.

    It fixes the start method of `multiprocessing`, and it sets OpenMP's number of threads, which PyTorch and others
    share. Numba's own loops name their number each time.
    """
    with contextlib.ExitStack() as undo:
        if multiprocessing.get_start_method(allow_none=True) is None:
            undo.callback(multiprocessing.set_start_method, None, force=True)
        for openmp in _openmp_libraries():
            undo.callback(openmp.omp_set_num_threads, openmp.omp_get_max_threads())
        yield


class _HeldInterrupt(event.Listener):
    """Notes Ctrl-C, and raises it before the compiler's next pass."""

    is_pending = False

    def note(self, *_: object) -> None:
        self.is_pending = True

    def on_start(self, _: event.Event) -> None:
        if self.is_pending and threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    def on_end(self, _: event.Event) -> None:
        pass


@contextlib.contextmanager
def interrupts_between_passes() -> Iterator[None]:
    """Within the block, Ctrl-C waits until it is safe. LLVM calls back into Python, where it would be lost."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not (on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield
        return
    held = _HeldInterrupt()
    signal.signal(signal.SIGINT, held.note)
    try:
        with event.install_listener("numba:run_pass", held):
            yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if held.is_pending:
            raise KeyboardInterrupt from None
