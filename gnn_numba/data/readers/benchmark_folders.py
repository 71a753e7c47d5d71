"""The folders of the TU collection and of the Open Graph Benchmark. Both hold files of numbers without headers."""

import re
from pathlib import Path

import numpy as np

from gnn_numba.data.columns import MISSING, Column, key
from gnn_numba.data.raw import Raw, check_node_count, no_table
from gnn_numba.data.readers import delimited
from gnn_numba.data.readers.files import Format, Input, plain_name, read_text
from gnn_numba.data.readers.lines import SPACE, head, is_number, note_skipped, usual_width
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, option
from gnn_numba.graph import MAX_SIZE

_ATOM_FEATURES = 9
_BOND_FEATURES = 3
_UNEVEN = "Every line must have as many, so a varying number of labels must be cut or padded"


def _is_title(text: str) -> bool:
    """Whether a line holds words, and no values."""
    cells = [cell.strip(' "') for cell in re.split(r"[,;|\t]", text.strip())]
    starts_with_value = cells[0].lstrip("+-.")[:1].isdigit() or cells[0] in MISSING
    return not (starts_with_value or any(map(is_number, cells)))


class _Folder:
    """A folder's files, by their names without a common prefix and ending. A folder that does not exist has none."""

    def __init__(self, path: Path, given: Input, prefix: str = "", ending: str = ".csv") -> None:
        self.path, self.given = path, given
        names = {plain_name(file): file for file in (path.iterdir() if path.is_dir() else ())}
        self.files = {
            name.removeprefix(prefix).removesuffix(ending): file
            for name, file in names.items()
            if name.startswith(prefix)
        }

    def table(self, name: str, stem: str, rows: int | None = None, unit: str = "", gaps: bool = False) -> Table:
        """A file's columns, named `stem`, or STEM_0, STEM_1 and so on. Without the file there are none.

        It must have a row for each of `rows` things of `unit`. With `gaps`, a blank line may be such a row.
        """
        path, notes = self.files.get(name), self.given.notes
        if path is None:
            return no_table(str(self.path), rows or 0)
        data = read_text(path, notes)
        lines = head(path, data)
        titles = next((k for k, line in enumerate(lines[:10]) if not _is_title(line.text)), 0)
        note_skipped(path, lines[:titles], notes)
        table = no_table(str(path), 0)
        if lines := lines[titles:]:
            decimal = self.given.hints.decimal if unit else None
            separator = next((mark for mark in ";\t|," if mark in lines[0].text and mark != decimal), SPACE)
            first, width = lines[0].number, usual_width(lines, separator)
            if gaps and not titles and rows == data.removesuffix(b"\n").count(b"\n") + 1:
                first, width = 1, lines[0].text.count(",") + 1 if separator == "," else width
                data = re.sub(rb'(?m)^(?:"")?(?=,|\n)', b"NA", data)
            if b"#" in data or b"%" in data:
                data = re.sub(rb"\n[ \t]*[#%][^\n]*", b"\n", data)
            names = [stem] if width == 1 else [f"{stem}_{k}" for k in range(width)]
            table = delimited.parse(path, data, first, separator, names, decimal, notes, grow=True)
            for extra in table.columns[width:]:
                where = table.source.where(extra.first_row(extra.values != ""))
                raise InputError(f"{where}: more values than the {width} of the other lines. {_UNEVEN}")
            if width > 1 and table.columns[-1].head(2) == [""]:  # each line ends in a separator
                table.columns.pop()
        if rows not in (None, table.rows):
            raise InputError(f"{path} has {table.rows:,} lines of values, but there are {rows:,} {unit}")
        return table

    def numbers(self, name: str, first: int, last: int | None, what: str) -> np.ndarray:
        """A file's one whole number on each line, from `first` to `last`: by default the number of lines."""
        table = self.table(name, "number")
        if len(table.columns) != 1:
            raise InputError(f"{self.path} needs a file {name} with {what} on each line")
        return table.columns[0].indices(first, last or table.rows, what) + np.int64(first)

    def arcs(self, name: str, first: int, last: int) -> tuple[Table, np.ndarray]:
        """A file of two node numbers on each line, and those as indices from 0 with shape (2, E)."""
        table = self.table(name, "end")
        if table.rows and len(table.columns) != 2:
            raise InputError(f"{table.source.where(0)}: an arc is two node numbers, not {len(table.columns)}")
        ends = [end.indices(first, last, "a node's number") for end in table.columns]
        return table, np.array(ends, np.int32).reshape(2, -1)


