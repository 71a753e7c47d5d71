"""A TU folder: NAME_A.txt and its companions, with nodes and graphs numbered from 1 by their lines."""

import re
from pathlib import Path

import numpy as np

from gnn_numba.data.columns import MISSING, Column, Notes
from gnn_numba.data.raw import Raw, no_table
from gnn_numba.data.readers import delimited
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.lines import SPACE, Line, head, is_number, note_skipped, usual_width, without_comments
from gnn_numba.data.readers.text import plain_name, read_text
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError


def find(folder: Path) -> Path | None:
    paths = sorted(
        path for path in folder.iterdir() if plain_name(path).endswith("_a.txt") and not path.name.startswith("._")
    )
    if len(paths) > 1:
        raise InputError(f"{folder} holds several TU sets: name one by its file, such as {paths[0].name}")
    return paths[0] if paths else None


def _is_title(text: str) -> bool:
    cells = [cell.strip(' "') for cell in re.split(r"[,;|\t]", text.strip())]
    return not (cells[0].lstrip("+-.")[:1].isdigit() or cells[0] in MISSING or any(map(is_number, cells)))


def numbers_table(path: Path, stem: str, decimal: str | None, notes: Notes, rows: int | None = None) -> Table:
    """A table without a header. In one column, blank lines are empty cells if the table is to have that many `rows`."""
    data = read_text(path, notes)
    lines = head(path, data)
    start = next((k for k, line in enumerate(lines[:10]) if not _is_title(line.text)), 0)
    note_skipped(path, lines[:start], notes)
    if not (lines := lines[start:]):
        return no_table(str(path), 0)
    separator = next((mark for mark in ";\t|," if mark in lines[0].text and not mark == decimal == ","), SPACE)
    width = usual_width(lines, separator)
    if rows == data.count(b"\n") + (not data.endswith(b"\n")) and not start:
        width = lines[0].text.count(separator) + 1 if separator == "," else width
        data, lines = re.sub(rb'(?m)^(?:"")?(?=,|\n)', b"NA", data), [Line(1, "")]
    names = [stem] if width == 1 else [f"{stem}_{k}" for k in range(width)]
    table = delimited.parse(path, without_comments(data), lines[0].number, separator, names, decimal, notes, True)
    if len(table.columns) > width:
        extra = table.columns[width]
        raise InputError(
            f"{table.source.where(extra.first_row(extra.values != ''))}: more values than the {width} of the other "
            "lines. Every line must have as many, so a varying number of labels must be cut or padded"
        )
    return table


def whole_numbers(column: Column, first: int, last: int, what: str) -> np.ndarray:
    """The column's numbers, less `first`."""
    numbers = column.numbers
    if (bad := ~((numbers >= first) & (numbers <= last) & (numbers % 1 == 0))).any():
        row = column.first_row(bad)
        raise InputError(
            f"{column.source.where(row)}: {column.text(row)!r} is not {what}, which run from {first} to {last}"
        )
    return (numbers - first).astype(np.int32)[column.codes]


def _is_tu(given: Input) -> bool:
    if given.path.is_dir():
        return find(given.path) is not None
    indicator = f"{given.name[:-5]}graph_indicator.txt"
    return given.name.endswith("_a.txt") and indicator in map(plain_name, given.path.parent.iterdir())


def _read(given: Input) -> Raw:
    adjacency, decimal, notes = given.path, given.hints.decimal, given.notes
    if adjacency.is_dir():
        notes.append(f"{adjacency}: a TU folder")
        adjacency = find(adjacency) or adjacency
    prefix = plain_name(adjacency).removesuffix("a.txt")
    files = {plain_name(path): path for path in adjacency.parent.iterdir()}

    def companion(part: str, rows: int | None = None, unit: str = "") -> Table | None:
        path = files.get(f"{prefix}{part}.txt")
        table = None if path is None else numbers_table(path, part.removesuffix("s"), decimal, notes)
        if table is not None and rows not in (None, table.rows):
            raise InputError(f"{path} has {table.rows} lines of values, but there are {rows} {unit}")
        for column in table.columns if table and part.endswith("labels") else ():
            column.categorical = part != "graph_labels"
            if len(table.columns if table else ()) > 1 and (short := column.texts == "").any():
                raise InputError(
                    f"{column.source.where(column.first_row(short))}: fewer values than other lines have. Every line "
                    "must have as many, so a varying number of labels must be cut or padded"
                )
        return table

    def merged(part: str, rows: int, unit: str) -> Table:
        tables = (companion(f"{part}_{kind}", rows, unit) for kind in ("labels", "attributes"))
        return Table(arcs.source, rows, [column for table in tables if table for column in table.columns])

    indicator, arcs = companion("graph_indicator"), numbers_table(adjacency, "end", None, notes)
    if indicator is None or len(indicator.columns) != 1:
        raise InputError(
            f"{adjacency} needs a file {adjacency.name[: len(prefix)]}graph_indicator.txt with one graph number on "
            "each line"
        )
    if arcs.rows and len(arcs.columns) != 2:
        raise InputError(f"{arcs.source.where(0)}: an arc is two node numbers, not {len(arcs.columns)}")
    nodes, graph_index = indicator.rows, whole_numbers(indicator.columns[0], 1, indicator.rows, "a graph's number")
    sizes = np.bincount(graph_index)
    if not sizes.all():
        raise InputError(f"{indicator.source.name} gives graph {sizes.argmin() + 1} no node")
    edge_index = np.array([whole_numbers(end, 1, nodes, "a node's number") for end in arcs.columns], np.int32).reshape(
        2, -1
    )
    tables = merged("node", nodes, "nodes"), merged("edge", arcs.rows, "arcs"), merged("graph", len(sizes), "graphs")
    raw = Raw(edge_index, np.arange(1, nodes + 1), *tables, np.arange(1, len(sizes) + 1), graph_index)
    # The format defines a graph's attributes as regression targets, so they must never become labels.
    raw.spare_targets = tuple(column.name for column in raw.graphs.columns)
    classes = [name for name in raw.spare_targets if name.startswith("graph_label")]
    raw.targets = tuple(classes[:1]) or raw.spare_targets
    raw.continuous = tuple(name for name in raw.spare_targets if name not in classes)
    return raw


FORMAT = Format(_is_tu, _read)
