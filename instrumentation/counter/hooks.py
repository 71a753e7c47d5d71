"""Catch each call from Python into compiled code, and run the function's twin in its place.

While any block is open, the classes of Numba's compiled functions have our `__call__`. Afterwards they have their own
again. This file rests on Numba's internals.
"""

import contextlib
import functools
import gc
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite.ir import IRBuilder
from numba import _dynfunc
from numba.core import event
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher, CPUTarget, cpu_target
from numba.core.typing import cffi_utils
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
from numba.stencils.stencil import StencilFunc

from gnn_numba.kernels._numba.support import require_attributes, require_methods
from gnn_numba.kernels.cpu import launches
from gnn_numba.kernels.layout import Kernel

from . import blocks, jitclasses, python_calls, side_doors, tally
from .blocks import Entry, NoTwinError
from .compiler import stencils, target, ufuncs
from .compiler.target import Twin
from .declarations import BY_FUNCTION

Keywords = dict[str, object]
_UFUNC_METHODS = ("__call__", "reduce", "accumulate", "reduceat", "outer", "at")
_CALL_DISPATCHER = CPUDispatcher.__call__
_CALL_STENCIL = StencilFunc.__call__
_VECTORIZED_METHODS = {name: getattr(DUFunc, name) for name in _UFUNC_METHODS}


def check() -> None:
    """Raise unless Numba has the private names that the counter overrides. Without one, it would miss work unseen."""
    require_attributes(CPUTarget, "_toplevel_target_context", "_toplevel_typing_context")
    require_methods(CPUDispatcher, _compile_for_args=2)
    require_methods(CPUContext, post_lowering=2, get_function=3, _compile_subroutine_no_cache=5)
    require_methods(CPUContext, init=0, load_additional_registries=0, mangler=4, pack_value=5, unpack_value=4)
    require_methods(Lower, setup_function=1, pre_block=1, lower_inst=1, lower_call=2, _cast_var=2)
    require_methods(IRBuilder, _insert=1)


def is_compiled(function: object) -> bool:
    """Whether a function is of a kind whose calls are caught."""
    return isinstance(function, CPUDispatcher | DUFunc | GUFunc | StencilFunc)


def names_of_compiled_functions() -> set[str]:
    """The names of all such functions in this process."""
    names = set()
    for each in gc.get_objects():
        if issubclass(type(each), CPUDispatcher | UFuncDispatcher):  # `isinstance` would wake lazy proxies
            names.add(each.py_func.__name__)
        elif issubclass(type(each), StencilFunc):
            names.add(each.kernel_ir.func_id.func_name)
    return names


def is_known_to_numba(function: object) -> bool:
    """Whether compiled code can call a function."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        try:
            return isinstance(cpu_target.typing_context.resolve_value_type(function), numba.types.Callable)
        except (ValueError, numba.NumbaError):
            return False


def address_of_c_function(function: Any) -> int | None:
    """The address of a `@cfunc` or of a function from cffi. None for any other function."""
    if isinstance(function, CFunc):
        return function.address
    return cffi_utils.get_pointer(function) if cffi_utils.SUPPORTED and cffi_utils.is_cffi_func(function) else None


# What all the hooks share


def _is_exempt() -> bool:
    """Whether a call must run as usual: it is part of a compilation or of a declared cost, or no block is open."""
    return global_compiler_lock.is_locked() or not blocks.owners() or blocks.is_in_declared_call()


def _intercept(
    entry: Entry, function: object, ordinary: Callable, counted: Callable[[], object], args: tuple, keywords: Keywords
) -> object:
    """Make a call, and charge it. `counted` makes it through the twin, and `ordinary` takes its arguments."""

    def at_declared_cost() -> object:
        BY_FUNCTION[function].charge(args, keywords)
        tally.current[0] = tally.NOWHERE_ADDRESS
        return ordinary(*args, **keywords)

    if function in BY_FUNCTION:
        return blocks.run(entry, at_declared_cost)
    with contextlib.suppress(NoTwinError):
        return _for_python(entry, blocks.run(entry, counted))
    has_run = True
    try:
        return ordinary(*args, **keywords)
    except numba.NumbaError:  # the usual error of a function that cannot be compiled at all
        has_run = False
        raise
    finally:
        if has_run:
            blocks.run(entry, functools.partial(tally.charge, tally.ONE_UNKNOWN))


def _for_python(entry: Entry, result: object) -> object:
    """A twin's result, as the ordinary function would have given it."""
    if isinstance(result, Twin):
        return result.original
    if isinstance(result, _dynfunc._Generator):
        return _resumed(entry, result)
    if type(result) is tuple:
        return tuple(_for_python(entry, item) for item in result)
    return result


