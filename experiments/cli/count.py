"""`gnn-numba count`: what the Numba code of any script executes, with no edit to the script."""

import importlib.util
import os
import runpy
import sys
import threading
import traceback
from argparse import Namespace
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

from gnn_numba import InputError
from gnn_numba.instrumentation import UncountableError, counting
from gnn_numba.instrumentation.pages.folders import check_report_folder

_FUNCTIONS_SHOWN = 10
_streams: list[TextIO] = []
"""The program's streams are kept alive. One that wraps ours would close that when it is collected."""


def _execute(target: str, is_module: bool) -> int:
    """Run the program as `__main__`, and return the exit status that Python would."""
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return end.code or 0
        print(end.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _wait_for_threads(before: set[threading.Thread]) -> None:
    """Let the program's threads finish. A plain `join` would wait for ever on the idle workers of a pool."""
    if any(not thread.daemon for thread in set(threading.enumerate()) - before):
        threading._shutdown()  # type: ignore[attr-defined]  # what Python itself does at a program's end


def run(args: Namespace) -> int:
    words = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not words:
        raise InputError("count needs a SCRIPT, or -m MODULE")
    name = words[0]
    target = name if args.is_module else os.path.abspath(name)  # the program may change the directory
    out = args.out and args.out.resolve()
    sys.argv = list(words)
    sys.path.insert(0, os.getcwd() if args.is_module else os.path.dirname(os.path.realpath(target)))
    if not (importlib.util.find_spec(name.partition(".")[0]) if args.is_module else Path(target).exists()):
        raise InputError(f"there is no {'module' if args.is_module else 'script'} {name}")
    if out:
        check_report_folder(out, "lines", "iterations", "functions")

    status = 0
    threads = set(threading.enumerate())
    try:
        # The redirections change nothing, but undo any of the program's.
        with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr), counting(strict=False) as cost:
            status = _execute(target, args.is_module)
            _wait_for_threads(threads)
            _streams.extend((sys.stdout, sys.stderr))
            for stream in _streams:
                with suppress(AttributeError, ValueError):  # it is None, or closed
                    stream.flush()
    except UncountableError:
        if status:  # the program's own message says more
            return status
        raise InputError(f"{name} ran no compiled Numba code, so there is nothing to count") from None
    print(cost)
    if len(functions := cost.by_function.head(_FUNCTIONS_SHOWN)):
        print(f"\nThe dearest functions that Python called\n{functions.to_string(index=False)}")
    if out:
        from gnn_numba.instrumentation.pages.source import write_source_page

        write_source_page(out, name, cost)
        print(f"wrote {args.out / 'report.html'}", file=sys.stderr)
    return status