def _tu_file(given: Input) -> Path | None:
    """The NAME_A.txt of a TU folder, where the path is that folder or that file."""
    if not given.path.is_dir():
        indicator = given.name.removesuffix("a.txt") + "graph_indicator.txt"
        is_one = given.name.endswith("_a.txt") and indicator in map(plain_name, given.path.parent.iterdir())
        return given.path if is_one else None
    paths = sorted(path for path in given.path.iterdir() if re.match(r"(?!\._).*_a\.txt$", plain_name(path)))
    if len(paths) > 1:
        raise InputError(f"{given.path} holds several TU sets: name one by its file, such as {paths[0].name}")
    return paths[0] if paths else None


def _tu_columns(folder: _Folder, kind: str, rows: int, unit: str) -> list[Column]:
    """The labels and then the attributes of a `kind`, which is "node", "edge" or "graph"."""
    labels = folder.table(f"{kind}_labels", f"{kind}_label", rows, unit).columns
    for column in labels:
        column.categorical = kind != "graph"
        if len(labels) > 1 and (empty := column.texts == "").any():
            raise InputError(
                f"{column.source.where(column.first_row(empty))}: fewer values than other lines. {_UNEVEN}"
            )
    return labels + folder.table(f"{kind}_attributes", f"{kind}_attribute", rows, unit).columns


def _read_tu(given: Input) -> Raw:
    """NAME_A.txt and its companions, in which nodes and graphs are numbered from 1 by their lines."""
    path = _tu_file(given) or given.path
    given.notes.append(f"{path.parent}: a TU folder")
    folder = _Folder(path.parent, given, plain_name(path).removesuffix("a.txt"), ".txt")
    graph_index = folder.numbers("graph_indicator", 1, None, "a graph's number") - 1
    sizes = np.bincount(graph_index)
    if not sizes.all():
        raise InputError(f"{folder.files['graph_indicator']} gives graph {sizes.argmin() + 1} no node")
    num_nodes, num_graphs = len(graph_index), len(sizes)
    arcs, edge_index = folder.arcs("a", 1, num_nodes)
    # The format defines a graph's attributes as regression targets, so they must never become labels.
    of_graphs = _tu_columns(folder, "graph", num_graphs, "graphs")
    names = tuple(column.name for column in of_graphs)
    classes = tuple(name for name in names if name.startswith("graph_label"))
    return Raw(
        edge_index=edge_index,
        node_ids=np.arange(1, num_nodes + 1),
        nodes=Table(arcs.source, num_nodes, _tu_columns(folder, "node", num_nodes, "nodes")),
        arcs=Table(arcs.source, arcs.rows, _tu_columns(folder, "edge", arcs.rows, "arcs")),
        graphs=Table(arcs.source, num_graphs, of_graphs),
        graph_ids=np.arange(1, num_graphs + 1),
        graph_index=graph_index.astype(np.int32),
        targets=classes[:1] or names,
        spare_targets=names,
        continuous=names[len(classes) :],
        classes=bool(classes),
    )


def _ogb_folder(given: Input) -> _Folder | None:
    """The folder with edge.csv, where the path is that file, that folder or the one above it."""
    places = [given.path.parent] if given.name == "edge.csv" else [given.path, given.path / "raw"]
    folders = (_Folder(place, given) for place in places)
    return next((folder for folder in folders if {"edge", "num-node-list"} <= folder.files.keys()), None)


def _add_ogb_split(root: Path, table: Table, given: Input) -> int:
    """Add a column "split" to the targets' table, from the chosen folder split/NAME. Returns the number of those."""
    folders = [_Folder(path, given) for path in sorted(_Folder(root / "split", given).files.values())]
    splits = [folder for folder in folders if "train" in folder.files]
    for chosen in splits[given.hints.split_index or 0 :][:1]:
        parts = np.full(table.rows, "", object)
        for name in ("train", "valid", "test"):
            for listed in chosen.table(name, name).columns[:1]:
                parts[listed.indices(0, table.rows - 1, "a row's number")] = name
        given.notes.append(f"the split is {chosen.path.name!r}, of {len(splits)} ({option('split_index')} chooses)")
        table.columns.append(Column.of_values("split", parts, table.source))
    return len(splits)


