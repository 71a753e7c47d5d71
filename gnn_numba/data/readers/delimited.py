"""Parse delimited text with pandas, into columns that know their lines."""

import csv
import io
import re
from collections.abc import Callable
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from gnn_numba._memory import check_room
from gnn_numba.data.codes import factorize
from gnn_numba.data.columns import Column, Notes, Source
from gnn_numba.data.readers.lines import HEAD, HEAD_BYTES, MOST_COLUMNS, SEPARATORS, SPACE, Line, offset_of
from gnn_numba.data.readers.text import read_text
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError

_LARGE = 2**20


def _line_of(path: Path, first: int, separator: str, kept: np.ndarray | None, row: int) -> str:
    """The line of a row. Quoted cells can span lines, so this reads the file again."""
    record, data = row if kept is None else int(kept[row]), read_text(path, Notes()) if path.is_file() else b""
    if b'"' not in data or separator == SPACE:
        return f"line {first + record}"
    reader = csv.reader(
        map(bytes.decode, islice(io.BytesIO(data), first - 1, None)), delimiter=separator, skipinitialspace=True
    )
    try:
        for _ in islice(reader, record):
            pass
    except csv.Error:
        return f"line {first + record}"
    return f"line {first + reader.line_num}"


def _whole_numbers(data: bytes, start: int, separator: str, count: int) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Each column's codes and values, for a large table of nothing but plainly written whole numbers."""
    marks = b" \t" if separator == SPACE else separator.encode()
    if len(data) - start < _LARGE or data[start : start + 4096].translate(None, b"0123456789\n" + marks):
        return None
    body = data[start:].rstrip(b"\n")
    others = body.translate(None, b"0123456789")
    if others.translate(None, b"\n" + marks):
        return None
    mark = r"\s+" if separator == SPACE and (b"\t" in others or b"  " in body[:4096]) else separator
    try:
        frame = pd.read_csv(
            io.BytesIO(body), sep=mark, header=None, dtype=np.int64, na_filter=False, skip_blank_lines=False
        )
    except (ValueError, OverflowError):
        return None
    if frame.shape[1] != count or (frame.dtypes != np.int64).any():
        return None
    columns, digits = [], 0
    for name in frame.columns:
        codes, values = factorize(frame.pop(name).to_numpy())
        digits += int(np.bincount(codes) @ (1 + np.searchsorted(10 ** np.arange(1, 19), values, "right")))
        columns.append((codes, values))
    return columns if digits == len(body) - len(others) else None  # else an id has leading zeros, which count


