"""A Matrix Market file. Entry (i, j) is an arc from node i to node j, and its value is the arc's label."""

import io
import re
from pathlib import Path

import numpy as np

from gnn_numba._arrays import Matrix
from gnn_numba._memory import check_room
from gnn_numba.data.columns import Column, Places, Source
from gnn_numba.data.raw import Raw, one_graph
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError
from gnn_numba.graph import MAX_SIZE

BANNER = re.compile(rb"(?i)^\s*%%?MatrixMarket")


def from_matrix(given: object, name: str, first_id: int, labelled: bool) -> Raw:
    """From a SciPy sparse matrix or a dense array."""
    from scipy.sparse import coo_array

    matrix = coo_array(given)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} has shape {matrix.shape}, but an adjacency matrix is square")
    if matrix.shape[0] > MAX_SIZE:
        raise InputError(f"{name} has {matrix.shape[0]:,} rows, but a graph can have at most {MAX_SIZE:,} nodes")
    check_room(40 * matrix.shape[0], f"the {matrix.shape[0]:,} nodes of {name}")
    source = Source(name, Places("entry ({}, {})", (matrix.row + first_id, matrix.col + first_id)))
    values = (
        {"real": matrix.data.real, "imaginary": matrix.data.imag}
        if matrix.dtype.kind == "c"
        else {"weight": matrix.data}
    )
    columns = [Column.of_values(label, cells, source) for label, cells in values.items() if labelled]
    edge_index = np.array([matrix.row, matrix.col], np.int32)
    return one_graph(edge_index, np.arange(matrix.shape[0]) + first_id, Table(source, matrix.nnz, columns))


def from_scipy(given: Matrix, name: str) -> Raw:
    """Repeated entries are summed, as SciPy defines them, and stored zeros are no arcs."""
    matrix = given.tocoo(copy=True)
    summed = matrix.copy()
    summed.sum_duplicates()
    matrix = summed if summed.nnz < matrix.nnz else matrix  # which keeps the order of the arcs
    matrix.eliminate_zeros()
    return from_matrix(matrix, name, 0, bool((matrix.data != 1).any()))


def _check_entries(path: Path, data: bytes, layout: str, field: str) -> None:
    """SciPy stops reading a line where it stops understanding it, so that "0,5" would be 0."""
    size = re.search(rb"(?m)^[ \t]*[^%\s][^\n]*", data)
    number = rb"[+-]?\d+" if field == "integer" else rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d+)?"
    cells = [rb"\d+"] * 2 * (layout == "coordinate") + [number] * {"pattern": 0, "complex": 2}.get(field, 1)
    stray = re.compile(rb"\n(?![ \t]*(?:" + rb"[ \t]+".join(cells) + rb")?[ \t]*(?:\n|\Z))([^\n]*)")
    if size and (match := stray.search(data, size.end())):
        line = data.count(b"\n", 0, match.start(1)) + 1
        raise InputError(
            f"{path}, line {line}: {match[1][:60].decode(errors='replace')!r} is not an entry of a {field} {layout} "
            "matrix"
        )


def _as_scipy_reads_it(path: Path, data: bytes) -> bytes:
    """With a size line that can be one, and without Fortran's +1.5 and 1.5D+00."""
    size, coordinate = re.search(rb"(?m)^[ \t]*[^%\s][^\n]*", data), b"coordinate" in data[:100].lower()
    if size is None or not re.fullmatch(rb"\s*\d+\s+\d+" + rb"\s+\d+" * coordinate + rb"\s*", size[0]):
        line = data.count(b"\n", 0, size.start() if size else len(data)) + 1
        hidden = re.search(rb"(?m)^%\s*\d+\s+\d+\s+\d+\s*$", data[: size.start() if size else 0])
        raise InputError(
            f"{path}, line {line}: the size line (rows, columns{' and entries' * coordinate}) is missing"
            + ("; it seems to be in a comment above, so remove that line's %" if hidden else "")
        )
    entries = data[size.end() :]
    entries = re.sub(rb"(?<=[\d.])[dD](?=[+-]?\d)", b"e", entries) if b"d" in entries or b"D" in entries else entries
    return data[: size.end()] + entries.replace(b" +", b" ").replace(b"\t+", b"\t").replace(b"\n+", b"\n")


def _read(file: Input) -> Raw:
    from scipy.io import mminfo, mmread

    path, data, notes = file.path, file.text, file.notes
    data = BANNER.sub(b"%%MatrixMarket", data, count=1).rstrip() + b"\n"
    data = _as_scipy_reads_it(path, data)
    try:
        rows, columns, entries, layout, field, symmetry = mminfo(io.BytesIO(data))
        if entries > len(data):
            raise ValueError(f"it promises {entries:,} entries, but is truncated")
        if symmetry != "general" and rows != columns:
            raise ValueError(f"it is {symmetry}, but not square")
        _check_entries(path, data, layout, field)
        matrix = mmread(io.BytesIO(data))
    except InputError:
        raise
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{path} is not valid Matrix Market: {error}") from None
    mirrored = "" if symmetry == "general" else ", so each one off the diagonal is two arcs"
    notes.append(f"{path.name}: Matrix Market, {field} and {symmetry}{mirrored}; entry (i, j) is an arc from i to j")
    raw = from_matrix(matrix, str(path), 1, field != "pattern")
    raw.symmetric = symmetry != "general"
    return raw


FORMAT = Format(lambda file: file.name.endswith(".mtx") or BANNER.match(file.text) is not None, _read)
