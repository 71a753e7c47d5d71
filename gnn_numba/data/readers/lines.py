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
LONGEST_LINE, MOST_COLUMNS = 2**24, 200_000
HEAD, HEAD_BYTES, _MOST_SKIPPED = 300, 2**17, 10**6


_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d++)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    _split: dict[str, list[str]] = field(default_factory=dict, repr=False, compare=False)

    def fields(self, separator: str) -> list[str]:
        """The cells, without empty ones at the end."""
        if separator not in self._split:
            text = self.text.replace("\t", SPACE).strip() if separator == SPACE else self.text
            cells = text.split(separator)
            if '"' in text:
                with contextlib.suppress(csv.Error):  # a cell beyond the csv module's limit
                    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            elif separator == SPACE:
                cells = list(filter(None, cells))
            cells = list(map(str.strip, cells))
            while cells and not cells[-1]:
                cells.pop()
            self._split[separator] = cells
        return self._split[separator]


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def offset_of(data: bytes, line: int) -> int:
    return sum(map(len, islice(io.BytesIO(data), line - 1)))


def head(path: Path, data: bytes) -> list[Line]:
    """The first lines that hold more than separators."""
    found, rows, size = [], 0, 0
    for number, raw in enumerate(io.BytesIO(data), 1):
        if len(raw) > LONGEST_LINE or number > _MOST_SKIPPED:
            what = (
                f"is over {LONGEST_LINE // 2**20} MiB long"
                if len(raw) > LONGEST_LINE
                else "is reached before the table starts"
            )
            raise InputError(f"{path}, line {number:,} {what}, which is the limit")
        if text := (line := raw.decode().rstrip("\n")).strip(' \t,;|"\u00a0'):
            found.append(Line(number, line))
            rows, size = rows + (text[0] not in "#%"), size + len(raw)
        if (
            rows == HEAD
            or len(found) == 100 * HEAD
            or (rows >= 3 and number == _MOST_SKIPPED)
            or (rows >= 12 and size > HEAD_BYTES)
        ):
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


def find_header(
    lines: list[Line], heads: Callable[[list[str]], bool], mark: str | None = None
) -> tuple[Line, str] | None:
    """The line whose cells pass for the header, and its separator, which may be known as `mark`."""
    found = []
    for k, line in enumerate(lines[:50]):
        for rank, separator in enumerate(mark or SEPARATORS):
            names = line.fields(separator)
            if (not k or len(names) < 1000 or not is_number(names[-2])) and heads([name[:200] for name in names]):
                widths = [len(below.fields(separator)) for below in lines[k + 1 : k + 21]]
                fit = (
                    sum(width == len(names) for width in widths)
                    + sum(0 < width < len(names) and (width > 1 or separator != SPACE) for width in widths) / 2
                )
                fit = fit / len(widths) if widths else 0.5
                found.append((fit < 0.5, k, -fit, separator != ",", rank, line, separator))
    return min(found, key=lambda entry: entry[:5])[5:] if found else None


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
