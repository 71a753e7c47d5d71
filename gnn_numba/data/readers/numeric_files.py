"""Files of numbers without a header, of which the folders of TU and OGB are made."""

import re
from pathlib import Path

import numpy as np

from gnn_numba.data.columns import MISSING, Column, Notes
from gnn_numba.data.raw import no_table
from gnn_numba.data.readers import delimited
from gnn_numba.data.readers.lines import SPACE, head, is_number, note_skipped, usual_width
from gnn_numba.data.readers.text import read_text
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError


def _is_title(text: str) -> bool:
    """Whether a line holds words, and no values."""
    cells = [cell.strip(' "') for cell in re.split(r"[,;|\t]", text.strip())]
    starts_with_value = cells[0].lstrip("+-.")[:1].isdigit() or cells[0] in MISSING
    return not (starts_with_value or any(map(is_number, cells)))


def numbers_table(path: Path, stem: str, decimal: str | None, notes: Notes, rows: int | None = None) -> Table:
    """A file's table, whose one column is named `stem`, or whose columns are STEM_0, STEM_1 and so on.

    Blank lines are skipped, unless the file has exactly the expected number of `rows` with them. They are then empty.
    """
    data = read_text(path, notes)
    lines = head(path, data)
    titles = next((k for k, line in enumerate(lines[:10]) if not _is_title(line.text)), 0)
    note_skipped(path, lines[:titles], notes)
    lines = lines[titles:]
    if not lines:
        return no_table(str(path), 0)
    marks = ";\t|" if decimal == "," else ";\t|,"
    separator = next((mark for mark in marks if mark in lines[0].text), SPACE)
    width = usual_width(lines, separator)
    first = lines[0].number
    line_count = data.removesuffix(b"\n").count(b"\n") + 1
    if rows == line_count and not titles:
        if separator == ",":
            width = lines[0].text.count(",") + 1
        data = re.sub(rb'(?m)^(?:"")?(?=,|\n)', b"NA", data)
        first = 1
    names = [stem] if width == 1 else [f"{stem}_{k}" for k in range(width)]
    if b"#" in data or b"%" in data:
        data = re.sub(rb"\n[ \t]*[#%][^\n]*", b"\n", data)
    table = delimited.parse(path, data, first, separator, names, decimal, notes, grow=True)
    if len(table.columns) > width:
        extra = table.columns[width]
        raise InputError(
            f"{table.source.where(extra.first_row(extra.values != ''))}: more values than the {width} of the other "
            "lines. Every line must have as many, so a varying number of labels must be cut or padded"
        )
    return table


def indices(column: Column, first: int, last: int, what: str) -> np.ndarray:
    """Each row's number as an index from 0. The numbers must be whole, from `first` to `last`."""
    numbers = column.numbers
    valid = (numbers >= first) & (numbers <= last) & (numbers % 1 == 0)
    if not valid.all():
        row = column.first_row(~valid)
        raise InputError(
            f"{column.source.where(row)}: {column.text(row)!r} is not {what}, which run from {first} to {last}"
        )
    return (numbers - first).astype(np.int32)[column.codes]


def edge_index_of(arcs: Table, first: int, last: int) -> np.ndarray:
    """A table of two node numbers from `first` to `last`, as indices from 0 with shape (2, E)."""
    ends = [indices(end, first, last, "a node's number") for end in arcs.columns]
    return np.array(ends, np.int32).reshape(2, -1)
