"""Run a module on the emulator. The exit status is the module's, or 1 if the driver has reported anything."""

import argparse
import os
import runpy
import sys

from tests.cuda import emulator

parser = argparse.ArgumentParser(prog="python -m tests.cuda.emulator", description=__doc__)
parser.add_argument("--idle", action="store_true", help="run no kernels, so that only the host's share is timed")
parser.add_argument("--reverse", action="store_true", help="run blocks and threads in the opposite order")
parser.add_argument("module", help="such as pytest")
parser.add_argument("arguments", nargs=argparse.REMAINDER)
args = parser.parse_args()

if not emulator.is_loaded():  # the loader reads its path only when a process starts
    os.execve(sys.executable, sys.orig_argv, os.environ | emulator.environment())
emulator.install()
emulator.variable("idle").value = args.idle
emulator.variable("reverse").value = args.reverse
sys.argv = [args.module, *args.arguments]
try:
    runpy.run_module(args.module, run_name="__main__", alter_sys=True)
except SystemExit as end:
    if end.code:
        raise
sys.exit(emulator.variable("findings").value > 0)
