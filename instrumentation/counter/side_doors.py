"""Notice work that reaches ordinary compiled code past the hooks, so that the count is refused and not too small.

NumPy calls the loops of a ufunc through pointers, and C code calls a `@cfunc` through one. While a block is open,
those pointers lead to tripwires, which note a gap and pass the call on. Work for another process is noted as it is
handed over. This file rests on the internals of Numba, NumPy and SciPy.
"""

import ctypes
import gc
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from multiprocessing import connection, process
from types import FrameType
from typing import Any

import numpy as np
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.ufuncbuilder import GUFuncBuilder, UFuncBuilder

from . import blocks, python_calls, tally
from .compiler.instrument import MARK
from .declarations import BEHIND_TRIPWIRE
from .tally import Site

_LOOP = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_put_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


class _UfuncHead(ctypes.Structure):
    """The start of NumPy's public `PyUFuncObject`."""

    _fields_ = (
        ("object", ctypes.c_char * object.__basicsize__),
        ("sizes", ctypes.c_int * 4),
        ("loops", ctypes.POINTER(ctypes.c_void_p)),
    )


_symbols: set[str] = set()
"""Those of Numba's machine code that have been looked at."""
_loops: set[int] = set()
"""The addresses of the loops that Numba has compiled for ordinary ufuncs."""
_ufuncs: set[np.ufunc] = set()
_cfuncs: set[CFunc] = set()
_found: dict[type, list[Any]] = {}
_references: dict[type, int] = {}
_holders: list[Any] = []
"""The function pointers of ctypes and the `LowLevelCallable`s of SciPy, while a block is open."""
_tripwires: dict[int, tuple[int, object]] = {}
"""For an address, its tripwire's, and the callback there. That is never freed, as C code may have copied it."""


def _engine() -> Any:
    return cpu_target.target_context.codegen()._engine


def _note_gap(operation: str, callers: list[FrameType]) -> None:
    """Charge an operation of unknown cost to the line that runs now, unless a call around it has been charged."""
    if any(frame.f_code is blocks.run.__code__ or python_calls.declared_function(frame) for frame in callers):
        return
    site = Site(callers[0].f_code.co_filename, callers[0].f_lineno, operation) if callers else Site("C", 0, operation)
    for block in blocks.owners():
        block.by_site[site] += tally.ONE_UNKNOWN


