"""`declare`: file the cost of code that the counter cannot see, where it will look when that code is called."""

import ctypes
import inspect
from collections.abc import Callable
from typing import Any

from gnn_numba.errors import InputError

from . import availability, python_calls, tally
from .declarations import BEHIND_TRIPWIRE, BY_ADDRESS, BY_FUNCTION, Amount, Declaration


def _address_of(function: Any) -> int | None:
    """The address of a C function from ctypes, cffi or `@cfunc`. None for any other function."""
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return ctypes.cast(function, ctypes.c_void_p).value
    return availability.hooks().address_of_c_function(function)


def declare(
    function: Callable,
    *,
    flops: Amount = 0,
    activations: Amount = 0,
    bytes_read: Amount = 0,
    bytes_written: Amount = 0,
) -> None:
    """Give the cost of each call of a function that the counter cannot see into. It holds for the whole process.

    Args:
        function: a C function from ctypes, cffi or `@cfunc`, which compiled code calls; a Python function, called in
            an objmode block or outside compiled code; or a compiled function, whose own work is then not counted.
        flops: a number, or a function of the call's arguments. It gets the first so many as it takes, and a pointer as
            its address.
        activations: the same, for square roots and transcendental functions.
        bytes_read: the same, for loads.
        bytes_written: the same, for stores. The simulated cache sees neither.

    Examples:
        >>> import numpy as np
        >>> from numba import njit
        >>> from gnn_numba.instrumentation import count
        >>> def spectrum(x):
        ...     return np.fft.fft(x)
        >>> declare(spectrum, flops=lambda x: 5 * len(x) * np.log2(len(x)))
        >>> halved = njit(lambda x: x / 2)
        >>> count(lambda x: spectrum(halved(x)), np.ones(64)).by_function["flops"].tolist()
        [1920, 64]
    """
    if not callable(function):
        raise InputError(f"declare takes a function, and got {function!r}")
    amounts = dict(zip(tally.DECLARABLE, (flops, activations, bytes_read, bytes_written), strict=True))
    address = _address_of(function)
    declaration = Declaration(function, amounts, is_c_function=address is not None)
    if address is not None:
        BY_ADDRESS[BEHIND_TRIPWIRE.get(address, address)] = declaration
        return
    hooks = availability.hooks()
    if getattr(function, "targetoptions", {}).get("inline", "never") != "never":
        raise InputError(f"Numba inlines {declaration.name}, so it has no calls to give a cost: declare what it calls")
    source = inspect.unwrap(function, stop=inspect.isfunction)  # most of NumPy's functions wrap a Python one
    source = getattr(source, "__func__", source)
    is_python = inspect.isfunction(source) and not hooks.is_compiled(function)
    is_known_to_numba = hooks.is_known_to_numba(function)
    if not (is_python or is_known_to_numba):
        raise InputError(
            f"the counter cannot see calls of {declaration.name}, which is neither Python nor known to Numba: "
            "call it through a Python function of your own, and declare that"
        )
    if is_python and (inspect.isgeneratorfunction(source) or inspect.iscoroutinefunction(source)):
        raise InputError(f"{declaration.name} works each time that it resumes: declare a function that it calls")
    if is_python:
        python_calls.watch(source, declaration)
    if is_known_to_numba:
        BY_FUNCTION[function] = declaration
