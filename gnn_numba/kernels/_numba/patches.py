"""Apply the patches if they fit the installed Numba, and else do without them.

They are left out if a private name that they need is gone or has changed, or if Numba is newer than any that has been
tested. The kernels then give the same results at the same speed, and only take longer to compile or load.
"""

import contextlib
import logging
from collections.abc import Callable
from typing import Any, Literal

import numba
from numba import types

from gnn_numba.kernels._numba.support import (
    announce_compilation,
    is_tested,
    require_attributes,
    require_methods,
)
from gnn_numba.kernels.layout import Kernel

Role = Literal["kernel", "launcher", "routine", "inline"]
"""How a compiled function is called: from Python (the first two), from compiled code, or by being inlined there."""


def _fits(check: Callable[[], None]) -> bool:
    """Whether a patch applies, given a function that raises if it does not."""
    if not is_tested():
        return False
    try:
        check()
    except Exception as error:  # Numba's internals can have changed in any way
        logging.getLogger("gnn_numba").debug("a patch on Numba is left out (%s): %r", check.__name__, error)
        return False
    return True


def _check() -> None:
    """The CPU's patches go together: Numba's own cache would store a kernel without the routines that it links to."""
    from gnn_numba.kernels._numba import cache, linking

    linking.check()
    cache.check()
    require_methods(type(numba.njit(lambda: None)), get_call_template=2, _compile_for_args=2)


PATCHED = _fits(_check)


def _known_options(**options: object) -> dict[str, object]:
    """Those of these undocumented options that `njit` takes. They are not patches, so any version may have them."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


def options_for(role: Role) -> dict[str, Any]:
    """The options of `njit` that rest on Numba's internals."""
    # Kernels never allocate, so they need no reference counts.
    options = _known_options(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=role in ("routine", "inline"))
    if PATCHED:
        from gnn_numba.kernels._numba import linking

        options["pipeline_class"] = linking.PIPELINES[role]
    return options


def _plain_type(argument: types.Type) -> types.Type:
    """The type without its literal value, and any integer as `intp`."""
    argument = types.unliteral(argument)
    return types.intp if isinstance(argument, types.Integer) else argument


def share_versions(routine: Kernel) -> None:
    """Compile one version of a routine, where Numba would compile one for each literal and each width of integer."""
    if PATCHED:
        template = routine.get_call_template
        routine.get_call_template = lambda args, keywords: template(tuple(map(_plain_type, args)), keywords)


def wrap_compilation(kernel: Kernel, decorator: Callable[[Callable], Callable]) -> None:
    """Decorate what a kernel does when it is first called with some types: compile itself, or load from the disk."""
    if PATCHED:
        kernel._compile_for_args = decorator(kernel._compile_for_args)


def pickle_by_name(routine: Kernel) -> None:
    """Let Numba's own cache find the kernels that close over this routine.

    Its key includes the pickle of a kernel's closure, and a compiled function pickles differently in each process.
    """
    if not PATCHED:
        routine.__reduce_ex__ = lambda protocol: (str, (routine.py_func.__qualname__,))


def attach_safe_cache(compiled: Kernel) -> None:
    """Keep a kernel or a routine on disk, if that patch fits."""
    if PATCHED:
        from gnn_numba.kernels._numba.cache import SafeCache

        with contextlib.suppress(RuntimeError):  # NUMBA_CACHE_LOCATOR_CLASSES allows no folder
            compiled._cache = SafeCache(compiled.py_func)


def compile_with_cache(function: Callable, options: dict[str, Any]) -> Kernel:
    """`njit` with a disk cache, where a folder is writable: the safe one if it fits, and else Numba's own."""
    if PATCHED:
        kernel = numba.njit(**options)(function)
        attach_safe_cache(kernel)
        return kernel
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def cache_cuda_kernel(kernel: Kernel, sources: str) -> None:
    """Keep a CUDA kernel on disk under the hash `sources`, if that patch fits and a folder is writable."""

    def attach_cuda_cache() -> None:
        from gnn_numba.kernels._numba import gpu_cache

        require_attributes(kernel, "_cache")
        kernel._cache = gpu_cache.SourceKeyedCache(kernel.py_func, sources)

    _fits(attach_cuda_cache)


def announce_slow_compilations(suffix: str) -> None:
    """Without the safe cache, which would do so, tell the user when a function whose name has this suffix compiles."""
    if PATCHED:
        return
    with contextlib.suppress(ImportError, AttributeError, TypeError):
        from numba.core import event

        class Announcer(event.Listener):
            def on_start(self, started: event.Event) -> None:
                with contextlib.suppress(AttributeError, KeyError, TypeError):
                    if started.data["dispatcher"].py_func.__qualname__.endswith(suffix):
                        announce_compilation(f"several minutes with Numba {numba.__version__}")

            def on_end(self, ended: event.Event) -> None:
                pass

        event.register("numba:compile", Announcer())
