"""A TU folder: NAME_A.txt and its companions, with nodes and graphs numbered from 1 by their lines."""

from pathlib import Path

import numpy as np

from gnn_numba.data.columns import Column
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.numeric_files import edge_index_of, indices, numbers_table
from gnn_numba.data.readers.text import plain_name
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError


def _arcs_file(folder: Path) -> Path | None:
    """The folder's NAME_A.txt, if it has one."""
    paths = sorted(
        path for path in folder.iterdir() if plain_name(path).endswith("_a.txt") and not path.name.startswith("._")
    )
    if len(paths) > 1:
        raise InputError(f"{folder} holds several TU sets: name one by its file, such as {paths[0].name}")
    return paths[0] if paths else None


def _is_tu(given: Input) -> bool:
    if given.path.is_dir():
        return _arcs_file(given.path) is not None
    indicator = given.name.removesuffix("a.txt") + "graph_indicator.txt"
    return given.name.endswith("_a.txt") and indicator in map(plain_name, given.path.parent.iterdir())


class _Companions:
    """The files beside NAME_A.txt, each of which is NAME_PART.txt."""

    def __init__(self, arcs_file: Path, given: Input) -> None:
        self.prefix = plain_name(arcs_file).removesuffix("a.txt")
        self.files = {plain_name(path): path for path in arcs_file.parent.iterdir()}
        self.given = given

    def table(self, part: str, rows: int | None = None, unit: str = "") -> Table | None:
        """The table of a part, or None without its file. It must have a row for each of `rows` things of `unit`."""
        path = self.files.get(f"{self.prefix}{part}.txt")
        if path is None:
            return None
        table = numbers_table(path, part.removesuffix("s"), self.given.hints.decimal, self.given.notes)
        if rows not in (None, table.rows):
            raise InputError(f"{path} has {table.rows} lines of values, but there are {rows} {unit}")
        return table

    def columns(self, kind: str, rows: int, unit: str) -> list[Column]:
        """The labels and then the attributes of a `kind`, which is "node", "edge" or "graph"."""
        labels = self.table(f"{kind}_labels", rows, unit)
        columns = labels.columns if labels else []
        for column in columns:
            column.categorical = kind != "graph"
            empty = column.texts == ""
            if len(columns) > 1 and empty.any():
                raise InputError(
                    f"{column.source.where(column.first_row(empty))}: fewer values than other lines have. Every line "
                    "must have as many, so a varying number of labels must be cut or padded"
                )
        attributes = self.table(f"{kind}_attributes", rows, unit)
        return columns + attributes.columns if attributes else columns


def _read(given: Input) -> Raw:
    arcs_file = given.path
    if given.path.is_dir():
        given.notes.append(f"{given.path}: a TU folder")
        arcs_file = _arcs_file(given.path) or given.path
    companions = _Companions(arcs_file, given)
    indicator = companions.table("graph_indicator")
    arcs = numbers_table(arcs_file, "end", None, given.notes)
    if indicator is None or len(indicator.columns) != 1:
        prefix = arcs_file.name[: len(companions.prefix)]  # in its own case
        raise InputError(f"{arcs_file} needs a file {prefix}graph_indicator.txt with one graph number on each line")
    if arcs.rows and len(arcs.columns) != 2:
        raise InputError(f"{arcs.source.where(0)}: an arc is two node numbers, not {len(arcs.columns)}")
    num_nodes = indicator.rows
    graph_index = indices(indicator.columns[0], 1, num_nodes, "a graph's number")
    sizes = np.bincount(graph_index)
    if not sizes.all():
        raise InputError(f"{indicator.source.name} gives graph {sizes.argmin() + 1} no node")
    num_graphs = len(sizes)
    raw = Raw(
        edge_index=edge_index_of(arcs, 1, num_nodes),
        node_ids=np.arange(1, num_nodes + 1),
        nodes=Table(arcs.source, num_nodes, companions.columns("node", num_nodes, "nodes")),
        arcs=Table(arcs.source, arcs.rows, companions.columns("edge", arcs.rows, "arcs")),
        graphs=Table(arcs.source, num_graphs, companions.columns("graph", num_graphs, "graphs")),
        graph_ids=np.arange(1, num_graphs + 1),
        graph_index=graph_index,
    )
    # The format defines a graph's attributes as regression targets, so they must never become labels.
    raw.spare_targets = tuple(column.name for column in raw.graphs.columns)
    classes = [name for name in raw.spare_targets if name.startswith("graph_label")]
    raw.classes = bool(classes)
    raw.targets = (classes[0],) if classes else raw.spare_targets
    raw.continuous = tuple(name for name in raw.spare_targets if name not in classes)
    return raw


FORMAT = Format(_is_tu, _read)
