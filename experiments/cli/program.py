"""The `gnn-numba` command: how it starts and ends."""

import argparse
import importlib
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

import gnn_numba
from gnn_numba import GNNError, InputError
from gnn_numba.engine.protocols import ONE_PROCESS, Communicator
from gnn_numba.errors import spelt_by
from gnn_numba.kernels import cuda
from gnn_numba.parallel.mpi import MpiCommunicator, is_shared, load_mpi

from .flags import as_flag, join_layers, parser

_MISTAKE = 2
_INTERRUPTED = 130  # as a shell reports SIGINT
_BROKEN_PIPE = 141  # and SIGPIPE


def _world() -> Communicator:
    return MpiCommunicator(load_mpi().COMM_WORLD)


def _parse(words: list[str]) -> argparse.Namespace:
    """The arguments, with the `comm` that they ask for. Under mpiexec, a mistake in them is reported once."""
    try:
        args = parser().parse_args(words)
    except InputError:
        asks_for_mpi = any(word in ("--m", "--mp", "--mpi") for word in words)  # a flag may be abbreviated
        if asks_for_mpi and _world().rank > 0:
            sys.exit(_MISTAKE)
        raise
    args.comm = _world() if getattr(args, "mpi", False) else ONE_PROCESS
    return args


def _show_warning(message: Warning | str, *_: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _run_command(args: argparse.Namespace) -> int:
    comm = args.comm
    if getattr(args, "gpu", None) is not None:
        os.environ[cuda.CHOICE] = str(args.gpu)  # which the processes of an experiment inherit
    if getattr(args, "mpi", False) and comm.rank == 0:
        print(f"MPI: {comm.size} {'rank' if comm.size == 1 else 'ranks'}", file=sys.stderr)
    with warnings.catch_warnings(), spelt_by(as_flag):
        warnings.simplefilter("default" if comm.rank == 0 else "ignore", gnn_numba.DataWarning)
        warnings.simplefilter("default", gnn_numba.ConvergenceWarning)
        if args.command != "count":  # whose warnings are a script's
            warnings.showwarning = _show_warning  # type: ignore[assignment]
        command = importlib.import_module(f".{args.command.replace('-', '_')}", __package__)
        status = command.run(args)
    sys.stdout.flush()
    return status or 0


def _fail(error: BaseException, message: str, status: int, comm: Communicator) -> int:
    """Print the message once. If only this rank has the error, end the others too, as they would wait for ever."""
    if comm.rank == 0 or not is_shared(error):
        print(f"gnn-numba: {message}", file=sys.stderr)
    if not is_shared(error):
        comm.abort(status)
    return status


def run(argv: Sequence[str]) -> int:
    """Run a command, and return its exit status. A user's mistake ends in one line, without a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console that is not UTF-8 must not fail on ‖A‖₁
            stream.reconfigure(errors="backslashreplace")
    comm: Communicator = ONE_PROCESS
    try:
        args = _parse(join_layers(argv))
        comm = args.comm
        return _run_command(args)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except KeyboardInterrupt as error:
        return _fail(error, "interrupted", _INTERRUPTED, comm)
    except (GNNError, OSError, MemoryError, ImportError) as error:
        return _fail(error, f"error: {str(error) or 'out of memory'}", _MISTAKE, comm)
    except Exception:
        if comm.size > 1:
            traceback.print_exc()
            comm.abort(1)
        raise
