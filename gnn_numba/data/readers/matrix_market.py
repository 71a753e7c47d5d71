"""A Matrix Market file. Entry (i, j) is an arc from node i to node j, and its value is the arc's label."""

import io
import re

import numpy as np

from gnn_numba._arrays import Matrix
from gnn_numba.data.columns import Column, Places, Source
from gnn_numba.data.raw import Raw, check_node_count, one_graph
from gnn_numba.data.readers.files import Format, Input
from gnn_numba.data.readers.lines import Line, note_skipped
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, option

_BANNER = re.compile(
    rb"(?i)(?P<above>\s*+(?:[^\n]*+\n){0,10}?)[ \t]*%%?MatrixMarket(?P<form>[^\n]*)"
    rb"(?P<remarks>(?:\n[ \t]*(?:%[^\n]*+)?(?=\n))*+)"  # and blank lines
)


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


def _plain_text(file: Input) -> bytes:
    """The text as SciPy reads it: with the banner as its first line, and without Fortran's +1.5 and 1.5D+00.

    SciPy stops reading where it stops understanding, so that "0,5" would be 0. Such a line is refused.
    """
    banner = _BANNER.match(file.text)
    if banner is None:
        raise InputError(
            f"{file.path} lacks the first line of Matrix Market, which says whether an entry stands for two arcs. Add "
            "one such as '%%MatrixMarket matrix coordinate real general', with 'pattern' if there are no values and "
            f"'symmetric' for edges. If it is an edge list, use {option('layout', 'arcs')}"
        )
    above = [Line(number, line) for number, line in enumerate(banner["above"].decode().split("\n"), 1)]
    note_skipped(file.path, [line for line in above if line.text.strip()], file.notes)
    top = b"%%MatrixMarket" + banner["form"] + b"\n%" * (len(above) - 1) + banner["remarks"]
    body = file.text[banner.end() :].rstrip() + b"\n"
    if b"d" in body or b"D" in body:
        body = re.sub(rb"(?<=[\d.])[dD](?=[+-]?\d)", b"e", body)
    for space in (b" ", b"\t", b"\n"):
        body = body.replace(space + b"+", space)

    form = banner["form"].lower()
    indices = [rb"\d+"] * 2 * (b"coordinate" in form)
    number = rb"-?\d+" if b"integer" in form else rb"-?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d+)?"
    values = [number] * (0 if b"pattern" in form else 2 if b"complex" in form else 1)
    size = re.match(rb"\n[ \t]*\d+(?:[ \t]+\d+){%d}[ \t]*(?=\n)" % (2 if indices else 1), body)
    no_entry = re.compile(rb"\n(?![ \t]*(?:%b)?[ \t]*(?:\n|\Z))" % rb"[ \t]+".join(indices + values))
    if size is None or (stray := no_entry.search(body, size.end())):
        start = stray.end() if size and stray else 1
        line = top.count(b"\n") + body.count(b"\n", 0, start) + 1
        text = body[start : start + 60].partition(b"\n")[0].decode(errors="replace")
        no_size = "the size line (rows, columns and any entries) is missing. If it is in a comment above, remove its %"
        problem = f"{text!r} is not an entry of a{form.decode()}" if size else no_size
        raise InputError(f"{file.path}, line {line}: {problem}")
    return top + body


def _is_matrix_market(file: Input) -> bool:
    """Whether the banner or the name says so. Where the banner is not at the top, a layout makes the file a table."""
    banner = _BANNER.match(file.text)
    if banner and not banner["above"].strip():
        return True
    return not file.hints.layout and (file.name.endswith(".mtx") or banner is not None)


def _read(file: Input) -> Raw:
    from scipy.io import mminfo, mmread

    path = file.path
    data = _plain_text(file)
    try:
        rows, columns, entries, _, field, symmetry = mminfo(io.BytesIO(data))
        if entries > len(data):
            raise ValueError(f"it promises {entries:,} entries, but is truncated")
        if symmetry != "general" and rows != columns:
            raise ValueError(f"it is {symmetry}, but not square")
        matrix = mmread(io.BytesIO(data))
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{path} is not valid Matrix Market: {error}") from None
    mirrored = "" if symmetry == "general" else ", so each one off the diagonal is two arcs"
    file.notes.append(
        f"{path.name}: Matrix Market, {field} and {symmetry}{mirrored}; entry (i, j) is an arc from i to j"
    )
    raw = _from_matrix(matrix, str(path), first_id=1, weighted=field != "pattern")
    raw.symmetric = symmetry != "general"
    return raw


MATRIX_MARKET = Format(_is_matrix_market, _read)
