"""A NumPy archive: arrays with PyTorch Geometric's names, or a matrix from `scipy.sparse.save_npz`."""

import io
import math
import tokenize
import zipfile
import zlib
from types import SimpleNamespace

import numpy as np

from gnn_numba._memory import check_room
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers import pyg
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.matrix_market import from_scipy
from gnn_numba.errors import InputError

_WIDE, _FILLED = 64, 0.25
"""An x with this many columns, and at most this share set, is held as a sparse matrix."""
_BLOCK = 2**22  # entries
_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, OverflowError, RuntimeError, SyntaxError, IndexError)


def _is_npz(file: Input) -> bool:
    return file.name.endswith(".npz") or (file.data.startswith(b"PK\x03\x04") and b".npy" in file.data[:200])


def _array(archive: zipfile.ZipFile, name: str) -> object:
    """A mostly-zero x is read some rows at a time, so that it is never dense in memory."""
    from scipy.sparse import csr_array, vstack

    with archive.open(f"{name}.npy") as member:
        version = np.lib.format.read_magic(member)
        reader = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = reader(member)
        if dtype.hasobject:
            raise ValueError(f"{name} holds Python objects, which are not loaded: save it as numbers or text")
        if (size := math.prod(shape) * dtype.itemsize) > archive.getinfo(f"{name}.npy").file_size:
            raise ValueError(f"{name} is shorter than its shape {shape} promises")
        if name == "x" and len(shape) == 2 and shape[0] and shape[1] >= _WIDE and dtype.kind in "biuf":
            (lines, length), pieces, entries = shape[:: -1 if by_column else 1], [], 0
            for start in range(0, lines, step := max(1, _BLOCK // length)):
                block = np.frombuffer(member.read(min(step, lines - start) * length * dtype.itemsize), dtype)
                places = np.flatnonzero(block)
                values = block[places].astype(np.result_type(dtype.newbyteorder("="), np.float32))
                if (entries := entries + len(places)) > _FILLED * lines * length or not np.isfinite(values).all():
                    break
                check_room(40 * entries, "the labels in x")
                pieces.append(csr_array((values, np.divmod(places, length)), (len(block) // length, length)))
            else:
                return vstack(pieces).T if by_column else vstack(pieces)
    check_room(4 * size, f"the array {name}")
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read(file: Input) -> Raw:
    from scipy.sparse import load_npz

    path = file.path
    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if {"format", "shape", "data"} <= set(names):
                check_room(4 * sum(member.file_size for member in archive.infolist()), f"the matrix in {path}")
                matrix = load_npz(io.BytesIO(file.data))
                getattr(matrix, "check_format", bool)(True)
                file.notes.append(f"{path.name}: a SciPy sparse matrix; entry (i, j) is an arc from i to j")
                return from_scipy(matrix, str(path))
            if "edge_index" not in names:
                what = "it is a saved model" if "header" in names else f"it has {', '.join(names[:12]) or 'no arrays'}"
                raise InputError(f"{path} needs an array edge_index, and may have {', '.join(pyg.NAMES[1:])}; {what}")
            arrays = {name: _array(archive, name) for name in names if name in pyg.NAMES}
        file.notes.append(f"{path.name}: arrays with PyTorch Geometric's names")
        if unused := [name for name in names if name not in arrays]:
            file.notes.warn(
                f"{path.name}: {', '.join(unused[:12])} are not among {', '.join(pyg.NAMES)}, and are left out"
            )
        return pyg.from_pyg([SimpleNamespace(**arrays)], file.hints.split_index, file.notes)
    except InputError as error:
        raise error if str(path) in str(error) else InputError(f"{path}: {error}") from None
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        raise InputError(f"{path} is not a readable .npz archive: {error}") from None


FORMAT = Format(_is_npz, _read)
