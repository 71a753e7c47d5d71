"""A stand-in for NVIDIA's driver that executes the compiled kernels on the CPU. docs/cuda.md says what it checks.

numba-cuda compiles and launches each kernel as it would for a GPU. The driver in `driver.c` reads the launch's
parameters, and interprets the PTX from which the machine code was made. It needs Linux and a C compiler.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tests.cuda.emulator import ptx

HERE = Path(__file__).parent
HOME = HERE.parents[2] / "build" / "emulator"
"""The driver, and the PTX files that findings refer to."""
COUNTERS = ("launches", "reads", "writes", "allocations")
_LIBRARIES = {}  # numba-cuda's code of each module, by the number that the driver gave it
_DECODED = {}  # and its kernel with the instructions


def _digest(content):
    return hashlib.sha256(content).hexdigest()[:10]


def environment():
    """The variables under which a new process loads the driver, which is compiled if need be."""
    major, minor = map(int, version("cuda-bindings").split(".")[:2])
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.[ch]")))
    library = HOME / f"driver-{major}.{minor}-{_digest(sources)}" / "libcuda.so.1"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}")
        options = [
            "-O2",
            "-Wall",
            "-frounding-math",
            "-ffp-contract=off",
            "-fno-strict-aliasing",
            "-pthread",
            "-shared",
        ]
        options += ["-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1", f"-DCUDA_VERSION={1000 * major + 10 * minor}"]
        subprocess.run(["cc", *options, "-o", draft, HERE / "driver.c", "-lm", "-ldl"], check=True)
        draft.replace(library)
    return {"LD_LIBRARY_PATH": str(library.parent), "NUMBA_CUDA_DRIVER": str(library), "NUMBA_ENABLE_CUDASIM": "0"}


def is_loaded():
    """Whether this process runs on the emulator."""
    return os.environ.get("NUMBA_CUDA_DRIVER", "").startswith(str(HOME))


@functools.cache
def variable(name):
    """One of the driver's numbers: `findings`, `flops` or `exponentials` so far, or the switch `idle` or `reverse`."""
    return ctypes.c_int64.in_dll(ctypes.CDLL("libcuda.so.1"), name)


def counts():
    """A row for each of the `COUNTERS`, with a column for each GPU."""
    return np.array([list((ctypes.c_int64 * 2).in_dll(ctypes.CDLL("libcuda.so.1"), name)) for name in COUNTERS])


@contextlib.contextmanager
def idling():
    """Within the block, kernels do nothing and every result is zero. Only the host's work is left."""
    before, variable("idle").value = variable("idle").value, 1
    try:
        yield
    finally:
        variable("idle").value = before


def ptx_file(library):
    """The file with a library's PTX after link-time optimisation. It is kept, as linking again is slow."""
    path = HOME / "ptx" / f"{_digest(bytes(library.get_cubin().code))}.ptx"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(library.get_lto_ptx().rstrip("\0"))
        draft.replace(path)
    return path


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)
def _decode(module):
    if module not in _DECODED:
        path = ptx_file(_LIBRARIES[module])
        try:
            _DECODED[module] = ptx.decode(path.read_text(), str(path))
        except NotImplementedError as error:
            print(f"emulator: {error} in {path} is not emulated", file=sys.stderr)
            return None
    return ctypes.addressof(_DECODED[module][0])


def executed_kernels():
    """The names of the kernels that have run, and not only been launched while idling."""
    return {re.sub(r"_kernel_[01]{2}$", "", _LIBRARIES[module].name) for module in _DECODED}


def install():
    """Let the driver find the PTX of each module that numba-cuda loads."""
    from numba import cuda  # noqa: F401  numba-cuda replaces `numba.cuda` when that is imported
    from numba.cuda.codegen import CUDACodeLibrary

    load = CUDACodeLibrary.get_cufunc

    def load_and_note(library):
        function = load(library)
        _LIBRARIES.setdefault(variable("modules").value, library)
        return function

    CUDACodeLibrary.get_cufunc = load_and_note
    variable("decode").value = ctypes.cast(_decode, ctypes.c_void_p).value
