"""Delimited text: find its separator and its first row, and parse it with pandas."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from gnn_numba.data.columns import Column, Notes, Source, Table, key
from gnn_numba.data.readers.text import read_text
from gnn_numba.errors import InputError

SPACE = " "
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", SPACE: "spaces"}
_HEAD = 300
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Line:
    number: int
    text: str

    def fields(self, separator: str) -> list[str]:
        """The cells, without empty ones at the end."""
        text = self.text.replace("\t", SPACE).strip() if separator == SPACE else self.text
        cells = [
            cell.strip() for cell in next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True), [])
        ]
        while cells and not cells[-1]:
            cells.pop()
        return cells


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def head(data: bytes) -> list[Line]:
    """The first lines that hold more than separators."""
    lines = (Line(number, text.decode().rstrip("\n")) for number, text in enumerate(io.BytesIO(data), 1))
    found, rows = [], 0
    for line in lines:
        if text := line.text.strip(' \t,;|"\u00a0'):
            found.append(line)
            rows += text[0] not in "#%"
            if rows == _HEAD or len(found) == 100 * _HEAD:
                break
    return found


def usual_width(lines: list[Line], separator: str) -> int:
    counts = Counter(len(line.fields(separator)) for line in lines)
    return max(counts, key=lambda width: (counts[width], width > 1, -width))


def guess_separator(lines: list[Line]) -> str:
    """The separator that splits most lines, where no header shows it."""
    rows = [line.fields(SPACE) for line in lines]
    if 2 * sum(len(row) > 1 and all(map(is_number, row)) and "," not in row[0] for row in rows) > len(rows):
        return "\t" if all("\t" in line.text and SPACE not in line.text for line in lines) else SPACE
    # Commas only within numbers after two names are decimal commas.
    decimal = all(k >= 2 and is_number(cell) for row in rows for k, cell in enumerate(row) if "," in cell)
    for separator in SEPARATORS:
        if 2 * sum(len(line.fields(separator)) > 1 for line in lines) >= len(lines) and not (
            separator == "," and decimal
        ):
            return separator
    return SPACE


def find_header(lines: list[Line], required: list[tuple[str, ...]]) -> tuple[Line, str] | None:
    """The line that names all `required` columns (each by one of its names), and its separator."""
    found = []
    for k, line in enumerate(lines[:50]):
        for rank, separator in enumerate(SEPARATORS):
            names = list(map(key, line.fields(separator)))
            if all(set(aliases) & set(names) for aliases in required):
                widths = [len(below.fields(separator)) for below in lines[k + 1 : k + 21]]
                fit = (
                    sum(width == len(names) for width in widths)
                    + sum(0 < width < len(names) and (width > 1 or separator != SPACE) for width in widths) / 2
                )
                fit = fit / len(widths) if widths else 0.5
                found.append((fit < 0.5, k, -fit, separator != ",", rank, line, separator))
    return min(found, key=lambda entry: entry[:5])[5:] if found else None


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


def _cells(path: Path, data: bytes, first: int, separator: str, count: int) -> list[np.ndarray]:
    """Every record from line `first` on, as fixed-width bytes: ten million Python strings would not fit."""
    stream = io.BytesIO(data)
    start = sum(map(len, islice(stream, first - 1)))
    sample = [Line(0, text.decode().rstrip("\n")).fields(separator) for text in islice(stream, _HEAD)]
    if not data[start : start + 2**20].strip() and not data[start:].strip():
        return [np.zeros(0, "S8")] * count
    spare = max(count, *map(len, sample)) + 1  # room to see cells that have no column
    spare = max(spare, data.count(separator.encode(), start, data.find(b"\n", start)) + 1 if separator != SPACE else 0)
    widths = [
        max((len(row[k].encode()) for row in sample if k < len(row)), default=0) // 8 * 8 + 8 for k in range(spare)
    ]
    while True:
        stream.seek(start)
        types = {k: f"S{width}" if width <= 64 else object for k, width in enumerate(widths)}
        pieces: list[list[np.ndarray]] = [[] for _ in widths]
        try:
            with pd.read_csv(
                stream,
                sep=r"\s+" if separator == SPACE else separator,
                header=None,
                names=range(spare),
                dtype=types,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=2**19,
                low_memory=False,
            ) as reader:
                for frame in reader:
                    for k, piece in enumerate(pieces):
                        piece.append(np.asarray(frame[k].to_numpy(), types[k]))
        except pd.errors.ParserError as error:
            raise _parse_error(path, str(error), first, separator, count) from None
        cells = [np.concatenate(pieces.pop(0)) for _ in widths]
        full = [
            column.dtype != object and column.view(np.uint8)[column.itemsize - 1 :: column.itemsize].any()
            for column in cells
        ]
        if not any(full):
            return cells
        widths = [2 * width if cut else width for width, cut in zip(widths, full, strict=True)]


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
        " Decimal commas need quotes, or another separator"
        if separator == ","
        else " Quote cells that hold the separator"
    )
    return InputError(f"{where}: more cells than the {count} columns, separated by {SEPARATORS[separator]}.{hint}")


def parse(
    path: Path, data: bytes, first: int, separator: str, names: list[str], decimal: str | None, notes: Notes
) -> Table:
    """The table whose rows start at line `first`. Blank rows are dropped."""
    source = Source(
        str(path), partial(_line_of, path, first, separator, None), decimal, "," if separator == ";" else None
    )
    cells = _cells(path, data, first, separator, len(names))
    for extra in cells[len(names) :]:
        if len(filled := np.flatnonzero(extra.astype(bool))) and any(extra[row].strip() for row in filled):
            raise _too_many(source.where(next(int(row) for row in filled if extra[row].strip())), len(names), separator)
    del cells[len(names) :]
    columns = [Column.of_text(name, cells.pop(0), source) for name in names]
    blank = np.logical_and.reduce([(column.values == "")[column.codes] for column in columns])
    repeated = np.logical_and.reduce([(column.values == column.name)[column.codes] for column in columns])
    if len(names) > 1 and repeated.any():
        notes.warn(f"{source.where(int(repeated.argmax()))}: the header is repeated, and is skipped")
        blank |= repeated
    if blank.any():
        kept = np.flatnonzero(~blank).astype(np.int32)
        source.place = partial(_line_of, path, first, separator, kept)
        columns = [column.take(kept) for column in columns]
    for column in columns:
        if (
            spans := (np.strings.find(column.values, "\n") >= 0)
            & (np.strings.count(column.values, separator) >= len(names) - 1)
        ).any():
            notes.warn(
                f"{source.where(column.first_row(spans))}: a quoted cell runs over several lines; check its quotation "
                "marks"
            )
    if unnamed := [k + 1 for k, column in enumerate(columns) if not column.name and (column.values != "").any()]:
        notes.warn(f"{path.name}: column {unnamed[0]} has no name, and is left out")
    source.columns = [column for column in columns if column.name]
    return Table(source, len(columns[0]), list(source.columns))


def note_skipped(path: Path, lines: list[Line], notes: Notes) -> None:
    if lines:
        more = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
        notes.append(f"{path.name}: skipped line {lines[0].number} ({lines[0].text[:60]!r}){more} above the data")


def without_comments(data: bytes, separator: str | None = None) -> bytes:
    """Blank the lines that start with # or %. Given a separator, lines that hold it are rows, not comments."""
    if b"#" not in data and b"%" not in data:
        return data
    rest = rb"[^\n]*" if separator is None else rb"[^\n" + re.escape(separator.encode()) + rb"]*(?=\n|\Z)"
    return re.sub(rb"\n[ \t]*[#%]" + rest, b"\n", data)


def read_table(path: Path, required: list[tuple[str, ...]], decimal: str | None, notes: Notes) -> Table:
    """A table whose header names the `required` columns."""
    data = read_text(path, notes)
    lines = head(data)
    found = find_header(lines, required)
    if found is None:
        seen = f"line {lines[0].number} is {lines[0].text[:60]!r}" if lines else "the file is empty"
        raise InputError(
            f"{path} needs a header with the column{'s' * (len(required) > 1)} "
            f"{' and '.join(names[0] for names in required)}; {seen}"
        )
    header, separator = found
    names = header.fields(separator)
    note_skipped(path, lines[: lines.index(header)], notes)
    if separator != ",":
        notes.append(f"{path.name}: separated by {SEPARATORS[separator]}")
    data = without_comments(data, separator) if len(names) > 1 else data
    return parse(path, data, header.number + 1, separator, names, decimal, notes)
