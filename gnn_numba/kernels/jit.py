"""All JIT policy: compiler flags, names, and a clock that stops during compilation.

No fast-math flag is set. Kernels vectorise and fuse explicitly, so NaN survives and a rebuilt
kernel (see `rebuild`) rounds exactly as the original does.
"""

import contextlib
import gc
import hashlib
import threading
import time
import types as pytypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import types
from numba.core.dispatcher import Dispatcher

from gnn_numba.kernels import linking
from gnn_numba.kernels.cache import SafeCache
from gnn_numba.kernels.layout import Kernel

Function = Callable[..., Any]

# Kernels never allocate, so they need no reference counts.
_FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "forceinline": False}


def digest(*paths: Path) -> str:
    """A short hash of source files."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:10]


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


# Numba's cache sees neither flags nor edits to a callee in another file, so names carry this hash.
_HERE = Path(__file__).parent
SOURCES = digest(*sorted(_HERE.glob("*.py")), *sorted(_HERE.glob("cpu/*.py"))) + "_checked" * linking.CHECKED


class _Pauses(threading.local):
    seconds = 0.0


_PAUSES = _Pauses()


def clock() -> float:
    """Seconds, without those in which this thread compiled or loaded kernels."""
    return time.perf_counter() - _PAUSES.seconds


@contextlib.contextmanager
def clock_stopped() -> Iterator[None]:
    start = clock()
    try:
        yield
    finally:
        _PAUSES.seconds += clock() - start


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """A garbage collection costs as much as thousands of small kernels. Collections take a tenth of a compilation."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def named(name: str) -> Callable[[Function], Function]:
    """Name a factory's product, so that it cannot collide with its siblings."""

    def rename(function: Function) -> Function:
        function.__name__ = function.__qualname__ = name
        return function

    return rename


def _compile(function: Function, pipeline: type, **options: object) -> Kernel:
    function.__qualname__ = f"{function.__qualname__}_{SOURCES}"
    return numba.njit(pipeline_class=pipeline, **_FLAGS | options)(function)


def _plain(argument: types.Type) -> types.Type:
    argument = types.unliteral(argument)
    return types.intp if isinstance(argument, types.Integer) else argument


def routine(function: Function, pipeline: type = linking.RoutineCompiler, **options: object) -> Kernel:
    """Compile a function that only kernels call."""
    compiled = _compile(function, pipeline, no_cpython_wrapper=True, **options)
    if is_compiled(compiled):  # which it is not under NUMBA_DISABLE_JIT
        template = compiled.get_call_template
        # Numba would otherwise compile one version for each literal and each width of integer.
        compiled.get_call_template = lambda args, kws: template(tuple(map(_plain, args)), kws)
    return compiled


def inline(function: Function) -> Kernel:
    """Compile a routine that is always inlined."""
    return routine(function, linking.InlineCompiler, forceinline=True)


def kernel(
    function: Function, pipeline: type = linking.KernelCompiler, *, cache: bool = True, **options: object
) -> Kernel:
    """Compile a function that Python calls, and keep it on disk where a folder is writable."""
    compiled = _compile(function, pipeline, **options)
    if is_compiled(compiled):
        compiled._compile_for_args = clock_stopped()(without_collections()(compiled._compile_for_args))
        if cache:
            with contextlib.suppress(RuntimeError):
                compiled._cache = SafeCache(function)
    return compiled


def rebuild(compiled: Kernel, translate: Callable[[object], object]) -> Function:
    """The Python function behind `compiled`, with `translate` applied to all that it refers to.

    The flop counter and the CUDA backend both get their code this way, from the one source.
    """
    function = compiled.py_func
    scope = dict(function.__globals__)
    scope.update({name: translate(scope[name]) for name in function.__code__.co_names if name in scope})
    cells = tuple(pytypes.CellType(translate(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = pytypes.FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    copy.__qualname__ = function.__qualname__
    return copy


def is_compiled(value: object) -> bool:
    """Whether `value` is a routine or a kernel."""
    return isinstance(value, Dispatcher)