def _callers() -> list[FrameType]:
    """This thread's frames outside this module, the innermost first."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return [frame for frame in frames if frame.f_code.co_filename != __file__]


def _tripwire(address: int, prototype: Any, operation: str) -> int:
    """The address of a C function that notes a gap, and then calls the one at this address."""
    if address not in _tripwires:

        def trip(*args: object) -> object:
            callers = _callers()
            if callers or tally.current[0] == tally.IDLE_ADDRESS:  # else it is a thread of C's, within a counted call
                _note_gap(operation, callers)
            return prototype(address)(*args)

        callback = prototype(trip)
        wire = ctypes.cast(callback, ctypes.c_void_p).value or 0
        _tripwires[address] = wire, callback
        BEHIND_TRIPWIRE[wire] = address
    return _tripwires[address][0]


# Finding the pointers


def _all_ufuncs() -> Iterator[np.ufunc]:
    """The garbage collector lists no ufunc, nor any container of nothing else, but it does list what holds them."""
    tracked = gc.get_objects()
    found = gc.get_referents(*tracked) + [each.ufunc for each in tracked if type(each) is DUFunc]
    for frame in sys._current_frames().values():
        while frame:
            found += frame.f_locals.values()
            frame = frame.f_back  # type: ignore[assignment]
    while found:
        yield from (each for each in found if type(each) is np.ufunc)
        found = gc.get_referents(*(each for each in found if type(each) in (dict, tuple) and not gc.is_tracked(each)))


def _loops_of(ufunc: np.ufunc) -> Any:
    return _UfuncHead.from_address(id(ufunc)).loops


def _take_new_symbols() -> list[str]:
    """The symbols of the ordinary code that has been compiled since the last call."""
    defined = _engine()._defined_symbols
    new = defined - _symbols if len(defined) != len(_symbols) else set()
    _symbols.update(new)
    return [name for name in new if MARK not in name]


def _instances(kind: type) -> list[Any]:
    """The instances of a class. Each refers to its class, so the search is repeated only when that count changes."""
    if kind not in _found or _references[kind] != sys.getrefcount(kind):
        _references[kind] = 0
        _found[kind] = [each for each in gc.get_referrers(kind) if type(each) is kind]
        _references[kind] = sys.getrefcount(kind)
    return _found[kind]


def find() -> None:
    """Look for the pointers that exist as a block opens. That is slow, and is done only if there can be new ones."""
    of_ufuncs = [name for name in _take_new_symbols() if "__ufunc__." in name or "__gufunc__." in name]
    if of_ufuncs:
        _loops.update(map(_engine().get_function_address, of_ufuncs))
        _ufuncs.update(each for each in _all_ufuncs() if _loops.intersection(_loops_of(each)[: each.ntypes]))
    _cfuncs.update(each for each in _instances(CFunc) if each.address)
    kinds = {type(function.ctypes) for function in _cfuncs}
    if kinds and "scipy._lib._ccallback" in sys.modules:
        kinds.add(sys.modules["scipy._lib._ccallback"].LowLevelCallable)
    _holders.extend(each for kind in kinds for each in _instances(kind))


# Changing them


def _redirect(targets: dict[int, int], of_loop: Callable[[np.ufunc, int], int]) -> None:
    """Let each pointer to a `@cfunc` lead to its entry in `targets`, and each loop to what `of_loop` gives."""
    for ufunc in _ufuncs:
        loops = _loops_of(ufunc)
        for k in range(ufunc.ntypes):
            loops[k] = of_loop(ufunc, loops[k])
    for holder in _holders:
        if isinstance(holder, tuple):
            capsule = tuple.__getitem__(holder, 0)
            if (address := _in_capsule(capsule, _capsule_name(capsule))) in targets:
                _put_in_capsule(capsule, targets[address])
        elif (pointer := ctypes.c_void_p.from_address(ctypes.addressof(holder))).value in targets:
            pointer.value = targets[pointer.value or 0]


def arm() -> None:
    """Put the tripwires in place."""
    targets = {}
    for function in _cfuncs:
        operation = f"the cfunc {function.__name__}, called from outside compiled code"
        targets[function.address] = _tripwire(function.address, type(function.ctypes), operation)
        if not any(holder is function.ctypes for holder in _holders):
            _holders.append(function.ctypes)

    def of_loop(ufunc: np.ufunc, address: int) -> int:
        operation = f'the ufunc {ufunc.__name__}, which has target="parallel" or was reached by a bound method'
        return address if address in BEHIND_TRIPWIRE else _tripwire(address, _LOOP, operation)

    _redirect(targets, of_loop)


def disarm(for_good: bool = False) -> None:
    """Let every pointer lead where it did. Numba must never compile a tripwire's address into other code."""
    _redirect(BEHIND_TRIPWIRE, lambda ufunc, address: BEHIND_TRIPWIRE.get(address, address))
    if for_good:
        _holders.clear()


# What is made or handed over within a block


def replacements() -> dict[tuple[type, str], object]:
    """The methods to replace while a block is open, by their class and name."""

    def building(build: Callable) -> Callable:
        def build_ufunc(builder: Any) -> object:
            ufunc = build(builder)
            if not any(MARK in compiled.fndesc.mangled_name for compiled in builder._cres.values()):
                _ufuncs.add(ufunc)
            return ufunc

        return global_compiler_lock(build_ufunc)

    def compiling(compile_it: Callable) -> Callable:
        def compile_cfunc(function: CFunc) -> None:
            compile_it(function)
            _cfuncs.add(function)

        return global_compiler_lock(compile_cfunc)

    def handing_over(method: Callable) -> Callable:
        def hand_over(*args: object) -> object:
            _note_other_process()
            return method(*args)

        return hand_over

    pipes = {connection.Connection, getattr(connection, "PipeConnection", connection.Connection)}
    wrappers: dict[tuple[type, str], Callable[[Callable], Callable]]
    wrappers = {(builder, "build_ufunc"): building for builder in (UFuncBuilder, GUFuncBuilder)}
    wrappers |= {(pipe, "_send_bytes"): handing_over for pipe in pipes}
    wrappers |= {(CFunc, "compile"): compiling, (process.BaseProcess, "start"): handing_over}
    return {(owner, name): wrap(getattr(owner, name)) for (owner, name), wrap in wrappers.items()}


def _note_other_process() -> None:
    _note_gap("the work of another process", _callers())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_note_other_process)