def _resumed(entry: Entry, generator: Iterator[object]) -> Iterator[object]:
    """A compiled generator, each step of which is charged to the blocks that are open then."""
    while True:
        try:
            item = blocks.run(entry, generator.__next__, calls=0)
        except StopIteration:
            return
        yield item


def _target_for(args: tuple, keywords: Keywords, *, with_declarations: bool = True) -> target.Target:
    """The target whose twins this call needs. If it feeds the simulated cache, that is told of its arrays."""
    traced = blocks.is_traced()
    if traced:
        from .cache import tracking

        tracking.adopt((*args, *keywords.values()))
    return target.current(traced, with_declarations)


# @njit, and through it jitclasses and generators

_entries: dict[Kernel, Entry | None] = {}


def entry_of(kernel: Kernel, args: tuple) -> Entry | None:
    """The entry of a jitted function, or None for those with which Numba reads and writes its containers."""
    if kernel not in _entries:
        function = kernel.py_func
        if jitclasses.is_wrapper(function):
            _entries[kernel] = jitclasses.entry_of(function, args)
        else:
            _entries[kernel] = None if (function.__module__ or "").startswith("numba.") else Entry.of(function)
    return _entries[kernel]


def call_twin(kernel: Kernel, args: tuple, keywords: Keywords) -> Any:
    """Call a jitted function's twin. A jitted function that is passed as an argument is replaced by its twin too."""
    # The model's own kernels call nothing that can be declared, and so can be loaded from the disk.
    is_the_models = (kernel.py_func.__module__ or "").startswith("gnn_numba.kernels.")
    chosen = _target_for(args, keywords, with_declarations=not is_the_models)
    keywords = {name: chosen.twin(value) for name, value in keywords.items()}
    return chosen.twin(kernel)(*map(chosen.twin, args), **keywords)


def _call_dispatcher(kernel: Kernel, /, *args: object, **keywords: object) -> object:
    entry = None if _is_exempt() else entry_of(kernel, args)
    if entry is None:
        return _CALL_DISPATCHER(kernel, *args, **keywords)
    ordinary = functools.partial(_CALL_DISPATCHER, kernel)
    return _intercept(entry, kernel, ordinary, functools.partial(call_twin, kernel, args, keywords), args, keywords)


# @stencil


def _call_stencil(stencil: StencilFunc, /, *args: object, **keywords: object) -> object:
    ordinary = functools.partial(_CALL_STENCIL, stencil)
    if _is_exempt():
        return ordinary(*args, **keywords)

    def counted() -> object:
        return stencils.call(_target_for(args, keywords), stencil, args, keywords)

    return _intercept(Entry.of(stencil.kernel_ir.func_id.func), stencil, ordinary, counted, args, keywords)


# @vectorize and @guvectorize


def _call_ufunc(function: DUFunc | GUFunc, method: str, ordinary: Callable, args: tuple, keywords: Keywords) -> object:
    if _is_exempt():
        return ordinary(*args, **keywords)

    def counted() -> object:
        chosen = _target_for(args, keywords)
        if not chosen.traced:
            return ufuncs.call(chosen, function, method, args, keywords)
        from .cache import tracking

        with tracking.temporary_regions():
            result = ufuncs.call(chosen, function, method, args, keywords)
            tracking.adopt(result)
        return result

    return _intercept(Entry.of(ufuncs.source_of(function)), function, ordinary, counted, args, keywords)


def _overrides_ufuncs(value: object) -> bool:
    """Whether a value, such as a pandas Series or a Dask array, calls a ufunc by itself."""
    return getattr(type(value), "__array_ufunc__", np.ndarray.__array_ufunc__) is not np.ndarray.__array_ufunc__


