"""Run Python on the driver of `stand_in_driver.c`, whose two GPUs compute nothing. It needs a C compiler.

python -m tests.cuda.stand_in ARGUMENTS...
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

COUNTERS = ("launches", "reads", "writes", "allocations")


def build(folder):
    """Compile the driver into a folder, and return the environment in which a process uses it."""
    library, source = f"{folder}/libcuda.so.1", Path(__file__).with_name("stand_in_driver.c")
    major, minor = map(int, version("cuda-bindings").split(".")[:2])
    options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-DCUDA_VERSION={1000 * major + 10 * minor}"]
    subprocess.run(["cc", *options, "-o", library, source, "-ldl"], check=True)
    return {"LD_LIBRARY_PATH": str(folder), "NUMBA_CUDA_DRIVER": library, "NUMBA_ENABLE_CUDASIM": "0"}


def counts():
    """In a process on the driver: a row for each of the `COUNTERS`, with a column for each GPU."""
    driver = ctypes.CDLL("libcuda.so.1")
    return np.array([list((ctypes.c_long * 2).in_dll(driver, name)) for name in COUNTERS])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(subprocess.run([sys.executable, *sys.argv[1:]], env=os.environ | build(folder)).returncode)
