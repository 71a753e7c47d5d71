"""The `gnn-numba` command. `flags.py` has its arguments, and each command is a module with `run(args)`."""

import os
import signal
import sys
import threading
from collections.abc import Sequence


def _exit_at_once(*_: object) -> None:
    print("gnn-numba: interrupted", file=sys.stderr, flush=True)
    os._exit(130)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or with those of the process. Returns the exit status."""
    # Within an import, KeyboardInterrupt can turn into another error or be lost. Nothing needs saving yet.
    on_main_thread = threading.current_thread() is threading.main_thread()
    may_handle_ctrl_c = on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if may_handle_ctrl_c:
        signal.signal(signal.SIGINT, _exit_at_once)
    try:
        from .program import run
    finally:
        if may_handle_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    return run(sys.argv[1:] if argv is None else argv)