def _cells(path: Path, data: bytes, first: int, separator: str, count: int, grow: bool) -> list[np.ndarray]:
    """Every record from line `first` on, as fixed-width bytes: ten million Python strings would not fit."""
    stream, start = io.BytesIO(data), offset_of(data, first)
    if not re.compile(rb"\S").search(data, start):
        return [np.zeros(0, "S8")] * count
    sample = [
        Line(0, text.decode(errors="ignore")).fields(separator)
        for text in data[start : start + max(HEAD_BYTES, 80 * count)].split(b"\n")[:HEAD]
    ]
    spare = max(count, *map(len, sample)) + 1  # room to see cells that have no column
    spare = max(spare, data.count(separator.encode(), start, data.find(b"\n", start)) + 1 if separator != SPACE else 0)
    widths = [max(map(len, cells)) // 8 * 8 + 8 for cells in zip_longest(*sample, [""] * spare, fillvalue="")]
    lines = data.count(b"\n", start) + 1
    while True:
        if len(widths) > MOST_COLUMNS + 1:
            raise InputError(f"{path} has {len(widths) - 1:,} columns, and the limit is {MOST_COLUMNS:,}")
        if lines * len(widths) > max(_LARGE, 20 * len(data)):
            raise InputError(
                f"{path} has {len(widths) - 1:,} columns, but most of its {lines:,} lines have almost none"
            )
        check_room(2 * lines * sum(min(width, 72) for width in widths), f"the cells of {path}")
        stream.seek(start)
        types = {k: f"S{width}" if width <= 64 else object for k, width in enumerate(widths)}
        pieces: list[list[np.ndarray]] = [[] for _ in widths]
        try:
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
                    for (k, cells), piece in zip(frame.items(), pieces, strict=True):
                        piece.append(np.asarray(cells.to_numpy(), types[k]))
        except pd.errors.ParserError as error:
            if grow and (seen := re.search(r"saw (\d+)", str(error))) and int(seen[1]) > len(widths):
                widths += [8] * max(int(seen[1]) - len(widths), min(len(widths), 64))
                continue
            raise _parse_error(path, str(error), first, separator, count) from None
        cells = [np.concatenate(pieces.pop()) for _ in widths][::-1]
        full = [
            column.dtype != object and column.view(np.uint8)[column.itemsize - 1 :: column.itemsize].any()
            for column in cells
        ]
        if not any(full):
            return cells
        widths = [3 * width if cut else width for width, cut in zip(widths, full, strict=True)]


def _parse_error(path: Path, message: str, first: int, separator: str, count: int) -> InputError:
    if match := re.search(r"in line (\d+), saw (\d+)", message):
        return _too_many(f"{path}, {_line_of(path, first, separator, None, int(match[1]) - 1)}", count, separator)
    if match := re.search(r"EOF inside string starting at row (\d+)", message):
        return InputError(
            f"{path}, {_line_of(path, first, separator, None, int(match[1]))}: a quotation mark is never closed"
        )
    return InputError(f"{path}: {message.strip()}")


def _too_many(where: str, count: int, separator: str) -> InputError:
    hint = (
        "Decimal commas need quotes, or another separator"
        if separator == ","
        else "Quote cells that hold the separator"
    )
    return InputError(f"{where}: more cells than the {count} columns, separated by {SEPARATORS[separator]}. {hint}")


def _columns(
    path: Path, data: bytes, first: int, separator: str, names: list[str], source: Source, grow: bool
) -> list[Column]:
    cells = _cells(path, data, first, separator, len(names), grow)
    for k, extra in reversed(list(enumerate(cells[len(names) :], len(names)))):
        if (
            row := next((int(row) for row in np.flatnonzero(extra.astype(bool)) if extra[row].strip()), None)
        ) is not None:
            if not grow:
                raise _too_many(source.where(row), len(names), separator)
            names = [*names, *(f"column_{number}" for number in range(len(names) + 1, k + 2))]
            break
    cells = cells[: len(names)][::-1]
    return [Column.of_text(name, cells.pop(), source) for name in names]


def _rows_of(columns: list[Column], text: Callable[[Column], str]) -> np.ndarray:
    """A mask of the rows in which every column has its own given text."""
    found = np.ones(len(columns[0]), bool)
    for column in columns:
        if not (matches := column.values == text(column)).any() or not (found := found & matches[column.codes]).any():
            return np.zeros(len(found), bool)
    return found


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
    source = Source(
        str(path), partial(_line_of, path, first, separator, None), decimal, "," if separator == ";" else None
    )
    if all(names) and (numbers := _whole_numbers(data, offset_of(data, first), separator, len(names))):
        source.order = [Column(name, *column, source) for name, column in zip(names, numbers, strict=True)]
        return Table(source, len(numbers[0][0]), list(source.order))
    columns = _columns(path, data, first, separator, names, source, grow)
    blank, repeated = _rows_of(columns, lambda _: ""), _rows_of(columns, lambda column: column.name)
    if len(names) > 1 and repeated.any():
        notes.warn(f"{source.where(int(repeated.argmax()))}: the header is repeated, and is skipped")
        blank |= repeated
    if blank.any():
        kept = np.flatnonzero(~blank).astype(np.int32)
        source.place = partial(_line_of, path, first, separator, kept)
        columns = [column.take(kept) for column in columns]
    for column in columns if b'"' in data else ():
        if (spans := np.strings.find(column.values, "\n") >= 0).any():
            spans &= np.strings.count(column.values, separator) >= len(names) - 1
        if spans.any():
            notes.warn(
                f"{source.where(column.first_row(spans))}: a quoted cell runs over several lines; check its quotation "
                "marks"
            )
    if unnamed := [k + 1 for k, column in enumerate(columns) if not column.name and (column.values != "").any()]:
        notes.warn(f"{path.name}: column {unnamed[0]} has no name, and is left out")
    source.order, source.columns = columns, [column for column in columns if column.name]
    return Table(source, len(columns[0]), list(source.columns))
