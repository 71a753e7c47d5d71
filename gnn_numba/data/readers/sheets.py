"""Where a text table starts, what separates its cells, and whether it has a header. `roles.py` says what it holds."""

import re
from dataclasses import dataclass
from pathlib import Path

from gnn_numba.data import names
from gnn_numba.data.columns import Column, Notes, key
from gnn_numba.data.hints import Hints
from gnn_numba.data.readers import delimited
from gnn_numba.data.readers.lines import (
    SEPARATORS,
    SPACE,
    Line,
    find_header,
    guess_separator,
    head,
    is_number,
    note_skipped,
    usual_width,
    without_comments,
)
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError
from gnn_numba.spelling import option


@dataclass(frozen=True)
class Sheet:
    """How a text table is written, which is all that is needed to parse it."""

    first: int  # the line of the first row
    separator: str
    names: list[str]  # of the columns
    headed: bool  # whether the names came from the file


def is_comment(line: Line) -> bool:
    """Whether a line starts with # or %."""
    return line.text.lstrip(' \t"')[:1] in ("#", "%")


def _uncommented(line: Line) -> Line:
    """A comment without its mark, which a spreadsheet may have put within the first cell's quotes."""
    if line.text.startswith('"'):
        return Line(line.number, '"' + line.text.lstrip('"#% '))
    return Line(line.number, line.text.lstrip("#% \t"))


def _default_names(width: int) -> list[str]:
    return [f"column_{k}" for k in range(1, width + 1)]


