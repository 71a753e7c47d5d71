"""Files in which a line names a node, and then the nodes that its arcs go to: adjacency lists and SIF."""

import re

from gnn_numba.data.raw import Ends, Raw, join, listed_ends
from gnn_numba.data.readers.files import Format, Input
from gnn_numba.data.readers.lines import SPACE, Line, is_number
from gnn_numba.data.readers.sheets import Sheet
from gnn_numba.errors import InputError, option

_WITH_COLON = re.compile(r"([^\s:,]+) ?:(\s.*|)")


def _cells(text: str, separator: str) -> list[str]:
    """A line's node and then its neighbours, also where it is written as "a: b, c"."""
    if listed := _WITH_COLON.fullmatch(text.strip()):
        return [listed[1], *listed[2].replace(",", " ").split()]
    return [cell for cell in Line(0, text).fields(separator) if cell] or [""]


def _separator(sheet: Sheet) -> str:
    """Most lines may hold one node, so any usual separator that occurs is the one."""
    occurring = (mark for mark in "\t;,|" if any(mark in line.text for line in sheet.lines))
    return sheet.separator if sheet.file.hints.mark or sheet.separator != SPACE else next(occurring, SPACE)


def is_adjacency_list(sheet: Sheet) -> bool:
    """Whether a text is an adjacency list, and no table. Where its lines fit both, it is an error."""
    hints = sheet.file.hints
    if hints.layout or hints.source_column or hints.target_column or hints.header:
        return hints.layout == "adjacency-list"
    if len(sheet.lines) > 1 and all(_WITH_COLON.fullmatch(line.text.strip()) for line in sheet.lines):
        return True
    if sheet.plain_header is not None or not sheet.lines:
        return False
    separator = _separator(sheet)
    rows = [_cells(line.text, separator) for line in sheet.lines]
    is_declared = sheet.file.name.endswith((".adjlist", ".adj")) or any("# GMT" in each.text for each in sheet.remarks)
    while len(rows) > 1 and not is_declared and not rows[0][0].isdigit():
        if not set(rows[0]).isdisjoint(cell for row in rows[1:] for cell in row):
            break
        del rows[0]  # a title or a header
    nodes = {cell for row in rows for cell in row[:2]}
    later = {cell for row in rows for cell in row[2:]}  # which a table of arcs would have as labels
    widths = set(map(len, rows))
    has_amounts = any(is_number(cell) and not cell.isdigit() for cell in later - nodes)
    repeats_a_node = len({row[0] for row in rows}) < len(rows)
    if is_declared:
        is_grid = len(widths) == 1 and bool(later)
        return not (is_grid and (has_amounts or repeats_a_node or any(len(set(row)) < len(row) for row in rows)))
    if has_amounts or repeats_a_node or len(widths - {1}) < 2 or not (later & nodes or len(widths) > 2):
        return False
    if 1 in widths or (max(widths) > 4 and len(widths) > 2 and all(map(str.isdigit, later))):
        return True
    raise InputError(
        f"{sheet.path}: the lines differ in length. For an adjacency list, use {option('layout', 'adjacency-list')}; "
        f"for arcs of which only some have labels, {option('layout', 'arcs')}. Ids that hold spaces need quotes"
    )


def adjacency_list(sheet: Sheet) -> Ends:
    """The arcs and the nodes of an adjacency list."""
    separator = _separator(sheet)
    nodes: dict[str, None] = {}  # a set that keeps its order
    arcs = []
    numbered = all(
        cell.isdigit() for line in sheet.lines[len(sheet.lines) // 2 :] for cell in _cells(line.text, separator)
    )
    for number, text in enumerate(sheet.data.decode().split("\n"), 1):
        source, *targets = _cells(text, separator)
        if any(cell.startswith("{") for cell in targets):
            raise InputError(f"{sheet.path}, line {number}: a list with labels is not read. Write GraphML")
        if source and (nodes or source.isdigit() or not numbered):  # words above numbers are a title
            nodes.update(dict.fromkeys((source, *targets)))
            arcs += [(number, source, target) for target in targets]
    sheet.file.notes.append(
        f"{sheet.path.name}: an adjacency list, with an arc from each line's first node to the others "
        f"({option('layout', 'adjacency-list')})"
    )
    return listed_ends(sheet.path, arcs, list(nodes))


def _read_sif(file: Input) -> Raw:
    """Cytoscape's simple interaction format: a node, a relation, and the nodes that it has that relation to."""
    nodes: dict[str, None] = {}  # a set that keeps its order
    first_lines: dict[tuple[str, str, str], int] = {}  # of each source, target and relation
    listed = 0
    has_tabs = b"\t" in file.text[: 2**16]
    for number, line in enumerate(file.text.decode().split("\n"), 1):
        # The format's own rule: if the file holds a tab, names may hold spaces.
        separator = "\t" if has_tabs or "\t" in line else None
        cells = [cell.strip() for cell in line.split(separator) if cell.strip()]
        if not cells:
            continue
        if len(cells) == 2:
            raise InputError(
                f"{file.path}, line {number}: a line of SIF is one node, or a node, a relation and more nodes"
            )
        source = cells[0]
        nodes[source] = None
        for target in cells[2:]:
            nodes[target] = None
            first_lines.setdefault((source, target, cells[1]), number)
            listed += 1
    arcs = [(number, *arc) for arc, number in first_lines.items()]
    file.notes.append(f"{file.path.name}: SIF; the relation is each arc's label")
    if listed > len(arcs):
        file.notes.append(f"{file.path.name}: {listed - len(arcs):,} repeated arc(s) are ignored, as SIF defines")
    ends = listed_ends(file.path, arcs, list(nodes), "relation")
    ends.table.columns[0].categorical = True
    return join(ends, None, None, file.notes)


SIF = Format(lambda file: file.name.endswith(".sif") and not file.hints.layout, _read_sif)
