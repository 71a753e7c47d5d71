"""All JIT policy: compiler flags, names, and the disk cache.

No fast-math flag is set. Kernels vectorise and fuse explicitly, so NaN survives and a rebuilt
kernel (see `rebuild`) rounds exactly as the original does.
"""

import contextlib
import hashlib
import types as pytypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import types
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.dispatcher import Dispatcher

from gnn_numba.kernels import linking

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
SOURCES = digest(*sorted(_HERE.glob("*.py")), *sorted(_HERE.glob("cpu/*.py")))


class _CacheEntry(CompileResultCacheImpl):
    """A kernel together with the routines that it calls."""

    def reduce(self, result: Any) -> Any:
        return linking.needed_by(result.library), super().reduce(result)

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        routines, result = payload
        linking.load(routines, target_context.codegen())
        return super().rebuild(target_context, result)


class _SafeCache(FunctionCache):
    """Numba's cache behind a lock between processes. A damaged entry is compiled again."""

    _impl_class = _CacheEntry

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()  # the name stands for the code and its closure

    def _lock(self) -> FileLock:
        return FileLock(Path(self.cache_path) / "kernels.lock", timeout=60)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            with self._lock():
                return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError), self._lock():
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError), self._lock():  # a full disk only costs time
            super().save_overload(sig, data)


def named(name: str) -> Callable[[Function], Function]:
    """Name a factory's product, so that it cannot collide with its siblings."""

    def rename(function: Function) -> Function:
        function.__name__ = function.__qualname__ = name
        return function

    return rename


def _compile(function: Function, pipeline: type, **options: Any) -> Any:
    function.__qualname__ = f"{function.__qualname__}_{SOURCES}"
    return numba.njit(pipeline_class=pipeline, **_FLAGS | options)(function)


def _plain(argument: Any) -> Any:
    argument = types.unliteral(argument)
    return types.intp if isinstance(argument, types.Integer) else argument


def routine(function: Function, pipeline: type = linking.RoutineCompiler, **options: Any) -> Any:
    """Compile a function that only kernels call."""
    compiled = _compile(function, pipeline, no_cpython_wrapper=True, **options)
    template = compiled.get_call_template
    # Numba would otherwise compile one version for each literal and each width of integer.
    compiled.get_call_template = lambda args, kws: template(tuple(map(_plain, args)), kws)
    return compiled


def inline(function: Function) -> Any:
    """Compile a routine that is always inlined."""
    return routine(function, linking.InlineCompiler, forceinline=True)


def kernel(function: Function, pipeline: type = linking.KernelCompiler, *, cache: bool = True, **options: Any) -> Any:
    """Compile a function that Python calls, and keep it on disk where a folder is writable."""
    compiled = _compile(function, pipeline, **options)
    if cache:
        with contextlib.suppress(RuntimeError):
            compiled._cache = _SafeCache(function)
    return compiled


def rebuild(compiled: Any, translate: Callable[[Any], Any]) -> Function:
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


def is_compiled(value: Any) -> bool:
    """Whether `value` is a routine or a kernel."""
    return isinstance(value, Dispatcher)