def _vectorized_method(name: str) -> Callable[..., object]:
    """What replaces a method of `@vectorize` functions."""

    def method(function: DUFunc, /, *args: object, **keywords: object) -> object:
        ordinary = functools.partial(_VECTORIZED_METHODS[name], function)
        if name == "__call__" and any(map(_overrides_ufuncs, (*args, *keywords.values()))):
            return ordinary(*args, **keywords)  # which comes back here with plain arrays
        return _call_ufunc(function, name, ordinary, args, keywords)

    return method


class _GeneralizedUfunc:
    """Stands in for the NumPy ufunc to which a `@guvectorize` function hands its calls."""

    def __init__(self, function: GUFunc) -> None:
        self._function = function

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(vars(self._function)["ufunc"], name)
        if name not in _UFUNC_METHODS:
            return attribute
        return lambda *args, **keywords: _call_ufunc(self._function, name, attribute, args, keywords)

    def __call__(self, *args: object, **keywords: object) -> object:
        return self.__getattr__("__call__")(*args, **keywords)


def _get_ufunc(function: GUFunc) -> object:
    return vars(function)["ufunc"] if _is_exempt() else _GeneralizedUfunc(function)


def _set_ufunc(function: GUFunc, ufunc: object) -> None:
    vars(function)["ufunc"] = ufunc


# Putting the hooks in place, and taking them away


class _Compilations(event.Listener, threading.local):
    """Keeps the time of compilations out of a count, and Python's profiling hook out of them."""

    depth = 0
    start = 0.0

    def on_start(self, _: event.Event) -> None:
        self.depth += 1
        if self.depth == 1:
            self.start = time.perf_counter()
            python_calls.suspend()
            side_doors.disarm()

    def on_end(self, _: event.Event) -> None:
        if self.depth == 1:
            _replace(jitclasses.properties())
            _arm_side_doors()
            blocks.leave_out(time.perf_counter() - self.start)
            python_calls.resume()
        self.depth = max(self.depth - 1, 0)


_replaced: set[tuple[type, str]] = set()
"""Each class and name that is now ours."""
_installing = threading.RLock()
_users: list[object] = []
_undo = contextlib.ExitStack()


def _replace(replacements: dict[tuple[type, str], object]) -> None:
    with _installing:
        for (owner, name), ours in replacements.items():
            if _users and (owner, name) not in _replaced:
                _replaced.add((owner, name))
                if name in vars(owner):
                    _undo.callback(setattr, owner, name, vars(owner)[name])
                else:
                    _undo.callback(delattr, owner, name)
                setattr(owner, name, ours)


def _arm_side_doors() -> None:
    with _installing:
        if _users:
            side_doors.arm()


def _install() -> None:
    _undo.callback(_replaced.clear)
    _replace({(CPUDispatcher, "__call__"): _call_dispatcher, (StencilFunc, "__call__"): _call_stencil})
    _replace({(DUFunc, name): _vectorized_method(name) for name in _UFUNC_METHODS})
    _replace({(GUFunc, "ufunc"): property(_get_ufunc, _set_ufunc)})
    _replace(jitclasses.properties())
    _replace(side_doors.replacements())
    target.forget_stale_twins()
    _undo.callback(side_doors.disarm, for_good=True)
    side_doors.find()
    side_doors.arm()
    _undo.enter_context(event.install_listener("numba:compiler_lock", _Compilations()))
    _undo.enter_context(launches.observed())


@contextlib.contextmanager
def installed() -> Iterator[None]:
    """Have the hooks in place for the length of a block."""
    user = object()
    try:
        with _installing:
            _users.append(user)
            if len(_users) == 1:
                _install()
        yield
    finally:
        with _installing:
            if user in _users:  # which it is not in the child of a fork
                _users.remove(user)
            if not _users:
                _undo.close()


def _uninstall_in_child() -> None:
    global _installing
    _installing = threading.RLock()
    _users.clear()
    _undo.close()
    python_calls.suspend()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_uninstall_in_child)
