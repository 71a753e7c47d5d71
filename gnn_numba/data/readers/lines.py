"""The first lines of a text table, and what they show: its separator, its header and its comments."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from gnn_numba.data.columns import Notes
from gnn_numba.errors import InputError

SPACE = " "
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", SPACE: "spaces"}
LONGEST_LINE = 2**24  # bytes
MOST_COLUMNS = 200_000
HEAD = 300  # the first rows, which are examined
HEAD_BYTES = 2**17  # or fewer, where they are longer than this in all
_MOST_SKIPPED = 10**6  # lines above the table
_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d++)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Line:
    """A line of a file, with its number from 1."""

    number: int
    text: str
    _cells: dict[str, list[str]] = field(default_factory=dict, repr=False, compare=False)

    def fields(self, separator: str) -> list[str]:
        """The cells, without empty ones at the end."""
        if separator not in self._cells:
            self._cells[separator] = _split(self.text, separator)
        return self._cells[separator]


def _split(text: str, separator: str) -> list[str]:
    """A line's cells. SPACE stands for any run of spaces and tabs."""
    if separator == SPACE:
        text = text.replace("\t", SPACE).strip()
    cells = text.split(separator)
    if '"' in text:
        with contextlib.suppress(csv.Error):  # a cell beyond the csv module's limit
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    elif separator == SPACE:
        cells = [cell for cell in cells if cell]
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(text: str) -> bool:
    """Whether a text is a plainly written number, with either decimal mark."""
    return _NUMBER.fullmatch(text) is not None


def offset_of(data: bytes, line: int) -> int:
    """The byte at which a line starts. Lines are numbered from 1."""
    return sum(map(len, islice(io.BytesIO(data), line - 1)))


def check_columns(path: Path, columns: int) -> None:
    """Refuse a table that is too wide."""
    if columns > MOST_COLUMNS:
        raise InputError(f"{path} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")


def head(path: Path, data: bytes) -> list[Line]:
    """The first lines that hold more than separators."""
    found = []
    rows = 0  # those that are no comments
    size = 0
    for number, encoded in enumerate(io.BytesIO(data), 1):
        if len(encoded) > LONGEST_LINE:
            raise InputError(f"{path}, line {number:,} is over {LONGEST_LINE // 2**20} MiB long, which is the limit")
        if number > _MOST_SKIPPED:
            raise InputError(f"{path}, line {number:,} is reached before the table starts, which is the limit")
        text = encoded.decode().rstrip("\n")
        if len(text) > 2 * MOST_COLUMNS and '"' not in text:
            check_columns(path, max(len(text.split()) * ("," not in text), *(text.count(mark) + 1 for mark in "\t;,|")))
        if content := text.strip(' \t,;|"\u00a0'):
            found.append(Line(number, text))
            size += len(encoded)
            if content[0] not in "#%":
                rows += 1
        enough_rows = rows == HEAD or (rows >= 12 and size > HEAD_BYTES)
        at_limit = len(found) == 100 * HEAD or (rows >= 3 and number == _MOST_SKIPPED)
        if enough_rows or at_limit:
            break
    return found


def usual_width(lines: list[Line], separator: str) -> int:
    """The most frequent number of cells in a line. In a tie it is the smallest above 1."""
    counts = Counter(len(line.fields(separator)) for line in lines)
    return max(counts, key=lambda width: (counts[width], width > 1, -width))


def guess_separator(lines: list[Line]) -> str:
    """The separator that splits most lines, where no header shows it."""
    rows = [line.fields(SPACE) for line in lines]
    of_numbers = [k for k, row in enumerate(rows) if len(row) > 1 and all(map(is_number, row)) and "," not in row[0]]
    if len(of_numbers) > len(rows) / 2:
        only_tabs = all("\t" in lines[k].text and SPACE not in lines[k].text for k in of_numbers)
        return "\t" if only_tabs else SPACE
    # Commas only within numbers after two names are decimal commas.
    decimal_commas = all(k >= 2 and is_number(cell) for row in rows for k, cell in enumerate(row) if "," in cell)
    for separator in SEPARATORS:
        if separator == "," and decimal_commas:
            continue
        split_lines = sum(len(line.fields(separator)) > 1 for line in lines)
        if split_lines >= len(lines) / 2:
            return separator
    return SPACE


def _fit(width: int, below: list[Line], separator: str) -> float:
    """How well a header of this width fits the lines below it, from 0 to 1. A shorter row counts half."""
    if not below:
        return 0.5
    widths = [len(line.fields(separator)) for line in below]
    fewest = 2 if separator == SPACE else 1
    shorter = sum(fewest <= each < width for each in widths)
    return (widths.count(width) + shorter / 2) / len(widths)


def find_header(
    lines: list[Line], is_header: Callable[[list[str]], bool], mark: str | None = None
) -> tuple[Line, str] | None:
    """The first line whose cells pass for the header, and its separator, which the user may have given as `mark`.

    A line that fits the rows below it is preferred. Of its separators the best fit wins, and then the comma.
    """
    penalties = {}
    for k, line in enumerate(lines[:50]):
        for separator in mark or SEPARATORS:
            cells = line.fields(separator)
            is_long_row_of_numbers = k > 0 and len(cells) >= 1000 and is_number(cells[-2])
            if not is_long_row_of_numbers and is_header([cell[:200] for cell in cells]):
                fit = _fit(len(cells), lines[k + 1 : k + 21], separator)
                penalties[line, separator] = (fit < 0.5, k, -fit, separator != ",")
    if not penalties:
        return None
    return min(penalties, key=lambda candidate: penalties[candidate])


def note_skipped(path: Path, lines: list[Line], notes: Notes) -> None:
    """Tell the user about the lines above the data that are not read, if there are any."""
    if lines:
        more = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
        notes.append(f"{path.name}: skipped line {lines[0].number} ({lines[0].text[:60]!r}){more} above the data")
