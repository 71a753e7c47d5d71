"""An adjacency list: each line names a node, and then the nodes that its arcs go to."""

import re

from gnn_numba.data.raw import Ends, listed_ends
from gnn_numba.data.readers.formats import Input
from gnn_numba.data.readers.lines import HEAD, SPACE, Line, is_number
from gnn_numba.errors import InputError
from gnn_numba.spelling import option

_ENDINGS = (".adjlist", ".adj")
_ENOUGH_LINES = 6  # from which a file that fits both readings is not just a small edge list


def _cells(text: str, separator: str) -> list[str]:
    """A line's node and then its neighbours, also where it is written as "a: b, c"."""
    if separator == SPACE and (listed := re.fullmatch(r"([^\s:,]+) ?:(\s.*|)", text)):
        return [listed[1], *listed[2].replace(",", " ").split()]
    return [cell for cell in Line(0, text).fields(separator) if cell] or [""]


def _all_have_colons(lines: list[Line]) -> bool:
    """Whether each line starts with a node and a colon."""
    return all(re.match(r"[^\s:,]+ ?:(\s|$)", line.text) for line in lines)


def _separator(file: Input, lines: list[Line]) -> str:
    """The separator that the user gave, or else the first usual one that occurs."""
    if file.hints.mark:
        return file.hints.mark
    if not _all_have_colons(lines):
        for mark in "\t;,|":
            if any(mark in line.text for line in lines):
                return mark
    return SPACE


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _grid_of_numbers(rows: list[list[str]]) -> list[list[str]] | None:
    """The rows without a title or a header, if they have one length and only numbers after their first cell."""
    grid = [row for row in rows if len(row) == len(rows[-1])]
    if len(grid) > 1 and not all(map(is_number, grid[0][1:])):
        grid = grid[1:]
    if len(grid) < 2 or len(grid) < len(rows) - 2 or len(grid[0]) <= 2:
        return None
    return grid if all(is_number(cell) for row in grid for cell in row[1:]) else None


def _fits_its_ending(file: Input, rows: list[list[str]]) -> bool:
    """Whether a file with the ending of an adjacency list is one. Matrices and weighted arcs also get such names."""
    grid = _grid_of_numbers(rows)
    if grid is None:
        return True
    numbers = [list(map(_number, row[1:])) for row in grid]
    first_cells = {row[0] for row in grid}
    has_repeats = len(first_cells) < len(grid) or any(len(set(row)) < len(row) for row in numbers)
    like_matrix = has_repeats and len(grid) <= len(grid[0])
    if like_matrix and all(number in (0, 1) for row in numbers for number in row):
        return False
    not_nodes = {cell for row in grid for cell in row[1:]} - {row[0] for row in rows}
    has_fractions = any(not _number(cell).is_integer() for cell in not_nodes)
    square = len(grid) == len(grid[0])
    zero_diagonal = square and all(is_number(row[k]) and not row[k].strip("0.,") for k, row in enumerate(grid))
    complete_graph = not has_repeats and all(set(row) == first_cells for row in grid)
    has_zeros = any(0 in row for row in numbers)
    if has_fractions or (zero_diagonal and not complete_graph) or (like_matrix and has_zeros):
        raise InputError(
            f"{file.path} has the ending of an adjacency list, but its lines have one length and seem to hold weights. "
            f"Say what it is, with {option('layout', 'matrix')}, {option('layout', 'arcs')} or "
            f"{option('layout', 'adjacency-list')}"
        )
    return True


def _is_matrix_with_titles(rows: list[list[str]]) -> bool:
    """Whether the first row is a word and then the names of the rows, which hold numbers. The last may be a total."""
    if len(rows) < 3 or is_number(rows[0][0]):
        return False
    titles = set(rows[0][1:])
    names_the_rows = all(row[0] in titles for row in rows[1:-1])
    return names_the_rows and all(is_number(cell) for row in rows[1:] for cell in row[1:])


def _lists_neighbours(file: Input, rows: list[list[str]], remarks: str) -> bool:
    """Whether the rows differ in length, each start with another node, and go on with nodes and not labels."""
    if rows and not rows[0][0].isdigit() and set(rows[0]).isdisjoint(cell for row in rows[1:] for cell in row):
        rows = rows[1:]  # a title or a header
    first_cells = {row[0] for row in rows}
    widths = set(map(len, rows))
    if len(first_cells) < len(rows) or len(widths - {1}) < 2:
        return False
    if "# GMT" in remarks:  # from NetworkX's write_adjlist
        return True
    nodes = {cell for row in rows for cell in row[:2]}
    later_cells = [cell for row in rows for cell in row[2:]]  # which an edge list would have as labels
    share_of_nodes = sum(cell in nodes for cell in later_cells) / max(len(later_cells), 1)
    has_long_rows = max(widths) > 4
    many_widths = len(widths) > 2
    if share_of_nodes >= 0.5 and (has_long_rows or many_widths or 1 in widths):
        return True
    if has_long_rows and many_widths and all(map(str.isdigit, (*first_cells, *later_cells))):
        return True
    if share_of_nodes == 1:
        message = (
            f"{file.path}: the lines differ in length, and every cell names a node. For an adjacency list, use "
            f"{option('layout', 'adjacency-list')}; for arcs of which only some have labels, {option('layout', 'arcs')}"
        )
        if len(rows) >= _ENOUGH_LINES:
            raise InputError(message)
        file.notes.warn(f"{message}, as is assumed")
    return False


def is_one(file: Input, content: list[Line], remarks: str) -> bool:
    """Whether a file is an adjacency list, by the options, its name, its first rows and its comments (`remarks`)."""
    hints = file.hints
    if hints.layout or hints.source_column or hints.target_column or hints.header:
        return hints.layout == "adjacency-list"
    if len(content) > 1 and _all_have_colons(content):
        return True
    separator = _separator(file, content)
    rows = [_cells(line.text, separator) for line in content]
    if file.name.endswith(_ENDINGS):
        return _fits_its_ending(file, rows)
    # The rows of a matrix also differ in length, where its empty cells are not counted.
    return not _is_matrix_with_titles(rows) and _lists_neighbours(file, rows, remarks)


def parse(file: Input, data: bytes) -> Ends:
    """The arcs and the nodes of an adjacency list, whose text is `data`."""
    lines = [Line(number, text.strip()) for number, text in enumerate(data.decode().split("\n"), 1) if text.strip()]
    if file.hints.comments is not False:
        lines = [line for line in lines if line.text[0] not in "#%"]
    separator = _separator(file, lines[:HEAD])
    nodes: dict[str, None] = {}  # a set that keeps its order
    arcs = []
    for line in lines:
        source, *targets = _cells(line.text, separator)
        if any(cell.startswith("{") for cell in targets):
            raise InputError(
                f"{file.path}, line {line.number}: a multi-line adjacency list with labels, which is not read. Write "
                "GraphML"
            )
        if source:
            nodes.update(dict.fromkeys((source, *targets)))
        arcs += [(line.number, source, target) for target in targets]
    file.notes.append(
        f"{file.path.name}: an adjacency list, with an arc from each line's first node to the others "
        f"(the option {option('layout')} chooses another reading)"
    )
    return listed_ends(file.path, arcs, list(nodes))
