"""A Matrix Market file. Entry (i, j) is an arc from node i to node j, and its value is the arc's label."""

import io
import re
from pathlib import Path

import numpy as np

from gnn_numba._arrays import Matrix
from gnn_numba.data.columns import Column, Places, Source
from gnn_numba.data.raw import Raw, check_node_count, one_graph
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.lines import Line, note_skipped
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError
from gnn_numba.spelling import option

_BANNER = re.compile(rb"(?i)(?P<above>\s*+(?:[^\n]*+\n){0,10}?)[ \t]*%%?MatrixMarket(?P<form>[^\n]*)")
_SIZE_LINE = re.compile(rb"(?m)^[ \t]*[^%\s][^\n]*")  # the first that is neither blank nor a comment


def _from_matrix(given: object, name: str, first_id: int, weighted: bool) -> Raw:
    """The graph of a sparse or dense adjacency matrix, whose nodes' ids count from `first_id`."""
    from scipy.sparse import coo_array

    matrix = coo_array(given)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} has shape {matrix.shape}, but an adjacency matrix is square")
    check_node_count(matrix.shape[0], name)
    source = Source(name, Places("entry ({}, {})", (matrix.row + first_id, matrix.col + first_id)))
    if not weighted:
        labels = {}
    elif matrix.dtype.kind == "c":
        labels = {"real": matrix.data.real, "imaginary": matrix.data.imag}
    else:
        labels = {"weight": matrix.data}
    columns = [Column.of_values(title, cells, source) for title, cells in labels.items()]
    edge_index = np.array([matrix.row, matrix.col], np.int32)
    return one_graph(edge_index, np.arange(matrix.shape[0]) + first_id, Table(source, matrix.nnz, columns))


def from_scipy(given: Matrix, name: str) -> Raw:
    """The graph of a SciPy sparse matrix. Repeated entries are summed, and stored zeros are no arcs."""
    matrix = given.tocoo(copy=True)
    summed = matrix.copy()
    summed.sum_duplicates()
    if summed.nnz < matrix.nnz:  # otherwise the arcs keep their order
        matrix = summed
    matrix.eliminate_zeros()
    return _from_matrix(matrix, name, first_id=0, weighted=bool((matrix.data != 1).any()))


def _check_entries(path: Path, data: bytes, layout: str, field: str) -> None:
    """Refuse a line that is no entry. SciPy stops reading where it stops understanding, so that "0,5" would be 0."""
    size = _SIZE_LINE.search(data)
    number = rb"[+-]?\d+" if field == "integer" else rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d+)?"
    indices = 2 if layout == "coordinate" else 0
    values = {"pattern": 0, "complex": 2}.get(field, 1)
    entry = rb"[ \t]+".join([rb"\d+"] * indices + [number] * values)
    stray = re.compile(rb"\n(?![ \t]*(?:" + entry + rb")?[ \t]*(?:\n|\Z))([^\n]*)")
    if size and (match := stray.search(data, size.end())):
        line = data.count(b"\n", 0, match.start(1)) + 1
        raise InputError(
            f"{path}, line {line}: {match[1][:60].decode(errors='replace')!r} is not an entry of a {field} {layout} "
            "matrix"
        )


def _end_of_size_line(path: Path, data: bytes) -> int:
    """The byte at which the size line ends. A file without one is refused."""
    size = _SIZE_LINE.search(data)
    coordinate = b"coordinate" in data[:100].lower()
    expected = rb"\s*\d+\s+\d+\s+\d+\s*" if coordinate else rb"\s*\d+\s+\d+\s*"
    if size and re.fullmatch(expected, size[0]):
        return size.end()
    above = data[: size.start()] if size else data
    line = above.count(b"\n") + 1
    contents = "rows, columns and entries" if coordinate else "rows, columns"
    message = f"{path}, line {line}: the size line ({contents}) is missing"
    if size and re.search(rb"(?m)^%\s*\d+\s+\d+\s+\d+\s*$", above):
        message += "; it seems to be in a comment above, so remove that line's %"
    raise InputError(message)


def _without_fortran(path: Path, data: bytes) -> bytes:
    """The text with numbers such as +1.5 and 1.5D+00 written as SciPy reads them."""
    start = _end_of_size_line(path, data)
    entries = data[start:]
    if b"d" in entries or b"D" in entries:
        entries = re.sub(rb"(?<=[\d.])[dD](?=[+-]?\d)", b"e", entries)
    for space in (b" ", b"\t", b"\n"):
        entries = entries.replace(space + b"+", space)
    return data[:start] + entries


def _with_banner(file: Input) -> bytes:
    """The text with the banner as its first line. Titles above it become comments."""
    text = file.text
    if banner := _BANNER.match(text):
        above = [Line(number, line) for number, line in enumerate(banner["above"].decode().split("\n"), 1)]
        note_skipped(file.path, [line for line in above if line.text.strip()], file.notes)
        return b"%%MatrixMarket" + banner["form"] + b"\n%" * (len(above) - 1) + text[banner.end() :]
    raise InputError(
        f"{file.path} lacks the first line of Matrix Market, which says whether an entry stands for two arcs. Add one "
        "such as '%%MatrixMarket matrix coordinate real general', with 'pattern' if there are no values and "
        f"'symmetric' for edges. If it is an edge list, use {option('layout', 'arcs')}"
    )


def _is_matrix_market(file: Input) -> bool:
    """Whether the banner or the name says so. Where the banner is not at the top, a layout makes the file a table."""
    banner = _BANNER.match(file.text)
    if banner and not banner["above"].strip():
        return True
    return not file.hints.layout and (file.name.endswith(".mtx") or banner is not None)


def _read(file: Input) -> Raw:
    from scipy.io import mminfo, mmread

    path = file.path
    data = _without_fortran(path, _with_banner(file).rstrip() + b"\n")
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
    file.notes.append(
        f"{path.name}: Matrix Market, {field} and {symmetry}{mirrored}; entry (i, j) is an arc from i to j"
    )
    raw = _from_matrix(matrix, str(path), first_id=1, weighted=field != "pattern")
    raw.symmetric = symmetry != "general"
    return raw


FORMAT = Format(_is_matrix_market, _read)
