"""A text table: what separates its cells, where it starts, and whether it has a header."""

import re
from functools import cached_property
from itertools import pairwise
from string import digits

from gnn_numba.data import names
from gnn_numba.data.columns import MISSING
from gnn_numba.data.readers import comments, delimited
from gnn_numba.data.readers.files import Input
from gnn_numba.data.readers.lines import (
    SEPARATORS,
    SPACE,
    find_header,
    guess_separator,
    head,
    is_number,
    note_skipped,
    offset_of,
    usual_width,
)
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, either, option

_MOST_TITLES = 10


class Sheet:
    """The text of a table of "arcs", "nodes" or "graphs", as `kind` says.

    Attributes:
        data: the text, with its comments blanked.
        lines: its first lines that hold cells.
        remarks: the comments among those.
    """

    def __init__(self, file: Input, kind: str) -> None:
        self.file, self.kind, self.path = file, kind, file.path
        self.flag = "header" if kind == "arcs" else "nodes_header"
        self.told_of_header: bool | None = getattr(file.hints, self.flag)
        lines = head(file.path, file.text)
        self.remarks = [line for line in lines if comments.is_comment(line) and file.hints.comments is not False]
        rows = [comments.before_remark(line) for line in lines if not comments.is_comment(line)] or lines
        named = find_header(rows, self._has_known_names, file.hints.mark)
        self.separator = file.hints.mark or (named[1] if named else guess_separator(rows))
        self.data = comments.blanked(file, rows, self.separator, self._has_known_names, kind == "arcs")
        self.lines = lines if self.data is file.text else head(file.path, self.data)
        file.data = file.text = self.data  # which frees the original

    @cached_property
    def rows(self) -> list[list[str]]:
        """The cells of `lines`."""
        return [line.fields(self.separator) or [""] for line in self.lines]

    def _has_known_names(self, cells: list[str]) -> bool:
        hints = self.file.hints
        keys = ("source_column", "target_column") if self.kind == "arcs" else ("id_column",)
        given = {names.bare(getattr(hints, key) or hints.trained.get(key, "0")) for key in keys}
        given = {name for name in given if not re.fullmatch(r"(column)?\d+|last", name)}
        titles = set(map(names.bare, cells))
        if given and given <= titles:
            return True
        if self.kind == "arcs":
            return bool(names.named_ends(cells)) or "sharedname" in titles
        return not titles.isdisjoint(names.NODE if self.kind == "nodes" else (*names.GRAPH, "id"))

    def holds(self, cell: str, after: int | None = None) -> bool:
        """Whether a cell occurs below the line numbered `after`, by default below the first."""
        edge = b'[\n"' + (b" \t" if self.separator == SPACE else re.escape(self.separator.encode())) + b"]"
        text = re.escape(cell.encode())
        pattern = re.compile(rb"%b(?:(?<=%b%b)|(?<=%b[ ]%b))(?= ?%b|\Z)" % (text, edge, text, edge, text, edge))
        start = offset_of(self.data, (after or self.lines[0].number) + 1) if self.lines else 0
        return bool(cell) and pattern.search(self.data, start) is not None

    @cached_property
    def plain_header(self) -> int | None:
        """The index of a row that is a header beyond doubt: by known names, or as it stands over named rows."""
        if self.told_of_header is False or not self.rows:
            return None
        if found := find_header(self.lines, self._has_known_names, self.separator):
            line = found[0]
            cells = line.fields(self.separator)
            names_nodes = any(row != cells and set(row[:2]) & set(cells[:2]) for row in self.rows)  # as "node1 node2"
            if self.told_of_header or self.kind != "arcs" or not names_nodes:
                return self.lines.index(line)
        width = usual_width(self.lines, self.separator)
        top = next((k for k, row in enumerate(self.rows[:_MOST_TITLES]) if len(row) >= max(2, width - 1)), 0)
        return top if self._lacks_title_of_row_names(top) or self._heads_row_names(top) else None

    def _lacks_title_of_row_names(self, top: int) -> bool:
        """R's write.table starts each row with its name, and leaves that column out of the header."""
        titles, *rows = self.rows[top:]
        starts = [row[0] for row in rows if len(row) == len(titles) + 1]
        if not rows or len(set(starts)) < len(rows) or all(map(is_number, titles)):
            return False
        counted = len(rows) > 1 and starts == [str(k + 1) for k in range(len(rows))]
        quoted = self.separator != "," and all(line.text.startswith('"') for line in self.lines[top + 1 :])
        return counted or quoted or starts == titles[: len(rows)]

    def _heads_row_names(self, top: int) -> bool:
        """Whether a row has an empty corner, or goes on to name the rows of numbers below it."""
        (corner, *titles), *rows = self.rows[top:]
        starts = [row[0] for row in rows]
        if not corner and titles and rows and all(starts[:-1]):
            return True
        cells = {cell for row in rows for cell in row[1:] if cell not in MISSING}
        if len(rows) < 3 or not set(starts[:-1]) <= set(titles) or len(set(starts)) < len(starts):
            return False
        if not is_number(corner) or self.told_of_header or cells <= {"0", "1"}:
            return all(map(is_number, cells))
        if titles == starts and starts in ([str(first + k) for k in range(len(starts))] for first in (0, 1)):
            raise InputError(f"{self.path}: the first row and column may be ids, or weights. {either('header')}")
        return False

    def _first_row(self, width: int, other: "Sheet | None") -> int:
        """The index of the first row of data. Those above it are words over numbers, or have another shape."""
        body = [row for row in self.rows[len(self.rows) // 2 :] if len(row) >= min(2, width)]
        numeric = [k for k in range(min(width, 50)) if all(is_number(row[k]) for row in body if row[k : k + 1])]
        for start, row in enumerate(self.rows[: min(_MOST_TITLES, len(self.rows) - 1)]):
            if self.lines[start].text.count('"') % 2 and self.lines[start].text.startswith('"'):
                return start  # its first cell runs over several lines
            if len(row) < min(2, width):
                continue
            over_numbers = [row[k] for k in numeric if k < len(row) and row[k] not in MISSING]
            fits = len(row) <= width and all(map(is_number, over_numbers)) and not self._stands_apart(start)
            if fits or all(map(is_number, row[:2])):
                return start
            are_ids = [self._is_named(cell, start, other) for cell in row[: 2 if self.kind == "arcs" else 1]]
            if all(are_ids) or (any(are_ids) and len(row) <= width):
                return start
        return min(_MOST_TITLES, len(self.rows) - 1)

    def _stands_apart(self, start: int) -> bool:
        """Whether a row may be the words of a title: spaces separate the cells, and only it has a gap below."""
        gaps = [below.number - above.number > 1 for above, below in pairwise(self.lines[start : start + 4])]
        return self.separator == SPACE and gaps[:1] == [True] and len(gaps) > 1 and not any(gaps[1:])

    def _is_named(self, cell: str, start: int, other: "Sheet | None") -> bool:
        return self.holds(cell, self.lines[start].number) or (other is not None and other.holds(cell))

    def _are_words_a_header(self, start: int, other: "Sheet | None") -> bool:
        """Whether the first row that has the shape of the others is their header. Doubt is an error."""
        row, below = self.rows[start], self.rows[start + 1 :]
        if not below or any(map(is_number, row)) or any(self._is_named(cell, start, other) for cell in row[:8]):
            return False
        if other is not None or self.kind != "arcs":
            return True
        has_digits = [all(re.search(r"\d", cell) for cell in each[:2]) for each in (row, *below)]
        same_stems = {cell.rstrip(digits) for cell in row} & {cell.rstrip(digits) for cell in below[0]}
        are_letters = all(len(cell) == 1 for cell in (*row[:2], *below[0][:2]))
        if len(row) < 2 or same_stems or (are_letters and tuple(row[:2]) not in names.COUPLES):
            return False
        if names.twins(row) or names.bare(row[0]) in (*names.NODE, *names.ROW, *names.SOURCE, *names.TARGET):
            return True
        if all(has_digits[1:]):
            return not has_digits[0]
        raise InputError(
            f"{self.path}, line {self.lines[start].number}: {row[0][:60]!r} and {row[1][:60]!r} occur nowhere else, so "
            f"this may be a header, or an arc. {either('header')}"
        )

    def _start(self, other: "Sheet | None") -> tuple[list[str] | None, int]:
        """The titles of the columns, if there are any, and the index of the first row of data."""
        if (top := self.plain_header) is not None:
            return [""] * self._lacks_title_of_row_names(top) + self.rows[top], top + 1
        if self.told_of_header is False:
            return None, 0
        width = usual_width(self.lines, self.separator)
        start = self._first_row(width, other)
        above = [len(row) for row in self.rows[:start]]
        if above and (above[-1] == width or (above[-1] > width and (self.told_of_header or self.separator != SPACE))):
            if above.count(width) > 1 and self.separator != SPACE and not self.told_of_header:
                raise InputError(f"{self.path}: the first {start} rows may be titles, or data. {either(self.flag)}")
            return self.rows[start - 1], start
        remarks = [line for line in self.remarks if line.number < self.lines[start].number]
        if found := find_header(list(map(comments.uncommented, remarks[-1:])), self._has_known_names):
            titles = comments.uncommented(remarks[-1]).fields(found[1])
            if len(titles) == width:  # as in SNAP's files
                return titles, start
            if len(titles) == width - 1 and remarks[-1].text.startswith("#\t"):  # the mark heads the row numbers
                return ["#", *titles], start
        if self.told_of_header or self._are_words_a_header(start, other):
            return self.rows[start], start + 1
        return None, start

    def table(self, other: "Sheet | None" = None) -> Table:
        """Parse the rows. The `other` table of the graph shows which cells are ids, and so no titles."""
        path, notes = self.path, self.file.notes
        if not self.lines:
            raise InputError(f"{path} lists no {self.kind}")
        titles, start = self._start(other)
        headed = titles is not None
        is_below_header = titles is not None and start > 0 and self.rows[start - 1][-1] == titles[-1]
        note_skipped(path, self.lines[: start - is_below_header], notes)
        has_header = f"{'with' if headed else 'without'} a header ({option(self.flag, headed)})"
        notes.append(f"{path.name}: separated by {SEPARATORS[self.separator]}, {has_header}")
        if titles is None:
            titles = [f"column_{k + 1}" for k in range(max(map(len, self.rows[start:])))]
        titles = [titles[0] or "column_1", *titles[1:]]
        if self.kind == "arcs":
            self._check_arcs(start, len(titles), headed)
            titles = names.with_ends_numbered(titles)
        first = self.lines[start].number if start < len(self.lines) else self.lines[-1].number + 1
        grow = self.kind == "arcs" and not headed
        table = delimited.parse(path, self.data, first, self.separator, titles, self.file.hints.decimal, notes, grow)
        table.headed = headed
        return table

    def _check_arcs(self, start: int, width: int, headed: bool) -> None:
        """Refuse rows that would parse, as another graph than the one meant."""
        hints, rows = self.file.hints, self.rows[start:] or self.rows
        first, where = rows[0], f"{self.path}, line {self.lines[min(start, len(self.lines) - 1)].number}"
        if width < 2:
            raise InputError(
                f"{where}: {first[0][:60]!r} is not a source and a target, so this is no edge list. If it is a table "
                f"of nodes, read the table of arcs, and give this one with {option('nodes_file', 'FILE')}"
            )
        if hints.source_column or hints.target_column:
            return
        if len(first) > 2 and first[2].startswith("{") and any(row[2:] != ["{}"] for row in rows) and not headed:
            raise InputError(f"{where}: the labels are Python dicts. Write columns, as write_edgelist(data=['weight'])")
        if len(first) > 2 and first[1] in ("->", "--", "-", "=>", "<->", "<-", "→"):
            raise InputError(
                f"{where}: write each arc as its two ids, without {first[1]!r} between them, or use "
                f"{option('source_column', 1)} {option('target_column', 3)}"
            )
        if first[0].startswith("(") and ")" not in first[0]:
            raise InputError(f"{where}: the ids are tuples that hold the separator. Quote them, or number the nodes")
        words = {sum(cell[0].isalpha() for cell in row if cell not in MISSING) for row in rows if row[0][:1].isalpha()}
        most_words = 3 if len(words) == 1 else 2  # a relation would be in every row
        if self.separator == SPACE and not (headed or hints.layout) and max(words, default=0) > most_words:
            raise InputError(
                f"{where}: the ids may hold spaces, which also separate the cells. If they do, quote them or separate "
                f"them by tabs. If not, use {option('source_column', 1)} {option('target_column', 2)}"
            )
