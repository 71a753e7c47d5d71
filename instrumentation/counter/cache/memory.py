"""Arrays that Python and the compiled simulator share, without their being passed as arguments."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gnn_numba.kernels.cpu.memory import emit_prefetch

# The decorators of the simulator's functions.
compiled = numba.njit(error_model="numpy", no_cpython_wrapper=True, forceinline=False)
inlined = numba.njit(error_model="numpy", no_cpython_wrapper=True, forceinline=True)
_kept: list[np.ndarray] = []


@intrinsic
def pointer(_: object, address: types.Type) -> tuple[Any, Callable]:
    """An address as a pointer, for `numba.carray`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return types.voidptr(types.intp), emit


@intrinsic
def prefetch(_: object, address: types.Type) -> tuple[Any, Callable]:
    """Start loading what is at an address into the real cache."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> None:
        emit_prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t))

    return types.void(types.intp), emit


def shared(array: np.ndarray) -> Callable[[], np.ndarray]:
    """A compiled function that returns this array. As a global, Numba would take it for a constant."""
    _kept.append(array)
    address = array.ctypes.data
    shape = array.shape
    dtype = array.dtype
    return inlined(lambda: numba.carray(pointer(address), shape, dtype))


def records(count: int, *names: str) -> np.ndarray:
    """So many records of integers with these names, all zero."""
    return np.zeros(count, np.dtype([(name, np.int64) for name in names], align=True))