def _first_row(rows: list[list[str]], width: int) -> int:
    """Where the data starts. Rows above are titles or a header: words over numbers, or rows of another shape."""
    body = [row for row in rows[len(rows) // 2 :] if len(row) >= 2]
    numeric = [k for k in range(min(width, 50)) if body and all(is_number(row[k]) for row in body if k < len(row))]
    most_skipped = min(10, max(0, len(rows) - 1))
    for start, row in enumerate(rows[:most_skipped]):
        if len(row) < 2:
            continue
        ends = row[:2]
        named_below = any(name in other[:2] for name in ends for other in rows[start + 1 :])
        numbered = all(map(is_number, ends)) or (any(map(is_number, ends)) and len(row) == width)
        # Only in the first column does an empty cell suggest a header.
        over_numbers = [row[k] for k in numeric if k < len(row) and (row[k] or k == 0)]
        like_the_body = len(row) <= width and all(map(is_number, over_numbers))
        if named_below or numbered or like_the_body:
            return start
    return most_skipped


def _names_nodes(line: Line, separator: str, content: list[Line]) -> bool:
    """Whether a line such as "node1 node2" is an arc: its cells occur in other rows too."""
    cells = line.fields(separator)
    rows = (other.fields(separator) for other in content)
    return any(row != cells and set(row[:2]) & set(cells[:2]) for row in rows)


def _heads_a_matrix(path: Path, titles: list[str], rows: list[list[str]], header: bool | None) -> bool:
    """Whether a line has an empty corner, or goes on to name the rows below it in their order."""
    starts = [row[0] if row else "" for row in rows]
    if not rows or len(titles) < 2 or not all(starts):
        return False
    if not titles[0]:
        return True
    if len(starts) < 3 or titles[1 : len(starts) + 1] != starts or len(rows[0]) > len(titles):
        return False
    if header or not is_number(titles[0]):
        return True
    if len(rows[0]) < len(titles):
        return False
    # The first row of any symmetric matrix repeats its first column, too.
    if len(set(starts)) < len(starts) or not all(start.isdecimal() for start in starts):
        return False
    block = [row[1 : len(rows) + 1] for row in rows]
    symmetric = block == [list(column) for column in zip(*block, strict=False)]
    if not symmetric or all(cell in ("0", "1") for row in block for cell in row):
        return True
    if starts == sorted(starts, key=lambda start: (len(start), start)):
        raise InputError(
            f"{path} is a symmetric matrix whose first row and column may be the nodes' ids or weights. Say which, "
            f"with {option('header', True)} or {option('header', False)}"
        )
    return False


def _has_row_names(titles: list[str], lines: list[Line], separator: str) -> bool:
    """R's write.table starts each row with its name, and leaves that column out of the header."""
    rows = [line.fields(separator) for line in lines]
    first_cells = [row[0] for row in rows if len(row) == len(titles) + 1]
    if not rows or len(set(first_cells)) < len(rows):
        return False
    counted = len(rows) > 1 and all(cell == str(k) for k, cell in enumerate(first_cells, 1))
    quoted = separator != "," and all(line.text.startswith('"') for line in lines)
    return counted or quoted or first_cells == titles[: len(rows)]


def _with_header(path: Path, content: list[Line], header: Line, separator: str, notes: Notes) -> Sheet:
    """The sheet whose header is this line of `content`."""
    place = content.index(header)
    note_skipped(path, content[:place], notes)
    titles = header.fields(separator)
    if _has_row_names(titles, content[place + 1 :], separator):
        titles = ["", *titles]
    return Sheet(header.number + 1, separator, [titles[0] or "column_1", *titles[1:]], headed=True)


def _check_cells(where: str, rows: list[list[str]]) -> None:
    """Refuse rows that would parse, as another graph than the one meant."""
    first = rows[0]
    if len(first) > 2 and first[2].startswith("{") and any(row[2:] != ["{}"] for row in rows):
        raise InputError(
            f"{where}: the labels are Python dicts. Write columns, as with write_edgelist(data=['weight'])"
        )
    if len(first) > 2 and first[1] in ("->", "--", "-", "=>", "<->", "→"):
        raise InputError(
            f"{where}: write each arc as its two ids, without {first[1]!r} between them, or use "
            f"{option('source_column', 1)} {option('target_column', 3)}"
        )
    if first and first[0].startswith("(") and ")" not in first[0]:
        raise InputError(f"{where}: the ids are tuples that hold the separator. Quote them, or number the nodes")


def _reads_as_titles(first: list[str], rows: list[list[str]]) -> bool:
    """Whether the first row of a table of words has names that columns commonly have, and is unlike the rows below."""
    stems = {cell.rstrip("0123456789") for row in rows for cell in row[:8]}
    twins = any(len(first[k]) > 1 for k, _ in names.twin_names(first))
    known = twins or names.bare(first[0]) in (*names.NODE, "index", "edgeid", "source", "target")
    return known and not all(map(is_number, first)) and stems.isdisjoint(cell.rstrip("0123456789") for cell in first)


def _header_over_row_names(
    path: Path, content: list[Line], separator: str, width: int, header: bool | None
) -> Line | None:
    """The header of a table whose first column names its rows, as a matrix's does. None for other tables."""
    rows = [line.fields(separator) for line in content]
    top = next((k for k, row in enumerate(rows[:10]) if len(row) > 1 and len(row) >= width - 1), 0)
    as_from_r = not all(map(is_number, rows[top])) and _has_row_names(rows[top], content[top + 1 :], separator)
    if as_from_r or _heads_a_matrix(path, rows[top], rows[top + 1 :], header):
        return content[top]
    return None


def _start_of_arcs(rows: list[list[str]], width: int, header: bool | None) -> int:
    """The index of the first row that is an arc. `header` is what the user said."""
    if header is False:
        return 0
    start = _first_row(rows, width)
    if start == 0 and (header or (len(rows) > 1 and _reads_as_titles(rows[0], rows[1:]))):
        return 1
    return start


def of_arcs(path: Path, lines: list[Line], content: list[Line], hints: Hints, notes: Notes) -> Sheet:
    """Find how a table of arcs is written. `content` are its first `lines` without the comments."""
    header = hints.header
    given_columns = [key(name) for name in (hints.source_column, hints.target_column) if name]
    given_names = {name for name in given_columns if not re.fullmatch(r"(column)?\d+|last", name)}

    def names_the_ends(cells: list[str]) -> bool:
        if given_names:
            return given_names <= set(map(key, cells))
        return names.named_ends(cells) is not None

    # A header may show by its names,
    if header is not False and (found := find_header(content[:50], names_the_ends, hints.mark)):
        line, separator = found
        if header or given_names or not _names_nodes(line, separator, content):
            return _with_header(path, content, line, separator, notes)

    separator = hints.mark or guess_separator(content)
    width = usual_width(content, separator)
    if width < 2:
        raise InputError(
            f"{path}, line {content[0].number}: {content[0].text[:60]!r} is not a source and a target, so this is no "
            f"edge list. If it is a table of nodes, read the table of arcs, and give this one with "
            f"{option('nodes_file', 'FILE')}"
        )
    # by a column of row names below it,
    if header is not False and (top := _header_over_row_names(path, content, separator, width, header)):
        return _with_header(path, content, top, separator, notes)

    rows = [line.fields(separator) for line in content]
    start = _start_of_arcs(rows, width, header)
    if start == len(rows):
        raise InputError(f"{path} lists no arcs")
    first = content[start].number
    if not given_columns:
        _check_cells(f"{path}, line {first}", rows[start:])
    # or by its place just above the arcs.
    width_above = len(rows[start - 1]) if start > 0 else 0
    if width_above == width or (header and width_above > width):
        message = f"{path.name}: line {content[start - 1].number} is a header"
        if header is None and any(len(row) == width for row in rows[: start - 1]):  # those lines could be arcs
            notes.warn(message)
        else:
            notes.append(message)
        return _with_header(path, content, content[start - 1], separator, notes)

    # Without one, the last comment above the arcs may name the columns, as in SNAP's files.
    note_skipped(path, content[:start], notes)
    comments = [_uncommented(line) for line in lines if is_comment(line) and line.number < first]
    if found := find_header(comments[-1:], names_the_ends):
        comment, its_separator = found
        titles = comment.fields(its_separator)
        if len(titles) == width:
            return Sheet(first, separator, titles, headed=True)
    return Sheet(first, separator, _default_names(max(map(len, rows[start:]))), headed=False)


def _starts_with_header(rows: list[list[str]], ends: list[Column]) -> bool:
    """Whether a table of nodes has a header: a first row that no arc names, and that is unlike the rows below."""
    first, *below = rows
    if not first[0]:
        return True
    named_by_an_arc = any((column.texts == first[0]).any() for column in ends)
    numeric = [k for k in range(min(len(first), 50)) if all(k < len(row) and is_number(row[k]) for row in below)]
    numbers_over_numbers = below and numeric and all(is_number(first[k]) for k in numeric)
    shares_values = set(first[1:]) & {cell for row in below for cell in row[1:8]}
    return not (named_by_an_arc or numbers_over_numbers or shares_values)


def _of_nodes(
    path: Path, lines: list[Line], ids: tuple[str, ...], ends: list[Column], hints: Hints, notes: Notes
) -> Sheet:
    """Find how a table of nodes or of graphs is written. The arguments are those of `read_rows`."""
    id_names = set(ids)
    if hints.id_column and not hints.id_column.isdigit():
        id_names.add(names.bare(hints.id_column))

    def names_the_ids(cells: list[str]) -> bool:
        return not id_names.isdisjoint(map(names.bare, cells))

    if hints.nodes_header is not False and (found := find_header(lines, names_the_ids, hints.mark)):
        line, separator = found
        return _with_header(path, lines, line, separator, notes)
    content = [line for line in lines if not is_comment(line)]
    if not content:
        raise InputError(f"{path} needs a header with the column id; the file is empty")
    separator = hints.mark or guess_separator(content)
    rows = [line.fields(separator) or [""] for line in content]
    if hints.nodes_header or (hints.nodes_header is None and _starts_with_header(rows, ends)):
        notes.append(
            f"{path.name}: line {content[0].number} is a header ({option('nodes_header', False)} reads it as a node)"
        )
        return _with_header(path, content, content[0], separator, notes)
    width = max(map(len, rows))
    notes.append(
        f"{path.name}: without a header, so its columns are column_1 to column_{width} "
        f"(or use {option('nodes_header', True)})"
    )
    return Sheet(content[0].number, separator, _default_names(width), headed=False)


def read_rows(path: Path, data: bytes, ids: tuple[str, ...], ends: list[Column], hints: Hints, notes: Notes) -> Table:
    """A table with a row for each node or graph. `ids` are its ids' usual names, and `ends` may refer to those."""
    sheet = _of_nodes(path, head(path, data), ids, ends, hints, notes)
    if sheet.separator != ",":
        notes.append(f"{path.name}: separated by {SEPARATORS[sheet.separator]}")
    if len(sheet.names) > 1 and hints.comments is not False:
        ids_are_hashtags = any(column.text(0).startswith("#") for column in ends if len(column))
        may_be_rows = sheet.separator != SPACE or ids_are_hashtags
        data = without_comments(data, sheet.separator if may_be_rows else None)
    table = delimited.parse(path, data, sheet.first, sheet.separator, sheet.names, hints.decimal, notes)
    table.headed = sheet.headed
    return table
