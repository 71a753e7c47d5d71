"""Numba freezes the values of globals and closures into compiled code. A twin must freeze the same ones."""

import dis
import enum
import functools
import numbers
import re
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import ir
from numba.core.compiler import CompileResult

from ..cost import UncountableError

_LIBRARIES = ("numpy", "math", "cmath", "numba")
_DATA = (numbers.Number, np.generic, np.ndarray, str, tuple, enum.Enum, type(None))
_LARGEST_COPIED = 10**6  # bytes. Numba reads a larger array in place
_INCIDENTAL = re.compile(
    r"""
      ^[^\s@].*                     # all but instructions and constants
    | ^@.*(const\.pickle|_ZN).*     # constants that hold the function's name, or an exception
    | [@%!\#]("[^"]*"|[\w.$-]+)     # names
    | \b\d{12,}\b                   # addresses
    | \ ;\ .*                       # comments
    """,
    re.MULTILINE | re.VERBOSE,
)
"""What differs from one compilation of a function to the next, in its LLVM code."""


def values_of(function: Callable) -> dict[str, object]:
    """What compiling a function would freeze now, in a form that `==` compares: its data, and its compiled callees."""
    return {name: _comparable(value) for name, value in _read_by(function) if _is_frozen(value)}


def _is_frozen(value: object) -> bool:
    return isinstance(value, _DATA) or numba.extending.is_jitted(value)


def _comparable(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return (value.dtype, value.shape, value.tobytes()) if value.nbytes <= _LARGEST_COPIED else id(value)
    if isinstance(value, tuple):
        return tuple(map(_comparable, value))
    return (type(value), repr(value)) if isinstance(value, _DATA) else value


@functools.cache
def _reads_in(code: CodeType) -> list[tuple[bool, list[str]]]:
    """For each read of a variable from outside: whether it is a global, and its name with any attributes after it."""
    reads = [each for inner in code.co_consts if isinstance(inner, CodeType) for each in _reads_in(inner)]
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            path = [step.argval]
            reads.append((step.opname == "LOAD_GLOBAL", path))
        elif step.opname == "LOAD_ATTR":
            path.append(step.argval)
        else:
            path = []
    return reads


def _read_by(function: Callable) -> Iterator[tuple[str, object]]:
    """The variables from outside that a function reads, with the attributes of modules, as in `settings.SCALE`."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for is_global, (name, *attributes) in _reads_in(function.__code__):
        if name not in (function.__globals__ if is_global else cells):
            continue
        value = function.__globals__[name] if is_global else cells[name].cell_contents
        for attribute in attributes:
            if not isinstance(value, ModuleType) or value.__name__.partition(".")[0] in _LIBRARIES:
                break
            name, value = f"{name}.{attribute}", getattr(value, attribute, None)
        yield name, value


def _recorded_in(blocks: dict[int, ir.Block], file: str) -> Iterator[tuple[str, object]]:
    for block in blocks.values():
        for statement in block.body:
            yield from _recorded_in(vars(statement).get("loop_body", {}), file)  # of a parallel loop
            read = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(read, ir.Global | ir.FreeVar) and read.loc.filename == file:
                yield read.name, read.value


def _instructions(compiled: CompileResult) -> Counter[str]:
    return Counter(_INCIDENTAL.sub("", str(compiled.library._get_module_for_linking())).split())


def check(function: Callable, compiled: CompileResult, compile_again: Callable[[], CompileResult] | None) -> None:
    """Refuse to make a twin of code that was compiled with other values than the function would read now.

    Numba's record of a compilation has the variables. It does not have the attributes of modules or the entries of
    arrays, and the disk cache keeps none. For those, the function is compiled again, and the code compared.
    """
    now = {name: value for name, value in _read_by(function) if _is_frozen(value)}
    now.pop(function.__name__, None)  # in a recursive call, Numba records a stand-in
    then = dict(_recorded_in(getattr(compiled.type_annotation, "blocks", {}), function.__code__.co_filename))
    changed = [name for name in now if name in then and _comparable(now[name]) != _comparable(then[name])]
    doubtful = [name for name, value in now.items() if _is_unrecorded(value, name in then)]
    if not changed and doubtful and compile_again and _instructions(compile_again()) != _instructions(compiled):
        changed = doubtful
    if changed:
        code = function.__code__
        raise UncountableError(
            f"{code.co_filename}, line {code.co_firstlineno}: {' or '.join(changed)} has changed since "
            f"{function.__name__} was compiled, and it still runs with the old value. Define it again, or pass the "
            "value as an argument"
        )


def _is_unrecorded(value: object, has_record: bool) -> bool:
    if isinstance(value, tuple):
        return not has_record or any(_is_unrecorded(each, True) for each in value)
    if isinstance(value, np.ndarray):
        return value.nbytes <= _LARGEST_COPIED
    return isinstance(value, _DATA) and not has_record
