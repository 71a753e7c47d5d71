"""Turn array-likes into checked NumPy arrays."""

import hashlib
import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gnn_numba._memory import check_room
from gnn_numba.errors import InputError, option

Matrix: TypeAlias = Any
"""A NumPy array, or one of SciPy's sparse ones."""
_LONG_TEXT = 64  # characters


def is_sparse(value: object) -> bool:
    """Whether a value is a SciPy sparse matrix. This does not import SciPy."""
    return hasattr(value, "tocsr")


def dense(name: str, matrix: Matrix) -> np.ndarray:
    """The matrix as a NumPy array, if there is memory for it. `name` is for the error message."""
    if not is_sparse(matrix):
        return matrix
    check_room(math.prod(matrix.shape) * matrix.dtype.itemsize, f"{name}, which this job needs as a dense array,")
    return matrix.toarray()


def _from_tensor(tensor: Any) -> Any:
    """A PyTorch tensor on any device, as one on the CPU with a dtype that NumPy has."""
    tensor = tensor.detach().cpu()
    dtype = str(getattr(tensor, "dtype", ""))
    if "bfloat16" in dtype or "float8" in dtype:
        return tensor.float()
    return tensor


def as_array(name: str, value: object, may_be_masked: bool = False) -> np.ndarray:
    """A list, array, sparse matrix or tensor as a dense NumPy array. `name` is for error messages."""
    if hasattr(value, "detach"):
        value = _from_tensor(value)
    value = dense(name, value)
    rows: Iterable[Any] = [value]
    if isinstance(value, list | tuple) and len(value) and not np.isscalar(value[0]):
        rows = value
    try:
        masked = any(map(np.ma.is_masked, filter(np.ma.isMaskedArray, rows)))
        array = np.ma.asarray(value) if masked else np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from None
    if masked and not may_be_masked:
        place = _place(np.argwhere(np.ma.getmaskarray(array))[0])
        raise InputError(f"{name} is masked at {place}; it must have a value everywhere, as from .filled(...)")
    return array


def compact(values: list[Any]) -> np.ndarray:
    """The values as an array. Long strings stay Python objects, as NumPy would pad every entry to the longest."""
    long = any(isinstance(value, str) and len(value) > _LONG_TEXT for value in values)
    return np.array(values, object if long else None)


def _place(index: Iterable[int | np.integer]) -> str:
    """An index in words, such as "row 3, column 0"."""
    return ", ".join(f"{axis} {int(k)}" for axis, k in zip(("row", "column"), index, strict=False))


def as_numbers(name: str, value: object) -> np.ndarray:
    """The value as an array of booleans, integers or floats. An error names the first cell that is no number."""
    array = as_array(name, value)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not complex ones")
    try:
        return array.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        for index, cell in np.ndenumerate(array):
            try:
                float(cell)
            except (ValueError, TypeError, OverflowError):
                raise InputError(f"{name} must hold numbers, but {_place(index)} is {str(cell)!r}") from None
        raise InputError(f"{name} must hold numbers, not {array.dtype}") from None


def finite(name: str, array: Matrix, dtype: DTypeLike, rows: np.ndarray | None = None) -> Matrix:
    """Convert a dense or CSR array to `dtype`, and check that every entry is finite.

    If the array is a selection of the user's rows, `rows` gives their original numbers for the error message.
    """
    with np.errstate(over="ignore"):
        result = array.astype(dtype) if is_sparse(array) else np.ascontiguousarray(array, dtype)
    good = np.isfinite(result.data if is_sparse(array) else result)
    if good.all():
        return result
    index = np.unravel_index(np.argmin(good), good.shape)
    if is_sparse(array):
        row = np.searchsorted(array.indptr, index[0], "right") - 1
        index = row, array.indices[index[0]]
    value = array[index]
    place = _place(index if rows is None else (rows[index[0]], *index[1:]))
    if np.isfinite(value):
        raise InputError(
            f"{name} has {value} at {place}, beyond float32's range: rescale it or use {option('dtype', 'float64')}"
        )
    raise InputError(f"{name} has {'NaN' if np.isnan(value) else value} at {place}; it must be finite")


def first_outside(array: np.ndarray, limit: int) -> tuple[int, ...] | None:
    """The index of the first entry that is not a whole number in 0 .. limit - 1, or None if all are."""
    if array.size == 0 or (array.dtype.kind in "iu" and array.min() >= 0 and array.max() < limit):
        return None
    good = (array >= 0) & (array < limit) & (array == np.floor(array))
    return None if good.all() else tuple(map(int, np.unravel_index(np.argmin(good), good.shape)))


def row_numbers(name: str, rows: object, count: int, unit: str) -> np.ndarray:
    """Turn distinct indices or a boolean mask into sorted indices. None means all `count` rows.

    `unit` is what a row is, such as "node", for error messages.
    """
    if rows is None:
        return np.arange(count, dtype=np.int32)
    array = as_numbers(name, sorted(rows) if isinstance(rows, set | frozenset) else rows)
    if array.ndim != 1:
        raise InputError(f"{name} must be a list of {unit} indices or a boolean mask; got shape {array.shape}")
    if array.dtype.kind == "b":
        if len(array) != count:
            raise InputError(f"{name} is a mask of {len(array)} entries, but there are {count} {unit}s")
        return np.flatnonzero(array).astype(np.int32)
    if bad := first_outside(array, count):
        raise InputError(f"{name}[{bad[0]}] is {array[bad]}, but {unit} indices run from 0 to {count - 1}")
    indices = np.sort(array.astype(np.int32))
    repeats = indices[1:][indices[1:] == indices[:-1]]
    if len(repeats):
        raise InputError(f"{name} lists {unit} {repeats[0]} twice; give distinct indices, or a mask of dtype bool")
    return indices


def fingerprint(*arrays: Matrix) -> str:
    """A hash of numeric arrays' shapes and contents."""
    digest = hashlib.sha256()
    for array in arrays:
        if is_sparse(array):
            pattern = fingerprint(array.indptr.astype(int), array.indices.astype(int))
            digest.update(f"{array.shape}{pattern}".encode())
            array = array.data
        digest.update(b"none" if array is None else f"{array.shape}{array.dtype}".encode())
        if array is not None and array.size:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