def _holds_codes(table: Table, width: int) -> bool:
    """Whether a table has this many columns, all of whole numbers from 0 or empty cells."""
    return 0 < len(table.columns) == width and all(
        column.is_numeric and not (column.has_fractions or (column.numbers < 0).any()) for column in table.columns
    )


def _mark_categories(atoms: Table, bonds: Table, graphs: int, given: Input) -> None:
    """Make categories of the features of molecules, which index lists of elements, charges, bonds and so on."""
    like_bonds = _holds_codes(bonds, _BOND_FEATURES) if bonds.columns else graphs > 1
    if like_bonds and _holds_codes(atoms, _ATOM_FEATURES):
        for column in (*atoms.columns, *bonds.columns):
            column.categorical = key(column.name) not in map(key, given.hints.log)
        given.notes.append("the features have the shape of OGB's codes for atoms and bonds, so they are categories")
    elif graphs > 1 and any(_holds_codes(table, len(table.columns)) for table in (atoms, bonds)):
        given.notes.append(
            f"features that are whole numbers are read as amounts; for codes, use {option('categorical', 'COLUMN')}"
        )


def _read_ogb(given: Input) -> Raw:
    """edge.csv, which numbers each graph's nodes from 0, and the lists of the graphs' sizes, features and targets."""
    folder = _ogb_folder(given) or _Folder(given.path, given)
    node_counts = folder.numbers("num-node-list", 1, MAX_SIZE, "a graph's size")
    edge_counts = folder.numbers("num-edge-list", 0, MAX_SIZE, "a graph's size")
    num_graphs, num_nodes = len(node_counts), int(node_counts.sum())
    check_node_count(num_nodes, str(folder.path))
    edges, within_graph = folder.arcs("edge", 0, num_nodes - 1)
    if (len(edge_counts), edge_counts.sum()) != (num_graphs, edges.rows):
        raise InputError(
            f"{folder.files['num-edge-list']} counts {edge_counts.sum():,} edges in {len(edge_counts):,} graphs, but "
            f"the other files have {edges.rows:,} in {num_graphs:,}"
        )
    for row in np.flatnonzero((within_graph >= np.repeat(node_counts, edge_counts)).any(axis=0)):
        raise InputError(f"{edges.source.where(int(row))}: the edge names a node that its graph does not have")

    nodes = folder.table("node-feat", "x", num_nodes, "nodes", gaps=True)
    arcs = folder.table("edge-feat", "edge_attr", edges.rows, "edges", gaps=True)
    graphs = folder.table("graph-label", "y", num_graphs, "graphs", gaps=True)
    _mark_categories(nodes, arcs, num_graphs, given)
    targets = graphs.columns or folder.table("node-label", "y", num_nodes, "nodes", gaps=True).columns
    nodes.columns += [] if graphs.columns else targets
    undirected = num_graphs > 1
    taken, otherwise = ("undirected", "directed") if undirected else ("directed", "undirected")
    given.notes.append(
        f"{folder.path}: a raw folder of OGB. It does not record the direction; edges are taken as {taken} "
        f"(or use {option(otherwise, True)})"
    )
    root = folder.path.parent if folder.path.name == "raw" else folder.path
    return Raw(
        edge_index=(within_graph + np.repeat(np.cumsum(node_counts) - node_counts, edge_counts)).astype(np.int32),
        node_ids=np.arange(num_nodes),
        nodes=nodes,
        arcs=arcs,
        graphs=graphs,
        graph_ids=np.arange(num_graphs),
        graph_index=np.repeat(np.arange(num_graphs, dtype=np.int32), node_counts),
        both_ways=np.full(edges.rows, undirected),
        targets=tuple(column.name for column in targets),
        split_count=_add_ogb_split(root, graphs if graphs.columns else nodes, given),
    )


TU = Format(lambda given: _tu_file(given) is not None, _read_tu)
OGB = Format(lambda given: _ogb_folder(given) is not None, _read_ogb)
