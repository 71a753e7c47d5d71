"""The decorators that compile this package's functions.

    @kernel    Python calls it. It is kept in the disk cache.
    @launcher  A kernel that only hands work to routines, and is not worth optimising.
    @routine   Only compiled code calls it. It is compiled once, and its callers link to it.
               `@cached_routine` also keeps it in the disk cache.
    @inline    A routine that is copied into each caller.

No fast-math flag is set. Kernels vectorise and fuse explicitly, so NaN survives and a rebuilt
kernel (see `rebuild`) rounds exactly as the original does.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from types import CellType, FunctionType
from typing import Any

import numba
from numba.extending import is_jitted

from gnn_numba.kernels import progress
from gnn_numba.kernels._numba import host, patches
from gnn_numba.kernels.layout import Kernel
from gnn_numba.kernels.sources import digest_of_packages

Function = Callable[..., Any]

CHECKED = bool(numba.config.BOUNDSCHECK)
"""Under NUMBA_BOUNDSCHECK=1, every access to an array or a block is checked, and kernels run on one thread."""


def _version_of_sources() -> str:
    version = digest_of_packages("gnn_numba.kernels")
    if CHECKED:
        version += "_checked"
    if not patches.PATCHED:  # Numba's own cache has another format
        version += "_unpatched"
    return version


SOURCES = _version_of_sources()
"""A hash of all the kernels' sources, which ends the name of each compiled function.

Numba's cache would see neither a change of flags nor an edit to a callee in another file.
"""
patches.announce_slow_compilations(SOURCES)


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Hold off the garbage collector for a block.

    One collection costs as much as thousands of small kernels, and collections take a tenth of a compilation.
    """
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def named(name: str) -> Callable[[Function], Function]:
    """A decorator that renames a function, so that those made by one factory do not collide in the cache."""

    def rename(function: Function) -> Function:
        function.__name__ = function.__qualname__ = name
        return function

    return rename


def _options(role: patches.Role, **options: object) -> dict[str, Any]:
    """The options of `njit`. A callee would inherit `forceinline` from its caller, so it is always given."""
    return {"error_model": "numpy", "forceinline": role == "inline"} | patches.options_for(role) | options


def _routine(function: Function, options: dict[str, Any]) -> Kernel:
    function.__qualname__ += f"_{SOURCES}"
    compiled = numba.njit(**options)(function)
    if is_compiled(compiled):  # which it is not under NUMBA_DISABLE_JIT
        patches.share_versions(compiled)
        patches.pickle_by_name(compiled)
    return compiled


def routine(function: Function, **options: object) -> Kernel:
    """Compile a function that only compiled code calls. `options` go to `njit`."""
    return _routine(function, _options("routine", **options))


def cached_routine(function: Function) -> Kernel:
    """Compile a large routine of many kernels, and keep it on disk, so that no other process compiles it again."""
    compiled = routine(function)
    if is_compiled(compiled):
        patches.attach_safe_cache(compiled)
    return compiled


def inline(function: Function) -> Kernel:
    """Compile a routine that is always inlined."""
    return _routine(function, _options("inline"))


def kernel(function: Function, *, cache: bool = True, role: patches.Role = "kernel", **options: object) -> Kernel:
    """Compile a function that Python calls, and keep it on disk where a folder is writable. `options` go to `njit`."""
    function.__qualname__ += f"_{SOURCES}"
    options = _options(role, **options)
    compiled = patches.compile_with_cache(function, options) if cache else numba.njit(**options)(function)
    if is_compiled(compiled):
        patches.wrap_compilation(compiled, host.interrupts_between_passes())
        patches.wrap_compilation(compiled, without_collections())
        patches.wrap_compilation(compiled, progress.clock_stopped())
        patches.wrap_compilation(compiled, progress.erasing())
    return compiled


def launcher(function: Function, *, cache: bool = True, parallel: bool = False) -> Kernel:
    """Compile a kernel that only hands work to routines."""
    return kernel(function, cache=cache, role="launcher", parallel=parallel)


def rebuild(compiled: Kernel, translate: Callable[[object], object]) -> Function:
    """The Python function behind `compiled`, with `translate` applied to all that it refers to.

    The flop counter and the CUDA backend both get their code this way, from the one source.
    """
    function = compiled.py_func
    scope = dict(function.__globals__)
    scope.update({name: translate(scope[name]) for name in function.__code__.co_names if name in scope})
    cells = tuple(CellType(translate(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    copy.__qualname__ = function.__qualname__
    return copy


def is_compiled(value: object) -> bool:
    """Whether `value` is a routine or a kernel."""
    return is_jitted(value)


def is_ours(compiled: Kernel) -> bool:
    """Whether a compiled function comes from one of this module's decorators."""
    return compiled.py_func.__qualname__.endswith(SOURCES)
