"""A NumPy archive: arrays with PyTorch Geometric's names, or a matrix from `scipy.sparse.save_npz`."""

import io
import math
import re
import zipfile
from types import SimpleNamespace
from typing import IO

import numpy as np

from gnn_numba._arrays import Matrix
from gnn_numba._memory import check_room
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers import pyg
from gnn_numba.data.readers.files import Format, Input, errors_of_library
from gnn_numba.data.readers.matrix_market import from_scipy
from gnn_numba.errors import InputError

# An x with this many columns, and at most this share of its entries set, is held as a sparse matrix.
_SPARSE_FROM_COLUMNS = 64
_SPARSE_UP_TO_SHARE = 0.25
_OTHER_NAMES = {"edges": "edge_index", "features": "x", "node_features": "x", "labels": "y", "label": "y"}
_OTHER_NAMES |= {"valid_mask": "val_mask"} | {f"{mask}s": mask for mask in pyg.MASKS}
_BLOCK = 2**22  # entries


def _is_npz(file: Input) -> bool:
    return file.name.endswith(".npz") or (file.data.startswith(b"PK\x03\x04") and b".npy" in file.data[:200])


def _sparse_rows(member: IO[bytes], rows: int, columns: int, dtype: np.dtype) -> Matrix | None:
    """Read a matrix some rows at a time, so that it is never dense in memory. None unless it is sparse and finite."""
    from scipy.sparse import csr_array, vstack

    blocks = []
    entries = 0
    step = max(1, _BLOCK // columns)
    for start in range(0, rows, step):
        block_rows = min(step, rows - start)
        block = np.frombuffer(member.read(block_rows * columns * dtype.itemsize), dtype)
        places = np.flatnonzero(block)
        values = block[places].astype(np.result_type(dtype.newbyteorder("="), np.float32))
        entries += len(places)
        if entries > _SPARSE_UP_TO_SHARE * rows * columns or not np.isfinite(values).all():
            return None
        check_room(40 * entries, "the labels in x")
        blocks.append(csr_array((values, np.divmod(places, columns)), (len(block) // columns, columns)))
    return vstack(blocks)


def _array(archive: zipfile.ZipFile, name: str) -> Matrix:
    """An array of the archive, in this machine's byte order. A wide x of mostly zeros is a sparse matrix."""
    with archive.open(f"{name}.npy") as member:
        version = np.lib.format.read_magic(member)
        reader = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = reader(member)
        if dtype.hasobject:
            raise ValueError(f"{name} holds Python objects, which are not loaded: save it as numbers or text")
        size = math.prod(shape) * dtype.itemsize
        if size > archive.getinfo(f"{name}.npy").file_size:
            raise ValueError(f"{name} is shorter than its shape {shape} promises")
        is_wide = len(shape) == 2 and shape[0] and shape[1] >= _SPARSE_FROM_COLUMNS
        if _OTHER_NAMES.get(name, name) == "x" and is_wide and dtype.kind in "biuf":
            rows, columns = reversed(shape) if by_column else shape
            sparse = _sparse_rows(member, rows, columns, dtype)
            if sparse is not None:
                return sparse.T if by_column else sparse
    check_room(4 * size, f"the array {name}")
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _from_sparse_matrix(file: Input, archive: zipfile.ZipFile) -> Raw:
    """The graph of an archive from `scipy.sparse.save_npz`."""
    from scipy.sparse import load_npz

    check_room(4 * sum(member.file_size for member in archive.infolist()), f"the matrix in {file.path}")
    matrix = load_npz(io.BytesIO(file.data))
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    file.notes.append(f"{file.path.name}: a SciPy sparse matrix; entry (i, j) is an arc from i to j")
    return from_scipy(matrix, str(file.path))


def _from_arrays(file: Input, archive: zipfile.ZipFile, names: list[str]) -> Raw:
    """The graph of an archive whose arrays have PyTorch Geometric's names, or usual others."""
    stored = {_OTHER_NAMES[name]: name for name in names if name in _OTHER_NAMES}
    stored |= {name: name for name in names if name in pyg.NAMES}
    if "node_labels" in names and "x" in stored:  # alone, it could be the paper's word for x
        stored.setdefault("y", "node_labels")
    unused = [name for name in names if name not in stored.values()]
    may_be_a_split = any(re.search("train|test|val(?!ue)|mask|split", name.lower()) for name in unused)
    if "edge_index" not in stored or may_be_a_split or (unused and "x" not in stored):
        what = "it is a saved model" if "header" in names else f"it has {', '.join(unused[:12]) or 'no edge_index'}"
        raise InputError(
            f"{file.path} needs an array edge_index, and may have {', '.join(pyg.NAMES[1:])}; {what}. Save the arrays "
            "again under those names, with the split as masks of true and false"
        )
    arrays = {name: _array(archive, title) for name, title in stored.items()}
    if arrays["edge_index"].shape[1:] == (2,) and len(arrays["edge_index"]) > 2 - (stored["edge_index"] == "edges"):
        arrays["edge_index"] = arrays["edge_index"].T
    file.notes.append(f"{file.path.name}: " + ", ".join(f"{title} is read as {name}" for name, title in stored.items()))
    if unused:
        file.notes.warn(f"{file.path.name}: {', '.join(unused[:12])} are left out. To use one, rename it to x or y")
    return pyg.from_pyg([SimpleNamespace(**arrays)])


def _read(file: Input) -> Raw:
    path = file.path
    try:
        with errors_of_library(path, ".npz archive"), zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if {"format", "shape", "data"} <= set(names):
                return _from_sparse_matrix(file, archive)
            return _from_arrays(file, archive, names)
    except InputError as error:
        raise error if str(path) in str(error) else InputError(f"{path}: {error}") from None


NPZ = Format(_is_npz, _read)
