"""Parse delimited text with pandas, into columns that know their lines."""

import csv
import io
import re
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from gnn_numba._memory import check_room
from gnn_numba.data.codes import factorize
from gnn_numba.data.columns import Column, Notes, Source
from gnn_numba.data.readers.files import read_text
from gnn_numba.data.readers.lines import HEAD, HEAD_BYTES, SEPARATORS, SPACE, Line, check_columns, offset_of
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError

_LARGE = 2**20  # bytes, or cells
_WIDEST = 64  # bytes of a cell, beyond which its column is held as Python strings
_DIGITS = b"0123456789"


def _line_of(path: Path, first: int, separator: str, kept: np.ndarray | None, row: int) -> str:
    """The line of a row, in words. Quoted cells can span lines, so this reads the file again.

    `kept` are the file's records that became rows, or None for all. Pickles refer to this function by its name.
    """
    record = row if kept is None else int(kept[row])
    data = read_text(path, Notes()) if path.is_file() else b""
    if b'"' not in data or separator == SPACE:
        return f"line {first + record}"
    lines = map(bytes.decode, islice(io.BytesIO(data), first - 1, None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for _ in islice(reader, record):
            pass
    except csv.Error:
        return f"line {first + record}"
    return f"line {first + reader.line_num}"


def _whole_numbers(data: bytes, start: int, separator: str, count: int) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """The fast path for a large table of nothing but plainly written whole numbers, which starts at byte `start`.

    Returns the codes and the values of each of its `count` columns, or None if the table is of another kind.
    """
    separators = b"\n \t" if separator == SPACE else b"\n" + separator.encode()
    if len(data) - start < _LARGE or data[start : start + 4096].translate(None, _DIGITS + separators):
        return None
    body = data[start:].rstrip(b"\n")
    not_digits = body.translate(None, _DIGITS)
    if not_digits.translate(None, separators):
        return None
    if separator == SPACE and (b"\t" in not_digits or b"  " in body[:4096]):
        separator = r"\s+"
    try:
        frame = pd.read_csv(
            io.BytesIO(body), sep=separator, header=None, dtype=np.int64, na_filter=False, skip_blank_lines=False
        )
    except (ValueError, OverflowError):
        return None
    if frame.shape[1] != count or (frame.dtypes != np.int64).any():
        return None
    columns = []
    digits = 0
    arrays = [cells.to_numpy() for _, cells in frame.items()][::-1]  # popping from the frame would take columns² steps
    del frame
    while arrays:
        codes, values = factorize(arrays.pop())
        lengths = 1 + np.searchsorted(10 ** np.arange(1, 19), values, "right")
        digits += int(np.bincount(codes) @ lengths)
        columns.append((codes, values))
    has_leading_zeros = digits != len(body) - len(not_digits)  # which count in an id
    return None if has_leading_zeros else columns


def _likely_widths(data: bytes, start: int, separator: str, count: int) -> list[int]:
    """The bytes to reserve for each column's cells, going by the first rows. Spare columns show surplus cells."""
    first_lines = data[start : start + max(HEAD_BYTES, 80 * count)].split(b"\n")[:HEAD]
    rows = [Line(0, text.decode(errors="ignore")).fields(separator) for text in first_lines]
    columns = max(count, *map(len, rows)) + 1
    if separator != SPACE:
        in_first_line = data.count(separator.encode(), start, data.find(b"\n", start)) + 1
        columns = max(columns, in_first_line)
    longest = [max(map(len, cells)) for cells in zip_longest(*rows, [""] * columns, fillvalue="")]
    return [length // 8 * 8 + 8 for length in longest]


def _check_size(path: Path, size: int, lines: int, widths: list[int]) -> None:
    """Refuse a table of `size` bytes that has too many columns, or that would not fit in memory."""
    columns = len(widths) - 1  # without the spare one
    check_columns(path, columns)
    if lines * len(widths) > max(_LARGE, 20 * size):
        raise InputError(f"{path} has {columns:,} columns, but most of its {lines:,} lines have almost none")
    check_room(2 * lines * sum(min(width, _WIDEST + 8) for width in widths), f"the cells of {path}")


def _read_csv(data: bytes, start: int, separator: str, widths: list[int]) -> list[np.ndarray]:
    """An array of cells for each column, from byte `start` on. Cells that are longer than their width are cut."""
    stream = io.BytesIO(data)
    stream.seek(start)
    types = {k: f"S{width}" if width <= _WIDEST else object for k, width in enumerate(widths)}
    chunks: list[list[np.ndarray]] = [[] for _ in widths]
    with pd.read_csv(
        stream,
        sep=r"\s+" if separator == SPACE else separator,
        header=None,
        names=range(len(widths)),
        dtype=types,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=2**19,
        low_memory=False,
    ) as reader:
        for frame in reader:
            for k, cells in frame.items():
                chunks[k].append(np.asarray(cells.to_numpy(), types[k]))
    columns = []
    for of_column in chunks:
        columns.append(np.concatenate(of_column))
        of_column.clear()  # to free them
    return columns


def _may_be_cut(cells: np.ndarray) -> bool:
    """Whether a cell fills the whole width of its column."""
    if cells.dtype == object:
        return False
    last_bytes = cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize]
    return bool(last_bytes.any())


def _cells(path: Path, data: bytes, first: int, separator: str, count: int, grow: bool) -> list[np.ndarray]:
    """The cells from line `first` on, as an array of bytes for each column: ten million Python strings would not fit.

    The widths are a guess, so the text is read again with more room until nothing is cut.
    """
    start = offset_of(data, first)
    if not re.compile(rb"\S").search(data, start):
        return [np.zeros(0, "S8")] * count
    widths = _likely_widths(data, start, separator, count)
    lines = data.count(b"\n", start) + 1
    while True:
        _check_size(path, len(data), lines, widths)
        try:
            cells = _read_csv(data, start, separator, widths)
        except pd.errors.ParserError as error:
            seen = re.search(r"saw (\d+)", str(error))
            lacking = int(seen[1]) - len(widths) if seen else 0
            if not grow or lacking <= 0:
                raise _parse_error(path, str(error), first, separator, count) from None
            widths += [8] * max(lacking, min(len(widths), 64))
            continue
        are_cut = list(map(_may_be_cut, cells))
        if not any(are_cut):
            return cells
        widths = [3 * width if is_cut else width for width, is_cut in zip(widths, are_cut, strict=True)]


def _parse_error(path: Path, message: str, first: int, separator: str, count: int) -> InputError:
    """The error for a message of pandas, with the line as it is numbered in the file."""
    if match := re.search(r"in line (\d+), saw (\d+)", message):
        line = _line_of(path, first, separator, None, int(match[1]) - 1)
        return _too_many_cells(f"{path}, {line}", count, separator)
    if match := re.search(r"EOF inside string starting at row (\d+)", message):
        line = _line_of(path, first, separator, None, int(match[1]))
        return InputError(f"{path}, {line}: a quotation mark is never closed")
    return InputError(f"{path}: {message.strip()}")


def _too_many_cells(where: str, count: int, separator: str) -> InputError:
    if separator == ",":
        advice = "Decimal commas need quotes, or another separator"
    else:
        advice = "Quote cells that hold the separator"
    return InputError(f"{where}: more cells than the {count} columns, separated by {SEPARATORS[separator]}. {advice}")


def _surplus_cell(cells: list[np.ndarray], count: int) -> tuple[int, int] | None:
    """The row and the column of the rightmost filled cell beyond the first `count` columns, if there is one."""
    for k in reversed(range(count, len(cells))):
        for row in np.flatnonzero(cells[k].astype(bool)):
            if cells[k][row].strip():
                return int(row), k
    return None


def _columns(
    path: Path, data: bytes, first: int, separator: str, names: list[str], source: Source, grow: bool
) -> list[Column]:
    """The columns of a table of any text."""
    cells = _cells(path, data, first, separator, len(names), grow)
    if surplus := _surplus_cell(cells, len(names)):
        row, last = surplus
        if not grow:
            raise _too_many_cells(source.where(row), len(names), separator)
        names = names + [f"column_{k + 1}" for k in range(len(names), last + 1)]
    del cells[len(names) :]
    cells.reverse()  # so that pop gives each in turn, and frees it
    return [Column.of_text(name, cells.pop(), source) for name in names]


def _rows_equal_to(columns: list[Column], texts: list[str]) -> np.ndarray:
    """A mask of the rows that hold these texts, one for each column."""
    found = np.ones(len(columns[0]), bool)
    for column, text in zip(columns, texts, strict=True):
        matches = column.values == text
        found &= matches[column.codes] if matches.any() else False
        if not found.any():
            break
    return found


def _check_quotes(columns: list[Column], separator: str, count: int, notes: Notes) -> None:
    """Warn about a quoted cell that seems to have swallowed a row of `count` cells."""
    for column in columns:
        suspect = np.strings.find(column.values, "\n") >= 0
        if suspect.any():
            suspect &= np.strings.count(column.values, separator) >= count - 1
        if suspect.any():
            where = column.source.where(column.first_row(suspect))
            notes.warn(f"{where}: a quoted cell runs over several lines; check its quotation marks")


def parse(
    path: Path,
    data: bytes,
    first: int,
    separator: str,
    names: list[str],
    decimal: str | None,
    notes: Notes,
    grow: bool = False,
) -> Table:
    """The table whose rows start at line `first`. Blank rows are dropped. With `grow`, longer rows add columns."""
    check_columns(path, len(names))
    source = Source(
        str(path),
        place=partial(_line_of, path, first, separator, None),
        decimal=decimal,
        likely_decimal="," if separator == ";" else None,
    )
    if all(names) and (numbers := _whole_numbers(data, offset_of(data, first), separator, len(names))):
        columns = [Column(name, codes, values, source) for name, (codes, values) in zip(names, numbers, strict=True)]
        source.order = columns
        return Table(source, len(columns[0]), list(columns))

    columns = _columns(path, data, first, separator, names, source, grow)
    skipped = _rows_equal_to(columns, [""] * len(columns))
    headers = _rows_equal_to(columns, [column.name for column in columns])
    if len(names) > 1 and headers.any():
        notes.warn(f"{source.where(int(headers.argmax()))}: the header is repeated, and is skipped")
        skipped |= headers
    if skipped.any():
        kept = np.flatnonzero(~skipped).astype(np.int32)
        source.place = partial(_line_of, path, first, separator, kept)
        columns = [column.take(kept) for column in columns]
    if b'"' in data:
        _check_quotes(columns, separator, len(names), notes)
    unnamed = [number for number, column in enumerate(columns, 1) if not column.name and (column.values != "").any()]
    if unnamed:
        notes.warn(f"{path.name}: column {unnamed[0]} has no name, and is left out")
    source.order = columns
    source.columns = [column for column in columns if column.name]
    return Table(source, len(columns[0]), list(source.columns))
